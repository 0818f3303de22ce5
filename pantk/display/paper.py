"""A table of scores for a paper, as LaTeX or as Markdown."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pantk.analysis.paper import PaperTable
from pantk.errors import InputError, escape_control_characters

from . import text
from .score_tables import (
    choose_decimals,
    create_score_cell,
    format_interval,
    format_title,
    format_value,
)
from .table import MISSING, Cell, Column, TableView

MAX_ROWS_PER_PAGE = 45
"""A LaTeX float cannot break across pages, so a longer table is split into several floats."""

_GREEK_LETTERS = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho
sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""
_MATH_COMMANDS = {
    "<": "<", ">": ">", "|": "|", "−": "-", "≥": r"\geq", "≤": r"\leq", "±": r"\pm", "×": r"\times",
    "→": r"\rightarrow", "≈": r"\approx", "∞": r"\infty", "†": r"^\dagger", "↓": r"\downarrow",
}  # fmt: skip
for _name in _GREEK_LETTERS.split():
    _letter = f"{'SMALL' if _name.islower() else 'CAPITAL'} LETTER {_name.replace('mbd', 'md')}"
    _MATH_COMMANDS[unicodedata.lookup(f"GREEK {_letter}")] = "\\" + _name
_LATEX_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: f"${command}$" for char, command in _MATH_COMMANDS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    # After a row's end, [ and * would be read as options. The default font has no straight quote.
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
)
_MARKDOWN_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "\\`*_[]|$~"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
)


def _normalize_line(text: object) -> str:
    return unicodedata.normalize("NFC", escape_control_characters(text)).replace("\n", " ")


def _escape_latex(text: object) -> str:
    # Prevent ligatures: two hyphens, as in Mapillary's class names, would become a dash.
    return re.sub(r"([-',])(?=\1)", r"\1{}", _normalize_line(text).translate(_LATEX_ESCAPES))


def _escape_markdown(text: object) -> str:
    return _normalize_line(text).translate(_MARKDOWN_ESCAPES)


class _Dialect(NamedTuple):
    escape: Callable[[object], str]
    bold: str
    spread: str
    minus: str
    missing: str

    def format_cell(self, cell: Cell) -> str:
        if not cell.is_number:
            return self.escape(cell.text)
        number = self.missing if cell.text == MISSING else cell.text.replace("-", self.minus)
        number = self.bold.format(number) if cell.emphasis == "bold" else number
        return self.spread.format(number, cell.spread) if cell.spread else number


_LATEX = _Dialect(_escape_latex, r"\textbf{{{}}}", r"{}\,{{\scriptsize$\pm$\,{}}}", "$-$", "--")
_MARKDOWN = _Dialect(_escape_markdown, "**{}**", "{} ± {}", "−", MISSING)


def _create_score_cells(paper: PaperTable, index: int) -> np.ndarray:
    """The cells of one of `paper.columns`, over (row, heading), with the best model in bold."""
    values, stds = paper.values[..., index], paper.stds[..., index]
    cells, score = np.empty(values.shape, object), paper.definitions.get(paper.columns[index])
    if score is None:
        for position, value in np.ndenumerate(values):
            # A mean count over runs is not an integer.
            spread = "" if np.isnan(stds[position]) else f"{stds[position]:.1f}"
            cells[position] = Cell(f"{value:.{1 if spread else 0}f}", is_number=True, spread=spread)
        return cells
    decimals = choose_decimals(score, values, paper.digits)
    # Compare the rounded values, so that those that print the same are tied.
    rounded = np.vectorize(lambda value: float(f"{score.scale * value:.{decimals}f}"), [float])(
        values
    )
    merit = score.to_merit(rounded)
    is_best = merit == np.fmax.reduce(merit, axis=int(paper.has_class_rows), keepdims=True)
    for position, value in np.ndenumerate(values):
        cell = create_score_cell(score, value, float(stds[position]), decimals)
        cells[position] = (
            replace(cell, emphasis="bold") if is_best[position] and len(paper.models) > 1 else cell
        )
    return cells


def build_table(paper: PaperTable) -> TableView:
    definitions = paper.definitions
    titles = [
        format_title(definitions[k]) if k in definitions else k.upper() for k in paper.columns
    ]
    visible_columns = list(zip(*np.nonzero(paper.is_shown), strict=True))
    columns = [
        Column(titles[index], group=(paper.headings or [""])[heading])
        for heading, index in visible_columns
    ]
    cells = [_create_score_cells(paper, index) for index in range(len(titles))]
    rows = [
        [cells[index][row, heading] for heading, index in visible_columns]
        for row in range(len(paper.rows))
    ]
    if paper.corner:
        columns.insert(0, Column(paper.corner, "name"))
        rows = [[Cell(name), *row] for name, row in zip(paper.rows, rows, strict=True)]
    if paper.differences is not None:
        score, level = definitions[paper.columns[0]], paper.differences.attrs["level"]
        columns += [Column(f"Δ{score.title}"), Column(f"{100 * level:g}% interval")]
        bounds = np.vstack([np.full(3, np.nan), paper.differences[score.key].values[:, 0]])
        decimals = choose_decimals(score, paper.values[..., 0], paper.digits)
        for row, row_bounds in zip(rows, bounds, strict=True):
            row.append(
                Cell(format_value(score, row_bounds[1], decimals, signed=True), is_number=True)
            )
            row.append(
                Cell(format_interval(score, row_bounds, decimals) or MISSING, is_number=True)
            )
    return TableView(columns, [*rows], paper.totals)


def _format_caption(paper: PaperTable, table: TableView, caption: str | None) -> str:
    models, scores = paper.models, paper.definitions.values()
    first, rules = next(iter(models.values())), text.get_shared_rules(models.values())
    sentences = [f"{rules}; {text.describe_scope(first)}.", *text.describe_min_scores(models)]
    has_bold = any("bold" in row for row in table.format_cells(lambda cell: cell.emphasis))
    if any(score.scale == 100 for score in scores):
        exception = " unless a unit is given" if any(score.scale == 1 for score in scores) else ""
        sentences.append(f"Scores are in %{exception}{', the best in bold' if has_bold else ''}.")
    elif has_bold:
        sentences.append("The best is in bold.")
    if any(score.direction == "lower" for score in scores):
        sentences.append("↓: lower is better.")
    sentences += [f"{s.title} is best at 0." for s in scores if s.direction == "zero"]
    sentences += text.describe_runs(models)
    if paper.differences is not None:
        attrs = paper.differences.attrs
        runs = " and runs" if any(model.run_count > 1 for model in models.values()) else ""
        sentences.append(
            f"Δ is from {paper.rows[0]}, with a paired interval over {attrs['resampled']}{runs}."
        )
        sentences += [attrs["notes"]] if "notes" in attrs else []
    if caption and (caption := str(caption).strip()):
        sentences.insert(0, caption if caption[-1] in ".!?:" else f"{caption}.")
    return " ".join(sentences)


def render_markdown(paper: PaperTable, caption: str | None) -> str:
    """Markdown has no column spans, so each title repeats its group."""
    table = build_table(paper)
    template = "{} ({})" if paper.has_class_rows and len(paper.columns) == 1 else "{} {}"
    table.columns = [
        replace(column, title=template.format(column.group, column.title))
        if column.group
        else column
        for column in table.columns
    ]
    titles, *rows = table.format_cells(_MARKDOWN.format_cell)
    widths = [max(3, *map(len, column)) for column in zip(titles, *rows, strict=True)]
    formats = [
        f"{'>' if column.is_right_aligned else '<'}{width}"
        for column, width in zip(table.columns, widths, strict=True)
    ]
    rule = [f"{':':-{spec}}" for spec in formats]
    lines = (" | ".join(map(format, row, formats, strict=True)) for row in (titles, rule, *rows))
    caption = _escape_markdown(_format_caption(paper, table, caption))
    return "".join(f"| {line} |\n" for line in lines) + f"\nTable: {caption}\n"


def _format_latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_latex_header(columns: Sequence[Column]) -> list[str]:
    spans, rules, start = [], [], 1
    for group, members in groupby(column.group for column in columns):
        count = len(list(members))
        if group:
            spans.append(rf"\multicolumn{{{count}}}{{c}}{{{_escape_latex(group)}}}")
            rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
        else:
            spans += [""] * count
        start += count
    titles = _format_latex_row([_escape_latex(column.title) for column in columns])
    return [_format_latex_row(spans), " ".join(rules), titles] if rules else [titles]


def render_latex(paper: PaperTable, caption: str | None, label: str | None, wide: bool) -> str:
    if label is not None and not re.fullmatch(r"[\w:./+ -]+", str(label), re.ASCII):
        raise InputError(f'label must be a key such as "tab:main", got {label!r}.')
    table = build_table(paper)
    columns = table.columns
    if len(paper.columns) == 1:  # the score's title then spans the groups instead of repeating
        columns = [replace(c, title=c.group, group=str(c.title)) if c.group else c for c in columns]
    layout = "".join("r" if column.is_right_aligned else "l" for column in columns)
    rows = list(map(_format_latex_row, table.format_cells(_LATEX.format_cell)[1:]))
    if 0 < table.total_count < len(rows):
        rows[-table.total_count] = "\\midrule\n    " + rows[-table.total_count]
    float_count, environment = -(-len(rows) // MAX_ROWS_PER_PAGE), "table*" if wide else "table"
    step = -(-len(rows) // float_count)
    lines = [r"% Needs \usepackage{booktabs, graphicx}"]
    for start in range(0, len(rows), step):
        if start:
            heading = [r"\addtocounter{table}{-1}", r"\caption[]{Continued.}"]
        else:
            heading = [rf"\caption{{{_escape_latex(_format_caption(paper, table, caption))}}}"]
            heading += [] if label is None else [rf"\label{{{label}}}"]
        header, body = _format_latex_header(columns), rows[start:][:step]
        contents = [
            r"\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
            *heading,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{layout}}}",
            *(f"  {line}" for line in (r"\toprule", *header, r"\midrule", *body, r"\bottomrule")),
            r"\end{tabular}}",
        ]
        lines += [rf"\begin{{{environment}}}[tp]", *(f"  {line}" for line in contents)]
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"
