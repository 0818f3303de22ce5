"""Stores written by release 0.1.0 open without loss. Each docstring describes the stored input."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import assert_same_counts, encode_rle, expect_finding, get_finding_codes

import pantk


@pytest.fixture(autouse=True)
def unpack_stores(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores" / "format-1-cases.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def rewrite_store(name):
    pantk.to_zarr(name, "rewritten.zarr")
    return "rewritten.zarr"


@pytest.fixture(params=[str, xr.open_zarr, rewrite_store])
def open_store(request):
    return request.param


def test_cityscapes_store_gives_expected_counts(open_store):
    """7 4 26 26000 26001 99: road, an ignored class, a crowd, two cars, and an unknown class."""
    pred = pantk.from_arrays([[0, 0, 1, 2, 3, 4]], semantic=[[7, 7, 26, 26, 26, 26]])
    assert_same_counts(
        pantk.evaluate(open_store("cityscapes.zarr"), pred), {7: (1, 0, 0, 1), 26: (2, 0, 0, 2)}
    )


def test_cropped_store_warns_only_of_empty_segment(open_store):
    """1 1 2 2, where 2 is a crowd, and 1 2 0, with stated areas; each first pixel is cropped."""
    pred = pantk.from_arrays({5: [[1, 2, 2]], 6: [[1, 0]]})
    with pytest.warns(pantk.DataWarning):
        result = pantk.evaluate(open_store("cropped.zarr"), pred)
    assert_same_counts(result, {1: (2, 0, 0, 2)})
    (finding,) = (finding for finding in result.findings if finding.severity == "warning")
    assert (finding.code, finding.side, finding.details["count"]) == ("empty_segment", "truth", 1)


def test_store_preserves_void_and_background(open_store):
    """9 1 1 0, with void=9."""
    assert_same_counts(pantk.evaluate(open_store("void.zarr"), [[1, 1, 1, 2]]), {1: (1, 1, 0, 1)})


def test_store_preserves_merge_metadata(open_store):
    """The masks 1 1 0 and 1 0 0, of which the second is fully covered."""
    result = pantk.evaluate(
        pantk.from_arrays([[1, 1, 0]], categories=[{"id": 1, "name": "car", "isthing": 1}]),
        open_store("merged.zarr"),
    )
    assert (result.pq, result.inputs["pred"]["contested_pixels"]) == (1, 1)
    assert result.inputs["pred"]["merge_rule"]["order"] == "score"


def test_store_preserves_ome_bounding_box(open_store):
    """3 3 over 4 4, with pixels of 2 meters, from (2, 4)."""
    volume = zarr.create_group("volume.zarr")
    volume.create_array("0", data=np.pad([[1, 1], [2, 2]], [(1, 0), (2, 0)], constant_values=9))
    levels = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 2]}]}]
    axes = [{"name": "y"}, {"name": "x"}]
    volume.attrs["ome"] = {"image-label": {}, "multiscales": [{"axes": axes, "datasets": levels}]}
    assert pantk.evaluate(open_store("box.zarr"), "volume.zarr").pq == 1


def test_store_preserves_nifti_orientation(open_store):
    """Ones, oriented LAS."""
    for name, sign in (("las.nii", -1), ("ras.nii", 1)):
        nibabel.save(nibabel.Nifti1Image(np.ones((2, 3, 4), "i2"), np.diag([sign, 1, 1, 1])), name)
    truth = open_store("nifti.zarr")
    assert pantk.evaluate(truth, "las.nii").pq == 1
    with expect_finding("other_grid") as raised:
        pantk.evaluate(truth, "ras.nii")
    assert "oriented differently" in raised.value.findings[0].details["cause"]


def test_result_store_preserves_boundary_counts_and_findings():
    """The Boundary PQ example: a square of side 40 in 100 × 100, shifted by one column."""
    result = pantk.open_result("boundary.zarr")
    assert result.per_class.pq.values == pytest.approx([0.902605, 0.714286], abs=1e-6)
    assert result.rescore(boundary=None).per_class.pq[1] == pytest.approx(39 / 41)
    assert get_finding_codes(result)[0] == "partly_scored"
    assert result.findings[0].details == {"count": 1, "total": 2}


def test_thing_mask_file_preserves_void():
    """1 1 0 0, with void=0."""
    results = [{"image_id": 0, "category_id": 1, "segmentation": encode_rle([[1, 1, 1, 1]])}]
    assert pantk.evaluate("masks.json", results).pq == 1
