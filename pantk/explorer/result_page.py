"""The explorer's page for one result. Empty sections are omitted."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from pantk.analysis.causes import ABSENT, CAUSES, LossTable
from pantk.analysis.confusion import Confusion
from pantk.analysis.overview import Overview
from pantk.display import text
from pantk.display.html import (
    CAUSE_MEANINGS,
    PARITY_MEANING,
    build_class_view,
    create_pq_cells,
    describe_main_loss,
    list_class_keys,
    render_scores,
)
from pantk.display.html_parts import render_muted, render_table, render_tag
from pantk.display.score_tables import create_cells, format_title
from pantk.display.table import Column, TableView, create_columns
from pantk.display.text import format_percent
from pantk.metrics.counts import QUALITY_KEYS
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

from .parts import (
    Page,
    Section,
    create_cause_cell,
    create_link_cell,
    describe_kinds,
    describe_scores,
    format_cause,
    render_glossary,
    render_heading,
)

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

SIZE_LABELS = {
    "small": "small: under 1,024 pixels",
    "medium": "medium: under 9,216",
    "large": "large",
}


def build_result_page(
    overview: Overview,
    losses: LossTable,
    what_if: np.ndarray,
    *,
    all_scores: Callable[[], ScoreTable],
    confusion: Callable[[], Confusion],
    worst: Callable[[], pd.DataFrame] | None,
    breakdowns: Callable[[], tuple[xr.Dataset, xr.Dataset]],
    tracks: Callable[[], tuple[pd.DataFrame, pd.DataFrame]],
) -> Page:
    """Build the page. `worst()` includes each image's index in its `position` column.

    `breakdowns()` returns the scores by size and by threshold.
    """
    scores, sections = overview.scores, []
    class_count = int(scores.by_group["n"][0])
    is_perfect = class_count and not losses.errors.any()
    remark = (
        [render_tag("p", "There are no errors: every segment is matched exactly.")]
        if is_perfect
        else []
    )
    terms = describe_scores(scores, overview.keys) | describe_kinds(scores.categories.isthing)
    top = [*render_scores(overview, losses, *remark), render_glossary(scores.rules, terms)]
    if (losses.by_group[0] > 0).any():
        top.append(_render_causes(scores, losses, what_if))
    if class_count > 1:
        top.append(_render_classes(overview, losses))
    if class_count > 1 and scores.by_group["fp"][0] + scores.by_group["fn"][0]:
        hint = "True class down the side, predicted class across. The diagonal is right."
        sections.append(Section("Confusion", hint, lambda: _render_confusion(confusion())))
    if overview.has_tracks:
        hint = "The sequence that is tracked worst. A row of one colour was followed throughout."
        sections.append(Section("Tracks", hint, lambda: [_render_tracks(scores, *tracks())]))
    if losses.errors.any():
        if worst is not None:
            hint = f"Cost is the points of {scores.rules.name} that an image loses for the set."
            sections.append(
                Section("The costliest images", hint, lambda: [_render_images(worst(), scores)])
            )
        hint = "How the score depends on the objects' size, and on the overlap that a match needs."
        sections.append(
            Section("Size and threshold", hint, lambda: _render_breakdowns(scores, *breakdowns()))
        )
    hint = "Every score that fits this data, and its key in Python and on the command line."
    sections.append(Section("All scores", hint, lambda: [_render_all_scores(all_scores())]))
    heading = [render_tag("span", str(scores.rules)), render_muted(text.describe_scope(scores))]
    context = text.describe_reading(overview)
    if overview.provenance == "parity_verified":
        context.append(PARITY_MEANING)
    return Page(heading, top, sections, context, overview.notes)


def _render_all_scores(scores: ScoreTable) -> Markup:
    groups = text.list_distinct_groups(scores)
    titles = create_columns(*map(str.capitalize, groups))
    table = TableView(
        [Column("Score", "label"), *titles, Column("Key", "label"), Column("Meaning", "sentence")]
    )
    for key, score in scores.definitions.items():
        cells = (create_cells(scores, scores.by_group, [key], GROUPS.index(g))[0] for g in groups)
        table.add_row(format_title(score), *cells, key, score.description)
    return render_table(table)


def _render_causes(scores: ScoreTable, losses: LossTable, what_if: np.ndarray) -> Markup:
    metric, points_lost, counts = scores.rules.name, losses.by_group[0], losses.errors.sum(axis=0)
    titles = create_columns("Segments", "Points lost", f"{metric} if fixed")
    table = TableView([Column("Cause", "label"), Column("Meaning", "sentence"), *titles])
    for cause in np.argsort(-points_lost[: len(CAUSES)], kind="stable")[: np.count_nonzero(counts)]:
        name = CAUSES[cause]
        table.add_row(
            create_link_cell(
                create_cause_cell(name),
                query={"cause": cause},
                title=format_cause(name).capitalize(),
            ),
            CAUSE_MEANINGS[name],
            f"{counts[cause]:,}",
            format_percent(points_lost[cause]),
            format_percent(what_if[0, cause]),
        )
    if ABSENT in losses.causes and points_lost[-1]:
        table.add_row(
            create_cause_cell(ABSENT),
            CAUSE_MEANINGS[ABSENT],
            "",
            format_percent(points_lost[-1]),
            "",
        )
    all_causes_link = create_link_cell(
        "All causes", query={}, title="The costliest errors", counts=counts
    )
    table.add_row(all_causes_link, "", f"{counts.sum():,}", format_percent(points_lost.sum()), "")
    hint = f"{metric} and the points lost add up to 100. Each cause is fixed on its own."
    return render_heading("Where the score went", hint, render_table(table))


def _render_classes(overview: Overview, losses: LossTable) -> Markup:
    def create_links(row: int, name: str) -> tuple[object, object]:
        cause = losses.main_cause[row]
        if not 0 <= cause < len(CAUSES):  # no segment to show
            return name, describe_main_loss(losses, row)
        action = {"title": name, "counts": losses.errors[row]}
        return (
            create_link_cell(name, query={"category": row}, **action),
            create_link_cell(
                describe_main_loss(losses, row), query={"category": row, "cause": cause}, **action
            ),
        )

    table, hint = build_class_view(
        overview.scores, losses, list_class_keys(overview), create_links, whole=True
    )
    return render_heading("Classes", hint, render_table(table, "pk-classes"))


def _render_confusion(matrix: Confusion) -> list[Markup]:
    counts, fractions = matrix.counts, matrix.row_fractions
    names = text.shorten_names([*matrix.truth, *matrix.pred], 20)
    header_cells = (
        render_tag("th", render_tag("span", names[name]), scope="col", title=name)
        for name in matrix.pred
    )
    rows = []
    for row, truth in enumerate(matrix.truth):
        cells = [render_tag("th", names[truth], scope="row", title=truth)]
        for column, pred in enumerate(matrix.pred):
            count, cell = counts[row, column], row * len(matrix.pred) + column
            is_diagonal = row == column < len(counts) - 1
            title = f"{truth}: matched, but not exactly" if is_diagonal else f"{truth} → {pred}"
            label = f"{count / 1000:.0f}k" if count >= 10_000 else str(count)
            content = create_link_cell(label, query={"cell": cell}, title=title) if count else ""
            rgb = "0,114,178" if is_diagonal else "213,94,0"
            alpha = 0.1 + 0.5 * fractions[row, column]
            style = {"style": f"background:rgba({rgb},{alpha:.2f})", "title": f"{title}: {count:,}"}
            cells.append(render_tag("td", content, **(style if count else {})))
        rows.append(render_tag("tr", *cells))
    table = render_tag(
        "table",
        render_tag("thead", render_tag("tr", render_tag("td"), *header_cells)),
        render_tag("tbody", *rows),
    )
    remark = "Unmatched are the FNs and FPs, of any cause, that are not a pair of two classes."
    elements = [render_tag("div", table, css="pk-matrix"), render_tag("p", remark, css="pk-dim")]
    if matrix.classes >= len(counts) and matrix.most_frequent_pairs:
        pairs = TableView([Column("True class → predicted class", "name"), Column("Segments")])
        for truth, pred, count, pair in matrix.most_frequent_pairs:
            title = f"{truth} → {pred}"
            pairs.add_row(create_link_cell(title, query={"pair": pair}, title=title), f"{count:,}")
        remark = (
            f"The matrix names the {len(counts) - 2} most confused of {matrix.classes:,} classes. "
            "These are the commonest mix-ups among all of them."
        )
        elements += [render_tag("p", remark, css="pk-dim"), render_table(pairs, "pk-narrow")]
    return elements


def _render_images(worst: pd.DataFrame, scores: ScoreTable) -> Markup:
    titles = create_columns("Cost", scores.rules.name, "TP", "FP", "FN")
    table = TableView([Column("Image", "name"), *titles, Column("Main loss", "label")])
    for image, row in zip(worst.index, worst.to_dict("records"), strict=True):
        table.add_row(
            create_link_cell(image, image=row["position"]),
            f"{100 * row['cost']:.3g}",
            format_percent(row["pq"]),
            *(f"{row[count]:,}" for count in ("tp", "fp", "fn")),
            format_cause(row["main_cause"]),
        )
    return render_table(table)


def _render_tracks(scores: ScoreTable, table: pd.DataFrame, coverage: pd.DataFrame) -> Markup:
    from pantk.display import plots  # matplotlib is slow to import, and only video needs it here

    with plots.canvas.detach_figures():
        ax = plots.draw_tracks(scores.rules, table, coverage, plots.apply_width(None, 8))
    return plots.canvas.render_image_tag(plots.canvas.get_figure(ax), ax.get_title("left"))


def _render_breakdowns(
    scores: ScoreTable, sizes: xr.Dataset, sweep: xr.Dataset
) -> Sequence[Markup]:
    columns = {str(name): values.values[:, 0] for name, values in sizes.items()}
    by_size = TableView(
        [Column("Size", "label"), *create_columns("PQ", "SQ", "RQ", "TP", "FP", "FN")]
    )
    for row in np.flatnonzero(columns["n"]).tolist():
        size = str(sizes["size"].values[row])
        by_size.add_row(
            SIZE_LABELS.get(size, f"{size} voxels"), *create_pq_cells(scores, columns, row)
        )
    thresholds = (f"{threshold:g}" for threshold in sweep["threshold"].values)
    by_threshold = TableView([Column("IoU threshold", "label"), *create_columns(*thresholds)])
    for key in QUALITY_KEYS:
        by_threshold.add_row(key.upper(), *map(format_percent, sweep[key].values[:, 0]))
    tables = [by_size, by_threshold] if len(by_size.rows) > 1 else [by_threshold]
    return list(map(render_table, tables))
