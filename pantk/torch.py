"""Panoptic quality as a `torchmetrics.Metric`. It needs the extra `pantk[torch]`."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from inspect import signature
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pantk.measure.concatenation import join_batches

from .api.evaluator import Evaluator, get_stream
from .api.result import Result
from .core.categories import THING, Categories, as_categories
from .core.grid import get_default_dims
from .core.keys import parse_integer
from .core.tables import OverlapTables
from .errors import InputError, format_truncated_list, import_optional
from .formats.table_bytes import from_records, to_record
from .formats.types import CategoryList, ImageIds, Labels, SegmentLists
from .metrics.evaluation import Evaluation
from .pipeline.steps import build_evaluation, is_blank

if TYPE_CHECKING:
    import torch
    import torchmetrics
else:
    torch = import_optional("torch", "torch")
    torchmetrics = import_optional("torchmetrics", "torch")

__all__ = ["PanopticQuality"]

_OUTPUT_KEYS = ("pq", "sq", "rq")


class _TransientOptions(dict[str, Any]):
    """Options that may hold credentials. Only copies and spawned ranks receive them."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self) if get_spawning_popen() else {},)


class PanopticQuality(torchmetrics.Metric):
    """Replaces `torchmetrics.detection.PanopticQuality`, and explains its score.

    It scores by COCO's rules, so void in a prediction is an error, which torchmetrics ignores.

    Parameters
    ----------
    things, stuffs : collection of int, optional
        The category ids. As in torchmetrics, any other class in the truth is void.
    allow_unknown_preds_category : bool
        Whether any other class in a prediction is void too, and not an error.
    return_sq_and_rq, return_per_class : bool
        What `compute` returns.
    categories : list, dict, path, str or xarray.Dataset, optional
        As for `Evaluator`: the categories or the whole truth, in place of `things` and `stuffs`.
        Beside those, it gives their names, as a model's `id2label` does.
    **kwargs
        Any other option of `Evaluator`, such as `threshold` or `category_map`, or of
        `torchmetrics.Metric`, such as `sync_on_compute`.

    Examples
    --------
    >>> import torch
    >>> target = torch.tensor([[[[0, 1], [0, 1], [0, 1], [6, 0]]]])  # (class, instance)
    >>> preds = torch.tensor([[[[0, 5], [0, 5], [0, 7], [6, 0]]]])
    >>> metric = pantk.torch.PanopticQuality(things={0}, stuffs={6})
    >>> metric.update(preds, target)
    >>> metric.compute()
    tensor(0.7222, dtype=torch.float64)
    >>> metric.result().per_class.fp.values
    array([1, 0])
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    records: list[torch.Tensor] | torch.Tensor
    """A marker that starts this rank's records, then each batch's tables. Syncing joins them."""

    def __init__(
        self,
        things: Collection[int] | None = None,
        stuffs: Collection[int] | None = None,
        allow_unknown_preds_category: bool = False,
        return_sq_and_rq: bool = False,
        return_per_class: bool = False,
        *,
        categories: CategoryList | Labels | None = None,
        **kwargs: Any,
    ) -> None:
        options = {
            name: kwargs.pop(name) for name in signature(Evaluator).parameters if name in kwargs
        }
        super().__init__(**kwargs)
        self.return_sq_and_rq, self.return_per_class = return_sq_and_rq, return_per_class
        self._has_category_ids = things is not None or stuffs is not None
        category_source = list(categories) if isinstance(categories, Iterator) else categories
        options["categories"] = (
            _build_categories(things, stuffs, category_source)
            if self._has_category_ids
            else category_source
        )
        if allow_unknown_preds_category:
            options.setdefault("unknown_as_void", "both" if self._has_category_ids else "pred")
        elif self._has_category_ids:
            options.setdefault("unknown_as_void", "truth")
        self._options: dict[str, Any] = options
        self._evaluators: dict[int | None, Evaluator] = {}
        evaluator = self._get_evaluator(None)
        if get_stream(evaluator).may_hold_credentials:
            self._options = _TransientOptions(options)
        self.rules, self._categories = evaluator.rules, get_stream(evaluator).categories
        self.add_state("records", default=[], dist_reduce_fx="cat")
        self.reset()

    @property
    def cat_id_to_continuous_id(self) -> dict[int, int]:
        """Each category's index in the per-class scores, if the categories were given."""
        categories = self._categories or as_categories([])
        return {
            id_: index
            for index, id_ in enumerate(categories.ids[_argsort_things_first(categories)].tolist())
        }

    def reset(self) -> None:
        """Discard all scored images, as at the start of an epoch."""
        self.records = []
        super().reset()
        for evaluator in self._evaluators.values():
            evaluator.reset()
        # The marker gives a rank with no images a record to send. It is random, or else a
        # MetricCollection would share the state of two metrics that agree on the first batch.
        self._append_record(os.urandom(16))

    def update(
        self,
        preds: Labels,
        target: Labels | None = None,
        *,
        image_ids: ImageIds | None = None,
        truth_segments: SegmentLists | None = None,
        pred_segments: SegmentLists | None = None,
        sequence: ImageIds | None = None,
        frame: ImageIds | None = None,
    ) -> None:
        """Score a batch. The prediction comes first, as everywhere in torchmetrics.

        Parameters
        ----------
        preds, target : tensor, or anything that `Evaluator.update` takes
            Given several categories and no `encoding`, a tensor is (batch, y, x, 2), with
            (class, instance) last. Leave `target` out if the metric was made from the truth.
        image_ids : list or tensor, optional
            With ids, an image that a padded sampler repeats counts once.
        truth_segments, pred_segments : list, optional
            For each map of segment ids, dicts with `id` and `category_id`.
        sequence, frame : list or tensor, optional
            For the video scores of `result()`. Give both.
        """
        sides = ((preds, pred_segments), (target, truth_segments))
        if all(getattr(side, "shape", ())[:1] == (0,) for side, _ in sides):
            return
        batch_ndims = [
            ndim for side, segments in sides if segments is None and (ndim := _get_batch_ndim(side))
        ]
        evaluator = self._get_evaluator(
            batch_ndims[0] if batch_ndims and self._is_channel_encoded() else None, target is None
        )
        evaluator.update(
            target,
            preds,
            image_ids=image_ids,
            truth_segments=truth_segments,
            pred_segments=pred_segments,
            sequence=sequence,
            frame=frame,
        )
        self.rules = evaluator.rules  # a batch's preset may have selected a protocol
        for tables in get_stream(evaluator).pop_batches():
            self._append_record(tables)

    def forward(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Add a batch, as `update` does, and return its own score.

        Returns
        -------
        torch.Tensor
            As from `compute`. The checks that need the full dataset are skipped.
        """
        # The inherited method copies the whole state at every step, and loses it on an error.
        record_count = len(self._get_records())
        self.update(*args, **kwargs)
        records = self._get_records()
        try:
            self.records = [records[0], *records[record_count:]]
            tables = self._gather_tables(self.dist_sync_on_step)
        finally:
            self.records = records
        evaluation = tables and Evaluation(tables, self.rules, tables.categories)
        values = self._build_output(evaluation or None)
        self._forward_cache = values = values.squeeze() if values.numel() == 1 else values
        return values

    def compute(self) -> torch.Tensor:
        """The score of all the images so far, on every rank.

        Returns
        -------
        torch.Tensor
            PQ, or (PQ, SQ, RQ) with `return_sq_and_rq`; NaN if there is nothing to score. With
            `return_per_class` it is 1 × C, or C × 3 with both: things by id, then stuff by id,
            and 0 for a class with nothing to score.
        """
        tables = self._gather_tables(sync=False)  # torchmetrics has synced
        if tables is None or is_blank(tables):
            return self._build_output(None)
        return self._build_output(build_evaluation(tables, self.rules))

    def result(self) -> Result:
        """The full result. Like `compute`, it gathers from all ranks, so all must call it.

        Returns
        -------
        pantk.Result
        """
        inputs = next(
            (get_stream(evaluator).inputs for evaluator in reversed(self._evaluators.values())),
            None,
        )
        tables = join_batches(self._gather_parts(self.sync_on_compute))
        for evaluator in self._evaluators.values():
            get_stream(evaluator).mark_result()
        return Result(build_evaluation(tables, self.rules), inputs)

    def plot(
        self, val: torch.Tensor | Sequence[torch.Tensor] | None = None, ax: Any = None
    ) -> tuple[Any, Any]:
        """torchmetrics' plot of the score. `result().plot` has pantk's own.

        Parameters
        ----------
        val : tensor or list of tensors, optional
            What `compute` returned, once or at several steps. By default, the present score.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        tuple of Figure and Axes
        """
        return self._plot(val, ax)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the Evaluators, whose pickles drop an in-memory truth. Each rank recreates them."""
        return super().__getstate__() | {"_evaluators": {}}

    def _is_channel_encoded(self) -> bool:
        if self._options.get("divisor") is not None:
            return False
        has_classes = self._has_category_ids or len(self._categories or ()) > 1
        return (self._options.get("encoding") or (has_classes and "channels")) == "channels"

    def _get_evaluator(self, ndim: int | None, has_full_truth: bool = False) -> Evaluator:
        """Return the Evaluator for tensors with `ndim` axes, or for other input if it is None."""
        if ndim is not None and ndim < 3:
            raise InputError(f"A tensor must have shape (batch, *space, 2), got {ndim} axes.")
        if not self._options:
            raise InputError(
                "This metric was pickled without its truth, which needs credentials. compute() and "
                "result() still work; to score more images, create a new metric."
            )
        if ndim not in self._evaluators:
            defaults: dict[str, Any] = {}
            if ndim is not None:
                defaults["encoding"] = "channels"
                defaults["dims"] = (
                    None if has_full_truth else ("image", *get_default_dims(ndim - 2))
                )
                # With things and stuffs, 255 is an ordinary class.
                defaults["void"] = () if self._has_category_ids else None
            options = {k: v for k, v in self._options.items() if v is not None}
            self._evaluators[ndim] = Evaluator(**defaults | options)
        return self._evaluators[ndim]

    def _get_records(self) -> list[torch.Tensor]:
        return self.records if isinstance(self.records, list) else [self.records]

    def _append_record(self, content: OverlapTables | bytes) -> None:
        record = torch.frombuffer(bytearray(to_record(content)), dtype=torch.uint8)
        # Do not append in place: a MetricCollection may share the list.
        self.records = [*self._get_records(), record.to(self.device)]

    def _gather_parts(self, sync: bool) -> list[list[OverlapTables]]:
        sync = sync and not self._is_synced
        with self.sync_context(self.dist_sync_fn, should_sync=sync, should_unsync=sync):
            data = torch.cat(self._get_records()).to("cpu", torch.uint8).numpy().tobytes()
        parts: list[list[OverlapTables]] = []
        for content in from_records(data):
            if isinstance(content, OverlapTables):
                parts[-1].append(content)
            else:
                parts.append([])
        return parts

    def _gather_tables(self, sync: bool) -> OverlapTables | None:
        parts = self._gather_parts(sync)
        return join_batches(parts) if any(parts) else None

    def _build_output(self, evaluation: Evaluation | None) -> torch.Tensor:
        if not self.return_per_class:
            means = [
                evaluation.by_group[name][0] if evaluation else np.nan for name in _OUTPUT_KEYS
            ]
            values = np.array(means if self.return_sq_and_rq else means[0])
        else:
            values = np.zeros((len(self._categories or ()), len(_OUTPUT_KEYS)))
            if evaluation is not None:
                order = _argsort_things_first(evaluation.categories)
                values = np.stack(
                    [evaluation.by_class[name][order] for name in _OUTPUT_KEYS], axis=-1
                )
            values = np.nan_to_num(values if self.return_sq_and_rq else values[None, :, 0])
        return torch.tensor(values, dtype=torch.float64, device=self.device)


def _argsort_things_first(categories: Categories) -> np.ndarray:
    return np.lexsort((categories.ids, categories.isthing != THING))


def _get_batch_ndim(side: Any) -> int | None:
    """Return the ndim of a bare batch (an array, or a list of per-image arrays), or else None."""
    is_list = isinstance(side, list | tuple) and len(side) > 0
    arrays = side if is_list else [side]
    if all(isinstance(array, torch.Tensor | np.ndarray) for array in arrays):
        return arrays[0].ndim + is_list
    return None


def _build_categories(
    things: Collection[int] | None, stuffs: Collection[int] | None, name_source: Any
) -> Categories:
    """Build categories from `things` and `stuffs`, with any names from `name_source`."""
    description = "A class in things or stuffs (COCO's dicts go in categories=)"
    thing_ids, stuff_ids = (
        [] if ids is None else sorted({parse_integer(id_, description) for id_ in ids})
        for ids in (things, stuffs)
    )
    ids = thing_ids + stuff_ids
    if shared_ids := set(thing_ids) & set(stuff_ids):
        raise InputError(
            f"Class {format_truncated_list(sorted(shared_ids))} is in both things and stuffs."
        )
    if not ids or min(ids) < 0:
        raise InputError(
            "things and stuffs need at least one class and no negative id, "
            f"got {format_truncated_list(ids) or 'none'}."
        )
    categories = as_categories(ids)
    if name_source is not None:
        source_categories = get_stream(Evaluator(name_source)).categories
        if source_categories is None or (source_categories.find_indices(categories.ids) < 0).any():
            raise InputError("categories= must name every class of things and stuffs.")
        categories = source_categories.take(source_categories.find_indices(categories.ids))
    return replace(categories, isthing=np.isin(ids, thing_ids).astype(np.int8))
