"""Decodes PNG files to run-length encoded labels."""

import io
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np

from pantk.core.runs import RunGroup, Runs
from pantk.errors import InputError
from pantk.kernels.png import BAD_FILTER, BUFFER_FULL, MARGIN, decode_scanlines

from .chunks import (
    GRAY,
    GRAY_ALPHA,
    PALETTE,
    RGB,
    RGBA,
    CompressedPng,
    create_corrupt_error,
    load_png,
)

type ColorMode = str | Callable[[np.ndarray], np.ndarray]
"""How colors map to labels. Gray values are always labels.

"coco": R + 256 G + 65536 B, including palette colors. "ids": the same, but palette indices are the
labels, and an all-gray image uses one channel. "classes": like "ids", but colors must be gray.
A callable receives R + 2⁸ G + 2¹⁶ B + 2²⁴ A.
"""
_GROUP_BYTES = 1 << 18
_MAX_INFLATION = 1032  # deflate's maximum compression ratio
_MAX_CACHED_BUFFER_BYTES = 1 << 25
_thread_local = threading.local()


def read_pngs(paths: Iterable[str], color_mode: ColorMode, *, any_alpha: bool = False) -> RunGroup:
    """Decode a prefix of `paths`, at least one file. Only errors in the first are raised."""
    files = _load_group(paths)
    capacity = sum(map(_estimate_capacity, files))
    starts, values = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    bounds = [0]
    shapes: list[tuple[int, ...]] = []
    for file in files:
        offset, (width, height, depth, color_type, _, interlaced) = bounds[-1], file.header
        try:
            scanlines = _inflate(file)
            unfilter = _decode_with_pillow if interlaced or depth < 8 else _unfilter
            while (stop := unfilter(file, scanlines, starts, values, offset)) == BUFFER_FULL:
                if offset:
                    break
                capacity = min(8 * capacity, (height + 1) * width + 2)
                starts, values = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
            if stop == BUFFER_FULL:  # this file starts the next group
                break
            if color_type != RGB or color_mode != "coco":
                values[offset:stop] = _convert_to_labels(
                    values[offset:stop], file, color_mode, any_alpha
                )
        except InputError:
            if not shapes:
                raise
            break
        bounds.append(stop)
        shapes.append((height, width))
    return RunGroup(starts, values, np.array(bounds, np.int64), shapes, False, [0] * len(shapes))


def _load_group(paths: Iterable[str]) -> list[CompressedPng]:
    """Read ahead, since decoding evicts the CPU cache and slows the Python code that follows."""
    paths = iter(paths)
    files = [load_png(next(paths))]
    size = len(files[0].data)
    with suppress(InputError):
        while size < _GROUP_BYTES and (path := next(paths, None)):
            files.append(load_png(path))
            size += len(files[-1].data)
    return files


def _estimate_capacity(file: CompressedPng) -> int:
    width, height = file.header[:2]
    return min(2 * len(file.compressed), height * width) + height + width + 2


def _inflate(file: CompressedPng) -> np.ndarray:
    """Return the scanlines, with margins, in a reused thread-local buffer."""
    size, compressed = file.header.get_inflated_size(), file.compressed
    if size > _MAX_INFLATION * len(compressed):
        raise create_corrupt_error(file.path, "it has too few rows")
    buffer: Any = getattr(_thread_local, "buffer", ())
    if len(buffer) < size + 2 * MARGIN:
        buffer = np.empty(size + 2 * MARGIN, np.uint8)
        if size <= _MAX_CACHED_BUFFER_BYTES:
            _thread_local.buffer = buffer
    try:
        # Raw deflate, skipping the 2-byte zlib header. The chunk CRCs make Adler-32 redundant.
        inflated = imagecodecs.deflate_decode(
            memoryview(compressed)[2:], raw=True, out=buffer[MARGIN : MARGIN + size]
        )
    except imagecodecs.DeflateError as error:
        raise create_corrupt_error(
            file.path, "its pixel data is damaged or does not fit its header"
        ) from error
    if len(inflated) < size:
        raise create_corrupt_error(file.path, "it has too few rows")
    return buffer


def _unfilter(
    file: CompressedPng, scanlines: np.ndarray, starts: np.ndarray, values: np.ndarray, offset: int
) -> int:
    """Write the file's runs at `offset`. Return their end index, or `BUFFER_FULL`."""
    header = file.header
    layout = header.height, header.width, header.get_pixel_bits() // 8
    stop = decode_scanlines(scanlines, *layout, starts, values, offset)
    if stop == BAD_FILTER:
        raise create_corrupt_error(file.path, "a row has an unknown filter")
    if header.depth == 16 and stop != BUFFER_FULL:
        values[offset:stop] = (values[offset:stop] >> 8) | ((values[offset:stop] & 0xFF) << 8)
    return stop


def _decode_with_pillow(
    file: CompressedPng, _: object, starts: np.ndarray, values: np.ndarray, offset: int
) -> int:
    """Like `_unfilter`, for interlaced and low-depth files, which are too rare for a kernel."""
    from PIL.PngImagePlugin import PngImageFile

    try:
        pixels = np.asarray(PngImageFile(io.BytesIO(file.data)))
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise create_corrupt_error(file.path, str(error)) from error
    if pixels.ndim == 3:
        packed = np.zeros((*pixels.shape[:2], 4), np.uint8)
        packed[..., : pixels.shape[2]] = pixels
        pixels = packed.view("<u4")[..., 0]
    elif file.header.kind == GRAY and file.header.depth in (2, 4):
        pixels = pixels // (255 // (2**file.header.depth - 1))  # Pillow scales these to 8 bits
    runs = Runs.from_array(pixels).to_row_major()
    if (stop := offset + len(runs.starts)) > len(starts):
        return BUFFER_FULL
    starts[offset:stop], values[offset:stop] = runs.starts, np.append(runs.values, runs.values[-1])
    return stop


def _validate_alpha(values: np.ndarray, color_bits: int, path: str) -> None:
    unique_values = np.unique(values)
    if len(np.unique(unique_values & (2**color_bits - 1))) < len(unique_values):
        raise InputError(
            f"In {path}, one colour has several alpha values, which may distinguish objects. For "
            'BDD100K\'s bitmasks, pass encoding="bdd100k". To use only the colour, pass '
            'alpha="ignore".',
            options=["encoding", "alpha"],
        )


def _convert_to_labels(
    values: np.ndarray, file: CompressedPng, color_mode: ColorMode, any_alpha: bool
) -> np.ndarray:
    path, color_type, palette = file.path, file.header.kind, file.palette
    if color_type in (RGBA, GRAY_ALPHA) and not (any_alpha or callable(color_mode)):
        _validate_alpha(values, 24 if color_type == RGBA else 8, path)
    if color_type == PALETTE and color_mode not in ("ids", "classes"):
        entries = np.frombuffer(palette, np.uint8, len(palette) // 3 * 3).reshape(-1, 3)
        if values.max() >= len(entries):
            raise create_corrupt_error(path, "a pixel is outside its palette")
        values = (entries @ np.array([1, 1 << 8, 1 << 16]))[values]
    elif color_type not in (RGB, RGBA):
        if callable(color_mode):
            raise InputError(f"{path} is grey, so it has no class and instance channels.")
        return values & 0xFF if color_type == GRAY_ALPHA else values
    if callable(color_mode):
        return color_mode(values if color_type == RGBA else values | 0xFF << 24)
    values = values & 0xFFFFFF
    if color_mode != "coco" and (values == (values & 0xFF) * 0x010101).all():
        return values & 0xFF
    if color_mode == "classes":
        raise InputError(
            f"{path} holds colours, not class numbers. Use the grey or palette file. If red is the "
            'class and green the instance, pass encoding="channels".',
            options=["encoding"],
        )
    return values
