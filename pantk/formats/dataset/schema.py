"""The names of a Dataset's variables and attributes, and helpers for its JSON attributes."""

import json
import zlib
from typing import Any

SIZE_NAMES = {"z": "depth", "y": "height", "x": "width"}
SEGMENT_COLUMNS = {
    "id": "segment_id",
    "category": "segment_category",
    "iscrowd": "segment_iscrowd",
    "stated_area": "segment_area",
    "score": "segment_score",
}
"""Each column of a segment table, and its coordinate over (image, slot)."""
NO_SEGMENT = -1
CATEGORY_COLUMNS = {
    "ids": "category",
    "names": "name",
    "isthing": "isthing",
    "supercategories": "supercategory",
    "colors": "color",
}
ENCODING_CHECKSUM = "encoding_checksum"
"""For each image, a checksum of the `encoding` attribute. `concat` keeps only the first part's
attributes, and this shows whether they apply to the others."""
AXES = "axes"
"""For each image, its spacing and origin as JSON, if its file gives them."""
RESERVED_ATTRS = ("encoding", "merge_rule", "lists_candidates", "is_part", "single", "stored_dims")
AUTOMATIC = "automatic"
"""An attribute of `image` while its ids are only indices. Assigning ids drops the attribute."""
EXTENT, SIZE = "extent", "size"
"""Attributes of a coordinate that holds pixel indices: its original length, and the name of the
coordinate with each image's size along it."""


def get_size_name(dim: object) -> str:
    return SIZE_NAMES.get(str(dim), f"{dim}_size")


def parse_json_attribute(attribute: Any) -> dict[str, Any] | None:
    """Return the dict that `attribute` holds, or None."""
    try:
        fields = json.loads(attribute) if isinstance(attribute, str) else attribute
    except ValueError:
        return None
    return fields if isinstance(fields, dict) else None


def compute_checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode()) >> 1  # netCDF 3 has only int32
