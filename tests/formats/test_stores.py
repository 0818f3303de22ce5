import datetime
import json
import shutil
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import (
    CATEGORIES,
    assert_same_counts,
    generate_pairs,
    get_counts,
    make_segment,
    write_random_set,
)

import pantk
from pantk.formats.zarr import label_store


@pytest.fixture
def datasets(tmp_path):
    return [pantk.open_coco(path) for path in write_random_set(tmp_path / "in", 9, seed=3)]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(label_store, "CHUNK_PIXELS", 256)
    monkeypatch.setattr(label_store, "SHARD_PIXELS", 1024)


def drop_source_attribute(dataset):
    return dataset.drop_attrs(deep=False).assign_attrs(
        {name: value for name, value in dataset.attrs.items() if name != "source"}
    )


@pytest.mark.parametrize("url", ["{}/a.zarr", "memory://{}/a.zarr"])
def test_round_trip_preserves_dataset(datasets, tmp_path, url):
    url = url.format(tmp_path)
    truth = datasets[0].assign_coords(
        city=("image", ["Zürich", "東京", ""] * 3),
        taken=("image", pd.date_range("2020-01-01", periods=9)),
        color=(("category", "rgb"), np.arange(15).reshape(5, 3)),
        microns=("x", 0.5 * datasets[0].x.values),
        fold=3,
    )
    truth.attrs["note"] = "mine"
    pantk.to_zarr(datasets[1], url)
    pantk.to_zarr(truth, url, overwrite=True)
    xr.testing.assert_identical(pantk.open_zarr(url), drop_source_attribute(truth))


@pytest.mark.filterwarnings("error")
def test_xarray_open_zarr_reads_the_store(datasets, tmp_path):
    pantk.to_zarr(datasets[0], tmp_path / "a.zarr")
    xarray_dataset = xr.open_zarr(tmp_path / "a.zarr")
    np.testing.assert_array_equal(xarray_dataset.labels, datasets[0].labels)
    assert xarray_dataset.attrs["pantk"] == {"kind": "labels", "format": 2}
    assert zarr.open_array(tmp_path / "a.zarr/labels").shards is not None
    assert_same_counts(pantk.evaluate(xarray_dataset, datasets[1]), pantk.evaluate(*datasets))
    with pytest.raises(FileExistsError, match="being read"):
        pantk.to_zarr(xarray_dataset, tmp_path / "a.zarr", overwrite=True)


def test_store_rewritten_by_xarray_has_same_labels(datasets, tmp_path):
    pantk.to_zarr(datasets[0], tmp_path / "a.zarr")
    xarray_dataset = xr.open_zarr(tmp_path / "a.zarr").load().drop_encoding()
    xarray_dataset.labels.encoding["chunks"] = (4, 10, 10)
    with pytest.warns(Warning):
        xarray_dataset.to_zarr(tmp_path / "b.zarr")
    np.testing.assert_array_equal(pantk.open_zarr(tmp_path / "b.zarr").labels, datasets[0].labels)


@pytest.mark.parametrize("shape", [None, (9, 20, 17)])
def test_images_spanning_chunks_and_shards_round_trip(tmp_path, small_chunks, shape):
    truth, truth_segments, pred, pred_segments = generate_pairs(3, seed=1, shape=shape)
    datasets = [
        pantk.from_arrays(maps, segments=segment_lists, categories=CATEGORIES)
        for maps, segment_lists in ((truth, truth_segments), (pred, pred_segments))
    ]
    pantk.to_zarr(datasets[0], tmp_path / "a.zarr")
    pantk.to_zarr(datasets[1].chunk(x=7, image=2), tmp_path / "b.zarr")
    np.testing.assert_array_equal(pantk.open_zarr(tmp_path / "a.zarr").labels, datasets[0].labels)
    assert_same_counts(
        pantk.evaluate(tmp_path / "a.zarr", tmp_path / "b.zarr"), pantk.evaluate(*datasets)
    )


@pytest.mark.parametrize("as_png", [False, True])
def test_one_large_image_does_not_enlarge_chunks(tmp_path, as_png):
    maps = [np.full((4, 5), n + 1) for n in range(6)]
    maps[2] = np.arange(30 * 41).reshape(30, 41) // 7 + 1
    dataset = pantk.from_arrays(maps)
    if as_png:
        pantk.to_coco(dataset, tmp_path / "a.json")
        dataset = pantk.open_coco(tmp_path / "a.json")
    pantk.to_zarr(dataset, tmp_path / "a.zarr")
    assert zarr.open_array(tmp_path / "a.zarr/labels").chunks == (1, 4, 5)
    np.testing.assert_array_equal(pantk.open_zarr(tmp_path / "a.zarr").labels, dataset.labels)


def test_round_trip_preserves_edits_sparse_ids_and_encodings(tmp_path):
    max_id = 2**63 - 1
    pantk.to_zarr(np.array([[max_id, max_id, 0, max_id - 1]]), tmp_path / "a.zarr")
    assert get_counts(pantk.evaluate(tmp_path / "a.zarr", [[1, 1, 2, 0]])) == {1: (1, 1, 1, 1.0)}

    packed = pantk.from_arrays([[1001, 1001, 7000, 3002]], divisor=1000, categories=CATEGORIES)
    edited = packed.where(packed.labels != 7000).isel(x=slice(1, None))
    pantk.to_zarr(edited, tmp_path / "b.zarr")
    stored = pantk.open_zarr(tmp_path / "b.zarr")
    assert stored.labels.values.tolist() == [[[1001, -1, 3002]]]
    assert get_counts(pantk.evaluate(stored, edited)) == {1: (1, 0, 0, 1.0), 3: (1, 0, 0, 1.0)}


def test_images_without_segments_round_trip(tmp_path):
    empty = pantk.from_arrays([[[0, 0]]] * 2, segments=[[], []], categories=CATEGORIES)
    truth = pantk.from_arrays(
        [[[1, 1]]] * 2, segments=[[make_segment(1, 3)]] * 2, categories=CATEGORIES
    )
    pantk.to_zarr(empty, tmp_path / "a.zarr")
    result = pantk.evaluate(truth, tmp_path / "a.zarr")
    result.save(tmp_path / "run.zarr")
    assert get_counts(pantk.open_result(tmp_path / "run.zarr")) == {3: (0, 0, 2, 0.0)}


def test_round_trip_preserves_result(datasets, tmp_path):
    truth = datasets[0].assign_coords({"day/night": ("image", ["day", "night", "day"] * 3)})
    result = pantk.evaluate(
        truth, datasets[1].isel(image=slice(8)), threshold=0.3, boundary=0.05, images="shared"
    )
    result = result.sel(category=[1, 7])
    result.save(tmp_path / "run.zarr")
    opened = pantk.open_result(tmp_path / "run.zarr")
    assert (opened.rules, opened.notes, opened.inputs) == (
        result.rules,
        result.notes,
        result.inputs,
    )
    xr.testing.assert_identical(opened.per_class, result.per_class)
    xr.testing.assert_identical(opened.per_image, result.per_image)
    pd.testing.assert_frame_equal(opened.segments, result.segments)
    pd.testing.assert_frame_equal(opened.overlaps, result.overlaps)


def test_format_1_still_opens(tmp_path):
    """The archive holds stores of truth 1 1 1 2 and prediction 5 5 0 6, all of class 3, "car"."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stores" / "format-1.zip", tmp_path)
    truth = pantk.open_zarr(tmp_path / "labels.zarr")
    assert truth.labels.values.tolist() == [[[1, 1, 1, 2]]]
    assert (truth.image.item(), truth.city.item(), truth.name.item()) == ("first", "Bonn", "car")
    assert get_counts(pantk.evaluate(truth, truth)) == {3: (2, 0, 0, 2.0)}
    result = pantk.open_result(tmp_path / "result.zarr")
    assert_same_counts(result, {3: (2, 0, 0, 5 / 3)})
    assert (result.rules.threshold, result.per_image.city.item()) == (0.6, "Bonn")


def test_invalid_targets_and_stores_raise(datasets, tmp_path):
    store, result_store = tmp_path / "a.zarr", tmp_path / "run.zarr"
    pantk.to_zarr(datasets[0], store)
    pantk.evaluate(*datasets).save(result_store)
    zarr.create_array(tmp_path / "foreign.zarr", data=np.ones((2, 2), int))
    opened = pantk.open_zarr(store)
    cases = [
        (datasets[1], store, False, "overwrite=True"),
        (opened, store, True, "being read"),
        (opened.where(opened.labels > 3), store, True, "being read"),
        (opened, store / "inside.zarr", True, "being read"),
        (opened, tmp_path / "in", True, "not pantk's own"),
        (opened, tmp_path / "foreign.zarr", True, "not pantk's own"),
        (opened, result_store, True, "not pantk's own"),
    ]
    for dataset, target, overwrite, pattern in cases:
        with pytest.raises(FileExistsError, match=pattern):
            pantk.to_zarr(dataset, target, overwrite=overwrite)
    with pytest.raises(ValueError, match=r"pantk\.open_result"):
        pantk.open_zarr(result_store)
    with pytest.raises(ValueError, match=r"pantk\.open_zarr"):
        pantk.open_result(store)
    with pytest.raises(OSError, match=r"nowhere\.zarr"):
        pantk.open_zarr(tmp_path / "nowhere.zarr")

    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["pantk"]["format"] = 3
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        pantk.open_zarr(store)


@pytest.mark.parametrize("corruption", ["truncated", "flipped", "deleted"])
def test_corrupt_shard_raises(datasets, tmp_path, corruption):
    pantk.to_zarr(datasets[0], tmp_path / "a.zarr")
    shard = tmp_path / "a.zarr/labels/c/0/0/0"
    data = shard.read_bytes()
    shard.write_bytes(
        data[:-9] if corruption == "truncated" else data[:30] + bytes([data[30] ^ 4]) + data[31:]
    )
    if corruption == "deleted":
        shard.unlink()
    with pytest.raises(OSError, match=r"a\.zarr"):
        pantk.evaluate(tmp_path / "a.zarr", datasets[1])


KILLED_WRITER_SCRIPT = """
import glob, os, sys, dask.array as da, pantk
from pantk.formats.zarr import label_store
label_store.SHARD_PIXELS = 16

def exit_during_write(block):
    written = glob.glob(os.path.dirname(sys.argv[1]) + "/.a.zarr.draft-*/labels/c/*")
    return os._exit(9) if len(written) > 5 else block

labels = da.ones((40, 4, 4), dtype=int, chunks=(1, 4, 4))
labels = labels.map_blocks(exit_during_write, meta=labels._meta)
data = pantk.from_arrays(labels, dims=("image", "y", "x"))
pantk.to_zarr(data, sys.argv[1], overwrite=True, workers=1)
"""


def test_a_killed_write_leaves_the_old_store_and_no_valid_new_one(tmp_path):
    old = da.arange(6).reshape(2, 3)
    pantk.to_zarr(pantk.from_arrays(old), tmp_path / "a.zarr")
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "a.zarr"]).returncode
        == 9
    )
    np.testing.assert_array_equal(pantk.open_zarr(tmp_path / "a.zarr").labels[0], old)
    (temporary_path,) = tmp_path.glob(".a.zarr.draft-*")
    assert any((temporary_path / "labels" / "c").iterdir())
    with pytest.raises(ValueError, match="interrupted"):
        pantk.open_zarr(temporary_path)


def test_extra_variables_round_trip_unless_name_has_slash(datasets, tmp_path):
    truth = datasets[0].assign(depth=datasets[0].labels * 0.5).assign_attrs(config=Path("run/1"))
    truth = truth.assign_coords(day=("image", [datetime.date(2020, 1, 2)] * 8 + [None]))
    pantk.to_zarr(truth, tmp_path / "a.zarr")
    pantk.to_zarr(tmp_path / "a.zarr", tmp_path / "b.zarr")
    copied = pantk.open_zarr(tmp_path / "b.zarr")
    np.testing.assert_array_equal(copied.depth, truth.depth)
    assert copied.day.values.tolist() == [datetime.date(2020, 1, 2)] * 8 + [None]
    assert Path(copied.attrs["config"]) == Path("run/1")
    with pytest.raises(ValueError, match="day/night"):
        pantk.to_zarr(truth.rename(day="day/night"), tmp_path / "c.zarr")
