"""TIFF label maps and stacks, read whole or by the strips and tiles that intersect a window."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import tifffile

from pantk.core.grid import SPACE, Grid
from pantk.core.runs import VOID, get_signed_dtype
from pantk.core.source import get_common_label_dtype, get_window_shape, make_full_window
from pantk.engine.tiles import iter_intersecting_chunks
from pantk.errors import InputError, UnreadableError

from .options import ReadOptions, validate_pixel_count
from .stored import StoredArray
from .tiff_grid import has_geo_tags, has_world_file, read_tiff_grid

OPTIONS = ()
_ORIENTATION_TAG, _NO_DATA_TAG = 274, 42113
_ALWAYS_LOSSY = ("JPEG", "OJPEG", "JPEG_LOSSY", "ALT_JPEG")
_MAYBE_LOSSY = ("JPEG2000", "JPEG_2000", "APERIO_JP2000", "JPEGXL", "JPEGXR", "LERC", "WEBP")


@dataclass(frozen=True, kw_only=True)
class _TiffArray(StoredArray):
    series: int | tuple[int, ...]
    """A tuple if each series is one slice, as when pages were appended one at a time."""
    mask_series: int | None = None
    """GDAL's mask, which is 0 where the pixels have no data."""
    is_small: bool = False

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        use_fast_path = self.is_small and window == make_full_window(self.shape)
        if (
            use_fast_path
            and (small_file := read_small_tiff(self.location))
            and (template := _parse_small_tiff(small_file))
        ):
            strips = [
                template[1](strip, index)[0][0, ..., 0]
                for index, strip in enumerate(small_file.strips)
            ]
            pixels = strips[0] if len(strips) == 1 else np.concatenate(strips)
            if pixels.shape == self.shape:
                return pixels
        with tifffile.TiffFile(self.location) as tiff:
            if isinstance(self.series, tuple):
                slices = [_read_series(tiff.series[n], window[1:]) for n in self.series[window[0]]]
                return np.stack(slices, dtype=self.dtype, casting="unsafe")
            if self.mask_series is not None:
                pixels = _read_series(tiff.series[self.series], window).astype(self.dtype)
                return np.where(_read_series(tiff.series[self.mask_series], window), pixels, VOID)
            is_full_read = window == make_full_window(self.shape) and not (
                self.series or self.companion_files
            )
            if is_full_read and tiff.pages.first.shape == self.shape:  # avoids reparsing the series
                return tiff.pages.first.asarray(maxworkers=1)
            return _read_series(tiff.series[self.series], window)


def _is_contiguous(series: Any) -> bool:
    is_single_file = not series.is_multifile
    return is_single_file and series.dataoffset is not None and series.keyframe.is_memmappable


def _get_chunk_shape(series: Any) -> tuple[int, ...]:
    """Return the shape of the smallest independently readable block."""
    page = series.keyframe
    if _is_contiguous(series):
        return (1,) * (series.ndim - 1) + series.shape[-1:]
    if series.shape[-page.ndim :] != page.shape or page.samplesperpixel > 1:
        return series.shape
    return (1,) * (series.ndim - len(page.chunks)) + page.chunks


def _read_series(series: Any, window: tuple[slice, ...]) -> np.ndarray:
    chunk = _get_chunk_shape(series)
    if window == make_full_window(series.shape) or chunk == series.shape:
        return series.asarray(maxworkers=1)[window]
    if _is_contiguous(series):
        return series.asarray(out="memmap")[window]
    grid_shape = [
        -(-length // chunk_length) for length, chunk_length in zip(series.shape, chunk, strict=True)
    ]
    chunks_per_page = len(series.keyframe.dataoffsets)
    pixels = np.full(get_window_shape(window), series.keyframe.nodata, series.dtype)
    for grid_index, chunk_window, output_window in iter_intersecting_chunks(window, chunk):
        page_index, chunk_index = divmod(
            int(np.ravel_multi_index(grid_index, grid_shape)), chunks_per_page
        )
        page = series.pages[page_index]
        if page.databytecounts[chunk_index]:  # a sparse file omits empty tiles
            decoded = page.keyframe.decode(_read_chunk_bytes(page, chunk_index), chunk_index)[0][
                ..., 0
            ]
            shape = ((1,) * len(chunk) + decoded.shape)[-len(chunk) :]
            pixels[output_window] = decoded.reshape(shape)[chunk_window]
    return pixels


def _read_chunk_bytes(page: Any, chunk_index: int) -> bytes:
    file = page.parent.filehandle  # in OME-TIFF, this may be another file
    file.open()
    file.seek(page.dataoffsets[chunk_index])
    return file.read(page.databytecounts[chunk_index])


def _validate_lossless(page: Any, path: str) -> None:
    codec = getattr(page.compression, "name", "")
    if codec in _ALWAYS_LOSSY:
        raise InputError(f"{path} is JPEG-compressed, which changes labels. Save it with zlib.")
    if codec.startswith(_MAYBE_LOSSY) and not _is_lossless(page):
        raise InputError(
            f"{path} is compressed with {codec}, at settings that may be lossy and so change "
            "labels. Save the original labels with zlib. If the compression was lossless, read "
            "the file with tifffile.imread, and pass the array to pantk.from_arrays."
        )


def _is_lossless(page: Any) -> bool:
    """Whether lossless re-encoding reproduces the largest chunk. TIFF has no tag for this."""
    chunk_index = int(np.argmax(page.databytecounts))
    stored_bytes = _read_chunk_bytes(page, chunk_index)
    pixels = page.decode(stored_bytes, chunk_index)[0][0]
    buffer = io.BytesIO()
    settings = {"rowsperstrip": len(pixels), "photometric": page.photometric}
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    tifffile.imwrite(buffer, pixels, compression=page.compression, **settings)
    return stored_bytes in buffer.getvalue()


def _validate_orientation(page: Any, path: str) -> None:
    if (orientation := page.tags.valueof(_ORIENTATION_TAG, 1)) not in (0, 1):
        raise InputError(
            f"{path} has the Orientation tag {int(orientation)}, so some programs flip or rotate "
            "it and others do not. Read it with tifffile.imread for the stored order, or with "
            "PIL.Image.open for the displayed one, and pass the array to pantk.from_arrays."
        )


def _describe_series(tiff: Any, series_index: int, path: str) -> _TiffArray:
    series = tiff.series[series_index]
    page = series.keyframe
    files = set()
    if series.kind == "ome":
        if any(plane is None for plane in series.pages):
            raise UnreadableError(f"{path} lacks some planes. Is one of its other files missing?")
        files = {plane.parent.filehandle.path for plane in series.pages} - {tiff.filehandle.path}
    _validate_lossless(page, path)
    _validate_orientation(page, path)
    validate_pixel_count(_get_chunk_shape(series), f"A strip or tile of {path}")
    no_data = page.tags.valueof(_NO_DATA_TAG)
    return _TiffArray(
        location=path,
        shape=series.shape,
        dtype=series.dtype,
        chunks=_get_chunk_shape(series),
        grid=read_tiff_grid(tiff, series, path),
        is_stack=False,
        no_data=() if no_data is None or np.isnan(float(no_data)) else (float(no_data),),
        companion_files=tuple(sorted(files)),
        series=series_index,
    )


@lru_cache(maxsize=64)
def _parse_small_tiff(small_file: SmallTiff) -> tuple[Callable[..., _TiffArray], Any] | None:
    """Return an array factory and a strip decoder for these tags. None unless a simple 2-D TIFF."""
    with tifffile.TiffFile(io.BytesIO(small_file.data)) as tiff:
        page = tiff.pages.first
        codec = getattr(page.compression, "name", "")
        if tiff.is_ome or codec.startswith(_MAYBE_LOSSY + _ALWAYS_LOSSY) or page.ndim != 2:
            return None
        if len(tiff.series) != 1 or tiff.series[0].shape != page.shape:
            return None
        if has_geo_tags(page) or page.tags.valueof(_ORIENTATION_TAG, 1) != 1:
            return None
        array = replace(_describe_series(tiff, 0, "A TIFF"), is_small=True)
        return partial(_TiffArray, **vars(array)), page.decode


def _list_label_arrays(tiff: Any, path: str) -> list[_TiffArray]:
    """Describe every series but thumbnails, overviews and masks. A mask is applied to its image."""
    full_size = {n: s for n, s in enumerate(tiff.series) if not s.keyframe.is_reduced}
    masks = [index for index, series in full_size.items() if series.keyframe.is_mask]
    indices = [index for index in full_size if index not in masks]
    if not indices:  # the only image is flagged as a thumbnail or a mask
        return [_describe_series(tiff, 0, path)]
    arrays = [_describe_series(tiff, index, path) for index in indices]
    if not masks:
        return arrays
    if len(arrays) + len(masks) > 2 or full_size[masks[0]].shape != arrays[0].shape:
        raise InputError(
            f"{path} has a mask page and several images or bands. Read one band with "
            "rasterio's read(1, masked=True), and pass the array to pantk.from_arrays."
        )
    return [replace(arrays[0], mask_series=masks[0], dtype=get_signed_dtype(arrays[0].dtype))]


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    small_file = read_small_tiff(path)
    if small_file and (template := _parse_small_tiff(small_file)) and not has_world_file(path):
        return [template[0](location=path)]
    with tifffile.TiffFile(path) as tiff:
        arrays = _list_label_arrays(tiff, path)
        first = arrays[0]
        is_stack = len(options.dims or ()) > len(first.shape) or not tiff.is_ome
    if len(arrays) == 1 or not is_stack:
        return list(arrays)
    if any(other.shape != first.shape for other in arrays):
        raise InputError(
            f"{path} holds several images of different sizes. If one is a thumbnail that is not "
            "flagged as such, read the labels with tifffile.imread(path, series=...), and pass "
            "them to pantk.from_arrays."
        )
    grid = first.grid and Grid(("z", *first.grid.names), (SPACE, *first.grid.roles))
    return [
        replace(
            first,
            shape=(len(arrays), *first.shape),
            dtype=get_common_label_dtype({array.dtype for array in arrays}),
            chunks=(1, *(first.chunks or ())),
            grid=grid if grid and "z" not in grid.names[1:] else None,
            series=tuple(array.series for array in arrays if isinstance(array.series, int)),
        )
    ]


MAX_SMALL_BYTES = 1 << 16
_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_TYPE_BYTES = (0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8)
_INTEGER_FORMATS = {3: "H", 4: "I"}
_OFFSETS, _BYTE_COUNTS, _DATE = 273, 279, 306


@dataclass(unsafe_hash=True)
class SmallTiff:
    """A complete single-page, stripped file. Instances that differ only in pixels are equal.

    tifffile takes ten times longer to parse a small file's tags than to decode its pixels. The
    parsed result is valid for every file with the same tags, so it is cached under this key.
    """

    tags: tuple
    data: bytes = field(compare=False)
    strips: list[bytes] = field(compare=False)


def read_small_tiff(path: str) -> SmallTiff | None:
    """Read `path` as a `SmallTiff`. Return None for any other file, including a corrupt one."""
    with open(path, "rb", buffering=0) as file:
        data = file.read(MAX_SMALL_BYTES)
    try:
        byte_order = _BYTE_ORDERS[data[:4]]
        (start,) = struct.unpack_from(byte_order + "I", data, 4)
        stop = start + 2 + 12 * struct.unpack_from(byte_order + "H", data, start)[0]
        if len(data) == MAX_SMALL_BYTES or data[stop : stop + 4] != bytes(4):  # next IFD offset
            return None
        tags, value_slices, strip_fields = _parse_ifd(byte_order, data[start + 2 : stop])
        offsets, lengths = [
            struct.unpack(format, inline or data[span]) for format, inline, span in strip_fields
        ]
        strips = [
            data[offset : offset + length] for offset, length in zip(offsets, lengths, strict=True)
        ]
    except LookupError, ValueError, struct.error:
        return None
    is_complete = all(strips) and tuple(map(len, strips)) == lengths
    return (
        SmallTiff((tags, *[data[span] for span in value_slices]), data, strips)
        if is_complete
        else None
    )


@lru_cache(1024)
def _parse_ifd(byte_order: str, entries: bytes) -> tuple[str, list[slice], list[tuple]]:
    """Return the tags without offsets, slices of out-of-line values, and the strip fields."""
    tags: list = [byte_order]
    value_slices, strip_fields = [], {}
    for code, tag_type, count, value in struct.iter_unpack(byte_order + "HHI4s", entries):
        size, (offset,) = _TYPE_BYTES[tag_type] * count, struct.unpack(byte_order + "I", value)
        inline, span = value[:size] if size <= 4 else b"", slice(offset, offset + size)
        if code in (_OFFSETS, _BYTE_COUNTS):
            strip_fields[code] = f"{byte_order}{count}{_INTEGER_FORMATS[tag_type]}", inline, span
            tags.append(count)
        elif code != _DATE:
            tags += code, tag_type, count, inline
            if size > 4:
                value_slices.append(span)
    return repr(tags), value_slices, [strip_fields[_OFFSETS], strip_fields[_BYTE_COUNTS]]
