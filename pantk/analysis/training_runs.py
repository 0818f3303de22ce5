"""One model, trained several times: the mean over its runs, and that mean's uncertainty."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from pantk.metrics.evaluation import Evaluation
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import average_existing, divide

from .overview import Overview

type EvaluationRuns = Sequence[Evaluation]
type RunValues = Sequence[np.ndarray] | np.ndarray
"""An array for each run. A run in which a score is NaN is excluded from that score."""


def _count_existing(values: RunValues) -> np.ndarray:
    return np.sum(~np.isnan(values), axis=0)


def average_runs(values: RunValues) -> np.ndarray:
    return values[0] if len(values) == 1 else average_existing(np.asarray(values))


def compute_run_std(values: RunValues) -> np.ndarray:
    """The sample standard deviation, with n − 1, and NaN for one run."""
    squares = np.nansum((np.asarray(values) - average_runs(values)) ** 2, axis=0)
    return np.sqrt(divide(squares, _count_existing(values) - 1))


def average_columns(tables: Sequence[Mapping[Any, Any]], with_std: bool) -> dict[str, np.ndarray]:
    """The mean of each column over the runs' tables, and then each `<name>_std`."""
    columns = {name: [np.asarray(table[name]) for table in tables] for name in tables[0]}
    means = {name: average_runs(values) for name, values in columns.items()}
    return means | {f"{name}_std": compute_run_std(v) for name, v in columns.items() if with_std}


def compute_mean_scores(runs: EvaluationRuns, keys: Iterable[str] = ()) -> ScoreTable:
    tables, with_std = [ScoreTable.from_evaluation(run, keys) for run in runs], len(runs) > 1
    by_group = average_columns([table.by_group for table in tables], with_std)
    by_class = average_columns([table.by_class for table in tables], with_std)
    return replace(tables[0], by_group=by_group, by_class=by_class, run_count=len(runs))


class MeanOverview(Overview):
    """What is printed about a model: its mean scores, and the findings of all its runs."""

    def __init__(self, runs: Sequence[Overview], evaluations: EvaluationRuns) -> None:
        """`evaluations` are those of `runs`, with the categories in the baseline's order."""
        first = runs[0]
        super().__init__(evaluations[0], first.requested_keys)
        self.findings = list({str(item): item for run in runs for item in run.findings}.values())
        self.headlines = [
            headline
            for headline in first.headlines
            if all(headline.keys in [other.keys for other in run.headlines] for run in runs)
        ]
        self.has_distances = all(run.has_distances for run in runs)
        self.scores = compute_mean_scores(evaluations, self.keys)


def compute_run_margin(models: Sequence[RunValues], level: float) -> np.ndarray:
    """Half of Student's interval for one model's mean, or of Welch's for a difference of two.

    A model with one run adds nothing, since its variance is unknown.
    """
    counts = np.array([np.maximum(_count_existing(values), 2) for values in models])
    variances = np.nan_to_num([compute_run_std(values) ** 2 for values in models]) / counts
    total = variances.sum(axis=0)
    fractions = variances / np.where(total > 0, total, 1)
    degrees_of_freedom = 1 / np.where(total > 0, (fractions**2 / (counts - 1)).sum(axis=0), 1)
    return special.stdtrit(degrees_of_freedom, (1 + level) / 2) * np.sqrt(total)
