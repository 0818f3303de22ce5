"""Selection of images and categories by id, name or mask."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pantk.core.keys import find_images, to_image_ids
from pantk.errors import InputError, format_count, format_truncated_list, validate_choice
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.registry import SCORES, validate_per_class
from pantk.metrics.terms import GROUPS

if TYPE_CHECKING:
    import xarray as xr


def align_values(argument: Any, dim: str, ids: np.ndarray) -> np.ndarray:
    """One value for each id: looked up by label in a DataArray or Series, or else by position."""
    labels = None
    if hasattr(argument, "dims"):
        if tuple(argument.dims) != (dim,):
            raise InputError(
                f"Expected one value per {dim}, but the dimensions are {argument.dims}."
            )
        labels = argument[dim].values if dim in argument.coords else None
    elif hasattr(argument, "iloc") and argument.index.name == dim:
        labels = argument.index.to_numpy()
    values = np.asarray(argument)
    if labels is None:
        if values.shape != ids.shape:
            raise InputError(
                f"Expected one value per {dim}, {len(ids):,} in total, got shape {values.shape}."
            )
        return values
    indices = find_images(to_image_ids(labels), ids)
    if (indices < 0).any():
        raise InputError(f"No value was given for {dim} {format_truncated_list(ids[indices < 0])}.")
    return values[indices]


def find_category(evaluation: Evaluation, category: int | str) -> tuple[int, str]:
    """The id and the name of a category that is given by either."""
    category_id = evaluation.categories.resolve(category)
    return category_id, evaluation.categories.names[evaluation.categories.ids == category_id][0]


def select_group_or_class(
    table: xr.Dataset, evaluation: Evaluation, group: str, category: int | str | None
) -> xr.Dataset:
    """One group's variables, or one class's `class_` variables under the same names.

    `attrs["subject"]` names the group or class.
    """
    validate_choice("group", group, GROUPS)
    if category is None:
        label = "all classes" if group == "all" else group
        return table.drop_dims("category").sel(group=group, drop=True).assign_attrs(subject=label)
    category_id, label = find_category(evaluation, category)
    keys = (key for key in table.data_vars if key in SCORES and f"class_{key}" not in table)
    for key in keys:
        validate_per_class(SCORES[str(key)])
    selection = table.drop_dims("group").sel(category=category_id, drop=True)
    names = {name: str(name).removeprefix("class_") for name in selection.data_vars}
    return selection.rename_vars(names).assign_attrs(subject=label)


def _to_item_list(selection: Any, dim: str) -> list[Any]:
    if isinstance(selection, slice):
        raise InputError(f"{dim}= must be ids or a boolean mask, got a slice.")
    if isinstance(selection, set | frozenset):
        return sorted(selection, key=str)
    items = (
        selection
        if isinstance(selection, list | tuple) or not hasattr(selection, "__array__")
        else None
    )
    if items is None:
        values = np.asarray(selection)
        items = (to_image_ids(values) if values.dtype.kind in "mM" else values).tolist()
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)


def resolve_selection(evaluation: Evaluation, dim: str, selection: Any) -> np.ndarray:
    ids = evaluation.tables.image_ids if dim == "image" else evaluation.categories.ids
    items = _to_item_list(selection, dim)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        mask = align_values(selection if hasattr(selection, "__array__") else items, dim, ids)
        indices = np.flatnonzero(mask)
    elif dim == "image":
        requested_ids = to_image_ids(items)
        indices = find_images(ids, requested_ids)
        if (indices < 0).any():
            raise InputError(
                f"There is no image {format_truncated_list(requested_ids[indices < 0])} in this "
                f"result. Its {format_count(len(ids), 'id is', 'ids are')}: "
                f"{format_truncated_list(ids, len(ids))}."
            )
    else:
        resolved = [evaluation.categories.resolve(item) for item in items]
        indices = evaluation.categories.find_indices(np.array(resolved, np.int64))
    if not len(indices):
        raise InputError(f"{dim}= selects nothing: the list is empty, or the mask is all False.")
    if len(duplicates := ids[np.bincount(indices, minlength=len(ids)) > 1]):
        raise InputError(
            f"{dim}= has {format_truncated_list(duplicates)} more than once. If it is a mask, make "
            "it boolean."
        )
    return indices


def select_categories(source: Evaluation, category_indices: np.ndarray) -> Evaluation:
    evaluation = replace(source, categories=source.categories.take(category_indices))
    # Segments of the other categories stay in the tables, so the matching is unchanged.
    vars(evaluation).update(
        tables=source.tables, candidates=source.candidates, matching=source.matching
    )
    return evaluation


def select_subset(evaluation: Evaluation, image: Any = None, category: Any = None) -> Evaluation:
    """The evaluation of some images and categories, in the order given."""
    if category is not None:
        evaluation = select_categories(
            evaluation, resolve_selection(evaluation, "category", category)
        )
    if image is not None:
        evaluation = evaluation.select_images(resolve_selection(evaluation, "image", image))
    return evaluation
