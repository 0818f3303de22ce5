import os
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from png_files import (
    BYTES_PER_PIXEL,
    SIGNATURE,
    decode_with_pillow,
    encode_png,
    filter_scanlines,
    make_chunk,
    make_random_image,
)

from pantk.errors import InputError
from pantk.formats.png.decoding import read_pngs

MUTATION_COUNT = int(os.environ.get("PANTK_FUZZ", 1500))
PALETTE = np.random.default_rng(0).integers(0, 256, 768, dtype=np.uint8).tobytes()


@pytest.fixture
def read_png(tmp_path):
    def read_png(data, colors="coco"):
        (tmp_path / "map.png").write_bytes(data)
        return read_pngs([str(tmp_path / "map.png")], colors, any_alpha=True).get_runs(0).to_array()

    return read_png


def make_random_scanlines(rng, pixel_format):
    pixels = make_random_image(rng, pixel_format)
    scanlines = filter_scanlines(pixels, rng.integers(0, 5, len(pixels)).tolist())
    return pixels.shape[:2], scanlines, PALETTE if pixel_format[0] == 3 else b""


@pytest.mark.parametrize("pixel_format", BYTES_PER_PIXEL)
def test_every_filter_decodes_like_pillow(read_png, pixel_format):
    rng = np.random.default_rng(pixel_format)
    for _ in range(150):
        shape, scanlines, palette = make_random_scanlines(rng, pixel_format)
        data = encode_png(shape, pixel_format, scanlines, rng.integers(1, 4), palette)
        np.testing.assert_array_equal(read_png(data), decode_with_pillow(data))


def test_mixed_noisy_and_piecewise_constant_rows_decode(read_png):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (400, 150, 3), np.uint8)
    is_piecewise_constant = rng.random(400) < 0.4
    pixels[is_piecewise_constant] = pixels[is_piecewise_constant, ::50].repeat(50, axis=1)
    data = encode_png(
        (400, 150), (2, 8), filter_scanlines(pixels, rng.integers(0, 5, 400).tolist())
    )
    np.testing.assert_array_equal(read_png(data), pixels.astype(int) @ [1, 256, 65536])


def test_run_count_above_initial_capacity_decodes(read_png):
    stripes = np.tile(np.array([[[1, 2, 3], [9, 8, 7]]], np.uint8), (600, 400, 1))
    data = encode_png((600, 800), (2, 8), filter_scanlines(stripes, [2] * 600))
    np.testing.assert_array_equal(read_png(data), stripes.astype(int) @ [1, 256, 65536])


def test_batch_ends_before_corrupt_or_oversized_file(tmp_path):
    rng, pixel_formats = np.random.default_rng(3), list(BYTES_PER_PIXEL) * 6
    files = [
        encode_png(shape, pixel_format, scanlines, 1, palette)
        for pixel_format in pixel_formats
        for shape, scanlines, palette in [make_random_scanlines(rng, pixel_format)]
    ]
    noise = rng.integers(0, 3, (40, 150, 3), dtype=np.uint8)
    stripes = np.tile(np.array([[[1, 2, 3], [9, 8, 7]]], np.uint8), (600, 400, 1))
    files[4] = encode_png((40, 150), (2, 8), filter_scanlines(noise, [0, 2] * 20))
    files[9] = encode_png((600, 800), (2, 8), filter_scanlines(stripes, [2] * 600))
    files[14], files[20] = files[14][:-20], encode_png((1, 1), (2, 8), b"\x07abc")
    paths = [str(tmp_path / f"{index}.png") for index in range(len(files))]
    for index, data in enumerate(files):
        (tmp_path / f"{index}.png").write_bytes(data)
    start_index, group_starts, rejected_indices = 0, [], []
    while start_index < len(files):
        try:
            group = read_pngs(paths[start_index:], "coco", any_alpha=True)
        except InputError:
            rejected_indices.append(start_index)
            start_index += 1
            continue
        group_starts.append(start_index)
        for tile in range(len(group.shapes)):
            np.testing.assert_array_equal(
                group.get_runs(tile).to_array(), decode_with_pillow(files[start_index + tile])
            )
        start_index += len(group.shapes)
    assert rejected_indices == [14, 20] and 9 in group_starts and len(group_starts) < 7


def test_file_larger_than_read_buffer_decodes(read_png):
    noise = np.random.default_rng(1).integers(0, 256, (200, 300, 3), dtype=np.uint8)
    data = (
        encode_png((200, 300), (2, 8), filter_scanlines(noise, [4] * 200), idat_count=9)
        + b"trailing bytes"
    )
    np.testing.assert_array_equal(read_png(data), noise.astype(int) @ [1, 256, 65536])


def mutate_bytes(rng, data):
    data = bytearray(data)
    offset = rng.integers(len(data))
    action = rng.integers(4)
    if action == 0:
        del data[offset : offset + rng.integers(1, 50)]
    elif action == 1:
        data[offset:offset] = rng.bytes(rng.integers(1, 9))
    else:
        for index in rng.integers(len(data), size=rng.integers(1, 6)):
            data[index] = rng.choice([0, 1, 2, 3, 4, 5, 255, rng.integers(256)])
    return bytes(data)


def build_png_from_stream(header, stream):
    return (
        header
        + make_chunk(b"PLTE", PALETTE[:30])
        + make_chunk(b"IDAT", stream)
        + make_chunk(b"IEND", b"")
    )


def test_mutated_files_match_pillow_or_raise_input_error(read_png):
    """Most mutations keep the checksums valid, so that they reach the kernel."""
    rng = np.random.default_rng(2)
    decoded_count = rejected_count = 0
    for _ in range(MUTATION_COUNT):
        pixel_format = list(BYTES_PER_PIXEL)[rng.integers(len(BYTES_PER_PIXEL))]
        shape, scanlines, palette = make_random_scanlines(rng, pixel_format)
        mutation_target = rng.integers(5)
        data = encode_png(
            shape,
            pixel_format,
            mutate_bytes(rng, scanlines) if mutation_target < 2 else scanlines,
            2,
            palette,
        )
        if mutation_target == 2:
            data = mutate_bytes(rng, data)
        elif mutation_target == 3:
            data = SIGNATURE + make_chunk(b"IHDR", mutate_bytes(rng, data[16:29])) + data[33:]
        elif mutation_target == 4:
            stream, header = mutate_bytes(rng, zlib.compress(scanlines)), data[:33]
            data = build_png_from_stream(header, stream)
        try:
            pixels = read_png(data)
        except InputError as error:
            assert "map.png" in str(error)
            rejected_count += 1
        else:
            if mutation_target == 4:
                # pantk checks only the chunk CRCs; Pillow also checks zlib's checksum.
                data = build_png_from_stream(
                    header, zlib.compress(zlib.decompressobj(-15).decompress(stream[2:]))
                )
            np.testing.assert_array_equal(pixels, decode_with_pillow(data))
            decoded_count += 1
    assert min(decoded_count, rejected_count) > MUTATION_COUNT // 10


def test_error_message_identifies_corruption(read_png):
    scanlines = filter_scanlines(np.ones((4, 4, 3), np.uint8), [1] * 4)
    valid = encode_png((4, 4), (2, 8), scanlines)
    oversized_header = struct.pack(">IIBBBBB", 40000, 40000, 8, 2, 0, 0, 0)
    cases = {
        "truncated": valid[:-20],
        "checksum": valid[:45] + bytes([valid[45] ^ 1]) + valid[46:],
        "too few rows": encode_png((5, 4), (2, 8), scanlines),
        "unknown filter": encode_png((4, 4), (2, 8), b"\x07" + scanlines[1:]),
        "JPEG": b"\xff\xd8\xff\xe0" + bytes(60),
        "16-bit RGB": encode_png((4, 2), (2, 16), scanlines),
        "limit of 1,073,741,824": SIGNATURE + make_chunk(b"IHDR", oversized_header) + valid[33:],
        "not a PNG": b"GIF89a" + bytes(60),
    }
    for pattern, data in cases.items():
        with pytest.raises(InputError, match=pattern):
            read_png(data)


def test_pngsuite_matches_pillow_or_raises_for_unsupported_format(real_data, read_png):
    paths = sorted((real_data / "pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        data = path.read_bytes()
        depth, color_type = data[24:26]
        if depth == 16 and color_type != 0:
            with pytest.raises(InputError, match=r"16-bit (RGB|grey with alpha)"):
                read_png(data)
            continue
        np.testing.assert_array_equal(read_png(data), decode_with_pillow(data), err_msg=path.name)
        if depth == 16:  # also compare with libpng
            expected = imagecodecs.png_decode(data).reshape(*read_png(data).shape, -1)[..., 0]
            np.testing.assert_array_equal(read_png(data), expected, err_msg=path.name)
