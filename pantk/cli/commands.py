"""The handlers of the subcommands."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pantk.api.result import Result, get_overview
from pantk.core.maps import LabelMaps
from pantk.display.printouts import format_result
from pantk.engine.reduce import Execution
from pantk.errors import InputError, escape_control_characters, format_count, import_optional
from pantk.formats.options import ReadOptions
from pantk.formats.registry import NO_OPTIONS, distribute_read_options, read_labels, write_labels
from pantk.formats.safe_write import validate_not_input
from pantk.metrics.registry import parse_keys
from pantk.pairing.inputs import PairingOptions
from pantk.panoptic.reports import build_report, build_results
from pantk.pipeline.options import PipelineOptions
from pantk.pipeline.steps import evaluate_inputs, open_inputs

from .options import READ_FLAGS
from .reports import iter_sections


def run_command(options: Namespace) -> int:
    handlers = {
        "eval": _run_eval,
        "check": _run_check,
        "convert": _run_convert,
        "merge": _run_merge,
        "sample": _run_sample,
    }
    with ExitStack() as stack:
        if options.scheduler:
            distributed = import_optional("distributed", "distributed")
            stack.enter_context(distributed.Client(options.scheduler))
        return handlers[options.command](options, Execution(options.workers)) or 0


def _parse_read_options(options: Namespace, names: Iterable[str], prefix: str = "") -> ReadOptions:
    """Build `ReadOptions` from the flags `names`, each with `prefix` prepended."""
    names = [name.replace("-", "_") for name in names]
    values: dict[str, Any] = {name: getattr(options, prefix + name, None) for name in names}
    return ReadOptions(**values)


def _read_input(
    options: Namespace, like: LabelMaps | None, explicit_options: frozenset[str] = frozenset()
) -> LabelMaps:
    input_options = _parse_read_options(options, [*READ_FLAGS, "categories"])
    (read_options,) = distribute_read_options(
        [(options.input, input_options)],
        _parse_read_options(options, ["storage-options"]),
        must_apply=False,
    )
    return read_labels(
        options.input, replace(read_options, like=like, explicit_pairing=explicit_options)
    )


def _validate_output_is_not_input(output: str | None, *inputs: LabelMaps | None) -> None:
    for maps in inputs if output else ():
        validate_not_input(str(output), [] if maps is None else maps.get_locations())


def _read_truth(options: Namespace) -> LabelMaps | None:
    if options.like is None:
        return None
    sides = [(options.like, _parse_read_options(options, READ_FLAGS, "gt_"))]
    flags = ["storage-options"]
    if options.command != "merge":  # as in `eval`, these apply to inputs that list no segments
        sides.append((options.input, NO_OPTIONS))
        flags += ["encoding", "divisor", "void", "background", "crowd-instance", "categories"]
    (truth_options, *_) = distribute_read_options(
        sides, _parse_read_options(options, flags), must_apply=False
    )
    return read_labels(options.like, truth_options)


def _run_eval(options: Namespace, execution: Execution) -> None:
    keys = parse_keys("scores", options.scores)
    if options.photos and not options.html:
        raise InputError("--photos applies only to the HTML report, so it requires --html.")
    arguments = {re.sub("^gt_", "truth_", name): value for name, value in vars(options).items()}
    if "://" not in options.gt + options.pred:  # storage_options then applies only to --save
        del arguments["storage_options"]
    inputs = open_inputs(options.gt, options.pred, PipelineOptions.from_arguments(arguments))
    _validate_output_is_not_input(options.save, *inputs.sides)
    result = Result(*evaluate_inputs(inputs, execution))
    overview = get_overview(result, keys)
    sections = list(iter_sections(overview, options))
    if options.json:
        report = build_report(
            overview, gt_folder=options.gt_folder, pred_folder=options.pred_folder
        )
        fields = {section.name: section.fields for section in sections}
        print(
            json.dumps(
                build_results(overview) | fields | {"report": report}, indent=2, allow_nan=False
            )
        )
        for note in result.notes:
            print(f"Note: {escape_control_characters(note)}", file=sys.stderr)
    else:
        lines = format_result(overview, per_class=options.per_class)
        print("\n".join([*lines, *(line for section in sections for line in section.lines)]))
    if options.save:
        result.save(
            options.save, overwrite=options.overwrite, storage_options=options.storage_options
        )
    if options.html:
        result.to_html(
            options.html, photos=options.photos, scores=options.scores, overwrite=options.overwrite
        )


def _run_check(options: Namespace, execution: Execution) -> int:
    from pantk.api.check import Report
    from pantk.pipeline.checking import check_maps

    truth = _read_truth(options)
    pairing = PairingOptions("all", options.pair_by, options.align)
    report = Report(
        *check_maps(
            _read_input(options, truth, pairing.explicit_pairing), truth, execution, pairing
        )
    )
    print("\n".join(report.lines()))
    return 0 if report.ok else 1


def _write_output(
    maps: LabelMaps, options: Namespace, execution: Execution, is_truth: bool = False
) -> None:
    settings = {name: getattr(options, name) for name in ("format", "overwrite", "storage_options")}
    write_labels(maps, options.output, execution=execution, is_truth=is_truth, **settings)
    print(
        escape_control_characters(f"Wrote {format_count(len(maps), 'image')} to {options.output}.")
    )


def _run_convert(options: Namespace, execution: Execution) -> None:
    _validate_output_is_not_input(options.output, like := _read_truth(options))
    _write_output(_read_input(options, like), options, execution, options.is_truth)


def _run_merge(options: Namespace, execution: Execution) -> None:
    from pantk.pipeline.merging import merge_maps
    from pantk.transforms.painting import MergeRule

    rule = MergeRule(options.order, options.min_score, options.max_overlap, options.min_stuff_area)
    _validate_output_is_not_input(options.output, like := _read_truth(options))
    read_options = ReadOptions(like, options.categories, options.category_map, void=options.void)
    merged = merge_maps(
        options.instances, options.semantic, rule, read_options, None, options.semantic_map
    )
    _write_output(merged, options, execution)


def _run_sample(options: Namespace, execution: Execution) -> None:
    from pantk.datasets import street_scenes

    street_scenes(options.images, seed=options.seed).write(
        options.folder, overwrite=options.overwrite
    )
    print(
        escape_control_characters(
            f"Wrote truth.json, baseline.json and improved.json to {options.folder}."
        )
    )
