"""`components=`: splits segments, records their original labels, and detects unsplit masks."""

from collections.abc import Mapping, Sequence

import numpy as np

from pantk.core.findings import SIDES, Finding, Side, report_images
from pantk.core.keys import find_pairs, take_with_default
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable
from pantk.core.tables import MeasuredSegments, MeasurementColumns, OverlapTable, OverlapTables
from pantk.engine import tiles
from pantk.engine.reduce import Execution
from pantk.engine.tiles import plan_batches

MAX_PROBED_TILES = 4
RECORDS = {side: f"{side}_pieces" for side in SIDES}
"""The keys in `OverlapTables.measurements` that hold each side's labels from before splitting."""


def split_sides(sides: Sequence[LabelMaps], execution: Execution) -> list[LabelMaps]:
    """Split things into connected components where `components=True`. Takes one side or two."""
    needs_split = [bool(maps.encoding.components) and maps.components is None for maps in sides]
    if not any(needs_split):
        return list(sides)
    from .components import split_components

    # Scoring will read the same tiles. Images with few tiles are read whole, to avoid linking.
    is_large = sides[0].source.shapes.prod(axis=1).max() > MAX_PROBED_TILES * tiles.TILE_PIXELS
    batches = plan_batches([maps.source for maps in sides], split=is_large)
    names: Sequence[Side | None] = SIDES if len(sides) == 2 else [None]
    return [
        split_components(maps, batches, execution, side) if should_split else maps
        for maps, side, should_split in zip(sides, names, needs_split, strict=True)
    ]


def get_original_labels(maps: LabelMaps, images: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the value that each of `ids`, in its image of `images`, had before splitting."""
    if maps.components is None:
        return ids
    rows = find_pairs(maps.components.image, maps.components.id, images, ids)
    return np.where(rows < 0, ids, take_with_default(maps.components.label, rows, 0))


def build_split_record(
    maps: LabelMaps, side: Side, segments: MeasuredSegments, pairs: OverlapTable
) -> dict[str, MeasurementColumns]:
    """Build the measurement that stores the original label of each component."""
    if maps.components is None:
        return {}
    column = take_with_default(
        get_original_labels(maps, segments.image, segments.id), getattr(pairs, side), -1
    )
    return {RECORDS[side]: MeasurementColumns({}, {f"{side}_label": column})}


def read_original_labels(tables: OverlapTables, side: Side) -> np.ndarray:
    """Return each segment's id before splitting, from the tables' split record."""
    labels, rows = getattr(tables, side).id, getattr(tables.pairs, side)
    if (record := tables.measurements.get(RECORDS[side])) is not None:
        labels = labels.copy()
        labels[rows[rows >= 0]] = record.columns[f"{side}_label"][rows >= 0]
    return labels


def count_disconnected_components(
    maps: LabelMaps, segments: MeasuredSegments, execution: Execution, side: Side
) -> dict[str, np.ndarray]:
    """Return an image column of component counts, if there is one foreground value.

    The count is 0 for an image in which it forms one connected component.
    """
    encoding = maps.encoding
    is_instance_map = encoding.kind == "instances" and encoding.preset is None
    if not (is_instance_map and encoding.components is None and _is_binary(segments)):
        return {}
    image_indices = segments.image[segments.area != maps.source.shapes.prod(axis=1)[segments.image]]
    if not len(image_indices):  # an empty or constant image has at most one component
        return {}
    from .components import find_readable_components

    image_indices, value_counts = np.unique(image_indices, return_counts=True)
    candidates = maps.select(image_indices)
    components = find_readable_components(
        candidates, plan_batches([candidates.source]), execution, side
    )
    component_counts = np.bincount(components.image, minlength=len(image_indices))
    column = np.zeros(len(maps), np.int64)
    column[image_indices] = np.where(component_counts > value_counts, component_counts, 0)
    return {"loose_pieces": column}


def check_unsplit_masks(
    image_ids: np.ndarray,
    segments: SegmentTable,
    image_columns: Mapping[str, np.ndarray],
    side: Side,
) -> list[Finding]:
    """Report binary masks with several components, which may be one object or many."""
    component_counts = image_columns.get(f"{side}_loose_pieces")
    if component_counts is None or not _is_binary(segments):
        return []
    details = {"values": segments.id[:1], "most": component_counts.max()}
    return report_images(
        "binary_masks", side, image_ids, np.flatnonzero(component_counts), **details
    )


def _is_binary(segments: SegmentTable) -> bool:
    return bool(len(segments) and (segments.id == segments.id[0]).all())
