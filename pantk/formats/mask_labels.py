"""Truth in the format of Hugging Face's image processors: `mask_labels` and `class_labels`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pantk.core.maps import LabelDecoder
from pantk.core.runs import VOID
from pantk.core.segments import SegmentTable
from pantk.errors import InputError, format_shape
from pantk.validation.assumptions import UNCOVERED_BACKGROUND, UNPADDED_MASKS

from .label_decoders import build_mask_decoder
from .options import ReadOptions


def has_mask_labels(labels: Any) -> bool:
    """Whether `labels` is a batch, an image or a list of images with a "mask_labels" key."""
    first = labels[0] if isinstance(labels, list | tuple) and labels else labels
    return isinstance(first, Mapping) and "mask_labels" in first


class PaintedMasks(NamedTuple):
    """One image. In `pixels`, those that no mask covers are 0, and padding is void."""

    pixels: np.ndarray
    segments: list[dict[str, int]]
    extent: tuple[int, int]
    """If the batch does not show the padding, the height and width that the masks reach; else 0."""


def paint_mask_labels(labels: Any) -> list[PaintedMasks]:
    entries = labels if isinstance(labels, list | tuple) else [labels]
    images = [image for entry in entries for image in _split_images(entry)]
    return [_paint_image(image_index, *image) for image_index, image in enumerate(images)]


def build_mask_labels_decoder(table: SegmentTable, options: ReadOptions) -> LabelDecoder:
    """Build a decoder that fuses stuff by default, as models trained on these masks do."""
    decoder = build_mask_decoder(
        table, replace(options, fuse_stuff=options.fuse_stuff is not False)
    )
    if not UNCOVERED_BACKGROUND.is_assumed_by(decoder.encoding):
        return decoder
    return replace(decoder, encoding=decoder.encoding.with_assumptions(UNPADDED_MASKS.key))


def to_numpy(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        # Mixed precision also casts the masks. bfloat16 represents 0 and 1 exactly, unlike ids.
        values = (values.float() if "bfloat16" in str(values.dtype) else values).detach().cpu()
    return np.asarray(values)


def _split_images(entry: Any) -> list[tuple[Any, Any, Any, Any]]:
    """Return each image's masks, classes, `pixel_mask` and `pixel_values`."""
    keys = ("mask_labels", "class_labels")
    if not isinstance(entry, Mapping) or any(entry.get(key) is None for key in keys):
        raise InputError("mask_labels requires class_labels for every image.")
    masks, classes, pixel_mask = (
        entry["mask_labels"],
        entry["class_labels"],
        entry.get("pixel_mask"),
    )
    if not len(classes) or to_numpy(classes[0]).ndim == 0:
        return [(masks, classes, pixel_mask, entry.get("pixel_values"))]
    photos = entry.get("pixel_values")
    photos = [None] * len(masks) if photos is None or len(photos) != len(masks) else photos
    pixel_mask = [None] * len(masks) if pixel_mask is None else pixel_mask
    if not len(masks) == len(classes) == len(pixel_mask):
        raise InputError(
            "mask_labels, class_labels and any pixel_mask need one entry for each image, but they "
            f"have {len(masks)}, {len(classes)} and {len(pixel_mask)}."
        )
    return list(zip(masks, classes, pixel_mask, photos, strict=True))


def _find_unpadded_window(masks: np.ndarray) -> tuple[slice, slice]:
    """Exclude the bottom and right padding, which the processors fill with `ignore_index`."""
    if not masks.size or (fill_value := masks[0, -1, -1]) in (0, 1) or fill_value % 1:
        return slice(None), slice(None)
    height, width = _find_extent(masks[0] != fill_value)
    is_padded = (masks[:, height:] == fill_value).all() and (
        masks[:, :, width:] == fill_value
    ).all()
    return (slice(height), slice(width)) if is_padded and height else (slice(None), slice(None))


def _find_extent(is_content: np.ndarray) -> tuple[int, int]:
    """Return the height and width after which `is_content` is False."""
    height, width = (
        int(np.flatnonzero(is_content.any(axis)).max(initial=-1)) + 1 for axis in (1, 0)
    )
    return height, width


def _find_photo_extent(photo: np.ndarray, pixels: np.ndarray) -> tuple[int, int]:
    """Padding is black before or after normalization, and has one label."""
    corner = photo[:, -1:, -1:]
    is_black = not corner.any() or (corner == photo.min(axis=(1, 2), keepdims=True)).all()
    is_content = (photo != corner).any(axis=0)
    if not (is_black and is_content.any()):
        return pixels.shape[0], pixels.shape[1]
    return _find_extent(is_content | (pixels != pixels[-1, -1]))


def _validate_first_mask_is_no_padding(pixels: np.ndarray, context: str) -> None:
    """EoMT pads a map with 0 before it makes the masks, so the mask of 0 includes the padding."""
    height, width = _find_extent(pixels != 1)
    if height and (height, width) != pixels.shape:
        raise InputError(
            f"{context}: the mask of class 0 has every pixel beyond {height} × {width}, which may "
            "be padding. Add the batch's pixel_values, or a pixel_mask that is 1 within each "
            "image's size."
        )


def _paint_image(
    image_index: int, masks: Any, classes: Any, pixel_mask: Any, photo: Any
) -> PaintedMasks:
    masks, classes = to_numpy(masks), to_numpy(classes)
    context = f"mask_labels, image {image_index} of the batch"
    if masks.ndim != 3 or classes.shape != masks.shape[:1]:
        raise InputError(
            f"{context}: N classes need N × height × width masks, got {classes.size} classes and "
            f"masks of {format_shape(masks.shape)}."
        )
    window = _find_unpadded_window(masks)
    pixels = np.full(masks.shape[1:], VOID, np.int32)
    pixels[window] = 0
    if pixel_mask is not None and (pixel_mask := to_numpy(pixel_mask)).shape == pixels.shape:
        pixels[pixel_mask == 0] = VOID
    image, segments, covered_count = pixels[window], [], 0
    is_valid = image == 0
    for segment_id, (mask, category) in enumerate(zip(masks, classes.tolist(), strict=True), 1):
        in_mask = (mask[window] != 0) & is_valid
        if len(values := mask[window][in_mask]):  # skip masks that cropping left empty
            if (values != 1).any():
                raise InputError(
                    f"{context}: mask values must be 0 or 1, got {values[values != 1][0]:g}. "
                    "Threshold them, as in masks > 0.5."
                )
            image[in_mask] = segment_id
            covered_count += len(values)
            segments.append({"id": segment_id, "category_id": category})
    if covered_count != np.count_nonzero(image > 0):
        raise InputError(
            f"{context}: some masks overlap. Resolve the overlaps with pantk.merge("
            '[{"masks": masks, "labels": classes}], order="smaller"), or another order.'
        )
    if pixel_mask is not None or image.shape != pixels.shape:
        return PaintedMasks(pixels, segments, (0, 0))
    if photo is not None and tuple(np.shape(photo)[1:]) == pixels.shape:
        height, width = _find_photo_extent(to_numpy(photo), pixels)
        pixels[height:] = pixels[:, width:] = VOID
        if segments and not (pixels == segments[0]["id"]).any():  # it was only the padding
            del segments[0]
        return PaintedMasks(pixels, segments, (0, 0))
    if segments[:1] == [{"id": 1, "category_id": 0}] and pixels.all():
        _validate_first_mask_is_no_padding(pixels, context)
    return PaintedMasks(pixels, segments, _find_extent(pixels > 0))
