"""Painting overlapping masks into one run-length encoded label map, by a `MergeRule`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pantk.core.keys import compute_offsets
from pantk.core.runs import RunGroup, Runs
from pantk.core.segments import SegmentTable, is_below
from pantk.core.source import GroupedTileReader, RunSource, TileReader, Window
from pantk.errors import InputError, validate_choice
from pantk.kernels.masks import paint_masks, paint_rle_images

ORDERS = ("score", "larger", "smaller", "first", "last")
_GROUP_BYTES = 1 << 17


@dataclass(frozen=True)
class MergeRule:
    order: str = "score"
    min_score: float = 0.0
    max_overlap: float = 1.0
    min_stuff_area: int = 0

    def __post_init__(self) -> None:
        validate_choice("The order of overlapping masks", self.order, ORDERS)
        if not 0 <= self.max_overlap <= 1:
            raise InputError(f"max_overlap must be between 0 and 1, got {self.max_overlap}.")
        if self.min_stuff_area < 0:
            raise InputError(f"min_stuff_area must be >= 0, got {self.min_stuff_area}.")

    def to_json(self) -> dict[str, Any]:
        return {
            "order": self.order,
            "min_score": self.min_score,
            "max_overlap": self.max_overlap,
            "min_stuff_area": self.min_stuff_area,
        }


class Masks(ABC):
    """Each image's masks, one for each row of `table`."""

    shapes: np.ndarray
    table: SegmentTable

    @abstractmethod
    def select(self, image_indices: np.ndarray) -> Masks: ...

    @abstractmethod
    def get_spans(self, image_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges and bounds of an image's masks, in column-major pixel indices."""

    def get_locations(self) -> Sequence[str]:
        return ()

    @cached_property
    def offsets(self) -> list[int]:
        return self.table.compute_offsets(len(self.shapes)).tolist()

    def get_row_slice(self, image_index: int) -> slice:
        return slice(self.offsets[image_index], self.offsets[image_index + 1])


def build_numbered_table(
    image: np.ndarray, category: np.ndarray, **columns: np.ndarray
) -> SegmentTable:
    """Build a table whose ids start at 1 in each image, matching the painted labels."""
    ids = np.arange(1, len(image) + 1) - compute_offsets(np.bincount(image))[image]
    return SegmentTable.from_columns(image, ids, category, **columns)


def concat_spans(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Join two results of `Masks.get_spans`."""
    (edges, bounds), (other_edges, other_bounds) = first, second
    return (
        np.concatenate([edges[: bounds[-1]], other_edges]),
        np.concatenate([bounds, other_bounds[1:] + bounds[-1]]),
    )


class PaintedSource(RunSource):
    """Paints `instances` in the order of `rule`, then `stuff` onto the remaining pixels."""

    dtype = np.dtype(np.int32)
    is_painted = True

    def __init__(
        self,
        instances: Masks,
        rule: MergeRule,
        stuff: Masks | None = None,
        *,
        crowds_last: bool = False,
    ) -> None:
        self.instances, self.rule, self.stuff = instances, rule, stuff
        self.crowds_last = crowds_last and bool(instances.table.iscrowd.any())
        self.shapes = instances.shapes

    def require_scores(self) -> None:
        needs_scores = self.rule.order == "score" or self.rule.min_score
        if needs_scores and np.isnan(self.instances.table.score).any():
            raise InputError(
                'Some masks have no score. Provide a score for every mask, or use order "larger".'
            )

    def select(self, image_indices: np.ndarray) -> PaintedSource:
        stuff = self.stuff and self.stuff.select(image_indices)
        return PaintedSource(
            self.instances.select(image_indices), self.rule, stuff, crowds_last=self.crowds_last
        )

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        needs_spans = self.stuff is not None or self.rule.order in ("larger", "smaller")
        can_group = hasattr(self.instances, "encode_rle") and not needs_spans and not any(windows)
        return (
            _PaintedTileReader(self.select(image_indices))
            if can_group
            else super().create_tile_reader(image_indices, windows)
        )

    def get_locations(self) -> Sequence[str]:
        return () if self.stuff is None else self.stuff.get_locations()

    def decode(self, image_index: int) -> Runs:
        height, width = self.shapes[image_index].tolist()
        edges, bounds = self.instances.get_spans(image_index)
        order = self.compute_paint_order(range(image_index, image_index + 1), (edges, bounds))[0]
        instance_count = len(bounds) - 1
        if self.stuff is not None:
            edges, bounds = concat_spans((edges, bounds), self.stuff.get_spans(image_index))
            order = np.concatenate([order, np.arange(instance_count, len(bounds) - 1)])
        limits = float(self.rule.max_overlap), int(self.rule.min_stuff_area)
        starts, ids, contested = paint_masks(
            edges, bounds, order, height * width, instance_count, *limits
        )
        return Runs(starts, ids, (height, width), True, contested)

    def compute_paint_order(
        self, image_indices: range, spans: tuple[np.ndarray, ...] = ()
    ) -> tuple[np.ndarray, ...]:
        """Return the indices of the masks to paint, by image and precedence, and per-image counts.

        The orders "larger" and "smaller" require `spans`, and support only one image per call.
        """
        offsets = self.instances.offsets
        table = self.instances.table.take(
            slice(offsets[image_indices.start], offsets[image_indices.stop])
        )
        criterion = self.rule.order
        mask_indices = np.arange(len(table)) - table.image.searchsorted(table.image)
        if criterion in ("first", "last"):
            key = mask_indices if criterion == "first" else -mask_indices
        elif criterion == "score":
            key = -table.score
        else:
            edges, bounds = spans
            lengths = edges[1 : bounds[-1] : 2] - edges[: bounds[-1] : 2]
            areas = np.diff(compute_offsets(lengths)[bounds // 2])
            key = -areas if criterion == "larger" else areas
        order = np.lexsort((key, table.iscrowd & self.crowds_last, table.image))
        if self.rule.min_score:
            order = order[~is_below(table.score[order], self.rule.min_score)]
        return mask_indices[order], np.bincount(
            table.image[order] - image_indices.start, minlength=len(image_indices)
        )

    def find_scored_overlap(self) -> int | None:
        """Return the index of the first image with overlapping masks and unequal scores."""
        image, scores = self.instances.table.image, self.instances.table.score
        scores_differ = (np.abs(np.diff(scores)) > 0) & (np.diff(image) == 0)
        image_indices = np.unique(image[1:][scores_differ]).tolist()
        return next(
            (image_index for image_index in image_indices if self.decode(image_index).contested),
            None,
        )


@dataclass
class _PaintedTileReader(GroupedTileReader):
    source: PaintedSource

    @cached_property
    def _kernel_inputs(self) -> tuple[np.ndarray, list[int], np.ndarray]:
        """The mask order, each image's offset in it, and the `images` of `paint_rle_images`."""
        source = self.source
        orders, order_counts = source.compute_paint_order(range(len(source.shapes)))
        mask_counts, pixel_counts = np.diff(source.instances.offsets), source.shapes.prod(axis=1)
        return (
            orders,
            compute_offsets(order_counts).tolist(),
            np.column_stack([0 * order_counts, order_counts, mask_counts, pixel_counts]),
        )

    def read_group(self, tile: int) -> RunGroup:
        source = self.source
        masks: Any = source.instances
        texts = [masks.encode_rle(tile)]
        size = len(texts[0])
        with suppress(InputError):  # raised again when that tile is requested
            while size < _GROUP_BYTES and tile + len(texts) < len(source.shapes):
                texts.append(masks.encode_rle(tile + len(texts)))
                size += len(texts[-1])
        stop = tile + len(texts)
        orders, order_offsets, images = self._kernel_inputs
        images[tile:stop, 0] = list(map(len, texts))
        inputs = (
            b"".join(texts),
            orders[order_offsets[tile] : order_offsets[stop]],
            images[tile:stop],
        )
        starts, ids, bounds, contested = paint_rle_images(*inputs, float(source.rule.max_overlap))
        if not len(contested):
            return RunGroup.from_runs(source.decode(tile))  # raises the detailed error
        shapes = list(map(tuple, source.shapes[tile : tile + len(contested)].tolist()))
        return RunGroup(starts, ids, bounds, shapes, True, contested.tolist())
