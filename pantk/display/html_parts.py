"""Elements shared by the HTML reprs. `str` content is escaped, and `Markup` is not."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files

from markupsafe import Markup, escape

from pantk.core.categories import STUFF, THING
from pantk.errors import escape_control_characters, format_count

from .table import Cell, NoteRow, TableView, to_cell

KIND_NAMES = {THING: "thing", STUFF: "stuff"}
MAX_NOTE_LENGTH = 600
BAR_BACKGROUND = "#8882"
_CSS_CLASSES = {
    "number": "",
    "heading": "h",
    "label": "l",
    "name": "n",
    "sentence": "t",
    "bar": "w",
}


def escape_html(text: object) -> Markup:
    """Escape `text`. Wrap each $ in a span, or MathJax would parse two of them as a formula."""
    if isinstance(text, Markup):
        return text
    if isinstance(text, Cell):
        return _render_cell(text)
    return Markup(_escape_attribute(text).replace("$", "<span>$</span>"))


def _escape_attribute(text: object) -> str:
    return str(escape(escape_control_characters(text)))


def render_tag(name: str, *content: object, css: str = "", **attributes: object) -> Markup:
    all_attributes = ({"class": css} if css else {}) | attributes
    attribute_text = "".join(
        f' {key}="{_escape_attribute(value)}"' for key, value in all_attributes.items()
    )
    if name == "img":  # it has no end tag
        return Markup(f"<img{attribute_text}/>")
    return Markup(f"<{name}{attribute_text}>{''.join(map(escape_html, content))}</{name}>")


def render_muted(text: object) -> Markup:
    return render_tag("span", text, css="pk-dim")


def _truncate(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def format_gradient(stops: Iterable[tuple[str, float]]) -> str:
    """Return a bar as a CSS background. Each color in `stops` ends at its position, in [0, 1]."""
    parts, previous_end = [], 0.0
    for color, position in stops:
        if (end := round(100 * position, 1)) > previous_end:
            parts.append(f"{color} 0 {end:g}%")
            previous_end = end
    return (
        f"linear-gradient(90deg,{','.join(parts)},{BAR_BACKGROUND} 0)" if parts else BAR_BACKGROUND
    )


def _render_cell(cell: Cell) -> Markup:
    tooltip = {"title": _truncate(cell.tooltip, MAX_NOTE_LENGTH)} if cell.tooltip else {}
    if cell.bar:
        return render_tag("div", style=cell.bar, **({"role": "img"} | tooltip if tooltip else {}))
    content = escape_html(f"{cell.text} ± {cell.spread}" if cell.spread else cell.text)
    if cell.emphasis:
        content = render_tag("b", content) if cell.emphasis == "bold" else render_muted(content)
    if cell.swatch:
        content = render_tag("i", css="pk-swatch", style=f"background:{cell.swatch}") + content
    if tooltip:
        content = render_tag("span", content, **tooltip)
    if cell.link is None:
        return content
    # The button is styled as plain text until the explorer's script enables it.
    action = json.dumps(
        cell.link, ensure_ascii=False, separators=(",", ":"), default=lambda v: v.tolist()
    )
    return render_tag("button", content, type="button", disabled="", **{"data-action": action})


def render_table(table: TableView, css: str = "") -> Markup:
    classes = [_CSS_CLASSES[column.kind] for column in table.columns]
    titles = (
        render_tag("th", to_cell(column.title), css=name if column.is_right_aligned else "l")
        for column, name in zip(table.columns, classes, strict=True)
    )
    rows = [
        render_tag("tr", render_tag("td", render_muted(row.text), colspan=len(classes)))
        if isinstance(row, NoteRow)
        else render_tag(
            "tr",
            *(render_tag("td", cell, css=name) for cell, name in zip(row, classes, strict=True)),
        )
        for row in table.rows
    ]
    content = render_tag(
        "table", render_tag("thead", render_tag("tr", *titles)), render_tag("tbody", *rows)
    )
    return render_tag("div", content, css=f"pk-scroll {css}".strip())


def render_score_line(values: Mapping[str, str], scope: str, css: str = "") -> Markup:
    entries = (
        render_tag("span", f"{title} ", render_tag("b", value), " ")
        for title, value in values.items()
    )
    return render_tag("div", *entries, render_muted(scope), css=f"pk-key {css}".strip())


def render_details(title: object, hint: str, *content: object, is_open: bool = False) -> Markup:
    summary = render_tag("summary", render_tag("b", title), " ", render_muted(hint))
    return render_tag("details", summary, *content, **({"open": ""} if is_open else {}))


def render_footer(context: Sequence[str], notes: Sequence[str], limit: int = 20) -> list[Markup]:
    """Render `notes`, expanded because they may invalidate the score, and then `context`."""
    items = [render_tag("li", _truncate(note, MAX_NOTE_LENGTH)) for note in notes[:limit]]
    if len(notes) > limit:
        items.append(
            render_tag("li", f"and {format_count(len(notes) - limit, 'more note')}, in .notes")
        )
    details = (
        [render_details("Notes", f"({len(notes)})", render_tag("ul", *items), is_open=True)]
        if notes
        else []
    )
    return details + [
        render_tag("div", _truncate(line, MAX_NOTE_LENGTH), css="pk-dim") for line in context
    ]


@cache
def _load_stylesheet() -> Markup:
    css = files(__package__).joinpath("repr.css").read_text("utf-8")
    return Markup(re.sub(r"/\*.*?\*/|\n", "", css, flags=re.DOTALL))


def render_page(title: str, heading: Sequence[Markup], *content: Markup, css: str = "") -> str:
    # The spaces keep the heading readable where a viewer strips styles, as GitHub does.
    head = render_tag("div", Markup(" ".join([render_tag("b", title), *heading])), css="pk-head")
    return str(
        render_tag(
            "div",
            render_tag("style", _load_stylesheet()),
            head,
            *content,
            css=f"pantk {css}".strip(),
        )
    )
