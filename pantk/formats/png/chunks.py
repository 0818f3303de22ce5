"""The PNG container: reads its header and chunks, verifies checksums, and writes files."""

import os
import struct
import zlib
from typing import NamedTuple

import imagecodecs

from pantk.core.runs import Runs
from pantk.errors import InputError, UnreadableError
from pantk.formats.options import MAX_PIXELS, validate_pixel_count
from pantk.kernels.writing import encode_sub_scanlines

GRAY, RGB, PALETTE, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6
_SAMPLE_COUNTS = {GRAY: 1, RGB: 3, PALETTE: 1, GRAY_ALPHA: 2, RGBA: 4}
_COLOR_TYPE_NAMES = {RGB: "RGB", GRAY_ALPHA: "grey with alpha", RGBA: "RGBA"}
_SUPPORTED_FORMATS = {(GRAY, 16)} | {(color_type, 8) for color_type in _SAMPLE_COUNTS}
_SUPPORTED_FORMATS |= {(color_type, depth) for color_type in (GRAY, PALETTE) for depth in (1, 2, 4)}
_PREFIX = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
_HEADER_BYTES = 33
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
_HEADER = struct.Struct(">IIBBHB")
_unpack_chunk = struct.Struct(">I4s").unpack_from


class Header(NamedTuple):
    width: int
    height: int
    depth: int
    kind: int
    methods: int
    interlaced: int

    def get_pixel_bits(self) -> int:
        return self.depth * _SAMPLE_COUNTS[self.kind]

    def get_inflated_size(self) -> int:
        bits = self.get_pixel_bits()
        if not self.interlaced:
            return self.height * (1 + (self.width * bits + 7) // 8)
        passes = [
            (len(range(top, self.height, y_step)), len(range(left, self.width, x_step)))
            for top, left, y_step, x_step in _ADAM7
        ]
        return sum(height * (1 + (width * bits + 7) // 8) for height, width in passes if width)


def _read_bytes(path: str, limit: int | None = None) -> bytes:
    # Each system call releases the GIL. `open` makes twice as many, which slows threaded scoring.
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            data = os.read(descriptor, limit or 1 << 16)
            if limit is None and not data.endswith(b"IEND\xaeB`\x82"):
                with open(descriptor, "rb", closefd=False) as file:
                    data += file.read()
            return data
        finally:
            os.close(descriptor)
    except (OSError, ValueError) as error:
        raise UnreadableError(
            f"Cannot read {path}: {getattr(error, 'strerror', error)}."
        ) from error


def create_corrupt_error(path: str, cause: str) -> UnreadableError:
    return UnreadableError(f"{path} is corrupt: {cause}.")


def _parse_header(data: bytes, path: str) -> Header:
    if not data.startswith(_PREFIX) or len(data) < _HEADER_BYTES:
        if data.startswith(b"\xff\xd8"):
            raise InputError(f"{path} is a JPEG, whose compression changes labels. Save it as PNG.")
        if _PREFIX.startswith(data[: len(_PREFIX)]):
            raise create_corrupt_error(path, "the file is truncated")
        raise UnreadableError(f"{path} is not a PNG. If it has another format, correct its suffix.")
    header = Header._make(_HEADER.unpack_from(data, len(_PREFIX)))
    if header.depth == 16 and header.kind in _COLOR_TYPE_NAMES:
        raise InputError(
            f"{path} is 16-bit {_COLOR_TYPE_NAMES[header.kind]}, which is not a label format. "
            "Save ids as 8-bit RGB or as grey."
        )
    is_supported = (header.kind, header.depth) in _SUPPORTED_FORMATS and not header.methods
    if not (is_supported and header.width and header.height and header.interlaced < 2):
        raise create_corrupt_error(path, "its header is invalid")
    if header.width * header.height > MAX_PIXELS:
        validate_pixel_count((header.height, header.width), path)
    return header


def read_png_header(path: str) -> Header:
    return _parse_header(_read_bytes(path, _HEADER_BYTES), path)


def read_size_fields(path: str) -> bytes:
    """Return the raw width and height fields, or zeros on error, which decoding reports later."""
    try:
        data = _read_bytes(path, len(_PREFIX) + 8)
    except UnreadableError:
        return bytes(8)
    return data[-8:] if data[:-8] == _PREFIX else bytes(8)


class CompressedPng(NamedTuple):
    """A PNG file that has been read and verified, but not decoded."""

    path: str
    data: bytes
    header: Header
    compressed: bytes
    palette: bytes


def load_png(path: str) -> CompressedPng:
    data = _read_bytes(path)
    return CompressedPng(path, data, _parse_header(data, path), *_parse_chunks(data, path))


def _parse_chunks(data: bytes, path: str) -> tuple[bytes, bytes]:
    """Return the compressed pixels and the palette, after verifying their checksums."""
    compressed: list[memoryview] = []
    palette = b""
    position = 8
    while position + 12 <= len(data):
        length, name = _unpack_chunk(data, position)
        if name == b"IEND":
            return b"".join(compressed), palette
        end = position + length + 12
        if name in (b"IDAT", b"IHDR", b"PLTE") and end <= len(data):
            chunk = memoryview(data)[position + 4 : end - 4]
            crc32 = zlib.crc32 if length < 4096 else imagecodecs.deflate_crc32  # releases the GIL
            if crc32(chunk) != int.from_bytes(data[end - 4 : end]):
                raise create_corrupt_error(
                    path, f"the checksum of its {name.decode()} chunk is wrong"
                )
            if name == b"IDAT":
                compressed.append(chunk[4:])
            elif name == b"PLTE":
                palette = bytes(chunk[4:])
        elif name == b"acTL" and int.from_bytes(data[position + 8 : position + 12]) > 1:
            raise InputError(
                f"{path} is an animated PNG. Save each frame as a PNG of its own, or all of them "
                "as a TIFF stack."
            )
        position = end
    raise create_corrupt_error(path, "the file is truncated")


def encode_png(runs: Runs) -> bytes:
    """Encode row-major `runs` of 24-bit ids as an RGB PNG."""
    height, width = runs.shape
    scanlines = encode_sub_scanlines(runs.starts, runs.values, height, width)
    chunks = [
        b"IHDR" + _HEADER.pack(width, height, 8, RGB, 0, 0),
        # zlib-ng compresses zeros three times as fast as libdeflate.
        b"IDAT" + imagecodecs.zlibng_encode(scanlines, level=2),
        b"IEND",
    ]
    framed = [
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    ]
    return b"".join([_PREFIX[:8], *framed])
