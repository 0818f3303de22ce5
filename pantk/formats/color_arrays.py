"""Label arrays with a color axis, decoded like the corresponding PNG files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantk.core.runs import Runs
from pantk.errors import InputError, format_shape

from .options import ReadOptions
from .stored import StoredArray


@dataclass(frozen=True, kw_only=True)
class _ColorArray(StoredArray):
    stored: StoredArray
    decode_colors: Callable[[np.ndarray], np.ndarray]

    @property
    def is_file_backed(self) -> bool:  # type: ignore[override]
        return self.stored.is_file_backed

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        pixels = self.stored.read((*window, slice(0, self.stored.shape[-1])))
        rgba = np.full((*pixels.shape[:-1], 4), 255, np.uint8)
        with np.errstate(invalid="ignore"):
            rgba[..., : pixels.shape[-1]] = pixels
        if not np.array_equal(rgba[..., : pixels.shape[-1]], pixels):
            raise InputError("Color values must be integers from 0 to 255.")
        return self.decode_colors(rgba.view("<u4")[..., 0].astype(np.int64))


def get_color_channel_count(options: ReadOptions, labels: Any) -> int:
    """Return the color channel count that the encoding expects of `labels`, or 0 for scalars."""
    if options.preset is None:
        return 0
    while isinstance(labels, list | tuple) and labels:
        labels = labels[0]
    # uint8 cannot hold a packed class and instance, so the values must be colors.
    is_uint8 = str(getattr(labels, "dtype", "")).endswith("uint8") and options.semantic is None
    return options.preset.channels * (is_uint8 or not options.preset.class_and_instance)


def from_colors(arrays: Sequence[StoredArray], options: ReadOptions) -> list[StoredArray]:
    if options.channel is not None:
        raise InputError(
            f'encoding="{options.encoding}" reads every channel: omit channel=.',
            options=["encoding", "channel"],
        )
    return [array if array.takes_channel else _wrap_color_array(array, options) for array in arrays]


def _wrap_color_array(array: StoredArray, options: ReadOptions) -> _ColorArray:
    preset, ndim = options.preset, len(array.shape) - 1
    assert preset is not None and preset.decode_colors is not None
    if ndim < 2 or array.shape[-1] != preset.channels:
        raise InputError(
            f'encoding="{options.encoding}" needs a last axis of {"RGBA"[: preset.channels]}, but '
            f"{array.location} is {format_shape(array.shape)}.",
            options=["encoding"],
        )
    return _ColorArray(
        location=array.location,
        shape=array.shape[:-1],
        dtype=np.dtype(np.int64),
        chunks=array.chunks and array.chunks[:-1],
        grid=array.grid and array.grid.take(range(ndim)),
        is_stack=array.is_stack,
        companion_files=array.companion_files,
        stored=array,
        decode_colors=preset.decode_colors,
    )


SHIFTS = (0, 8, 16)


def decode_rgb_ids(rgb: np.ndarray) -> np.ndarray:
    """Decode a last axis of RGB to ids. The dtype is preserved, or widened to int32 if smaller."""
    dtype = rgb.dtype if rgb.itemsize >= 4 else np.int32
    red, green, blue = (
        rgb[..., channel].astype(dtype) * (1 << shift) for channel, shift in enumerate(SHIFTS)
    )
    return red + green + blue


def _to_numpy(image: Any) -> np.ndarray | None:
    """Convert an array, tensor or PIL image. None for lazy or labeled arrays, which have axes."""
    if hasattr(image, "detach"):
        return None if image.is_floating_point() else image.detach().cpu().numpy()
    is_array = hasattr(image, "__array_interface__") and not np.ma.isMaskedArray(image)
    return np.asarray(image) if is_array and not hasattr(image, "dims") else None


def _list_rgb_views(image: np.ndarray | None) -> list[np.ndarray]:
    """Return each channels-last view of `image` that is valid RGB or opaque RGBA."""
    if image is None or image.ndim != 3 or image.dtype.kind not in "iu" or not image.size:
        return []
    views = [
        view
        for view in (image, np.moveaxis(image, 0, -1))
        if view.shape[-1] == 3 or (view.shape[-1] == 4 and (view[..., 3] == 255).all())
    ]
    return views if views and image.min() >= 0 and image.max() <= 255 else []


def _count_id_mismatches(ids: np.ndarray, segments: Any) -> int:
    """Count the nonzero ids that occur in only one of `ids` and `segments`."""
    segment_ids = {
        float(segment["id"])
        for segment in segments or ()
        if isinstance(segment, Mapping) and "id" in segment
    }
    return len(({*np.unique(Runs.from_array(ids).values).tolist()} ^ segment_ids) - {0})


def _decode_if_rgb(image: np.ndarray | None, segments: Any) -> np.ndarray | None:
    """Return the decoded ids if `segments` indicates that `image` is RGB, otherwise None."""
    if image is None or not (views := _list_rgb_views(image)):
        return None
    candidates = [decode_rgb_ids(view) for view in views]
    mismatches = [_count_id_mismatches(ids, segments) for ids in candidates]
    if min(mismatches) and any(
        not _count_id_mismatches(decode_rgb_ids(view[..., 2::-1]), segments) for view in views
    ):
        raise InputError(
            f"The segment ids match this {format_shape(image.shape)} array in BGR order, which "
            "OpenCV uses. Reverse the channels, as in image[..., ::-1]. If it is a volume, pass "
            'dims=("z", "y", "x").',
            options=["dims"],
        )
    ids, scalar_mismatches = (
        candidates[np.argmin(mismatches)],
        _count_id_mismatches(image, segments),
    )
    # With ids below 256 only red is used, and both interpretations match equally. A stack of
    # one id map of width 3 can have the same values, so that case requires uint8.
    is_red_only = ids.max() < 256 and (len(image) > 1 or image.dtype == np.uint8)
    return ids if min(mismatches) < scalar_mismatches or is_red_only else None


def decode_color_maps(labels: Any, segment_lists: Sequence[Any], options: ReadOptions) -> Any:
    """Return one id map for each segment list if `labels` is RGB, otherwise `labels`."""
    dims = options.dims or (options.like.dims if options.like is not None else None)
    if options.channel is not None or (dims and len({*dims} - {"image"}) != 2):
        return labels
    shape = getattr(labels, "shape", ())
    if isinstance(labels, list | tuple):
        images = list(map(_to_numpy, labels))
    elif len(shape) == 4 and (stack := _to_numpy(labels)) is not None:
        images = list(stack)
    else:
        images = [_to_numpy(labels)]
    if len(images) != len(segment_lists):
        return labels
    maps = [
        _decode_if_rgb(image, segments)
        for image, segments in zip(images, segment_lists, strict=True)
    ]
    return labels if any(image is None for image in maps) else maps
