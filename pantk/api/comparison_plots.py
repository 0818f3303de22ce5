"""`comparison.plot`. Each method computes a table with `analysis`, and draws it with `display`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pantk.analysis import sweep
from pantk.analysis.breakdown import SIZE_KEYS
from pantk.analysis.models import ComparedModels
from pantk.analysis.selection import select_group_or_class
from pantk.display import plots
from pantk.display.text import get_shared_rules
from pantk.errors import InputError, validate_choice
from pantk.formats.types import Labels
from pantk.metrics.registry import parse_key
from pantk.metrics.terms import GROUPS
from pantk.pipeline.steps import InputPair
from pantk.scenes.examples import Examples
from pantk.scenes.selection import select_gallery_crops
from pantk.scenes.source import SceneSource

from .image_plots import Plots
from .types import Key, ModelKey, PartKey, Photo, Photos, Selection


class ComparisonPlots(Plots):
    """The plots of a comparison. Each takes `width` or `ax`, and returns what it drew on."""

    def __init__(
        self, get_models: Callable[..., ComparedModels], inputs: Mapping[str, InputPair]
    ) -> None:
        self._get_models, self._models, self._inputs = get_models, get_models([]), inputs

    def _create_source(self, photo: Any, truth: Any, pred: Any) -> SceneSource:
        return SceneSource.from_models(self._models.losses, self._inputs, photo, truth, pred)

    def _resolve_score(
        self, score: str | None, threshold: float | None = None
    ) -> tuple[str, ComparedModels]:
        """Return the score key, by default the leading one, and the models measured for it."""
        key = self._models.primary_key if score is None else parse_key(score)
        return key, self._get_models([key], threshold)

    def differences(
        self,
        score: str | None = None,
        *,
        model: ModelKey | None = None,
        top: int | None = None,
        bottom: int | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Each model's score minus the baseline's: over all classes, then for each, gains first.

        Blue is better and orange worse. Whiskers are paired confidence intervals. Where one crosses
        0 the point is pale: another sample of images could well reverse the sign. Hollow points are
        classes with too few segments for a reliable interval. Among many classes, expect one
        interval in twenty to exclude 0 by chance.

        With four models or more, or three and over 44 classes, it is a grid with a column for each
        model, in which a star marks the intervals that exclude 0, unless segments are few.

        Parameters
        ----------
        score : str, optional
            Any key from `pantk.list_scores()`. By default, the comparison's leading score.
        model : str or number, optional
            Show only this model. Otherwise all are shown, in the order of their mean difference.
        top, bottom : int, optional
            Show only this many of the largest gains, of the largest losses, or of both.
        width : float, optional
            The new figure's width in inches, such as 3.3 or 7. The height is automatic.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> truth = "data/truth.json"
        >>> old, new = (pantk.evaluate(truth, f"data/{m}.json") for m in ("baseline", "improved"))
        >>> pantk.compare({"old": old, "new": new}).plot.differences().get_xlabel()
        'PQ minus that of old (points)'
        """
        score, models = self._resolve_score(score)
        table = models.get_differences(score)
        if len(models.runs) < 2:
            raise InputError("differences requires two or more models, but the comparison has 1.")
        if model is not None:
            validate_choice("model", name := models.get_name(model), list(models.runs)[1:])
            table = table.sel(model=[name])
        return plots.draw_differences(
            models.compute_scores([score]), table, score, top, bottom, plots.apply_width(ax, width)
        )

    def sweep(
        self,
        thresholds: Sequence[float] | None = None,
        *,
        min_score: Sequence[float] | str | None = None,
        score: str | None = None,
        group: str = "all",
        category: Key | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Every model's score against the IoU threshold.

        A gap that widens to the right means tighter masks. Where curves cross, the ranking of the
        models depends on the threshold. Bands are the standard deviation over runs.

        Parameters
        ----------
        score : str, optional
            Any key from `pantk.list_scores()`. By default PQ, or the first of `scores` if that was
            passed to `compare`.
        thresholds, min_score, group, category, width, ax
            As for `result.plot.sweep`. Against `min_score`, a star marks each model's best cutoff.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> truth = "data/truth.json"
        >>> old, new = (pantk.evaluate(truth, f"data/{m}.json") for m in ("baseline", "improved"))
        >>> pantk.compare({"old": old, "new": new}).plot.sweep().get_ylabel()
        'PQ (%)'
        """
        thresholds, min_threshold = sweep.parse_thresholds(thresholds)
        score, models = self._resolve_score(
            score or next(iter(self._models.requested_keys), "pq"), min_threshold
        )
        dataset = models.sweep(thresholds, min_score, [score])
        curves = sweep.select_curves(dataset, models.first_evaluation, group, category)
        return plots.draw_model_sweeps(
            models.compute_scores([score]), curves, score, plots.apply_width(ax, width)
        )

    def losses(
        self,
        *,
        group: str = "all",
        category: Key | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """A bar of 100% for each model: its score in grey, and then the loss to each cause.

        A colour that shrinks from one bar to the next is a cause of error that the model reduced.

        Parameters
        ----------
        group, category, width, ax
            As for `sweep`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> ax = pantk.compare({"old": result, "new": result}).plot.losses(category="car")
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['old', 'new']
        """
        models = self._models
        table = select_group_or_class(
            models.build_loss_table(), models.first_evaluation, group, category
        )
        return plots.draw_model_losses(models.compute_scores(), table, plots.apply_width(ax, width))

    def by(
        self,
        key: PartKey,
        edges: Sequence[float] | None = None,
        *,
        score: str | None = None,
        group: str = "all",
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Every model's score in each part of `comparison.by(key)`.

        Under each part is its number of truth segments, n. Whiskers are the standard deviation
        over runs.

        Parameters
        ----------
        key, edges
            As for `Result.by`.
        score : str, optional
            Any key from `pantk.list_scores()`; by size, only the scores of single segments exist.
            By default, the comparison's leading score; by size it is PQ, unless `scores` was
            passed to `compare`.
        group, width, ax
            As for `sweep`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> pantk.compare({"a": result, "b": result}).plot.by("size", score="recall").get_ylabel()
        'Recall (%)'
        """
        validate_choice("group", group, GROUPS)
        is_by_size = isinstance(key, str) and key in SIZE_KEYS and not self._models.requested_keys
        score, models = self._resolve_score("pq" if score is None and is_by_size else score)
        scores, table = (
            models.compute_scores([score]),
            models.compute_breakdown(key, edges, [score, "tp", "fn"]),
        )
        return plots.draw_model_breakdown(scores, table, score, group, plots.apply_width(ax, width))

    def curve(
        self,
        score: str | None = None,
        *,
        group: str = "all",
        category: Key | None = None,
        xlabel: str = "",
        label: str | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """A score against the numbers that are the models' keys, such as training steps.

        The band is each model's own interval, over images and any runs, and dots are single runs.
        All models share their images, so a rise within the band can still be real: `differences`
        tests that. For several curves, draw several comparisons on one `ax`.

        Parameters
        ----------
        score : str, optional
            Any key from `pantk.list_scores()`. By default, the comparison's leading score.
        xlabel : str
            What the keys are, such as "Epoch".
        label : str, optional
            The curve's name in the legend.
        group, category, width, ax
            As for `sweep`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> truth = "data/truth.json"
        >>> old, new = (pantk.evaluate(truth, f"data/{m}.json") for m in ("baseline", "improved"))
        >>> pantk.compare({20: new, 5: old}).plot.curve(xlabel="Epoch").lines[0].get_xdata()
        array([ 5, 20])
        """
        score, models = self._resolve_score(score)
        table = models.build_curve(score, group, category)
        scores = list(models.compute_scores([score]).values())
        definition = scores[0].definitions[score]
        return plots.draw_curve(
            get_shared_rules(scores), table, definition, xlabel, label, plots.apply_width(ax, width)
        )

    def gallery(
        self,
        changes: pd.DataFrame | pd.Series | None = None,
        *,
        change: str | None = None,
        model: ModelKey | None = None,
        category: Selection | None = None,
        cause: str | Sequence[str] | None = None,
        n: int = 12,
        photo: Photo | Photos | None = None,
        axis: str | None = None,
        truth: Labels | None = None,
        pred: Mapping[Any, Labels] | None = None,
        width: float | None = None,
        ax: Sequence[Axes] | np.ndarray | None = None,
    ) -> np.ndarray:
        """Crops around the truth segments that were gained or lost, under every model.

        Those of rare classes come first, since they move PQ most, and then the larger ones.

        Parameters
        ----------
        changes : pandas.DataFrame, optional
            Rows of `comparison.changes()` to show, in their order.
        change : {"gained", "lost"}, optional
        model : str or number, optional
            Only what this model changed.
        pred : mapping of str to labels, optional
            By model, the labels again for results that hold no pixels.
        ax : array of matplotlib.axes.Axes, optional
            For each crop, one and another for each model. By default, those of a new figure.
        category, cause, n, photo, axis, truth, width
            As for `result.plot.gallery`.

        Returns
        -------
        numpy.ndarray of matplotlib.axes.Axes
            A row for each crop: the truth's axes, and then each model's.

        Examples
        --------
        >>> truth = "data/truth.json"
        >>> old, new = (pantk.evaluate(truth, f"data/{m}.json") for m in ("baseline", "improved"))
        >>> pantk.compare({"old": old, "new": new}).plot.gallery(change="lost", n=2).shape
        (2, 3)
        """
        source = self._create_source(photo, truth, pred)
        filters = {"model": model, "change": change, "category": category, "cause": cause}
        list_changes = partial(Examples.from_changes, self._models)
        title, crops = select_gallery_crops(
            source, list_changes, "changes", changes, filters, n, axis
        )
        return plots.draw_gallery(title, source.names, crops, ax, width)
