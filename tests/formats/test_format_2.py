"""Stores written by release 0.2.0 open without loss. Each docstring describes the stored input."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_counts

import pantk


@pytest.fixture(autouse=True)
def unpack_stores(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores" / "format-2.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize("open_store", [str, xr.open_zarr])
def test_cropped_store_of_mixed_sizes_gives_expected_counts(open_store):
    """1 1 2 2, where 2 is a crowd, and 1 2 0; the first pixel of each is cropped."""
    pred = pantk.from_arrays({5: [[1, 2, 2]], 6: [[1, 0]]})
    assert_same_counts(pantk.evaluate(open_store("cropped.zarr"), pred), {1: (2, 0, 0, 2)})


def test_cropped_store_preserves_labels_and_coordinates():
    stored = pantk.open_zarr("cropped.zarr")
    assert stored.labels.values.tolist() == [[[1, 2, 2]], [[2, 0, -111]]]
    assert stored.x.values.tolist() == [1, 2, 3]
    assert stored.weather.values[0] == "rain" and stored.weather.isnull()[1]
    assert stored.weight.values.tolist() == [0.5, 2]
    assert (stored.color.item(), stored.segment_score[0, 0]) == ("#0000ff", 0.25)


def test_store_preserves_components_and_spacing():
    """1 1 0 1, with components=True and pixels of 2 × 3."""
    segments = pantk.evaluate("lesions.zarr", [[1, 1, 0, 0]]).segments.query("side == 'truth'")
    assert segments.physical_size.tolist() == [12, 6]


def test_video_stores_preserve_tracks():
    """One object in two frames, predicted with another id in each."""
    recomputed = pantk.evaluate("video.zarr", [[[7, 7]], [[8, 8]]])
    for result in recomputed, pantk.open_result("tracked.zarr"):
        assert (result.stq().aq, result.tracks.switches.item()) == (0.5, 1)


def test_result_store_preserves_measurements():
    """A square of side 40 in 100 × 100, with pixels of 2, shifted by one column; score 0.4."""
    result = pantk.open_result("measured.zarr")
    assert result.per_class.pq.values == pytest.approx([0.902605, 0.714286], abs=1e-6)
    box = result.segments.query("side == 'pred' and id == 2").iloc[0]
    assert (box.x_min, box.y_max, box.hd95, box.physical_size) == (31, 69, 2, 6400)
    assert result.rescore(min_score=0.5).per_class.fn.values.tolist() == [0, 1]
    assert result.per_class.seen.values.tolist() == [True, False]


def read_layout(store):
    """The root's attributes with JSON text parsed, and each array's type and dimensions."""
    root = json.loads(Path(store, "zarr.json").read_text())
    attributes = root["attributes"]
    if "encoding" in attributes:
        attributes["encoding"] = json.loads(attributes["encoding"])
        attributes["coordinates"] = set(attributes["coordinates"].split())
    arrays = root["consolidated_metadata"]["metadata"].items()
    return attributes, {k: (v.get("data_type"), v.get("dimension_names")) for k, v in arrays}


@pytest.mark.parametrize("name", ["cropped", "lesions", "video"])
def test_rewritten_label_store_has_the_released_keys(name):
    pantk.to_zarr(pantk.open_zarr(f"{name}.zarr"), "new.zarr")
    assert read_layout("new.zarr") == read_layout(f"{name}.zarr")


def test_new_label_store_has_the_released_keys():
    pantk.to_zarr(pantk.from_arrays([[1, 1, 0, 1]], components=True, spacing=(2, 3)), "new.zarr")
    new_attributes, old_attributes = (read_layout(f"{n}.zarr")[0] for n in ("new", "lesions"))
    new_keys, old_keys = (a["encoding"].pop("assumed") for a in (new_attributes, old_attributes))
    assert new_attributes == old_attributes and set(new_keys) >= set(old_keys)
    assert read_layout("new.zarr")[1].keys() == read_layout("lesions.zarr")[1].keys()
    new_axes, old_axes = (xr.open_zarr(f"{n}.zarr").axes.values[0] for n in ("new", "lesions"))
    assert json.loads(new_axes) == json.loads(old_axes)


def test_new_result_stores_have_the_released_keys():
    pantk.evaluate("video.zarr", [[[7, 7]], [[8, 8]]]).save("new_tracked.zarr")
    assert read_layout("new_tracked.zarr")[1].keys() == read_layout("tracked.zarr")[1].keys()

    pixels = np.pad(np.full((40, 40), 2), 30, constant_values=1)
    categories = [{"id": 1, "isthing": 0}, {"id": 2, "isthing": 1}]
    truth = pantk.from_arrays(pixels, encoding="semantic", categories=categories, spacing=2)
    truth = truth.assign_coords(seen=("category", [True, False]))
    segments = [{"id": n, "category_id": n, "score": 0.4} for n in (1, 2)]
    pred = pantk.from_arrays(np.roll(pixels, 1, axis=1), segments=segments)
    pantk.evaluate(truth, pred, boundary=0.02, measure=["boxes", "distances"]).save("new.zarr")
    assert read_layout("new.zarr") == read_layout("measured.zarr")


def test_optional_keys_keep_their_released_names():
    """The pinned stores hold only default values for these, which are not written."""
    masks = [{"masks": np.ones((1, 1, 2), bool), "labels": [1], "scores": [0.9]}]
    merged = pantk.merge(masks, categories=[{"id": 1, "isthing": 1}])
    result = pantk.evaluate({0: [[1, 1]]}, {0: [[1, 1]], 1: [[1, 1]]}, measure="boxes")
    result.rescore(min_points=1, min_area=1, exclude_border=True).save("new.zarr")
    metadata = read_layout("new.zarr")[0]["pantk"]
    assert {"min_points", "min_area", "exclude_border"} < metadata["rules"].keys()
    assert list(metadata["findings"][0]) == ["code", "side", "images", "severity", "details"]
    merge_keys = ["order", "min_score", "max_overlap", "min_stuff_area"]
    assert list(json.loads(merged.attrs["merge_rule"])) == merge_keys
