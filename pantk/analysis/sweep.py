"""Scores as a function of the IoU threshold and of `min_score`."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import xarray as xr

from pantk.errors import (
    InputError,
    is_real,
    to_bounded_list,
    validate_choice,
    validate_limit,
)
from pantk.metrics.counts import PQ_KEYS
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.registry import SCORES, compute_estimates

from .datasets import to_score_dataset
from .selection import select_group_or_class

THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))
AUTO_STEP_COUNT = 20
MAX_STEPS = 20_000
type Steps = Iterable[float] | float | None


def _parse_steps(name: str, values: Iterable[float] | float) -> list[float]:
    steps = np.array(to_bounded_list(name, values, MAX_STEPS))
    # np.arange(0.5, 1, 0.05) holds 0.7000000000000002. It means 0.7, both as a label and for an
    # IoU of exactly 0.7. Thresholds such as 2 / 3 are left as they are.
    if steps.dtype.kind == "f":
        steps = np.where(abs(steps - steps.round(6)) < 1e-14, steps.round(6), steps)
    if not len(steps):
        raise InputError(f"{name} is empty. Omit it to use the thresholds 0.5, 0.55, … 0.95.")
    return steps.tolist()


def _resolve_min_scores(evaluations: Sequence[Evaluation], min_score: Steps | str) -> Steps:
    """Expand "auto" to 0, 0.05, … 0.95, or to as many even steps over scores outside [0, 1]."""
    if not isinstance(min_score, str):
        return min_score
    validate_choice("min_score, if not a list of numbers,", min_score, ["auto"])
    scores = np.concatenate([evaluation.all_tables.pred.score for evaluation in evaluations])
    scores = scores[np.isfinite(scores)]
    low, high = scores.min(initial=0), scores.max(initial=1)
    return np.linspace(low, high, AUTO_STEP_COUNT, endpoint=False)


def compute_sweep(
    evaluation: Evaluation,
    thresholds: Steps,
    min_score: Steps | str = None,
    keys: Sequence[str] = PQ_KEYS,
) -> xr.Dataset:
    """Over `threshold`, `min_score` or both: whichever are given, and by default the first."""
    axes = {}
    if (min_scores := _resolve_min_scores([evaluation], min_score)) is not None:
        axes["min_score"] = _parse_steps("min_score", min_scores)
    if thresholds is not None or not axes:
        axes["threshold"] = _parse_steps(
            "thresholds", THRESHOLDS if thresholds is None else thresholds
        )
    validate_limit("thresholds × min_score values", math.prod(map(len, axes.values())), MAX_STEPS)
    estimates = []
    for score_threshold in axes.get("min_score", [evaluation.rules.min_score]):
        filtered = evaluation.with_rules(min_score=score_threshold)
        for threshold in axes.get("threshold", [evaluation.rules.threshold]):
            # Only one matching is in memory at a time.
            estimates.append(compute_estimates(filtered.with_rules(threshold=threshold), keys))
    shape = (*map(len, axes.values()), -1)
    arrays = {
        name: np.stack([step[name] for step in estimates]).reshape(shape) for name in estimates[0]
    }
    coords = {name: np.array(steps, float) for name, steps in axes.items()}
    dataset = to_score_dataset(evaluation, keys, arrays, coords)
    dataset.attrs = {name: value for name, value in dataset.attrs.items() if name not in axes}
    return dataset


def parse_thresholds(thresholds: Steps) -> tuple[list[float] | None, float]:
    """`thresholds` as a reusable list, and the lowest threshold of the sweep."""
    steps = None if thresholds is None else _parse_steps("thresholds", thresholds)
    is_numeric = steps is not None and all(is_real(step) for step in steps)
    return steps, min(steps) if steps and is_numeric else THRESHOLDS[0]


def sweep_measured(
    get_evaluation: Callable[[Sequence[str], float], Evaluation],
    thresholds: Steps,
    min_score: Steps | str,
    keys: Sequence[str],
) -> xr.Dataset:
    """Sweep an evaluation that has the measurements for every match at every threshold."""
    thresholds, lowest = parse_thresholds(thresholds)
    return compute_sweep(get_evaluation(keys, lowest), thresholds, min_score, keys or PQ_KEYS)


def resolve_shared_steps(
    evaluations: Sequence[Evaluation], thresholds: Steps, min_score: Steps | str
) -> tuple[Steps, Steps]:
    """`thresholds` and `min_score` as lists, which can be reused for every evaluation."""
    min_scores = _resolve_min_scores(evaluations, min_score)
    return (
        None if thresholds is None else _parse_steps("thresholds", thresholds),
        None if min_scores is None else _parse_steps("min_score", min_scores),
    )


def select_curves(
    dataset: xr.Dataset, evaluation: Evaluation, group: str, category: int | str | None
) -> xr.Dataset:
    """One group's or class's part of a sweep, sorted along the axis that `attrs["axis"]` names.

    Along `min_score`, `best_<key>` is the lowest `min_score` at which that score is best.
    """
    if {"threshold", "min_score"} <= dataset.sizes.keys():
        raise InputError("A plot has one axis: pass thresholds or min_score, not both.")
    axis = "threshold" if "threshold" in dataset.dims else "min_score"
    curves = select_group_or_class(dataset, evaluation, group, category).sortby(axis)
    if axis == "min_score":
        for key in curves.data_vars.keys() & SCORES.keys():
            merit = curves[key].copy(data=SCORES[str(key)].to_merit(curves[key].values))
            curves[f"best_{key}"] = merit.fillna(-np.inf).idxmax(axis)
    return curves.assign_attrs(axis=axis)
