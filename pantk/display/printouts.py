"""Results and comparisons as plain text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pantk.analysis.overview import Overview
from pantk.core.findings import Finding
from pantk.errors import escape_control_characters
from pantk.metrics.counts import COUNT_KEYS, DETECTION_KEYS, QUALITY_KEYS
from pantk.metrics.registry import Headline
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

from . import text
from .score_tables import (
    NAME_COLUMN,
    build_class_table,
    build_group_table,
    build_model_table,
    create_cells,
    format_value,
)
from .table import Column, TableView, render_text

if TYPE_CHECKING:
    import xarray as xr

_QUALITY_COLUMNS = (NAME_COLUMN, Column("PQ", separator=" | "), Column("SQ"), Column("RQ"))


def format_pq_table(scores: ScoreTable) -> list[str]:
    """The table as panopticapi prints it. Log parsers rely on these lines."""
    table = TableView([*_QUALITY_COLUMNS, Column("N", separator=" ")])
    for row, group in enumerate(GROUPS):
        cells = create_cells(scores, scores.by_group, QUALITY_KEYS, row)
        table.add_row(group.capitalize(), *cells, scores.by_group["n"][row])
    return render_text(table, rule_width=38)


def _format_one_class_table(scores: ScoreTable) -> list[str]:
    table = TableView(_QUALITY_COLUMNS[:2])
    for key in DETECTION_KEYS:
        table.add_row(key.capitalize(), *create_cells(scores, scores.by_group, [key], 0))
    counts = ", ".join(f"{scores.by_group[key][0]:,} {key.upper()}" for key in COUNT_KEYS)
    return [*format_pq_table(scores)[:3], *render_text(table)[2:], f"Segments  | {counts}"]


def _format_class_table(scores: ScoreTable) -> list[str]:
    columns = scores.by_class
    table = TableView([*_QUALITY_COLUMNS, *(Column(key.upper(), width=6) for key in COUNT_KEYS)])
    for row in np.flatnonzero(~np.isnan(columns["pq"])).tolist():
        counts = (columns[key][row] for key in COUNT_KEYS)
        table.add_row(
            scores.categories.names[row], *create_cells(scores, columns, QUALITY_KEYS, row), *counts
        )
    return render_text(table)


def list_headline_values(scores: ScoreTable, headline: Headline) -> dict[str, str]:
    """Map the title of each of the headline's scores to its formatted value, omitting NaN."""
    suffixes = ("", "_things", "_stuff") if headline.has_groups else ("",)
    return {
        scores.definitions[key].title + suffix: format_value(scores.definitions[key], value)
        for key in headline.keys
        for suffix, value in zip(suffixes, scores.by_group[key], strict=False)
        if not np.isnan(value)
    }


def _format_headline(scores: ScoreTable, headline: Headline) -> str:
    """Such as "STQ 47.7, AQ 32.3 over 3 sequences"."""
    values = (" ".join(item) for item in list_headline_values(scores, headline).items())
    return escape_control_characters(f"{', '.join(values)} {headline.scope}".strip())


def format_distances(overview: Overview) -> list[str]:
    if not overview.has_distances:
        return []
    means, settings = (
        {k: v[0] for k, v in overview.scores.by_group.items()},
        overview.distance_settings,
    )
    unit = f" {settings['unit']}" if "unit" in settings else ""
    tolerance = f" within {settings['tolerance']:g}{unit}" if "tolerance" in settings else ""
    return [
        f"Mean over matches: Dice {means['match_dice']:.3f}, ASSD {means['assd']:.3g}{unit}, HD95 "
        f"{means['hd95']:.3g}{unit}, NSD {means['nsd']:.3f}{tolerance}, RVD {means['rvd']:+.3f}."
    ]


def format_result(overview: Overview, *, per_class: bool = False) -> list[str]:
    """Format the primary scores, the PQ table, and then the rules, the inputs and the notes.

    With `overview.as_reference`, panopticapi's full table comes first.
    """
    scores, lines = overview.scores, []
    primary_headlines = [
        h for h in overview.headlines if h.is_primary and not overview.as_reference
    ]
    if keys := overview.requested_keys:
        if per_class and (class_keys := [key for key in keys if key in scores.by_class]):
            lines += [*render_text(build_class_table(scores, class_keys)), ""]
        lines += [*render_text(build_group_table(scores, keys)), ""]
    lines += [_format_headline(scores, headline) for headline in primary_headlines]
    if per_class:
        lines += [*_format_class_table(scores), ""]
    is_one_class = text.has_one_class(scores) and not overview.as_reference
    return [
        *lines,
        *(_format_one_class_table(scores) if is_one_class else format_pq_table(scores)),
        "; ".join(filter(None, [str(scores.rules), text.describe_scope(scores), overview.claim])),
        *(_format_headline(scores, h) for h in overview.headlines if h not in primary_headlines),
        *format_distances(overview),
        *map(escape_control_characters, text.describe_reading(overview)),
        *(f"Note: {escape_control_characters(note)}" for note in overview.notes),
    ]


def _merge_model_lines(lines: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the lines common to all models once, then the others prefixed by the model name."""
    first, *others = lines.values()
    shared = [line for line in first if all(line in other for other in others)]
    return shared + [
        f"{name}: {line}" for name in lines for line in lines[name] if line not in shared
    ]


def describe_comparison(
    overviews: Mapping[str, Overview], keys: Sequence[str], differences: xr.Dataset
) -> list[str]:
    """Describe how the intervals were computed, the scores not in `keys`, and the inputs."""
    models = {name: overview.scores for name, overview in overviews.items()}

    def list_other_scores(overview: Overview) -> list[str]:
        headlines = (h for h in overview.headlines if not h.keys or set(h.keys) - set(keys))
        return [
            *(_format_headline(overview.scores, h) for h in headlines),
            *format_distances(overview),
        ]

    lines = _merge_model_lines({name: list_other_scores(o) for name, o in overviews.items()})
    lines += _merge_model_lines({name: text.describe_reading(o) for name, o in overviews.items()})
    run_notes, lines = text.describe_runs(models), lines + text.describe_min_scores(models)
    if differences[keys[0] if keys else "pq"].sel(bound="low").isnull().all():
        return run_notes + lines
    baseline, attrs = next(iter(overviews)), differences.attrs
    if run_notes:
        single_run_models = ", ".join(
            name for name, scores in models.items() if scores.run_count == 1
        )
        caveat = (
            f", which is unknown for the one run of {single_run_models}"
            if single_run_models
            else ""
        )
        run_notes.append(f"The intervals also cover the spread between runs{caveat}.")
    return [
        f"Differences from {baseline} have paired {100 * attrs['level']:g}% intervals "
        f"({attrs['resamples']:,} resamples of the {attrs['resampled']}, seed {attrs['seed']}).",
        *run_notes,
        *lines,
    ]


def list_comparison_notes(
    overviews: Mapping[str, Overview], findings: Sequence[Finding]
) -> list[str]:
    """Return the comparison's findings as text, followed by the notes of the models."""
    notes = {name: overview.notes for name, overview in overviews.items()}
    return [*map(str, findings), *_merge_model_lines(notes)]


def format_comparison(
    overviews: Mapping[str, Overview],
    keys: Sequence[str],
    differences: xr.Dataset,
    findings: Sequence[Finding],
) -> list[str]:
    models = {name: overview.scores for name, overview in overviews.items()}
    return [
        *render_text(build_model_table(models, keys, differences, is_text=True)),
        f"{text.get_shared_rules(models.values())}; "
        f"{text.describe_scope(next(iter(models.values())))}",
        *map(escape_control_characters, describe_comparison(overviews, keys, differences)),
        *(
            f"Note: {escape_control_characters(note)}"
            for note in list_comparison_notes(overviews, findings)
        ),
    ]
