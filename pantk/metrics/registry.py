"""Every metric and score key, and which of them an evaluation shows by default."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pantk.errors import InputError, validate_choice, validate_choices
from pantk.measure.distances import Distances
from pantk.measure.measurement import Measurement

from . import agreement, covering, lstq, match_scores, msa, pq_scores, semantic, stq, vpq
from .counts import COUNT_KEYS
from .evaluation import Evaluation
from .metric import Metric, Score
from .statistics import MetricStatistics

METRICS = (
    pq_scores.PQ,
    lstq.LSTQ,
    stq.STQ,
    vpq.VPQ,
    pq_scores.PQ_DAGGER,
    pq_scores.BOUNDARY_PQ,
    pq_scores.CLASS_AGNOSTIC_PQ,
    pq_scores.MPQ,
    pq_scores.BPQ,
    semantic.SEMANTIC,
    covering.COVERING,
    match_scores.OVERLAP_SCORES,
    match_scores.SURFACE_DISTANCES,
    agreement.AGREEMENT,
    msa.MSA,
)
SCORES = {score.key: score for metric in METRICS for score in metric.scores}
_METRIC_OF_KEY = {score.key: metric for metric in METRICS for score in metric.scores}


class Headline(NamedTuple):
    """One printed line of scores."""

    keys: Sequence[str]
    """Empty if `scope` says why there are none."""
    scope: str
    is_primary: bool = False
    has_groups: bool = False


def parse_keys(name: str, keys: object, *, allow_counts: bool = False) -> list[str]:
    """Parse the argument `name`, one score key or several, into a list. None gives []."""
    if keys is None:
        return []
    return validate_choices(name, keys, [*SCORES, *COUNT_KEYS] if allow_counts else SCORES)


def parse_key(key: object) -> str:
    """Validate the `score` argument and return it as a string."""
    validate_choice("score", key, SCORES)
    return str(key)


def validate_per_class(score: Score) -> None:
    if not score.has_classes:
        raise InputError(
            f"score={score.key!r} has no value for each class. Score one class with "
            "sel(category=...), or see the column per_class of pantk.list_scores()."
        )


def get_metric(key: str) -> Metric:
    """Counts such as "tp" and "n" come with PQ."""
    return _METRIC_OF_KEY.get(key, pq_scores.PQ)


def group_by_metric(keys: Iterable[str]) -> Iterable[tuple[Metric, list[str]]]:
    groups: dict[Metric, list[str]] = {}
    for key in keys:
        groups.setdefault(get_metric(key), []).append(key)
    return groups.items()


def get_statistics(evaluation: Evaluation, key: str) -> MetricStatistics:
    return MetricStatistics.from_evaluation(get_metric(key), evaluation)


def compute_estimates(evaluation: Evaluation, keys: Sequence[str]) -> dict[str, np.ndarray]:
    """Each `<key>` over group, and then each `class_<key>` that exists over category."""
    estimates: dict[str, np.ndarray] = {}
    for metric, _ in group_by_metric(keys):
        estimates |= MetricStatistics.from_evaluation(metric, evaluation).estimates
    names = (*keys, *(f"class_{key}" for key in keys))
    return {name: estimates[name] for name in names if name in estimates}


def list_measurements(evaluation: Evaluation, keys: Iterable[str]) -> list[Measurement | Distances]:
    """The measurements that the scores in `keys` require."""
    metrics = (metric for metric, _ in group_by_metric(keys))
    return [item for metric in metrics for item in metric.get_measurements(evaluation)]


def list_headlines(evaluation: Evaluation) -> list[Headline]:
    """The default scores beside PQ. Consecutive metrics with the same scope share a line."""
    lines: list[Headline] = []
    for metric in METRICS:
        if not (keys := metric.get_default_keys(evaluation)):
            continue
        try:
            statistics = MetricStatistics.from_evaluation(metric, evaluation)
        except InputError as error:
            if not any(line.scope.endswith(str(error)) for line in lines):
                lines.append(Headline([], f"{SCORES[keys[0]].title} is unavailable. {error}"))
            continue
        scope = metric.describe_scope(statistics.evaluation)
        if lines and lines[-1].scope == scope:
            keys = [*lines.pop().keys, *keys]
        lines.append(Headline(keys, scope, metric.is_primary(evaluation), metric.prints_groups))
    return sorted(lines, key=lambda line: not line.is_primary)


def list_leading_keys(evaluations: Iterable[Evaluation]) -> list[str]:
    """The primary score keys common to all `evaluations`, or [] if PQ is primary in any."""
    key_lists = []
    for evaluation in evaluations:
        lines = list_headlines(evaluation)
        if not any(line.is_primary for line in lines):
            return []
        key_lists.append([key for line in lines for key in line.keys])
    return [key for key in key_lists[0] if all(key in keys for keys in key_lists)]


def list_available_keys(evaluation: Evaluation) -> list[str]:
    """Every score that applies to the data and needs no further pass over the pixels."""
    keys: list[str] = []
    for metric in METRICS:
        try:
            if metric.applies(evaluation):
                keys += MetricStatistics.from_evaluation(metric, evaluation).definitions
        except InputError:
            continue
    return keys


def list_summary_keys(evaluation: Evaluation) -> list[str]:
    """The variables of `Result.summary`, by key."""
    keys = (key for key in match_scores.MATCH_KEYS if get_metric(key).applies(evaluation))
    return [*evaluation.by_group, *keys]


def get_variable_name(key: str) -> str:
    """The documented name of a key in `summary` and in the default `to_dict`."""
    return (SCORES[key].variable or key) if key in SCORES else key
