"""The colors and markers of models, things and stuff, which are the same in every plot."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from pantk.core.categories import STUFF, THING, UNSTATED
from pantk.display.colors import GROUP_COLORS, MODEL_COLORS
from pantk.display.text import shorten_names

MARKERS = "os^DvPX<>h"
KIND_STYLES = {
    THING: ("Things", GROUP_COLORS["things"]),
    STUFF: ("Stuff", GROUP_COLORS["stuff"]),
    UNSTATED: ("Classes", GROUP_COLORS["all"]),
}


def list_kind_styles(isthing: np.ndarray) -> list[tuple[int, str, str]]:
    """Return the flag, name and color of each kind in `isthing`."""
    present = [(kind, *style) for kind, style in KIND_STYLES.items() if (isthing == kind).any()]
    return [
        (kind, "Unstated" if kind == UNSTATED and len(present) > 1 else name, color)
        for kind, name, color in present
    ]


class SeriesStyle(NamedTuple):
    name: str
    color: str
    marker: str


def assign_model_styles(models: Iterable[str]) -> dict[str, SeriesStyle]:
    """Assign gray to the baseline and a color to each other model. Markers are for grayscale."""
    names = shorten_names(models)
    colors = list(MODEL_COLORS)
    if len(names) > len(colors):  # more hues are indistinguishable, so show the order instead
        colors[1:] = map(to_hex, colormaps["turbo"](np.linspace(0.05, 0.95, len(names) - 1)))
    return {
        model: SeriesStyle(name, colors[index], MARKERS[index % len(MARKERS)])
        for index, (model, name) in enumerate(names.items())
    }
