"""Axis roles, positions and physical sizes, in files that each format's own library wrote."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import xarray as xr
import zarr
from helpers import expect_finding, expect_input_error, get_counts, get_finding_codes
from PIL import Image

import pantk
from pantk.cli import main
from pantk.engine import tiles

TRUTH_FRAMES, PRED_FRAMES = (
    np.uint8([[[1, 1, 0]], [[1, 1, 0]]]),
    np.uint8([[[1, 1, 0]], [[2, 2, 0]]]),
)
INSTANCES = {"encoding": "instances", "components": False}
SQUARE = np.uint8([[1, 1, 1], [0, 0, 0], [0, 2, 0]])
VOLUME = np.random.default_rng(0).integers(0, 9, (4, 5, 6)).astype(np.uint8)


def write_nifti(path, pixels, spacing=(1, 1, 1), time_unit="sec"):
    image = nibabel.Nifti1Image(pixels, np.diag([*spacing, 1]))
    image.header.set_xyzt_units("mm", time_unit)
    nibabel.save(image, path)
    return path


def measure_hd95(truth, pred, **options):
    summary = pantk.evaluate(truth, pred, measure="distances", **options).summary
    return summary.hd95.sel(group="all").item(), getattr(summary, "unit", None)


def build_slabs(axis):
    """Two boxes whose ends differ by one voxel along `axis`."""
    truth, pred = np.zeros((2, 8, 8, 8), np.uint8)
    truth[1:6, 1:6, 1:6] = pred[1:6, 1:6, 1:6] = 1
    pred[(slice(None),) * axis + (5,)] = 0
    return truth, pred


# Time axes


@pytest.mark.parametrize("name", ["time", "t", "frame"])
@pytest.mark.parametrize("kind", ["array", "list", ".npy", ".tif", "slices"])
def test_time_in_dims_gives_frames(tmp_path, name, kind):
    sources = []
    for side, frames in (("truth", TRUTH_FRAMES), ("pred", PRED_FRAMES)):
        path = tmp_path / f"{side}{kind}"
        if kind == ".npy":
            np.save(path, frames)
        elif kind == ".tif":
            tifffile.imwrite(path, frames, photometric="minisblack")
        elif kind == "slices":
            path.mkdir()
            for index, frame in enumerate(frames):
                Image.fromarray(frame).save(path / f"{index}.png")
        sources.append({"array": frames, "list": frames.tolist()}.get(kind, path))
    result = pantk.evaluate(*sources, dims=(name, "y", "x"))
    assert result.pq == 1
    assert result.per_image.frame.values.tolist() == [0, 1]
    assert result.to_dict()["aq"] == 0.5


@pytest.mark.parametrize("file_count", [1, 2])
def test_time_lapse_truth_gives_its_axes_to_plain_stack(tmp_path, file_count):
    for side in ("truth", "pred"):
        (tmp_path / side).mkdir()
    for name in "ab"[:file_count]:
        metadata = {"axes": "TYX"}
        tifffile.imwrite(
            tmp_path / f"truth/{name}.tif", TRUTH_FRAMES, imagej=True, metadata=metadata
        )
        tifffile.imwrite(tmp_path / f"pred/{name}.tif", PRED_FRAMES, photometric="minisblack")
    result = pantk.evaluate(tmp_path / "truth", tmp_path / "pred")
    assert get_counts(result) == {1: (2 * file_count, 0, 0, 2 * file_count)}


@pytest.mark.parametrize("dims", [None, ("image", "z", "y", "x"), ("z", "y", "x", "image")])
def test_fourth_nifti_axis_is_time_and_dims_keeps_geometry(tmp_path, dims):
    paths = [
        write_nifti(tmp_path / f"{index}.nii.gz", np.stack([side] * 3, axis=-1), (0.5, 0.5, 3))
        for index, side in enumerate(build_slabs(2))
    ]
    assert pantk.open_labels(paths[0], dims=dims).labels.shape == (3, 8, 8, 8)
    assert measure_hd95(*paths, dims=dims) == (3, "mm")


def test_dims_keeps_orientation(tmp_path):
    series = np.stack([VOLUME, VOLUME + 1], axis=-1)
    flipped = nibabel.load(write_nifti(tmp_path / "t.nii", series)).slicer[::-1]
    nibabel.save(flipped, tmp_path / "p.nii")
    dims = ("z", "y", "x", "image")
    assert pantk.evaluate(tmp_path / "t.nii", tmp_path / "p.nii", dims=dims, **INSTANCES).pq == 1


def test_binary_nifti_without_time_unit_may_be_one_hot(tmp_path):
    masks = np.stack([VOLUME == 1, VOLUME == 2], axis=-1).astype(np.uint8)
    path = write_nifti(tmp_path / "a.nii", masks, time_unit="unknown")
    with expect_finding("fourth_axis"):
        pantk.evaluate(path, path, **INSTANCES)
    for option, image_count in (({"channel": 1}, 1), ({"dims": ("i", "j", "k", "time")}, 2)):
        assert (
            pantk.evaluate(path, path, **INSTANCES, **option).per_image.sizes["image"]
            == image_count
        )


@pytest.mark.parametrize("writer", ["itk.nrrd", "itk.mha", "pynrrd.nrrd"])
def test_space_time_volumes_are_frames_on_niftis_grid(tmp_path, writer):
    series = np.stack([VOLUME, VOLUME + 1], axis=-1)
    truth = write_nifti(tmp_path / "truth.nii", series, (2, 3, 4))
    if writer == "pynrrd.nrrd":
        header = {
            "space": "left-posterior-superior-time",
            "space directions": np.diag([-2, -3, 4, 1]),
        }
        nrrd.write(str(tmp_path / writer), series, header)
    else:
        sitk.WriteImage(sitk.ReadImage(truth), tmp_path / writer)
    assert pantk.open_labels(tmp_path / writer).frame.values.tolist() == [0, 1]
    assert pantk.evaluate(truth, tmp_path / writer, **INSTANCES).pq == 1


# Axis order


def test_square_nifti_against_png_is_refused_until_dims_are_given(tmp_path):
    nifti, png = tmp_path / "a.nii.gz", tmp_path / "a.png"
    for path in (nifti, png):
        sitk.WriteImage(sitk.GetImageFromArray(SQUARE), path)
    with expect_input_error(r'dims=\("j", "i"\)'):
        pantk.evaluate(nifti, png, **INSTANCES)
    with expect_input_error(r'truth with .*dims=\("j", "i"\)'):
        pantk.evaluate(png, nifti, **INSTANCES)
    assert pantk.evaluate(nifti, png, pred_dims=("j", "i"), **INSTANCES).pq == 1
    assert pantk.evaluate(png, nifti, truth_dims=("j", "i"), **INSTANCES).pq == 1


@pytest.mark.parametrize("is_transposed", [False, True])
def test_shape_decides_order_of_oblong_nifti(tmp_path, is_transposed):
    nifti = write_nifti(tmp_path / "a.nii", VOLUME[0].T if is_transposed else VOLUME[0])
    Image.fromarray(VOLUME[0]).save(png := tmp_path / "a.png")
    assert pantk.evaluate(nifti, png, **INSTANCES).pq == 1
    assert pantk.evaluate(png, nifti, **INSTANCES).pq == 1


@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nrrd"])
@pytest.mark.parametrize("pixels", [VOLUME[:, :4, :4], SQUARE])
def test_itk_formats_align_with_nifti(tmp_path, suffix, pixels):
    image = sitk.GetImageFromArray(pixels)
    image.SetSpacing((0.5, 2, 3)[: pixels.ndim])
    image.SetOrigin((10, -20, 30)[: pixels.ndim])
    sitk.WriteImage(image, tmp_path / "a.nii")
    moved = sitk.PermuteAxes(image[::-1], (1, 0, 2)[: pixels.ndim])
    sitk.WriteImage(moved, tmp_path / f"b{suffix}")
    for sides in (("a.nii", f"b{suffix}"), (f"b{suffix}", "a.nii")):
        assert pantk.evaluate(*(tmp_path / name for name in sides), **INSTANCES).pq == 1


def test_metaimage_gives_millimeters_and_protects_its_data_file(tmp_path):
    for name, pixels in zip("tp", build_slabs(0), strict=True):
        image = sitk.GetImageFromArray(pixels)
        image.SetSpacing((0.5, 0.5, 3))
        sitk.WriteImage(image, tmp_path / f"{name}.mhd")
    assert measure_hd95(tmp_path / "t.mhd", tmp_path / "p.mhd") == (3, "mm")
    with pytest.raises(pantk.InputError):
        pantk.to_zarr(pantk.open_labels(tmp_path / "t.mhd"), tmp_path / "t.raw", overwrite=True)
    assert sitk.ReadImage(tmp_path / "t.mhd").GetSize() == (8, 8, 8)


# Units and spacing


@pytest.mark.parametrize(
    ("axis", "metadata", "expected"),
    [
        (0, {"unit": "nm", "zunit": "um", "spacing": 0.04}, 40),
        (0, {"unit": "nm", "zunit": "\\u00B5m", "spacing": 0.04}, 40),
        (1, {"unit": "nm", "yunit": "um", "spacing": 1}, 10_000),
    ],
)
def test_imagej_axes_have_their_own_units(tmp_path, axis, metadata, expected):
    for name, pixels in zip("tp", build_slabs(axis), strict=True):
        options = {
            "imagej": True,
            "resolution": (0.1, 0.1),
            "metadata": {"axes": "ZYX", **metadata},
        }
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, **options)
    hd95, unit = measure_hd95(tmp_path / "t.tif", tmp_path / "p.tif")
    assert (hd95, unit) == (pytest.approx(expected), "nm")


@pytest.mark.parametrize(("z_unit", "expected"), [("Å", 2e-4), ("in", 50_800)])
def test_ome_unit_symbols_are_converted(tmp_path, z_unit, expected):
    metadata = {f"PhysicalSize{dim}": 1e6 if z_unit == "in" else 1 for dim in "YX"}
    metadata |= {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeZUnit": z_unit}
    for name, pixels in zip("tp", build_slabs(0), strict=True):
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", pixels, metadata=metadata)
    hd95, unit = measure_hd95(tmp_path / "t.ome.tif", tmp_path / "p.ome.tif")
    assert (hd95, unit) == (pytest.approx(expected), "µm")


def test_header_spacing_in_another_order_is_refused_unless_named(tmp_path, capsys):
    paths = [
        write_nifti(tmp_path / f"{index}.nii", side, (0.5, 0.5, 3))
        for index, side in enumerate(build_slabs(2))
    ]
    with expect_input_error('spacing={"i": 3, "j": 0.5, "k": 0.5}'):
        measure_hd95(*paths, spacing=(3, 0.5, 0.5))
    assert measure_hd95(*paths)[0] == measure_hd95(*paths, spacing=(0.5, 0.5, 3))[0] == 3
    assert measure_hd95(*paths, spacing={"i": 3, "j": 0.5, "k": 0.5})[0] == 0.5
    command = ["eval", f"--gt={paths[0]}", f"--pred={paths[1]}", "--measure=distances"]
    assert main([*command, "--spacing=i=3,j=0.5,k=0.5"]) == 0
    assert "HD95 0.5" in capsys.readouterr().out


# Partial coverage


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["nifti", "coordinates"])
def test_truth_outside_prediction_is_missed(tmp_path, monkeypatch, seed, kind):
    """The prediction is a random, possibly flipped box of a larger volume than the truth."""
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(tiles, "TILE_PIXELS", int(rng.choice([30, 10**6])))
    world = rng.integers(0, 9, (4, 4, 4)).repeat(3, 0).repeat(3, 1).repeat(3, 2).astype(np.uint8)
    truth_box = (slice(2, 10),) * 3
    pred_box = tuple(slice(rng.integers(3, 6), rng.integers(7, 13)) for _ in range(3))
    flip = tuple(slice(None, None, rng.choice([1, -1])) for _ in range(3))
    canvas = np.zeros_like(world)
    canvas[pred_box] = world[pred_box]
    options = {"dims": ("z", "y", "x"), **INSTANCES}
    expected = get_counts(pantk.evaluate(world[truth_box], canvas[truth_box], **options))

    if kind == "nifti":
        image = nibabel.Nifti1Image(world, np.diag([1, 2, 3, 1]))
        sides = tmp_path / "t.nii", tmp_path / "p.nii"
        nibabel.save(image.slicer[truth_box], sides[0])
        nibabel.save(image.slicer[pred_box].slicer[flip], sides[1])
    else:
        array = xr.DataArray(world, dict.fromkeys("zyx", np.arange(12) / 2))
        sides = array[truth_box], array[pred_box][flip]
    with expect_input_error('align="coordinate"'):
        pantk.evaluate(*sides, **INSTANCES)
    result = pantk.evaluate(*sides, align="coordinate", **INSTANCES)
    assert get_counts(result) == expected
    assert "partly_covered" in get_finding_codes(result)


def test_uncovered_pixels_of_class_maps_are_no_class():
    truth = pantk.from_arrays(np.uint8([[0, 0, 0, 1, 1]]), encoding="semantic")
    result = pantk.evaluate(truth, truth.isel(x=slice(2, None)), align="coordinate")
    assert result.semantic.IoU.values.tolist() == [1 / 3, 1]


# Other pages and frames


@pytest.mark.parametrize("is_first", [False, True])
def test_tiff_thumbnail_is_skipped(tmp_path, is_first):
    pages = [(VOLUME[0], {}), (np.zeros((2, 3, 3), np.uint8), {"subfiletype": 1})]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for pixels, options in pages[::-1] if is_first else pages:
            tiff.write(pixels, metadata=None, **options)
    np.testing.assert_array_equal(pantk.open_labels(tmp_path / "a.tif").labels[0], VOLUME[0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_refused_unless_default(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", SQUARE, extratags=[(274, "H", 1, orientation)])
    if orientation == 1:
        assert pantk.evaluate(tmp_path / "a.tif", SQUARE).pq == 1
    else:
        with expect_input_error(f"a.tif has the Orientation tag {orientation}"):
            pantk.evaluate(tmp_path / "a.tif", SQUARE)


def test_animated_png_is_refused(tmp_path):
    first, second = map(Image.fromarray, PRED_FRAMES)
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    with expect_input_error("animated PNG"):
        pantk.evaluate(tmp_path / "a.png", PRED_FRAMES[0])


# OME-Zarr


@pytest.mark.parametrize("reference", ["physical", {"name": "physical"}])
@pytest.mark.parametrize("path", ["0", 0])
def test_ome_zarr_0_6_gives_spacing_and_position(tmp_path, reference, path):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    truth, pred = build_slabs(0)
    for name, pixels, z in (("t", truth[1:], 2), ("p", pred, 0)):
        steps = [
            {"type": "scale", "scale": [2, 1, 1]},
            {"type": "translation", "translation": [z, 0, 0]},
        ]
        transform = {"type": "sequence", "transformations": steps, "output": reference}
        pyramid = {
            "coordinateSystems": [{"name": "physical", "axes": axes}],
            "datasets": [{"path": path, "coordinateTransformations": [transform]}],
        }
        metadata = {"version": "0.6", "image-label": {}, "multiscales": [pyramid]}
        group = zarr.create_group(tmp_path / f"{name}.zarr", attributes={"ome": metadata})
        group.create_array("0", data=pixels)
    assert pantk.evaluate(tmp_path / "t.zarr", tmp_path / "p.zarr").pq == 0.8
    assert measure_hd95(tmp_path / "t.zarr", tmp_path / "p.zarr") == (2, "µm")
