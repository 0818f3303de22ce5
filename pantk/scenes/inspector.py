"""Viewport selection and scene construction for one image and one or more models."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pantk.analysis.causes import Losses
from pantk.analysis.outcomes import SegmentOutcomes
from pantk.core.keys import find_indices, take_with_default
from pantk.core.runs import Runs
from pantk.core.source import make_full_window
from pantk.engine.tiles import plan_batches
from pantk.errors import InputError, format_truncated_list
from pantk.measure.boxes import Boxes, find_boxes
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.matching import FN, FP, TP
from pantk.pipeline.reopening import LocatedInputs

from .map_reader import MapReader
from .scene import Overlay, Scene
from .viewport import Indexers, Viewport, resolve_indexers

SCANNED_PIXELS = 1 << 28
"""Above this volume size, the error in each slice is estimated from the bounding boxes."""
CROP_SCALE = 1.6
"""The minimum ratio of a crop's size to its segment's size."""
MIN_THUMBNAIL_SIDE, MIN_CROP_SIDE = 16, 240
"""The minimum side length of a crop in pixels: for a thumbnail, and for a full-size plot."""
MAX_PART_COUNT = 4
"""The number of largest parts that determine the slice of a merge or split."""


class SegmentReference(NamedTuple):
    is_pred: bool
    id: int


class _ModelImage:
    """One model's label maps, segment outcomes and scores for one image."""

    def __init__(
        self,
        evaluation: Evaluation,
        image_index: int,
        outcomes: SegmentOutcomes,
        scores: dict,
        inputs: LocatedInputs,
        input_index: int,
    ) -> None:
        self.evaluation, self.image_index = evaluation, image_index
        self.outcomes, self.scores = outcomes, scores
        truth_count = int(np.count_nonzero(~outcomes.is_pred))
        zero = evaluation.tables.metadata["truth"]["zero"]
        self.readers = (
            MapReader(inputs.truth, input_index, outcomes.id[:truth_count], zero=zero),
            MapReader(inputs.pred, input_index, outcomes.id[truth_count:], truth_count),
        )

    def find_segment_index(self, segment: SegmentReference | None) -> int:
        if segment is None:
            return -1
        indices = np.flatnonzero(
            (self.outcomes.id == segment.id) & (self.outcomes.is_pred == segment.is_pred)
        )
        return int(indices[0]) if len(indices) else -1

    @cached_property
    def boxes(self) -> np.ndarray:
        """Bounding boxes over (min or max, segment, axis). Reads at most this image."""
        tables = self.evaluation.tables
        names = [[f"{d}_{bound}" for d in self.readers[0].maps.dims] for bound in ("min", "max")]
        if (
            Boxes.name in tables.measurements
            and names[0][0] in tables.measurements[Boxes.name].columns
        ):
            columns = Boxes().compute_segment_columns(
                tables.select_images(np.array([self.image_index]))
            )
        else:
            box_tables = [(find_boxes(reader.maps), reader.listed) for reader in self.readers]
            columns = {
                name: np.concatenate(
                    [
                        take_with_default(b[name], find_indices(b["id"], ids), 0)
                        for b, ids in box_tables
                    ]
                )
                for name in (*names[0], *names[1])
            }
        bounds = np.array([[columns[name] for name in bound_names] for bound_names in names])
        return np.nan_to_num(bounds).astype(np.int64).transpose(0, 2, 1)

    def read_overlay(self, viewport: Viewport) -> Overlay:
        planes = [reader.read_plane(viewport) for reader in self.readers]
        for plane, side, reader in zip(planes, ("truth", "pred"), self.readers, strict=True):
            scored_areas = self.outcomes.area[reader.first :][: len(reader.listed)]
            indices = np.maximum(plane.values - reader.first, -1) + 1
            areas = np.bincount(indices, np.diff(plane.starts), len(scored_areas) + 1)[1:]
            if (areas != scored_areas if viewport.is_whole else areas > scored_areas).any():
                image_id = self.evaluation.image_ids[self.image_index]
                raise InputError(
                    f"The {side} labels of image {image_id} are not those that were scored: their "
                    "segment areas differ. Open them with the same options, or evaluate again."
                )
        return Overlay.from_outcomes(self.outcomes, *planes)

    def compute_profile(
        self, box: list[range], axis: int, read_weights: Callable[..., Runs]
    ) -> np.ndarray:
        """Sum the pixel weights from `read_weights` over each slice of `box` along `axis`."""
        shape, totals = self.readers[0].shape, np.zeros(len(box[axis]))
        batches = plan_batches([reader.maps.source for reader in self.readers])
        for tile in (
            window or make_full_window(shape) for batch in batches for window in batch.windows
        ):
            bounds = zip(tile, box, strict=True)
            window = tuple(slice(max(t.start, b.start), min(t.stop, b.stop)) for t, b in bounds)
            if all(span.start < span.stop for span in window):
                runs = read_weights(window)
                pixels = np.repeat(runs.values, np.diff(runs.starts).astype(np.int64))
                pixels = pixels.reshape(runs.shape, order="F" if runs.column_major else "C")
                sums = pixels.sum(tuple(a for a in range(len(shape)) if a != axis))
                totals[window[axis].start - box[axis].start :][: len(sums)] += sums
        return totals

    def compute_error_profile(self, box: list[range], axis: int) -> np.ndarray:
        """Count the error pixels in each slice, or the labelled pixels if there is no error."""
        outcomes = self.outcomes
        error_fraction = np.select(
            [np.isin(outcomes.outcome, (FN, FP)), outcomes.outcome == TP], [1, 1 - outcomes.iou]
        )
        error_areas = outcomes.area * error_fraction * outcomes.selected
        if math.prod(map(len, box)) > SCANNED_PIXELS:
            return _distribute_over_slices(
                self.boxes, error_areas if error_areas.any() else outcomes.area, box, axis
            )

        def read_weights(window: tuple[slice, ...]) -> Runs:
            overlay = Overlay.from_outcomes(
                outcomes, *(reader.read_window(window) for reader in self.readers)
            )
            mask = overlay.is_error if error_areas.any() else overlay.truth >= 0
            return overlay.runs._replace(values=mask[overlay.runs.values])

        return self.compute_profile(box, axis, read_weights)

    def compute_segment_profile(
        self, segment_index: int, box: list[range], axis: int
    ) -> np.ndarray:
        def read_weights(window: tuple[slice, ...]) -> Runs:
            runs = self.readers[int(self.outcomes.is_pred[segment_index])].read_window(window)
            return runs._replace(values=runs.values == segment_index)

        return self.compute_profile(box, axis, read_weights)

    def compute_parts_profile(self, segment_index: int, box: list[range], axis: int) -> np.ndarray:
        """Score each slice of a merge or split: up to 1 for each visible part after the first."""
        outcomes = self.outcomes
        parts = np.setdiff1d(
            outcomes.find_related_rows(segment_index), outcomes.event[segment_index]
        )
        parts = parts[np.lexsort((-outcomes.area[parts], parts != segment_index))][:MAX_PART_COUNT]
        areas = np.array([self.compute_segment_profile(part, box, axis) for part in parts])
        fractions = areas / np.maximum(areas.max(axis=1, keepdims=True), 1)
        is_visible = segment_index not in parts or fractions[0] > 0
        return (fractions.sum(axis=0) - fractions.max(axis=0)) * is_visible

    def compute_context_box(self, segment_index: int) -> np.ndarray:
        """Return the box of a segment, its merge or split, and a same-cause counterpart."""
        outcomes, counterpart = self.outcomes, self.outcomes.counterpart[segment_index]
        indices = outcomes.find_related_rows(segment_index)
        if counterpart >= 0 and outcomes.cause[counterpart] == outcomes.cause[segment_index]:
            indices = np.append(indices, counterpart)
        return np.array([self.boxes[0, indices].min(axis=0), self.boxes[1, indices].max(axis=0)])

    def find_longest_run(self, segment_index: int) -> np.ndarray:
        """Return the box of a segment's longest run. All its points may span the whole scan."""
        runs = self.readers[int(self.outcomes.is_pred[segment_index])].read_window(None)
        starts = runs.starts.astype(np.int64)
        run = (np.diff(starts) * (runs.values == segment_index)).argmax()
        return np.array([[starts[run]], [starts[run + 1] - 1]])


def _distribute_over_slices(
    boxes: np.ndarray, amounts: np.ndarray, box: list[range], axis: int
) -> np.ndarray:
    """Distribute each of `amounts` evenly over the slices that its bounding box spans."""
    starts, stops = [b.start for b in box], [b.stop for b in box]
    intersects = ((boxes[1] >= starts) & (boxes[0] < stops)).all(axis=1)
    low, high = boxes[:, intersects, axis]
    density = amounts[intersects] / (high - low + 1)
    size = max(box[axis].stop, high.max(initial=0)) + 2
    totals = np.cumsum(np.bincount(low, density, size) - np.bincount(high + 1, density, size))
    return totals[box[axis].start : box[axis].stop]


class ImageInspector:
    """Selects viewports and builds scenes for one image. The truth is the first model's."""

    def __init__(self, image: int | str, name: str, models: Sequence[_ModelImage]) -> None:
        self.image, self.name, self._models = image, name, models
        reader = models[0].readers[0]
        self.dims, self.shape = reader.maps.dims, reader.shape
        self.spacing = reader.spacing or models[0].readers[1].spacing

    def find_segment(self, side: str | None, id: int) -> SegmentReference:
        """Look up a segment by `id`. If `side` is None, the truth takes precedence."""
        for is_pred in (False, True) if side is None else (side == "pred",):
            if self._models[0].find_segment_index(SegmentReference(is_pred, id)) >= 0:
                return SegmentReference(is_pred, id)
        outcomes = self._models[0].outcomes
        ids = outcomes.id if side is None else outcomes.id[outcomes.is_pred == (side == "pred")]
        raise InputError(
            f"Image {self.image} has no {f'{side} ' if side else ''}segment {id}. Available ids: "
            f"{format_truncated_list(ids, len(ids)) or 'none'}."
        )

    def load(self) -> None:
        for model in self._models:
            for reader in model.readers:
                reader.load()

    def get_default_viewport(self) -> Viewport:
        """Return the default viewport, without reading any pixels."""
        return Viewport.from_indexers(self.dims, self.shape, {}, None, self.spacing)

    def choose_viewport(
        self,
        indexers: Indexers,
        axis: str | None = None,
        segment: SegmentReference | None = None,
        *,
        crop: int = 0,
    ) -> Viewport:
        """Select the slice with the most pixels of `segment`, or else the most error pixels.

        A slice index in `indexers` takes precedence. For a merge or split, the slice that shows the
        parts is selected, along another axis if necessary. The viewport is cropped to `segment` if
        `crop` (a minimum side length) is nonzero, or if it would otherwise be subsampled.
        """
        viewport = Viewport.from_indexers(self.dims, self.shape, indexers, axis, self.spacing)
        first_model = self._models[0]
        indexers, segment_index = dict(indexers), first_model.find_segment_index(segment)
        if segment_index >= 0 and not first_model.outcomes.area[segment_index]:
            segment_index = -1
        if segment_index >= 0 and len(viewport.slice_indices) == 1 and not indexers:
            other_dims = [
                dim for dim in self.dims if axis is None and dim not in viewport.slice_indices
            ]
            indexers = self._find_slice_with_parts(segment, [*viewport.slice_indices, *other_dims])
            viewport = Viewport.from_indexers(
                self.dims, self.shape, indexers, None if indexers else axis, self.spacing
            )
        for dim in viewport.slice_indices:
            if isinstance(indexers.get(dim, slice(0)), slice):
                indexers[dim] = self._find_best_slice(indexers, self.dims.index(dim), segment_index)
        if segment_index >= 0 and (crop or viewport.step > 1):
            boxes = np.array(
                [m.compute_context_box(i) for m, i in self._find_segment_indices(segment) if i >= 0]
            )
            if len(self.dims) == 1:
                boxes = first_model.find_longest_run(segment_index)[None]
            low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
            indexers = _compute_crop_window(viewport, low, high, crop or MIN_CROP_SIDE) | indexers
        return Viewport.from_indexers(self.dims, self.shape, indexers, None, self.spacing)

    def _find_segment_indices(
        self, segment: SegmentReference | None
    ) -> list[tuple[_ModelImage, int]]:
        """Return each model's index of `segment`, or -1. Only the first has a predicted one."""
        is_pred = segment is not None and segment.is_pred
        return [
            (m, -1 if is_pred and i else m.find_segment_index(segment))
            for i, m in enumerate(self._models)
        ]

    def _find_slice_with_parts(
        self, segment: SegmentReference | None, dims: list[str]
    ) -> dict[str, int | slice]:
        """Return an indexer for the slice that best shows a merge or split, or {} if none does.

        `dims` are searched in order, until a slice scores at least 0.5.
        """
        best_score, indexers = 0.0, {}
        for model, segment_index in self._find_segment_indices(segment):
            if segment_index < 0 or len(model.outcomes.find_related_rows(segment_index)) < 3:
                continue
            self.load()
            box = [
                range(low, high + 1)
                for low, high in model.compute_context_box(segment_index).T.tolist()
            ]
            for axis in map(self.dims.index, dims):
                scores = model.compute_parts_profile(segment_index, box, axis)
                if scores.max() > best_score:
                    best_score = scores.max()
                    indexers = {self.dims[axis]: box[axis][scores.argmax()]}
                if best_score >= 0.5:
                    return dict(indexers)
        return dict(indexers)

    def _find_best_slice(self, indexers: Indexers, axis: int, segment_index: int) -> int:
        box = [range(p.start, p[-1] + 1) for p in resolve_indexers(self.dims, self.shape, indexers)]
        if math.prod(map(len, box)) == math.prod(self.shape):
            self.load()
        first_model = self._models[0]
        if segment_index >= 0:
            bounds = zip(box, *first_model.boxes[:, segment_index].tolist(), strict=True)
            segment_box = [
                range(max(b.start, low), min(b.stop, high + 1)) for b, low, high in bounds
            ]
            if all(segment_box):
                areas = first_model.compute_segment_profile(segment_index, segment_box, axis)
                return segment_box[axis][int(areas.argmax())]
        errors = np.sum([model.compute_error_profile(box, axis) for model in self._models], axis=0)
        return box[axis][int(errors.argmax()) if errors.any() else len(errors) // 2]

    def build_scenes(
        self, viewport: Viewport, segment: SegmentReference | None = None
    ) -> list[Scene]:
        """Return one scene for each model."""
        return [
            Scene(
                self.name, model.evaluation.rules, model.scores, model.evaluation.tables.categories,
                viewport, model.outcomes, model.read_overlay(viewport), segment_index,
            )
            for model, segment_index in self._find_segment_indices(segment)
        ]  # fmt: skip


def _compute_crop_window(
    viewport: Viewport, low: np.ndarray, high: np.ndarray, min_side: int
) -> dict[str, int | slice]:
    """Return a window around the box `low`..`high`, square on screen and clipped to the image."""
    scales = dict(zip(viewport.drawn_axes[::-1], (1.0, viewport.aspect), strict=False))
    side = max(CROP_SCALE * max((high[a] - low[a] + 1) * scales[a] for a in scales), min_side)
    window: dict[str, int | slice] = {}
    for axis, scale in scales.items():
        length = min(math.ceil(side / scale), viewport.full_shape[axis])
        start = (low[axis] + high[axis] + 1 - length) // 2
        start = int(np.clip(start, 0, viewport.full_shape[axis] - length))
        window[viewport.dims[axis]] = slice(start, start + length)
    return window


def format_image_names(evaluation: Evaluation, image_indices: np.ndarray) -> list[str]:
    """Return the image ids as text. An id generated by an Evaluator becomes "#index"."""
    ids = map(str, evaluation.image_ids[image_indices].tolist())
    return [
        f"#{index}" if re.fullmatch(r"[0-9a-f]{16}-\d+", id) else id
        for index, id in zip(image_indices.tolist(), ids, strict=True)
    ]


def open_inspectors(
    models: Sequence[tuple[Evaluation, LocatedInputs]], image_indices: Sequence[int] | np.ndarray
) -> Iterator[ImageInspector]:
    """Lazily yield an inspector for each of the distinct `image_indices`."""
    image_indices = np.asarray(image_indices, np.int64)
    model_data = []
    for full_evaluation, inputs in models:
        missing_ids = full_evaluation.image_ids[image_indices[inputs.indices[image_indices] < 0]]
        if missing_ids.size:
            raise InputError(
                f"Image {format_truncated_list(missing_ids)} is missing from the provided labels, "
                "or they are not those that were scored."
            )
        evaluation = full_evaluation.select_images(image_indices)
        scores = evaluation.image_counts.compute_image_scores(len(image_indices))
        model_data.append(
            (evaluation, SegmentOutcomes.from_losses(Losses(evaluation)), scores, inputs)
        )
    names = format_image_names(models[0][0], image_indices)
    for index, image_id in enumerate(models[0][0].image_ids[image_indices].tolist()):
        model_images = [
            _ModelImage(
                evaluation, index, outcomes.select_image(index),
                {name: scores[name][index].item() for name in ("pq", "tp", "fp", "fn")},
                inputs, int(inputs.indices[image_indices[index]]),
            )
            for evaluation, outcomes, scores, inputs in model_data
        ]  # fmt: skip
        yield ImageInspector(image_id, names[index], model_images)
