"""Upgrading stores of format 1 to the current format on read."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pantk.core.findings import Finding, create_finding
from pantk.core.grid import SPACE, Grid
from pantk.formats.dataset.schema import AXES, EXTENT, SEGMENT_COLUMNS, SIZE_NAMES
from pantk.presets import cityscapes

from .object_encoding import restore_objects

SEGMENT_COUNT = "segment_count"
_ARRAY_KEY_PATTERN = re.compile(r"([^/]+)/(zarr\.json|c(/\d+)*)")
_DIRECTIONS = {
    code: tuple(float(sign * (axis == component)) for component in range(3))
    for axis, codes in enumerate(["LR", "PA", "IS"])
    for sign, code in zip((-1, 1), codes, strict=True)
}


@dataclass(frozen=True)
class Format1Files:
    """Format 1 has no manifest. It stores every chunk except empty ones of the segment table."""

    url: str
    arrays: dict[str, Any]

    def __contains__(self, key: str) -> bool:
        match = _ARRAY_KEY_PATTERN.fullmatch(key)
        return key == "zarr.json" or bool(match and match[1] in self.arrays)

    def is_required(self, key: str) -> bool:
        name = key.partition("/")[0]
        if name == SEGMENT_COLUMNS["stated_area"]:  # exists only if some chunk has an area
            array = self.arrays.get(name, {})
            chunk = array.get("chunk_grid", {}).get("configuration", {}).get("chunk_shape")
            return chunk == array.get("shape") and key in self
        if name == SEGMENT_COLUMNS["iscrowd"]:  # only an empty directory indicates a lost chunk
            directory = os.path.dirname(os.path.join(self.url, key))
            return os.path.isdir(directory) and not os.listdir(directory)
        return key in self


def get_expected_files(store: Any, root: dict[str, Any]) -> Format1Files | None:
    """Return the expected files, or None for a copy made by xarray, which omits empty chunks."""
    arrays = (root.get("consolidated_metadata") or {}).get("metadata", {})
    attrs = root["attributes"]
    if attrs["pantk"]["kind"] == "labels":
        # xarray lists here only the coordinates that `labels` does not list itself.
        size_names = arrays.get("labels", {}).get("attributes", {}).get("coordinates", "").split()
        is_original = (
            bool(set(size_names) & set(attrs.get("coordinates", "").split())) or not size_names
        )
    else:  # at least one of these is all False
        flags = ("truth_conflict", "pred_conflict", "pred_iscrowd")
        is_original = any(store.read(f"{name}/c/0") is not None for name in flags)
    return Format1Files(store.url, arrays) if arrays and is_original else None


def upgrade_dataset(dataset: xr.Dataset) -> xr.Dataset:
    """Convert a label store of any format, opened by xarray, to the readers' Dataset schema."""
    if not {"pantk", "origin"} & dataset.attrs.keys():
        return dataset
    dataset = restore_objects(dataset).drop_vars(SEGMENT_COUNT, errors="ignore")
    dataset.attrs = {k: v for k, v in dataset.attrs.items() if k != "pantk"}
    attrs = dataset.attrs
    if not isinstance(attrs.get("encoding"), dict):
        return dataset
    attrs["encoding"] = _upgrade_encoding(attrs["encoding"])
    origin, grid = attrs.pop("origin", None), attrs.pop("grid", None)
    attrs |= {"lists_candidates": int(origin == "merge"), "single": int(attrs.pop("lone", False))}
    attrs["is_part"] = int(origin == "edited")
    grids: list[Grid | None] = []
    if grid:
        names = sorted(grid, reverse=True) if set(grid) <= set(SIZE_NAMES) else list(grid)
        spacing, units, origin = (
            tuple(grid[name][field] for name in names) for field in ("scale", "unit", "translation")
        )
        grids = [Grid(tuple(names), (SPACE,) * len(names), spacing, units, origin)]
    elif "orientation" in dataset.variables and EXTENT in getattr(dataset.get("k"), "attrs", {}):
        grids = [
            Grid(
                ("i", "j", "k"), (SPACE,) * 3, directions=tuple(_DIRECTIONS[code] for code in codes)
            )
            if len(codes) == 3 and "?" not in codes
            else None
            for codes in np.atleast_1d(dataset["orientation"].values)
        ]
    if grids:
        texts = np.array(
            [json.dumps(image_grid.to_json()) if image_grid else "" for image_grid in grids], object
        )
        image = dataset["image"]
        dataset = dataset.assign_coords({AXES: (image.dims, np.resize(texts, image.shape))})
    return dataset


def _upgrade_encoding(fields: dict[str, Any]) -> dict[str, Any]:
    fields = fields | {name: [fields[name]] for name in ("void", "background") if name in fields}
    if fields["kind"] != "cityscapes":
        return fields
    assert cityscapes.PRESET.encoding is not None
    current = cityscapes.PRESET.encoding.to_json() | {
        "preset": "cityscapes",
        "others_are_void": True,
    }
    if "category_map" in fields:
        del current["things"]
    return {"category_map": cityscapes.PRESET.category_map} | fields | current


def upgrade_result(stored: xr.Dataset, marker: dict[str, Any]) -> tuple[xr.Dataset, dict[str, Any]]:
    if marker["format"] > 1:
        return stored, marker
    for side in ("truth", "pred"):
        stored[f"{side}_score"] = (side, np.full(stored.sizes[side], np.nan))
    stored["categories_colours"] = ("categories", np.full(stored.sizes["categories"], "", object))
    measurements = {}
    if marker["boundary"] is not None:
        columns = dict(
            zip(
                ("truth_band", "pred_band", "both_bands"),
                stored["pairs_bands"].values.T,
                strict=True,
            )
        )
        stored = stored.assign({f"bands_{name}": ("pairs", v) for name, v in columns.items()})
        measurements["bands"] = [{"ratio": marker["boundary"]}, list(columns)]
    findings = [_parse_finding(text).to_json() for text in marker["remarks"]]
    sides = {
        side: {name: value for name, value in metadata.items() if name != "origin"}
        for side, metadata in marker["sides"].items()
    }
    return stored, marker | {"measured": measurements, "findings": findings, "sides": sides}


def _parse_finding(text: str) -> Finding:
    """Format 1 stored only the text. Recognize partly_scored, since `concat` invalidates it."""
    if match := re.fullmatch(
        r"Scored only (\d+) of the truth's (\d+) images.", text.replace(",", "")
    ):
        return create_finding("partly_scored", count=int(match[1]), total=int(match[2]))
    return create_finding("note", text=text)
