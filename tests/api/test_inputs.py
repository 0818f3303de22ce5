"""Every case of input_cases.py, through the readers and `evaluate`."""

from contextlib import nullcontext

import pytest
from input_cases import CASES, evaluate_datasets

import pantk


def evaluate_paths(truth_path, pred_path, cli_arguments):
    return pantk.evaluate(str(truth_path), str(pred_path))


@pytest.mark.parametrize(
    ("case", "evaluate"),
    [
        pytest.param(case, evaluate, id=f"{case.name}-{evaluate.__name__}")
        for case in CASES
        for evaluate in (evaluate_datasets, evaluate_paths)
        if evaluate is evaluate_datasets or not case.cli_arguments
    ],
)
def test_evaluate_gives_expected_pq_and_diagnostic(tmp_path, case, evaluate):
    paths = case.write_files(tmp_path)
    if case.pq is None:
        with pytest.raises(pantk.InputError) as raised:
            evaluate(*paths, case.cli_arguments)
        case.diagnostic.assert_matches(raised.value)
        return
    with pytest.warns(pantk.DataWarning) if case.warns else nullcontext() as caught:
        result = evaluate(*paths, case.cli_arguments)
    assert result.pq == pytest.approx(case.pq)
    if case.diagnostic:
        case.diagnostic.assert_matches(result)
    elif case.is_coco:
        assert result.notes == []
    if case.warns:
        case.diagnostic.assert_printed(result, "\n".join(str(item.message) for item in caught))
