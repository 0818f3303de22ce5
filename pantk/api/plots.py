"""`result.plot`. Each method computes its table with `analysis`, and draws it with `display`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from pantk.analysis import bootstrap, breakdown, confusion, explain, sweep, tracks
from pantk.analysis.causes import Losses
from pantk.analysis.resampling import Resampling
from pantk.display import plots
from pantk.formats.types import Labels
from pantk.metrics.counts import QUALITY_KEYS
from pantk.metrics.registry import SCORES, parse_key, parse_keys, validate_per_class
from pantk.metrics.score_table import ScoreTable
from pantk.pipeline.measuring import MeasurementCache
from pantk.scenes.examples import Examples
from pantk.scenes.selection import select_gallery_crops
from pantk.scenes.source import SceneSource

from .image_plots import Plots
from .types import Key, PartKey, Photo, Photos, ScoreKeys, Selection


class ResultPlots(Plots):
    """The plots of a result. Each takes `width` or `ax`, and returns what it drew on.

    >>> pantk.evaluate([[1, 1]], [[1, 1]]).plot
    <pantk plots: per_class, sq_rq, sweep, losses, confusion, by, ..., gallery, image>
    """

    def __init__(self, losses: Losses, measurements: MeasurementCache) -> None:
        self._losses, self._evaluation, self._measurements = losses, losses.evaluation, measurements

    def _create_source(self, photo: Any, truth: Any, pred: Any) -> SceneSource:
        return SceneSource.from_result(self._losses, self._measurements.inputs, photo, truth, pred)

    def _compute_scores(self, *keys: str) -> ScoreTable:
        return ScoreTable.from_evaluation(self._measurements.get_evaluation(keys), keys)

    def per_class(
        self,
        score: str = "pq",
        *,
        top: int | None = None,
        bottom: int | None = None,
        intervals: bool | xr.Dataset = False,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """One bar for each class, best first, with things and stuff in different colours.

        The dashed line is the score over all classes. Every class weighs the same in it, so a
        short bar costs as much for a rare class as for a common one.

        Parameters
        ----------
        score : str
            Any key from `pantk.list_scores()` that has a value for each class.
        top, bottom : int, optional
            Show only this many of the best classes, of the worst, or of both.
        intervals : bool or xarray.Dataset
            True, or what `result.bootstrap(...)` returned, adds confidence intervals. Classes with
            too few segments for a reliable interval are then drawn pale.
        width : float, optional
            The new figure's width in inches, such as 3.3 or 7. The height is automatic.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> len(result.plot.per_class(top=3).get_yticklabels())
        3
        """
        validate_per_class(SCORES[parse_key(score)])
        if intervals is True:
            evaluation = self._measurements.get_evaluation([score])
            intervals = bootstrap.bootstrap_evaluation(evaluation, [score], Resampling())
        bounds = None if isinstance(intervals, bool) else intervals
        scores = self._compute_scores(score)
        return plots.draw_per_class(
            scores, score, top, bottom, bounds, plots.apply_width(ax, width)
        )

    def sq_rq(
        self, *, labels: int = 30, width: float | None = None, ax: Axes | None = None
    ) -> Axes:
        """Each class as a point: how reliably it is found (RQ), and how well it is drawn (SQ).

        Classes on the left need better detection, and low ones better masks. The grey curves join
        points of equal SQ × RQ, which is PQ. Larger points have more truth segments. A class with
        no match has no SQ to show, and is named under the plot.

        Parameters
        ----------
        labels : int
            The maximum number of class labels. Outliers come first, and a label that does not
            fit is omitted.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> result.plot.sq_rq().get_ylabel()
        'SQ (%): how well matches are drawn'
        """
        return plots.draw_sq_rq(self._compute_scores(), labels, plots.apply_width(ax, width))

    def sweep(
        self,
        thresholds: Sequence[float] | None = None,
        *,
        min_score: Sequence[float] | str | None = None,
        score: ScoreKeys = QUALITY_KEYS,
        group: str = "all",
        category: Key | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """PQ, SQ and RQ against the IoU threshold, or against the confidence cutoff `min_score`.

        A flat curve indicates accurate masks. One that falls steeply at the dashed line, the
        result's own threshold, means that many matches only just count. SQ rises at first, as the
        poorest matches drop out, and falls when whole classes have none left.

        Against `min_score`, a star marks the cutoff with the highest first score. Choose it on
        other images than those you report on, or the score will be biased upward.

        Parameters
        ----------
        thresholds : sequence of float, optional
        min_score : sequence of float or "auto", optional
            As for `Result.sweep`, but only one of the two.
        score : str or list of str
            Any key from `pantk.list_scores()`, or several.
        group : {"all", "things", "stuff"}
        category : int or str, optional
            One class, by id or name, in place of a group.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]])
        >>> result.plot.sweep([0.5, 0.8]).lines[0].get_ydata().tolist()
        [75.0, 0.0]
        """
        keys = parse_keys("score", score)
        dataset = sweep.sweep_measured(
            self._measurements.get_evaluation, thresholds, min_score, keys
        )
        curves = sweep.select_curves(dataset, self._evaluation, group, category)
        scores = self._compute_scores(*keys)
        definitions = [scores.definitions[key] for key in keys]
        return plots.draw_score_sweeps(
            scores.rules, curves, definitions, plots.apply_width(ax, width)
        )

    def losses(
        self,
        *,
        top: int | None = None,
        bottom: int | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Bars that add up to 100%: the score in grey, and then the loss to each cause of error.

        The groups come first, then the classes, best first. The widest colour in a bar is the
        thing to fix. Much "outline" means that objects are found but drawn badly; much "near
        miss", that they are drawn too badly to count. A class marked "no truth" has only false
        positives.

        Parameters
        ----------
        top, bottom : int, optional
            How many of the best and of the worst classes to show; by default the worst 20.
            `bottom=0` leaves only the groups.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> [label.get_text() for label in result.plot.losses(bottom=0).get_yticklabels()]
        ['All', 'Things', 'Stuff']
        """
        return plots.draw_losses(
            self._compute_scores(), self._losses.table, top, bottom, plots.apply_width(ax, width)
        )

    def confusion(
        self, *, top: int | None = 20, width: float | None = None, ax: Axes | None = None
    ) -> Axes:
        """Counts of segments, with the truth's class down the side and the predicted class across.

        The diagonal is correct. Another cell counts segments that were drawn well but given the
        wrong class. The last column is truth that nothing matched, and the last row predictions
        that matched nothing. Colour is the cell's fraction of its row, or in the last row of its
        column.

        Parameters
        ----------
        top : int or None
            Keep this many classes, those that are most often confused, and add up the rest as
            "other". Confusions between two of those count off the diagonal. None keeps all.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = pantk.evaluate([[1, 1, 0, 2]], [[1, 1, 0, 0]]).plot.confusion()
        >>> [text.get_text() for text in ax.texts], ax.get_xticklabels()[-1].get_text()
        (['1', '1'], 'unmatched')
        """
        return plots.draw_confusion(
            self._evaluation.rules,
            confusion.select_most_confused(self._evaluation, top),
            top,
            plots.apply_width(ax, width),
        )

    def by(
        self,
        key: PartKey,
        edges: Sequence[float] | None = None,
        *,
        score: str = "pq",
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The score in each part of `result.by(key)`, for all classes, things and stuff.

        Under each part is its number of truth segments, n: trust a bar less when that is small.
        A dash stands for nothing to score, and "no truth" for nothing but false positives.

        Parameters
        ----------
        key : str, dict or xarray.DataArray
        edges : sequence of float, optional
            As for `Result.by`.
        score : str
            Any key from `pantk.list_scores()`. By size, only the scores of single segments exist.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> scenes = pantk.datasets.street_scenes(4, size=(96, 192))
        >>> pantk.evaluate(scenes.truth, scenes.baseline).plot.by("weather").get_title("left")
        'PQ by weather: PQ at IoU > 0.5'
        """
        evaluation = self._measurements.get_evaluation([parse_key(score)])
        table = breakdown.compute_breakdown(evaluation, key, edges, score_keys=[score, "tp", "fn"])
        return plots.draw_breakdown(
            self._compute_scores(score), table, score, plots.apply_width(ax, width)
        )

    def by_size(
        self,
        edges: Sequence[float] | None = None,
        *,
        score: str = "pq",
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The score of small, medium and large segments. `plot.by` says how to read it.

        Small objects nearly always score worst: an error of one pixel is a large fraction of their
        area. If only they do, raise the resolution before changing the model.

        Parameters
        ----------
        edges : sequence of float, optional
            The bin edges, in pixels. By default, COCO's 32² and 96².
        score : str
            Any key from `pantk.list_scores()` that scores single segments, such as "pq" or "hd95".
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> len(result.plot.by_size().get_xticklabels())
        3
        """
        return self.by("size", edges, score=score, width=width, ax=ax)

    def iou_distribution(
        self,
        *,
        category: Key | None = None,
        bins: int = 40,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """A histogram of the truth segments by IoU: matches in colour, and misses in grey.

        A miss is binned at its best IoU with a prediction of its class; the legend counts those
        that overlap none. A peak just left of the dashed threshold is score that slightly better
        masks would gain, and a peak just right of it is score that is easily lost.

        Parameters
        ----------
        category : int or str, optional
            One class, by id or name.
        bins : int
            The number of equal bins from 0 to 1.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]]).plot.iou_distribution(bins=2)
        >>> [float(bar.get_height()) for bar in ax.containers[0]]
        [0.0, 1.0]
        """
        ious = explain.build_truth_iou_table(self._evaluation, category)
        return plots.draw_iou_distribution(
            self._evaluation.rules, ious, bins, plots.apply_width(ax, width)
        )

    def tracks(
        self,
        sequence: Key | None = None,
        *,
        category: Key | None = None,
        worst: int | None = 40,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """One row for each truth track, coloured along time by the predicted id that covers it.

        A row of one colour was followed throughout, and a tick marks each id switch. Grey frames
        have no match; a thin line in them is the id that came nearest. One id in two rows has
        jumped between objects, or merged them. On the right is the track's association score.

        Parameters
        ----------
        sequence : int or str, optional
            By default, the one that loses the most association.
        category : int or str, optional
            One class, by id or name.
        worst : int or None
            The most tracks to show: those with the lowest association. None shows all.
        width, ax
            As for `per_class`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> truth = pantk.from_arrays([[[1, 1]], [[1, 1]]], sequence="a")
        >>> switched = pantk.from_arrays([[[7, 7]], [[8, 8]]], sequence="a")
        >>> [text.get_text() for text in pantk.evaluate(truth, switched).plot.tracks().texts]
        ['7', '8']
        """
        timeline = tracks.build_timeline(self._evaluation, sequence, category, worst)
        return plots.draw_tracks(self._evaluation.rules, *timeline, plots.apply_width(ax, width))

    def gallery(
        self,
        segments: pd.DataFrame | pd.Series | None = None,
        *,
        category: Selection | None = None,
        cause: str | Sequence[str] | None = None,
        n: int = 12,
        photo: Photo | Photos | None = None,
        axis: str | None = None,
        truth: Labels | None = None,
        pred: Labels | None = None,
        width: float | None = None,
        ax: Sequence[Axes] | np.ndarray | None = None,
    ) -> np.ndarray:
        """Crops around the costliest errors, the truth beside the prediction.

        The segment is outlined on both sides. Under each panel is what that side has there: the
        segment itself, or the one that it overlaps best, or at an IoU up to 0.1 whatever covers
        most of it. Of errors that cost the same, the larger come first. An FP that duplicates an
        FN is not shown again, nor is another frame of a track. Only the images shown are read.

        Parameters
        ----------
        segments : pandas.DataFrame, optional
            Rows of `result.segments` or `result.events` to show, in place of the costliest.
        category : int, str or list, optional
            Only these classes, by id or name.
        cause : str or list of str, optional
            Only these causes, such as "missed".
        n : int
            The most crops to show.
        photo : path, mapping or callable, optional
            As for `plot.image`. An image that has none is drawn without.
        axis, truth, pred, width
            As for `plot.image`.
        ax : array of matplotlib.axes.Axes, optional
            Two for each crop. By default, those of a new figure.

        Returns
        -------
        numpy.ndarray of matplotlib.axes.Axes
            A row for each crop: the truth's axes and the prediction's.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> result.plot.gallery(category="person", cause="missed", n=3).shape
        (3, 2)
        >>> result.plot.gallery(result.segments.query("outcome == 'fp'").head(2)).shape
        (2, 2)
        """
        source = self._create_source(photo, truth, pred)
        filters = {"category": category, "cause": cause}
        list_errors = partial(Examples.from_errors, self._losses)
        title, crops = select_gallery_crops(
            source, list_errors, "errors", segments, filters, n, axis
        )
        return plots.draw_gallery(title, source.names, crops, ax, width)
