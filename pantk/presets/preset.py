"""The definition of a public dataset: its classes, encoding and file layout."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pantk.core.categories import TO_VOID, CategoryMap
from pantk.core.encodings import Encoding
from pantk.transforms.channels import LayerRule


@dataclass(frozen=True)
class Layers:
    """The layout of a dataset that stores all images in one array, with channels last."""

    file_name: str
    """The name of the label file, in a directory that also contains other arrays."""
    counts: tuple[int, ...]
    """The allowed channel counts. Only as many channels as the first count are read."""
    rule: LayerRule
    read_coords: Callable[[str, int], dict[str, np.ndarray]] | None = None
    """Reads per-image coordinates from sidecar files, given the label path and its image count."""


@dataclass(frozen=True)
class Preset:
    categories: Sequence[Mapping[str, Any]] = ()
    """The scored classes, as COCO category records. Empty if a config file defines them."""
    encoding: Encoding | None = None
    """How label values are packed. None for a dataset in COCO format, which only needs classes."""
    ignored: Sequence[int] = ()
    """The classes that may occur in the files but are not scored."""
    merged: Mapping[int, int] = field(default_factory=dict)
    """Maps each class id in the files to its category id, if the two differ."""
    decode_colors: Callable[[np.ndarray], np.ndarray] | None = None
    """Converts a PNG's R + 2⁸ G + 2¹⁶ B + 2²⁴ A to the values that `encoding` decodes."""
    channels: int = 0
    """3 or 4 if the files must be RGB or RGBA. Arrays then have that many channels last."""
    from_config: Callable[[Mapping[str, Any]], Preset | None] | None = None
    """Returns the preset that the dataset's config file describes, or None for other mappings."""
    layers: Layers | None = None
    class_directory: str | None = None
    """The directory of the class maps, if they are stored separately from the instance maps."""
    class_and_instance: bool = False
    """Whether arrays may hold class and instance either packed by `encoding` or as two maps."""
    points: bool = False
    """Whether the labels are point clouds rather than images."""
    protocol: str = "default"
    """The default evaluation protocol for the dataset. Never one that reproduces a clear bug."""

    @property
    def category_map(self) -> CategoryMap:
        mapping = self.merged or {entry["id"]: entry["id"] for entry in self.categories}
        return (*mapping.items(), *((class_id, TO_VOID) for class_id in self.ignored))


def parse_classes(table: str, things: Container[int]) -> list[dict[str, Any]]:
    """Parse "id name #rrggbb" entries. A "group:" prefix sets the supercategory from there on."""
    categories, supercategory = [], ""
    for heading, id_, name, color in re.findall(r"(?:([\w-]+): )?(\d+) (.+?) (#\w{6})", table):
        supercategory = heading or supercategory
        entry = {"id": int(id_), "name": name, "supercategory": supercategory, "color": color}
        categories.append(entry | {"isthing": int(id_) in things})
    return categories
