"""Read a training loop's batches, and look up their images in an Evaluator's full truth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pantk import presets
from pantk.core.keys import to_image_ids
from pantk.core.maps import LabelMaps
from pantk.errors import InputError, format_truncated_list
from pantk.formats.coco.document import get_coco_input, load_document, parse_json, read_bytes
from pantk.formats.model_outputs import is_model_output
from pantk.formats.options import ReadOptions
from pantk.formats.registry import (
    ARRAYS,
    COCO,
    DATASET,
    ZARR,
    detect_format,
    is_path,
    is_xarray,
)
from pantk.pairing.images import build_name_columns, has_file_names, pair_images

from .options import PipelineOptions
from .steps import open_inputs


@dataclass
class TruthIndex:
    """The full truth, indexed by image id for looking up each batch of predictions."""

    maps: LabelMaps
    options: PipelineOptions

    def pair(self, source: Any, segments: Any, image_ids: Any) -> tuple[LabelMaps, LabelMaps]:
        """Open the predictions in `source`, and return (truth, pred) for their images."""
        pred = self._open_pred(source, segments, image_ids)
        return self._pair_by_file_name(pred) or (
            self.maps.select(self._find_indices(pred.image_ids)),
            pred,
        )

    def _open_pred(self, source: Any, segments: Any, image_ids: Any) -> LabelMaps:
        truth, source_format = self.maps, detect_format(source)
        missing_ids_error = InputError(
            f"image_ids is required: pred has no image ids, and truth has {len(truth):,} images."
        )
        if image_ids is None and source_format is COCO:  # results cover only the images they list
            image_ids = [
                entry.image_id for entry in load_document(get_coco_input(source)).annotations
            ]
        elif image_ids is None and source_format is ARRAYS and not is_xarray(source, "DataArray"):
            if not isinstance(source, dict) or is_model_output(source):
                raise missing_ids_error
            image_ids = list(source)
        like = truth
        if image_ids is not None:
            image_indices = self._find_indices(to_image_ids(image_ids))
            like = truth.select(
                np.unique(image_indices) if source_format is COCO else image_indices
            )
        pred_options = get_batch_options(source, self.options.pred, segments, image_ids)
        options = replace(self.options, truth=ReadOptions(), pred=pred_options)
        pred = open_inputs(like, source, options, is_batch=True).sides[1]
        pred = with_ids(source, pred, image_ids)
        if pred.has_automatic_ids and not (truth.has_automatic_ids and len(pred) == len(truth)):
            raise missing_ids_error
        return pred

    def _pair_by_file_name(self, pred: LabelMaps) -> tuple[LabelMaps, LabelMaps] | None:
        """Pair by file name against the full truth, or return None to pair by id.

        A batch alone cannot show whether a differing file name belongs to another image.
        """
        truth, pair_by = self.maps, self.options.pairing.pair_by
        if pair_by not in (None, "file_name") or not has_file_names(truth, pred):
            return None
        image_indices = np.array(
            [self._index_by_id.get(str(image_id), -1) for image_id in pred.image_ids.tolist()], int
        )
        if not (
            pair_by
            or (image_indices < 0).any()
            or build_name_columns(truth.select(image_indices), pred)
        ):
            return None
        is_strict = not self.options.shared.reference
        pred_indices = pair_images(truth, pred, pair_by, strict=is_strict)[0]
        if len(image_indices := np.flatnonzero(pred_indices >= 0)) < len(pred):
            return None
        matched_truth = truth.select(image_indices)
        return matched_truth, replace(
            pred.select(pred_indices[image_indices]), image_ids=matched_truth.image_ids
        )

    @cached_property
    def _index_by_id(self) -> dict[str, int]:
        return {str(image_id): index for index, image_id in enumerate(self.maps.image_ids.tolist())}

    def _find_indices(self, ids: np.ndarray) -> np.ndarray:
        unknown_ids = [
            image_id for image_id in ids.tolist() if str(image_id) not in self._index_by_id
        ]
        if unknown_ids:
            raise InputError(
                f"The truth has no image with id {format_truncated_list(unknown_ids)}."
            )
        return np.array([self._index_by_id[str(image_id)] for image_id in ids.tolist()], np.int64)


def is_truth(source: Any) -> bool:
    """Whether `source` holds labels, rather than categories, a category file or a preset name."""
    if detect_format(source) is COCO and is_path(source):
        data = read_bytes(source)  # assume that a file over 1 MiB is labels, to parse it only once
        return len(data) > 1 << 20 or get_coco_input(parse_json(data, source)) is not None
    return detect_format(source) in (DATASET, COCO, ZARR) or (
        is_path(source) and source not in presets.NAMES
    )


def get_batch_options(
    source: Any, options: ReadOptions, segments: Any, image_ids: Any, **frames: Any
) -> ReadOptions:
    """Return one side's options for a batch. Only bare arrays take `image_ids` and `frames`."""
    is_bare = detect_format(source) is ARRAYS and (
        not isinstance(source, dict) or is_model_output(source)
    )
    return replace(
        options, segments=segments, **({"image_ids": image_ids, **frames} if is_bare else {})
    )


def with_ids(source: Any, maps: LabelMaps, image_ids: Any) -> LabelMaps:
    """Assign `image_ids` to `maps` if it has no ids; otherwise validate that its ids match."""
    if image_ids is None or detect_format(source) is COCO:
        return maps
    ids = to_image_ids(image_ids)
    if len(ids) == len(maps) and (maps.has_automatic_ids or maps.is_single):
        return replace(maps, image_ids=ids, has_automatic_ids=False)
    if set(map(str, ids)) != set(map(str, maps.image_ids)):
        raise InputError(
            f"image_ids is {format_truncated_list(ids)}, but the input has image ids "
            f"{format_truncated_list(maps.image_ids)}."
        )
    return maps
