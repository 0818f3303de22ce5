"""An Evaluator keeps its images after an interrupt or a rejected batch; `concat` loses no data."""

import itertools
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import CATEGORIES, get_finding_codes, make_segment

import pantk

TRUTH, PRED = np.array([[1, 1], [1, 1]]), np.array([[1, 1], [1, 0]])
PACKAGE_DIRECTORY = str(Path(pantk.__file__).parent)


def run_with_interrupt(function, step):
    """Send SIGINT at the `step`-th line that pantk runs. Returns whether that line was reached."""
    line_indices, original_trace = itertools.count(), sys.gettrace()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
            return None
        if event == "line" and next(line_indices) == step:
            signal.raise_signal(signal.SIGINT)
        return trace

    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(original_trace)
    return False


def build_evaluator(image_count):
    evaluator = pantk.Evaluator()
    for _ in range(image_count):
        evaluator.update(TRUTH, PRED)
    return evaluator


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("image_count", "stride"), [(4, 5), (100, 401)])
def test_interrupted_result_keeps_every_image(image_count, stride):
    build_evaluator(image_count).result()  # no import or compilation is interrupted
    for step in itertools.count(0, stride):
        evaluator = build_evaluator(image_count)
        was_interrupted = run_with_interrupt(evaluator.result, step)
        assert evaluator.result().per_class.tp.item() == evaluator.seen == image_count
        if not was_interrupted:
            break
    assert step > 5 * stride


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupted_update_adds_the_whole_image_or_nothing():
    counts = set()
    for step in itertools.count():
        evaluator = build_evaluator(3)
        was_interrupted = run_with_interrupt(lambda e=evaluator: e.update(TRUTH, PRED), step)
        assert evaluator.result().per_class.tp.item() == evaluator.seen
        counts.add(evaluator.seen)
        if not was_interrupted:
            break
    assert counts == {3, 4}


@pytest.mark.parametrize("earlier_count", [0, 1, 3])
@pytest.mark.parametrize("side", ["truth_segments", "pred_segments"])
def test_update_rejects_segment_id_with_two_categories(side, earlier_count):
    evaluator = pantk.Evaluator(CATEGORIES)
    valid = {"truth_segments": [make_segment(1, 1)], "pred_segments": [make_segment(1, 1)]}
    for _ in range(earlier_count):
        evaluator.update(TRUTH, PRED, **valid)
    with pytest.raises(pantk.InputError) as raised:
        evaluator.update(TRUTH, PRED, **valid | {side: [make_segment(1, 1), make_segment(1, 3)]})
    assert get_finding_codes(raised.value) == ["conflicting_id"]
    evaluator.update(TRUTH, PRED, **valid)
    assert (evaluator.seen, evaluator.result().pq) == (earlier_count + 1, 0.75)


def open_truth(image_id, **options):
    return pantk.from_arrays([TRUTH], image_ids=[image_id], **options)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [({"void": 0}, "zero"), ({"sequence": "a"}, "sequence"), ({"categories": ["a"]}, "categories")],
)
def test_update_rejects_incompatible_batch(options, pattern):
    evaluator = pantk.Evaluator()
    evaluator.update(open_truth(1), [PRED])
    with pytest.raises(pantk.InputError, match=pattern):
        evaluator.update(open_truth(2, **options), [PRED])
    assert (evaluator.seen, evaluator.result().pq) == (1, 0.75)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"measure": "distances", "tolerance": 2}, r"'distances' differs.*tolerance"),
        ({}, "Only some .* 'distances'"),
        ({"measure": ["distances", "boxes"], "tolerance": 1}, "Only some .* 'boxes'"),
    ],
)
def test_concat_rejects_unequal_measurements(options, pattern):
    first = pantk.evaluate(open_truth(1), [PRED], measure="distances", tolerance=1)
    second = pantk.evaluate(open_truth(2), [PRED], **options)
    for results in ([first, second], [second, first]):
        with pytest.raises(pantk.InputError, match=pattern):
            pantk.concat(results)
    remeasured = [result.measure(["distances", "boxes"], tolerance=1) for result in (first, second)]
    assert pantk.concat(remeasured).per_image.nsd.values.tolist() == [1, 1]


def test_concat_rejects_conflicting_category_coordinates():
    truths = [open_truth(n).assign_coords(seen=("category", [n == 1])) for n in (1, 2)]
    with pytest.raises(pantk.InputError, match="category coordinate 'seen'"):
        pantk.concat([pantk.evaluate(truth, [PRED]) for truth in truths])


def test_concat_keeps_image_coordinates_that_only_some_results_have():
    truth_with_coords = open_truth(1).assign_coords(site=("image", ["north"]), dose=("image", [3]))
    joined = pantk.concat(
        [pantk.evaluate(truth, [PRED]) for truth in (truth_with_coords, open_truth(2))]
    )
    for name, expected in (("site", "north"), ("dose", 3)):
        assert joined.per_image[name].isnull().values.tolist() == [False, True]
        assert joined.by(name).tp.sel(group="all").to_series().to_dict() == {expected: 1}
