"""The explorer's page for a comparison."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from pantk.analysis.causes import LossTable
from pantk.analysis.changes import CHANGES
from pantk.analysis.overview import Overview
from pantk.core.findings import Finding
from pantk.display import text
from pantk.display.html import CAUSE_MEANINGS
from pantk.display.html_comparison import SMALL_CLASS_NOTE, ClassChanges
from pantk.display.html_parts import render_muted, render_table, render_tag
from pantk.display.printouts import describe_comparison, list_comparison_notes
from pantk.display.score_tables import abbreviate_names, build_model_table
from pantk.display.table import Cell, Column, TableView, create_columns
from pantk.display.text import format_percent
from pantk.metrics.score_table import ScoreTable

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


def build_comparison_page(
    overviews: Mapping[str, Overview],
    keys: Sequence[str],
    differences: xr.Dataset,
    class_differences: xr.Dataset,
    findings: Sequence[Finding],
    losses: Sequence[LossTable],
    changes: np.ndarray,
    images: pd.DataFrame,
) -> Page:
    """Build the page. `changes` holds counts over (model, category, cause, change).

    `images` has a column of PQ for each model, and is indexed by (image index, id).
    """
    models = {name: overview.scores for name, overview in overviews.items()}
    baseline, rules = next(iter(models.values())), text.get_shared_rules(models.values())
    terms = (
        describe_scores(baseline, keys)
        | describe_kinds(baseline.categories.isthing)
        | {
            "Gained, lost": "True segments that only this model matched, or only the baseline.",
            "Interval": "Where a difference could lie on other such images. Unclear if it holds 0.",
        }
    )
    top = [
        render_table(build_model_table(models, keys, differences)),
        render_glossary(rules, terms),
    ]
    if any((table.by_group[0] > 0).any() for table in losses):
        top.append(_render_causes(models, losses, changes))
    if baseline.by_group["n"][0] > 1:
        top += [
            _render_classes(models, i, class_differences, changes[i]) for i in range(1, len(models))
        ]
    hint = f"Each model's {rules.name} on the image."
    sections = [Section("The images that differ most", hint, lambda: [_render_images(images)])]
    return Page(
        [render_tag("span", str(rules)), render_muted(text.describe_scope(baseline))],
        top,
        sections if len(images) else [],
        describe_comparison(overviews, keys, differences),
        list_comparison_notes(overviews, findings),
    )


def _create_change_cells(counts: np.ndarray, query: dict[str, int], title: str) -> list[object]:
    """Return a cell for each of CHANGES."""
    return [
        create_link_cell(f"{count:,}", query=query | {"change": change}, title=title, counts=counts)
        if count
        else "0"
        for change, count in enumerate(counts)
    ]


def _render_causes(
    models: Mapping[str, ScoreTable], losses: Sequence[LossTable], changes: np.ndarray
) -> Markup:
    cause_indices = np.flatnonzero(np.any([table.by_group[0] > 0 for table in losses], axis=0))
    causes = losses[0].causes
    change_columns = create_columns(*map(str.capitalize, CHANGES))
    model_table = TableView(
        [
            Column("Model", "name"),
            *(Column(format_cause(causes[c]), "heading") for c in cause_indices),
            *change_columns,
        ]
    )
    for model_index, (name, table) in enumerate(zip(models, losses, strict=True)):
        counts, query = changes[model_index].sum(axis=(0, 1)), {"model": model_index}
        model_table.add_row(
            create_link_cell(name, query=query, title=name, counts=counts)
            if counts.any()
            else name,
            *map(format_percent, table.by_group[0, cause_indices]),
            *(_create_change_cells(counts, query, name) if model_index else ["", ""]),
        )
    cause_table = TableView(
        [Column("Cause", "label"), Column("Meaning", "sentence"), *change_columns]
    )
    for cause in cause_indices.tolist():
        name = causes[cause]
        # No segment has the cause that follows CAUSES, so its slice is empty.
        counts = changes[:, :, cause : cause + 1].sum(axis=(0, 1, 2))
        cell, query = create_cause_cell(name), {"cause": cause}
        title = format_cause(name).capitalize()
        cause_table.add_row(
            create_link_cell(cell, query=query, title=title, counts=counts)
            if counts.any()
            else cell,
            CAUSE_MEANINGS[name],
            *_create_change_cells(counts, query, title),
        )
    hint = "The points that each model loses to each cause, and the segments that changed."
    return render_heading(
        "Where the score went", hint, render_table(model_table), render_table(cause_table)
    )


def _render_classes(
    models: Mapping[str, ScoreTable], model_index: int, differences: xr.Dataset, changes: np.ndarray
) -> Markup:
    model = list(models)[model_index]
    classes = ClassChanges(models, model, differences)
    names = models[model].categories.get_unique_names()
    titles = (*create_columns("Baseline", "This model"), *classes.columns)
    table = TableView(
        [Column("Class", "name"), *titles, *create_columns(*map(str.capitalize, CHANGES))]
    )
    for row in (row for rows in classes.verdicts.values() for row in rows):
        counts, query = changes[row].sum(axis=0), {"model": model_index, "category": row}
        name, title = classes.mark_small(Cell(names[row]), row), f"{model}: {names[row]}"
        table.add_row(
            create_link_cell(name, query=query, title=title, counts=counts)
            if counts.any()
            else name,
            *classes.create_cells(row),
            *_create_change_cells(counts, query, title),
        )
    warning = (
        [render_tag("p", SMALL_CLASS_NOTE, css="pk-dim")]
        if classes.is_small[classes.scored].any()
        else []
    )
    return render_heading(
        f"Classes: {model}", classes.format_counts(), render_table(table, "pk-classes"), *warning
    )


def _render_images(images: pd.DataFrame) -> Markup:
    names = abbreviate_names(images.columns, 20).values()
    table = TableView([Column("Image", "name"), *(Column(name, "heading") for name in names)])
    for (image_index, image), row in zip(images.index.tolist(), images.to_numpy(), strict=True):
        table.add_row(create_link_cell(image, image=image_index), *map(format_percent, row))
    return render_table(table, "pk-models")
