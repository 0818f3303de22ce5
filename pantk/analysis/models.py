"""Several models' scores: validation that they are comparable, and the comparison tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.encodings import BACKGROUND
from pantk.core.findings import Finding, raise_for_errors, report_images, warn_of_findings
from pantk.core.keys import find_images, sum_by
from pantk.core.runs import VOID
from pantk.errors import InputError, format_count, format_truncated_list
from pantk.measure.distances import DISTANCES, Distances
from pantk.metrics.counts import COUNT_KEYS, PQ_KEYS
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.match_scores import get_distance_settings
from pantk.metrics.registry import SCORES, list_leading_keys, validate_per_class
from pantk.metrics.score_table import ScoreTable

from . import datasets, explain, sweep
from .bootstrap import Intervals, compute_intervals
from .breakdown import compute_breakdown
from .causes import Losses
from .resampling import Resampling, ResamplingUnits
from .selection import select_group_or_class
from .training_runs import EvaluationRuns, average_columns, compute_mean_scores

type ModelKey = str | int | float


class ComparedModels:
    """Models that can be compared, each with one run or several. The first is the baseline.

    Tables label the models with strings. `assign_model_keys` replaces those with the user's keys.
    """

    def __init__(
        self,
        runs: Mapping[Any, EvaluationRuns],
        resampling: Resampling,
        score_keys: Sequence[str] = (),
        allow_different_truths: bool = False,
    ) -> None:
        self.keys: dict[str, ModelKey] = {str(key): key for key in runs}
        self.plan, self.requested_keys = resampling, score_keys
        runs_by_name = {str(key): evaluations for key, evaluations in runs.items()}
        self._all_runs = _align_evaluations(_flatten_runs(runs_by_name))
        self.settings = resampling, score_keys, allow_different_truths
        if not allow_different_truths:
            raise_for_errors(_find_truth_differences(self._all_runs, "different_truths"))
        ordered = iter(self._all_runs.values())
        self.runs = {name: [next(ordered) for _ in model] for name, model in runs_by_name.items()}
        self.first_evaluation = next(iter(self._all_runs.values()))
        self.units = ResamplingUnits.from_evaluations(list(self._all_runs.values()))
        self.has_runs = len(self._all_runs) > len(self.runs)
        self._intervals: dict[tuple[tuple[str, ...], bool], Intervals] = {}

    @cached_property
    def leading_keys(self) -> list[str]:
        """The requested scores, or else any that are primary for this data instead of PQ."""
        return list(self.requested_keys) or list_leading_keys(self._all_runs.values())

    @property
    def primary_key(self) -> str:
        return next(iter(self.leading_keys), "pq")

    @property
    def default_keys(self) -> list[str]:
        """The variables of the intervals."""
        return list(self.requested_keys) or [*self.leading_keys, *PQ_KEYS]

    @property
    def column_keys(self) -> list[str]:
        """The default columns of a table in which PQ is not primary; otherwise []."""
        if self.requested_keys or not self.leading_keys:
            return self.leading_keys
        return [*self.leading_keys, "pq"]

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        """Each model's only run, for analyses of single segments."""
        if multi_run_names := [name for name, runs in self.runs.items() if len(runs) > 1]:
            raise InputError(
                "Segment tables and images require a single run, but there are several runs of "
                f"{format_truncated_list(map(repr, multi_run_names))}. Select one first, as with "
                "sel(run=0)."
            )
        return {name: evaluation for name, (evaluation,) in self.runs.items()}

    @cached_property
    def losses(self) -> dict[str, Losses]:
        return {name: Losses(evaluation) for name, evaluation in self.evaluations.items()}

    def compute_scores(self, keys: Sequence[str] = ()) -> dict[str, ScoreTable]:
        return {name: compute_mean_scores(runs, keys) for name, runs in self.runs.items()}

    def get_intervals(self, keys: Sequence[str], *, paired: bool) -> Intervals:
        """Each model's intervals, or with `paired` those of its difference from the baseline."""
        if (cache_key := (tuple(keys), paired)) not in self._intervals:
            self._intervals[cache_key] = compute_intervals(
                self.runs, keys, self.plan, paired=paired
            )
        return self._intervals[cache_key]

    def get_differences(self, key: str | None = None) -> xr.Dataset:
        """The differences in the score `key`, by default the primary one."""
        return self.get_intervals([key or self.primary_key], paired=True).dataset

    def get_class_differences(self) -> xr.Dataset:
        """The differences in the first leading score that has classes, and otherwise in PQ."""
        return self.get_differences(
            next((k for k in self.leading_keys if SCORES[k].has_classes), "pq")
        )

    def list_findings(self) -> list[Finding]:
        findings = self.get_intervals([self.primary_key], paired=True).findings
        return [*findings, *_find_truth_differences(self._all_runs, "other_truth")]

    def compute_breakdown(
        self, key: Any, edges: Any, score_keys: Sequence[str] | None = None
    ) -> xr.Dataset:
        if isinstance(key, Mapping):  # an iterator would be exhausted by the first run
            key = {k: list(v) if isinstance(v, Iterator) else v for k, v in key.items()}
        return self.stack_models(
            lambda run: compute_breakdown(run, key, edges, self.first_evaluation, score_keys)
        )

    def sweep(
        self, thresholds: sweep.Steps, min_score: sweep.Steps | str, keys: Sequence[str]
    ) -> xr.Dataset:
        steps = sweep.resolve_shared_steps(list(self._all_runs.values()), thresholds, min_score)
        return self.stack_models(lambda run: sweep.compute_sweep(run, *steps, keys))

    def build_loss_table(self) -> xr.Dataset:
        """`pq` and `loss` by group, and `class_pq` and `class_loss` by category."""

        def build_table(evaluation: Evaluation) -> xr.Dataset:
            losses = Losses(evaluation)
            by_group = explain.build_group_losses(losses)
            variables = {
                "loss": by_group,
                "class_loss": (("category", "cause"), losses.table.by_class),
                "pq": ("group", evaluation.by_group["pq"]),
                "class_pq": ("category", evaluation.by_class["pq"]),
            }
            return xr.Dataset(variables, {"category": evaluation.categories.ids}, by_group.attrs)

        return self.stack_models(build_table)

    def to_dataframe(self, keys: Sequence[str], per_class: bool) -> pd.DataFrame:
        differences = self.assign_model_keys(self.get_differences(keys[0]))
        build = datasets.build_class_dataset if per_class else datasets.build_summary
        scores = self.assign_model_keys(self.stack_models(lambda run: build(run, keys)))
        if per_class:
            return _build_class_table(
                scores, differences, keys, self.first_evaluation.categories.get_unique_names()
            )
        return _build_group_table(scores, differences, keys)

    def build_run_summaries(self) -> xr.Dataset:
        """Summaries over (model, run, group), with NaN beyond a model's last run."""
        tables = [
            xr.concat(
                [datasets.build_summary(run, self.leading_keys) for run in runs],
                pd.RangeIndex(len(runs), name="run"),
            )
            for runs in self.runs.values()
        ]
        return self._drop_unshared_rules(
            xr.concat(tables, _make_model_index(list(self.runs)), join="outer")
        )

    def stack_models(self, build_table: Callable[[Evaluation], xr.Dataset]) -> xr.Dataset:
        """Each model's mean table along a new dimension `model`, with the baseline's coordinates.

        If any model has several runs, each variable gets a `<name>_std`.
        """
        tables = [[build_table(evaluation) for evaluation in runs] for runs in self.runs.values()]
        first = tables[0][0]
        # A result whose distances were not measured lacks their variables.
        templates = {
            k: v.variable for runs in tables for table in runs for k, v in table.data_vars.items()
        }
        nan_columns = {
            name: np.full(variable.shape, np.nan) for name, variable in templates.items()
        }
        means = [
            average_columns([nan_columns | dict(table) for table in runs], self.has_runs)
            for runs in tables
        ]
        variables = {
            name: (
                ("model", *templates[name.removesuffix("_std")].dims),
                np.stack([mean[name] for mean in means]),
                templates[name.removesuffix("_std")].attrs,
            )
            for name in means[0]
        }
        joined = xr.Dataset(variables, first.coords, first.attrs)
        joined = joined.assign_coords(model=_make_model_index(list(self.runs)))
        if self.has_runs:
            joined = joined.assign_coords(runs=("model", list(map(len, tables))))
        return self._drop_unshared_rules(joined)

    def _drop_unshared_rules(self, table: xr.Dataset) -> xr.Dataset:
        if len({evaluation.rules.min_score for evaluation in self._all_runs.values()}) > 1:
            table.attrs = {k: v for k, v in table.attrs.items() if k != "min_score"}
        return table

    def assign_model_keys(self, table: xr.Dataset) -> xr.Dataset:
        return table.assign_coords(
            model=_make_model_index([self.keys[name] for name in table.model.values])
        )

    def get_name(self, key: Any) -> str:
        """The name of the model with this `key`, which may also be passed as a string."""
        for name, model_key in self.keys.items():
            if str(key) == name or (np.isscalar(key) and key == model_key):
                return name
        valid_keys = format_truncated_list(map(repr, self.keys.values()), limit=12)
        raise InputError(f"model must be one of {valid_keys}, got {key!r}.")

    def select_keys(self, selection: Any) -> list[ModelKey]:
        """The keys of one model or several, in the order given."""
        keys = [selection] if np.ndim(selection) == 0 else np.asarray(selection, object).tolist()
        names = [self.get_name(key) for key in keys]
        if not names or len(set(names)) < len(names):
            raise InputError(
                f"model must be one key or a list of distinct keys, got {selection!r}."
            )
        return [self.keys[name] for name in names]

    def build_curve(self, score: str, group: str, category: int | str | None) -> xr.Dataset:
        """One score's `bounds` and individual `runs`, sorted by the numeric keys."""
        if string_keys := [key for key in self.keys.values() if isinstance(key, str)]:
            raise InputError(
                "curve requires numeric keys in compare, such as {1000: a, 2000: b}, got "
                f"{format_truncated_list(map(repr, string_keys))}. Use sel(model=[...]) to exclude "
                "models."
            )
        intervals = self.get_intervals([score], paired=False)
        warn_of_findings(
            item for item in intervals.findings if item not in self.units.list_findings()
        )
        curve = select_group_or_class(intervals.dataset, self.first_evaluation, group, category)
        runs = np.full((len(self.runs), max(map(len, self.runs.values()))), np.nan)
        for row, evaluations in zip(runs, self.runs.values(), strict=True):
            scores = (datasets.build_score_dataset(run, [score]) for run in evaluations)
            row[: len(evaluations)] = [
                select_group_or_class(s, self.first_evaluation, group, category)[score]
                for s in scores
            ]
        variables = {
            "bounds": (("key", "bound"), curve[score].values),
            "runs": (("key", "run"), runs),
        }
        return xr.Dataset(variables, {"key": list(self.keys.values())}, curve.attrs).sortby("key")


def _make_model_index(keys: Sequence[ModelKey]) -> pd.Index:
    has_strings = any(isinstance(key, str) for key in keys)
    return pd.Index(keys, name="model", dtype=object if has_strings else None)


def _flatten_runs(models: Mapping[str, EvaluationRuns]) -> dict[str, Evaluation]:
    """Every run, keyed by its label in messages."""
    evaluations = {}
    for name, runs in models.items():
        if len({evaluation.rules.min_score for evaluation in runs}) > 1:
            raise InputError(
                f"The runs of {name!r} differ in min_score. Set a common value with "
                "rescore(min_score=), or compare them as separate models."
            )
        for run_index, evaluation in enumerate(runs):
            label = f"{name}, run {run_index}" if len(runs) > 1 else name
            while len(runs) > 1 and label in models:
                label += " "
            evaluations[label] = evaluation
    return evaluations


def _describe_unshared_ids(ids_by_model: Mapping[str, np.ndarray], noun: str, plural: str) -> str:
    """Describe the ids that only one of two results has."""
    (first, first_ids), (second, second_ids) = ids_by_model.items()
    return "; ".join(
        f"only {name!r} has {format_count(len(extra_ids), noun, plural)} "
        f"({format_truncated_list(extra_ids, len(extra_ids))})"
        for name, ids, other_ids in (
            (first, first_ids, second_ids),
            (second, second_ids, first_ids),
        )
        if len(extra_ids := ids[find_images(other_ids, ids) < 0])
    )


def _iter_mismatches(
    baseline_name: str, baseline: Evaluation, name: str, other: Evaluation
) -> Iterator[str]:
    # Like a merge rule, min_score is part of the model, so it may differ.
    if baseline.rules != replace(other.rules, min_score=baseline.rules.min_score):
        changes = ", ".join(
            f"{rule}={value!r}"
            for rule, value in vars(baseline.rules).items()
            if value != getattr(other.rules, rule) and rule != "min_score"
        )
        yield (
            f"The rules differ: {baseline_name!r} is {baseline.rules}, but {name!r} is "
            f"{other.rules}. Use rescore({changes}) on {name!r}."
        )
    if all(Distances.name in evaluation.tables.measurements for evaluation in (baseline, other)):
        settings = get_distance_settings(baseline), get_distance_settings(other)
        if settings[0] != settings[1]:
            yield (
                f"The distance settings differ: {baseline_name!r} has {settings[0]}, but {name!r} "
                f"has {settings[1]}. Measure them with one spacing= and tolerance=."
            )
    image_ids = {baseline_name: baseline.tables.image_ids, name: other.tables.image_ids}
    if unshared := _describe_unshared_ids(image_ids, "image", "images"):
        yield f"The images differ: {unshared}. Use sel(image=...) to keep those they share."
    categories, ids = baseline.categories, baseline.categories.ids
    category_ids = {baseline_name: ids, name: other.categories.ids}
    if unshared := _describe_unshared_ids(category_ids, "category", "categories"):
        yield (
            f"The categories differ: {unshared}. Evaluate with one category list, or use "
            "sel(category=...) to keep those they share."
        )
    elif len(changed := categories.names[categories.isthing != other.categories.get_kinds(ids)]):
        names = format_truncated_list(changed)
        yield f"{baseline_name!r} and {name!r} disagree on isthing for {names}."


def _align_evaluations(evaluations: Mapping[str, Evaluation]) -> dict[str, Evaluation]:
    """The evaluations with images and categories in one order. Raises if they are incomparable."""
    (baseline_name, baseline), *others = evaluations.items()
    problems = [
        message
        for name, evaluation in others
        for message in _iter_mismatches(baseline_name, baseline, name, evaluation)
    ]
    if problems:
        raise InputError("\n".join(["These results cannot be compared.", *problems]))
    categories = baseline.categories.with_coords_of(
        [evaluation.categories for _, evaluation in others]
    )
    ordered = {}
    for name, evaluation in evaluations.items():
        if evaluation.categories != categories or (
            name == baseline_name and categories is not baseline.categories
        ):
            evaluation = replace(evaluation, categories=categories)
        image_indices = find_images(evaluation.image_ids, baseline.image_ids)
        ordered[name] = (
            evaluation
            if (np.diff(image_indices) > 0).all()
            else evaluation.select_images(image_indices)
        )
    return ordered


def _find_truth_differences(evaluations: Mapping[str, Evaluation], code: str) -> Iterator[Finding]:
    """Findings for truths that differ in their segments, or in what is void and background."""

    def summarize_truth(evaluation: Evaluation) -> np.ndarray:
        # The hash ignores segment ids and their order. It may overflow.
        truth, pairs, count = (
            evaluation.tables.truth,
            evaluation.tables.pairs,
            len(evaluation.tables),
        )
        hashes = truth.area.astype(np.int64) ** 2 * (4 * truth.category + 2 * truth.iscrowd + 1)
        areas = (
            sum_by(pairs.image, pairs.pixels * (pairs.truth == kind), count)
            for kind in (VOID, BACKGROUND)
        )
        return np.stack([sum_by(truth.image, hashes, count), *areas])

    (baseline_name, baseline), *others = evaluations.items()
    baseline_summary = summarize_truth(baseline)
    for name, evaluation in others:
        segments, void, background = baseline_summary != summarize_truth(evaluation)
        # Padding adds only void, and a larger box around a cropped truth adds only background.
        changed_images = np.flatnonzero(segments | (void & background))
        yield from report_images(
            code, "truth", baseline.image_ids, changed_images, first=baseline_name, second=name
        )


def _build_delta_columns(bounds: xr.DataArray, score: str) -> dict[str, np.ndarray]:
    """The columns of a difference. The baseline's are NaN."""
    values = bounds.transpose("bound", ..., "model").values
    padded = np.concatenate([np.full((*values.shape[:-1], 1), np.nan), values], axis=-1)
    low, estimate, high = padded.reshape(3, -1)
    return {f"delta_{score}": estimate, "delta_low": low, "delta_high": high}


def _list_std_columns(table: xr.Dataset, names: Sequence[str]) -> list[tuple[str, str]]:
    return [(name, suffix) for name in names for suffix in ("", "_std") if name + suffix in table]


def _build_group_table(
    summary: xr.Dataset, differences: xr.Dataset, scores: Sequence[str]
) -> pd.DataFrame:
    """One row per model. The difference is in the first of `scores`."""
    columns = {
        (score if group == "all" else f"{score}_{group}") + suffix: (
            summary[score + suffix].sel(group=group).values
        )
        for group in summary.group.values.tolist()
        for score, suffix in _list_std_columns(summary, scores)
        if group == "all" or (SCORES[score].has_groups and summary.n.sel(group=group).any())
    }
    columns |= _build_delta_columns(differences[scores[0]].sel(group="all"), scores[0])
    if DISTANCES[0] in summary:
        columns |= {
            name: summary[name].sel(group="all").values
            for name in ("dice", *DISTANCES)
            if name not in columns
        }
    if "runs" in summary.coords:
        columns["runs"] = summary.runs.values
    table = pd.DataFrame(columns, summary.indexes["model"])
    table.attrs = dict(differences.attrs)
    return table


def _build_class_table(
    per_class: xr.Dataset, differences: xr.Dataset, scores: Sequence[str], names: list[str]
) -> pd.DataFrame:
    """One row per class and model, without the classes that no model has a score for."""
    model_count = per_class.sizes["model"]
    for key in scores:
        validate_per_class(SCORES[key])
    column_names = [*map("".join, _list_std_columns(per_class, scores)), *COUNT_KEYS]
    columns = {name: per_class[name].values.T.ravel() for name in column_names}
    columns |= _build_delta_columns(differences[f"class_{scores[0]}"], scores[0])
    columns["few"] = np.repeat(differences.few.values, model_count)
    index = pd.MultiIndex.from_product([names, per_class.model.values], names=["name", "model"])
    table = pd.DataFrame(columns, index)
    table = table[np.repeat(per_class.pq.notnull().any("model").values, model_count)]
    table.attrs = dict(differences.attrs)
    return table
