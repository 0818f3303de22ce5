import numpy as np
import pytest
import tifffile

import pantk

LAYOUTS = [
    {},
    {"byteorder": ">"},
    {"imagej": True},
    {"compression": "zlib", "rowsperstrip": 7, "predictor": True},
    {"compression": "lzw", "tile": (16, 32)},
    {"compression": "zlib", "tile": (16, 16), "ome": True},
    {"compression": "zlib", "tile": (2, 16, 16), "volumetric": True},
    {"compression": "zlib", "rowsperstrip": 9, "photometric": "rgb", "planarconfig": "separate"},
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_crop_reads_correctly_from_every_layout(tmp_path, layout):
    volume = np.random.default_rng(0).integers(0, 60000, (3, 40, 50), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", volume, **{"photometric": "minisblack", **layout})
    labels = pantk.open_labels(tmp_path / "a.tif", dims=("z", "y", "x")).labels
    np.testing.assert_array_equal(labels[0, 1:, 5:, 17:49], volume[1:, 5:, 17:49])


@pytest.mark.parametrize(
    "settings",
    [{}, {"compression": "zlib", "predictor": True, "rowsperstrip": 3}, {"byteorder": ">"}],
    ids=["default", "strips", "big-endian"],
)
def test_files_with_same_layout_keep_their_pixels_and_tags(tmp_path, settings):
    """Only the last two files have a GDAL_NODATA tag (42113), each with a different value."""
    maps = np.random.default_rng(0).integers(1, 900, (4, 7, 5)).astype(np.int16)
    for index, pixels in enumerate(maps):
        no_data_tags = [(42113, "s", 0, str(pixels[0, 0]), True)] if index >= 2 else []
        tifffile.imwrite(tmp_path / f"{index}.tif", pixels, extratags=no_data_tags, **settings)
        pixels[(pixels == pixels[0, 0]) & bool(no_data_tags)] = -1
    np.testing.assert_array_equal(pantk.open_labels(tmp_path).labels, maps)
