"""The table model that the text, HTML, LaTeX, Markdown and explorer renderers share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pantk.errors import escape_control_characters

MISSING = "–"


@dataclass(frozen=True)
class Cell:
    """`text` is unescaped user text or a number. Each renderer escapes it."""

    text: str = ""
    is_number: bool = False
    emphasis: Literal["", "bold", "dim"] = ""
    spread: str = ""
    """A standard deviation, to follow ±."""
    tooltip: str = ""
    link: Mapping[str, Any] | None = None
    """The action that a click triggers in the explorer."""
    swatch: str = ""
    """The color of a square before the text."""
    bar: str = ""
    """The CSS of a bar that is drawn instead of the text."""


@dataclass(frozen=True)
class Column:
    title: str | Cell = ""
    kind: Literal["number", "heading", "label", "name", "sentence", "bar"] = "number"
    """"number" and "heading" align right, and the others left. In the explorer, the title of a
    "heading" may wrap, as may the cells of a "name" or a "sentence"."""
    group: str = ""
    """A heading above the title, shared by adjacent columns of the same group."""
    separator: str = "  "
    """In plain text, the string that precedes the column."""
    width: int = 5
    """In plain text, the column's minimum width."""

    @property
    def is_right_aligned(self) -> bool:
        return self.kind in ("number", "heading")


class NoteRow(NamedTuple):
    """A row of text that spans all the columns."""

    text: str


def to_cell(value: object) -> Cell:
    return value if isinstance(value, Cell) else Cell(str(value))


def create_columns(*titles: str | Cell) -> list[Column]:
    return [Column(title) for title in titles]


@dataclass
class TableView:
    columns: Sequence[Column]
    rows: list[list[Cell] | NoteRow] = field(default_factory=list)
    total_count: int = 0
    """How many of the last rows summarize those above them."""

    def add_row(self, *cells: object) -> None:
        self.rows.append([to_cell(cell) for cell, _ in zip(cells, self.columns, strict=True)])

    def add_truncated_rows(
        self,
        indices: Sequence[int],
        get_cells: Callable[[int], list[object]],
        limit: int,
        source: str,
    ) -> None:
        """Add a row per index. Above `limit`, add only both ends and a reference to `source`."""
        end = len(indices) if len(indices) <= limit else limit // 3
        for index in indices[:end]:
            self.add_row(*get_cells(index))
        if end < len(indices):
            self.rows.append(NoteRow(f"⋮ {len(indices) - 2 * end:,} more classes are in {source}"))
            for index in indices[-end:]:
                self.add_row(*get_cells(index))

    def format_cells(self, format_cell: Callable[[Cell], str]) -> list[list[str]]:
        """Format the titles, and then every row that is not a `NoteRow`."""
        titles = [to_cell(column.title) for column in self.columns]
        rows = (row for row in (titles, *self.rows) if not isinstance(row, NoteRow))
        return [list(map(format_cell, row)) for row in rows]


def _format_plain_cell(cell: Cell) -> str:
    text = (
        "-"
        if cell.is_number and cell.text == MISSING
        else escape_control_characters(cell.text).replace("\n", " ")
    )
    return f"{text} ± {cell.spread}" if cell.spread else text


def render_text(table: TableView, rule_width: int | None = None) -> list[str]:
    """The titles, a rule, and the rows. The rule is by default as wide as the table."""
    rows = table.format_cells(_format_plain_cell)
    formats = []
    for column, texts in zip(table.columns, zip(*rows, strict=True), strict=True):
        alignment = ">" if column.is_right_aligned else "<"
        formats.append(f"{column.separator}{{:{alignment}{max(column.width, *map(len, texts))}}}")
    header, *lines = ("".join(formats).format(*row).rstrip() for row in rows)
    return [header, "-" * (rule_width or max(map(len, [header, *lines]))), *lines]
