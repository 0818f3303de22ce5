"""Page components shared by the result page and the comparison page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from pantk.display.colors import LOSS_COLORS
from pantk.display.html_parts import (
    render_footer,
    render_muted,
    render_page,
    render_score_line,
    render_tag,
)
from pantk.display.table import Cell, to_cell
from pantk.display.text import format_percent
from pantk.errors import format_count
from pantk.metrics.counts import QUALITY_KEYS
from pantk.metrics.rules import Rules
from pantk.metrics.score_table import ScoreTable


class Section(NamedTuple):
    title: str
    hint: str
    content: Callable[[], Sequence[object]]
    """Called lazily, since it may iterate over all segments."""


@dataclass(frozen=True)
class Page:
    heading: Sequence[Markup]
    top: Sequence[Markup]
    """The content above the examples."""
    sections: Sequence[Section]
    context: Sequence[str]
    notes: Sequence[str]

    def render_section(self, index: int) -> Markup:
        return render_tag("div", *self.sections[index].content())

    def render_html(self, title: str, *, whole: bool) -> str:
        """Render the page. Without `inline_sections`, the front end requests each section."""
        collapsibles = [
            render_tag(
                "details",
                render_tag(
                    "summary", render_tag("h2", section.title), " ", render_muted(section.hint)
                ),
                *([self.render_section(index)] if whole else []),
                **({"open": ""} if whole else {"data-section": index}),
            )
            for index, section in enumerate(self.sections)
        ]
        content = [*self.top, render_tag("section", css="pk-examples", hidden=""), *collapsibles]
        content += render_footer(self.context, self.notes, limit=len(self.notes) if whole else 20)
        return render_page(title, self.heading, *content, css="pk-explorer")


def render_placeholder(
    title: str, rules: Rules, image_count: int, models: Mapping[str, Mapping[str, np.ndarray]]
) -> str:
    """Render the placeholder shown while the page is computed. `models` has scores by group."""
    lines = [
        render_score_line(
            {
                rules.name.replace("PQ", k.upper()): format_percent(columns[k][0])
                for k in QUALITY_KEYS
            },
            name,
        )
        for name, columns in models.items()
    ]
    status = render_tag("p", "Waiting for Python…", role="status")
    heading = [render_tag("span", str(rules)), render_muted(format_count(image_count, "image"))]
    return render_page(
        title, heading, *lines, status, render_glossary(rules, {}), css="pk-explorer"
    )


def render_heading(title: str, hint: str, *content: object) -> Markup:
    return render_tag(
        "section",
        render_tag("div", render_tag("h2", title), " ", render_muted(hint), css="pk-title"),
        *content,
    )


def format_cause(cause: str) -> str:
    return cause.replace("_", " ")


def create_cause_cell(cause: str) -> Cell:
    return Cell(format_cause(cause), swatch=LOSS_COLORS[cause])


def create_link_cell(content: object, **action: Any) -> Cell:
    """Return a cell that triggers `action` on a click.

    `query` and `title` list examples, with `counts` per facet. `image` opens one image.
    """
    return replace(to_cell(content), link=action)


def describe_scores(scores: ScoreTable, keys: Iterable[str]) -> dict[str, str]:
    """Return glossary entries for `keys`, except PQ, SQ and RQ, which are always included."""
    definitions = (scores.definitions[key] for key in keys if key not in QUALITY_KEYS)
    return {score.title: score.description for score in definitions}


def render_glossary(rules: Rules, extra_terms: Mapping[str, str]) -> Markup:
    terms = {
        "PQ, panoptic quality": (
            "From 0 to 100; higher is better. For a class it is SQ × RQ. Every "
            "class weighs the same in the mean, however rare it is."
        ),
        "SQ, segmentation quality": "How well the found objects are drawn: their mean IoU.",
        "RQ, recognition quality": "How reliably objects are found, with none missed or made up.",
        "IoU, intersection over union": (
            "The pixels that two shapes share, over the pixels in either. A prediction matches a "
            f"true segment of its class at {rules.criterion}."
        ),
        "TP, FP, FN": (
            "True positives are matches, false positives are predictions with no match, and false "
            "negatives are true segments with no match."
        ),
        **extra_terms,
    }
    items = (
        render_tag("div", render_tag("dt", term), render_tag("dd", meaning))
        for term, meaning in terms.items()
    )
    return render_tag("dl", *items, css="pk-terms")


def describe_kinds(isthing: np.ndarray) -> dict[str, str]:
    meaning = "Things can be counted, such as cars. Stuff is a region, such as road."
    return {"Things, stuff": meaning} if len(set(isthing.tolist())) > 1 else {}
