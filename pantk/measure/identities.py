"""Segment id metadata that the tables store for tracking across frames."""

import numpy as np

from pantk.core.encodings import NO_INSTANCE, Encoding
from pantk.core.findings import Side
from pantk.core.maps import LabelMaps
from pantk.core.runs import VOID
from pantk.core.tables import MeasuredSegments, OverlapTables
from pantk.transforms.channels import DIVISOR, is_ranked

RENUMBERED = "renumbered"
"""An attribute of labels that pantk renumbered per image: PAINTED or REWRITTEN."""

UNRECORDED, PERSISTENT, PAINTED, RANKED, REWRITTEN, SPLIT = range(6)
"""Values of the image column `<side>_ids`: PERSISTENT for the user's ids, else why they are not."""

VOID_INSTANCE = "void_instance"
"""A measured column: the instance number of predicted void, which LSTQ still tracks."""


def compute_id_states(maps: LabelMaps, segments: MeasuredSegments) -> np.ndarray:
    states = np.full(len(maps), PERSISTENT)
    if maps.source.is_painted or maps.merge_rule:
        states[:] = PAINTED
    elif maps.encoding.components:
        states[:] = SPLIT
    elif maps.attrs.get(RENUMBERED):
        states[:] = PAINTED if maps.attrs[RENUMBERED] == PAINTED else REWRITTEN
    elif _get_packing(maps.encoding) == DIVISOR:
        states[segments.image[is_ranked(segments.id)]] = RANKED
    return states


def build_id_columns(
    side: Side, maps: LabelMaps, segments: MeasuredSegments
) -> dict[str, np.ndarray]:
    """Return the id metadata as image columns, which concatenation and selection preserve."""
    encoding = maps.encoding
    return {
        f"{side}_ids": compute_id_states(maps, segments),
        f"{side}_packing": np.full(len(maps), _get_packing(encoding)),
        f"{side}_bare_below": np.full(len(maps), encoding.class_only_below),
        f"{side}_fused": np.full(len(maps), int(encoding.fuses_stuff)),
    }


def _get_packing(encoding: Encoding) -> int:
    """Return the divisor: negative if the instance is the high part, 0 if values have no class."""
    packings = {"packed": encoding.divisor, "mmdet": -encoding.divisor, "semantic": 1}
    return packings.get(encoding.kind, 0)


def _decode_instance_numbers(
    ids: np.ndarray, packing: np.ndarray | int, bare_below: np.ndarray | int
) -> np.ndarray:
    high, low = np.divmod(ids, np.maximum(np.abs(packing), 1))
    is_bare = (ids < bare_below) | (low == DIVISOR - 1)
    return np.where(is_bare, NO_INSTANCE, np.where(np.greater(packing, 0), low, high))


def compute_instance_numbers(tables: OverlapTables, side: Side) -> np.ndarray:
    """Return each segment's id without its class part, or the id itself if it has none."""
    segments = getattr(tables, side)
    encoding_columns = (
        tables.get_image_column(f"{side}_{name}")[segments.image]
        for name in ("packing", "bare_below")
    )
    return _decode_instance_numbers(segments.id, *encoding_columns)


def compute_void_instances(
    encoding: Encoding, values: np.ndarray, segment_indices: np.ndarray
) -> np.ndarray:
    """Return the instance number of each predicted value that is void, and 0 for the others."""
    if not encoding.carries_class:
        return np.zeros(len(values), np.int64)
    void_values = np.where((segment_indices == VOID) & (values > 0), values, 0)
    return np.maximum(
        _decode_instance_numbers(void_values, _get_packing(encoding), encoding.class_only_below), 0
    )
