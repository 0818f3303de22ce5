"""A result as HTML, for notebooks and the report. It needs no script."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup

from pantk.analysis.causes import ABSENT, CAUSES, NO_CAUSE, LossTable
from pantk.analysis.overview import Overview
from pantk.errors import format_count
from pantk.metrics.counts import COUNT_KEYS, QUALITY_KEYS
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

from . import text
from .colors import LOSS_COLORS
from .html_parts import (
    KIND_NAMES,
    format_gradient,
    render_details,
    render_footer,
    render_muted,
    render_page,
    render_score_line,
    render_table,
    render_tag,
)
from .printouts import format_distances, list_headline_values
from .score_tables import abbreviate_names, build_group_table, create_cells, format_title
from .table import Cell, Column, TableView, create_columns
from .text import format_percent

MAX_CLASS_ROWS = 150
BAR_COLUMN = Column("Kept (grey) and lost", "bar")
SCORE_COLOR = "#8887"
CAUSE_MEANINGS = {
    "outline": "The object was found, but its edge is not exact.",
    "wrong_class": "The shape is right, but it was given another class.",
    "merged": "Several objects were predicted as one.",
    "split": "One object was predicted as several.",
    "near_miss": "The class is right, but the overlap is too small to count.",
    "missed": "Nothing like the object was predicted there.",
    "spurious": "Something was predicted that is not there.",
    "absent": "A class has nothing to score, which the protocol counts as 0.",
}
PARITY_MEANING = "COCO's own evaluator would give the same numbers on this data."
_CAUSES = (*CAUSES, ABSENT)  # most results lack the last
_CAUSE_LABELS = [cause.replace("_", " ") for cause in _CAUSES]
_BAR_COLORS = [SCORE_COLOR, *(LOSS_COLORS[cause] for cause in _CAUSES)]


def _create_loss_bar(pq: float, losses: np.ndarray, *, has_tooltip: bool) -> Cell:
    """Create a stacked bar of `pq` followed by each of `losses`, which sum to 1."""
    if np.isnan(pq):
        return Cell("nothing to score", emphasis="dim")
    style = "background:" + format_gradient(
        zip(_BAR_COLORS, np.cumsum([pq, *losses]).tolist(), strict=False)
    )
    if not has_tooltip:
        return Cell(bar=style)
    parts = (
        f"{name} {format_percent(loss)}"
        for name, loss in zip(_CAUSE_LABELS, losses, strict=False)
        if loss
    )
    return Cell(bar=style, tooltip="Lost: " + (", ".join(parts) or "nothing"))


def create_pq_cells(
    scores: ScoreTable, columns: Mapping[str, np.ndarray], row: int, extra_keys: Sequence[str] = ()
) -> list[Cell]:
    pq, *others = create_cells(scores, columns, (*QUALITY_KEYS, *extra_keys, *COUNT_KEYS), row)
    return [replace(pq, emphasis="bold"), *others]


def _render_pq_table(scores: ScoreTable, losses: LossTable) -> Markup:
    columns, extra_keys = scores.by_group, text.get_extra_score_keys(scores)
    titles = (scores.rules.name, "SQ", "RQ", *map(str.capitalize, extra_keys), "TP", "FP", "FN")
    class_count = {} if text.has_one_class(scores) else {"n": "Classes"}
    table = TableView([*create_columns("", *titles, *class_count.values()), BAR_COLUMN])
    for group in text.list_distinct_groups(scores):
        row = GROUPS.index(group)
        table.add_row(
            group.capitalize(),
            *create_pq_cells(scores, columns, row, extra_keys),
            *create_cells(scores, columns, list(class_count), row),
            _create_loss_bar(columns["pq"][row], losses.by_group[row], has_tooltip=True),
        )
    return render_table(table)


def render_scores(overview: Overview, losses: LossTable, *under_table: Markup) -> list[Markup]:
    """Render the requested and primary scores, the PQ table, `under_table` and the other scores."""
    scores, keys = overview.scores, overview.requested_keys
    primary_lines, other_lines = (
        [
            render_score_line(list_headline_values(scores, headline), headline.scope, css)
            for headline in overview.headlines
            if headline.is_primary == is_primary
        ]
        for is_primary, css in ((True, "pk-lead"), (False, ""))
    )
    return [
        *([render_table(build_group_table(scores, keys))] if keys else []),
        *primary_lines,
        _render_pq_table(scores, losses),
        *under_table,
        *other_lines,
        *(render_tag("div", line, css="pk-key") for line in format_distances(overview)),
    ]


def list_class_keys(overview: Overview) -> list[str]:
    """Return the requested and primary score keys that are per-class, except PQ, SQ and RQ."""
    primary_keys = (key for h in overview.headlines if h.is_primary for key in h.keys)
    keys = dict.fromkeys((*overview.requested_keys, *primary_keys))
    return [key for key in keys if key in overview.scores.by_class and key not in QUALITY_KEYS]


def _render_legend(losses: np.ndarray) -> Markup:
    """Render the legend of the bars, with the points that each cause subtracts from All."""
    entries = [
        render_tag(
            "span",
            render_tag("i", style=f"background:{LOSS_COLORS[cause]}"),
            f"{name} ",
            render_tag("b", format_percent(loss)),
            " ",
            title=CAUSE_MEANINGS[cause],
        )
        for cause, name, loss in zip(_CAUSES, _CAUSE_LABELS, losses, strict=False)
        if loss > 0
    ]
    score_entry = render_tag(
        "span",
        render_tag("i", style=f"background:{SCORE_COLOR}"),
        "kept ",
        title="The score itself",
    )
    return (
        render_tag("div", score_entry, render_muted("lost to: "), *entries, css="pk-key")
        if entries
        else Markup()
    )


def describe_main_loss(losses: LossTable, class_index: int) -> str:
    cause = losses.main_cause[class_index]
    return "" if cause == NO_CAUSE else _CAUSE_LABELS[cause]


def build_class_view(
    scores: ScoreTable,
    losses: LossTable,
    keys: Sequence[str],
    get_outer_cells: Callable[[int, str], tuple[object, object]],
    *,
    whole: bool,
) -> tuple[TableView, str]:
    """Return the table of classes in ascending order of PQ, and a caption with their count.

    `keys` are shown before PQ. `get_outer_cells` maps a class's index and name to its row's first
    and last cells. Unless `is_complete`, rows are limited and bars have no tooltip, which keeps
    notebook files small.
    """
    columns, categories = scores.by_class, scores.categories
    scored_indices, names = np.flatnonzero(~np.isnan(columns["pq"])), categories.get_unique_names()
    has_kinds = len(set(categories.isthing.tolist())) > 1
    table = TableView(
        [
            Column("Class", "name"),
            *([Column("Kind", "label")] if has_kinds else []),
            *(Column(format_title(scores.definitions[key])) for key in keys),
            *create_columns(scores.rules.name, "SQ", "RQ", "TP", "FP", "FN"),
            BAR_COLUMN,
            Column("Main loss", "label"),
        ]
    )

    def get_cells(row: int) -> list[object]:
        first, last = get_outer_cells(row, names[row])
        kind = [KIND_NAMES.get(categories.isthing[row], "")] if has_kinds else []
        bar = _create_loss_bar(columns["pq"][row], losses.by_class[row], has_tooltip=whole)
        cells = (*create_cells(scores, columns, keys, row), *create_pq_cells(scores, columns, row))
        return [first, *kind, *cells, bar, last]

    order = scored_indices[np.argsort(columns["pq"][scored_indices], kind="stable")].tolist()
    table.add_truncated_rows(
        order, get_cells, len(order) if whole else MAX_CLASS_ROWS, ".per_class"
    )
    caption = format_count(len(scored_indices), "class", "classes")
    if len(scored_indices) > 1:
        caption += ", lowest first"
    if unscored_count := len(categories) - len(scored_indices):
        caption += f"; {unscored_count:,} more with nothing to score"
    return table, caption


def _render_class_section(overview: Overview, losses: LossTable) -> Markup:
    scores = overview.scores
    if not scores.by_group["n"][0]:
        return Markup()
    names = abbreviate_names(scores.categories.get_unique_names())
    table, caption = build_class_view(
        scores,
        losses,
        list_class_keys(overview),
        lambda row, name: (names[name], describe_main_loss(losses, row)),
        whole=False,
    )
    return render_details("Per class", f"({caption})", render_table(table))


def render_result(overview: Overview, losses: LossTable) -> str:
    scores, is_verified = overview.scores, overview.provenance == "parity_verified"
    heading = [
        render_tag("span", str(scores.rules)),
        render_muted(text.describe_scope(scores)),
    ]
    if claim := overview.claim:
        heading.append(
            render_tag("span", claim, css="pk-tag", title=PARITY_MEANING if is_verified else claim)
        )
    return render_page(
        "pantk.Result",
        heading,
        *render_scores(overview, losses, _render_legend(losses.by_group[0])),
        _render_class_section(overview, losses),
        *render_footer(text.describe_reading(overview), overview.notes),
    )
