"""The colors shared by all reprs, plots and reports.

They are Okabe and Ito's colorblind-safe hues and a few of Paul Tol's, all of medium lightness
so that they are visible on light and on dark backgrounds.
"""

from collections.abc import Iterable

import numpy as np

from pantk.analysis.causes import CAUSES
from pantk.core.categories import STUFF, Categories
from pantk.scenes.scene import CORRECT, OTHER_CLASS, OUTLINE, UNSCORED, Scene

CAUSE_COLORS: dict[str, str] = {
    "outline": "#56B4E9",
    "wrong_class": "#CC79A7",
    "merged": "#009E73",
    "split": "#E3D534",
    "near_miss": "#E69F00",
    "missed": "#D55E00",
    "spurious": "#0072B2",
}
LOSS_COLORS = CAUSE_COLORS | {"absent": "#5C5470"}
"""Adds the one loss that no segment causes: an absent class that the protocol scores as 0."""

RETAINED_SCORE_COLOR = "#B4B9BF"
"""The part of a stacked bar that shows the score, as opposed to the losses."""

GROUP_COLORS: dict[str, str] = {"all": "#8A9199", "things": "#4477AA", "stuff": "#DDAA33"}
SCORE_COLORS: dict[str, str] = {
    "pq": "#0072B2",
    "sq": "#009E73",
    "rq": "#D55E00",
    "precision": "#CC79A7",
    "recall": "#E69F00",
    "f1": "#882255",
    "accuracy": "#56B4E9",
}
MODEL_COLORS = (
    "#7F868E", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255",
    "#999933", "#6A4CC7",
)  # fmt: skip
CHANGE_COLORS: dict[int, str] = {1: "#0072B2", -1: "#D55E00", 0: "#999999"}
"""Better, worse and unclear."""

TRACK_COLORS = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#E3D534", "#882255",
    "#44BBBB", "#999933", "#B399DD",
)  # fmt: skip

CLASS_COLORS = (
    "#8C8FA8", "#FFAABB", "#EE8866", "#DDCC77", "#332288", "#EEDD44", "#AA4499", "#44AA77",
    "#BBCC33", "#99DDFF", "#CC3311", "#882255", "#3377CC", "#44BBBB", "#EE9911", "#117733",
    "#CC6677", "#999933", "#B399DD",
)  # fmt: skip
"""No palette this large is distinguishable by every viewer, so maps also have names and borders."""


VOID_COLOR, BACKGROUND_COLOR = "#2B2B2B", "#F4F4F4"
ATTRIBUTION_COLORS = {
    CORRECT: BACKGROUND_COLOR,
    UNSCORED: "#707070",
    OUTLINE: CAUSE_COLORS["outline"],
    OTHER_CLASS: "#D2D2D2",
}
SHADE_OFFSETS = np.array([0, 0.34, -0.3, 0.17, -0.15])
FADE_FRACTION = 0.7


def list_other_colors(*, selection: bool) -> dict[str, str]:
    """Return the legend entries that follow the causes. `has_selection` adds "other classes"."""
    colors = {"correct": ATTRIBUTION_COLORS[CORRECT], "not scored": ATTRIBUTION_COLORS[UNSCORED]}
    if selection:
        colors["other classes"] = ATTRIBUTION_COLORS[OTHER_CLASS]
    return colors | {"void": VOID_COLOR}


def parse_hex_colors(colors: Iterable[str]) -> np.ndarray:
    """Convert "#rrggbb" strings to an (n, 3) array of RGB values in [0, 1]."""
    digits = "".join(color[1:] for color in colors)
    return np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, 3) / np.float32(255)


_CLASS_RGB = parse_hex_colors(CLASS_COLORS)
_CAUSE_RGB = parse_hex_colors(CAUSE_COLORS[cause] for cause in CAUSES)
_ERROR_CODE_RGB = parse_hex_colors(ATTRIBUTION_COLORS[code] for code in sorted(ATTRIBUTION_COLORS))
UNLABELED_RGB = parse_hex_colors([BACKGROUND_COLOR, VOID_COLOR])
"""Indexed by BACKGROUND and VOID."""


def get_class_colors(categories: Categories, category: np.ndarray) -> np.ndarray:
    """Return each category's declared color, or a palette color if it has none."""
    return parse_hex_colors(
        (index >= 0 and categories.colors[index]) or CLASS_COLORS[index % len(CLASS_COLORS)]
        for index in categories.find_indices(category).tolist()
    )


def count_color_variants(categories: Categories) -> int:
    """Return the number of colors available to the segments of one class."""
    return len(_CLASS_RGB if len(categories) == 1 else SHADE_OFFSETS)


def compute_segment_colors(
    categories: Categories, category: np.ndarray, keys: np.ndarray
) -> np.ndarray:
    """Return a hue per class and a shade per key, independent of the image's other segments.

    If there is only one class, the key selects the hue.
    """
    keys = keys % count_color_variants(categories)
    if len(categories) == 1:
        return _CLASS_RGB[keys]
    colors = get_class_colors(categories, category)
    shades = np.where(categories.get_kinds(category) == STUFF, 0, SHADE_OFFSETS[keys])[:, None]
    return colors + shades * np.where(shades > 0, 1 - colors, colors)


def compute_shade_keys(scene: Scene) -> np.ndarray:
    """Return a color key for each segment. A matched prediction has its truth segment's key.

    The ids of unmatched predictions are remapped, so that one that equals a truth id does not
    look like a match.
    """
    outcomes = scene.segments
    pred_keys = np.where(outcomes.partner < 0, outcomes.id // 2 + 7, outcomes.id[outcomes.partner])
    keys = np.where(outcomes.is_pred, pred_keys, outcomes.id)
    return keys % count_color_variants(scene.categories)


def compute_side_colors(scene: Scene, segment_indices: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the color of each segment, void or background. Unselected classes are faded."""
    colors = UNLABELED_RGB[np.minimum(segment_indices, -1)]
    valid_indices = segment_indices[segment_indices >= 0]
    base_colors = compute_segment_colors(
        scene.categories, scene.segments.category[valid_indices], keys[valid_indices]
    )
    fade = FADE_FRACTION * ~scene.segments.selected[valid_indices, None]
    colors[segment_indices >= 0] = base_colors + fade * (0.9 - base_colors)
    return colors


def compute_error_colors(scene: Scene) -> np.ndarray:
    """Return the color of each pair of the overlay. Correct segments are slightly darkened."""
    error_codes = scene.overlay.attribution
    colors = _ERROR_CODE_RGB[np.minimum(error_codes, -1)]
    colors[error_codes >= 0] = _CAUSE_RGB[scene.segments.cause[error_codes[error_codes >= 0]]]
    colors[(error_codes == CORRECT) & (scene.overlay.truth >= 0)] *= 0.95
    return colors
