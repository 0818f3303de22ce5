"""Dask arrays over a pixel source, and recovering the source from an unedited array."""

import math
import uuid
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np

from pantk.core.pixel_coords import as_index
from pantk.core.runs import PADDING, VOID, get_signed_dtype
from pantk.core.source import PixelSource, get_typical_shape, get_window_shape, make_full_window
from pantk.engine.graphs import find_selected_images
from pantk.engine.tiles import choose_tile_shape
from pantk.errors import InputError, format_shape

CHUNK_PIXELS = 1 << 23
MAX_CHUNKS = 512
"""Images share a chunk to limit the chunk count to this, as far as CHUNK_PIXELS allows."""


class PaddedArray:
    """A source's images, padded to one shape, for `dask.array.from_array`."""

    def __init__(
        self, source: PixelSource, extent: Sequence[int], dtype: np.dtype, fill_value: int
    ) -> None:
        self.source, self.dtype, self.fill_value = source, dtype, fill_value
        self.shape = (len(source.shapes), *extent)
        self.ndim = len(self.shape)

    def get_locations(self) -> Sequence[str]:
        return self.source.get_locations()

    def __getitem__(self, key: tuple) -> np.ndarray:
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        selections = [range(length)[index] for index, length in zip(key, self.shape, strict=True)]
        image_indices, *axis_ranges = (
            range(indices, indices + 1) if isinstance(indices, int) else indices
            for indices in selections
        )
        block = np.full([len(image_indices), *map(len, axis_ranges)], self.fill_value, self.dtype)
        # In this view every axis ascends, so the image's pixels precede its padding.
        ascending_view = block[
            :, *(slice(None, None, 1 if indices.step > 0 else -1) for indices in axis_ranges)
        ]
        axis_ranges = [indices if indices.step > 0 else indices[::-1] for indices in axis_ranges]
        for padded, image_index in zip(ascending_view, image_indices, strict=True):
            self._read_into(padded, image_index, axis_ranges)
        return block.reshape(
            [len(indices) for indices in selections if not isinstance(indices, int)]
        )

    def _read_into(self, padded: np.ndarray, image_index: int, axis_ranges: list[range]) -> None:
        shape = self.source.shapes[image_index].tolist()
        if not all(shape) and not self.source.has_exact_shapes:
            self.source.read(image_index)  # raises the error that made the file's header unreadable
        unpadded_ranges = [
            range(indices.start, min(indices.stop, length), indices.step)
            for indices, length in zip(axis_ranges, shape, strict=True)
        ]
        if not all(unpadded_ranges):
            return
        window = tuple(slice(indices[0], indices[-1] + 1) for indices in unpadded_ranges)
        pixels = self.source.read(
            image_index, None if window == make_full_window(shape) else window
        )
        if pixels.shape != get_window_shape(window):
            raise InputError(
                f"An image is declared as {format_shape(shape)} but its file has another size: "
                f"{', '.join(self.source.select(np.array([image_index])).get_locations())}."
            )
        if pixels.dtype == np.uint64 and pixels.max() >= 2**63:
            raise InputError(f"Label {pixels.max()} is above the limit of 2**63 - 1.")
        target = padded[make_full_window([len(indices) for indices in unpadded_ranges])]
        target[...] = pixels[
            tuple(
                as_index(range(0, length, indices.step))
                for length, indices in zip(pixels.shape, unpadded_ranges, strict=True)
            )
        ]
        if (
            self.fill_value == PADDING
            and pixels.dtype.kind in "if"
            and not self.source.holds_padding
        ):
            target[target == PADDING] = VOID


def build_lazy_labels(source: PixelSource, extent: Sequence[int]) -> da.Array:
    """Use a signed dtype, so that it can hold PADDING and `where(condition, -1)` cannot wrap."""
    return build_lazy_array(source, extent, get_signed_dtype(source.dtype), PADDING)


def build_lazy_array(
    source: PixelSource, extent: Sequence[int], dtype: np.dtype, fill_value: int
) -> da.Array:
    padded = PaddedArray(source, extent, dtype, fill_value)
    return da.from_array(
        padded,
        chunks=_choose_dask_chunks(source, padded.shape),
        name=f"pantk-{uuid.uuid4().hex}",  # a token of the paths would miss a rewritten file
        asarray=False,
        fancy=False,
        meta=np.empty((0,) * padded.ndim, padded.dtype),
    )


def _choose_dask_chunks(source: PixelSource, shape: tuple[int, ...]) -> tuple:
    image_count, *extent = shape
    if not math.prod(shape):
        return tuple((length,) for length in shape)
    pixel_counts = source.shapes.prod(axis=1)
    chunk = source.get_chunk_shape(int(pixel_counts.argmax()))
    tile = extent if chunk is None else choose_tile_shape(extent, chunk, CHUNK_PIXELS)
    # Sizing the first chunk for the typical image stops a few huge images from slowing the rest.
    typical_shape = (
        get_typical_shape(source.shapes) if math.prod(tile) > 4 * pixel_counts.min() else tile
    )
    has_outliers = math.prod(tile) > 4 * math.prod(typical_shape)
    spatial_chunks = []
    for length, step, typical_length in zip(extent, tile, typical_shape, strict=True):
        edges = {*range(0, length, step), length, *([typical_length] if has_outliers else [])}
        spatial_chunks.append(tuple(stop - start for start, stop in pairwise(sorted(edges))))
    max_images = CHUNK_PIXELS // math.prod(max(sizes) for sizes in spatial_chunks)
    return (max(1, min(max_images, -(-image_count // MAX_CHUNKS))), *spatial_chunks)


def find_unedited_source(array: Any) -> PixelSource | None:
    """Return the source of `array` if its only edits select or concatenate whole images."""
    selection = find_selected_images(array, PaddedArray) if isinstance(array, da.Array) else None
    if selection is None:
        return None
    padded, image_indices = selection
    return padded.source if image_indices is None else padded.source.select(image_indices)
