"""`compare`: several results side by side. It delegates to `analysis` and `display`."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from pantk.analysis import datasets, explain, models
from pantk.analysis.causes import Losses
from pantk.analysis.changes import build_changes_table
from pantk.analysis.overview import Overview
from pantk.analysis.paper import build_paper_table
from pantk.analysis.resampling import Resampling
from pantk.analysis.selection import resolve_selection
from pantk.analysis.sweep import parse_thresholds
from pantk.analysis.training_runs import MeanOverview
from pantk.core.findings import Finding, warn_of_findings
from pantk.display.html_comparison import render_comparison
from pantk.display.paper import render_latex, render_markdown
from pantk.display.printouts import format_comparison
from pantk.errors import InputError, format_count, is_integer, is_real
from pantk.formats.types import Labels
from pantk.metrics.counts import PQ_KEYS, QUALITY_KEYS
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.registry import SCORES, list_measurements, parse_keys

from .result import Result, get_measurements, get_overview
from .types import FilePath, ModelKey, PartKey, Photos, ScoreKeys, Selection, Widget

if TYPE_CHECKING:
    from .comparison_plots import ComparisonPlots


class Comparison:
    """Models scored on the same images by the same rules. `compare` makes one.

    ======================  ==========================================================
    Scores                  summary, per_class, per_image, per_run, losses
    Differences             differences, bootstrap, changes, findings, notes
    Other rules, subsets    rescore, sweep, sel, by
    Display and export      plot, to_latex, to_markdown, to_dataframe, explore, to_html
    ======================  ==========================================================

    Attributes
    ----------
    results : dict
        Each model's result, or the list of its runs, by its key.
    baseline : str or number
        The first key.

    Examples
    --------
    >>> truth = "data/truth.json"
    >>> old, new = (pantk.evaluate(truth, f"data/{m}.json") for m in ("baseline", "improved"))
    >>> comparison = pantk.compare({"old": old, "new": new})
    >>> comparison.baseline, list(comparison.results)
    ('old', ['old', 'new'])
    """

    def __init__(
        self,
        results: Mapping[Any, Result | list[Result]],
        resampling: Resampling,
        score_keys: Sequence[str] = (),
        allow_different_truths: bool = False,
    ) -> None:
        self.results: dict[Any, Any] = dict(results)
        self.baseline: ModelKey = next(iter(results))
        self._runs = {k: [v] if isinstance(v, Result) else list(v) for k, v in results.items()}
        self._inputs = {str(k): get_measurements(runs[0]).inputs for k, runs in self._runs.items()}
        self._models = models.ComparedModels(
            self._get_evaluations(score_keys), resampling, score_keys, allow_different_truths
        )

    def __reduce__(self) -> tuple:
        """Pickled results hold no pixels, so include the measurements that `scores` needs."""
        evaluations = self._get_evaluations(self._models.requested_keys)
        results = {
            key: Result(runs[0])
            if isinstance(self.results[key], Result)
            else list(map(Result, runs))
            for key, runs in evaluations.items()
        }
        return Comparison, (results, *self._models.settings)

    def _get_evaluations(
        self, keys: Sequence[str], threshold: float | None = None
    ) -> dict[Any, list[Evaluation]]:
        return {
            model: [get_measurements(run).get_evaluation(keys, threshold) for run in runs]
            for model, runs in self._runs.items()
        }

    def _get_models(
        self, keys: Sequence[str], threshold: float | None = None
    ) -> models.ComparedModels:
        """Return the models with the measurements that `keys` need."""
        if not list_measurements(self._models.first_evaluation, keys):
            return self._models
        evaluations = self._get_evaluations([*self._models.requested_keys, *keys], threshold)
        return models.ComparedModels(evaluations, *self._models.settings)

    def _stack_models(self, build_table: Callable[[Evaluation], xr.Dataset]) -> xr.Dataset:
        return self._models.assign_model_keys(self._models.stack_models(build_table))

    @cached_property
    def summary(self) -> xr.Dataset:
        """The variables of `Result.summary` over (model, group), after the leading scores.

        With several runs these are means, `pq_std` and so on are the sample standard deviations,
        and the coordinate `runs` counts them. The same holds for `per_class`, `per_image`, `by`
        and `sweep`.

        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).summary.pq.dims
        ('model', 'group')
        """
        return self._stack_models(
            lambda run: datasets.build_summary(run, self._models.leading_keys)
        )

    @cached_property
    def per_class(self) -> xr.Dataset:
        """The variables of `Result.per_class` over (model, category).

        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).per_class.pq.dims
        ('model', 'category')
        """
        return self._stack_models(
            lambda evaluation: explain.build_class_summary(
                Losses(evaluation), self._models.leading_keys
            )
        )

    @cached_property
    def per_image(self) -> xr.Dataset:
        """The variables of `Result.per_image` over (model, image), in the baseline's order.

        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).per_image.pq.dims
        ('model', 'image')
        """
        return self._stack_models(datasets.build_image_dataset)

    @cached_property
    def per_run(self) -> xr.Dataset:
        """Each run's own summary over (model, run, group), and NaN beyond a model's last run.

        >>> result = pantk.evaluate("data/truth.json", "data/truth.json")
        >>> pantk.compare({"a": result, "b": [result, result]}).per_run.pq.sel(group="all").values
        array([[ 1., nan],
               [ 1.,  1.]])
        """
        return self._models.assign_model_keys(self._models.build_run_summaries())

    @cached_property
    def losses(self) -> xr.DataArray:
        """`Result.losses` over (model, group, cause).

        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).losses.dims
        ('model', 'group', 'cause')
        """
        table = self._models.assign_model_keys(self._models.build_loss_table())
        return table["loss"].assign_attrs(table.attrs)

    @property
    def differences(self) -> xr.Dataset:
        """Each model minus the baseline, laid out as `Result.bootstrap` with a leading `model`.

        All models are scored on the same resamples, so the difficulty of the images cancels out.
        A difference whose interval excludes 0 is unlikely to be due to the sample of images. With
        several runs it is a difference of means, and the interval covers the runs as well.

        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> differences = pantk.compare({"a": result, "b": result}).differences
        >>> differences.pq.sel(model="b", group="all").values
        array([0., 0., 0.])
        """
        intervals = self._models.get_intervals(self._models.default_keys, paired=True)
        return self._models.assign_model_keys(intervals.dataset)

    def bootstrap(self, *, scores: ScoreKeys | None = None) -> xr.Dataset:
        """Each model's own intervals, over images and any runs, by the settings of `compare`.

        Two of these can overlap although the models clearly differ: `differences` decides that.

        Parameters
        ----------
        scores : str or list of str, optional
            As for `Result.bootstrap`. By default, those of `differences`.

        Returns
        -------
        xarray.Dataset
            That of `Result.bootstrap`, with a leading `model`.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).bootstrap().recall.dims
        ('model', 'group', 'bound')
        """
        keys = parse_keys("scores", scores) or self._models.default_keys
        dataset, findings = self._get_models(keys).get_intervals(keys, paired=False)
        warn_of_findings(
            item for item in findings if item not in self._models.units.list_findings()
        )
        return self._models.assign_model_keys(dataset).copy(deep=True)

    def by(
        self, key: PartKey, *, edges: Sequence[float] | None = None, scores: ScoreKeys | None = None
    ) -> xr.Dataset:
        """Every model's scores in each part of the data. Per-image coordinates are the baseline's.

        Parameters
        ----------
        key : str, dict or xarray.DataArray
        edges : sequence of float, optional
        scores : str or list of str, optional
            As for `Result.by`. By default, any that `compare` was given.

        Returns
        -------
        xarray.Dataset
            The variables of `summary`, over (model, key, group).

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).by({"traffic": ["car", "truck"]}).pq.dims
        ('model', 'class_group', 'group')
        """
        keys = parse_keys("scores", scores) or self._models.requested_keys
        return self._models.assign_model_keys(
            self._get_models(keys).compute_breakdown(key, edges, keys)
        )

    def sweep(
        self,
        thresholds: Iterable[float] | None = None,
        *,
        min_score: Iterable[float] | str | None = None,
        scores: ScoreKeys | None = None,
    ) -> xr.Dataset:
        """Every model's scores at each of several IoU thresholds, confidence cutoffs, or both.

        Parameters
        ----------
        thresholds : iterable of float, optional
        min_score : iterable of float or "auto", optional
        scores : str or list of str, optional
            As for `Result.sweep`. By default, any that `compare` was given.

        Returns
        -------
        xarray.Dataset
            That of `Result.sweep`, with a leading `model`.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).sweep([0.5, 0.75]).accuracy.dims
        ('model', 'threshold', 'group')
        """
        keys = parse_keys("scores", scores) or self._models.requested_keys or PQ_KEYS
        thresholds, min_threshold = parse_thresholds(thresholds)
        return self._models.assign_model_keys(
            self._get_models(keys, min_threshold).sweep(thresholds, min_score, keys)
        )

    def to_dataframe(
        self, per_class: bool = False, *, scores: ScoreKeys | None = None
    ) -> pd.DataFrame:
        """The main numbers, in fractions. For a paper, see `to_latex` and `to_markdown`.

        Parameters
        ----------
        per_class : bool
            A row for each class and model, in place of one for each model.
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`. By default those that lead the repr, such as "stq", and
            otherwise "pq", "sq" and "rq".

        Returns
        -------
        pandas.DataFrame
            `delta_pq` is the difference from the baseline, between `delta_low` and `delta_high`.
            It is in the first of `scores`, and named after it. Several runs add `_std` columns.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/truth.json")
        >>> pantk.compare({"a": result, "b": result}).to_dataframe()[["pq", "delta_pq"]]
                pq  delta_pq
        model
        a      1.0       NaN
        b      1.0       0.0
        """
        default_keys = [
            k for k in self._models.column_keys if SCORES[k].has_classes or not per_class
        ]
        keys = parse_keys("scores", scores) or default_keys or QUALITY_KEYS
        return self._get_models(keys).to_dataframe(keys, per_class)

    def to_latex(
        self,
        columns: ScoreKeys | None = None,
        *,
        per_class: bool = False,
        by: PartKey | None = None,
        edges: Sequence[float] | None = None,
        differences: bool = False,
        digits: int = 1,
        caption: str | None = None,
        label: str | None = None,
        wide: bool = False,
    ) -> str:
        r"""A table for a paper, with a row for each model and the best in bold.

        Parameters
        ----------
        columns, per_class, by, edges, differences, digits, caption, label, wide
            As for `Result.to_latex`.

        Returns
        -------
        str

        Examples
        --------
        >>> truth = "data/truth.json"
        >>> old, new = pantk.evaluate(truth, "data/baseline.json"), pantk.evaluate(truth, truth)
        >>> print(pantk.compare({"old": old, "new": new}).to_latex("miou"))
        % Needs ...
            new & \textbf{100.0} & \textbf{100.0} & \textbf{100.0} \\
        ...
        """
        keys = parse_keys("columns", columns, allow_counts=True)
        table = build_paper_table(
            self._get_models(keys), keys, per_class, by, edges, differences, digits
        )
        return render_latex(table, caption, label, wide)

    def to_markdown(
        self,
        columns: ScoreKeys | None = None,
        *,
        per_class: bool = False,
        by: PartKey | None = None,
        edges: Sequence[float] | None = None,
        differences: bool = False,
        digits: int = 1,
        caption: str | None = None,
    ) -> str:
        """The table of `to_latex` as Markdown, with its caption under it.

        Parameters
        ----------
        columns, per_class, by, edges, differences, digits, caption
            As for `Result.to_latex`.

        Returns
        -------
        str
        """
        keys = parse_keys("columns", columns, allow_counts=True)
        table = build_paper_table(
            self._get_models(keys), keys, per_class, by, edges, differences, digits
        )
        return render_markdown(table, caption)

    def sel(
        self,
        image: Selection | None = None,
        category: Selection | None = None,
        *,
        model: ModelKey | Sequence[ModelKey] | None = None,
        run: int | None = None,
    ) -> Comparison:
        """The comparison on some images or classes, or of some models or one run.

        Parameters
        ----------
        image, category : int, str, list or boolean mask, optional
            As for `Result.sel`. A plain mask is in the baseline's order.
        model : key or list of keys, optional
            The models to keep, in this order. The first becomes the baseline.
        run : int, optional
            Keep only the run at this zero-based index, of each model that has several.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).sel(category="car", model=["b", "a"]).baseline
        'b'
        """
        baseline, results = self._models.first_evaluation, self.results
        if image is not None:
            image = baseline.image_ids[resolve_selection(baseline, "image", image)]
        if category is not None:
            category = baseline.categories.ids[resolve_selection(baseline, "category", category)]
        if model is not None:
            results = {key: results[key] for key in self._models.select_keys(model)}
        if run is not None:
            results = {key: _select_run(key, runs, run) for key, runs in results.items()}
        return self._map_results(results, lambda result: result.sel(image, category))

    def rescore(self, **rules: Any) -> Comparison:
        """Score every model and run again by other rules, without reading a pixel.

        Parameters
        ----------
        **rules
            As for `Result.rescore`.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).rescore(threshold=0.75).summary.threshold
        0.75
        """
        return self._map_results(self.results, lambda result: result.rescore(**rules))

    def _map_results(
        self, results: Mapping[Any, Any], transform: Callable[[Result], Result]
    ) -> Comparison:
        transformed = {
            key: transform(runs) if isinstance(runs, Result) else list(map(transform, runs))
            for key, runs in results.items()
        }
        comparison = Comparison(transformed, *self._models.settings)
        findings = comparison._models.units.list_findings()
        if findings != self._models.units.list_findings():
            warn_of_findings(findings)
        return comparison

    def changes(self) -> pd.DataFrame:
        """The truth segments that each model gained or lost against the baseline.

        Returns
        -------
        pandas.DataFrame
            A row for each `model` and segment. `change` is "gained" if only that model matched it,
            and "lost" if only the baseline did. `cause` is why the other one did not.
            `baseline_iou` and `iou` are those of the match, or else the best within the class.

        Examples
        --------
        >>> truth = "data/truth.json"
        >>> old, new = (pantk.evaluate(truth, f"data/{m}.json") for m in ("baseline", "improved"))
        >>> counts = pantk.compare({"old": old, "new": new}).changes()["change"].value_counts()
        >>> bool(counts["gained"] - counts["lost"] == new.summary.tp[0] - old.summary.tp[0])
        True
        """
        return build_changes_table(self._models)

    @cached_property
    def findings(self) -> list[Finding]:
        """Warnings about the comparison: too few images for an interval, or truths that differ."""
        return self._models.list_findings()

    @property
    def notes(self) -> list[str]:
        """The findings as strings."""
        return list(map(str, self.findings))

    @property
    def plot(self) -> ComparisonPlots:
        """Plots of differences, sweeps, losses, parts, checkpoints, an image, and what changed."""
        from .comparison_plots import ComparisonPlots

        return ComparisonPlots(self._get_models, self._inputs)

    def explore(
        self,
        photos: Photos | None = None,
        *,
        truth: Labels | None = None,
        pred: Mapping[Any, Labels] | None = None,
    ) -> Widget:
        """Browse what each model gained and lost, in a notebook. This needs the `explore` extra.

        Parameters
        ----------
        photos : path, mapping or callable, optional
        truth : xarray.Dataset, or anything that `evaluate` takes, optional
            As for `Result.explore`.
        pred : mapping of str to labels, optional
            By model, the labels again for results that hold no pixels.

        Returns
        -------
        anywidget.AnyWidget

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> explorer = pantk.compare({"a": result, "b": result}).explore()
        """
        from pantk.explorer.widget import ExplorerWidget

        return ExplorerWidget(self._create_explorer(photos, truth, pred))

    def to_html(
        self,
        path: FilePath,
        *,
        photos: Photos | None = None,
        worst: int = 6,
        truth: Labels | None = None,
        pred: Mapping[Any, Labels] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the explorer as one offline page, with examples of each class's gains and losses.

        Parameters
        ----------
        path : path
        photos, truth, pred
            As for `explore`.
        worst : int
            How many of the images that differ most to list and include.
        overwrite : bool
            Whether to replace an earlier report. No other file is ever replaced.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).to_html("comparison.html")
        """
        from pantk.explorer.report import write_report

        write_report(self._create_explorer(photos, truth, pred, worst), path, overwrite)

    def _create_explorer(self, photos: Any, truth: Any, pred: Any, worst: int = 20) -> Any:
        from pantk.explorer.backend import ComparisonExplorer
        from pantk.scenes.source import SceneSource

        source = SceneSource.from_models(self._models.losses, self._inputs, photos, truth, pred)
        return ComparisonExplorer(source, worst, self._models, self._build_overviews)

    def _build_overviews(self) -> dict[str, Overview]:
        """Return each model's overview, with the classes in the baseline's order."""
        keys = self._models.requested_keys
        return {
            name: MeanOverview([get_overview(run, keys) for run in runs], evaluations)
            for (name, evaluations), runs in zip(
                self._models.runs.items(), self._runs.values(), strict=True
            )
        }

    def __repr__(self) -> str:
        keys, differences = self._models.column_keys, self._models.get_differences()
        lines = format_comparison(self._build_overviews(), keys, differences, self.findings)
        return "\n".join(["<pantk.Comparison>", *lines])

    def _repr_html_(self) -> str:
        differences = self._models.get_differences(), self._models.get_class_differences()
        return render_comparison(
            self._build_overviews(), self._models.column_keys, *differences, self.findings
        )


def _select_run(key: ModelKey, runs: Result | list[Result], run: int) -> Result:
    run_list = [runs] if isinstance(runs, Result) else runs
    if not is_integer(run) or (len(run_list) > 1 and not -len(run_list) <= run < len(run_list)):
        raise InputError(
            f"run must be an integer index into the {format_count(len(run_list), 'run')} of "
            f"{key!r}, got {run!r}."
        )
    return run_list[run if len(run_list) > 1 else 0]


def _normalize_key(key: Any) -> ModelKey:
    """Return a finite number as an int or a float, and any other key as a string."""
    if isinstance(key, bool) or not is_real(key) or not math.isfinite(key):
        return str(key)
    return int(key) if is_integer(key) else float(key)


def _parse_runs(key: object, runs: Any) -> Result | list[Result]:
    is_list = isinstance(runs, list | tuple)
    if is_list and not runs:
        raise InputError(f"{key!r} has an empty list of runs.")
    for run in runs if is_list else [runs]:
        if not isinstance(run, Result):
            description = f"A run of {key!r}" if is_list else repr(key)
            raise InputError(
                f"{description} is a {type(run).__name__}, not a Result. Get one from "
                "pantk.evaluate, from pantk.open_result for a saved store, or from an Evaluator's "
                ".result()."
            )
    return list(runs) if is_list else runs


def compare(
    results: Mapping[Any, Result | Sequence[Result]],
    *,
    scores: ScoreKeys | None = None,
    resamples: int = 1000,
    seed: int = 0,
    level: float = 0.95,
    allow_different_truths: bool = False,
) -> Comparison:
    """Put models side by side, with paired intervals for their differences from the first.

    Parameters
    ----------
    results : mapping to Result or list of Result
        Two or more results by name, or by a number such as the training step. A list holds runs of
        one model, such as seeds, and gives their mean and standard deviation; one such list is
        enough. All need the same images and categories, in any order, and the same scoring rules.
        Merge rules may differ, and are shown.
    scores : str or list of str, optional
        Keys from `pantk.list_scores()`, for the repr, the differences, the tables and the plots.
        The first is the leading score. By default those that fit the data: STQ for video, LSTQ for
        LiDAR sequences, mIoU for class maps, and otherwise PQ.
    resamples, seed : int
        As for `Result.bootstrap`.
    level : float
        The intervals' confidence level.
    allow_different_truths : bool
        Results whose truths differ, or were read differently, are refused unless this is True.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> truth = "data/truth.json"
    >>> model, perfect = pantk.evaluate(truth, "data/baseline.json"), pantk.evaluate(truth, truth)
    >>> gain = pantk.compare({"model": model, "perfect": perfect}).differences.pq
    >>> bool(gain.sel(model="perfect", group="all", bound="low") > 0)
    True
    >>> pantk.compare({"perfect": [perfect, perfect]}).summary.pq_std.values
    array([[0., 0., 0.]])
    """
    resampling = Resampling(resamples, seed, level)
    items = results.items() if isinstance(results, Mapping) else ()
    runs_by_key = {_normalize_key(key): _parse_runs(key, runs) for key, runs in items}
    if len(set(map(str, runs_by_key))) < len(items):
        raise InputError(f"The keys of results must be distinct as strings, got {list(results)}.")
    if sum(1 if isinstance(runs, Result) else len(runs) for runs in runs_by_key.values()) < 2:
        raise InputError(
            'compare takes a dict of two or more results: {"old": a, "new": b}, or with several '
            'runs {"new": [a, b, c]}.'
        )
    comparison = Comparison(
        runs_by_key, resampling, parse_keys("scores", scores), allow_different_truths
    )
    warn_of_findings(comparison._models.units.list_findings())
    return comparison
