"""`Result`: signatures and docstrings. Members import lazily, as importing xarray is slow."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pantk.analysis.causes import Losses
from pantk.analysis.overview import Overview
from pantk.analysis.selection import select_subset
from pantk.core.findings import Finding
from pantk.display.printouts import format_result
from pantk.engine.reduce import Execution
from pantk.formats.types import Labels, StorageOptions
from pantk.metrics.counts import PQ_KEYS
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.registry import list_available_keys, list_leading_keys, parse_keys
from pantk.metrics.rules import Rules
from pantk.pipeline.measuring import MeasurementCache, add_measurements
from pantk.pipeline.options import parse_measurements
from pantk.pipeline.steps import InputPair

from .types import (
    UNCHANGED,
    DataArray,
    DataFrame,
    Dataset,
    FilePath,
    PartKey,
    Photos,
    ScoreKeys,
    Selection,
    Unchanged,
    Widget,
)

if TYPE_CHECKING:
    from .plots import ResultPlots


class Result:
    """The scores of one evaluation, and the tables that explain them. `evaluate` makes one.

    ======================  ==========================================================
    Scores                  pq, sq, rq, compute_scores, summary, per_class, per_image,
                            semantic, covering, agreement
    Video and LiDAR         stq, vpq, lstq, tracks
    How it was scored       rules, inputs, reading, provenance, findings, notes
    Error analysis          losses, class_losses, what_if, worst, confusion,
                            class_agnostic_pq, segments, overlaps, measure
    Other rules, subsets    rescore, sweep, sel, by, bootstrap
    Display and export      plot, explore, to_html, to_latex, to_markdown, to_dict,
                            save
    ======================  ==========================================================

    Examples
    --------
    >>> result = pantk.evaluate("data/truth.json", "data/truth.json")
    >>> result.pq, result.provenance
    (1.0, 'parity_verified')
    """

    def __init__(self, evaluation: Evaluation, inputs: InputPair | None = None) -> None:
        self._evaluation = evaluation
        self._inputs = inputs or InputPair()  # only for plots and further measurements
        self._measurements = MeasurementCache(evaluation, self._inputs)
        self._losses, self._overview = Losses(evaluation), Overview(evaluation)

    def __reduce__(self) -> tuple:
        """Pickle the tables alone: no pixels, and nothing that can be derived."""
        evaluation = self._evaluation
        return Result, (Evaluation(evaluation.all_tables, evaluation.rules, evaluation.categories),)

    @property
    def pq(self) -> float:
        """Panoptic quality over all categories, in [0, 1]; NaN if there is nothing to score."""
        return float(self._evaluation.by_group["pq"][0])

    @property
    def sq(self) -> float:
        """Segmentation quality: the mean IoU of a category's matches, averaged as PQ is."""
        return float(self._evaluation.by_group["sq"][0])

    @property
    def rq(self) -> float:
        """Recognition quality: TP / (TP + FP/2 + FN/2), averaged as PQ is."""
        return float(self._evaluation.by_group["rq"][0])

    def compute_scores(self, scores: ScoreKeys | None = None) -> Dataset:
        """Compute scores by key, with another pass over the pixels if a score needs one.

        Parameters
        ----------
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`. By default, every score that fits the data and needs
            no further pass.

        Returns
        -------
        xarray.Dataset
            Each key over `group`, and `class_<key>` over `category` where that exists. A score
            that is only defined for all classes together is NaN for things and for stuff, unless
            that group contains all the classes.

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]])
        >>> result.compute_scores(["pq", "aji", "hd95"]).sel(group="all")[["pq", "aji"]].to_pandas()
        pq     0.75
        aji    0.75
        dtype: float64
        """
        from pantk.analysis.datasets import build_score_dataset

        keys = parse_keys("scores", scores) or list_available_keys(self._evaluation)
        return build_score_dataset(self._measurements.get_evaluation(keys), keys)

    @cached_property
    def summary(self) -> Dataset:
        """Scores and counts over `group`: "all", "things" and "stuff"."""
        from pantk.analysis import datasets

        return datasets.build_summary(self._evaluation)

    @cached_property
    def per_class(self) -> Dataset:
        """Scores and counts over `category`, and `loss_<cause>` for each cause of lost PQ."""
        from pantk.analysis import explain

        return explain.build_class_summary(self._losses)

    @cached_property
    def per_image(self) -> Dataset:
        """Each image's own scores and counts, with the per-image coordinates of the inputs."""
        from pantk.analysis import datasets

        return datasets.build_image_dataset(self._evaluation)

    @property
    def rules(self) -> Rules:
        """The threshold, protocol, metric, boundary, average and min_score."""
        return self._evaluation.rules

    @property
    def inputs(self) -> dict[str, dict[str, Any]]:
        """For "truth" and "pred": the encoding, what 0 meant, the merge rule, contested pixels."""
        return self._overview.inputs

    @property
    def reading(self) -> str:
        """One line on how the values of both inputs were read.

        >>> pantk.evaluate([[1, 0]], [[1, 1]]).reading
        'Both sides: instance ids, one class, 0 is background.'
        """
        return self._overview.reading

    @property
    def provenance(self) -> str:
        """ "parity_verified" if panopticapi reads these inputs and agrees; else "extension"."""
        return self._overview.provenance

    @property
    def findings(self) -> list[Finding]:
        """Defects in the data, likely mistakes, and where panopticapi would count differently."""
        return self._overview.findings

    @property
    def notes(self) -> list[str]:
        """The findings as strings."""
        return self._overview.notes

    def measure(
        self,
        names: str | Iterable[str],
        *,
        tolerance: float | None = None,
        truth: Labels | None = None,
        pred: Labels | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Read the pixels again, and return a result whose `segments` has more columns.

        Parameters
        ----------
        names : str or list of str
            "boxes" adds, for each axis such as y, the index of each segment's first and last
            pixel as `y_min` and `y_max`, and the mean over its pixels as `y_centre`; and
            `on_border`. "distances" adds each match's `assd`, `hd95` and `nsd`.
        tolerance : float, optional
            As for `evaluate`.
        truth, pred : xarray.Dataset, or anything that `evaluate` takes, optional
            The labels again, for a result that holds no pixels.
        workers : int, optional
        progress : bool, optional
            As for `evaluate`.

        Returns
        -------
        Result

        Examples
        --------
        >>> result = pantk.evaluate([[0, 1, 1, 1]], [[0, 0, 1, 1]]).measure("boxes")
        >>> result.segments[["side", "x_min", "x_max", "x_centre"]]
            side  x_min  x_max  x_centre
        0  truth      1      3       2.0
        1   pred      2      3       2.5
        """
        measurements, execution = parse_measurements(names, tolerance), Execution(workers, progress)
        evaluation = add_measurements(
            self._evaluation, self._inputs, measurements, execution, truth, pred
        )
        return Result(evaluation, self._inputs)

    def rescore(
        self,
        *,
        threshold: float | Unchanged = UNCHANGED,
        protocol: str | Unchanged = UNCHANGED,
        metric: str | Unchanged = UNCHANGED,
        boundary: float | Unchanged | None = UNCHANGED,
        average: str | Unchanged = UNCHANGED,
        min_points: int | Unchanged | None = UNCHANGED,
        min_score: float | Unchanged | None = UNCHANGED,
        min_area: int | Unchanged | None = UNCHANGED,
        exclude_border: bool | Unchanged = UNCHANGED,
        unmatched: str | Unchanged = UNCHANGED,
    ) -> Result:
        """Score again by other rules, without reading a pixel. An omitted rule is unchanged.

        Parameters
        ----------
        threshold : float, optional
        protocol, metric, average, unmatched : str, optional
            As for `evaluate`.
        boundary : float or None, optional
            None turns Boundary PQ into plain PQ. A width must be the one that `evaluate` measured.
        min_points : int or None, optional
            None selects the protocol's default.
        min_score : float or None, optional
            Drop the predicted segments whose `score` is lower, as if they had been left void.
            Those with no score stay, and None restores all. Where masks overlapped this would
            not be exact, and is an error: use `pantk.merge(min_score=)` there.
        min_area : int or None, optional
        exclude_border : bool, optional
            As for `evaluate`. The border alone needs the pixels, unless "boxes" were measured.

        Returns
        -------
        Result

        Examples
        --------
        >>> pantk.evaluate([[1, 1, 1]], [[1, 1, 0]]).rescore(threshold=0.75).pq
        0.0
        """
        arguments = dict(locals(), self=UNCHANGED)
        changes = {rule: value for rule, value in arguments.items() if value is not UNCHANGED}
        needs_boxes = changes.get("exclude_border") and self._inputs.pred is not None
        evaluation = self.measure("boxes")._evaluation if needs_boxes else self._evaluation
        return Result(evaluation.with_rules(**changes), self._inputs)

    def sweep(
        self,
        thresholds: Iterable[float] | None = None,
        *,
        min_score: Iterable[float] | str | None = None,
        scores: ScoreKeys | None = None,
    ) -> Dataset:
        """The scores at each of several IoU thresholds, confidence cutoffs, or both.

        Parameters
        ----------
        thresholds : iterable of float, optional
            By default 0.5, 0.55, … 0.95; or with `min_score`, only the result's own.
        min_score : iterable of float or "auto", optional
            Each as for `rescore`. "auto" is 0, 0.05, … 0.95, or wider if the scores are.
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`, in place of the default variables.

        Returns
        -------
        xarray.Dataset
            `pq`, `sq` and `rq` over (threshold, group), and `class_pq`, `class_sq` and `class_rq`
            over (threshold, category). `min_score` is a dimension in place of `threshold`, or
            before it if both are given. `precision`, `recall`, `f1` and `accuracy` are there too.

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]])
        >>> result.sweep([0.5, 0.7, 0.9]).pq.sel(group="all").values
        array([0.75, 0.75, 0.  ])
        """
        from pantk.analysis.sweep import sweep_measured

        return sweep_measured(
            self._measurements.get_evaluation, thresholds, min_score, parse_keys("scores", scores)
        )

    def sel(self, image: Selection | None = None, category: Selection | None = None) -> Result:
        """The result for some images or categories, with their counts pooled again.

        Parameters
        ----------
        image, category : int, str, list or boolean mask, optional
            Ids, and for `category` also names. A DataArray mask is aligned by its labels.

        Returns
        -------
        Result

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> result.sel(image=[1, 2]).per_image.sizes["image"]
        2
        >>> result.sel(category="car").per_class.name.values.tolist()
        ['car']
        """
        return Result(select_subset(self._evaluation, image, category), self._inputs)

    def by(
        self, key: PartKey, *, edges: Sequence[float] | None = None, scores: ScoreKeys | None = None
    ) -> Dataset:
        """The scores of each part of the data, with its counts pooled again.

        Parameters
        ----------
        key : str, dict or xarray.DataArray
            "size", "physical_size", "supercategory", the name of a coordinate on `image` or
            `category`, or a DataArray over either. A dict from each group's name to its classes
            gives the dimension `class_group`. A TP or FN has the size of its truth, an FP its own.
        edges : sequence of float, optional
            Bin edges for sizes, in pixels, or for a numeric key: n edges make n + 1 bins, each with
            its lower edge. The default for "size" is COCO's 32² and 96²: small, medium, large.
            Volumes have no default.
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`, in place of the default variables.
            By size, only the scores of single segments exist, such as PQ and the distances.

        Returns
        -------
        xarray.Dataset
            The variables of `summary`, over (key, group).

        Examples
        --------
        >>> result = pantk.evaluate([[1, 0, 2, 2, 2]], [[0, 0, 2, 2, 2]])
        >>> result.by("size", edges=[2]).pq.sel(group="all").to_series().to_dict()
        {'< 2': 0.0, '≥ 2': 1.0}
        """
        from pantk.analysis.breakdown import compute_breakdown

        keys = parse_keys("scores", scores)
        return compute_breakdown(
            self._measurements.get_evaluation(keys), key, edges, score_keys=keys
        )

    def bootstrap(
        self,
        resamples: int = 1000,
        *,
        seed: int = 0,
        level: float = 0.95,
        scores: ScoreKeys | None = None,
    ) -> Dataset:
        """Intervals from drawing images with replacement: percentiles, widened for few images.

        Images that have sequences are drawn as whole sequences. A group's bounds are corrected for
        the bias that rare classes give a mean. Where an interval would cover too seldom, as with
        one image or many rare classes, "low" and "high" are NaN. A warning and `attrs["notes"]`
        then give the reason.

        Parameters
        ----------
        resamples : int
            How many times the images are drawn.
        seed : int
            The same seed gives the same intervals.
        level : float
            The confidence level, between 0 and 1.
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`, in place of the default variables.

        Returns
        -------
        xarray.Dataset
            `pq`, `sq` and `rq` over (group, bound), and `class_pq`, `class_sq` and `class_rq` over
            (category, bound). The bounds are "low", "estimate" and "high". `few` marks the classes
            with under 10 truth segments, or with truth in under 5 images. `precision`, `recall`,
            `f1` and `accuracy` are included, as are the repr's leading scores, such as `stq`.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> low, estimate, high = result.bootstrap().pq.sel(group="all").values.tolist()
        >>> low < estimate == result.pq < high
        True
        """
        from pantk.analysis.bootstrap import bootstrap_evaluation
        from pantk.analysis.resampling import Resampling

        resampling = Resampling(resamples, seed, level)
        keys = parse_keys("scores", scores) or [*list_leading_keys([self._evaluation]), *PQ_KEYS]
        return bootstrap_evaluation(self._measurements.get_evaluation(keys), keys, resampling)

    @cached_property
    def losses(self) -> DataArray:
        """The exact split of 1 − PQ over (group, cause). NaN where there is nothing to score.

        A match loses `outline`, 1 − IoU. An FP or FN loses a half, to the first cause that fits:
        `wrong_class`, `merged`, `split`, `near_miss`, and else `missed` or `spurious`.

        >>> losses = pantk.evaluate([[1, 1, 2, 2]], [[1, 1, 1, 1]]).losses
        >>> float(losses.sel(group="all", cause="merged"))
        1.0
        """
        from pantk.analysis import explain

        return explain.build_group_losses(self._losses)

    @cached_property
    def class_losses(self) -> DataArray:
        """The split of each class's 1 − PQ, over (category, cause).

        >>> losses = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]]).class_losses
        >>> float(losses.sel(category=1, cause="outline"))
        0.25
        """
        from pantk.analysis import explain

        return explain.build_class_losses(self._losses)

    def what_if(self) -> DataArray:
        """PQ as it would be if one cause of error were fixed, and all else stayed.

        The gain is not the same as the loss, since fixing an error also changes the denominator
        and perhaps which classes count. So the counts are edited and scored again:

        - `outline`: every match has IoU 1.
        - `wrong_class`: each such FN is matched by its misclassified prediction, at their IoU.
        - any other cause: its FPs are removed, and its FNs become matches at their class's SQ, or
          at `sq` if the class has no match.

        Returns
        -------
        xarray.DataArray
            PQ from 0 to 1 over (group, cause), and NaN where nothing would be left to score.

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 1, 0, 2]], [[1, 1, 1, 0, 0, 0]])
        >>> result.pq, float(result.what_if().sel(group="all", cause="missed"))
        (0.5, 0.75)
        """
        from pantk.analysis import explain

        return explain.build_what_if_array(self._losses)

    def worst(self, n: int | None = 10, *, category: Selection | None = None) -> DataFrame:
        """The images that cost the most PQ. Those with nothing to score are left out.

        Parameters
        ----------
        n : int or None
            How many to list. None lists them all.
        category : int, str or list, optional
            Count only these classes, by id or name.

        Returns
        -------
        pandas.DataFrame
            `cost` is the part of 1 − PQ that the image accounts for, so a miss in a rare class
            costs more than one in a common class. The other columns are the image's own scores and
            counts, and the cause of most of its cost.

        Examples
        --------
        >>> truth, pred = np.ones((2, 4, 4), int), np.ones((2, 4, 4), int)
        >>> pred[1, 0] = 0
        >>> pantk.evaluate(list(truth), list(pred)).worst(1)[["cost", "pq", "main_cause"]]
                cost    pq main_cause
        image
        1      0.125  0.75    outline
        """
        from pantk.analysis import explain

        return explain.find_worst_images(self._losses, n, category)

    @cached_property
    def confusion(self) -> DataArray:
        """Segment counts over (truth, pred), by class name.

        The diagonal holds the TPs, and the other cells an FN and an FP that differ in class. The
        remaining FNs are in the last column, "missed", and FPs in the last row, "spurious".

        >>> pantk.evaluate([[1, 0, 2, 0, 3]], [[1, 0, 0, 0, 0]]).confusion.to_pandas()
        pred      object  missed
        truth
        object         1       2
        spurious       0       0
        """
        from pantk.analysis.confusion import build_confusion_matrix

        return build_confusion_matrix(self._evaluation)

    @property
    def class_agnostic_pq(self) -> float:
        """PQ with all scored classes taken as one, in which every segment weighs the same.

        >>> truth = pantk.from_arrays([[1, 1, 2, 2]], encoding="semantic")
        >>> result = pantk.evaluate(truth, pantk.from_arrays([[2, 2, 1, 1]], encoding="semantic"))
        >>> result.pq, result.class_agnostic_pq
        (0.0, 1.0)
        """
        return float(self._evaluation.class_agnostic.by_group["pq"][0])

    @cached_property
    def segments(self) -> DataFrame:
        """Every segment of both sides: its outcome, partner, IoU, area, cause, cost and score.

        For an FN or FP, `nearest`, `nearest_category` and `nearest_iou` are about the segment of
        any class that it overlaps best. `measure` adds more columns.

        >>> segments = pantk.evaluate([[1, 1, 1, 1]], [[7, 0, 0, 0]]).segments
        >>> segments[["side", "id", "cause", "cost", "nearest", "nearest_iou"]]
            side  id      cause  cost  nearest  nearest_iou
        0  truth   1  near_miss   0.5        7         0.25
        1   pred   7  near_miss   0.5        1         0.25
        """
        from pantk.analysis import explain

        return explain.build_segments_table(self._losses)

    @cached_property
    def events(self) -> DataFrame:
        """Every merge and split, whether or not it cost any PQ.

        A merge is a prediction that covers more than half of each of several truths of its class,
        and a split is the reverse. `id`, `area` and `outcome` describe the covering segment, and
        `parts` holds the ids of the covered segments on the other side.

        >>> events = pantk.evaluate([[1, 1, 1, 2, 2]], [[7, 7, 7, 7, 7]]).events
        >>> events[["kind", "id", "parts", "outcome"]]
            kind  id   parts outcome
        0  merge   7  (1, 2)      tp
        """
        from pantk.analysis import datasets

        return datasets.build_events_table(self._evaluation)

    @cached_property
    def overlaps(self) -> DataFrame:
        """The overlap table: how many pixels each truth and predicted segment share."""
        from pantk.analysis import datasets

        return datasets.build_overlaps_table(self._evaluation)

    @cached_property
    def semantic(self) -> Dataset:
        """mIoU, fwIoU, mAcc, aAcc, per-class IoU and Acc, and the pixel confusion matrix."""
        from pantk.analysis import datasets

        return datasets.build_semantic_dataset(self._evaluation)

    def covering(self, *, normalize: bool = True) -> Dataset:
        """Parsing covering (Yang et al., 2019), from 0 to 1. Large segments count for more.

        Each truth segment takes its best IoU with a prediction of its class, with no threshold.
        A class scores the mean of those, weighted by area. The result's rules are ignored.

        Parameters
        ----------
        normalize : bool
            Whether areas are divided by the size of their image, so that images weigh the same.

        Returns
        -------
        xarray.Dataset
            `class_pc` over `category`, NaN for a class with no truth. Over `group`, `pc` is the
            mean of the `n` classes that have truth, and 0 if there are none, as in DeepLab.

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 2]], [[1, 1, 1, 1]])
        >>> float(result.covering().pc.sel(group="all"))
        0.625
        """
        from pantk.analysis.datasets import build_covering_dataset

        return build_covering_dataset(self._evaluation, normalize)

    def agreement(self) -> Dataset:
        """How well each image's two sides agree as a whole. The result's rules are ignored.

        Classes are ignored, and the truth's void and crowds are cut out of both sides.

        Returns
        -------
        xarray.Dataset
            Over `image`:

            - `aji`, the aggregated Jaccard index (Kumar et al., 2017) as HoVer-Net computes it.
              Each truth object takes the prediction with its highest IoU. The sum of those
              intersections is divided by that of the unions and of all objects in no pair.
            - `dice`, 2 × intersection / (truth + prediction), of the two foregrounds. Both run
              from 0 to 1, and are 0 if only one side has objects and NaN if neither has.
            - `voi_split`, H(prediction | truth), and `voi_merge`, the reverse (Meilă, 2007), in
              bits from 0 up.
            - `adapted_rand_error` (Arganda-Carreras et al., 2015), from 0 to 1: one minus the
              F-score of the pairs of pixels that share a segment. As in scikit-image, these three
              leave out the truth's background. They are NaN if the truth has no object.

        Examples
        --------
        >>> scores = pantk.evaluate([[1, 1, 1, 1, 0, 0]], [[1, 1, 2, 0, 0, 0]]).agreement()
        >>> scores.aji.item(), scores.voi_split.item()
        (0.4, 1.5)
        """
        from pantk.analysis import datasets

        return datasets.build_agreement_dataset(self._evaluation)

    def stq(self) -> Dataset:
        """Segmentation and tracking quality (Weber et al., 2021): √(AQ × mIoU), from 0 to 1.

        A tube is one class of things and one id, over a sequence. A truth tube g scores
        `Σ |p ∩ g| × IoU(p, g) / |g|` over the predicted tubes p, with crowds cut out of both sides.
        AQ is the mean of those, and 0 if there are none. The mIoU pools all frames, and void that
        is predicted on labelled pixels is one more class with an IoU of 0, as in deeplab2.

        Returns
        -------
        xarray.Dataset
            `stq`, `aq` and `miou`; the same over `sequence`, as `sequence_stq` and so on; and
            `class_aq` and `class_iou` over `category`. With only void for truth, `miou` is NaN.

        Examples
        --------
        >>> truth = pantk.from_arrays([[[1, 1]], [[1, 1]]], sequence="a")
        >>> switched = pantk.from_arrays([[[1, 1]], [[2, 2]]], sequence="a")
        >>> float(pantk.evaluate(truth, switched).stq().aq)
        0.5
        """
        from pantk.analysis.datasets import build_tube_dataset

        return build_tube_dataset(self._evaluation, "stq")

    def vpq(self, windows: Iterable[int] | int | None = None) -> Dataset:
        """Video panoptic quality (Kim et al., 2020), from 0 to 1.

        Each clip of k consecutive frames in a sequence is scored as one image, in which a segment
        is all the pixels of one id. Counts are pooled over the clips, and give PQ, SQ and RQ by the
        result's threshold and protocol. Papers report `vpq().pq.mean("window")`.

        Parameters
        ----------
        windows : int or iterable of int, optional
            The values of k. By default Cityscapes-VPS's 1, 2, 3 and 4; or, with VIPSeg's classes
            or its protocol, 1, 2, 4, 6 and 8.

        Returns
        -------
        xarray.Dataset
            `pq`, `sq`, `rq` and `n` over (window, group), and `class_pq`, `class_tp` and so on
            over (window, category). `clips` counts the clips. With nothing to score, as when every
            sequence is shorter than k, a score is NaN.

        Examples
        --------
        >>> truth = pantk.from_arrays([[[1, 1]], [[1, 1]]], sequence="a")
        >>> switched = pantk.from_arrays([[[1, 1]], [[2, 2]]], sequence="a")
        >>> pantk.evaluate(truth, switched).vpq([1, 2]).pq.sel(group="all").values
        array([1., 0.])
        """
        from pantk.analysis.datasets import build_vpq_dataset

        return build_vpq_dataset(self._evaluation, windows)

    def lstq(self) -> Dataset:
        """LiDAR segmentation and tracking quality (Aygün et al., 2021): √(association × mIoU).

        It is `stq` with the tubes of 4D-PLS. Void is deleted first. A truth tube is a class and a
        nonzero instance, in the scans where it has over `min_points`, by default 50. A predicted
        tube is a nonzero instance of any class. Under `protocol="nuscenes"` it is nuscenes-devkit's
        form. It runs from 0 to 1, but as in 4D-PLS, instances on stuff or on predicted void can
        take it higher.

        Returns
        -------
        xarray.Dataset
            `lstq`, `association` and `miou`, laid out as for `stq`. With no truth tube of a thing,
            the first two are NaN.

        Examples
        --------
        >>> first, second = (np.full(100, instance << 16 | 10) for instance in (1, 2))  # cars
        >>> truth = pantk.from_arrays([first, first], encoding="semantickitti", sequence=8)
        >>> switched = pantk.from_arrays([first, second], encoding="semantickitti", sequence=8)
        >>> float(pantk.evaluate(truth, switched).lstq().association)
        0.5
        """
        from pantk.analysis.datasets import build_tube_dataset

        return build_tube_dataset(self._evaluation, "lstq")

    @cached_property
    def tracks(self) -> DataFrame:
        """Every truth track, with its `length` in frames, its `association` and its id switches.

        The tracks are the tubes of `stq`, or of `lstq` under a LiDAR protocol. A track is
        `matched` in a frame if its IoU there with a predicted tube passes the threshold. A switch
        is a match with another tube than the last; `switch_frames` says where each happens, and
        `pred_ids` lists the ids in turn.

        >>> truth = pantk.from_arrays([[[1, 1]], [[1, 1]]], sequence="a")
        >>> switched = pantk.from_arrays([[[1, 1]], [[2, 2]]], sequence="a")
        >>> pantk.evaluate(truth, switched).tracks[["id", "length", "association", "switch_frames"]]
           id  length  association switch_frames
        0   1       2          0.5           [1]
        """
        from pantk.analysis.tracks import build_tracks_table

        return build_tracks_table(self._evaluation)

    @property
    def plot(self) -> ResultPlots:
        """Plots of this result, such as `result.plot.per_class()` and `result.plot.image(id)`.

        >>> axes = pantk.evaluate([[1, 1, 1]], [[1, 1, 0]]).plot.sweep()
        """
        from .plots import ResultPlots

        return ResultPlots(self._losses, self._measurements)

    def explore(
        self,
        photos: Photos | None = None,
        *,
        scores: ScoreKeys | None = None,
        truth: Labels | None = None,
        pred: Labels | None = None,
    ) -> Widget:
        """Browse the errors in a notebook. This needs the `explore` extra.

        Click a class, a cause or a confusion cell to see those errors, and an error to open its
        image. Pixels are read when they are asked for.

        Parameters
        ----------
        photos : path, mapping or callable, optional
            The images to draw over: a directory, a `{id}` pattern, a mapping or a function from
            image id to photo.
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`, to show before all others.
        truth, pred : xarray.Dataset, or anything that `evaluate` takes, optional
            The labels again, for a result that holds no pixels.

        Returns
        -------
        anywidget.AnyWidget

        Examples
        --------
        >>> explorer = pantk.evaluate("data/truth.json", "data/baseline.json").explore()
        """
        from pantk.explorer.widget import ExplorerWidget

        return ExplorerWidget(self._create_explorer(photos, scores, truth, pred))

    def to_html(
        self,
        path: FilePath,
        *,
        photos: Photos | None = None,
        scores: ScoreKeys | None = None,
        worst: int = 6,
        truth: Labels | None = None,
        pred: Labels | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the explorer as one offline page, with examples of each class's main errors.

        Parameters
        ----------
        path : path
            The HTML file.
        photos : path, mapping or callable, optional
        scores : str or list of str, optional
            As for `explore`.
        worst : int
            How many of the costliest images to list and include.
        truth, pred : xarray.Dataset, or anything that `evaluate` takes, optional
            The labels again, for a result that holds no pixels. Without them its report lists the
            errors, but cannot draw them.
        overwrite : bool
            Whether to replace an earlier report. No other file is ever replaced.

        Examples
        --------
        >>> pantk.evaluate([[1, 1, 1]], [[1, 1, 0]]).to_html("report.html")
        """
        from pantk.explorer.report import write_report

        write_report(self._create_explorer(photos, scores, truth, pred, worst), path, overwrite)

    def _create_explorer(
        self, photos: Any, scores: Any, truth: Any, pred: Any, worst: int = 20
    ) -> Any:
        from pantk.explorer.backend import ResultExplorer
        from pantk.scenes.source import SceneSource

        source = SceneSource.from_result(self._losses, self._inputs, photos, truth, pred)
        return ResultExplorer(source, worst, get_overview(self, parse_keys("scores", scores)))

    def to_dict(
        self, prefix: str = "", *, per_class: bool = False, scores: ScoreKeys | None = None
    ) -> dict[str, float]:
        """Flat floats for a logger. Groups and classes with nothing to score are left out.

        Parameters
        ----------
        prefix : str
            What every key starts with, such as "val/".
        per_class : bool
            Whether to add each class's scores.
        scores : str or list of str, optional
            Keys from `pantk.list_scores()`. By default, the scores that the repr shows.

        Returns
        -------
        dict of str to float

        Examples
        --------
        >>> pantk.evaluate([[1, 1]], [[1, 1]]).to_dict("val/")
        {'val/pq': 1.0, 'val/sq': 1.0, ..., 'val/pq_things': 1.0, ..., 'val/threshold': 0.5}
        """
        values = get_overview(self, parse_keys("scores", scores)).to_flat_dict(per_class)
        return {prefix + name: value for name, value in values.items()}

    def save(
        self,
        store: FilePath,
        *,
        overwrite: bool = False,
        storage_options: StorageOptions | None = None,
    ) -> None:
        """Save the whole result to a zarr store, for `pantk.open_result`.

        Parameters
        ----------
        store : path or URL
        overwrite : bool
            Whether to replace an earlier saved result. Nothing else is ever replaced.
        storage_options : dict, optional
            Passed to fsspec for a URL, such as credentials or an endpoint.

        Examples
        --------
        >>> pantk.evaluate([[1, 1]], [[1, 1]]).save("run.zarr")
        >>> pantk.open_result("run.zarr").pq
        1.0
        """
        from pantk.formats.zarr.result_store import write_result
        from pantk.formats.zarr.stores import Store

        evaluation, target = self._evaluation, Store.from_location(store, storage_options)
        rules, input_locations = evaluation.rules.as_dict(), self._inputs.list_locations()
        write_result(
            evaluation.all_tables,
            rules,
            evaluation.categories.ids,
            target,
            overwrite,
            input_locations,
        )

    def to_latex(
        self,
        columns: str | Sequence[str] | None = None,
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
        r"""A table for a paper, in percent, under the headings All, Things and Stuff.

        The best model is in bold, several runs give mean ± standard deviation, and the caption
        states the rules. It needs the packages booktabs and graphicx. A table that is wider than
        the text shrinks to fit, and one of over 45 rows is continued in further floats.

        Parameters
        ----------
        columns : str or list of str, optional
            Keys from `pantk.list_scores()`, or "tp", "fp" and "fn". By default the scores that lead
            the repr: for PQ these are "pq", "sq" and "rq", or with one class all seven. `per_class`
            adds the counts for one model, and keeps only the first score for several.
        per_class : bool
            A row for each class, with the models side by side.
        by : str, dict or xarray.DataArray, optional
            As for `Result.by`. Its parts replace Things and Stuff.
        edges : sequence of float, optional
            As for `Result.by`.
        differences : bool
            For a comparison: add the first column's change from the baseline, and its interval.
        digits : int
            The number of decimals.
        caption : str, optional
            Plain text to put before the rules. It is escaped, as every name is.
        label : str, optional
            The key by which the text refers to the table.
        wide : bool
            Whether to span both columns of a page, as a `table*`.

        Returns
        -------
        str

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]])
        >>> print(result.to_latex(["pq", "tp"]))
        % Needs \usepackage{booktabs, graphicx}
        ...
            PQ & TP \\
            \midrule
            75.0 & 1 \\
        ...
        """
        from pantk.display.paper import render_latex

        table = self._build_paper_table(columns, per_class, by, edges, differences, digits)
        return render_latex(table, caption, label, wide)

    def to_markdown(
        self,
        columns: str | Sequence[str] | None = None,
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
            As for `to_latex`.

        Returns
        -------
        str

        Examples
        --------
        >>> result = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]])
        >>> print(result.to_markdown(["pq", "tp"]))
        |   PQ |  TP |
        | ---: | --: |
        | 75.0 |   1 |
        <BLANKLINE>
        Table: PQ at IoU &gt; 0.5; 1 image. Scores are in %.
        <BLANKLINE>
        """
        from pantk.display.paper import render_markdown

        table = self._build_paper_table(columns, per_class, by, edges, differences, digits)
        return render_markdown(table, caption)

    def _build_paper_table(self, columns: Any, *options: Any) -> Any:
        from pantk.analysis.models import ComparedModels
        from pantk.analysis.paper import build_paper_table
        from pantk.analysis.resampling import Resampling

        keys = parse_keys("columns", columns, allow_counts=True)
        models = ComparedModels({"": [self._measurements.get_evaluation(keys)]}, Resampling())
        return build_paper_table(models, keys, *options)

    def __repr__(self) -> str:
        return "\n".join(["<pantk.Result>", *format_result(self._overview)])

    def _repr_html_(self) -> str:
        from pantk.display.html import render_result

        return render_result(self._overview, self._losses.table)


def get_evaluation(result: Result) -> Evaluation:
    return result._evaluation


def get_measurements(result: Result) -> MeasurementCache:
    return result._measurements


def get_overview(result: Result, keys: Sequence[str] = ()) -> Overview:
    """Return the `Overview` of `result`, with `keys` first. This does not import xarray."""
    return Overview(result._measurements.get_evaluation(keys), keys) if keys else result._overview


def list_scores() -> DataFrame:
    """Every score that `scores=`, `score=`, a table's `columns` and `--scores` take.

    Returns
    -------
    pandas.DataFrame
        A row for each `key`, with its `title`; its `unit`, "fraction", "length" or "bits"; its
        `direction`, which says whether "higher", "lower" or "zero" is best; whether it exists
        `per_class`; what it `needs` of the data; and a `description`.

    Examples
    --------
    >>> pantk.list_scores().loc["hd95", ["title", "unit", "direction", "needs"]].tolist()
    ['HD95', 'length', 'lower', 'a pass over the pixels']
    """
    from pantk.analysis.datasets import build_score_catalog

    return build_score_catalog()


def open_result(store: FilePath, *, storage_options: StorageOptions | None = None) -> Result:
    """Open what `Result.save` wrote. Everything but drawing an image works without the pixels.

    Parameters
    ----------
    store : path or URL
    storage_options : dict, optional
        Passed to fsspec for a URL, such as credentials or an endpoint.

    Returns
    -------
    Result

    Examples
    --------
    >>> pantk.evaluate([[1, 1, 1]], [[1, 1, 0]]).save("saved.zarr")
    >>> pantk.open_result("saved.zarr").rescore(threshold=0.7).pq
    0.0
    """
    from pantk.formats.zarr.result_store import read_result
    from pantk.formats.zarr.stores import Store

    tables, rules, category_ids = read_result(Store.from_location(store, storage_options))
    categories = tables.categories.take(tables.categories.find_indices(category_ids))
    return Result(Evaluation(tables, Rules.from_dict(rules), categories))
