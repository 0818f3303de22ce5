"""Reads and writes a result's tables and rules as a zarr store."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pantk.core.categories import Categories
from pantk.core.findings import SIDES, Finding
from pantk.core.keys import sum_by, to_image_ids
from pantk.core.stored_keys import StoredKeys, from_stored, to_stored
from pantk.core.tables import MeasuredSegments, MeasurementColumns, OverlapTable, OverlapTables
from pantk.errors import wrap_read_errors

from .native_store import NativeStore, create_store, finalize_store
from .stores import Store
from .upgrade import upgrade_result

_SEGMENT_KEYS = {
    "image": "image",
    "id": "id",
    "category": "category",
    "iscrowd": "iscrowd",
    "stated_area": "stated_area",
    "score": "score",
    "area": "area",
    "conflict": "conflict",
}
_OVERLAP_KEYS = {"image": "image", "truth": "truth", "pred": "pred", "pixels": "pixels"}
_CATEGORY_KEYS = {
    "ids": "ids",
    "names": "names",
    "isthing": "isthing",
    "supercategories": "supercategories",
    "colours": "colors",
}
_TABLE_KEYS = {"truth": "truth", "pred": "pred", "pairs": "pairs", "categories": "categories"}
_TABLE_LAYOUTS: dict[str, tuple[type, StoredKeys]] = {
    "truth": (MeasuredSegments, _SEGMENT_KEYS),
    "pred": (MeasuredSegments, _SEGMENT_KEYS),
    "pairs": (OverlapTable, _OVERLAP_KEYS),
    "categories": (Categories, _CATEGORY_KEYS),
}
"""Each table's class and columns. A column is stored as the array `<table>_<column>`."""


def write_result(
    tables: OverlapTables,
    rules: dict[str, Any],
    scored_category_ids: np.ndarray,
    store: Store,
    overwrite: bool,
    input_locations: Iterable[str],
) -> None:
    variables: dict[str, Any] = {"image_ids": ("image", tables.image_ids)}
    for table_key, table in to_stored(tables, _TABLE_KEYS).items():
        for column_key, values in to_stored(table, _TABLE_LAYOUTS[table_key][1]).items():
            variables[f"{table_key}_{column_key}"] = (table_key, values)
    # Users' names are not always valid in a path, so coordinates are stored by index.
    variables |= {
        f"coord_{index}": ("image", values) for index, values in enumerate(tables.coords.values())
    }
    for index, values in enumerate(tables.categories.coords.values()):
        variables[f"class_coord_{index}"] = ("categories", values)
    variables |= {
        f"tally_{name}": ("image", values) for name, values in tables.image_columns.items()
    }
    for name, measurement in tables.measurements.items():
        variables |= {f"{name}_{k}": ("pairs", column) for k, column in measurement.columns.items()}
    marker = {
        "kind": "result",
        "rules": rules,
        "scored_categories": scored_category_ids.tolist(),
        "coords": list(tables.coords),
        "class_coords": list(tables.categories.coords),
        "tallies": list(tables.image_columns),
        "sides": tables.metadata,
        "measured": {
            k: [measurement.settings, list(measurement.columns)]
            for k, measurement in tables.measurements.items()
        },
        "findings": [finding.to_json() for finding in tables.findings],
    }
    with create_store(store, "result", overwrite, input_locations) as temporary_store:
        finalize_store(temporary_store, xr.Dataset(variables), marker)


def read_result(store: Store) -> tuple[OverlapTables, dict[str, Any], np.ndarray]:
    """Return the tables, the rules, and the ids of the scored categories."""
    native_store = NativeStore.open(store, "result")
    with wrap_read_errors(store):
        stored, marker = upgrade_result(native_store.load_small_variables(), native_store.marker)
        tables_by_key: dict[str, Any] = {
            table: from_stored(cls, {key: stored[f"{table}_{key}"].values for key in keys}, keys)
            for table, (cls, keys) in _TABLE_LAYOUTS.items()
        }
        names = enumerate(marker.get("class_coords", ()))
        class_coords = {name: stored[f"class_coord_{index}"].values for index, name in names}
        tables_by_key["categories"] = replace(tables_by_key["categories"], coords=class_coords)
        tables = OverlapTables(
            image_ids=to_image_ids(stored["image_ids"].values),
            coords={
                name: stored[f"coord_{index}"].values for index, name in enumerate(marker["coords"])
            },
            image_columns={name: stored[f"tally_{name}"].values for name in marker["tallies"]},
            metadata=marker["sides"],
            measurements={
                name: MeasurementColumns(
                    settings, {k: stored[f"{name}_{k}"].values for k in columns}
                )
                for name, (settings, columns) in marker["measured"].items()
            },
            findings=tuple(map(Finding.from_json, marker["findings"])),
            **{_TABLE_KEYS[key]: table for key, table in tables_by_key.items()},
        )
        _check_sums(tables)
        return tables, marker["rules"], np.array(marker["scored_categories"], np.int64)


def _check_sums(tables: OverlapTables) -> None:
    """Validate the areas against the overlaps, since an edited store has no file manifest."""
    for side in SIDES:
        segments, rows = getattr(tables, side), getattr(tables.pairs, side)
        areas = sum_by(np.maximum(rows, -1), tables.pairs.pixels, len(segments) + 1)[:-1]
        images = segments.image[rows[rows >= 0]], tables.pairs.image[rows >= 0]
        if not (np.array_equal(areas, segments.area) and np.array_equal(*images)):
            raise ValueError(
                "its tables do not add up, so some of its data is missing or was modified"
            )
