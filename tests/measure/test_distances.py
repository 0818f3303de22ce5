"""Surface distances, against SciPy's distance transform of each pair's masks."""

import json

import dask.array as da
import numpy as np
import pytest
import tifffile
from helpers import CATEGORIES, expect_finding, make_segment
from scipy import ndimage

import pantk
from pantk.cli import main
from pantk.engine import tiles
from pantk.measure import surfaces

DIMS = ("z", "y", "x")
INSTANCES = {"encoding": "instances", "background": 0}
SCORE_NAMES = ["dice", "assd", "hd95", "nsd", "rvd"]


def compute_reference_scores(truth, pred, spacing, tolerance=None):
    surface_masks = [mask & ~ndimage.binary_erosion(mask) for mask in (truth, pred)]
    directed_distances = [
        ndimage.distance_transform_edt(~target, spacing)[source]
        for source, target in (surface_masks, surface_masks[::-1])
    ]
    limit = (min(spacing) if tolerance is None else tolerance) + 1e-9
    return [
        2 * (truth & pred).sum() / (truth.sum() + pred.sum()),
        np.mean([distances.mean() for distances in directed_distances]),
        np.percentile(np.concatenate(directed_distances), 95),
        np.mean([(distances <= limit).mean() for distances in directed_distances]),
        pred.sum() / truth.sum() - 1,
    ]


def assert_scores_match_reference(result, truth, pred, spacing, tolerance=None):
    matches = result.segments.query("outcome == 'tp' and side == 'truth'")
    assert len(matches)
    for match in matches.itertuples():
        expected = compute_reference_scores(
            truth == match.id, pred == match.partner, spacing, tolerance
        )
        assert [getattr(match, name) for name in SCORE_NAMES] == pytest.approx(expected, abs=1e-10)


def generate_blob_pair(rng, shape):
    """Return adjacent objects with holes, and a shifted prediction with random noise pixels."""
    noise = rng.random((4, *shape))
    truth = ndimage.gaussian_filter(noise, (0, *[rng.uniform(1, 9)] * len(shape))).argmax(axis=0)
    truth.flat[:2] = 1, 2
    pred = np.roll(truth, rng.integers(0, 3, len(shape)), range(len(shape)))
    is_noise = rng.random(shape) < rng.choice([0, 0.003, 0.1])
    pred = np.where(is_noise, rng.integers(0, 4, shape), pred)
    pred.flat[:2] = 1, 2
    return truth, pred


@pytest.mark.parametrize("seed", range(48))
def test_distances_match_reference_for_any_tiling(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    ndim = seed % 3 + 1
    shape = tuple(rng.permutation([(300,), (40, 150), (5, 17, 90)][ndim - 1]).tolist())
    monkeypatch.setattr(tiles, "TILE_PIXELS", int(rng.choice([100, 700, 10**6])))
    monkeypatch.setattr(tiles, "MIN_BATCH_PIXELS", int(rng.choice([1, 10**6])))
    monkeypatch.setattr(surfaces, "CHUNK_PIXELS", int(rng.choice([50, 10**6])))
    truth, pred = generate_blob_pair(rng, shape)
    spacing = rng.choice([0.05, 0.5, 1, 3.3], ndim).tolist()
    tolerance = [None, 1.0, 0.0][rng.integers(3)]
    order, chunks = rng.choice(["C", "F"]), tuple(rng.integers(4, 40, ndim).tolist())
    sides = [np.asarray(side, order=order) for side in (truth, pred)]
    sides = [da.from_array(side, chunks) if rng.random() < 0.3 else side for side in sides]
    result = pantk.evaluate(
        *(
            pantk.from_arrays(side, dims=DIMS[-ndim:], spacing=spacing, **INSTANCES)
            for side in sides
        ),
        threshold=0.0,
        measure=["distances"],
        tolerance=tolerance,
    )
    assert_scores_match_reference(result, truth, pred, spacing, tolerance)


@pytest.mark.parametrize("shape", [(260, 300), (60, 70, 100)])
def test_distances_match_reference_for_distant_surfaces(shape):
    radius = np.linalg.norm([axis / axis.max() - 0.5 for axis in np.indices(shape)], axis=0)
    truth, pred = radius < 0.49, (radius < 0.3) & (radius > 0.05)
    sides = (pantk.from_arrays(side, dims=DIMS[-len(shape) :]) for side in (truth, pred))
    result = pantk.evaluate(*sides, threshold=0.1, measure="distances")
    assert_scores_match_reference(result, truth, pred, [1] * len(shape))
    assert result.summary.unit == {2: "pixels", 3: "voxels"}[len(shape)]


def test_distance_means_are_over_matched_segments():
    options = {"divisor": 10, "categories": CATEGORIES}
    truth = pantk.from_arrays([[[11, 11, 11, 11, 12, 31, 41]], [[70, 70, 70, 11]]], **options)
    pred = pantk.from_arrays([[[11, 11, 11, 70, 12, 31, 70]], [[70, 70, 11, 11]]], **options)
    result = pantk.evaluate(truth, pred, measure="distances")
    assd = [1 / 8, 0, 0, 1 / 6]  # two people, a car, and the road
    np.testing.assert_allclose(result.per_class.assd, [1 / 16, 0, np.nan, 1 / 6, np.nan])
    np.testing.assert_allclose(result.summary.assd, [np.mean(assd), 1 / 24, 1 / 6])
    np.testing.assert_allclose(result.per_image.rvd, [-1 / 12, -1 / 3])
    np.testing.assert_allclose(result.by("size", edges=[2]).dice[:, 0], [1, (6 / 7 + 4 / 5) / 2])
    assert result.sel(category="road").summary.assd[0] == pytest.approx(1 / 6)
    assert result.segments.query("outcome != 'tp'")[SCORE_NAMES].isna().all(axis=None)
    hd95_by_side = result.segments.groupby("side", observed=True).hd95.sum()
    assert hd95_by_side["truth"] == hd95_by_side["pred"] > 0
    assert set(SCORE_NAMES) & set(pantk.evaluate(truth, pred).summary) == {"dice", "rvd"}


def test_predicted_pixels_on_void_are_excluded():
    result = pantk.evaluate([[1, 1, -1, -1]], [[1, 1, 1, 1]], void=-1, measure="distances")
    assert result.segments[SCORE_NAMES].values.tolist() == [[1, 0, 0, 1, 0]] * 2


def test_matches_added_by_rescore_are_nan_until_measured(tmp_path):
    truth, pred = np.array([[1, 1, 1, 1, 2, 2, 2]]), np.array([[1, 0, 0, 0, 2, 2, 0]])
    assert pantk.evaluate(truth, pred, threshold=0.9, measure="distances").rescore(
        threshold=0.5
    ).summary.assd[0] == pytest.approx(1 / 6)
    rescored = pantk.evaluate(truth, pred, measure="distances", tolerance=2).rescore(threshold=0.1)
    assert np.isnan(rescored.summary.assd[0])
    (finding,) = (item for item in rescored.findings if item.code == "unmeasured_matches")
    assert finding.details["count"] == 1
    assert_scores_match_reference(rescored.measure("distances"), truth, pred, (1, 1), tolerance=2)
    assert_scores_match_reference(
        rescored.measure("distances", tolerance=0), truth, pred, (1, 1), tolerance=0
    )
    rescored.save(tmp_path / "run.zarr")
    reopened = pantk.open_result(tmp_path / "run.zarr")
    assert_scores_match_reference(
        reopened.measure("distances", truth=truth, pred=pred), truth, pred, (1, 1), 2
    )
    with pytest.raises(pantk.InputError, match="same spacing"):
        reopened.measure("distances", truth=pantk.from_arrays(truth, spacing=2), pred=pred)


def test_deferred_measurement_applies_components_and_min_score(tmp_path):
    truth, pred = np.array([[1, 1, 1, 0, 1]]), np.array([[1, 1, 0, 0, 1]])
    pantk.evaluate(pantk.from_arrays(truth, components=True), pred).save(tmp_path / "run.zarr")
    remeasured = pantk.open_result(tmp_path / "run.zarr").measure(
        "distances", truth=truth, pred=pred
    )
    assert remeasured.segments.assd.tolist() == pytest.approx([1 / 6, 0] * 2)
    segments = [make_segment(1, 1, score=0.1), make_segment(2, 1, score=0.9)]
    sides = (pantk.from_arrays([row], segments=segments) for row in ([1, 2, 2, 2], [1, 1, 2, 2]))
    filtered = pantk.evaluate(*sides).rescore(min_score=0.5).measure("distances")
    assert filtered.summary.assd[0] == pytest.approx(1 / 6)


def test_evaluator_compare_and_cli_report_same_distances(tmp_path, capsys):
    pairs = [generate_blob_pair(np.random.default_rng(seed), (20, 30)) for seed in range(10)]
    truths, preds = map(np.array, zip(*pairs, strict=True))
    truth = pantk.from_arrays(list(truths), spacing=(2, 1), **INSTANCES)
    expected = pantk.evaluate(truth, preds, measure="distances", tolerance=2)
    evaluator = pantk.Evaluator(spacing=(2, 1), measure="distances", tolerance=2, **INSTANCES)
    for pair in pairs:
        evaluator.update(*pair)
    np.testing.assert_allclose(evaluator.result().per_image.hd95, expected.per_image.hd95)
    assert_scores_match_reference(
        evaluator.result().sel(image=np.arange(10) == 9), *pairs[9], (2, 1), 2
    )

    perfect = pantk.evaluate(truth, truths, measure="distances", tolerance=2)
    comparison = pantk.compare({"model": expected, "perfect": perfect})
    for table in (comparison.summary.sel(group="all"), comparison.to_dataframe()):
        assert table.assd.values.tolist() == [expected.summary.assd[0], 0]
    assert "perfect: Mean over matches: Dice 1.000" in repr(comparison)
    with pytest.raises(pantk.InputError, match=r"spacing=.*tolerance="):
        pantk.compare({"a": expected, "b": expected.measure("distances", tolerance=1)})

    np.save(tmp_path / "t.npy", truths)
    np.save(tmp_path / "p.npy", preds)
    arguments = [f"--gt={tmp_path}/t.npy", f"--pred={tmp_path}/p.npy", "--dims=image,y,x"]
    arguments += ["--spacing=2,1", "--measure=distances", "--tolerance=2"]
    arguments += ["--encoding=instances", "--background=0"]
    assert main(["eval", *arguments, "--json", "--agreement", "--events"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert output["matches"]["nsd"] == pytest.approx(expected.summary.nsd[0])
    assert output["agreement"]["aji"] == pytest.approx(expected.agreement().aji.mean())
    assert len(output["events"]) == len(expected.events)
    assert main(["eval", *arguments]) == 0
    assert f"HD95 {expected.summary.hd95[0].item():.3g}" in capsys.readouterr().out


def test_invalid_spacing_ndim_or_tolerance_raises(tmp_path):
    volume = np.ones((2, 3, 5), np.uint8)
    metadata = {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", volume, metadata=metadata)
    with expect_finding("partial_spacing") as raised:
        pantk.evaluate(tmp_path / "a.ome.tif", volume, measure="distances")
    assert "spacing=" in str(raised.value)
    truth = pantk.open_labels(tmp_path / "a.ome.tif", spacing=(5, 2, 2))
    assert pantk.evaluate(truth, volume, measure="distances").summary.nsd[0] == 1

    evaluator = pantk.Evaluator(measure="distances")
    evaluator.update(pantk.from_arrays([[1]], spacing=2), [[1]])
    evaluator.update([[1]], [[1]])
    with expect_finding("mixed_spacing"):
        evaluator.result()
    labels_4d = pantk.from_arrays(np.ones((2, 2, 2, 3), int), dims=("w", *DIMS))
    with pytest.raises(pantk.InputError, match="up to three axes"):
        pantk.evaluate(labels_4d, labels_4d, measure="distances")
    with pytest.raises(pantk.InputError, match=r"tolerance.*measure="):
        pantk.evaluate([[1]], [[1]], tolerance=1)
    with pytest.raises(pantk.InputError, match=r"tolerance.*-1"):
        pantk.evaluate([[1]], [[1]], measure="distances", tolerance=-1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.900292616, 0.164614818, 0.637035645, 0.966875146, 0.002813305]),
        ({"spacing": 1}, [0.900292616, 0.250331888, 1.0, 0.983782581, 0.002813305]),
        ({"components": True}, [0.868675816, 0.169679904, 0.638701807, 0.967171877, 0.007318063]),
    ],
)
def test_spine_distances_match_panoptica(real_data, options, expected):
    truth = pantk.open_labels(real_data / "spine/ref.nii.gz", encoding="instances", **options)
    summary = pantk.evaluate(truth, real_data / "spine/pred.nii.gz", measure="distances").summary
    assert [summary[name].item(0) for name in SCORE_NAMES] == pytest.approx(expected, abs=2e-9)
