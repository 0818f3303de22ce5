"""Options that `evaluate`, `Evaluator` and the command line share."""

import json

import numpy as np
import pytest
from PIL import Image

import pantk
from pantk.cli import main

CATEGORIES = [{"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}]
TRUTH = [[1001, 1001, 2000, 2000]]


def build_scored_pair():
    """One match with score 0.9, and one false positive with score 0.3."""
    segments = [
        {"id": 1, "category_id": 1, "score": 0.9},
        {"id": 2, "category_id": 1, "score": 0.3},
    ]
    truth = pantk.from_arrays([[1001, 0]], divisor=1000, background=0, categories=CATEGORIES[:1])
    return truth, pantk.from_arrays([[1, 2]], segments=segments, like=truth)


@pytest.mark.parametrize(("min_score", "expected_pq"), [(0.2, 2 / 3), (0.5, 1)])
def test_min_score_applies_in_every_interface(tmp_path, capsys, min_score, expected_pq):
    truth, pred = build_scored_pair()
    assert pantk.evaluate(truth, pred, min_score=min_score).pq == pytest.approx(expected_pq)

    evaluator = pantk.Evaluator(min_score=min_score)
    evaluator.update(truth, pred)
    assert evaluator.result().pq == pytest.approx(expected_pq)

    pantk.to_zarr(truth, tmp_path / "truth.zarr")
    pantk.to_zarr(pred, tmp_path / "pred.zarr")
    inputs = ["--gt", f"{tmp_path}/truth.zarr", "--pred", f"{tmp_path}/pred.zarr"]
    assert main(["eval", *inputs, "--min-score", str(min_score), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["All"]["pq"] == pytest.approx(expected_pq)


@pytest.mark.parametrize(
    ("pred", "options", "expected_pq"),
    [
        (TRUTH, {"divisor": 1000}, 1),
        ([[101, 101, 200, 200]], {"truth_divisor": 1000, "pred_divisor": 100}, 1),
        ([[1, 1, 1000, 1000]], {"divisor": 1000, "category_map": "position"}, 1),
        ([[1001, 1001, 2001, 2002]], {"divisor": 1000}, 1),
        ([[1001, 1001, 2001, 2002]], {"divisor": 1000, "fuse_stuff": False}, 0.5),
        ([[1, 1, 2, 2]], {"truth_divisor": 1000, "pred_encoding": "semantic"}, 1),
    ],
)
def test_evaluate_applies_read_options_to_their_sides(pred, options, expected_pq):
    assert pantk.evaluate(TRUTH, pred, categories=CATEGORIES, **options).pq == expected_pq


def test_evaluate_splits_components():
    truth, pred = [[1, 0, 1]], [[1, 0, 0]]
    assert pantk.evaluate(truth, pred, components=True).pq == pytest.approx(2 / 3)
    assert pantk.evaluate(truth, pred, components=False).pq == 0


@pytest.mark.parametrize(("name", "advice"), [("encodng", ""), ("segments", "truth_segments=")])
def test_unknown_keyword_raises_type_error(name, advice):
    with pytest.raises(TypeError, match=f"{name}.*{advice}"):
        pantk.evaluate([[1]], [[1]], **{name: 1})


def test_like_passes_on_encoding_unless_prediction_states_one():
    truth = pantk.from_arrays(TRUTH, divisor=1000, categories=CATEGORIES)
    assert pantk.evaluate(truth, pantk.from_arrays([[1007, 1007, 2000, 2000]], like=truth)).pq == 1
    pred = pantk.from_arrays([[107, 107, 200, 200]], like=truth, divisor=100)
    assert pantk.evaluate(truth, pred).pq == 1


def test_cli_prints_flags_of_advised_options(tmp_path, capsys):
    Image.fromarray(np.uint8([[1, 0, 1]])).save(tmp_path / "a.png")
    assert main(["eval", "--gt", f"{tmp_path}/a.png", "--pred", f"{tmp_path}/a.png"]) == 1
    assert "--components" in capsys.readouterr().err


def test_one_problem_in_many_images_is_one_message():
    with pytest.raises(pantk.InputError) as raised:
        pantk.evaluate([[[1, 1]]] * 87, [[[1, 1, 1]]] * 87)
    assert len(raised.value.findings) == 87
    assert str(raised.value).count("1 × 3") == 1
    assert "86 more images" in str(raised.value)
