"""Protocols: the points on which evaluators of panoptic quality differ."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class EvaluationProtocol:
    """The behavior of one evaluator. Code branches on these fields, never on a protocol's name."""

    inclusive_threshold: bool = False
    """An IoU equal to the threshold is a match."""
    optimal_assignment: bool = False
    """Conflicting candidates are resolved for the most matches, rather than by descending IoU."""
    last_crowd_only: bool = False
    """Of a class's crowds in an image, only the last can cause a prediction to be ignored."""
    misses_empty_segments: bool = False
    """A declared truth segment with no pixels is an FN."""
    last_listing_wins: bool = False
    """An id that is declared with two categories takes the last, rather than raising an error."""
    refuses_ambiguity: bool = True
    """Ambiguous data raises an error, rather than being read as panopticapi reads it."""
    min_points: int | None = None
    """An unmatched segment counts only with at least this many non-void pixels or points."""
    deletes_void: bool = False
    """Predicted pixels on void are deleted, and do not count toward ignoring the prediction."""
    averages_all_classes: bool = False
    """A class with nothing to score has 0, and counts in the means."""
    true_classes_only: bool = False
    """Each image is scored separately on the classes in its truth. Other classes are ignored."""
    strata: str | None = None
    """A per-image coordinate. Images are averaged within each of its values, then across them."""
    pools_stuff_iou: bool = False
    """PQ† scores a stuff class by its IoU over all the images together."""
    first_segment_is_crowd: bool = False
    """For STQ, the only crowd is the truth segment that a sequence lists first."""
    windows: tuple[int, ...] = (1, 2, 3, 4)
    """VPQ's default window lengths."""
    tracks_by_lstq: bool = False
    """Tracks are LSTQ's tubes, and not STQ's."""
    lstq_by_label: bool = False
    """LSTQ's tubes are the full labels of things. Scans with few points count on neither side."""
    lstq_averages_all_classes: bool = False
    """LSTQ's mIoU is over all the classes, and predicted void is not an extra class."""
    follows_reference: bool = True
    """On well-formed data, the numbers are panopticapi's."""
    reference: str | None = None
    """The evaluator whose rules these are, if that is not panopticapi."""
    also_reports: tuple[str, ...] = ()
    """The scores that this protocol's papers give beside PQ, SQ and RQ."""

    def is_match(self, iou: np.ndarray, threshold: float) -> np.ndarray:
        return iou >= threshold if self.inclusive_threshold else iou > threshold


_PANOPTICAPI = EvaluationProtocol(
    last_crowd_only=True,
    misses_empty_segments=True,
    last_listing_wins=True,
    refuses_ambiguity=False,
)
_LIDAR = EvaluationProtocol(
    deletes_void=True,
    averages_all_classes=True,
    pools_stuff_iou=True,
    tracks_by_lstq=True,
    follows_reference=False,
)

PROTOCOLS = {
    "default": EvaluationProtocol(),
    "panopticapi": _PANOPTICAPI,
    "pannuke": EvaluationProtocol(
        true_classes_only=True,
        strata="tissue",
        reference="PanNuke-metrics",
        follows_reference=False,
    ),
    "vipseg": replace(
        _PANOPTICAPI,
        first_segment_is_crowd=True,
        windows=(1, 2, 4, 6, 8),
        reference="VIPSeg's scripts",
    ),
    "semantickitti": replace(_LIDAR, min_points=50, reference="semantic-kitti-api"),
    "nuscenes": replace(
        _LIDAR,
        min_points=15,
        lstq_by_label=True,
        lstq_averages_all_classes=True,
        reference="nuscenes-devkit",
    ),
    "stardist": EvaluationProtocol(
        inclusive_threshold=True,
        optimal_assignment=True,
        follows_reference=False,
        reference="stardist",
        also_reports=("precision", "recall", "accuracy"),
    ),
}
