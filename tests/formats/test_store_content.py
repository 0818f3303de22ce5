"""Opening a store returns the written data, or raises an error that names the store."""

import datetime
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import as_datasets, assert_same_counts, generate_pairs, get_counts
from oracles import compute_reference_counts
from zarr.codecs import BytesCodec, ZstdCodec

import pantk
from pantk.formats.zarr import label_store, writer

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore::pantk.errors.DataWarning"
)
PAIRS = TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS = generate_pairs(5, seed=3)
ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "stores"


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(label_store, "CHUNK_PIXELS", 64)
    monkeypatch.setattr(label_store, "SHARD_PIXELS", 64)


def load_result(store):
    return pantk.open_result(store) if "result" in store.name else pantk.evaluate(store, store)


def assert_each_missing_file_raises(store):
    files = [path for path in store.rglob("*") if path.is_file()]
    assert len(files) > 20
    for path in files:
        data = path.read_bytes()
        path.unlink()
        with pytest.raises(pantk.InputError, match=store.name):
            load_result(store)
        path.write_bytes(data)


@pytest.mark.parametrize("name", ["labels.zarr", "result.zarr"])
def test_any_missing_file_raises(tmp_path, name):
    truth, pred = as_datasets(*PAIRS)
    pantk.to_zarr(truth, tmp_path / "labels.zarr")
    pantk.evaluate(truth, pred).save(tmp_path / "result.zarr")
    assert_each_missing_file_raises(tmp_path / name)


@pytest.mark.parametrize("name", ["labels.zarr", "result.zarr"])
def test_any_missing_file_of_format_1_raises(tmp_path, name):
    shutil.unpack_archive(ARCHIVE_DIRECTORY / "format-1.zip", tmp_path)
    assert_each_missing_file_raises(tmp_path / name)


@pytest.mark.parametrize("name", ["labels.zarr", "result.zarr"])
def test_xarrays_copy_of_format_1_opens_and_the_original_can_be_replaced(tmp_path, name):
    shutil.unpack_archive(ARCHIVE_DIRECTORY / "format-1.zip", tmp_path)
    copy = tmp_path / f"copied-{name}"
    xr.open_zarr(tmp_path / name).to_zarr(copy)
    assert_same_counts(load_result(copy), {3: (2, 0, 0, 5 / 3 if "result" in name else 2)})
    write = (
        pantk.evaluate([[1]], [[1]]).save
        if "result" in name
        else lambda *a, **k: pantk.to_zarr([[1]], *a, **k)
    )
    (tmp_path / name / "model.pt").touch()
    with pytest.raises(FileExistsError, match=r"model\.pt"):
        write(tmp_path / name, overwrite=True)
    (tmp_path / name / "model.pt").unlink()
    write(tmp_path / name, overwrite=True)


def test_result_sliced_by_xarray_raises(tmp_path):
    pantk.evaluate(*as_datasets(*PAIRS)).save(tmp_path / "a.zarr")
    xr.open_zarr(tmp_path / "a.zarr").isel(pairs=slice(5, None)).to_zarr(tmp_path / "b.zarr")
    with pytest.raises(OSError, match=r"b\.zarr.*do not add up"):
        pantk.open_result(tmp_path / "b.zarr")


EDITS = {
    "crop": ({"x": slice(11, 31)}, lambda p: p[:, 11:31]),
    "flip": ({"x": slice(None, None, -1)}, lambda p: p),
    "stride": ({"y": slice(1, None, 2), "x": slice(20, 2, -1)}, lambda p: p[1::2, 3:21]),
    "index list": ({"x": [30, 2, 5]}, lambda p: p[:, [2, 5] + ([30] if p.shape[1] > 30 else [])]),
    "row": ({"y": 9}, lambda p: p[9:10]),
    "identity": ({}, lambda p: p),
}


def compute_expected_counts(edit_pixels):
    return compute_reference_counts(
        map(edit_pixels, TRUTH), TRUTH_SEGMENTS, map(edit_pixels, PRED), PRED_SEGMENTS
    )


@pytest.mark.parametrize("load", [False, True])
@pytest.mark.parametrize("name", EDITS)
def test_round_trip_preserves_spatial_coordinates(tmp_path, small_shards, name, load):
    (indexers, edit_pixels), (truth, pred) = EDITS[name], as_datasets(*PAIRS)
    edited = truth.isel(indexers).compute() if load else truth.isel(indexers)
    pantk.to_zarr(edited, tmp_path / "a.zarr")
    for stored in (pantk.open_zarr(tmp_path / "a.zarr"), xr.open_zarr(tmp_path / "a.zarr")):
        np.testing.assert_array_equal(stored.labels, edited.labels)
        aligned_pred = pred.sel({dim: stored[dim].values for dim in indexers})
        assert_same_counts(
            pantk.evaluate(stored, aligned_pred), compute_expected_counts(edit_pixels)
        )


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("name", EDITS)
def test_store_edited_by_xarray_is_scored_as_edited(tmp_path, name, zarr_format):
    (indexers, edit_pixels), (truth, pred) = EDITS[name], as_datasets(*PAIRS)
    pantk.to_zarr(truth, tmp_path / "a.zarr")
    copy = xr.open_zarr(tmp_path / "a.zarr").isel(indexers).load()
    copy = copy if name in ("flip", "identity") and zarr_format == 3 else copy.drop_encoding()
    copy.to_zarr(tmp_path / "b.zarr", zarr_format=zarr_format)
    result = pantk.evaluate(tmp_path / "b.zarr", pred.isel(indexers))
    assert_same_counts(result, compute_expected_counts(edit_pixels))


def test_only_empty_shards_may_be_missing(tmp_path, small_shards):
    pixels = np.zeros((8, 32), np.uint8)
    pixels[:3, :5] = 3
    pantk.to_zarr(pixels, tmp_path / "a.zarr")
    xarray_dataset = xr.open_zarr(tmp_path / "a.zarr").load()
    xarray_dataset.to_zarr(tmp_path / "copy.zarr")
    xarray_dataset.isel(x=slice(None, None, -1)).load().to_zarr(tmp_path / "flipped.zarr")
    for name, expected in (("a", pixels), ("copy", pixels), ("flipped", pixels[:, ::-1])):
        np.testing.assert_array_equal(
            pantk.open_zarr(tmp_path / f"{name}.zarr").labels[0], expected
        )
    (shard,) = (path for path in (tmp_path / "a.zarr/labels/c").rglob("*") if path.is_file())
    shard.unlink()
    with pytest.raises(OSError, match=r"a\.zarr is incomplete: labels/c/0/0/0"):
        pantk.evaluate(tmp_path / "a.zarr", pixels)


@pytest.mark.parametrize(
    "overrides",
    [
        {"serializer": BytesCodec(endian="big")},
        {"compressors": None},
        {"fill_value": 4},
        {"chunk_key_encoding": {"name": "default", "separator": "."}},
        {"shards": None},
        {"dtype": "float32"},
    ],
    ids=str,
)
def test_array_rewritten_with_other_zarr_settings_reads_identically(tmp_path, overrides):
    pixels = np.array([[1024, 1024, 4, 0]], np.uint16)
    pantk.to_zarr(pixels, tmp_path / "a.zarr")
    old_array = zarr.open_array(tmp_path / "a.zarr/labels")
    layout = {name: getattr(old_array, name) for name in ("shape", "dtype", "chunks", "shards")}
    layout |= {
        "compressors": ZstdCodec(level=3, checksum=True),
        "attributes": dict(old_array.attrs),
    }
    dimension_names = old_array.metadata.dimension_names
    new_array = zarr.create_array(
        tmp_path / "a.zarr/labels",
        dimension_names=dimension_names,
        overwrite=True,
        **(layout | overrides),
    )
    new_array[0] = pixels
    assert pantk.open_zarr(tmp_path / "a.zarr").labels.values.tolist() == [pixels.tolist()]


COORDS = {
    "optional_text": np.array(["a", None, "", "b", None], object),
    "number": np.array([10, 2, 10, 2, 2**70], object),
    "flag": np.array([True, False, None, True, True], object),
    "bool_flag": np.array([True, False, False, True, True]),
    "day": np.array([datetime.date(2020, 1, 2)] * 4 + [None], object),
    "text_of_numbers": np.array(["10", "2", "null", "true", "[]"], object),
    "duration": pd.to_timedelta([1, 2, 3, 4, 5], "h").values,
}


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_round_trip_preserves_image_coordinates_and_dates(tmp_path, unit):
    dates = np.arange("2021-03-01", "2021-03-06", dtype="M8[D]").astype(f"M8[{unit}]")
    truth, pred = (side.assign_coords(image=dates) for side in as_datasets(*PAIRS))
    truth = truth.assign_coords({name: ("image", values) for name, values in COORDS.items()})
    pantk.to_zarr(truth, tmp_path / "a.zarr")
    pantk.evaluate(truth, pred.isel(image=[4, 3, 2, 1, 0])).save(tmp_path / "run.zarr")
    for result in (
        pantk.open_result(tmp_path / "run.zarr"),
        pantk.evaluate(tmp_path / "a.zarr", pred),
        pantk.evaluate(xr.open_zarr(tmp_path / "a.zarr"), pred),
    ):
        np.testing.assert_array_equal(result.per_image.image, dates)
        for name in COORDS:  # xarray converts None to NaN in a string array
            assert list(map(str, result.per_image[name].values)) == list(
                map(str, truth[name].values)
            )
        assert [type(value) for value in result.per_image.flag.values[:2]] == [bool, bool]
        assert result.by("number").number.values.tolist() == [2, 10, 2**70]
        assert result.by("optional_text").optional_text.values.tolist() == ["", "a", "b"]
        assert_same_counts(
            result.sel(image=dates[1]), compute_reference_counts(*(column[1:2] for column in PAIRS))
        )


def test_index_coordinates_are_not_materialized(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**9,), chunks=(10**6,), dtype="u1")
    pixels = np.zeros(20_000_000, np.uint8)
    pixels[5:9] = 1
    pantk.to_zarr([[1]], tmp_path / "imports.zarr")
    tracemalloc.start()
    try:
        large_dataset = pantk.open_zarr(tmp_path / "a.zarr")
        assert "1000000000" in repr(large_dataset)
        assert large_dataset.labels[0, -3:].values.tolist() == [0, 0, 0]
        cropped = pantk.from_arrays(pixels).isel(x=slice(6, None))
        pantk.to_zarr(cropped, tmp_path / "b.zarr", workers=1)
        stored = pantk.open_zarr(tmp_path / "b.zarr")
        assert get_counts(pantk.evaluate(stored, cropped, workers=1)) == {1: (1, 0, 0, 1)}
        assert tracemalloc.get_traced_memory()[1] < 150e6  # one array of indices is 160 MB
    finally:
        tracemalloc.stop()
    assert stored.indexes["x"].equals(pd.RangeIndex(6, len(pixels)))
    assert len(pixels) > writer.LONG_COORDINATE
