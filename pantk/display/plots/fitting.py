"""Measures text and fits it to a maximum width. Lengths are in points."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from pantk.display.text import shorten_names, truncate_text

MIN_FONT_SIZE = 5.0
"""The smallest font size that journals allow."""
MIN_LINE_SPACING = 1.06
"""The minimum distance between adjacent labels, as a multiple of their font size."""
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties for user text, in which `$` must not start math mode."""
MIN_NAME_LENGTH = 10


def measure_width(owner: Any, text: str, font_size: Any) -> float:
    """Return the width that `text` would have on the figure of `owner`."""
    artist = Text(text=text, fontsize=font_size, figure=owner.figure, **LITERAL)
    # Hinting makes small text wider or narrower on screen than in print.
    font = artist.get_fontproperties()
    measure = text_to_path.get_text_width_height_descent
    unhinted_width = max(measure(line, font, ismath=False)[0] for line in text.split("\n"))
    return max(unhinted_width, artist.get_window_extent().width * 72 / owner.figure.dpi)


def wrap_text(text: Text, max_width: float) -> None:
    """Wrap `text` to `max_width` at spaces, or within a word that is too long."""

    def is_within_width(line: str) -> bool:
        return measure_width(text, line, text.get_fontsize()) <= 0.98 * max_width

    lines = []
    for remainder in text.get_text().split("\n"):
        while len(remainder) > 1 and not is_within_width(remainder):
            spaces = [index for index, char in enumerate(remainder) if char == " " and index]
            ends = [*spaces[::-1], *range(len(remainder) - 1, 0, -1)]
            end = next((end for end in ends if is_within_width(remainder[:end])), 1)
            lines.append(remainder[:end])
            remainder = remainder[end:].lstrip()
        lines.append(remainder)
    text.set_text("\n".join(lines))


def shrink_to_fit(text: Text, lines: Sequence[tuple[str, str]], max_width: float) -> None:
    """Fit (name, suffix) `lines` by reducing the font size, then truncating only the names."""
    font_size = float(text.get_fontsize())
    fitted_lines = [name + suffix for name, suffix in lines]
    if (width := measure_width(text, "\n".join(fitted_lines), font_size)) > max_width:
        font_size = max(0.97 * font_size * max_width / width, MIN_FONT_SIZE + 0.5)
        for index, (name, suffix) in enumerate(lines):
            for limit in range(len(name) - 1, 2, -1):
                if measure_width(text, fitted_lines[index], font_size) <= max_width:
                    break
                fitted_lines[index] = truncate_text(name, limit) + suffix
    text.set(text="\n".join(fitted_lines), fontsize=font_size)


def measure_max_width(owner: Any, names: Sequence[str], font_size: float) -> float:
    longest = sorted(set(names), key=lambda name: (-len(name), name))[:25]
    return max((measure_width(owner, name, font_size) for name in longest), default=0)


def truncate_to_width(
    owner: Any, names: Sequence[str], font_size: float, max_width: float
) -> list[str]:
    """Truncate `names` to `max_width`, but only as far as they stay unique."""
    labels, limit = list(names), max(map(len, names), default=0)
    while (
        limit > MIN_NAME_LENGTH
        and (width := measure_max_width(owner, labels, font_size)) > max_width
    ):
        limit = max(min(limit - 1, math.ceil(limit * max_width / width)), MIN_NAME_LENGTH)
        labels = list(map(shorten_names(names, limit).__getitem__, names))
    return labels


def choose_font_size(pitch: float, max_font_size: float) -> tuple[float, int]:
    """Return the font size for labels `pitch` apart, and n if only every nth label fits."""
    step = math.ceil(MIN_FONT_SIZE * MIN_LINE_SPACING / max(pitch, 1e-6))
    if step > 1:  # labels are skipped anyway, so use a more legible size
        step = math.ceil(min(6.5, max_font_size) * MIN_LINE_SPACING / max(pitch, 1e-6))
    return min(max_font_size, step * pitch / MIN_LINE_SPACING), step


def set_row_labels(
    ax: Axes, positions: np.ndarray, names: Sequence[str], font_size: float, step: int = 1
) -> None:
    ax.tick_params(axis="y", length=2 * (step > 1), pad=2, labelsize=font_size)
    ax.set_yticks(positions[::step], names[::step], **LITERAL)


def set_column_labels(
    ax: Axes,
    names: Sequence[str],
    pitch: float,
    max_font_size: float,
    max_height: float,
    notes: Sequence[str] = (),
) -> None:
    """Label x = 0, 1, … horizontally if `names` fit, else vertically and at most `max_height` long.

    Each of `notes` is placed below its name, or after it if vertical.
    """
    names = [truncate_text(name, 60) for name in names]
    font_size = min(
        max_font_size,
        max_font_size
        * (pitch - 3)
        / max(measure_max_width(ax, [*names, *notes], max_font_size), 1),
    )
    is_horizontal, step = font_size >= min(6.5, max_font_size), 1
    if not is_horizontal:
        font_size, step = choose_font_size(pitch, min(max_font_size, 7))
        names = truncate_to_width(
            ax, names, font_size, max_height - measure_max_width(ax, notes, font_size)
        )
    if notes:
        template = "{}\n{}" if is_horizontal else "{} ({})"
        names = [template.format(*pair) for pair in zip(names, notes, strict=True)]
    ax.tick_params(axis="x", length=2 * (step > 1), pad=2, labelsize=font_size)
    positions = np.arange(len(names))
    ax.set_xticks(positions[::step], names[::step], rotation=0 if is_horizontal else 90, **LITERAL)
