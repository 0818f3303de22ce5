"""Files that name the class of each value, as 3D Slicer's segmentations do."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from pantk.core.categories import Categories, as_categories
from pantk.core.encodings import CHANNELS_DIVISOR
from pantk.errors import InputError, format_truncated_list

from .assembly import OpenedArrays
from .options import ReadOptions
from .stored import StoredArray, StoredSource


@dataclass(frozen=True, kw_only=True)
class _RelabeledArray(StoredArray):
    stored: StoredArray
    new_values: dict[int, int]
    is_unsigned = True

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        pixels = self.stored.read(window)
        table = np.full(max(self.new_values, default=0) + 2, -1, self.dtype)
        table[[0, *self.new_values]] = [0, *self.new_values.values()]
        relabeled = table[pixels.astype(np.intp).clip(-1, len(table) - 1)]
        if (relabeled < 0).any():
            raise InputError(
                f"{self.location} has the value {pixels[relabeled < 0][0]}, which its header does "
                'not name. To ignore the names, pass category_map="id".',
                options=["category_map"],
            )
        return relabeled


def _uses_class_names(arrays: list[StoredArray], options: ReadOptions) -> bool:
    """Whether every file names its classes, and neither an option nor the truth overrides them."""
    if not arrays or any(array.class_names is None for array in arrays):
        return False
    has_other_reading = options.encoding not in (None, "semantic") or options.divisor
    if (
        has_other_reading
        or options.semantic is not None
        or options.category_map not in (None, "name")
    ):
        return False
    if options.like is None or options.categories is not None:
        return any(array.class_names for array in arrays) or options.categories is not None
    categories = options.like.categories
    is_named = categories is not None and (categories.names != categories.ids.astype(str)).any()
    return bool(is_named and options.like.encoding.kind != "instances")


def _list_categories(arrays: list[StoredArray]) -> Categories:
    """A class's id is its value in the first file that has it, unless another class has that."""
    ids: dict[str, int] = {}
    for value, name in (entry for array in arrays for entry in array.class_names or ()):
        ids.setdefault(name, max(ids.values()) + 1 if value in ids.values() else value)
    return as_categories({id_: name for name, id_ in ids.items()})


def apply_class_names(
    opened: OpenedArrays, options: ReadOptions
) -> tuple[OpenedArrays, ReadOptions]:
    """Relabel each file's values by their names. Return the options that decode the new values."""
    arrays = [layout.array for layout in opened.layouts]
    if not _uses_class_names(arrays, options):
        return opened, options
    categories = options.resolve_categories() or _list_categories(arrays)
    name_counts = [Counter(name for _, name in array.class_names or ()) for array in arrays]
    if unknown_names := set().union(*name_counts) - set(categories.names):
        raise InputError(
            f"The segments {format_truncated_list(sorted(unknown_names))} are not among the "
            f"categories: {format_truncated_list(categories.names)}. List every name in "
            'categories=. To pair the label values and ignore the names, pass category_map="id".',
            options=["category_map"],
        )
    # Several segments of one name are instances of that class.
    has_instances = any(count > 1 for counts in name_counts for count in counts.values())
    layouts = []
    for layout in opened.layouts:
        new_values = {
            value: categories.resolve(name) * CHANNELS_DIVISOR + value
            if has_instances
            else categories.resolve(name)
            for value, name in layout.array.class_names or ()
        }
        fields = {name: getattr(layout.array, name) for name in StoredArray.__dataclass_fields__}
        fields["dtype"] = np.min_scalar_type(-max(new_values.values(), default=0) - 1)
        array = _RelabeledArray(**fields, stored=layout.array, new_values=new_values)
        layouts.append(layout._replace(array=array))
    options = replace(
        options,
        encoding="channels" if has_instances else "semantic",
        categories=categories,
        background=(0,)
        if options.background is None and 0 not in (options.void or ())
        else options.background,
    )
    source = StoredSource.from_layouts(layouts, len(opened.dims))
    return opened._replace(source=source, layouts=layouts), options
