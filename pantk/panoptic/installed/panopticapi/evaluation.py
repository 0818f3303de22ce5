"""pantk under the name `panopticapi.evaluation`."""

from typing import Any

from pantk.api.types import FilePath
from pantk.panoptic import (
    OFFSET,
    VOID,
    PQStat,
    PQStatCat,
    pq_compute_multi_core,
    pq_compute_single_core,
)
from pantk.panoptic import evaluation as _evaluation

from .utils import get_traceback, rgb2id

__all__ = [
    "OFFSET",
    "VOID",
    "PQStat",
    "PQStatCat",
    "get_traceback",
    "pq_compute",
    "pq_compute_multi_core",
    "pq_compute_single_core",
    "rgb2id",
]


def _select_scores(row: dict[str, Any]) -> dict[str, Any]:
    return {name: max(row[name], 0.0) for name in ("pq", "sq", "rq", "n") if name in row}


def pq_compute(
    gt_json_file: FilePath,
    pred_json_file: FilePath,
    gt_folder: FilePath | None = None,
    pred_folder: FilePath | None = None,
) -> dict[str, Any]:
    """`pantk.panoptic.pq_compute` with only panopticapi's keys, and its 0.0 for an absent class."""
    results = _evaluation.pq_compute(gt_json_file, pred_json_file, gt_folder, pred_folder)
    return {
        "All": _select_scores(results["All"]),
        "per_class": {id_: _select_scores(row) for id_, row in results["per_class"].items()},
        "Things": _select_scores(results["Things"]),
        "Stuff": _select_scores(results["Stuff"]),
    }
