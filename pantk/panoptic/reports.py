"""Convert a result to the structures that hotcoco returns."""

from typing import Any

import numpy as np

from pantk import __version__
from pantk.analysis.overview import Overview
from pantk.metrics.counts import QUALITY_KEYS
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.semantic import SEMANTIC
from pantk.metrics.terms import GROUPS

METRIC_NAMES = [score.upper() + suffix for suffix in ("", "_th", "_st") for score in QUALITY_KEYS]
NOT_COMPUTED = -1.0


def _replace_nan(value: float) -> float:
    return NOT_COMPUTED if np.isnan(value) else float(value)


def _get_scores(columns: dict[str, np.ndarray], index: int) -> dict[str, Any]:
    return {name: _replace_nan(columns[name][index]) for name in QUALITY_KEYS}


def _uppercase_keys(scores: dict[str, Any]) -> dict[str, Any]:
    return {name.upper(): value for name, value in scores.items()}


def build_stats(overview: Overview) -> list[float]:
    groups = overview.scores.by_group
    return [value for index in range(len(GROUPS)) for value in _get_scores(groups, index).values()]


def list_reference_notes(overview: Overview) -> list[str]:
    return list(map(str, overview.reference_findings))


def build_results(overview: Overview) -> dict[str, Any]:
    """Convert `overview` to the dict that `pq_compute` returns."""
    table = overview.scores
    groups, classes = table.by_group, table.by_class
    return {
        "pantk_version": __version__,
        "provenance": overview.provenance,
        "reference_deviations": list_reference_notes(overview),
        "threshold": table.rules.threshold,
        **{
            name.capitalize(): _get_scores(groups, index) | {"n": int(groups["n"][index])}
            for index, name in enumerate(GROUPS)
        },
        "per_class": {
            id_: _get_scores(classes, index)
            | {"iou": float(classes["iou_sum"][index])}
            | {count: int(classes[count][index]) for count in ("tp", "fp", "fn")}
            for index, id_ in enumerate(table.categories.ids.tolist())
        },
    }


def build_report(overview: Overview, **params: Any) -> dict[str, Any]:
    """Convert `overview` to the dict that hotcoco's `report()` returns."""
    semantic_keys = [score.key for score in SEMANTIC.scores]
    table = ScoreTable.from_evaluation(overview.evaluation, semantic_keys)
    groups = table.by_group
    columns = {name.upper(): table.by_class[name] for name in QUALITY_KEYS}
    columns |= {"IoU": table.by_class["miou"], "Acc": table.by_class["macc"]}
    per_class = {
        name: {key: float(values[index]) for key, values in columns.items() if values[index] >= 0}
        for index, name in enumerate(table.categories.get_unique_names())
    }
    return {
        "task": "panoptic",
        "provenance": overview.provenance,
        "metrics": dict(zip(METRIC_NAMES, build_stats(overview), strict=True))
        | {score.title: _replace_nan(groups[score.key][0]) for score in SEMANTIC.scores},
        "per_class": {name: scores for name, scores in per_class.items() if scores},
        "per_group": {
            name: _uppercase_keys(_get_scores(groups, index)) | {"n": int(groups["n"][index])}
            for index, name in enumerate(GROUPS)
        },
        "curves": {},
        "params": {
            **{name: value for name, value in params.items() if value is not None},
            "n_categories": len(table.categories),
            "n_images": table.image_count,
            **table.rules.as_dict(),
            "inputs": overview.inputs,
        },
        "notes": list(overview.notes),
    }
