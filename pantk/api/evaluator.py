"""`Evaluator` and `concat`: scoring batch by batch, and joining results."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Self

from pantk.errors import InputError
from pantk.formats.types import (
    CategoryList,
    CategoryMapping,
    ImageIds,
    Labels,
    PixelSize,
    SegmentLists,
    Values,
)
from pantk.metrics.rules import Rules
from pantk.pipeline.options import PipelineOptions
from pantk.pipeline.streaming import BatchStream, concat_evaluations

from .result import Result, get_evaluation


class Evaluator:
    """Scores a training loop's batches incrementally, and stores only their tables.

    Parameters
    ----------
    categories : list, dict, path, str or xarray.Dataset, optional
        The categories, as for `from_arrays`; or the whole truth (a Dataset or a path), after which
        `update` takes only predictions. Instance maps need neither.
    threshold, boundary, min_score : float, optional
    min_points : int, optional
    protocol, metric, average, unmatched, pair_by, align : str, optional
    min_area : int, optional
    exclude_border : bool, optional
    tolerance : float, optional
    measure : str or list of str, optional
        As for `evaluate`.
    encoding : str, optional
    divisor, crowd_instance : int, optional
    dims : sequence of str, optional
    void, background : int or list of int, optional
    crowds, components : bool, optional
    connectivity : int, optional
    spacing : float, sequence or dict, optional
        How to read bare arrays on both sides, as for `from_arrays`.
    category_map : dict, list or str, optional
        From the model's class indices to the categories, as for `from_arrays`. It applies to the
        predictions, and to Hugging Face's `class_labels`, which are such indices too.
    truth_category_map : dict, list or str, optional
        The same for the truth, if that holds train ids.
    fuse_stuff : bool, optional
        Whether to score the predicted segments of one stuff class in an image as one.
    unknown_as_void : {"truth", "pred", "both"}, optional
        Where a class that is not among the categories is void, as it is in torchmetrics.

    Examples
    --------
    >>> evaluator = pantk.Evaluator()
    >>> evaluator.update([[1, 1, 0]], [[1, 1, 0]])
    >>> evaluator.update([[1, 1, 0]], [[0, 0, 0]])
    >>> round(evaluator.result().pq, 3)
    0.667
    """

    def __init__(
        self,
        categories: CategoryList | Labels | None = None,
        *,
        threshold: float = 0.5,
        protocol: str | None = None,
        metric: str = "pq",
        boundary: float | None = None,
        average: str = "dataset",
        min_points: int | None = None,
        min_score: float | None = None,
        min_area: int | None = None,
        exclude_border: bool = False,
        unmatched: str = "count",
        measure: str | Iterable[str] = (),
        tolerance: float | None = None,
        encoding: str | None = None,
        divisor: int | None = None,
        dims: Sequence[str] | None = None,
        void: Values | None = None,
        background: Values | None = None,
        crowd_instance: int | None = None,
        crowds: bool | None = None,
        components: bool | None = None,
        connectivity: int | None = None,
        spacing: PixelSize | None = None,
        category_map: CategoryMapping | None = None,
        truth_category_map: CategoryMapping | None = None,
        fuse_stuff: bool | None = None,
        unknown_as_void: str | None = None,
        pair_by: str | None = None,
        align: str | None = None,
    ) -> None:
        options = PipelineOptions.from_arguments(locals() | {"categories": None})
        self._stream = BatchStream(categories, options)

    @property
    def rules(self) -> Rules:
        """The threshold, the protocol and the other rules by which it scores."""
        return self._stream.options.rules

    @property
    def seen(self) -> int:
        """How many distinct images have been scored."""
        return self._stream.image_count

    def reset(self) -> None:
        """Discard all scored images, as at the start of an epoch."""
        self._stream.reset()

    def update(
        self,
        truth: Labels | None = None,
        pred: Labels | None = None,
        *,
        image_ids: ImageIds | None = None,
        truth_segments: SegmentLists | None = None,
        pred_segments: SegmentLists | None = None,
        sequence: ImageIds | None = None,
        frame: ImageIds | None = None,
    ) -> None:
        """Score one image or a batch. If this raises, nothing was added.

        Parameters
        ----------
        truth, pred : array, list, dict or xarray.Dataset
            Anything that `from_arrays` takes, such as Hugging Face's batch and its post-processed
            output, or a Dataset. An Evaluator that holds the truth takes only `pred`.
        image_ids : list of int or str, optional
            A repeated id with the same labels counts once.
        truth_segments, pred_segments : list, optional
            For each map of segment ids or of their colours, dicts with `id` and `category_id`.
        sequence, frame : int, str or list, optional
            As for `from_arrays`. Together they identify an image, as an id does. Without `frame`,
            a sequence's images are numbered in the order of the calls.

        Examples
        --------
        >>> evaluator = pantk.Evaluator([{"id": 3, "name": "car", "isthing": 1}])
        >>> batch = {"mask_labels": [np.ones((1, 1, 4))], "class_labels": [[3]]}
        >>> segments = [{"id": 1, "category_id": 3}]
        >>> evaluator.update(batch, [[1, 1, 1, 0]], pred_segments=segments, image_ids=["a"])
        >>> evaluator.result().pq
        0.75
        """
        segments = truth_segments, pred_segments
        self._stream.update(truth, pred, segments, image_ids, sequence=sequence, frame=frame)

    def result(self) -> Result:
        """The result for all the images so far.

        Returns
        -------
        Result
        """
        return concat([self])

    def __copy__(self) -> Self:
        evaluator = object.__new__(type(self))
        vars(evaluator).update(vars(self), _stream=copy.copy(self._stream))
        return evaluator

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __repr__(self) -> str:
        index = self._stream.truth_index
        total = "" if index is None else f" of {len(index.maps):,}"
        return f"<pantk.Evaluator: {self.rules}; {self.seen:,}{total} images seen>"


def get_stream(evaluator: Evaluator) -> BatchStream:
    return evaluator._stream


def concat(results: Iterable[Result | Evaluator]) -> Result:
    """Join results, or Evaluators, for different images, such as those of several processes.

    Counts are pooled again, and an image that is in several results counts once. Its truth must
    be the same. So must its prediction, unless the duplicates look like a sampler's padding: they
    come from Evaluators, and are fewer than the Evaluators. The first prediction is then kept,
    with a note.

    Parameters
    ----------
    results : iterable of Result or Evaluator
        All with the same rules, measurements and category coordinates. Images that were given no
        ids are the same only if they come from one evaluation.

    Returns
    -------
    Result

    Examples
    --------
    >>> first, second = pantk.evaluate([[1, 1]], [[1, 1]]), pantk.evaluate([[1, 1]], [[0, 0]])
    >>> round(pantk.concat([first, second]).pq, 3)
    0.667
    """
    items: list[Any] = list(results) if isinstance(results, Iterable) else [None]
    if not all(isinstance(item, Result | Evaluator) for item in items):
        raise InputError("results must be a list of Result or Evaluator objects.")
    parts = [
        get_evaluation(item) if isinstance(item, Result) else get_stream(item) for item in items
    ]
    return Result(*concat_evaluations(parts))
