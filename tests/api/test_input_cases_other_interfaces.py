"""Every case of input_cases.py, through the command line and `pantk.panoptic`."""

import json
import re
import warnings
from contextlib import nullcontext

import pytest
from input_cases import CASES, PQ, evaluate_datasets

import pantk
from pantk.cli import main


def get_api_outcome(truth_path, pred_path, cli_arguments):
    """Return the Result of the equivalent Python call, or the InputError that it raises."""
    try:
        with warnings.catch_warnings(action="ignore", category=pantk.DataWarning):
            return evaluate_datasets(truth_path, pred_path, cli_arguments)
    except pantk.InputError as error:
        return error


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_cli_prints_expected_pq_and_diagnostic(tmp_path, capsys, case):
    truth, pred = case.write_files(tmp_path)
    status = main(["eval", f"--gt={truth}", f"--pred={pred}", "--json", *case.cli_arguments])
    captured = capsys.readouterr()
    if case.diagnostic:
        assert re.search(case.diagnostic.pattern, captured.err)
        if case.diagnostic.code or case.diagnostic.images:
            outcome = get_api_outcome(truth, pred, case.cli_arguments)
            case.diagnostic.assert_printed(outcome, captured.err)
    if case.pq is None:
        assert (status, captured.out) == (1, "")
    else:
        assert json.loads(captured.out)["All"]["pq"] == pytest.approx(case.pq)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.is_coco], ids=lambda case: case.name
)
def test_panoptic_eval_gives_expected_pq_and_diagnostic(tmp_path, case):
    evaluation = pantk.panoptic.PanopticEval(*case.write_files(tmp_path))
    if case.name == "duplicate_predicted_image":  # panopticapi reads the last entry
        evaluation.evaluate()
        assert evaluation.stats[0] == pytest.approx(PQ)
        return
    if case.pq is None:
        with pytest.raises(pantk.InputError) as raised:
            evaluation.evaluate()
        case.diagnostic.assert_matches(raised.value)
        return
    with pytest.warns(pantk.DataWarning) if case.warns else nullcontext() as caught:
        evaluation.evaluate()
    # panopticapi uses only the last crowd, so the car on the first is an FP: (0 + 1) / 2.
    expected = 0.5 if case.name == "all_things_are_crowds" else case.pq
    assert evaluation.stats[0] == pytest.approx(expected)
    notes = evaluation.report()["notes"]
    if case.diagnostic:
        case.diagnostic.assert_matches(evaluation.result)
        case.diagnostic.assert_printed(evaluation.result, "\n".join(notes))
    if case.warns:
        warning_text = "\n".join(str(item.message) for item in caught)
        case.diagnostic.assert_printed(evaluation.result, warning_text)
