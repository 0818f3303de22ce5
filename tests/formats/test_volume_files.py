"""NRRD, MATLAB, multiple zarr stores and slice directories, written by their standard libraries."""

import sys

import nibabel
import nrrd
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
import zarr
from helpers import as_datasets, assert_same_counts, expect_finding, generate_pairs, get_counts
from input_cases import save

import pantk
from pantk.cli import main
from pantk.engine import tiles

VOLUME_DIMS = ("z", "y", "x")
CELLS = np.random.default_rng(0).integers(0, 9, (12, 5, 7)).astype(np.uint8)


def get_labels(dataset):
    return dataset.labels.values


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize(("name", "encoding"), [("a.nrrd", "gzip"), ("a.nhdr", "raw")])
def test_nrrd_reads_every_dtype_and_encoding(tmp_path, dtype, name, encoding):
    nrrd.write(str(tmp_path / name), CELLS.astype(dtype), {"encoding": encoding})
    dataset = pantk.open_labels(tmp_path)
    assert dataset.labels.dims == ("image", "i", "j", "k")
    np.testing.assert_array_equal(get_labels(dataset)[0], CELLS)


def test_nrrd_aligns_with_nifti_grid(tmp_path):
    affine = np.array([[2, 0, 0, 10], [0, 3, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(CELLS, affine), tmp_path / "t.nii")
    header = {"space": "left-posterior-superior", "space directions": np.diag([2, -3, 4])}
    nrrd.write(str(tmp_path / "p.nrrd"), CELLS[::-1], header | {"space origin": [-32, -20, 30]})
    assert pantk.evaluate(tmp_path / "t.nii", tmp_path / "p.nrrd", encoding="instances").pq == 1
    nrrd.write(str(tmp_path / "p.nrrd"), CELLS[::-1], header | {"space origin": [-31, -20, 30]})
    with expect_finding("other_grid") as raised:
        pantk.evaluate(tmp_path / "t.nii", tmp_path / "p.nrrd")
    assert "grids do not line up" in raised.value.findings[0].details["cause"]


def test_2d_nrrd_has_x_as_first_axis(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), CELLS[0], index_order="C")
    np.testing.assert_array_equal(get_labels(pantk.open_labels(tmp_path))[0], CELLS[0])


def test_slicer_layers_are_channels(tmp_path):
    header = {
        "kinds": ["list", "domain", "domain", "domain"],
        "space": "left-posterior-superior",
        "space directions": np.vstack([np.full(3, np.nan), np.eye(3)]),
    }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.stack([0 * CELLS, CELLS]), header)
    with pytest.raises(pantk.InputError, match="2 channels"):
        pantk.open_labels(tmp_path)
    np.testing.assert_array_equal(get_labels(pantk.open_labels(tmp_path, channel=1))[0], CELLS)


def test_nrrd_errors_name_truncated_file_and_missing_extra(tmp_path, monkeypatch):
    path = tmp_path / "a.nrrd"
    nrrd.write(str(path), CELLS, {"encoding": "raw"})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(OSError, match=r"a\.nrrd"):
        pantk.evaluate(path, path)
    monkeypatch.setitem(sys.modules, "nrrd", None)
    with pytest.raises(ImportError, match=r"\[nrrd\]"):
        pantk.open_labels(path)


def save_matlab_73(path, variables):
    hdf5storage = pytest.importorskip("hdf5storage")
    hdf5storage.savemat(str(path), variables, format="7.3", store_python_metadata=False)


@pytest.mark.parametrize("write", [scipy.io.savemat, save_matlab_73])
def test_matlab_variables_are_selected_by_key(tmp_path, write):
    instances, classes = CELLS[0].astype(float), (CELLS[0] > 4).astype(np.int32) + (CELLS[0] > 0)
    write(tmp_path / "a.mat", {"inst_map": instances, "type_map": classes, "by": "someone"})
    with pytest.raises(pantk.InputError, match=r"key= with one of: inst_map, type_map\."):
        pantk.open_labels(tmp_path)
    np.testing.assert_array_equal(
        get_labels(pantk.open_labels(tmp_path, key="inst_map"))[0], instances
    )
    panoptic = pantk.open_labels(tmp_path, key="inst_map", semantic_key="type_map", background=0)
    expected = pantk.from_arrays(instances, semantic=classes, background=0)
    np.testing.assert_array_equal(get_labels(panoptic), get_labels(expected))
    with pytest.raises(pantk.InputError, match="semantic_key="):
        pantk.open_labels(tmp_path, key="inst_map", semantic=tmp_path)
    write(tmp_path / "b.mat", {"mask": CELLS > 4})
    np.testing.assert_array_equal(
        get_labels(pantk.open_labels(tmp_path / "b.mat", dims=("y", "x", "z")))[0],
        (CELLS > 4).transpose(2, 0, 1),
    )
    arguments = [f"--{side}={tmp_path}/a.mat" for side in ("gt", "pred")]
    assert (
        main(["eval", *arguments, "--key=inst_map", "--semantic-key=type_map", "--background=0"])
        == 0
    )


def write_zarr_array(path, pixels):
    zarr.create_array(path, data=pixels, chunks=(4, 4, 4), dimension_names=VOLUME_DIMS)


def write_pantk_store(path, pixels):
    pantk.to_zarr(pantk.from_arrays(pixels, dims=VOLUME_DIMS), path)


@pytest.mark.parametrize("write", [write_zarr_array, write_pantk_store])
def test_multiple_stores_open_as_one_dataset(tmp_path, monkeypatch, write):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 100)
    truth = {"a": CELLS, "b": CELLS[:5, :, 1:]}
    pred = {name: 20 * np.where(pixels == 3, 4, pixels) for name, pixels in truth.items()}
    for name in truth:
        write(tmp_path / f"t/{name}.zarr", truth[name])
        write(tmp_path / f"p/{name}_seg.zarr", pred[name])
    expected = pantk.evaluate(pantk.from_arrays(truth, dims=VOLUME_DIMS), pred)
    pattern = tmp_path / "p/{id}_seg.zarr"
    for source in (tmp_path / "t", [tmp_path / "t/b.zarr", tmp_path / "t/a.zarr"]):
        assert_same_counts(pantk.evaluate(source, pattern), expected)
        assert_same_counts(pantk.evaluate(pantk.open_zarr(source).compute(), pattern), expected)
    assert pantk.open_zarr(tmp_path / "t/*.zarr").image.values.tolist() == ["a", "b"]
    assert main(["eval", f"--gt={tmp_path}/t", f"--pred={pattern}"]) == 0
    with pytest.raises(FileExistsError, match="being read"):
        pantk.to_zarr(tmp_path / "t", tmp_path / "t/b.zarr", overwrite=True)


def test_multiple_stores_preserve_image_ids_and_segments(tmp_path):
    truth, pred = as_datasets(*generate_pairs(5, seed=1))
    pantk.to_zarr(truth.isel(image=[3, 4]), tmp_path / "a.zarr")
    pantk.to_zarr(truth.isel(image=[0, 1, 2]), tmp_path / "b.zarr")
    assert_same_counts(pantk.evaluate(tmp_path, pred), pantk.evaluate(truth, pred))
    pantk.to_zarr(CELLS[0], tmp_path / "c.zarr")
    with pytest.raises(pantk.InputError, match=r"c\.zarr differ in their encoding"):
        pantk.open_zarr(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "tif", "npy"])
def test_slice_directory_opens_as_volume(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 100)
    for z, plane in enumerate(CELLS):
        save(tmp_path / f"stack/z{z}.{suffix}", plane)
    volume = pantk.open_labels(tmp_path / "stack", dims=VOLUME_DIMS)
    np.testing.assert_array_equal(get_labels(volume), CELLS[None])
    assert get_counts(pantk.evaluate(volume, CELLS)) == {1: (8, 0, 0, 8)}
    tifffile.imwrite(tmp_path / "truth.tif", CELLS)
    assert pantk.evaluate(tmp_path / "truth.tif", tmp_path / "stack").pq == 1
    assert pantk.open_labels(tmp_path / "stack").sizes["image"] == len(CELLS)


def test_each_subdirectory_opens_as_one_volume(tmp_path):
    volumes = {"a": CELLS[:3], "b": CELLS[3:8]}
    for name, volume in volumes.items():
        for z, plane in enumerate(volume):
            save(tmp_path / f"{name}/{z:03d}.png", plane)
    assert pantk.evaluate(pantk.open_labels(tmp_path, dims=VOLUME_DIMS), volumes).pq == 1


def test_missing_or_mismatched_slice_raises(tmp_path):
    for z in (0, 1, 3):
        save(tmp_path / f"{z}.png", CELLS[z])
    with pytest.raises(pantk.InputError, match=r"missing between .*1\.png and .*3\.png"):
        pantk.open_labels(tmp_path, dims=VOLUME_DIMS)
    save(tmp_path / "2.png", CELLS[2, 1:])
    with pytest.raises(pantk.InputError, match=r"2\.png is 4 × 7"):
        pantk.open_labels(tmp_path, dims=VOLUME_DIMS)


def test_sparse_matlab_variable_reads_as_dense(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"ids": scipy.sparse.csc_array(CELLS[0].astype(float))})
    np.testing.assert_array_equal(get_labels(pantk.open_labels(tmp_path / "a.mat"))[0], CELLS[0])
