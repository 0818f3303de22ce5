"""Unambiguous inputs: each gives the expected score, or is rejected as invalid."""

import json
import os
import subprocess
import sys

import dask.array as da
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
import zarr
from ambiguous_cases import (
    CAR,
    ROAD,
    SQUARE,
    make_box_annotation,
    make_row_map,
    make_thing_document,
    write_json,
    write_mask_coco,
)
from helpers import (
    as_datasets,
    assert_same_counts,
    encode_rle,
    expect_finding,
    expect_input_error,
    generate_pairs,
    ignore_data_warnings,
    make_segment,
    write_panoptic,
)
from input_cases import Diagnostic, save
from oracles import compute_reference_counts

import pantk
from pantk.engine import tiles

PAIRS = TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS = generate_pairs(6, seed=8)
VOLUME = np.random.default_rng(0).integers(1, 9, (4, 3, 2)).repeat(2, 0).repeat(3, 1).repeat(6, 2)
VOLUME = VOLUME.astype(np.uint16)
pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def expect_diagnostic(*fields, **keywords):
    """Expect an InputError that matches `Diagnostic(*fields, **keywords)`."""

    def check_error(error):
        Diagnostic(*fields, **keywords).assert_matches(error)
        return True

    return pytest.raises(pantk.InputError, check=check_error)


# Image pairing


def test_list_pairs_by_order_with_nonconsecutive_ids():
    maps = [make_row_map(index) for index in range(3)]
    assert pantk.evaluate(pantk.from_arrays(maps, image_ids=[9, 2, 5]), maps).pq == 1


def test_lexicographic_file_order_requires_image_ids(tmp_path):
    for index in range(1, 12):
        save(tmp_path / f"t/img{index}.png", make_row_map(index))
    maps = [make_row_map(index) for index in range(1, 12)]
    image_ids = [f"img{index}" for index in range(1, 12)]
    with expect_diagnostic("order_in_doubt", details={"other": image_ids}, pattern="image_ids="):
        pantk.evaluate("t", maps)
    with_ids = pantk.from_arrays(maps, image_ids=image_ids)
    assert pantk.evaluate("t", with_ids).pq == 1
    instances = [{"masks": label_map[None], "labels": [1], "scores": [1]} for label_map in maps]
    with expect_input_error("Pass image_ids="):
        pantk.merge(instances, like=pantk.open_labels("t"))


def test_positions_are_not_paired_with_one_based_ids():
    maps = [make_row_map(index) for index in range(4)]
    truth = pantk.from_arrays(maps, image_ids=[1, 2, 3, 4])
    for selection, options in ((truth, {"images": "shared"}), (truth.head(image=3), {})):
        with expect_finding("order_in_doubt", "pred"):
            pantk.evaluate(selection, pantk.from_arrays(maps), **options)


def test_evaluator_accepts_shuffled_batches():
    evaluator = pantk.Evaluator()
    for ids in ([1, 0], [3, 2]):
        maps = [make_row_map(index) for index in ids]
        evaluator.update(pantk.from_arrays(maps, image_ids=ids), maps)
    assert (evaluator.result().pq, evaluator.result().findings) == (1, [])


def test_predictions_with_disjoint_image_ids_are_rejected(tmp_path):
    truth = write_mask_coco(tmp_path, [SQUARE], isthing=1)
    with expect_input_error("image ids are 7, and the truth has 1"):
        pantk.evaluate(truth, [make_box_annotation(0, 0, 2) | {"image_id": 7}])
    assert pantk.evaluate(truth, []).pq == 0
    pantk.to_zarr({1: make_row_map(0)}, "one.zarr")
    with expect_diagnostic("no_prediction", images=[1], details={"count": 1, "total": 1}):
        pantk.evaluate("one.zarr", {2: make_row_map(0)})
    assert pantk.evaluate("one.zarr", make_row_map(0)).pq == 1


def write_ome(path, pixels, axes, scale, translation, unit="micrometer", extra_transformations=()):
    group = zarr.create_group(path)
    group.create_array("0", data=pixels)
    transformations = [
        {"type": "scale", "scale": scale},
        {"type": "translation", "translation": translation},
    ]
    axis_metadata = [
        {"name": a, **({"unit": "second"} if a == "t" else {"unit": unit})} for a in axes
    ]
    levels = [
        {"path": "0", "coordinateTransformations": [*transformations, *extra_transformations]}
    ]
    group.attrs["ome"] = {
        "image-label": {},
        "multiscales": [{"axes": axis_metadata, "datasets": levels}],
    }
    return path


FRAMES = np.stack([make_row_map(index) for index in range(5)])


def test_frame_subset_pairs_by_ome_translation():
    write_ome("p", FRAMES, "tyx", [5, 1, 1], [0, 0, 0])
    assert pantk.evaluate(write_ome("t", FRAMES[2:4], "tyx", [5, 1, 1], [10, 0, 0]), "p").pq == 1
    assert pantk.evaluate(pantk.open_zarr("t"), pantk.open_zarr("p")).pq == 1
    assert pantk.evaluate(write_ome("u", FRAMES[::2], "tyx", [10, 1, 1], [0, 0, 0]), "p").pq == 1
    with expect_diagnostic("other_times", details={"ours": ["50.0", "55.0"]}):
        pantk.evaluate(write_ome("v", FRAMES[:2], "tyx", [5, 1, 1], [50, 0, 0]), "p")


@pytest.mark.parametrize(
    "times", [np.arange(5), np.arange(5) * 0.1, pd.date_range("2021", periods=5)]
)
def test_frame_subset_pairs_by_time_coordinate(times):
    pred = xr.DataArray(FRAMES, {"time": times}, ("time", "y", "x"), name="cells")
    truth = pred.isel(time=[2, 3])
    for name, array in (("t", truth), ("p", pred)):
        array.to_zarr(name, consolidated=False)
    assert pantk.evaluate(truth, pred).pq == pantk.evaluate("t/cells", "p/cells").pq == 1
    with expect_finding("other_times"):
        pantk.evaluate(truth, pantk.from_arrays(list(FRAMES)))


def test_image_ids_include_subdirectory(tmp_path):
    for side in "tp":
        for index in range(2):
            save(tmp_path / f"{side}/000{index}/0.png", make_row_map(index))
    result = pantk.evaluate("t", "p/*/*.png")
    assert (result.pq, result.per_image.image.values.tolist()) == (1, ["0000/0", "0001/0"])


def test_cityscapes_directory_layout_selects_instance_ids(tmp_path):
    for city in ("ulm", "bonn"):
        stem = tmp_path / f"gtFine/val/{city}/{city}_000000_000019_gtFine"
        save(stem.with_name(f"{stem.name}_instanceIds.png"), [[7, 26000, 26001, 4]], np.uint16)
        save(stem.with_name(f"{stem.name}_labelIds.png"), [[7, 26, 26, 4]])
        save(stem.with_name(f"{stem.name}_color.png"), np.ones((1, 4, 4)))
        save(
            tmp_path / f"p/{city}_000000_000019_leftImg8bit.png", [[7, 26005, 26002, 7]], np.uint16
        )
    truth = pantk.open_labels("gtFine/val", encoding="cityscapes")
    result = pantk.evaluate(truth, pantk.open_labels("p", like=truth, encoding="cityscapes"))
    assert_same_counts(result, {7: (2, 0, 0, 2), 26: (4, 0, 0, 4)})
    for encoding in (None, "cityscapes", "semantic"):
        with expect_input_error("not panoptic truth.*_instanceIds"):
            pantk.open_labels("gtFine/**/*_labelIds.png", encoding=encoding)


def test_coco_accepts_windows_paths_and_null_image_size(tmp_path):
    document = make_thing_document([make_row_map(0)])
    document["images"][0]["file_name"] = "images\\a.jpg"
    document["images"].append(
        {"id": 2, "height": None, "width": None, "file_name": "images\\b.jpg"}
    )
    save(tmp_path / "p/a.png", make_row_map(0))
    save(tmp_path / "p/b.png", [[0, 3], [0, 0]])
    for truth in (document, pantk.open_coco(document), pantk.open_coco(document).compute()):
        assert_same_counts(pantk.evaluate(truth, "p"), {1: (1, 1, 0, 1)})


# Pixel alignment


@pytest.mark.parametrize("load", [False, True])
@pytest.mark.parametrize("tile", [100, 10**6])
def test_flipped_coordinates_require_align(monkeypatch, tile, load):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile)
    truth, pred = as_datasets(*PAIRS)
    flipped = pred.sortby("y", ascending=False)
    flipped = flipped.compute() if load else flipped
    with expect_diagnostic("other_coordinates", pattern='align="coordinate"') as raised:
        pantk.evaluate(truth, flipped)
    raised.match('align="position"')
    details = raised.value.findings[0].details
    assert (details["dim"], details["ours"].startswith("0, 1, …, ")) == ("y", True)
    assert_same_counts(
        pantk.evaluate(truth, flipped, align="coordinate"), compute_reference_counts(*PAIRS)
    )
    assert_same_counts(
        pantk.evaluate(flipped, pred, align="coordinate"), pantk.evaluate(pred, pred)
    )
    expected_flipped = compute_reference_counts(
        TRUTH, TRUTH_SEGMENTS, [label_map[::-1] for label_map in PRED], PRED_SEGMENTS
    )
    assert_same_counts(pantk.evaluate(truth, flipped, align="position"), expected_flipped)


@ignore_data_warnings
def test_different_windows_require_align():
    pairs = truths, truth_segments, preds, pred_segments = generate_pairs(3, seed=2, shape=(20, 30))
    truth, pred = as_datasets(*pairs)
    truth_window, pred_window = truth.isel(x=slice(0, 20)), pred.isel(x=slice(5, 25))

    def compute_expected_counts(truth_slice, pred_slice):
        return compute_reference_counts(
            [t[:, truth_slice] for t in truths],
            truth_segments,
            [p[:, pred_slice] for p in preds],
            pred_segments,
        )

    with expect_diagnostic(
        "other_coordinates", details={"ours": "0, 1, …, 19", "theirs": "5, 6, …, 24"}
    ):
        pantk.evaluate(truth_window, pred_window)
    aligned = pantk.evaluate(truth_window, pred_window, align="coordinate")
    covered_preds = [np.where(np.arange(20) < 5, 0, p[:, :20]) for p in preds]
    assert_same_counts(
        aligned,
        compute_reference_counts(
            [t[:, :20] for t in truths], truth_segments, covered_preds, pred_segments
        ),
    )
    assert "partly_covered" in [finding.code for finding in aligned.findings]
    assert_same_counts(
        pantk.evaluate(truth_window, pred_window, align="position"),
        compute_expected_counts(slice(20), slice(5, 25)),
    )
    window = as_datasets(
        truths, truth_segments, [label_map[:, 5:25] for label_map in preds], pred_segments
    )[1]
    result = pantk.evaluate(truth.isel(x=slice(5, 25)), window)
    assert_same_counts(result, compute_expected_counts(slice(5, 25), slice(5, 25)))
    with expect_finding("no_shared_pixels"):
        pantk.evaluate(truth.isel(x=slice(10)), pred.isel(x=slice(10, 20)), align="coordinate")
    with expect_diagnostic("other_slice", details={"ours": "y = 3", "theirs": "y = 4"}):
        pantk.evaluate(truth.isel(y=3), pred.isel(y=4))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("high", [False, True])
def test_store_opened_by_xarray_preserves_labels_and_accepts_void(dtype, high):
    label = min(np.iinfo(dtype).max, 2**63) - 1 if high else 90
    pantk.to_zarr(pantk.from_arrays(np.array([[label, label, 7, 7]], dtype)), "a.zarr")
    stored = xr.open_zarr("a.zarr")
    assert stored.labels.values.tolist() == [[[label, label, 7, 7]]]
    assert pantk.evaluate(stored.where(stored.x < 2, -1), [[1, 1, 0, 0]]).pq == 1


@pytest.mark.parametrize(("label", "options"), [(9001, {}), (33001, {"divisor": 1000})])
def test_wrapped_minus_one_among_sparse_ids_requires_void(label, options):
    wrapped = np.uint16([[label, label, 65535, 65535]])
    pred = pantk.from_arrays([[label, label, -1, -1]], **options)
    with expect_diagnostic("outlying_value", "truth", pattern="void=65535"):
        pantk.evaluate(pantk.from_arrays(wrapped, **options), pred)
    assert pantk.evaluate(pantk.from_arrays(wrapped, void=65535, **options), pred).pq == 1


def test_dataarrays_preserve_coordinates():
    image = xr.DataArray(VOLUME[0], {"y": np.arange(9)[::-1] * 0.3, "x": range(12)}, ("y", "x"))
    assert pantk.evaluate(image, VOLUME[0]).pq == 1
    with expect_diagnostic("other_coordinates", details={"dim": "y"}):
        pantk.evaluate(image, image.sortby("y"))
    assert pantk.evaluate(image, image.sortby("y"), align="coordinate").pq == 1


@pytest.mark.parametrize("tiff_format", ["imagej", "ome"])
@pytest.mark.parametrize("axes", ["TYX", "TZYX"])
def test_tiff_time_axis_becomes_image_dimension(tiff_format, axes):
    frames = np.stack([VOLUME, VOLUME[::-1]]) if "Z" in axes else VOLUME[::2]
    relabeled = frames + 10 * np.arange(len(frames), dtype=np.uint16).reshape(
        -1, *[1] * (len(axes) - 1)
    )
    for name, pixels in (("t.tif", frames), ("p.tif", relabeled)):
        tifffile.imwrite(
            name, pixels, metadata={"axes": axes}, photometric="minisblack", **{tiff_format: True}
        )
    result = pantk.evaluate("t.tif", "p.tif")
    assert (result.pq, result.per_image.sizes["image"]) == (1, len(frames))
    dataset = pantk.open_labels("t.tif", dims=("w", "z", "y", "x")[-len(axes) :])
    assert dataset.labels.shape == (1, *frames.shape)


@pytest.mark.parametrize("ome", [False, True])
def test_tiff_series_with_different_dtypes_preserve_values(ome):
    pages = [np.uint8([[1, 1, 0], [0, 0, 0]]), np.uint16([[257, 257, 256], [0, 0, 0]])]
    with tifffile.TiffWriter("a.tif", ome=ome) as writer:
        for page in pages:
            writer.write(page)
    labels = pantk.open_labels("a.tif").labels
    np.testing.assert_array_equal(labels, pages if ome else [pages])
    assert pantk.open_labels("a.tif", dims=("z", "y", "x")).labels.shape == (1, 2, 2, 3)


@pytest.mark.parametrize("tile", [100, 10**6])
def test_multifile_ome_tiff_is_read_as_one_volume(tmp_path, monkeypatch, tile):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile)
    volume, names = VOLUME[::2], ["a.ome.tif", "b.ome.tif"]
    planes = "".join(
        f'<TiffData FirstZ="{2 * n}" IFD="0" PlaneCount="2">'
        f'<UUID FileName="{name}">urn:uuid:{n}</UUID></TiffData>'
        for n, name in enumerate(names)
    )
    for n, name in enumerate(names):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{n}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            'Type="uint16" SizeX="12" SizeY="9" SizeZ="4" SizeC="1" SizeT="1">'
            f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        options = {"description": description, "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(name, volume[2 * n : 2 * n + 2], **options)
    for source in (names[0], names[1], "."):
        assert (
            pantk.evaluate(
                source, pantk.from_arrays(volume, dims=("z", "y", "x")), pair_by="order"
            ).pq
            == 1
        )
    (tmp_path / names[1]).unlink()
    with expect_input_error("lacks some planes"):
        pantk.open_labels(names[0])


@pytest.mark.parametrize(
    ("codec", "lossy_options"),
    [
        ("jpeg2000", {"level": 30}),
        ("jpegxl", {"distance": 2}),
        ("jpegxr", {"level": 0.4}),
        ("lerc", {"level": 2}),
    ],
)
def test_tiff_codec_is_rejected_only_with_lossy_settings(codec, lossy_options):
    pixels = VOLUME[0].repeat(5, 0).repeat(5, 1).astype(np.uint8)
    tifffile.imwrite("a.tif", pixels, compression=codec)
    assert pantk.evaluate("a.tif", pixels).pq == 1
    tifffile.imwrite("a.tif", pixels, compression=codec, compressionargs=lossy_options)
    assert not np.array_equal(tifffile.imread("a.tif"), pixels)
    with expect_input_error("lossy"):
        pantk.open_labels("a.tif")


@pytest.mark.parametrize("tile", [100, 10**6])
@pytest.mark.parametrize("orientation", [[[0, -1], [1, 1], [2, -1]], [[2, 1], [0, -1], [1, 1]]])
def test_nifti_flips_and_axis_permutations_are_aligned(monkeypatch, orientation, tile):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile)
    affine = np.array([[0.9, -0.1, 0, 5], [0.1, 0.9, 0, -7], [0, 0, 3, 2], [0, 0, 0, 1]])
    truth = nibabel.Nifti1Image(VOLUME, affine)
    reoriented = truth.as_reoriented(np.array(orientation))
    nibabel.save(truth, "t.nii")
    nibabel.save(
        nibabel.Nifti1Image(reoriented.get_fdata(), reoriented.affine + np.eye(4, k=3) * 6e-4),
        "p.nii.gz",
    )
    assert pantk.evaluate("t.nii", "p.nii.gz", encoding="instances", threshold=0.999).pq == 1
    sides = [pantk.open_labels(n, encoding="instances").compute() for n in ("t.nii", "p.nii.gz")]
    assert pantk.evaluate(*sides).pq == 1


def test_permuted_axes_are_aligned_by_name_or_shape():
    cube = VOLUME[:8, :8, :8]
    truth = pantk.from_arrays(cube.T, dims=("x", "y", "z"))
    assert pantk.evaluate(truth, pantk.from_arrays(cube, dims=("z", "y", "x"))).pq == 1
    with expect_input_error("two orders"):
        pantk.evaluate(truth, cube.T)
    for unnamed_array in (VOLUME, VOLUME.T):  # the axis lengths differ, so only one order matches
        assert (
            pantk.evaluate(pantk.from_arrays(VOLUME.T, dims=("x", "y", "z")), unnamed_array).pq == 1
        )


def test_ome_units_are_converted_and_transformations_validated():
    crop = write_ome("t", VOLUME[2:5], "zyx", [0.002] * 3, [0.004, 0, 0], "kilometer")
    assert pantk.evaluate(crop, write_ome("p", VOLUME, "zyx", [2] * 3, [0] * 3, "meter")).pq == 1
    with expect_diagnostic("other_grid", pattern='align="coordinate"'):
        pantk.evaluate(pantk.open_zarr(crop), pantk.open_zarr("p"))
    assert pantk.evaluate(pantk.open_zarr(crop), pantk.open_zarr("p"), align="coordinate").pq == 1
    for name, unit in (("km", "kilometer"), ("odd", "furlong")):
        with expect_input_error("do not line up"):
            pantk.evaluate(write_ome(name, VOLUME, "zyx", [2] * 3, [0] * 3, unit), "p")
    assert pantk.evaluate("km", "p", align="position").pq == 1
    with expect_input_error("cannot apply"):
        pantk.open_zarr(
            write_ome(
                "r", VOLUME, "zyx", [1] * 3, [0] * 3, extra_transformations=[{"type": "affine"}]
            )
        )


def test_leading_singleton_axes_are_squeezed():
    image = VOLUME[0]
    ome_path = write_ome("p", image[None, None], "tzyx", [1] * 4, [0] * 4)
    for truth, pred in [
        (image, image[None]),
        ([image] * 2, [image[None]] * 2),
        ([image[None]] * 2, np.stack([image[None]] * 2)),
        (image, pantk.open_zarr(ome_path)),
    ]:
        assert pantk.evaluate(truth, pred).pq == 1
    assert (
        pantk.evaluate(ome_path, ome_path, boundary=0.1).pq
        == pantk.evaluate(ome_path, image).pq
        == 1
    )


# Label value semantics


def test_uncovered_pixels_are_background_in_things_only_coco(tmp_path):
    truth, spurious = (
        write_mask_coco(tmp_path, [SQUARE], isthing=1),
        [SQUARE, *(make_box_annotation(5, n, 2) for n in (0, 3, 6))],
    )
    assert pantk.evaluate(truth, [make_box_annotation(0, 0, 10)]).pq == 0
    result = pantk.evaluate(truth, spurious)
    assert (result.pq, result.provenance) == (0.4, "extension")
    reference = pantk.evaluate(pantk.open_coco(truth).compute(), spurious, protocol="panopticapi")
    assert reference.pq == result.rescore(protocol="panopticapi").pq == 1
    assert reference.rescore(protocol="default").pq == 0.4
    assert (
        pantk.panoptic.pq_compute(truth, write_json(tmp_path / "p.json", spurious))["All"]["pq"]
        == 1
    )
    # Files that the first release wrote have this key, and their unlabeled pixels are void.
    write_json(truth, json.loads(truth.read_text()) | {"pantk": {"format": 1}})
    assert pantk.evaluate(truth, spurious).pq == 1


def test_missing_isthing_raises_only_if_score_depends_on_it(tmp_path):
    truth = write_mask_coco(tmp_path, [SQUARE])
    assert pantk.evaluate(truth, [SQUARE]).pq == 1
    pantk.to_coco(truth, "copy.json")
    for source in (truth, "copy.json"):
        reference_result = pantk.evaluate(
            source, [make_box_annotation(0, 0, 3)], protocol="panopticapi"
        )
        with expect_diagnostic("uncovered", "truth", pattern="background=0"):
            reference_result.rescore(protocol="default")
    with expect_diagnostic("uncovered", "truth", pattern="background=0") as raised:
        pantk.evaluate(
            write_mask_coco(tmp_path, [SQUARE, make_box_annotation(0, 0, 5)]),
            [make_box_annotation(0, 0, 6)],
        )
    Diagnostic("covered_object", "truth", pattern='overlap="smaller"').assert_matches(raised.value)


def test_objects_take_precedence_over_overlapping_crowds(tmp_path):
    result = pantk.evaluate(
        write_mask_coco(tmp_path, [SQUARE, make_box_annotation(0, 0, 5, iscrowd=1)], isthing=1),
        [SQUARE],
    )
    assert_same_counts(result, {1: (1, 0, 0, 1)})
    assert result.inputs["truth"]["crowds"] == 1
    assert "1 crowd left out" in repr(result)


def test_evaluator_accepts_crowd_only_batch(tmp_path):
    evaluator = pantk.Evaluator()
    for index, iscrowd in enumerate((1, 0)):
        truth = make_thing_document([make_row_map(0)])
        truth["annotations"][0] |= {"iscrowd": iscrowd, "image_id": index}
        truth["images"][0]["id"] = index
        evaluator.update(truth, make_row_map(0))
    assert_same_counts(evaluator.result(), {1: (1, 0, 0, 1)})


def test_class_zero_is_scored_if_in_categories():
    truth, pred = [[1, 1, 0, 0, 0, 0, 0, 0]], [[0, 0, 0, 0, 0, 0, 0, 1]]
    sides = (
        pantk.from_arrays(m, semantic=m, categories=[{**ROAD, "id": 0}, CAR]) for m in (truth, pred)
    )
    assert pantk.evaluate(*sides).pq == 0.3125
    truth = pantk.from_arrays(truth, semantic=truth, categories=[CAR], background=0)
    assert_same_counts(
        pantk.evaluate(truth, pantk.from_arrays(pred, semantic=pred)), {1: (0, 1, 1, 0)}
    )


def test_background_counts_in_pixel_accuracy():
    truth = [[1, 1, 0, 0, 0, 0]]
    assert float(pantk.evaluate(truth, [[1] * 6]).semantic.aAcc) == pytest.approx(1 / 3)
    assert float(pantk.evaluate(truth, [[1, 0, 0, 0, 0, 0]]).semantic.aAcc) == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    "options",
    [{"divisor": 100}, {"divisor": 10, "void": 2}, {"divisor": 10, "category_map": {1: 2, 2: 1}}],
)
def test_concatenated_datasets_with_different_encodings_are_rejected(options):
    parts = [
        pantk.from_arrays({name: [[11, 21]]}, **image_options)
        for name, image_options in (("a", {"divisor": 10}), ("b", options))
    ]
    with expect_input_error("differ in their encoding"):
        pantk.evaluate(*[xr.concat(parts, "image")] * 2)


def generate_nodata_variants():
    pixels = np.uint16([[1, 1, 9, 9]])
    dataset = pantk.from_arrays(pixels)
    yield dataset.assign(labels=dataset.labels.where(dataset.x < 2, -1))
    dataset = pantk.from_arrays(da.from_array(pixels))
    yield dataset.where(dataset.x < 2, -1)
    yield da.ma.masked_equal(da.from_array(pixels, chunks=3), 9)
    for name in ("_FillValue", "missing_value", "nodata"):
        yield xr.DataArray(pixels, dims=("y", "x"), attrs={name: 9})
    for index, (dtype, fill) in enumerate([("u2", 9), ("f4", -3e38)]):
        array = xr.DataArray(np.array([[1, 1, fill, fill]], dtype), dims=("y", "x"), name="a")
        array.to_zarr(f"{index}", consolidated=False, encoding={"a": {"_FillValue": fill}})
        yield f"{index}/a"
    tifffile.imwrite("a.tif", pixels, extratags=[(42113, "s", 0, "9")])
    yield "a.tif"
    yield pantk.from_arrays(np.uint64([[1, 1, 2**64 - 1, 2**64 - 1]]), void=2**64 - 1)
    yield pantk.from_arrays([[1, 1, 8, 9]], void=[8, 9])


def test_every_nodata_marker_is_void():
    for truth in generate_nodata_variants():
        options = {} if isinstance(truth, xr.Dataset) else {"background": 0}
        assert_same_counts(pantk.evaluate(truth, [[1, 1, 1, 2]], **options), {1: (1, 0, 0, 1)})
    zarr.create_array("filled", data=np.uint8([[1, 1, 9, 9]]), fill_value=9)
    assert_same_counts(pantk.evaluate("filled", [[1, 1, 2, 2]]), {1: (2, 0, 0, 2)})


@pytest.mark.parametrize("categories", [None, [{**CAR, "id": 0}, {**CAR, "name": "bus"}]])
def test_void_option_applies_to_unpacked_255(categories):
    options = {"divisor": 256, "void": 255, "categories": categories}
    sides = (
        pantk.from_arrays(label_map, **options) for label_map in ([[255, 257, 257]], [[257] * 3])
    )
    assert_same_counts(pantk.evaluate(*sides), {1: (1, 0, 0, 1)})


def test_void_and_crowd_options_change_counts(tmp_path):
    semantic = pantk.from_arrays([[255, 1]], encoding="semantic", void=[])
    assert_same_counts(pantk.evaluate(semantic, semantic), {1: (1, 0, 0, 1), 255: (1, 0, 0, 1)})
    options = {"divisor": 10, "categories": [CAR]}
    pred = pantk.from_arrays([[15, 16, 11, 11]], **options)
    for crowd_options, expected in [
        ({"crowd_instance": 0}, (1, 0, 0, 1)),
        ({"crowd_instance": 0, "crowds": False}, (1, 2, 1, 1)),
    ]:
        assert_same_counts(
            pantk.evaluate(pantk.from_arrays([[10, 10, 11, 11]], **options, **crowd_options), pred),
            {1: expected},
        )
    save(tmp_path / "grey.png", np.uint8([[[1] * 3, [255] * 3]]))
    assert_same_counts(
        pantk.evaluate(pantk.open_labels("grey.png", encoding="instances", void=255), [[1, 1]]),
        {1: (1, 0, 0, 1)},
    )


def test_fuse_stuff_is_recorded_in_inputs():
    truth = pantk.from_arrays([[2, 2]], encoding="semantic", categories=[ROAD])
    segments = [{"id": 1, "label_id": 2}, {"id": 2, "label_id": 2}]
    result = pantk.evaluate(
        truth, [{"segmentation": np.array([[1, 2]]), "segments_info": segments}]
    )
    assert (result.pq, result.inputs["pred"]["fuse_stuff"]) == (1, True)


# Error messages and input validation


def test_unknown_category_finding_lists_its_images():
    truth = pantk.from_arrays({"a": [[1]], "b": [[1]]}, encoding="semantic", categories=[CAR])
    with expect_diagnostic("unknown_category", "pred", ["b"], {"ids": [7]}):
        pantk.evaluate(truth, pantk.from_arrays({"a": [[1]], "b": [[7]]}, encoding="semantic"))


@pytest.mark.parametrize(
    "wrap", [lambda categories: categories, lambda categories: {"categories": categories}]
)
def test_evaluator_accepts_categories_file(tmp_path, wrap):
    evaluator = pantk.Evaluator(
        write_json(tmp_path / "classes.json", wrap([CAR, ROAD])), divisor=10
    )
    evaluator.update([[11, 20]], [[12, 21]])
    assert evaluator.result().per_class.name.values.tolist() == ["car", "road"]


def test_netcdf_round_trip_preserves_labels(tmp_path):
    path = write_panoptic(tmp_path / "t.json", TRUTH, TRUTH_SEGMENTS)
    instances = [{"masks": [[[1, 0]]], "labels": [1], "scores": [1]}]
    for index, dataset in enumerate(
        [
            pantk.open_coco(path),
            pantk.open_coco(make_thing_document([make_row_map(1)])),
            pantk.merge(instances),
        ]
    ):
        dataset.to_netcdf(f"{index}.nc")
        with xr.open_dataset(f"{index}.nc") as reopened:
            assert pantk.evaluate(dataset, reopened).pq == 1


def test_scaled_nifti_labels_are_rounded_to_integers():
    for max_label in (3, 7):
        labels = np.arange(max_label + 1.0).reshape(-1, 1, 1).repeat(2, 1).repeat(2, 2)
        image = nibabel.Nifti1Image(labels, np.eye(4))
        image.set_data_dtype(np.uint8)
        nibabel.save(image, "a.nii")
        assert (nibabel.load("a.nii").get_fdata() != labels).any()
        np.testing.assert_array_equal(pantk.open_labels("a.nii").labels[0], labels)


def test_rle_list_segmentation_is_merged_and_validated():
    truth = make_thing_document([np.array([[1, 0, 1, 1]])])
    parts = [encode_rle([[1, 0, 0, 0]]), {"size": [1, 4], "counts": [2, 2]}]
    assert pantk.evaluate(truth, [{"image_id": 1, "category_id": 1, "segmentation": parts}]).pq == 1
    parts[0]["counts"] = "01"
    with expect_input_error("do not add up"):
        pantk.evaluate(truth, [{"image_id": 1, "category_id": 1, "segmentation": parts}])


def test_segment_anything_error_gives_valid_merge_input():
    masks = [
        {"segmentation": make_row_map(n) > 0, "area": 1, "predicted_iou": 0.9} for n in range(2)
    ]
    with expect_input_error(r"pantk.merge\(masks, like=truth\)"):
        pantk.evaluate(make_row_map(0) + 2 * make_row_map(1), masks)
    truth = pantk.from_arrays(make_row_map(0) + 2 * make_row_map(1))
    assert pantk.evaluate(truth, pantk.merge(masks, like=truth)).pq == 1


def test_unsupported_formats_are_not_reported_as_corrupt(tmp_path):
    (tmp_path / "a.n5").mkdir()
    write_json(tmp_path / "a.n5/attributes.json", {"n5": "4.0.0"})
    zarr.create_group("plate.zarr", attributes={"ome": {"plate": {"wells": []}}})
    tifffile.imwrite("tiff.png", make_row_map(0))
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "segmentation": []}]
    patterns = {
        "a.n5": "N5 container",
        "plate.zarr": "plate",
        "tiff.png": "not a PNG",
        write_mask_coco(tmp_path, boxes): "only boxes",
    }
    for path, pattern in patterns.items():
        with expect_input_error(pattern) as raised:
            pantk.evaluate(path, path)
        assert not {"corrupt", "interrupted"} & set(str(raised.value).replace(".", " ").split())


def test_control_characters_in_names_are_escaped(tmp_path):
    name = "\x1b[2J東京"
    with expect_input_error(r"\\x1b\[2J東京"):
        pantk.evaluate({name: make_row_map(0), "b": make_row_map(0)}, {"b": make_row_map(0)})
    path = write_panoptic(
        tmp_path / "t.json", [[[1]]], [[make_segment(1, 2)]], categories=[{**ROAD, "name": name}]
    )
    arguments = ["eval", "--gt", path, "--pred", path, "--per-class", "--metric", "pq_dagger"]
    process = subprocess.run(
        [sys.executable, "-m", "pantk", *arguments],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (process.returncode, b"\x1b" in process.stdout, b"100.0" in process.stdout) == (
        0,
        False,
        True,
    )
