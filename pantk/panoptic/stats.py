"""panopticapi's counts by category, which frameworks fill, add up and average themselves."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, Self

import numpy as np

from pantk.api.types import FilePath
from pantk.core.findings import warn_of_findings
from pantk.core.keys import make_unique_ids
from pantk.engine.reduce import Execution
from pantk.formats.options import ReadOptions
from pantk.metrics.diagnosis import find_defects
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.rules import Rules
from pantk.pipeline.options import PipelineOptions
from pantk.pipeline.steps import align_inputs, measure_overlaps, open_inputs

VOID = 0
"""The segment id of pixels that have no label."""
OFFSET = 1 << 24
"""One more than the largest id that a PNG holds."""

type CategoryInfo = Mapping[Any, Mapping[str, Any]]
type AnnotationPairs = Iterable[Sequence[Mapping[str, Any]]] | np.ndarray


class PQStatCat:
    """One category's counts: `tp`, `fp`, `fn`, and `iou`, the sum over its matches.

    Examples
    --------
    >>> counts = pantk.panoptic.PQStatCat()
    >>> counts.tp += 1
    >>> counts += counts
    >>> counts.tp
    2
    """

    def __init__(self) -> None:
        self.iou = 0.0
        self.tp = self.fp = self.fn = 0

    def __iadd__(self, other: PQStatCat) -> Self:
        for name in ("iou", "tp", "fp", "fn"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self


def _compute_scores(counts: PQStatCat) -> dict[str, float]:
    if not counts.tp:
        return {"pq": 0.0, "sq": 0.0, "rq": 0.0}
    weight = counts.tp + (counts.fp + counts.fn) / 2
    return {"pq": counts.iou / weight, "sq": counts.iou / counts.tp, "rq": counts.tp / weight}


class PQStat:
    """The counts of every category. Index it by category id, and add another with `+=`.

    Attributes
    ----------
    pq_per_cat : dict
        From category id to `PQStatCat`. A new id starts from zero.

    Examples
    --------
    >>> stat = pantk.panoptic.PQStat()
    >>> stat[3].tp, stat[3].iou, stat[3].fn = 1, 0.75, 1
    >>> stat.pq_average({3: {"isthing": 1}}, isthing=True)[0]["pq"]
    0.5
    """

    def __init__(self) -> None:
        self.pq_per_cat: defaultdict[Any, PQStatCat] = defaultdict(PQStatCat)

    def __getitem__(self, category: Any) -> PQStatCat:
        return self.pq_per_cat[category]

    def __iadd__(self, other: PQStat) -> Self:
        for category, counts in other.pq_per_cat.items():
            self.pq_per_cat[category] += counts
        return self

    def pq_average(
        self, categories: CategoryInfo, isthing: bool | None
    ) -> tuple[dict[str, float], dict[Any, dict[str, float]]]:
        """The mean scores of a group of categories, and each one's own.

        Parameters
        ----------
        categories : dict
            From category id to a dict with `isthing`.
        isthing : bool or None
            Things, stuff, or all.

        Returns
        -------
        means : dict
            `pq`, `sq` and `rq` over the `n` categories that have any count; 0.0 if none has.
        per_class : dict
            `pq`, `sq` and `rq` by category id, in the order given; 0.0 for one with no count.
        """
        per_class = {
            id_: _compute_scores(self[id_])
            for id_, info in categories.items()
            if isthing is None or (info["isthing"] == 1) == isthing
        }
        nonempty_scores = [
            per_class[id_] for id_ in per_class if self[id_].tp + self[id_].fp + self[id_].fn
        ]
        means = {
            name: fmean([scores[name] for scores in nonempty_scores] or [0])
            for name in ("pq", "sq", "rq")
        }
        return means | {"n": len(nonempty_scores)}, per_class


def _count_matches(
    pairs: AnnotationPairs,
    directories: tuple[FilePath, FilePath],
    categories: CategoryInfo,
    execution: Execution,
) -> PQStat:
    stat, pairs = PQStat(), list(pairs)
    if not pairs:
        return stat
    # The caller has paired the entries, so their ids are used only in messages.
    ids = make_unique_ids(
        [truth_entry.get("image_id", index) for index, (truth_entry, _) in enumerate(pairs)]
    )
    truth, pred = (
        {
            "annotations": [
                {**entry, "image_id": id_} for entry, id_ in zip(side, ids.tolist(), strict=True)
            ]
        }
        for side in zip(*pairs, strict=True)
    )
    category_records = [{**info, "id": id_} for id_, info in categories.items()]
    truth_options, pred_options = (
        ReadOptions(folder=os.fspath(path) or ".") for path in directories
    )
    rules = Rules(protocol="panopticapi")
    options = PipelineOptions(rules, True, ReadOptions(reference=True), truth_options, pred_options)
    inputs = align_inputs(
        open_inputs(truth | {"categories": category_records}, pred, options), execution
    )
    # This may be one image of many, so skip `build_evaluation`'s checks of a full dataset.
    tables = measure_overlaps(inputs, execution)
    warn_of_findings(find_defects(tables))
    by_class = Evaluation(tables, rules, tables.categories).by_class
    columns = (by_class[name].tolist() for name in ("tp", "fp", "fn", "iou_sum"))
    for id_, tp, fp, fn, iou in zip(categories, *columns, strict=True):
        if tp + fp + fn:
            vars(stat[id_]).update(tp=int(tp), fp=int(fp), fn=int(fn), iou=iou)
    return stat


def pq_compute_single_core(
    proc_id: int,
    annotation_set: AnnotationPairs,
    gt_folder: FilePath,
    pred_folder: FilePath,
    categories: CategoryInfo,
) -> PQStat:
    """Count some images on one core, as a worker of a process pool does.

    Parameters
    ----------
    proc_id : int
        Not used: panopticapi prints it with its progress.
    annotation_set : iterable of pairs of dict
        For each image, the truth's and the prediction's entry: `file_name` and `segments_info`.
    gt_folder, pred_folder : path
        The directories of PNGs.
    categories : dict
        From category id to a dict with `isthing`.

    Returns
    -------
    PQStat

    Examples
    --------
    >>> import json, pathlib
    >>> truth = json.loads(pathlib.Path("data/truth.json").read_text())
    >>> pair, categories = [truth["annotations"][0]] * 2, {c["id"]: c for c in truth["categories"]}
    >>> pantk.panoptic.pq_compute_single_core(0, [pair], *["data/truth"] * 2, categories)[7].tp
    1
    """
    return _count_matches(annotation_set, (gt_folder, pred_folder), categories, Execution(1, False))


def pq_compute_multi_core(
    matched_annotations_list: AnnotationPairs,
    gt_folder: FilePath,
    pred_folder: FilePath,
    categories: CategoryInfo,
) -> PQStat:
    """Count some images on every core. It uses threads, so any process may call it.

    Parameters
    ----------
    matched_annotations_list : iterable of pairs of dict
        For each image, the truth's and the prediction's entry: `file_name` and `segments_info`.
    gt_folder, pred_folder : path
        The directories of PNGs.
    categories : dict
        From category id to a dict with `isthing`.

    Returns
    -------
    PQStat

    Examples
    --------
    >>> import json, pathlib
    >>> truth = json.loads(pathlib.Path("data/truth.json").read_text())
    >>> pairs = [(entry, entry) for entry in truth["annotations"]]
    >>> categories = {c["id"]: c for c in truth["categories"]}
    >>> stat = pantk.panoptic.pq_compute_multi_core(pairs, "data/truth", "data/truth", categories)
    >>> stat.pq_average(categories, isthing=None)[0]
    {'pq': 1.0, 'sq': 1.0, 'rq': 1.0, 'n': 16}
    """
    return _count_matches(
        matched_annotations_list, (gt_folder, pred_folder), categories, Execution()
    )
