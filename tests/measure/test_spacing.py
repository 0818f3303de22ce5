"""Sources of the pixel spacing, and its propagation through Dataset edits."""

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
import zarr
from helpers import get_finding_codes

import pantk

VOLUME_DIMS = ("z", "y", "x")
LABELS = np.ones((4, 6, 8), np.uint8)


def measure_pixel_size(truth, pred=None, **options):
    segments = pantk.evaluate(truth, truth if pred is None else pred, **options).segments
    return segments.physical_size.iloc[0] / segments.area.iloc[0], segments.attrs.get("unit")


def _write_nifti(directory, unit=None):
    image = nibabel.Nifti1Image(LABELS, np.diag([2, -0.5, 3, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, directory / "a.nii")
    return directory / "a.nii"


def _write_ome_tiff(directory, **sizes):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", **sizes}
    metadata |= {"PhysicalSizeY": 2, "PhysicalSizeYUnit": "µm"}
    tifffile.imwrite(directory / "a.ome.tif", LABELS, photometric="minisblack", metadata=metadata)
    return directory / "a.ome.tif"


def _write_imagej(directory, unit="\\u00B5m", spacing=3):
    metadata = {"axes": "ZYX", "unit": unit, "spacing": spacing}
    path = directory / f"{spacing}.tif"
    tifffile.imwrite(path, LABELS, imagej=True, resolution=(2, 0.5), metadata=metadata)
    return path


def _write_nrrd(directory, header):
    nrrd.write(str(directory / "a.nrrd"), LABELS, header)
    return directory / "a.nrrd"


def _write_ome_zarr(directory):
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in VOLUME_DIMS]
    levels = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [3, 2, 0.5]}]}]
    ome = {"image-label": {}, "multiscales": [{"axes": axes, "datasets": levels}]}
    zarr.create_group(directory / "a.zarr", attributes={"ome": ome}).create_array("0", data=LABELS)
    return directory / "a.zarr"


@pytest.mark.parametrize(
    ("write", "size", "unit"),
    [
        (_write_nifti, 3, "mm"),
        (lambda directory: _write_nifti(directory, "micron"), 3, "µm"),
        (lambda directory: _write_ome_tiff(directory, PhysicalSizeZ=3), 3e9, "nm"),
        (_write_imagej, 3, "µm"),
        (_write_ome_zarr, 3, "nm"),
        (
            lambda directory: _write_nrrd(
                directory, {"space": "LPS", "space directions": np.diag([2, -0.5, 3])}
            ),
            3,
            "mm",
        ),
        (
            lambda directory: _write_nrrd(
                directory, {"spacings": [2, 0.5, 3], "units": ["um"] * 3}
            ),
            3,
            "µm",
        ),
    ],
)
def test_spacing_is_read_from_file_metadata(tmp_path, write, size, unit):
    path = write(tmp_path)
    assert measure_pixel_size(path) == (pytest.approx(size), unit)
    pantk.to_zarr(path, tmp_path / "copy.zarr")
    pantk.evaluate(tmp_path / "copy.zarr", LABELS).save(tmp_path / "result.zarr")
    segments = pantk.open_result(tmp_path / "result.zarr").segments
    assert segments.physical_size.tolist() == pytest.approx([size * LABELS.size] * 2)


def test_incomplete_spacing_metadata_gives_no_physical_size(tmp_path):
    for path in (
        _write_ome_tiff(tmp_path),
        _write_imagej(tmp_path, "pixel"),
        _write_nrrd(tmp_path, {}),
    ):
        assert "physical_size" not in pantk.evaluate(path, path).segments


def test_spacing_option_overrides_metadata_and_preserves_grid(tmp_path):
    truth = pantk.open_labels(_write_nifti(tmp_path), spacing=(1, 2, 5))
    assert (
        measure_pixel_size(truth, tmp_path / "a.nii")
        == measure_pixel_size(tmp_path / "a.nii", truth)
        == (10, None)
    )


def test_pred_spacing_is_used_only_if_truth_has_none(tmp_path):
    assert measure_pixel_size(
        pantk.from_arrays(LABELS, dims=VOLUME_DIMS), _write_imagej(tmp_path)
    ) == (3, "µm")
    result = pantk.evaluate(_write_imagej(tmp_path), _write_imagej(tmp_path, spacing=1))
    assert "other_spacing" in get_finding_codes(result)
    assert result.segments.physical_size.tolist() == [3 * LABELS.size] * 2


@pytest.mark.parametrize("spacing", [(0.5, 2, 3), {"z": 3, "y": 2, "x": 0.5}])
@pytest.mark.parametrize(
    ("edit", "size"),
    [
        (lambda d: d.isel(z=1), 1),
        (lambda d: d.isel(x=1), 6),
        (lambda d: d.isel(x=slice(None, None, -2), y=slice(1, 5)), 6),
        (lambda d: d.rename(x="column").isel(y=0), 1.5),
        (lambda d: d.rename(x="z", z="x").isel(z=0), 6),
    ],
)
def test_spacing_is_updated_by_isel_and_rename(spacing, edit, size):
    dataset = pantk.from_arrays(LABELS, dims=("x", "y", "z"), spacing=spacing)
    assert measure_pixel_size(edit(dataset))[0] == size


def test_only_uniform_strides_have_physical_size():
    truth = pantk.from_arrays(LABELS, dims=VOLUME_DIMS, spacing=2)
    assert measure_pixel_size(truth.isel(x=slice(0, None, 2)), truth, align="coordinate")[0] == 16
    uneven = truth.isel(x=[0, 1, 5])
    assert "physical_size" not in pantk.evaluate(uneven, uneven).segments


def test_spacing_is_per_image_and_units_are_converted(tmp_path):
    maps = pantk.from_arrays([[[1]], [[1]]], spacing=[(1, 2), (3, 4)])
    assert pantk.evaluate(maps, maps).segments.physical_size.tolist() == [2, 12, 2, 12]
    evaluator = pantk.Evaluator()
    for image_id, unit in enumerate(("mm", "micron")):
        evaluator.update(*[_write_nifti(tmp_path, unit)] * 2, image_ids=[image_id])
    sizes = evaluator.result().segments.physical_size[:2] / LABELS.size
    assert sizes.tolist() == pytest.approx([3, 3e-9])


@pytest.mark.parametrize("spacing", [(1, 2), (1, 0, 1), -1, "fine", {"z": 1}, (1, 1, np.inf)])
def test_invalid_spacing_raises(spacing):
    with pytest.raises(pantk.InputError, match=r"spacing.*positive number"):
        pantk.from_arrays(LABELS, dims=VOLUME_DIMS, spacing=spacing)


def test_size_breakdown_of_volumes_requires_edges():
    truth = pantk.from_arrays([[[1, 0, 2, 2, 2]]] * 2, dims=VOLUME_DIMS, spacing=(5, 1, 1))
    result = pantk.evaluate(truth, np.array([[[0, 0, 2, 2, 2]]] * 2))
    with pytest.raises(pantk.InputError, match=r"edges=.*2 to 6 voxels"):
        result.by("size")
    assert result.by("size", edges=[3]).pq.sel(group="all").values.tolist() == [0, 1]
    by_size = result.by("physical_size", edges=[11, 31]).sel(group="all")
    assert (by_size.fn.values.tolist(), by_size.tp.values.tolist()) == ([1, 0, 0], [0, 1, 0])
    with pytest.raises(pantk.InputError, match="spacing="):
        pantk.evaluate([[1]], [[1]]).by("physical_size", edges=[1])
