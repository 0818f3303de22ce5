"""A detector's output in memory: for each image, a stack of binary masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantk.core.categories import OBJECTS, STUFF, Categories
from pantk.core.keys import compute_offsets
from pantk.core.runs import Runs
from pantk.core.segments import SegmentTable
from pantk.errors import InputError, format_shape
from pantk.transforms.mask_groups import to_mask_edges
from pantk.transforms.painting import Masks, build_numbered_table

from .arrays import as_array
from .mask_labels import to_numpy


def is_sam_output(output: Any) -> bool:
    """Whether `output` is Segment Anything's list of masks for one image."""
    return isinstance(output, list) and all(
        isinstance(item, Mapping) and "segmentation" in item and "segments_info" not in item
        for item in output
    )


def _to_instances(output: Any) -> Mapping[str, Any]:
    if is_sam_output(output):
        return {
            "masks": [item["segmentation"] for item in output],
            "scores": [item.get("predicted_iou", np.nan) for item in output],
        }
    if not isinstance(output, Mapping) or "masks" not in output:
        raise InputError(
            'Each image\'s instances must be a dict of "masks", "labels" and "scores".'
        )
    return output


def _to_stack(masks: Any) -> Any:
    if not len(masks) and np.ndim(masks) < 3:
        return np.zeros((0, 0, 0), bool)
    if isinstance(masks, list | tuple):
        masks = [to_numpy(mask) for mask in masks]
    stack = as_array(to_numpy(masks) if hasattr(masks, "detach") else masks)
    return stack[:, 0] if stack.ndim == 4 and stack.shape[1] == 1 else stack


def _to_category_ids(labels: Any, mask_count: int, categories: Categories | None) -> np.ndarray:
    if labels is None:
        things = (categories or OBJECTS).ids[(categories or OBJECTS).isthing != STUFF]
        if mask_count and len(things) != 1:
            raise InputError(
                f'The masks have no "labels", and there are {len(things)} classes of objects. '
                "Give each mask a label."
            )
        return np.resize(things, mask_count)
    if isinstance(labels, list | tuple | np.ndarray) and any(
        isinstance(item, str) for item in labels
    ):
        if categories is None:
            raise InputError("The labels are class names, so merge requires like= or categories=.")
        return np.array([categories.resolve(label) for label in labels])
    return as_array(labels)


@dataclass
class ArrayMasks(Masks):
    """For each image, a stack of binary masks."""

    shapes: np.ndarray
    table: SegmentTable
    stacks: Sequence[Any]

    @classmethod
    def from_outputs(cls, outputs: Sequence[Any], categories: Categories | None) -> ArrayMasks:
        """An image with no masks may have the shape (0, 0)."""
        stacks, classes, scores = [], [], []
        for index, output in enumerate(map(_to_instances, outputs)):
            stack = _to_stack(output["masks"])
            stacks.append(stack)
            classes.append(_to_category_ids(output.get("labels"), len(stack), categories))
            scores.append(to_numpy(output.get("scores", np.full(len(stack), np.nan))))
            if stack.ndim != 3 or not classes[-1].shape == scores[-1].shape == (len(stack),):
                raise InputError(
                    f"Instances {index}: masks must be N × height × width with N labels and "
                    f"scores, got {format_shape(stack.shape)} with {classes[-1].size} labels."
                )
        image_indices = np.repeat(np.arange(len(stacks)), [len(stack) for stack in stacks])
        table = build_numbered_table(
            image_indices,
            np.concatenate([[], *classes]).astype(np.int64),
            score=np.concatenate([[], *scores]),
        )
        shapes = np.array([stack.shape[1:] for stack in stacks], np.int64).reshape(-1, 2)
        return cls(shapes, table, stacks)

    def select(self, image_indices: np.ndarray) -> ArrayMasks:
        stacks = [self.stacks[image_index] for image_index in image_indices]
        return ArrayMasks(
            self.shapes[image_indices], self.table.select_images(image_indices), stacks
        )

    def get_spans(self, image_index: int) -> tuple[np.ndarray, np.ndarray]:
        edges = [np.empty(0, np.int64)]
        for mask in map(np.asarray, self.stacks[image_index]):
            if mask.dtype.kind == "f" and (mask % 1).any():
                raise InputError("The masks are probabilities. Threshold them, as in masks > 0.5.")
            runs = Runs.from_array(mask).to_column_major()
            edges.append(to_mask_edges(runs, np.flatnonzero(runs.values > 0)))
        return np.concatenate(edges), compute_offsets([len(mask_edges) for mask_edges in edges[1:]])
