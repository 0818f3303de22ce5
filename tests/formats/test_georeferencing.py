"""GeoTIFF files written by rasterio, and rioxarray's DataArrays."""

import sys

import numpy as np
import pytest
import rasterio
import rioxarray
import tifffile
from helpers import expect_finding, get_counts
from rasterio.transform import from_origin

import pantk
from pantk.engine import tiles

WORLD = np.zeros((6, 40), np.uint8)
WORLD[1:3, 2:6], WORLD[2:5, 22:26], WORLD[0:2, 33:37] = 1, 2, 3
PIXEL_METERS = 0.5


def write_raster(path, start=0, crs="EPSG:32633", mask=None, **options):
    """Write 30 columns of `WORLD`, from the column `start`."""
    transform = from_origin(500_000 + start * PIXEL_METERS, 4_000_000, PIXEL_METERS, PIXEL_METERS)
    pixels = WORLD[:, start : start + 30]
    settings = {"height": 6, "width": 30, "count": 1, "dtype": "uint8", **options}
    with rasterio.open(path, "w", crs=crs, transform=transform, **settings) as raster:
        raster.write(pixels, 1)
        if mask is not None:
            raster.write_mask(mask)
    return path


def open_array(path):
    with rioxarray.open_rasterio(path) as array:
        return array.load()


OPENERS = {"file": lambda path: path, "array": open_array, "list": lambda path: [open_array(path)]}


@pytest.mark.parametrize("open_truth", OPENERS.values(), ids=OPENERS)
@pytest.mark.parametrize("open_pred", OPENERS.values(), ids=OPENERS)
def test_other_window_is_refused_or_aligned(tmp_path, open_truth, open_pred):
    truth = open_truth(write_raster(tmp_path / "t.tif"))
    assert pantk.evaluate(truth, open_pred(tmp_path / "t.tif")).pq == 1
    pred = open_pred(write_raster(tmp_path / "p.tif", start=10))
    with pytest.raises(pantk.InputError, match='align="coordinate"'):
        pantk.evaluate(truth, pred)
    # Object 1 is outside the prediction, and object 3 is outside the truth.
    assert get_counts(pantk.evaluate(truth, pred, align="coordinate")) == {1: (1, 0, 1, 1)}


@pytest.mark.parametrize("open_side", OPENERS.values(), ids=OPENERS)
def test_other_coordinate_system_is_refused(tmp_path, open_side):
    truth = open_side(write_raster(tmp_path / "t.tif"))
    pred = open_side(write_raster(tmp_path / "p.tif", crs="EPSG:32634"))
    for align in (None, "coordinate"):
        with expect_finding("other_grid"):
            pantk.evaluate(truth, pred, align=align)
    assert pantk.evaluate(truth, pred, align="position").pq == 1


@pytest.mark.parametrize("open_side", OPENERS.values(), ids=OPENERS)
@pytest.mark.parametrize(("crs", "unit"), [("EPSG:32633", "m"), ("EPSG:2263", "US survey foot")])
def test_pixel_size_gives_physical_sizes(tmp_path, open_side, crs, unit):
    side = open_side(write_raster(tmp_path / "t.tif", crs=crs))
    segments = pantk.evaluate(side, side).segments
    assert segments.query("side == 'truth'").physical_size.tolist() == [2, 3]
    assert segments.attrs["unit"] == unit


def test_degrees_are_no_length(tmp_path):
    path = write_raster(tmp_path / "t.tif", crs="EPSG:4326")
    assert "physical_size" not in pantk.evaluate(path, path).segments


def test_edited_coordinates_align_with_file(tmp_path):
    path = write_raster(tmp_path / "t.tif")
    flipped = pantk.from_arrays(open_array(path)).sortby("y")
    assert pantk.evaluate(path, flipped).pq == 1


def test_store_keeps_coordinate_system(tmp_path):
    pantk.to_zarr(pantk.open_labels(write_raster(tmp_path / "t.tif")), tmp_path / "t.zarr")
    with expect_finding("other_grid"):
        pantk.evaluate(tmp_path / "t.zarr", write_raster(tmp_path / "p.tif", crs="EPSG:32634"))


def test_world_file_locates_plain_tiff(tmp_path):
    for name, start in (("t", 0), ("p", 10)):
        tifffile.imwrite(tmp_path / f"{name}.tif", WORLD[:, start : start + 30])
        (tmp_path / f"{name}.tfw").write_text(f"1\n0\n0\n-1\n{100 + start}\n200\n")
    result = pantk.evaluate(tmp_path / "t.tif", tmp_path / "p.tif", align="coordinate")
    assert get_counts(result) == {1: (1, 0, 1, 1)}


@pytest.mark.parametrize("tile_pixels", [20, 10**6])
@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
def test_gdal_mask_page_is_void(tmp_path, monkeypatch, tile_pixels, layout):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile_pixels)
    is_valid = np.broadcast_to(np.arange(30) < 20, (6, 30))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        path = write_raster(tmp_path / "t.tif", mask=is_valid, **layout)
        with rasterio.open(path, "r+") as raster:
            raster.build_overviews([2])
    expected = np.where(is_valid, WORLD[:, :30].astype(int), -1)
    np.testing.assert_array_equal(pantk.open_labels(path).labels[0], expected)
    assert get_counts(pantk.evaluate(path, WORLD[:, :30])) == {1: (1, 0, 0, 1)}


def test_geotiff_without_rasterio_names_extra(tmp_path, monkeypatch):
    path = write_raster(tmp_path / "t.tif")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(ImportError, match=r"pantk\[geo\]"):
        pantk.open_labels(path)
