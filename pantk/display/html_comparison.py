"""A comparison as HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from markupsafe import Markup

from pantk.analysis.bootstrap import MIN_CLASS_SEGMENTS, MIN_CLASS_UNITS
from pantk.analysis.overview import Overview
from pantk.core.findings import Finding
from pantk.metrics.score_table import ScoreTable

from . import text
from .html_parts import (
    KIND_NAMES,
    escape_html,
    render_details,
    render_footer,
    render_muted,
    render_page,
    render_table,
    render_tag,
)
from .printouts import describe_comparison, list_comparison_notes
from .score_tables import (
    abbreviate_names,
    build_model_table,
    classify_changes,
    compute_axis_limits,
    create_cells,
    create_change_cells,
    create_change_columns,
)
from .table import Cell, Column, NoteRow, TableView, create_columns

MAX_CLASS_ROWS = 150
"""Divided among the models, so that the page size is bounded for many models."""
FULL_TABLE_HINT = ".to_dataframe(per_class=True)"
SMALL_CLASS_NOTE = (
    f"(few): too few to trust, with under {MIN_CLASS_SEGMENTS} truth segments, or truth in under "
    f"{MIN_CLASS_UNITS} images."
)


class ClassChanges:
    """How each class of one model differs from the baseline's, in one score."""

    def __init__(
        self, models: Mapping[str, ScoreTable], model: str, differences: xr.Dataset
    ) -> None:
        """`differences` must have exactly one score, which must be per-class."""
        self.baseline, self.model = next(iter(models.values())), models[model]
        self.score = self.baseline.definitions[str(next(iter(differences.data_vars)))]
        self.bounds = differences[f"class_{self.score.key}"].sel(model=model).values
        self.is_small, self.limits = differences.few.values, compute_axis_limits(self.bounds)
        self.columns = create_change_columns("Difference", differences)
        baseline_values, model_values = (
            side.by_class[self.score.key] for side in (self.baseline, self.model)
        )
        self.scored = np.flatnonzero(~np.isnan(baseline_values) | ~np.isnan(model_values))
        improvements = self.bounds[self.scored, 1] * (-1 if self.score.direction == "lower" else 1)
        order = self.scored[np.argsort(improvements, kind="stable")]
        signs = classify_changes(self.score, self.bounds, self.is_small)[order]
        self.verdicts = {
            "worse": order[signs < 0].tolist(),
            "better": order[signs > 0][::-1].tolist(),
            "unclear": order[signs == 0].tolist(),
        }
        """The scored class indices in display order, with the largest significant changes first."""

    def format_counts(self) -> str:
        counts = (f"{len(self.verdicts[name]):,} {name}" for name in ("better", "worse", "unclear"))
        return f"{self.score.title}: {', '.join(counts)}"

    def create_cells(self, row: int) -> list[Cell]:
        """Both models' scores, and their difference."""
        sides = (
            create_cells(s, s.by_class, [self.score.key], row)[0]
            for s in (self.baseline, self.model)
        )
        change = create_change_cells(self.score, self.bounds[row], self.limits, self.is_small[row])
        return [*(replace(cell, spread="") for cell in sides), *change]

    def mark_small(self, name: Cell, row: int) -> Cell:
        return replace(name, text=f"{name.text} (few)") if self.is_small[row] else name


def _render_classes(
    models: Mapping[str, ScoreTable], model: str, differences: xr.Dataset
) -> Markup:
    changes = ClassChanges(models, model, differences)
    if not len(scored_indices := changes.scored):
        return Markup()
    categories, counts = changes.model.categories, changes.baseline.by_class
    names = list(abbreviate_names(categories.get_unique_names()).values())
    headings = abbreviate_names(models, 20)
    titles = create_columns("Segments", headings[next(iter(models))], headings[model])
    table = TableView([Column("Class"), Column("Kind", "label"), *titles, *changes.columns])

    def get_cells(row: int) -> list[object]:
        kind, truth_count = (
            KIND_NAMES.get(categories.isthing[row], ""),
            counts["tp"][row] + counts["fn"][row],
        )
        return [
            changes.mark_small(names[row], row),
            kind,
            f"{truth_count:,.0f}",
            *changes.create_cells(row),
        ]

    # Classes that are better or worse come first, and are truncated last.
    limit = (
        MAX_CLASS_ROWS
        if len(scored_indices) <= MAX_CLASS_ROWS
        else max(MAX_CLASS_ROWS // len(models), 25)
    )
    for change_name in ("worse", "better"):
        for row in changes.verdicts[change_name][:limit]:
            table.add_row(*get_cells(row))
        if (excess := len(changes.verdicts[change_name]) - limit) > 0:
            table.rows.append(
                NoteRow(f"⋮ {excess:,} more {change_name} classes are in {FULL_TABLE_HINT}")
            )
    unclear_indices = changes.verdicts["unclear"]
    capacity = max(
        MAX_CLASS_ROWS // (len(models) - 1) - len(scored_indices) + len(unclear_indices), 15
    )
    table.add_truncated_rows(unclear_indices, get_cells, capacity, FULL_TABLE_HINT)
    content = [render_table(table)]
    if changes.is_small[scored_indices].any():
        content.append(render_tag("div", SMALL_CLASS_NOTE, css="pk-dim"))
    title = "Per class: " + escape_html(abbreviate_names(models)[model])
    return render_details(title, f"({changes.format_counts()})", *content)


def render_comparison(
    overviews: Mapping[str, Overview],
    keys: Sequence[str],
    differences: xr.Dataset,
    class_differences: xr.Dataset,
    findings: Sequence[Finding],
) -> str:
    models = {name: overview.scores for name, overview in overviews.items()}
    (_, first), *others = models.items()
    return render_page(
        "pantk.Comparison",
        [
            render_tag("span", str(text.get_shared_rules(models.values()))),
            render_muted(text.describe_scope(first)),
        ],
        render_table(build_model_table(models, keys, differences)),
        *(_render_classes(models, model, class_differences) for model, _ in others),
        *render_footer(
            describe_comparison(overviews, keys, differences),
            list_comparison_notes(overviews, findings),
        ),
    )
