"""Confidence intervals for any score, from resampling images or whole sequences.

A resample only changes how often each unit counts. So all the sums that a metric needs are one
sparse product: (sums × units) @ (units × resamples). Arrays here have an axis of lines: the three
groups, and then the categories.

A mean over classes is biased where some are rare, and a resample's is biased once more. So such an
interval is moved back to its estimate, and then extended by that shift.

Percentiles cannot leave the range of the data, which is too narrow for few units. There, the
interval also contains Student's, with the jackknife's standard error.

A model with several runs scores their mean in each resample. The uncertainty that comes from
having few runs is then added to each side of the interval, in quadrature.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse, special

from pantk.core.findings import Finding, create_finding, warn_of_findings
from pantk.core.keys import compute_offsets, factorize_pairs
from pantk.errors import validate_limit
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.metric import Metric
from pantk.metrics.registry import group_by_metric
from pantk.metrics.statistics import MetricStatistics
from pantk.metrics.terms import GROUPS, get_group_masks

from .datasets import to_score_dataset
from .resampling import MIN_RELIABLE_UNITS, Resampling, ResamplingUnits
from .training_runs import EvaluationRuns, average_runs, compute_run_margin, compute_run_std

BOUNDS = ("low", "estimate", "high")
MIN_CLASS_SEGMENTS, MIN_CLASS_UNITS = 10, 5
RARE_CLASS_FACTOR = 1.5
"""A mean over n classes tolerates this × √n rare ones: their bias falls as 1/n, noise as 1/√n."""
JACKKNIFE_UNITS = 250
"""With fewer units, the jackknife widens an interval. PQ needs that only below 10."""
MAX_CLASS_RESAMPLES = 100_000_000
BATCH_CELLS = 1 << 21
MAX_BUFFERED_SCORES = 1 << 23
"""How many resampled scores are held at once, unless one model alone has more."""


class Intervals(NamedTuple):
    dataset: xr.Dataset
    findings: list[Finding]
    """Why bounds are NaN, or rest on few units."""


def find_small_classes(evaluation: Evaluation) -> np.ndarray:
    """Flag the classes with too little truth, or truth in too few images, for a sound interval."""
    scored = evaluation.scored
    truth = scored.take(~scored.get_contributions()["fp"])
    classes = truth.category[factorize_pairs(truth.image, truth.category)[1]]
    image_counts = np.bincount(classes, minlength=len(evaluation.categories))
    segment_counts = evaluation.by_class["tp"] + evaluation.by_class["fn"]
    return (segment_counts < MIN_CLASS_SEGMENTS) | (image_counts < MIN_CLASS_UNITS)


class _RunStatistics:
    """Some scores of one metric for one evaluation, as a function of the units' weights."""

    def __init__(
        self, metric: Metric, keys: Sequence[str], evaluation: Evaluation, units: ResamplingUnits
    ) -> None:
        self.statistics = MetricStatistics.from_evaluation(metric, evaluation)
        self.scores = [self.statistics.definitions[key] for key in keys]
        self.units, self.unit_of_image = units, units.map_images(evaluation)
        has_classes = any(score.has_classes for score in self.scores)
        self.line_count = len(GROUPS) + (len(evaluation.categories) if has_classes else 0)

    def _stack_lines(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        shape = len(self.scores), self.line_count, *arrays[self.scores[0].key].shape[1:]
        lines = np.full(shape, np.nan)
        for score, rows in zip(self.scores, lines, strict=True):
            rows[: len(GROUPS)] = arrays[score.key]
            if score.has_classes:
                rows[len(GROUPS) :] = arrays[f"class_{score.key}"]
        return lines

    @cached_property
    def estimates(self) -> np.ndarray:
        """Over (score, line)."""
        return self._stack_lines(self.statistics.estimates)

    def build_matrix(self) -> sparse.csc_array:
        """All the terms, over (sum, unit). Stored by unit, a product reads each weight once."""
        terms = self.statistics.terms.values()
        offsets = compute_offsets([term.size for term in terms])
        rows = np.concatenate([t.index + start for t, start in zip(terms, offsets, strict=False)])
        images, values = (
            np.concatenate(c) for c in zip(*((t.image, t.values) for t in terms), strict=True)
        )
        nonzero = np.flatnonzero(values)
        entries = (
            values[nonzero].astype(float),
            (rows[nonzero], self.unit_of_image[images[nonzero]]),
        )
        return sparse.csc_array(entries, shape=(offsets[-1], self.units.size))

    def compute_scores(self, sums: np.ndarray) -> np.ndarray:
        """From (sum, replicate) to (score, line, replicate)."""
        terms = self.statistics.terms
        parts = np.split(sums, np.cumsum([term.size for term in terms.values()])[:-1])
        return self._stack_lines(
            self.statistics.compute_scores(dict(zip(terms, parts, strict=True)))
        )

    @cached_property
    def unit_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """For each group, and for each class, in how many units it has something to score."""
        term = next(iter(self.statistics.terms.values()))
        categories, units = self.statistics.evaluation.categories, self.unit_of_image[term.image]
        first_indices = factorize_pairs(units, term.index)[1]
        units, index = units[first_indices], term.index[first_indices]
        if not any(score.has_classes for score in self.statistics.metric.scores):
            return np.full(len(GROUPS), len(np.unique(units))), np.zeros(len(categories), int)
        units, index = units[index < len(categories)], index[index < len(categories)]
        by_group = [len(np.unique(units[mask[index]])) for mask in get_group_masks(categories)]
        return np.array(by_group), np.bincount(index, minlength=len(categories))


def _iter_samples(
    models: Sequence[Sequence[_RunStatistics]], plan: Resampling
) -> Iterator[np.ndarray]:
    """Each model's mean scores over (score, line, replicate). All runs see the same replicates.

    The resamples come first, and with few units then the jackknife's replicates. Drawing is slow
    for many units, so as many models as memory allows share one set of draws.
    """
    first = models[0][0]
    unit_count, class_count = first.units.size, first.line_count - len(GROUPS)
    validate_limit("resamples × categories", class_count * int(plan.resamples), MAX_CLASS_RESAMPLES)
    batch_size = int(np.clip(BATCH_CELLS // unit_count, 1, 64))
    limit = MIN_RELIABLE_UNITS if first.scores[0].follows_variant else JACKKNIFE_UNITS
    jackknife = [1 - np.eye(unit_count)] if unit_count < limit else []
    shape = len(first.scores), first.line_count, plan.resamples + unit_count * len(jackknife)
    step = max(MAX_BUFFERED_SCORES // math.prod(shape), 1)
    for start in range(0, len(models), step):
        matrices = [{run: run.build_matrix() for run in runs} for runs in models[start:][:step]]
        samples, stop = np.empty((len(matrices), *shape)), 0
        for weights in chain(plan.iter_weights(unit_count, batch_size), jackknife):
            columns = slice(stop, stop := stop + weights.shape[1])
            for sample, runs in zip(samples, matrices, strict=True):
                scores = [run.compute_scores(matrix @ weights) for run, matrix in runs.items()]
                sample[..., columns] = average_runs(scores)
        yield from samples
        del samples, sample


def _compute_quantile(ordered: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """`np.nanquantile` along a sorted last axis, with a probability for each line."""
    position = probabilities * np.maximum((~np.isnan(ordered)).sum(axis=-1) - 1, 0)
    below, above = (
        np.take_along_axis(ordered, rounding(position).astype(int)[..., None], axis=-1)[..., 0]
        for rounding in (np.floor, np.ceil)
    )
    return below + (above - below) * (position % 1)


def _compute_bounds(
    samples: np.ndarray,
    plan: Resampling,
    runs: Sequence[_RunStatistics],
    baseline: Sequence[_RunStatistics] = (),
) -> np.ndarray:
    """Over (score, line, bound), for a model or for its difference from a baseline.

    Replicates in which a score does not exist are left out.
    """
    models, scores = [runs, baseline] if baseline else [runs], runs[0].scores
    values = [np.array([run.estimates for run in model]) for model in models]
    estimates = average_runs(values[0]) - (average_runs(values[1]) if baseline else 0)
    counts = [np.max([np.append(*run.unit_counts) for run in model], axis=0) for model in models]
    unit_counts = np.min(counts, axis=0)[: runs[0].line_count]
    samples, jackknife = np.split(samples, [plan.resamples], axis=-1)
    samples.sort(axis=-1)  # in place, as they are large

    # Plain percentiles are too narrow for n units, by the factor √(n / (n − 1)) and by the gap
    # between the normal distribution and Student's. Going further out makes up for both.
    n = np.maximum(unit_counts, 2)
    quantile = special.stdtrit(n - 1, (1 + plan.level) / 2)
    tail = special.ndtr(-np.sqrt(n / (n - 1)) * quantile)
    low, high = _compute_quantile(samples, tail), _compute_quantile(samples, 1 - tail)

    groups = np.s_[:, : len(GROUPS)]
    resampled = np.moveaxis(samples[groups], -1, 0)
    shift = average_runs(resampled) - estimates[groups]
    is_bias = np.abs(shift) > 2 * compute_run_std(resampled) / math.sqrt(plan.resamples)
    shift = np.where(is_bias & np.array([[score.is_class_mean] for score in scores]), shift, 0)
    low[groups] -= shift + np.maximum(shift, 0)
    high[groups] -= shift + np.minimum(shift, 0)

    margin = np.zeros_like(estimates)
    if replicate_count := jackknife.shape[-1]:
        spread = np.nan_to_num(compute_run_std(np.moveaxis(jackknife, -1, 0)))
        margin = quantile * spread * (replicate_count - 1) / math.sqrt(replicate_count)
    low, high = np.minimum(low, estimates - margin), np.maximum(high, estimates + margin)
    if max(map(len, models)) > 1:
        margin = compute_run_margin(values, plan.level)
        low = estimates - np.hypot(estimates - low, margin)
        high = estimates + np.hypot(high - estimates, margin)

    minimum, maximum = np.array([score.value_range for score in scores]).T[..., None]
    if baseline:
        minimum, maximum = minimum - maximum, maximum - minimum
    low, high = np.maximum(low, minimum), np.minimum(high, maximum)
    # A score from one unit is the same in every resample, so its bounds would mean nothing.
    min_units = np.array([[score.min_units] for score in scores])
    low, high = (np.where(unit_counts >= min_units, bound, np.nan) for bound in (low, high))
    return np.stack([low, estimates, high], axis=-1)


def _mask_biased_bounds(bounds: np.ndarray, runs: Sequence[_RunStatistics]) -> list[Finding]:
    """Set the bounds of a mean over many rare classes to NaN, and return the reason.

    No resample shows how a rare class would score on the images that the set lacks, so such an
    interval covers too seldom. In a paired difference that error cancels.
    """
    first, units = runs[0], runs[0].units
    unit_counts = np.max([run.unit_counts[1] for run in runs], axis=0)
    members = get_group_masks(first.statistics.evaluation.categories) & (unit_counts > 0)
    threshold = min(MIN_CLASS_UNITS, units.size)
    rare, total = (members & (unit_counts < threshold)).sum(axis=1), members.sum(axis=1)
    groups = np.flatnonzero(rare > RARE_CLASS_FACTOR * np.sqrt(total))
    rows = np.flatnonzero([score.is_class_mean for score in first.scores])
    if not (len(groups) and len(rows)):
        return []
    bounds[np.ix_(rows, groups, [0, 2])] = np.nan
    details = {"count": rare[groups[0]], "total": total[groups[0]], "needed": threshold}
    return [
        create_finding(
            "rare_classes", groups=[GROUPS[g] for g in groups], units=f"{units.noun}s", **details
        )
    ]


def compute_intervals(
    models: Mapping[str, EvaluationRuns], keys: Sequence[str], plan: Resampling, *, paired: bool
) -> Intervals:
    """Each model's own intervals, or with `paired` those of each later model minus the first.

    The models share their images, and the order of their categories.
    """
    evaluations = [evaluation for runs in models.values() for evaluation in runs]
    units, names = ResamplingUnits.from_evaluations(evaluations), list(models)[paired:]
    arrays, findings = {}, units.list_findings()
    for metric, metric_keys in group_by_metric(keys):
        runs = [
            [_RunStatistics(metric, metric_keys, run, units) for run in model]
            for model in models.values()
        ]
        samples, first = _iter_samples(runs, plan), runs[0][0]
        baseline = next(samples) if paired else None
        bounds = np.empty((len(names), len(metric_keys), first.line_count, len(BOUNDS)))
        for model_bounds, model in zip(bounds, runs[paired:], strict=True):
            sample = next(samples)
            if baseline is None:
                model_bounds[:] = _compute_bounds(sample, plan, model)
                findings += _mask_biased_bounds(model_bounds, model)
            else:
                sample -= baseline
                model_bounds[:] = _compute_bounds(sample, plan, model, runs[0])
            del sample  # before the next one is allocated
        unit_count = min(run.unit_counts[0][0] for model in runs for run in model)
        for score, lines in zip(first.scores, bounds.swapaxes(0, 1), strict=True):
            arrays[score.key] = lines[:, : len(GROUPS)]
            if score.has_classes:
                arrays[f"class_{score.key}"] = lines[:, len(GROUPS) :]
            if units.size > 1 and unit_count < score.min_units:
                details = {"score": score.title, "count": unit_count, "needed": score.min_units}
                findings.append(create_finding("too_few_units", unit=units.noun, **details))
    findings = list({str(item): item for item in findings}.values())
    dataset = to_score_dataset(
        evaluations[0], keys, arrays, {"model": names}, {"bound": list(BOUNDS)}
    )
    dataset.coords["few"] = ("category", find_small_classes(evaluations[0]))
    dataset.attrs |= {"resamples": plan.resamples, "seed": plan.seed, "level": plan.level}
    dataset.attrs["resampled"] = f"{units.noun}s"
    if findings:
        dataset.attrs["notes"] = " ".join(map(str, findings))
    return Intervals(dataset, findings)


def bootstrap_evaluation(
    evaluation: Evaluation, keys: Sequence[str], plan: Resampling
) -> xr.Dataset:
    """The intervals of one evaluation. Their findings are raised as a warning."""
    dataset, findings = compute_intervals({"": [evaluation]}, keys, plan, paired=False)
    warn_of_findings(findings)
    return dataset.isel(model=0, drop=True)
