"""Causes, losses, the worst images and confusion."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import pantk

CATEGORIES = [
    {"id": 1, "name": "car", "isthing": 1},
    {"id": 2, "name": "bus", "isthing": 1},
    {"id": 3, "name": "road", "isthing": 0},
]
CAUSES = ["outline", "wrong_class", "merged", "split", "near_miss", "missed", "spurious"]
CATEGORY_BY_LETTER = {"a": 1, "b": 1, "c": 1, "A": 1, "x": 2, "y": 2, "r": 3, "s": 3}


def build_dataset(*rows, categories=CATEGORIES):
    """Build one-row images: a, b, c are cars, A a car crowd, x, y buses, r, s road, "." void."""
    maps = [np.array([[0 if letter == "." else ord(letter) for letter in row]]) for row in rows]
    segments = [
        [
            {
                "id": ord(letter),
                "category_id": CATEGORY_BY_LETTER[letter],
                "iscrowd": int(letter.isupper()),
            }
            for letter in sorted(set(row) - {"."})
        ]
        for row in rows
    ]
    ids = list(range(1, len(rows) + 1))
    return pantk.from_arrays(maps, segments=segments, categories=categories, image_ids=ids)


def get_causes(result):
    """Return {letter: cause} for the truth segments and for the predicted segments."""
    segments = result.segments.dropna(subset="cause")
    return tuple(
        {chr(row.id): row.cause for row in segments[segments.side == side].itertuples()}
        for side in ("truth", "pred")
    )


def get_nonzero_losses(losses):
    return {cause: loss for cause, loss in losses.to_series().items() if loss}


@pytest.mark.parametrize(
    ("truth", "pred", "car_losses"),
    [
        ("aaaa", "aaa.", {"outline": 1 / 4}),
        ("aaaa", "xxxx", {"wrong_class": 1}),
        ("aabb", "aaaa", {"merged": 1}),
        ("aaaa", "aabb", {"split": 1}),
        ("aaaa", "aa..", {"near_miss": 1}),
        ("aaaa", "....", {"missed": 1}),
        ("rrrr", "rrra", {"spurious": 1}),
        # One match at IoU 3/4 and one FN: the weight is 3/2.
        ("aaab", "aaaa", {"outline": 1 / 6, "merged": 1 / 3}),
        ("aaaa", "aaab", {"outline": 1 / 6, "split": 1 / 3}),
        # Each limit is strict: IoU 0.1, exactly half of b, and IoU 0.5 with a bus.
        ("a" * 10, "a" + "." * 9, {"missed": 1 / 2, "spurious": 1 / 2}),
        ("a" * 9, "a" + "." * 8, {"near_miss": 1}),
        ("abb", "aa.", {"near_miss": 1}),
        ("aaaa", "xx..", {"missed": 1}),
        # Truths of two classes are not merged, and neither is a crowd.
        ("aaxx", "aaaa", {"near_miss": 1}),
        ("aaAA", "aaaa", {"near_miss": 1}),
    ],
)
def test_class_losses_match_worked_examples(truth, pred, car_losses):
    result = pantk.evaluate(build_dataset(truth), build_dataset(pred))
    assert get_nonzero_losses(result.class_losses.sel(category=1)) == pytest.approx(car_losses)
    columns = result.per_class.to_dataframe().loc[1]
    assert [columns[f"loss_{cause}"] for cause in CAUSES] == pytest.approx(
        [car_losses.get(cause, 0) for cause in CAUSES]
    )


def test_first_applicable_cause_takes_precedence():
    # The truth car is predicted mostly as a bus, and contains two small predicted cars.
    result = pantk.evaluate(build_dataset("aaaaa"), build_dataset("xxxab"))
    assert get_causes(result) == (
        {"a": "wrong_class"},
        {"x": "wrong_class", "a": "split", "b": "split"},
    )
    # Predicted a covers truths a and b, while truth c is split and barely touches it.
    result = pantk.evaluate(build_dataset("aabbccccc"), build_dataset("aaaaabbcc"))
    assert get_causes(result) == (
        {"a": "merged", "b": "merged", "c": "split"},
        {"a": "merged", "b": "split", "c": "split"},
    )


def test_crowds_and_ignored_predictions_have_no_cause():
    result = pantk.evaluate(build_dataset("AAbb.."), build_dataset("aabbcc"))
    assert get_causes(result) == ({"b": "outline"}, {"b": "outline"})
    assert list(result.segments.cause.cat.categories) == CAUSES == list(result.losses.cause.values)


def test_wrong_class_depends_on_protocol_and_threshold():
    result = pantk.evaluate(build_dataset("aaaa"), build_dataset("xx.."))
    for rescored in (result.rescore(protocol="stardist"), result.rescore(threshold=0.4)):
        assert get_causes(rescored) == ({"a": "wrong_class"}, {"x": "wrong_class"})


def test_pq_dagger_stuff_loss_is_outline_or_missed():
    truth, pred = build_dataset("rrrr", "rrrr", "aaaa"), build_dataset("r...", "xxxx", "rrrr")
    result = pantk.evaluate(truth, pred, metric="pq_dagger")
    road = result.class_losses.sel(category=3)
    assert get_nonzero_losses(road) == pytest.approx({"outline": 3 / 8, "missed": 1 / 2})


def test_high_mask_iou_with_low_boundary_iou_is_near_miss():
    truth, pred = np.zeros((2, 100, 100), int)
    truth[20:80, 20:80], pred[24:76, 24:76] = 1, 1  # bands 3 wide, which do not overlap
    result = pantk.evaluate(truth, pred, boundary=0.02)
    assert get_nonzero_losses(result.losses.sel(group="all")) == {"near_miss": 1}


def test_group_losses_use_same_average_as_pq():
    truth, pred = (
        build_dataset("aaaarr", "aaaa..", "aaaa.."),
        build_dataset("aaa...", "aaaa..", "......"),
    )
    pooled = pantk.evaluate(truth, pred)  # car: weight 5/2; road: all missed
    assert get_nonzero_losses(pooled.losses.sel(group="all")) == pytest.approx(
        {"outline": 0.1 / 2, "missed": (0.2 + 1) / 2}
    )
    by_image = pooled.rescore(average="image")
    assert get_nonzero_losses(by_image.losses.sel(group="all")) == pytest.approx(
        {"outline": 1 / 8 / 3, "missed": (1 / 2 + 1) / 3}
    )
    assert pooled.worst().cost.to_dict() == pytest.approx({1: 0.55, 3: 0.1, 2: 0})
    assert by_image.worst().cost.to_dict() == pytest.approx({1: 5 / 24, 3: 1 / 3, 2: 0})
    assert list(pooled.worst().index) == [1, 3, 2]
    assert list(by_image.worst(2).index) == [3, 1]


def test_worst_ranks_images_by_cost_within_category():
    result = pantk.evaluate(
        build_dataset("aaaarr", "aaaa..", "rrrrrr"), build_dataset("aaa...", "......", "rrrrrr")
    )
    worst = result.worst(category="car")
    assert list(worst.index) == [2, 1]  # the third has no car
    assert worst.cost.tolist() == pytest.approx([1 / 3, 1 / 6])
    assert worst[["pq", "tp", "fp", "fn"]].values.tolist() == [[0, 0, 0, 1], [0.75, 1, 0, 0]]
    assert worst.main_cause.tolist() == ["missed", "outline"]
    assert result.worst().main_cause.isna().to_dict() == {1: False, 2: False, 3: True}
    assert result.worst(category="bus").empty
    with pytest.raises(pantk.InputError, match="category="):
        result.worst("car")


def generate_rows(seed, image_count=60):
    rng = np.random.default_rng(seed)

    def generate_row(letters):
        return "".join(
            letter * rng.integers(1, 8) for letter in rng.choice(list(letters), 14).tolist()
        )[:14]

    return [generate_row("aabbcxr.A") for _ in range(image_count)], [
        generate_row("aabbcxr.") for _ in range(image_count)
    ]


def compute_reference_causes(truth, pred):
    """Yield (side, letter, cause, loss, weight) for one image, computed on sets of pixels."""
    truth_pixels, pred_pixels = (
        {
            letter: {position for position, value in enumerate(row) if letter == value}
            for letter in row
        }
        for row in (truth, pred)
    )
    void, crowd = truth_pixels.pop(".", set()), truth_pixels.pop("A", set())
    pred_pixels.pop(".", None)

    def compute_iou(truth_letter, pred_letter):
        truth_set, pred_set = truth_pixels[truth_letter], pred_pixels[pred_letter]
        return len(truth_set & pred_set) / len(truth_set | (pred_set - void))

    def is_same_class(letter, other_letter):
        return CATEGORY_BY_LETTER[letter] == CATEGORY_BY_LETTER[other_letter]

    def find_parts(parent_pixels, parent_letter, candidates):
        parts = [
            letter
            for letter, pixels in candidates.items()
            if 2 * len(pixels & parent_pixels) > len(pixels)
            and is_same_class(letter, parent_letter)
        ]
        return parts if len(parts) > 1 else []

    merges = [(t, p) for p in pred_pixels for t in find_parts(pred_pixels[p], p, truth_pixels)]
    splits = [(t, p) for t in truth_pixels for p in find_parts(truth_pixels[t], t, pred_pixels)]
    for index, (side, segments) in enumerate([("truth", truth_pixels), ("pred", pred_pixels)]):
        for letter, pixels in segments.items():
            pairs = [(t, p) for t in truth_pixels for p in pred_pixels if (t, p)[index] == letter]
            best_iou = max(
                (compute_iou(*pair) for pair in pairs if is_same_class(*pair)), default=0
            )
            ignored_pixels = void | (crowd if CATEGORY_BY_LETTER[letter] == 1 else set())
            if best_iou > 0.5:
                yield side, letter, "outline", (1 - best_iou) / 2, 1 / 2  # half for each side
            elif side == "truth" or 2 * len(pixels & ignored_pixels) <= len(pixels):
                is_applicable = {
                    "wrong_class": any(compute_iou(*pair) > 0.5 for pair in pairs),
                    "merged": any(pair in merges for pair in pairs),
                    "split": any(pair in splits for pair in pairs),
                    "near_miss": best_iou > 0.1,
                    ("missed", "spurious")[index]: True,
                }
                cause = next(cause for cause in is_applicable if is_applicable[cause])
                yield side, letter, cause, 1 / 2, 1 / 2


@pytest.mark.parametrize("seed", range(3))
def test_causes_and_losses_match_reference_implementation(seed):
    truth, pred = generate_rows(seed, 150)
    expected, losses, weights = {}, defaultdict(Counter), Counter()
    for image, rows in enumerate(zip(truth, pred, strict=True), 1):
        for side_name, letter, cause, loss, weight in compute_reference_causes(*rows):
            expected[image, side_name, ord(letter)] = cause
            losses[CATEGORY_BY_LETTER[letter]][cause] += loss
            weights[CATEGORY_BY_LETTER[letter]] += weight
    assert set(expected.values()) == set(CAUSES)

    result = pantk.evaluate(build_dataset(*truth), build_dataset(*pred))
    actual = result.segments.set_index(["image", "side", "id"]).cause.dropna()
    assert actual.to_dict() == expected
    expected_losses = np.array(
        [[losses[id_][cause] / weights[id_] for cause in CAUSES] for id_ in (1, 2, 3)]
    )
    np.testing.assert_allclose(result.class_losses, expected_losses)
    np.testing.assert_allclose(
        result.losses, [expected_losses.mean(0), expected_losses[:2].mean(0), expected_losses[2]]
    )


@pytest.mark.parametrize("average", ["dataset", "image"])
@pytest.mark.parametrize(
    "rules",
    [{}, {"threshold": 0.1}, {"metric": "pq_dagger"}, {"boundary": 0.02},
     {"protocol": "stardist", "threshold": 0.25}, {"protocol": "panopticapi"}],
    ids=str,
)  # fmt: skip
def test_losses_sum_to_one_minus_pq_and_confusion_sums_to_counts(rules, average):
    truth, pred = generate_rows(7)
    full_result = pantk.evaluate(
        build_dataset(*truth), build_dataset(*pred), average=average, **rules
    )
    for result in (full_result, full_result.sel(category=["road", "car"], image=range(5, 40))):
        np.testing.assert_allclose(result.losses.sum("cause") + result.summary.pq, 1)
        np.testing.assert_allclose(result.class_losses.sum("cause") + result.per_class.pq, 1)
        assert result.worst(None).cost.sum() + result.pq == pytest.approx(1)
        car_pq = float(result.per_class.pq.sel(category=1))
        assert result.worst(None, category=1).cost.sum() + car_pq == pytest.approx(1)
        counts, matrix = result.rescore(metric="pq").per_class, result.confusion.values
        assert matrix.min() == 0
        np.testing.assert_array_equal(matrix[:-1].sum(axis=1), counts.tp + counts.fn)
        np.testing.assert_array_equal(matrix[:, :-1].sum(axis=0), counts.tp + counts.fp)


def test_losses_are_nan_without_segments():
    result = pantk.evaluate(build_dataset("aa"), build_dataset("aa")).sel(category="bus")
    assert result.losses.isnull().all() and result.class_losses.isnull().all()
    assert result.segments.empty and np.isnan(result.class_agnostic_pq)
    assert not result.confusion.any()


def test_confusion_and_class_agnostic_pq_match_worked_example():
    result = pantk.evaluate(build_dataset("aabbbbccxxrrrr"), build_dataset("aaxxx...bbrrry"))
    assert result.confusion.truth.values.tolist() == ["car", "bus", "road", "spurious"]
    assert result.confusion.pred.values.tolist() == ["car", "bus", "road", "missed"]
    assert result.confusion.values.tolist() == [
        [1, 1, 0, 1],
        [1, 0, 0, 0],
        [0, 0, 1, 0],
        [0, 1, 0, 0],
    ]
    assert result.class_agnostic_pq == pytest.approx((1 + 3 / 4 + 1 + 3 / 4) / 5)


def test_confusion_counts_each_segment_at_most_once():
    result = pantk.evaluate(build_dataset("aaaaa"), build_dataset("xxrrr"), threshold=0.25)
    assert result.confusion.sel(truth="car").values.tolist() == [0, 0, 1, 0]
    assert result.confusion.sel(truth="spurious").values.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    "names", [("missed", "spurious", "missed (1)"), ("car", "car", "car (1)")], ids=str
)
def test_confusion_labels_are_distinct(names):
    categories = [
        {**category, "name": name} for category, name in zip(CATEGORIES, names, strict=True)
    ]
    truth, pred = (build_dataset(row, categories=categories) for row in ("aaxxrr", "..xxrr"))
    confusion = pantk.evaluate(truth, pred).confusion
    assert confusion.indexes["truth"].is_unique and confusion.indexes["pred"].is_unique
    assert confusion.sel(pred="missed").values.tolist() == [1, 0, 0, 0]
