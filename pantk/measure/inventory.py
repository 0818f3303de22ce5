"""Counts and validates segments while a writer writes their pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pantk.core.findings import Finding, raise_for_errors, report_each_image
from pantk.core.maps import LabelMaps
from pantk.core.runs import Runs
from pantk.core.source import TileReader
from pantk.core.tables import MeasuredSegments
from pantk.engine.reduce import Execution
from pantk.engine.tiles import Batch
from pantk.errors import InputError
from pantk.validation.assumptions import MASK_ORDER, find_violations
from pantk.validation.checks import Evidence
from pantk.validation.labels import check_duplicate_images, report_unreadable_images

from .counting import PIXELS, PixelCounts, count_batch
from .evidence import add_prefix, gather_value_columns, probe_side
from .splitting import check_unsplit_masks, get_original_labels
from .tabulate import SegmentLookup, count_covered_objects, find_segments


@dataclass(frozen=True)
class _ObservedTileReader:
    reader: TileReader
    observer: Callable[[int, Runs], None]

    def read_runs(self, tile: int) -> Runs:
        runs = self.reader.read_runs(tile)
        self.observer(tile, runs)
        return runs


def count_and_observe(
    batch: Batch, reader: TileReader, write: Callable[[int, Runs], None]
) -> PixelCounts:
    """Count a batch's pixels as scoring does, and pass each tile's runs to `write`."""
    return count_batch(batch, None, PIXELS, _ObservedTileReader(reader, write))


def validate_writable(maps: LabelMaps) -> None:
    if len(maps) == 0:
        raise InputError("There are no images to write.")
    raise_for_errors(check_duplicate_images(maps.image_ids, None))


def validate_written_segments(
    maps: LabelMaps, counts: PixelCounts, is_truth: bool
) -> SegmentLookup:
    """Return the written segments. Raise if an image is unreadable or lacks a listed segment."""
    raise_for_errors(report_unreadable_images(maps.image_ids, counts.errors))
    lookup = find_segments(maps, counts)
    if not is_truth:
        raise_for_errors(
            report_each_image("absent_id_to_write", None, maps.image_ids, *lookup.absent)
        )
    return lookup


def validate_assumptions_before_writing(
    maps: LabelMaps, counts: PixelCounts, segments: MeasuredSegments, execution: Execution
) -> list[Finding]:
    """Check the assumptions that a list of segments would hide, and look for binary masks."""
    columns = gather_value_columns(maps, counts.columns["image"], counts.columns["truth"])
    columns |= probe_side(maps, segments, execution, "truth")
    if MASK_ORDER.is_assumed_by(maps.encoding):
        columns["covered"] = count_covered_objects(maps, counts, segments)
    ids, labels = (
        maps.image_ids,
        replace(segments, id=get_original_labels(maps, segments.image, segments.id)),
    )
    evidence = Evidence(None, ids, labels, maps.categories, maps.encoding.assumptions, columns)
    return find_violations(evidence) + [
        replace(finding, side=None)
        for finding in check_unsplit_masks(ids, segments, add_prefix("truth", columns), "truth")
    ]
