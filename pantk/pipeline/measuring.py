"""Further passes over the pixels, for measurements that an evaluation lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.engine.reduce import Execution
from pantk.errors import InputError, format_truncated_list
from pantk.measure.distances import Distances
from pantk.measure.measurement import Measurement
from pantk.measure.tabulate import remeasure_tables
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.match_scores import find_rows_to_measure
from pantk.metrics.registry import list_measurements

from .reopening import locate_images
from .steps import InputPair, add_distances


def _list_missing(
    evaluation: Evaluation, measurements: Iterable[Measurement | Distances]
) -> list[Measurement | Distances]:
    """Return the `measurements` that `evaluation` lacks.

    Distances with no tolerance reuse the tolerance that they were measured with.
    """
    tables, missing = evaluation.all_tables, []
    for measurement in measurements:
        measured = tables.measurements.get(measurement.name)
        if measured is not None and isinstance(measurement, Distances):
            measurement = (
                Distances(measured.settings["tolerance"])
                if measurement.tolerance is None
                else measurement
            )
            if not np.isnan(
                measurement.get_stored_scores(tables)[0, find_rows_to_measure(evaluation)]
            ).any():
                continue
        elif measured is not None:
            continue
        missing.append(measurement)
    return missing


def add_measurements(
    evaluation: Evaluation,
    inputs: InputPair,
    measurements: Iterable[Measurement | Distances],
    execution: Execution,
    truth: Any = None,
    pred: Any = None,
) -> Evaluation:
    """Return `evaluation` with the missing `measurements`, or itself if none is missing.

    `truth` and `pred` replace those of `inputs`.
    """
    if not (missing := _list_missing(evaluation, measurements)):
        return evaluation
    truth, pred, indices = locate_images(inputs, evaluation.all_tables, truth, pred)
    if (indices < 0).any():
        raise InputError(
            "truth= and pred= lack image "
            f"{format_truncated_list(evaluation.image_ids[indices < 0])}."
        )
    sides = truth.select(indices), pred.select(indices)
    tile_measurements = [
        measurement for measurement in missing if not isinstance(measurement, Distances)
    ]
    evaluation = replace(
        evaluation,
        all_tables=remeasure_tables(evaluation.all_tables, *sides, execution, tile_measurements),
    )
    for measurement in missing:
        if isinstance(measurement, Distances):
            evaluation = replace(
                evaluation, all_tables=add_distances(evaluation, sides, measurement, execution)
            )
    return evaluation


class MeasurementCache:
    """An evaluation, and a copy with the measurements that requested scores have needed.

    `evaluation` is never modified, so requesting a score changes none of a result's tables.
    """

    def __init__(self, evaluation: Evaluation, inputs: InputPair) -> None:
        self.evaluation = self._measured = evaluation
        self.inputs = inputs

    def get_evaluation(self, keys: Sequence[str], threshold: float | None = None) -> Evaluation:
        """Return an evaluation with the measurements for `keys`, also at a lower `threshold`."""
        if not (measurements := list_measurements(self.evaluation, keys)):
            return self.evaluation
        current = self._measured
        if threshold is not None and threshold < current.rules.threshold:
            current = current.with_rules(threshold=threshold)
        if missing := _list_missing(current, measurements):
            if self.inputs.pred is None:
                raise InputError(
                    f"The scores {format_truncated_list(keys)} need a pass over the pixels for "
                    f"{format_truncated_list(measurement.name for measurement in missing)}, "
                    'but this result holds no pixels. Evaluate with measure="distances" or '
                    'boundary=0.02; or call measure("distances", truth=..., pred=...) first.'
                )
            tables = add_measurements(current, self.inputs, missing, Execution()).all_tables
            self._measured = replace(self.evaluation, all_tables=tables)
        return self._measured
