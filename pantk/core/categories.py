"""The category list, and maps from a model's class indices to category ids."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pantk.errors import InputError, format_truncated_list, validate_choice

from .keys import find_indices, parse_integer, take_with_default

THING, STUFF, UNSTATED = 1, 0, -1
UNMAPPED, TO_VOID = -(2**52), -(2**52) + 1  # exact when xarray's joins cast them to float


@dataclass(frozen=True, eq=False)
class Categories:
    ids: np.ndarray
    names: np.ndarray
    isthing: np.ndarray
    """THING, STUFF or UNSTATED."""
    supercategories: np.ndarray
    colors: np.ndarray
    """Each "#rrggbb", or "" if unspecified."""
    coords: dict[str, np.ndarray] = field(default_factory=dict)
    """User-defined values per category, such as seen and unseen. They affect no score."""

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """All fields except `coords`."""
        return {name: column for name, column in vars(self).items() if name != "coords"}

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Categories) and all(
            np.array_equal(column, getattr(other, name))
            for name, column in self.columns.items()
            if name != "colors"
        )

    def find_indices(self, ids: np.ndarray) -> np.ndarray:
        return find_indices(self.ids, ids)

    def get_kinds(self, ids: np.ndarray) -> np.ndarray:
        return take_with_default(self.isthing, self.find_indices(ids), UNSTATED)

    def take(self, positions: np.ndarray) -> Categories:
        columns: dict[str, Any] = {name: column[positions] for name, column in self.columns.items()}
        return Categories(**columns, coords={k: v[positions] for k, v in self.coords.items()})

    def with_coords_of(self, others: Sequence[Categories]) -> Categories:
        """Add the `coords` of `others`, which have the same ids. Drop those that conflict."""
        coords, conflicting = dict(self.coords), set()
        for other in others:
            for name, values in other.coords.items():
                other_values = values[other.find_indices(self.ids)]
                merged_values = coords.setdefault(name, other_values)
                # Compare as strings too, since NaN is unequal to itself.
                pairs = zip(merged_values.tolist(), other_values.tolist(), strict=True)
                if not all(str(a) == str(b) or (a == b) is True for a, b in pairs):
                    conflicting.add(name)
        consistent = {name: values for name, values in coords.items() if name not in conflicting}
        return self if consistent.keys() == self.coords.keys() else replace(self, coords=consistent)

    def get_unique_names(self) -> list[str]:
        """Return the names, with the id appended to duplicates."""
        name_counts = Counter(self.names.tolist())
        pairs = zip(self.names.tolist(), self.ids.tolist(), strict=True)
        return [name if name_counts[name] == 1 else f"{name} ({id_})" for name, id_ in pairs]

    def to_records(self) -> list[dict[str, Any]]:
        """Return the categories as COCO-style dicts."""
        return [
            {"id": id_, "name": name}
            | ({} if isthing == UNSTATED else {"isthing": isthing})
            | ({"supercategory": supercategory} if supercategory else {})
            | ({"color": list(bytes.fromhex(color[1:]))} if color else {})
            for id_, name, isthing, supercategory, color in zip(
                *(column.tolist() for column in self.columns.values()), strict=True
            )
        ]

    def resolve(self, category: Any) -> int:
        """Return the id of `category`, which is an id or a name."""
        if isinstance(category, str):
            matching_ids = self.ids[self.names == category]
            if len(matching_ids) > 1:
                raise InputError(
                    f"Category name {category!r} is ambiguous: it matches ids "
                    f"{format_truncated_list(matching_ids)}. Use an id."
                )
            if len(matching_ids):
                return int(matching_ids[0])
        if str(category).lstrip("-").isdigit() and int(category) in self.ids:
            return int(category)
        raise InputError(
            f"There is no category {category!r}. Available: {format_truncated_list(self.names)}."
        )


def as_categories(spec: Any) -> Categories:
    """Parse COCO-style dicts, names, a mapping from id to either, or one from name to id."""
    if isinstance(spec, Categories):
        return spec
    rows: dict[int, tuple[str, int, str, str]] = {}
    for key, entry in _iter_entries(spec, "categories"):
        if isinstance(entry, str):
            entry = {"name": entry}
        elif not isinstance(entry, Mapping):
            entry = {"id": entry}
        if isinstance(key, str) and "id" in entry and not key.lstrip("-").isdecimal():
            entry = {"name": key, **entry}
        id_ = parse_integer(entry.get("id", key), "A category's id")
        kind = parse_isthing(entry.get("isthing"))
        row = (
            str(entry.get("name") or id_),
            kind,
            str(entry.get("supercategory") or ""),
            parse_color(entry.get("color", "")),
        )
        if rows.setdefault(id_, row)[:2] != row[:2]:
            raise InputError(
                f"Category id {id_} is listed twice, with different name or isthing values."
            )
    return Categories(
        np.array(list(rows), np.int64),
        np.array([row[0] for row in rows.values()], object),
        np.array([row[1] for row in rows.values()], np.int8),
        np.array([row[2] for row in rows.values()], object),
        np.array([row[3] for row in rows.values()], object),
    )


def parse_color(value: Any) -> str:
    """Convert [r, g, b] or "#rrggbb" to "#rrggbb". Others give "", as colors affect no score."""
    if isinstance(value, str):
        return value.lower() if value and re.fullmatch("#[0-9a-fA-F]{6}", value) else ""
    try:
        return "#" + bytes(map(int, value)).hex() if len(value) == 3 else ""
    except TypeError, ValueError:
        return ""


def parse_isthing(isthing: Any) -> int:
    """Convert an `isthing` field to THING, STUFF or UNSTATED."""
    return UNSTATED if isthing is None else int(parse_integer(isthing, "isthing") != 0)


def _iter_entries(spec: Any, option: str) -> Iterable[tuple[Any, Any]]:
    if not isinstance(spec, Iterable):
        raise InputError(f"{option} must be a list, a dict or a preset name, got {spec!r}.")
    return spec.items() if isinstance(spec, Mapping) else enumerate(spec)


OBJECTS = as_categories([{"id": 1, "name": "object", "isthing": True}])
"""The single category of instance maps."""

type CategoryMap = tuple[tuple[int, int], ...]
"""Pairs of (class in the data, category id or TO_VOID)."""


def as_category_map(spec: Any, categories: Categories | None) -> CategoryMap | None:
    """Parse a `category_map=` argument: a dict, a list, or the name of a preset."""
    if spec is None:
        return None
    if isinstance(spec, str):
        validate_choice(
            "A category_map preset", spec, ["position", "name", "id", "cityscapes_train"]
        )
        return tuple(enumerate(_require_categories(categories).ids.tolist()))
    pairs, entries = [], list(_iter_entries(spec, "category_map"))
    names = {target for _, target in entries if isinstance(target, str) and not target.isdecimal()}
    unknown_names = names and names - set(_require_categories(categories).names)
    for index, target in entries:
        if isinstance(target, str):
            if target in unknown_names and len(unknown_names) < len(names):
                continue  # such as DETR's "N/A". It is an error only if it is predicted
            target = _require_categories(categories).resolve(target)
        target = TO_VOID if target is None else parse_integer(target, "A category in category_map")
        pairs.append((parse_integer(index, "A class index in category_map"), target))
    return tuple(pairs)


def _require_categories(categories: Categories | None) -> Categories:
    if categories is None:
        raise InputError("This category_map needs the categories: pass like=truth or categories=.")
    return categories


def map_classes(classes: np.ndarray, category_map: CategoryMap | None) -> np.ndarray:
    """Return the category of each class: an id, TO_VOID or UNMAPPED."""
    if category_map is None:
        return classes
    sources, targets = np.array(category_map, np.int64).reshape(-1, 2).T
    return take_with_default(targets, find_indices(sources, classes), UNMAPPED)


def validate_mapped_classes(classes: np.ndarray, categories: np.ndarray) -> None:
    unmapped = classes[categories == UNMAPPED]
    if len(unmapped):
        raise InputError(
            f"category_map has no entry for class {format_truncated_list(np.unique(unmapped))}, or "
            "one whose name is no category's. "
            "Add it, map it to None to make it void, or pass it as background=.",
            options=["background"],
        )
