"""PanNuke and CoNIC, compared with a per-mask implementation of their published rules."""

import json

import numpy as np
import pytest
from helpers import assert_same_counts, get_counts

import pantk
from pantk.analysis.resampling import Resampling
from pantk.cli import main

TISSUES = np.array(["Breast"] * 7 + ["Colon"] * 3 + ["Skin"] * 2)


def generate_nuclei(seed, class_count):
    """Return instance maps and class maps of 12 images per side. Truth image 4 is empty."""
    rng = np.random.default_rng(seed)
    coarse = rng.permutation(12 * 9).reshape(12, 3, 3) * (rng.random((12, 3, 3)) < 0.7)
    truth = coarse.repeat(5, 1).repeat(5, 2)
    pred = np.roll(truth, 1, axis=2) * (rng.random(truth.shape) < 0.9)
    truth[4] = 0
    truth_class = rng.integers(1, class_count + 1, 12 * 9)
    pred_class = np.where(
        rng.random(12 * 9) < 0.3, rng.integers(1, class_count + 1, 12 * 9), truth_class
    )
    return (truth, truth_class[truth] * (truth > 0)), (pred, pred_class[pred] * (pred > 0))


def as_pannuke(instances, classes):
    channels = [instances * (classes == class_id) for class_id in range(1, 6)]
    return np.stack([*channels, instances == 0], axis=-1).astype(float)


def count_matches(truth, pred):
    truth_masks, pred_masks = (
        [side == id_ for id_ in np.unique(side[side > 0])] for side in (truth, pred)
    )
    ious = [
        iou for a in truth_masks for b in pred_masks if (iou := (a & b).sum() / (a | b).sum()) > 0.5
    ]
    return np.array(
        [len(ious), len(pred_masks) - len(ious), len(truth_masks) - len(ious), sum(ious)]
    )


def compute_reference_pq(truth, pred):
    tp, fp, fn, iou = count_matches(truth, pred)
    return iou / (tp + fp / 2 + fn / 2) if truth.any() else np.nan


def compute_tissue_mean(values, tissues):
    is_valid = ~np.isnan(values)
    return np.mean(
        [values[is_valid & (tissues == tissue)].mean() for tissue in set(tissues[is_valid])]
    )


@pytest.fixture
def fold_scores(tmp_path):
    sides = generate_nuclei(0, 5)
    truth, pred = (as_pannuke(*side) for side in sides)
    for name, masks in (("truth", truth), ("pred", pred)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "masks.npy", masks)
    np.save(tmp_path / "truth/types.npy", TISSUES)
    by_class = np.array(
        [
            [compute_reference_pq(t[..., class_id], p[..., class_id]) for class_id in range(5)]
            for t, p in zip(truth, pred, strict=True)
        ]
    )
    by_image = np.ma.masked_invalid(by_class).mean(axis=1).filled(np.nan)
    return (
        by_class,
        by_image,
        np.array(list(map(compute_reference_pq, sides[0][0], sides[1][0], strict=True))),
    )


def evaluate_fold(directory, **rules):
    sides = (pantk.open_labels(directory / name, encoding="pannuke") for name in ("truth", "pred"))
    return pantk.evaluate(*sides, **rules)


def test_pannuke_scores_match_reference(fold_scores, tmp_path):
    by_class, by_image, class_agnostic = fold_scores
    result = evaluate_fold(tmp_path)
    assert result.pq == pytest.approx(compute_tissue_mean(by_image, TISSUES))
    assert result.pq != pytest.approx(np.nanmean(by_image), abs=1e-3)
    assert result.class_agnostic_pq == pytest.approx(compute_tissue_mean(class_agnostic, TISSUES))
    np.testing.assert_allclose(result.per_class.pq, np.nanmean(by_class, axis=0))
    np.testing.assert_allclose(result.per_image.pq, by_image)
    assert result.by("tissue").pq.sel(tissue="Colon")[0] == pytest.approx(by_image[7:10].mean())
    assert result.by("size", edges=[1000]).pq[0, 0] == pytest.approx(result.pq)
    assert result.losses.sel(group="all").sum() == pytest.approx(1 - result.pq)
    assert result.worst(None).cost.sum() == pytest.approx(1 - result.pq)
    assert "as means over 3 tissues" in repr(result)
    result.save(tmp_path / "run.zarr")
    assert pantk.open_result(tmp_path / "run.zarr").pq == result.pq
    assert result.rescore(protocol="default").pq == evaluate_fold(tmp_path, protocol="default").pq
    with pytest.raises(pantk.InputError, match='protocol="default"'):
        result.rescore(average="dataset")


def test_bootstrap_averages_over_tissues(fold_scores, tmp_path, monkeypatch):
    weights = np.array([2, 0, 1, 3, 1, 0, 0, 1, 0, 2, 0, 0])
    monkeypatch.setattr(Resampling, "iter_weights", lambda *_: [np.tile(weights[:, None], 2) * 1.0])
    sampled_indices = np.repeat(np.arange(12), weights)
    bounds = evaluate_fold(tmp_path).bootstrap(2).pq.sel(group="all").values
    assert np.isclose(
        bounds[[0, 2]],
        compute_tissue_mean(fold_scores[1][sampled_indices], TISSUES[sampled_indices]),
    ).any()


def test_images_have_equal_weight_without_tissues(fold_scores, tmp_path):
    evaluator = pantk.Evaluator(encoding="pannuke")
    truth, pred = (np.load(tmp_path / name / "masks.npy") for name in ("truth", "pred"))
    evaluator.update(truth[0], pred[0, ..., :5])
    evaluator.update(truth[1:], pred[1:])
    assert evaluator.result().pq == pytest.approx(np.nanmean(fold_scores[1]))
    assert "no tissues given" in repr(evaluator.result())


def test_cli_reports_pannuke_mpq_and_bpq(fold_scores, tmp_path, capsys):
    arguments = ["eval", f"--gt={tmp_path}/truth", f"--pred={tmp_path}/pred", "--encoding=pannuke"]
    assert main(arguments) == 0
    mpq, bpq = (100 * compute_tissue_mean(values, TISSUES) for values in fold_scores[1:])
    assert f"mPQ {mpq:.1f}, bPQ {bpq:.1f}" in capsys.readouterr().out
    assert main([*arguments, "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert (100 * output["All"]["pq"], 100 * output["bpq"]) == pytest.approx((mpq, bpq))


def test_tissues_are_read_from_published_fold_layout(fold_scores, tmp_path):
    for name in ("fold1", "fold2"):
        for subdirectory, file_name in (("masks", "masks.npy"), ("images", "types.npy")):
            (tmp_path / subdirectory / name).mkdir(parents=True)
            (tmp_path / subdirectory / name / file_name).write_bytes(
                (tmp_path / "truth" / file_name).read_bytes()
            )
    folds = pantk.open_labels(tmp_path / "masks", encoding="pannuke")
    assert folds.tissue.values.tolist() == TISSUES.tolist() * 2
    assert "sequence" not in folds.coords
    np.save(tmp_path / "truth/types.npy", TISSUES[1:])
    with pytest.raises(pantk.InputError, match=r"types\.npy.*11 tissues"):
        evaluate_fold(tmp_path)


def test_pannuke_ignores_classes_absent_from_truth():
    truth, pred = (np.array([[row]]) for row in ([1, 1, 0, 0], [1, 1, 0, 2]))
    sides = [
        pantk.from_arrays(as_pannuke(labels, labels), encoding="pannuke")
        for labels in (truth, pred)
    ]
    assert pantk.evaluate(*sides).pq == 1
    assert pantk.evaluate(*sides).class_agnostic_pq == 2 / 3
    assert pantk.evaluate(*sides, protocol="default", average="image").pq == 0.5


def test_overlapping_channels_resolve_to_last_class(tmp_path):
    masks = np.zeros((1, 1, 4, 6))
    masks[0, 0, :3, 0], masks[0, 0, 2:, 3] = 1, 1
    truth = pantk.from_arrays(masks, encoding="pannuke")
    pantk.to_zarr(truth, tmp_path / "truth.zarr")
    for side in (truth, truth.compute(), tmp_path / "truth.zarr"):
        with pytest.warns(pantk.DataWarning):
            result = pantk.evaluate(side, truth)
        assert result.segments.area.tolist() == [2] * 4
        findings = {(finding.code, finding.side): finding for finding in result.findings}
        assert findings["channels_overlap", "truth"].details["pixels"] == 1


def test_conic_counts_match_reference(tmp_path):
    sides = generate_nuclei(1, 6)
    sides[1][1][0, :2], sides[1][0][1, :2] = 0, 0  # an instance with no class, and the reverse
    for name, side in zip(("labels", "pred"), sides, strict=True):
        np.save(tmp_path / f"{name}.npy", np.stack(side, axis=-1).astype(np.uint16))
    np.save(tmp_path / "images.npy", np.zeros((12, 15, 15, 3), np.uint8))
    expected = {
        class_id: sum(
            map(
                count_matches,
                *(instances * (classes == class_id) for instances, classes in sides),
                strict=True,
            )
        )
        for class_id in range(1, 7)
    }
    truth = pantk.open_labels(tmp_path, encoding="conic")
    result = pantk.evaluate(truth, pantk.open_labels(tmp_path / "pred.npy", encoding="conic"))
    assert_same_counts(result, expected)
    assert result.per_class.name.values[[0, 5]].tolist() == ["neutrophil", "connective"]
    # A prediction that specifies no encoding inherits the truth's.
    assert_same_counts(pantk.evaluate(truth, tmp_path / "pred.npy"), expected)
    pred = pantk.from_arrays(sides[0][0], semantic=sides[0][1], like=truth)
    assert sum(row[1] + row[2] for row in get_counts(pantk.evaluate(truth, pred)).values()) == 0


def test_invalid_channel_count_or_class_raises():
    with pytest.raises(pantk.InputError, match="6 channels"):
        pantk.from_arrays(np.zeros((2, 8, 8, 2)), encoding="pannuke")
    swapped = pantk.from_arrays(np.array([[[1, 9]]]), encoding="conic")
    with pytest.raises(pantk.InputError, match='encoding="conic" cannot hold'):
        pantk.evaluate(swapped, swapped)
