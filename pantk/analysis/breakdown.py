"""Scores by size, by groups of classes or by a property of the image, with counts pooled again."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.keys import factorize_pairs
from pantk.core.sequences import factorize_sequences
from pantk.errors import InputError, format_truncated_list, validate_limit
from pantk.measure.spacing import VOLUME, compute_pixel_sizes, get_length_unit
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.match_scores import get_distance_settings
from pantk.metrics.registry import (
    SCORES,
    compute_estimates,
    get_metric,
    get_variable_name,
    group_by_metric,
    list_summary_keys,
)
from pantk.metrics.statistics import MetricStatistics
from pantk.metrics.terms import GROUPS

from .datasets import get_rule_attrs
from .selection import align_values, resolve_selection, select_categories

COCO_EDGES = (32**2, 96**2)
COCO_SIZES = ("small", "medium", "large")
VOLUME_EDGES = tuple(10**power for power in range(2, 9))
CLASS_GROUP = "class_group"
MAX_EDGES = 10_000
SIZE_KEYS = ("size", "physical_size")


def compute_breakdown(
    evaluation: Evaluation,
    key: Any,
    edges: Any = None,
    like: Evaluation | None = None,
    score_keys: Sequence[str] | None = None,
) -> xr.Dataset:
    """Coordinates are looked up in `like`, which has the same images and classes in one order.

    `score_keys` may include counts, and are by default the variables of `summary`.
    `attrs["over"]` is what the key describes: "segment", "image" or "category".
    """
    attrs, like = get_rule_attrs(evaluation) | get_distance_settings(evaluation), like or evaluation
    keys = score_keys or list_summary_keys(evaluation)
    is_volume = evaluation.tables.get_image_column(VOLUME).any()
    if edges is not None:
        edges = _parse_edges(edges)
    if isinstance(key, str) and key == "size":
        size_edges = np.array(COCO_EDGES, float) if edges is None else edges[edges > 0]
        areas = evaluation.scored.select_values(
            evaluation.matching.truth.area, evaluation.matching.pred.area
        )
        if edges is None and is_volume:
            low, high = (areas.min(), areas.max()) if len(areas) else (0, 0)
            raise InputError(
                "edges= is required for volumes, as COCO's small, medium and large are for 2-D "
                f"images. These objects have from {low:,} to {high:,} voxels."
            )
        parts, labels = _assign_bins(areas, size_edges)
        attrs["size_unit"] = "voxels" if is_volume else "pixels"
        dim, labels, edges, over = (
            key,
            COCO_SIZES if edges is None else labels,
            size_edges,
            "segment",
        )
        columns = _score_segment_parts(evaluation, keys, parts, len(labels))
    elif isinstance(key, str) and key == "physical_size":
        dim, over, (parts, labels) = key, "segment", _bin_physical_sizes(evaluation, edges)
        attrs["size_unit"] = (get_length_unit(evaluation.tables) or "spacing units") + (
            "³" if is_volume else "²"
        )
        columns = _score_segment_parts(evaluation, keys, parts, len(labels))
    elif isinstance(key, Mapping):
        dim, over, labels = CLASS_GROUP, "category", [str(name) for name in key]
        columns = _score_class_parts(evaluation, keys, _build_class_masks(like, key, edges))
    else:
        dim, over, values = _resolve_key(like, key)
        if edges is not None and dim == "supercategory":
            raise InputError('edges= requires a numeric key, but "supercategory" holds names.')
        if edges is None:
            parts, labels = pd.factorize(values, sort=True)  # a missing value gets the part -1
        else:
            parts, labels = _assign_bins(_to_floats(dim, values), edges)
        if over == "category":
            columns = _score_class_parts(evaluation, keys, parts == np.arange(len(labels))[:, None])
        else:
            columns = _score_image_parts(evaluation, keys, parts, len(labels))
    if not score_keys:
        columns = {get_variable_name(name): values for name, values in columns.items()}
    if dim in (*columns, "group", "model", "runs"):
        dim = f"{over}_{dim}"
    if edges is not None:
        attrs["edges"] = edges.tolist()
    attrs["over"] = over
    variables = {name: ((dim, "group"), values) for name, values in columns.items()}
    return xr.Dataset(variables, {dim: np.asarray(labels), "group": list(GROUPS)}, attrs)


def compute_size_breakdown(evaluation: Evaluation) -> xr.Dataset:
    """The size breakdown of a report, with default edges. For volumes, they are powers of ten."""
    return compute_breakdown(
        evaluation,
        "size",
        VOLUME_EDGES if evaluation.tables.get_image_column(VOLUME).any() else None,
    )


def _bin_physical_sizes(evaluation: Evaluation, edges: np.ndarray | None) -> tuple[np.ndarray, Any]:
    sizes = compute_pixel_sizes(evaluation.tables)
    if sizes is None or np.isnan(sizes).any():
        raise InputError(
            'by("physical_size") requires a spacing for every image. Open the truth with spacing=.'
        )
    if edges is None:
        raise InputError('by("physical_size") needs edges=, in the unit of the spacing.')
    areas = evaluation.scored.select_values(
        evaluation.matching.truth.area, evaluation.matching.pred.area
    )
    return _assign_bins(areas * sizes[evaluation.scored.image], edges[edges > 0])


def _build_class_masks(evaluation: Evaluation, groups: Mapping[Any, Any], edges: Any) -> np.ndarray:
    """Over (group, category): whether the class is a member."""
    if edges is not None:
        raise InputError("edges= requires a numeric key, got a dict of class groups.")
    if not groups or len(set(map(str, groups))) < len(groups):
        raise InputError(
            'by requires groups with distinct names, such as {"vehicles": ["car", "bus"]}, got '
            f"{list(groups)}."
        )
    members = np.zeros((len(groups), len(evaluation.categories)), bool)
    for row, (name, classes) in zip(members, groups.items(), strict=True):
        try:
            row[resolve_selection(evaluation, "category", classes)] = True
        except InputError as error:
            raise InputError(f"In the group {name!r}: {error}", options=error.options) from None
    return members


def _resolve_key(evaluation: Evaluation, key: Any) -> tuple[str, str, np.ndarray]:
    """The key's name, whether it is over "image" or "category", and its value for each."""
    categories = evaluation.categories
    if not isinstance(key, str):
        name = getattr(key, "name", None)
        dims = getattr(key, "dims", None) or [getattr(getattr(key, "index", 0), "name", None)]
        over = "category" if "category" in dims else "image"
        ids = categories.ids if over == "category" else evaluation.image_ids
        return "key" if name is None else str(name), over, align_values(key, over, ids)
    if key == "supercategory":
        supercategories = categories.supercategories
        if (supercategories == "").all():
            raise InputError("No category has a supercategory. Set it in the category list.")
        return key, "category", np.where(supercategories == "", "(none)", supercategories)
    coords_by_dim = {"image": evaluation.tables.coords, "category": categories.coords}
    for over, coords in coords_by_dim.items():
        if key in coords:
            return key, over, coords[key]
    valid_keys = [
        "size",
        "physical_size",
        "supercategory",
        *evaluation.tables.coords,
        *categories.coords,
    ]
    raise InputError(
        f"Cannot break the scores down by {key!r}. Choose from "
        f"{format_truncated_list(map(repr, valid_keys), limit=12)}, or pass a DataArray over image "
        "or category, or a dict from each group to its classes."
    )


def _to_floats(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "mM":
        try:
            return values.astype(float)
        except TypeError, ValueError:
            pass
    raise InputError(
        f"edges= requires a numeric key, but {name!r} has values such as "
        f"{format_truncated_list(values[:1])}."
    )


def _parse_edges(argument: Any) -> np.ndarray:
    if isinstance(argument, Sized) and getattr(argument, "shape", None) != ():
        validate_limit("The number of edges", len(argument), MAX_EDGES)
    input_error = InputError(f"edges must be one or more increasing numbers, got {argument!r}.")
    try:
        edges = np.atleast_1d(np.asarray(argument, float))
    except (TypeError, ValueError) as error:
        raise input_error from error
    is_increasing = edges.ndim == 1 and len(edges) and (edges[1:] > edges[:-1]).all()
    if not is_increasing or np.isnan(edges).any():
        raise input_error
    return edges[np.isfinite(edges)]  # the outer bins are open anyway


def _assign_bins(values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, Any]:
    """Each value's bin, or -1 for NaN, and the bins' labels. A bin includes its lower edge."""
    edge_labels = [f"{edge:.12g}" for edge in edges]
    inner_labels = [f"{low} to {high}" for low, high in pairwise(edge_labels)]
    labels = (
        [f"< {edge_labels[0]}", *inner_labels, f"≥ {edge_labels[-1]}"] if edge_labels else ["any"]
    )
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right")), labels


def _stack_estimates(
    evaluation: Evaluation, keys: Sequence[str], subsets: Iterable[Evaluation]
) -> dict[str, np.ndarray]:
    """Each key over (subset, group)."""
    template = compute_estimates(evaluation, keys)
    rows = [
        [estimates[key] for key in keys]
        for estimates in (compute_estimates(s, keys) for s in subsets)
    ]
    return {
        key: np.array([row[index] for row in rows], template[key].dtype).reshape(-1, len(GROUPS))
        for index, key in enumerate(keys)
    }


def _score_class_parts(
    evaluation: Evaluation, keys: Sequence[str], members: np.ndarray
) -> dict[str, np.ndarray]:
    """What `sel` would give for each part's classes. `members` is over (part, category)."""
    subsets = (select_categories(evaluation, np.flatnonzero(mask)) for mask in members)
    return _stack_estimates(evaluation, keys, subsets)


def _score_segment_parts(
    evaluation: Evaluation, keys: Sequence[str], parts: np.ndarray, part_count: int
) -> dict[str, np.ndarray]:
    """`parts` has the part of each scored segment, or -1."""
    for key in keys:
        if (unit := get_metric(key).unit) != "segment":
            valid_keys = [name for name in SCORES if get_metric(name).unit == "segment"]
            raise InputError(
                f"{key!r} is a score of whole {unit}s, so it cannot be broken down by the size of "
                f"segments. These can: {', '.join(valid_keys)}."
            )
    subsets = (evaluation.select_segments(parts == part) for part in range(part_count))
    return _stack_estimates(evaluation, keys, subsets)


def _score_image_parts(
    evaluation: Evaluation, keys: Sequence[str], parts: np.ndarray, part_count: int
) -> dict[str, np.ndarray]:
    """`parts` has the part of each image, or -1."""
    columns: dict[str, np.ndarray] = {}
    for metric, metric_keys in group_by_metric(keys):
        statistics = MetricStatistics.from_evaluation(metric, evaluation)
        if metric.unit == "sequence" and _has_split_sequences(evaluation, parts):
            image_indices = (np.flatnonzero(parts == part) for part in range(part_count))
            columns |= _stack_estimates(
                evaluation, metric_keys, map(evaluation.select_images, image_indices)
            )
        else:
            scores = statistics.compute_part_scores(parts, part_count)
            columns |= {key: scores[key].T for key in metric_keys}
    return {key: columns[key] for key in keys}


def _has_split_sequences(evaluation: Evaluation, parts: np.ndarray) -> bool:
    names, sequence_of_image = factorize_sequences(evaluation.tables.coords)
    return len(factorize_pairs(sequence_of_image, parts)[1]) > len(names)
