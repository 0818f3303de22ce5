"""Scoring two whole files: hotcoco's `PanopticEval`, and `pq_compute`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.analysis.overview import Overview
from pantk.api.result import Result, get_overview
from pantk.api.types import FilePath
from pantk.core.findings import Finding, create_finding
from pantk.core.keys import find_duplicate_ids, find_images
from pantk.core.maps import LabelMaps
from pantk.display.printouts import format_pq_table, format_result
from pantk.engine.reduce import Execution
from pantk.formats.options import ReadOptions
from pantk.formats.types import Labels
from pantk.metrics.rules import Rules
from pantk.pipeline.options import PipelineOptions
from pantk.pipeline.steps import evaluate_inputs, open_inputs

from .reports import build_report, build_results, build_stats, list_reference_notes


def _drop_earlier_duplicates(pred: LabelMaps) -> tuple[LabelMaps, list[Finding]]:
    """Keep the last entry of each image id, as panopticapi does. Padded samplers repeat ids."""
    ids = pred.image_ids
    if not len(duplicate_ids := find_duplicate_ids(ids)):
        return pred, []
    last_indices = np.unique(len(ids) - 1 - find_images(ids[::-1], ids))
    return pred.select(last_indices), [
        create_finding("last_kept", "pred", duplicate_ids, count=len(duplicate_ids))
    ]


class PanopticEval:
    """Panoptic quality by panopticapi's protocol, with hotcoco's interface.

    Parameters
    ----------
    gt, pred : path, dict, COCO object or xarray.Dataset
        The truth and the prediction. Of a predicted image that is listed twice, the last counts.
    gt_folder, pred_folder : path, optional
        The directories of PNGs. By default, each JSON file's path without ".json".
    threshold : float
        A pair matches if its IoU is above this.

    Examples
    --------
    >>> evaluation = pantk.panoptic.PanopticEval("data/truth.json", "data/truth.json")
    >>> evaluation.evaluate()
    >>> evaluation.results()["All"]["pq"]
    1.0
    """

    def __init__(
        self,
        gt: Labels,
        pred: Labels,
        *,
        gt_folder: FilePath | None = None,
        pred_folder: FilePath | None = None,
        threshold: float = 0.5,
    ) -> None:
        self._gt, self._pred = gt, pred
        self._directories = {"gt_folder": gt_folder, "pred_folder": pred_folder}
        self._rules = Rules(threshold, "panopticapi")
        self._result: Result | None = None

    def evaluate(self) -> None:
        """Read the data and score it. Errors in the data are raised here."""
        self._result = None
        truth_directory, pred_directory = self._directories.values()
        side_options = ReadOptions(folder=truth_directory), ReadOptions(folder=pred_directory)
        options = PipelineOptions(self._rules, True, ReadOptions(reference=True), *side_options)
        inputs = open_inputs(self._gt, self._pred, options)
        pred, findings = _drop_earlier_duplicates(inputs.sides[1])
        inputs = replace(inputs, pred=pred, findings=tuple(findings))
        self._result = Result(*evaluate_inputs(inputs, Execution()))

    @property
    def result(self) -> Result:
        """The full `pantk.Result`, once `evaluate()` has run."""
        if self._result is None:
            raise RuntimeError("Call evaluate() or run() first.")
        return self._result

    def _get_overview(self) -> Overview:
        return replace(get_overview(self.result), as_reference=True)

    def summary_lines(self) -> list[str]:
        """The lines of the table; none before `evaluate()`.

        Returns
        -------
        list of str
        """
        return [] if self._result is None else format_pq_table(self._get_overview().scores)

    def summarize(self) -> None:
        """Print the table, and under it the threshold and any notes."""
        if self._result is None:
            warnings.warn("summarize() was called before evaluate().", stacklevel=2)
            return
        print("\n".join(format_result(self._get_overview())))

    def run(self) -> None:
        """`evaluate()`, then `summarize()`."""
        self.evaluate()
        self.summarize()

    @property
    def stats(self) -> list[float]:
        """The values of `METRIC_NAMES`, as fractions; none before `evaluate()`."""
        return [] if self._result is None else build_stats(self._get_overview())

    def results(self) -> dict[str, Any]:
        """The scores as panopticapi returns them.

        Returns
        -------
        dict
            With `All`, `Things`, `Stuff` and `per_class`. What was not computed is -1.0.
        """
        return build_results(self._get_overview())

    def report(self) -> dict[str, Any]:
        """The metrics by name, with the semantic scores, by class name and by group.

        Returns
        -------
        dict
            With `metrics`, `per_class`, `per_group`, `params`, `provenance` and `notes`.
        """
        directories = {
            name: str(path) for name, path in self._directories.items() if path is not None
        }
        return build_report(self._get_overview(), **directories)

    def reference_deviations(self) -> list[str]:
        """Why panopticapi would not give these numbers. Evaluates first, if need be.

        Returns
        -------
        list of str
        """
        if self._result is None:
            self.evaluate()
        return list_reference_notes(self._get_overview())

    def provenance(self) -> str:
        """Whether panopticapi would give these numbers.

        Returns
        -------
        {"parity_verified", "extension"}
        """
        return "extension" if self.reference_deviations() else "parity_verified"


def pq_compute(
    gt_json_file: FilePath,
    pred_json_file: FilePath,
    gt_folder: FilePath | None = None,
    pred_folder: FilePath | None = None,
) -> dict[str, Any]:
    """Score two COCO panoptic files and print the table, as panopticapi's function does.

    Parameters
    ----------
    gt_json_file, pred_json_file : path
        The truth and the prediction.
    gt_folder, pred_folder : path, optional
        The directories of PNGs. By default, each JSON file's path without ".json".

    Returns
    -------
    dict
        As from `PanopticEval.results`.

    Examples
    --------
    >>> results = pantk.panoptic.pq_compute("data/truth.json", "data/truth.json")
              |    PQ     SQ     RQ     N
    --------------------------------------
    All       | 100.0  100.0  100.0    16
    ...
    """
    evaluation = PanopticEval(
        gt_json_file, pred_json_file, gt_folder=gt_folder, pred_folder=pred_folder
    )
    evaluation.run()
    return evaluation.results()
