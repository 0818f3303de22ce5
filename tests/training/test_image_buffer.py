"""An Evaluator may buffer single images. Buffering must not change any observable behavior."""

import copy
import pickle

import numpy as np
import pytest

import pantk
from pantk.pipeline import buffer

pytestmark = pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
CATEGORIES = [{"id": n, "name": f"class {n}", "isthing": n < 3} for n in (1, 2, 3)]
EVALUATOR_OPTIONS = {
    "segments": {"categories": CATEGORIES},
    "segments, mapped": {"categories": CATEGORIES, "category_map": {1: 2, 2: None, 3: 3}},
    "segments, fused": {"categories": CATEGORIES, "fuse_stuff": True, "crowds": False},
    "segments, no categories": {},
    "instances": {"void": 4, "boundary": 0.1},
    "instances, measured": {"spacing": (2, 3), "measure": ["boxes", "distances"], "min_area": 7},
    "instances, split": {"components": True},
    "semantic": {"categories": CATEGORIES, "encoding": "semantic", "void": 0},
}


def generate_random_input(rng, with_segments):
    labels = rng.integers(4, size=(3, 3)).repeat(2, 0).repeat(3, 1)
    segments = [
        {"id": id_, "category_id": int(rng.integers(1, 4)), "iscrowd": int(rng.random() < 0.1)}
        for id_ in (1, 2, 3)
    ]
    match rng.integers(60):
        case 0:
            labels[0, 0] = 9
        case 1:
            labels = labels[1:]
        case 2:
            labels = labels + 0.5
        case 3:
            segments[0]["category_id"] = 77
        case 4:
            segments.append({"id": int(rng.choice([0, -1])), "category_id": 1})
        case 5:
            segments[1]["isthing"] = segments[1]["category_id"] == 3
        case 6:
            labels = np.asfortranarray(labels)
        case 7:
            labels = np.ma.masked_equal(labels, 1)
    return labels, segments if with_segments else None


def try_update(evaluator, *maps, **options):
    try:
        evaluator.update(*maps, **options)
    except pantk.InputError as error:
        return str(error)
    return evaluator.seen


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize("case", EVALUATOR_OPTIONS)
def test_buffering_preserves_errors_and_counts(case, with_ids, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_IMAGES", 5)
    rng = np.random.default_rng(0)
    buffered, unbuffered = (
        pantk.Evaluator(**EVALUATOR_OPTIONS[case]),
        pantk.Evaluator(**EVALUATOR_OPTIONS[case]),
    )
    buffered_count = error_count = 0
    for index in range(200):
        (truth, truth_segments), (pred, pred_segments) = (
            generate_random_input(rng, "segments" in case) for _ in "ab"
        )
        options = {"truth_segments": truth_segments, "pred_segments": pred_segments}
        options["image_ids"] = [index - (rng.random() < 0.03)] if with_ids else None
        outcome = try_update(buffered, truth, pred, **options)
        unbuffered = copy.copy(unbuffered)  # a copy has no image buffer
        assert outcome == try_update(unbuffered, truth, pred, **options)
        buffered_count += bool(buffered._stream._buffer)
        error_count += isinstance(outcome, str)
        truth[...] = 0  # the caller may reuse its arrays
    assert buffered_count > 50 and error_count > 5
    for evaluator in (pickle.loads(pickle.dumps(buffered)), buffered):
        actual, expected = evaluator.result(), unbuffered.result()
        assert actual.per_class.equals(expected.per_class)
        assert actual.segments.drop(columns="image").equals(expected.segments.drop(columns="image"))


def test_reset_discards_buffered_images():
    evaluator, ones = pantk.Evaluator(), np.ones((2, 2), int)
    for _ in range(4):
        evaluator.update(ones, 0 * ones)
    evaluator.reset()
    evaluator.update(ones, ones)
    assert (evaluator.seen, evaluator.result().pq) == (1, 1)
