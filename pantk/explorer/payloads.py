"""JSON payloads for the front end. Ids are sent as strings, to avoid a loss of precision."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from pantk.analysis.causes import CAUSES
from pantk.analysis.changes import CHANGES
from pantk.core.categories import Categories
from pantk.display.colors import (
    ATTRIBUTION_COLORS,
    BACKGROUND_COLOR,
    CAUSE_COLORS,
    CHANGE_COLORS,
    VOID_COLOR,
    compute_shade_keys,
    compute_side_colors,
    list_other_colors,
)
from pantk.display.text import describe_counterpart, format_percent
from pantk.errors import escape_control_characters
from pantk.metrics.matching import OUTCOMES
from pantk.scenes.scene import Scene

from .parts import format_cause

OUTCOME_LABELS = {
    "tp": "matched",
    "fp": "false positive",
    "fn": "false negative",
    "ignored": "ignored, as it lies on void or a crowd",
    "crowd": "a crowd, which is not scored",
    "empty": "no pixels",
    "pooled": "scored with the rest of its class",
}


def build_vocabulary(
    all_classes: Categories, scored: Categories, models: Sequence[str]
) -> dict[str, Any]:
    """Return the names and colours for the integer codes in examples and scenes."""
    causes = [{"name": format_cause(cause), "colour": CAUSE_COLORS[cause]} for cause in CAUSES]
    signs = zip(CHANGES, (1, -1), strict=True)
    changes = [{"name": name, "colour": CHANGE_COLORS[sign]} for name, sign in signs]
    legend = list_other_colors(selection=len(scored) < len(all_classes))
    return {
        "models": list(map(escape_control_characters, models)),
        "classes": list(map(escape_control_characters, all_classes.get_unique_names())),
        "scored": all_classes.find_indices(scored.ids).tolist(),
        "causes": causes,
        "outcomes": [OUTCOME_LABELS[outcome] for outcome in OUTCOMES],
        "facet": "cause" if len(models) == 1 else "change",
        "facets": causes if len(models) == 1 else changes,
        "key": causes + [{"name": name, "colour": color} for name, color in legend.items()],
        "blames": {str(code): color for code, color in ATTRIBUTION_COLORS.items()},
        "blanks": {"-1": VOID_COLOR, "-2": BACKGROUND_COLOR},
    }


def format_segment_keys(is_pred: np.ndarray, ids: np.ndarray) -> list[str]:
    """Return keys such as "t12" and "p7"."""
    return [f"{'tp'[side]}{id}" for side, id in zip(is_pred.tolist(), ids.tolist(), strict=True)]


def serialize_scenes(
    scenes: Sequence[Scene], image_index: int, jpeg: bytes | None
) -> dict[str, Any]:
    """Serialize one viewport for every model. Coordinates are (y, x) in full-image pixels."""
    viewport = scenes[0].view
    return {
        "image": image_index,
        "name": escape_control_characters(scenes[0].image),
        "plane": viewport.full_plane,
        "origin": [span.start for span in viewport.plane],
        "step": [span.step for span in viewport.plane],
        "shape": viewport.shape,
        "aspect": viewport.aspect
        if len(viewport.drawn_axes) > 1
        else 1,  # a strip fills any height
        "dims": viewport.dims,
        "drawn": [viewport.dims[axis] for axis in viewport.drawn_axes],
        "cuts": [
            {"dim": dim, "index": index, "length": viewport.full_shape[viewport.dims.index(dim)]}
            for dim, index in viewport.slice_indices.items()
        ],
        "photo": jpeg and f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
        "models": list(map(_serialize_model, scenes)),
    }


def _serialize_model(scene: Scene) -> dict[str, Any]:
    """Serialize the visible segments only. The pairs hold indices into that subset."""
    overlay, outcomes, scores = scene.overlay, scene.segments, scene.scores
    indices = np.unique(np.concatenate([overlay.truth, overlay.pred, [scene.focus]]))
    indices = indices[indices >= 0]
    classes = scene.categories.find_indices(outcomes.category)
    counterpart = outcomes.counterpart[indices]
    fills = compute_side_colors(scene, indices, compute_shade_keys(scene))
    pairs = {"truth": overlay.truth, "pred": overlay.pred, "blame": overlay.attribution}
    return {
        "score": f"{scene.rules.name} {format_percent(scores['pq'])}",
        "counts": f"{scores['fn']:,} FN, {scores['fp']:,} FP, {scores['tp']:,} TP",
        "unit": scene.view.unit,
        "runs": _pack_runs(np.diff(overlay.runs.starts), overlay.runs.values),
        "pairs": {
            name: np.where(column < 0, column, indices.searchsorted(column)).tolist()
            for name, column in pairs.items()
        },
        "segments": {
            "key": format_segment_keys(outcomes.is_pred[indices], outcomes.id[indices]),
            "class": classes[indices].tolist(),
            "area": outcomes.area[indices].tolist(),
            "outcome": outcomes.outcome[indices].tolist(),
            "cause": np.where(outcomes.selected, outcomes.cause, -1)[indices].tolist(),
            "iou": outcomes.iou[indices].round(3).tolist(),
            "counterpart": np.where(
                np.isin(counterpart, indices), indices.searchsorted(counterpart), -1
            ).tolist(),
            "event": outcomes.event[indices].tolist(),
            "track": [str(n) if n >= 0 else "" for n in outcomes.track[indices].tolist()],
            "beside": [
                ""
                if outcomes.iou[index]
                else escape_control_characters(
                    "".join(describe_counterpart(scene.categories, outcomes, index))
                )
                for index in indices
            ],
            "score": [
                round(s, 3) if np.isfinite(s) else None for s in outcomes.score[indices].tolist()
            ],
            "colour": (np.rint(255 * fills).astype(np.int64) @ [65536, 256, 1]).tolist(),
        },
    }


def _pack_runs(lengths: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """Deflate the byte planes of `lengths` and then of `values`, least significant first."""
    widths = [max(1, -(-int(column.max()).bit_length() // 8)) for column in (lengths, values)]
    planes = (
        column.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :width].T.tobytes()
        for column, width in zip((lengths, values), widths, strict=True)
    )
    return {"widths": widths, "data": base64.b64encode(zlib.compress(b"".join(planes), 3)).decode()}
