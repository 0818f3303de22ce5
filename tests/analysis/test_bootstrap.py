"""Confidence intervals: agreement with a reference implementation, and coverage."""

from statistics import NormalDist

import numpy as np
import pytest
import xarray as xr

import pantk
from pantk.analysis import bootstrap

CATEGORIES = [{"id": 1, "isthing": 1}, {"id": 2, "isthing": 0}]
SEGMENTS = [{"id": id_, "category_id": 1 if id_ < 4 else 2} for id_ in (1, 2, 3, 4)]


def evaluate_lengths(lengths, **rules):
    """Evaluate 3 things and 1 stuff segment per image, with `lengths` of 10 pixels predicted."""
    ids = np.arange(1, 5)[:, None]
    maps = np.broadcast_to(ids, (len(lengths), 4, 10)), ids * (np.arange(10) < lengths[..., None])
    truth, pred = (
        pantk.from_arrays(
            list(side_maps), segments=[SEGMENTS] * len(lengths), categories=CATEGORIES
        )
        for side_maps in maps
    )
    return pantk.evaluate(truth, pred, **rules)


def compute_reference_scores(lengths, average="dataset", metric="pq"):
    """Return a (pq sq rq, all things stuff) array. An unmatched segment is one FN and one FP."""
    if average == "image":
        return np.mean(
            [compute_reference_scores(image[None], metric=metric) for image in lengths], axis=0
        )
    class_scores = []
    for iou, threshold in (
        (lengths[:, :3] / 10, 0.5),
        (lengths[:, 3] / 10, 0.5 * (metric == "pq")),
    ):
        matches = iou[iou > threshold]
        iou_sum = matches.sum()
        class_scores.append(
            [iou_sum / iou.size, iou_sum / max(len(matches), 1), len(matches) / iou.size]
        )
    return np.array([np.mean(class_scores, axis=0), *class_scores]).T


def sample_lengths(rng, image_count):
    """Lengths correlate within an image, so resampling segments would underestimate variance."""
    return np.clip(
        rng.integers(4, 10, (image_count, 1)) + rng.integers(-1, 2, (image_count, 4)), 1, 10
    )


def stack_bounds(intervals):
    return np.stack([intervals[score].values for score in ("pq", "sq", "rq")])


@pytest.mark.parametrize("rules", [{}, {"average": "image"}, {"metric": "pq_dagger"}], ids=str)
def test_intervals_match_reference_implementation(rules):
    lengths, other_lengths = (sample_lengths(np.random.default_rng(seed), 15) for seed in (0, 1))
    rng = np.random.default_rng(5)
    resamples = [rng.integers(15, size=15) for _ in range(70)]
    samples_a, samples_b = (
        np.array(
            [
                compute_reference_scores(model_lengths[image_indices], **rules)
                for image_indices in resamples
            ]
        )
        for model_lengths in (lengths, other_lengths)
    )

    def compute_expected_bounds(samples, estimate, is_group_score=True):
        tail = NormalDist().cdf(-1.345030 * (15 / 14) ** 0.5)  # t at 0.9, 14 degrees of freedom
        low, high = np.quantile(samples, [tail, 1 - tail], axis=0)
        if is_group_score and "average" not in rules:
            shift = samples.mean(axis=0) - estimate
            shift[abs(shift) <= 2 * samples.std(axis=0, ddof=1) / 70**0.5] = 0
            low = np.minimum(low - shift, low - 2 * shift)
            high = np.maximum(high - shift, high - 2 * shift).clip(max=1)
        return np.stack([low, estimate, high], axis=-1)

    result, options = evaluate_lengths(lengths, **rules), {"resamples": 70, "seed": 5, "level": 0.8}
    intervals, estimate = result.bootstrap(**options), compute_reference_scores(lengths, **rules)
    np.testing.assert_allclose(
        stack_bounds(intervals), compute_expected_bounds(samples_a, estimate), atol=1e-6
    )
    np.testing.assert_allclose(
        intervals.class_sq, compute_expected_bounds(samples_a, estimate, False)[1, 1:], atol=1e-6
    )

    comparison = pantk.compare(
        {"a": result, "b": evaluate_lengths(other_lengths, **rules)}, **options
    )
    np.testing.assert_allclose(
        stack_bounds(comparison.differences.sel(model="b")),
        compute_expected_bounds(
            samples_b - samples_a, compute_reference_scores(other_lengths, **rules) - estimate
        ),
        atol=1e-6,
    )


def test_interval_coverage_matches_confidence_level():
    trial_count, image_count = 300, 100
    rng = np.random.default_rng(0)
    lengths = sample_lengths(rng, trial_count * image_count)
    improved_lengths = np.minimum(lengths + rng.integers(0, 2, lengths.shape), 10)
    pixels = np.add.outer(np.arange(4, 10), [-1, 0, 1]).ravel()  # equally likely

    def compute_population_pq(pixels):
        return np.mean(pixels / 10 * (pixels > 5))

    true_pq = compute_population_pq(pixels)
    true_gain = (compute_population_pq(np.minimum(pixels + 1, 10)) - true_pq) / 2
    old, new, is_covered = evaluate_lengths(lengths), evaluate_lengths(improved_lengths), []
    for seed, ids in enumerate(
        np.arange(trial_count * image_count).reshape(trial_count, image_count)
    ):
        pair = {"old": old.sel(image=ids), "new": new.sel(image=ids)}
        low, _, high = pair["old"].bootstrap(400, seed=seed).pq.values[0]
        gain_low, _, gain_high = pantk.compare(
            pair, resamples=400, seed=seed
        ).differences.pq.values[0, 0]
        is_covered.append([low <= true_pq <= high, gain_low <= true_gain <= gain_high])
    # The standard error of a proportion of 0.95 in 300 trials is 0.013.
    assert np.mean(is_covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_intervals_depend_on_seed_but_not_on_image_order_or_batch_size(monkeypatch):
    result = evaluate_lengths(sample_lengths(np.random.default_rng(0), 12))
    intervals = result.bootstrap(100)
    assert not intervals.pq.equals(result.bootstrap(100, seed=1).pq)
    xr.testing.assert_allclose(result.sel(image=range(11, -1, -1)).bootstrap(100), intervals)
    monkeypatch.setattr(bootstrap, "BATCH_CELLS", 40)
    xr.testing.assert_allclose(result.bootstrap(100), intervals)


def test_fewer_than_ten_images_warn_and_one_image_gives_nan_bounds():
    lengths = sample_lengths(np.random.default_rng(0), 10)
    evaluate_lengths(lengths).bootstrap(50)  # a warning would be an error
    with pytest.warns(pantk.DataWarning, match="only 9 images"):
        assert evaluate_lengths(lengths[:9]).bootstrap(50).pq.notnull().all()
    with pytest.warns(pantk.DataWarning, match="One image.*no interval"):
        intervals = evaluate_lengths(lengths[:1]).bootstrap(50)
    assert intervals.pq.notnull().values.tolist() == [[False, True, False]] * 3


@pytest.mark.parametrize("average", ["dataset", "image"])
def test_rare_classes_are_flagged_and_skipped_in_resamples_without_them(average):
    # The segment count of each class in each image.
    counts = {"ten": [1] * 10, "nine": [1] * 9, "four images": [5] * 4, "one": [1], "none": []}
    segments = [[] for _ in range(10)]
    for category, per_image in enumerate(counts.values()):
        for image, count in enumerate(per_image):
            for _ in range(count):
                segments[image].append({"id": len(segments[image]) + 1, "category_id": category})
    maps = [np.arange(len(image_segments) + 1)[None] for image_segments in segments]
    truth = pantk.from_arrays(maps, segments=segments, categories=list(counts))
    intervals = pantk.evaluate(truth, truth, average=average).bootstrap(200)
    assert intervals.few.values.tolist() == [False, True, True, True, True]
    # A resample that lacks a class does not count as 0 for it, nor in the mean.
    np.testing.assert_equal(
        intervals.class_pq.values, [[1, 1, 1]] * 3 + [[np.nan, 1, np.nan], [np.nan] * 3]
    )
    np.testing.assert_equal(intervals.pq.values, [[1, 1, 1], [np.nan] * 3, [np.nan] * 3])


def test_many_rare_classes_give_nan_bounds_except_for_paired_differences():
    # Class 0 is always matched. Each image also has a unique class, which is missed.
    segment_lists = [
        [{"id": 1, "category_id": 0}, {"id": 2, "category_id": n}] for n in range(1, 21)
    ]
    truth = pantk.from_arrays(
        [np.array([[1, 2]])] * 20, segments=segment_lists, categories=range(21)
    )
    pred = pantk.from_arrays(
        [np.array([[1, 0]])] * 20, segments=[segments[:1] for segments in segment_lists], like=truth
    )
    result = pantk.evaluate(truth, pred)
    with pytest.warns(pantk.DataWarning, match="20 of 21 classes") as caught:
        intervals = result.bootstrap(200, scores=["pq", "miou", "aacc"])
    assert caught[0].filename == __file__ and intervals.notes == str(caught[0].message)
    np.testing.assert_allclose(intervals.pq[0], [np.nan, 1 / 21, np.nan])
    np.testing.assert_allclose(intervals.miou[0], [np.nan, 1 / 21, np.nan])
    assert intervals.aacc.values[0].tolist() == [0.5] * 3
    differences = pantk.compare({"a": result, "b": result}).differences
    assert differences.pq.values[0, 0].tolist() == [0, 0, 0]
    result.rescore(average="image").bootstrap(200)  # a mean over images has no such bias


def test_interval_coverage_holds_for_long_tailed_classes():
    """Class k of 133 has a frequency proportional to 1/k. Some segments get a random class."""
    trial_count, image_count, class_count = 60, 500, 133
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(1, class_count + 1)
    frequencies /= frequencies.sum()
    truth_classes = rng.choice(class_count, (trial_count * image_count, 1, 10), p=frequencies)
    uniform_samples, random_classes = (
        rng.random(truth_classes.shape),
        rng.integers(class_count, size=truth_classes.shape),
    )

    def compute_population_pq(error_rate):
        unchanged, reassigned = frequencies * (1 - error_rate), error_rate / class_count
        return np.mean(
            (unchanged + frequencies * reassigned) / ((frequencies + unchanged + reassigned) / 2)
        )

    def build_dataset(category):
        categories = [{"id": n + 1, "isthing": 1} for n in range(class_count)]
        options = {"divisor": 100, "categories": categories, "dims": ("image", "y", "x")}
        return pantk.from_arrays(100 * (category + 1) + np.arange(1, 11), **options)

    old, new = (
        pantk.evaluate(
            build_dataset(truth_classes),
            build_dataset(np.where(uniform_samples < error_rate, random_classes, truth_classes)),
        )
        for error_rate in (0.15, 0.1)
    )
    is_covered = []
    for seed, ids in enumerate(
        np.arange(trial_count * image_count).reshape(trial_count, image_count)
    ):
        pair = {"old": old.sel(image=ids), "new": new.sel(image=ids)}
        low, _, high = pair["old"].bootstrap(200, seed=seed).pq.values[0]
        gain_low, _, gain_high = pantk.compare(
            pair, resamples=200, seed=seed
        ).differences.pq.values[0, 0]
        gain = compute_population_pq(0.1) - compute_population_pq(0.15)
        is_covered.append(
            [low <= compute_population_pq(0.15) <= high, gain_low <= gain <= gain_high]
        )
    assert (np.mean(is_covered, axis=0) > 0.88).all()


@pytest.mark.parametrize(
    "option", [{"resamples": 1}, {"resamples": 2.5}, {"level": 95}, {"seed": -1}], ids=str
)
def test_invalid_bootstrap_option_raises(option):
    with pytest.raises(pantk.InputError, match=next(iter(option))):
        pantk.evaluate([[1]], [[1]]).bootstrap(**option)
