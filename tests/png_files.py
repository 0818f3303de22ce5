"""A minimal PNG encoder with a selectable filter per row, and Pillow as the reference decoder."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
BYTES_PER_PIXEL = {(0, 8): 1, (0, 16): 2, (2, 8): 3, (3, 8): 1, (4, 8): 2, (6, 8): 4}
"""The bytes per pixel of each (color type, bit depth)."""


def make_chunk(name, body):
    return len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)


def filter_scanlines(pixels, filters):
    """The scanlines of a height × width × bytes array."""
    value = pixels.astype(int)
    shifted = np.pad(value, ((1, 0), (1, 0), (0, 0)))
    left, up, upper_left = shifted[1:, :-1], shifted[:-1, 1:], shifted[:-1, :-1]
    neighbors = np.stack([left, up, upper_left])
    nearest = np.abs(left + up - upper_left - neighbors).argmin(axis=0)
    predictions = [0 * value, left, up, (left + up) // 2, np.choose(nearest, neighbors)]
    rows = [
        (value[y] - predictions[filter_type][y]).astype(np.uint8)
        for y, filter_type in enumerate(filters)
    ]
    return b"".join(
        bytes([filter_type]) + row.tobytes() for filter_type, row in zip(filters, rows, strict=True)
    )


def encode_png(shape, pixel_format, scanlines, idat_count=1, palette=b""):
    header = struct.pack(">IIBBBBB", shape[1], shape[0], pixel_format[1], pixel_format[0], 0, 0, 0)
    data = zlib.compress(scanlines)
    step = -(-len(data) // idat_count)
    return b"".join(
        [SIGNATURE, make_chunk(b"IHDR", header), make_chunk(b"PLTE", palette) if palette else b""]
        + [
            make_chunk(b"IDAT", data[offset : offset + step])
            for offset in range(0, len(data), step)
        ]
        + [make_chunk(b"IEND", b"")]
    )


def make_random_image(rng, pixel_format):
    """Blocks of a few colors, or noise, at widths around the kernel's 64-pixel words."""
    height, width = rng.integers(1, 12), rng.choice([1, 2, 7, 63, 64, 65, 127, 128, 130, 200])
    colors = rng.choice(
        [0, 1, 127, 128, 255, *rng.integers(0, 256, 3)], (5, BYTES_PER_PIXEL[pixel_format])
    )
    block_width, block_height = rng.choice([1, 3, 20, 64]), rng.choice([1, 3])
    blocks = rng.integers(0, 5, (height, width)).repeat(block_height, 0).repeat(block_width, 1)
    return colors[blocks[:height, :width]].astype(np.uint8)


def decode_with_pillow(data):
    """The COCO ids of a PNG, decoded with Pillow."""
    image = Image.open(io.BytesIO(data))
    if image.mode in ("L", "LA", "I;16", "1"):
        pixels = np.asarray(image).astype(int)
        depth = data[24]
        gray = pixels[..., 0] if pixels.ndim == 3 else pixels
        return gray * (2**depth - 1) // 255 if depth in (2, 4) else gray
    if image.mode == "P":
        return (np.reshape(image.getpalette(), (-1, 3)) @ [1, 256, 65536])[np.asarray(image)]
    return np.asarray(image)[..., :3].astype(int) @ [1, 256, 65536]
