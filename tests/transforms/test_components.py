"""`components=`, compared with scikit-image's labeling of untiled arrays."""

import json

import dask.array as da
import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pytest
import zarr
from helpers import (
    CATEGORIES,
    THINGS,
    as_datasets,
    assert_same_counts,
    expect_finding,
    generate_pairs,
    get_counts,
    make_segment,
    write_panoptic,
)
from scipy import ndimage

import pantk
from pantk.cli import main
from pantk.engine import tiles
from pantk.engine.reduce import Execution
from pantk.formats.registry import read_labels
from pantk.measure.splitting import split_sides

DIMS = ("w", "z", "y", "x")


def label_with_skimage(pixels, **options):
    return pytest.importorskip("skimage.measure").label(pixels, **options)


def generate_speckles(rng, shape, label_count=3):
    """Generate irregular components of several labels, with many diagonal-only connections."""
    coarse = rng.integers(1, label_count + 1, [-(-length // 4) for length in shape])
    for axis in range(len(shape)):
        coarse = coarse.repeat(4, axis)
    return coarse[tuple(map(slice, shape))] * (rng.random(shape) < rng.uniform(0.15, 0.7))


def label_reference_components(pixels, connectivity):
    """Label with scikit-image, or SciPy for ndim > 3 or length-1 axes, which skimage reorders."""
    if pixels.ndim <= 3 and min(pixels.shape) > 1:
        return label_with_skimage(pixels, connectivity=connectivity)
    structure, components = ndimage.generate_binary_structure(pixels.ndim, connectivity), 0 * pixels
    for value in np.unique(pixels[pixels > 0]):
        components += (
            ndimage.label(pixels == value, structure)[0] + (pixels == value) * components.max()
        )
    _, first_indices, inverse = np.unique(
        np.append(0, components), return_index=True, return_inverse=True
    )
    return np.argsort(np.argsort(first_indices))[inverse[1:]].reshape(pixels.shape)


def convert_to_random_array_type(rng, pixels):
    kind, chunks = rng.integers(4), tuple(rng.integers(1, 8, pixels.ndim).tolist())
    if kind == 0:
        return pixels
    if kind == 1:
        return np.asfortranarray(pixels)
    if kind == 2:
        return da.from_array(np.asarray(pixels, order=rng.choice(["C", "F"])), chunks)
    return zarr.create_array({}, data=pixels, chunks=(6,) * pixels.ndim)


@pytest.mark.parametrize("seed", range(60))
def test_components_match_skimage_for_any_tiling(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    ndim = int(rng.integers(1, 5))
    shape = tuple(rng.integers(1, (90, 25, 12, 7)[ndim - 1], ndim).tolist())
    monkeypatch.setattr(tiles, "TILE_PIXELS", int(rng.choice([12, 40, 150, 10**6])))
    monkeypatch.setattr(tiles, "MIN_BATCH_PIXELS", int(rng.choice([1, 10**5])))
    connectivity, dims = int(rng.integers(1, ndim + 1)), DIMS[-ndim:]
    truth, pred = generate_speckles(rng, shape), generate_speckles(rng, shape)
    split = pantk.from_arrays(
        convert_to_random_array_type(rng, truth),
        dims=dims,
        components=True,
        connectivity=connectivity,
    )
    result = pantk.evaluate(
        split, pantk.from_arrays(convert_to_random_array_type(rng, pred), dims=dims, like=split)
    )
    components = [label_reference_components(side, connectivity) for side in (truth, pred)]
    expected = pantk.evaluate(
        *(
            pantk.from_arrays(component_map, dims=dims, components=False)
            for component_map in components
        )
    )
    columns = ["truth_id", "pred_id", "pixels"]
    assert result.overlaps[columns].equals(expected.overlaps[columns])

    (maps,) = split_sides([read_labels(split)], Execution())
    window = tuple(
        slice(*sorted(rng.choice(length + 1, 2, replace=False).tolist())) for length in shape
    )
    np.testing.assert_array_equal(np.maximum(maps.source.read(0, window), 0), components[0][window])


def test_default_connectivity_includes_diagonals():
    diagonal = np.eye(3, dtype=bool)
    for options, object_count in (({}, 1), ({"connectivity": 2}, 1), ({"connectivity": 1}, 3)):
        truth = pantk.from_arrays(diagonal, components=True, **options)
        assert get_counts(pantk.evaluate(truth, diagonal)) == {
            1: (object_count, 0, 0, object_count)
        }


def test_run_across_row_boundary_is_two_components():
    truth = pantk.from_arrays([[0, 0, 1], [1, 0, 0]], components=True)
    assert get_counts(pantk.evaluate(truth, truth))[1][0] == 2


def test_components_preserve_original_label():
    truth = pantk.from_arrays([[7, 0, 7, 9, 9]], components=True)
    components = pantk.evaluate(truth, [[0, 0, 4, 4, 4]]).segments
    assert components[["id", "label", "area"]].values.tolist() == [
        [1, 7, 1], [2, 7, 1], [3, 9, 2], [1, 4, 3],
    ]  # fmt: skip


def _split_things(pixels, segments):
    """Return `pixels` and `segments` with a separate id for each component of a thing."""
    pixels, components = pixels.astype(np.int64), []
    for entry in segments:
        if entry["iscrowd"] or entry["category_id"] not in THINGS:
            components.append(entry)
            continue
        component_map, component_count = label_with_skimage(pixels == entry["id"], return_num=True)
        for component_id in range(1, component_count + 1):
            components.append(entry | {"id": entry["id"] + (component_id << 25)})
            pixels[component_map == component_id] = components[-1]["id"]
    return pixels, components


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize("tile_pixels", [70, 10**6])
def test_stuff_and_crowds_are_not_split(tile_pixels, monkeypatch, tmp_path):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile_pixels)
    truth, truth_segments, pred, pred_segments = pairs = generate_pairs(12, seed=3)
    reference_pairs = [
        *map(list, zip(*map(_split_things, truth, truth_segments, strict=True), strict=True)),
        *map(list, zip(*map(_split_things, pred, pred_segments, strict=True), strict=True)),
    ]
    assert sum(map(len, reference_pairs[1])) > sum(map(len, truth_segments))
    sides = as_datasets(*pairs, components=True)
    for rules in ({}, {"boundary": 0.05}):
        expected = pantk.evaluate(*as_datasets(*reference_pairs), **rules)
        assert_same_counts(pantk.evaluate(*sides, **rules), expected)
    files = write_panoptic(tmp_path / "t.json", truth, truth_segments), tmp_path / "p.json"
    pantk.to_coco(sides[1], files[1])
    result = pantk.evaluate(pantk.open_coco(files[0], components=True), pantk.open_coco(files[1]))
    assert_same_counts(result, expected.rescore(boundary=None))


def test_segment_list_mismatch_raises_with_components(tmp_path):
    truth = write_panoptic(tmp_path / "t.json", [[[5, 0, 5]]], [[make_segment(5, 1)]])
    opened = pantk.open_coco(truth, components=True)
    result = pantk.evaluate(opened, truth)
    assert (get_counts(result), result.provenance) == ({1: (2, 0, 0, 2)}, "extension")
    for segments, code, invalid_id in (([], "unlisted_id", 5), ([5, 1], "absent_id", 1)):
        pred = write_panoptic(
            tmp_path / "p.json",
            [[[5, 0, 5]]],
            [[make_segment(segment_id, 1) for segment_id in segments]],
        )
        with expect_finding(code, "pred") as raised:
            pantk.evaluate(opened, pred)
        assert [finding.details["ids"] for finding in raised.value.findings] == [[invalid_id]]


def test_to_coco_writes_components_and_to_zarr_stores_option(tmp_path):
    mask = pantk.from_arrays([[9, 0, 9, 9]], components=True)
    pantk.to_coco(mask, tmp_path / "a.json", is_truth=True)
    pantk.to_zarr(mask, tmp_path / "a.zarr")
    assert pantk.open_zarr(tmp_path / "a.zarr").labels.values.tolist() == [[[9, 0, 9, 9]]]
    for name in ("a.json", "a.zarr"):
        assert get_counts(pantk.evaluate(tmp_path / name, [[1, 3, 2, 2]])) == {1: (2, 1, 0, 2)}


def test_crowd_in_packed_map_is_not_split():
    truth = pantk.from_arrays(
        [[26, 7, 26, 26000, 7, 26000]], encoding="cityscapes", components=True
    )
    outcomes = pantk.evaluate(truth, truth).segments.query("side == 'truth'")
    assert outcomes[["label", "area", "outcome"]].values.tolist() == [
        [26, 2, "crowd"], [7, 2, "tp"], [26000, 1, "tp"], [26000, 1, "tp"],
    ]  # fmt: skip


def test_semantic_maps_split_only_thing_classes():
    options = {"encoding": "semantic", "categories": CATEGORIES, "components": True}
    truth = pantk.from_arrays([[1, 7, 1, 3, 7, 255, 3]], **options)
    pred = pantk.from_arrays([[1, 7, 3, 3, 7, 3, 3]], **options)
    assert get_counts(pantk.evaluate(truth, pred)) == {
        1: (1, 0, 1, 1),
        3: (1, 1, 1, 1),
        7: (1, 0, 0, 1),
    }


def test_component_id_255_is_not_treated_as_void():
    pixels = np.tile([257, 0], 255)[None]
    truth = pantk.from_arrays(pixels, divisor=256, background=0, components=True)
    assert get_counts(pantk.evaluate(truth, truth))[1][0] == 255
    outlined = pantk.from_arrays([[255, 257, 257]], divisor=256, components=True)
    with expect_finding("outlying_value") as raised:
        pantk.evaluate(outlined, outlined)
    assert raised.value.findings[0].details["value"] == 255


def test_components_are_labeled_after_cropping():
    ring = pantk.from_arrays([[1, 1, 1], [1, 0, 1]], components=True)
    assert get_counts(pantk.evaluate(ring, ring))[1][0] == 1
    assert get_counts(pantk.evaluate(*[ring.isel(y=[1])] * 2))[1][0] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": True, "connectivity": 3}, "connectivity.* 1 .* to 2.*got 3"),
        ({"components": True, "connectivity": 0}, "connectivity.* 1 .* to 2.*got 0"),
        ({"connectivity": 1}, "connectivity=1.*components=True"),
        ({"components": "yes"}, "components.*'yes'"),
    ],
)
def test_invalid_components_or_connectivity_raises(options, message):
    with pytest.raises(pantk.InputError, match=message):
        pantk.from_arrays([[1, 0]], **options)


def test_single_component_truth_needs_no_components_option():
    assert pantk.evaluate([[[1, 1, 0]], [[0, 0, 1]]], [[[9, 9, 0]], [[0, 0, 9]]]).pq == 1
    assert pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 0, 1]]).pq == 0.75
    assert pantk.check([[1, 1, 0, 1]], like=[[1, 1, 1, 1]]).ok


def test_binary_mask_detection_uses_all_images():
    evaluator = pantk.Evaluator()
    evaluator.update([[1, 0, 1]], [[1, 0, 1]])
    with expect_finding("binary_masks") as raised:
        evaluator.result()
    assert "components=True" in str(raised.value)
    evaluator.update([[1, 0, 2]], [[1, 0, 2]])
    assert get_counts(evaluator.result()) == {1: (3, 0, 0, 3)}


def test_evaluator_and_cli_apply_components_option(tmp_path, capsys):
    rng = np.random.default_rng(0)
    truth, pred = rng.random((2, 6, 9, 9)) < 0.3
    pred[:, :5] = truth[:, :5]
    expected = pantk.evaluate(
        *([label_with_skimage(mask, connectivity=1) for mask in masks] for masks in (truth, pred))
    )
    evaluator = pantk.Evaluator(components=True, connectivity=1, spacing=(2, 3))
    for sides in zip(truth, pred, strict=True):
        evaluator.update(*sides)
    assert_same_counts(evaluator.result(), expected)
    assert (evaluator.result().segments.physical_size == 6 * expected.segments.area).all()
    for name, side in (("t", truth), ("p", pred)):
        np.save(tmp_path / f"{name}.npy", side)
    arguments = [f"--gt={tmp_path}/t.npy", f"--pred={tmp_path}/p.npy", "--dims=image,y,x"]
    assert main(["eval", *arguments, "--components", "--connectivity=1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["All"]["pq"] == pytest.approx(expected.pq)


def test_concat_raises_for_different_components_options():
    unsplit, split = (
        pantk.evaluate(pantk.from_arrays([[1, 0, 1]], components=components), [[1, 0, 1]])
        for components in (False, True)
    )
    with pytest.raises(pantk.InputError, match="connectivity"):
        pantk.concat([unsplit, split])


def test_spine_components_give_expected_counts_and_sizes(real_data):
    truth = pantk.open_labels(real_data / "spine/ref.nii.gz", encoding="instances", components=True)
    result = pantk.evaluate(truth, real_data / "spine/pred.nii.gz")
    assert get_counts(result)[1][:3] == (23, 10, 13)
    assert result.pq == pytest.approx(0.523723992, abs=1e-9)
    voxel = np.prod(nibabel.load(real_data / "spine/ref.nii.gz").header.get_zooms())
    np.testing.assert_allclose(result.segments.physical_size, result.segments.area * voxel, 1e-6)


def test_plots_and_reports_use_components_and_spacing(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 200)
    mask = np.zeros((6, 20, 30), bool)
    mask[1:5, 2:9, 2:9] = mask[2:4, 12:15, 20:25] = True
    truth = pantk.from_arrays(mask, dims=DIMS[1:], components=True, spacing=(3, 1, 0.5))
    result = pantk.evaluate(truth, mask & (np.arange(30) < 15))
    for indexers, aspect in (({"z": 2}, 2), ({"y": 13}, 6)):
        figure = np.ravel(result.plot.image(**indexers))[0].figure
        assert {axes.get_aspect() for axes in figure.axes if axes.images} == {aspect}
        plt.close(figure)
    result.to_html(tmp_path / "report.html")
    assert "100 to 1000 voxels" in (tmp_path / "report.html").read_text("utf-8")
    assert pantk.preview(truth).counts["segments"].tolist() == [2]
