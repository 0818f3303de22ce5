"""What `eval` prints, as text or as JSON, without importing xarray or pandas."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pantk.analysis.overview import Overview
from pantk.display.score_tables import build_row_table
from pantk.display.table import render_text
from pantk.errors import escape_control_characters, format_count
from pantk.metrics.agreement import compute_agreement_scores
from pantk.metrics.counts import QUALITY_KEYS
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.events import build_event_columns
from pantk.metrics.match_scores import MATCH_KEYS
from pantk.metrics.registry import SCORES, compute_estimates, get_metric, get_variable_name
from pantk.metrics.sequence_scores import compute_sequence_scores, compute_vpq_by_window
from pantk.metrics.terms import GROUPS, average_existing


class OutputSection(NamedTuple):
    name: str
    fields: Any
    """For JSON, in which NaN is null."""
    lines: Sequence[str] = ()


def _to_json_value(value: Any) -> Any:
    return None if value != value else value


def _to_records(columns: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    lists = [
        column.astype(str).tolist() if column.dtype.kind in "mM" else column.tolist()
        for column in columns.values()
    ]
    return [
        dict(zip(columns, map(_to_json_value, row), strict=True))
        for row in zip(*lists, strict=True)
    ]


def _describe_scores(overview: Overview) -> OutputSection:
    """Report the requested scores, or else the printed ones and PQ, by key and then by group."""
    keys, scores = overview.requested_keys or [*overview.keys, *QUALITY_KEYS], overview.scores
    fields: dict[str, Any] = {}
    for key in keys:
        fields[key] = dict(
            zip(GROUPS, map(_to_json_value, scores.by_group[key].tolist()), strict=True)
        )
        if key in scores.by_class:
            values = map(_to_json_value, scores.by_class[key].tolist())
            fields[key]["per_class"] = dict(
                zip(scores.categories.ids.tolist(), values, strict=True)
            )
    return OutputSection("scores", fields)


def _describe_matches(overview: Overview) -> OutputSection:
    keys = [key for key in MATCH_KEYS if get_metric(key).applies(overview.evaluation)]
    estimates = compute_estimates(overview.evaluation, keys)
    means = {get_variable_name(key): _to_json_value(float(estimates[key][0])) for key in keys}
    return OutputSection("matches", means | overview.distance_settings)


def _describe_sequences(evaluation: Evaluation, key: str) -> OutputSection:
    variables, coords = compute_sequence_scores(evaluation, key)
    names, scores = list(map(str, coords["sequence"][1])), get_metric(key).scores
    columns = {
        name: np.append(variables[f"sequence_{name}"][1], variables[name][1])
        for name in (key, scores[1].key, "miou")
    }
    columns_by_title = {
        score.title: (score, values) for score, values in zip(scores, columns.values(), strict=True)
    }
    *by_sequence, overall = _to_records(columns)
    fields = overall | {"per_sequence": dict(zip(names, by_sequence, strict=True))}
    return OutputSection(
        key,
        fields,
        ["", *render_text(build_row_table("Sequence", [*names, "All"], columns_by_title))],
    )


def _describe_windows(evaluation: Evaluation, windows: Sequence[int] | None) -> OutputSection:
    variables, coords = compute_vpq_by_window(evaluation, windows)
    names = list(map(str, coords["window"][1]))
    values = {
        key: np.vstack([variables[key][1], average_existing(variables[key][1])])
        for key in QUALITY_KEYS
    }
    layout = {
        "VPQ": ("pq", 0),
        "SQ": ("sq", 0),
        "RQ": ("rq", 0),
        "VPQ_th": ("pq", 1),
        "VPQ_st": ("pq", 2),
    }
    columns = {
        title: (SCORES[key], values[key][:, group]) for title, (key, group) in layout.items()
    }
    *by_window, mean = (
        dict(
            zip(
                map(str.capitalize, GROUPS),
                _to_records({key: array[row] for key, array in values.items()}),
                strict=True,
            )
        )
        for row in range(len(names) + 1)
    )
    fields = mean | {"per_window": dict(zip(names, by_window, strict=True))}
    return OutputSection(
        "vpq", fields, ["", *render_text(build_row_table("Window", [*names, "Mean"], columns))]
    )


def _describe_agreement(evaluation: Evaluation) -> OutputSection:
    columns = {
        get_variable_name(key): values
        for key, values in compute_agreement_scores(evaluation).items()
    }
    means = {name: float(average_existing(values)) for name, values in columns.items()}
    line = "Mean over images: " + ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
    fields = {name: _to_json_value(mean) for name, mean in means.items()}
    return OutputSection(
        "agreement",
        fields | {"per_image": _to_records({"image": evaluation.image_ids} | columns)},
        [line],
    )


def _describe_events(evaluation: Evaluation) -> OutputSection:
    events = _to_records(build_event_columns(evaluation))
    merge_count = sum(event["kind"] == "merge" for event in events)
    templates = {"merge": "prediction {} merges truths", "split": "truth {} is split into"}
    lines = [
        f"{format_count(merge_count, 'merge')} and "
        f"{format_count(len(events) - merge_count, 'split')}"
    ]
    for event in events:
        description, parts = templates[event["kind"]].format(event["id"]), map(str, event["parts"])
        lines.append(
            escape_control_characters(f"  Image {event['image']}: {description} {', '.join(parts)}")
        )
    return OutputSection("events", events, lines)


def iter_sections(overview: Overview, arguments: Namespace) -> Iterator[OutputSection]:
    """Yield the sections that flags add, and the JSON fields beyond those of panopticapi."""
    evaluation = overview.evaluation
    if arguments.json:
        yield _describe_scores(overview)
        yield _describe_matches(overview)
        if "bpq" in overview.keys:
            yield OutputSection("bpq", _to_json_value(float(overview.scores.by_group["bpq"][0])))
    if arguments.stq:
        yield _describe_sequences(evaluation, "stq")
    if arguments.vpq is not None:
        yield _describe_windows(evaluation, arguments.vpq or None)
    if arguments.lstq:
        yield _describe_sequences(evaluation, "lstq")
    if arguments.agreement:
        yield _describe_agreement(evaluation)
    if arguments.events:
        yield _describe_events(evaluation)
