"""Every ambiguous case, through `evaluate`, an Evaluator, zarr, `check` and the CLI."""

import ast
import json
import re
from functools import partial
from pathlib import Path

import ambiguous_values  # noqa: F401 (registers its cases)
import numpy as np
import pytest
from ambiguous_cases import CASES
from input_cases import open_path

import pantk
from pantk.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
parametrize_cases = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: case.make_inputs.__name__
)


def open_source(source, **options):
    if not isinstance(source, Path):
        return pantk.from_arrays(source, **options)
    if source.suffix == ".zarr":
        return pantk.open_zarr(source)
    return open_path(source, **options)


def parse_option(advice):
    name, _, value = advice.partition("=")
    return {name: ast.literal_eval(value)}


def open_pair(sources, shared_options, target=None, option=None):
    truth_options, pred_options = (
        option if target in (side, "both") else {} for side in ("truth", "pred")
    )
    truth = open_source(sources[0], **shared_options, **truth_options)
    return truth, open_source(sources[1], like=truth, **shared_options, **pred_options)


def run_evaluate(sources, shared_options, target=None, option=None):
    evaluate_options = option if target == "evaluate" else {}
    return pantk.evaluate(
        *open_pair(sources, shared_options, target, option), **evaluate_options
    ).pq


def run_evaluator(sources, shared_options, target=None, option=None):
    evaluator = pantk.Evaluator(**(option if target == "evaluate" else {}))
    evaluator.update(*open_pair(sources, shared_options, target, option))
    return evaluator.result().pq


def run_zarr_round_trip(sources, shared_options, target=None, option=None, *, directory):
    stores = directory / "truth.zarr", directory / "pred.zarr"
    for dataset, store in zip(
        open_pair(sources, shared_options, target, option), stores, strict=True
    ):
        pantk.to_zarr(dataset.compute(), store, overwrite=True)
    return pantk.evaluate(*stores, **(option if target == "evaluate" else {})).pq


def assert_advice_resolves(case, message, compute_pq):
    """Each advised option must appear in `message`, and give its expected PQ."""
    for advice, (target, expected_pq) in case.advice.items():
        assert advice.rstrip("1") in message  # the message has "channel=" with no value
        actual_pq = compute_pq(target, parse_option(advice))
        assert actual_pq == pytest.approx(expected_pq, nan_ok=True), advice


def assert_rejected_until_resolved(case, compute_pq):
    with pytest.raises(pantk.InputError) as raised:
        compute_pq()
    case.diagnostic.assert_matches(raised.value)
    assert_advice_resolves(case, str(raised.value), compute_pq)


@parametrize_cases
@pytest.mark.parametrize("run", [run_evaluate, run_evaluator])
def test_ambiguous_input_raises_until_advised_option_is_passed(tmp_path, case, run):
    sources = case.make_inputs(tmp_path)
    assert_rejected_until_resolved(case, partial(run, sources, case.shared_options))


@parametrize_cases
def test_zarr_round_trip_preserves_assumptions(tmp_path, case):
    sources = case.make_inputs(tmp_path)
    assert_rejected_until_resolved(
        case, partial(run_zarr_round_trip, sources, case.shared_options, directory=tmp_path)
    )


@parametrize_cases
def test_check_reports_ambiguity_as_error(tmp_path, case):
    sources = case.make_inputs(tmp_path)
    try:
        truth, pred = open_pair(sources, case.shared_options)
        reports = pantk.check(truth), pantk.check(pred, like=truth)
    except pantk.InputError as error:
        case.diagnostic.assert_matches(error)
        return
    findings = [finding for report in reports for finding in report.findings]
    errors = list({str(item): item for item in findings if item.severity == "error"}.values())
    case.diagnostic.assert_findings(errors)
    messages = [message for report in reports for message in report.errors]
    assert re.search(case.diagnostic.pattern, "\n".join(messages), re.DOTALL)


def format_flags(options, prefix=""):
    for name, value in options.items():
        yield f"--{prefix}{name.replace('_', '-')}"
        if name == "dims":
            yield ",".join(value)
        elif name != "fuse_stuff":
            yield value if isinstance(value, str) else json.dumps(value)


@parametrize_cases
def test_cli_fails_until_advised_flag_is_passed(tmp_path, capsys, case):
    paths = list(case.make_inputs(tmp_path))
    for index, source in enumerate(paths):
        if not isinstance(source, Path):
            paths[index] = tmp_path / f"{index}.zarr"
            like = open_source(paths[0]) if index and isinstance(source[0], dict) else None
            pantk.to_zarr(pantk.from_arrays(source, like=like), paths[index])
    command = ["eval", f"--gt={paths[0]}", f"--pred={paths[1]}", "--json"]
    command += format_flags(case.shared_options)

    def compute_pq(target, option):
        prefix = {"truth": "gt-", "pred": "pred-"}.get(target, "")
        status = main([*command, *format_flags(option, prefix)])
        captured = capsys.readouterr()
        assert status == 0, captured.err
        pq = json.loads(captured.out)["All"]["pq"]
        return np.nan if pq < 0 else pq

    assert main(command) == 1
    message = capsys.readouterr().err
    assert re.search(case.diagnostic.pattern, message, re.DOTALL)
    if case.diagnostic.code:
        with pytest.raises(pantk.InputError) as raised:
            run_evaluate(paths, case.shared_options)
        case.diagnostic.assert_printed(raised.value, message)
    assert_advice_resolves(case, message, compute_pq)
