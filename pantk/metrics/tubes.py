"""Code shared by STQ and LSTQ. A tube is the set of pixels of one id in a sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pantk.core.categories import THING, UNSTATED
from pantk.core.findings import SIDES
from pantk.core.keys import factorize_pairs, sum_by, take_with_default
from pantk.core.runs import VOID
from pantk.core.sequences import Sequences, factorize_sequences, has_sequences
from pantk.core.tables import OverlapTables
from pantk.errors import InputError, format_count, format_truncated_list
from pantk.measure.identities import PAINTED, PERSISTENT, RANKED, REWRITTEN, SPLIT, UNRECORDED

from .candidates import compute_iou
from .evaluation import Evaluation
from .metric import Metric, Score
from .semantic import compute_class_iou, compute_pixel_terms, find_labeled_pairs
from .statistics import MetricStatistics
from .terms import ScoreArrays, Sums, Term, average_existing, divide

_UNTRACKABLE_REASONS = {
    UNRECORDED: (
        "were scored by a pantk version that did not record whether ids persist across frames. "
        "Evaluate them again."
    ),
    PAINTED: (
        "were painted from masks, which are renumbered in each frame. Pass label maps whose "
        "values are track ids, with segments= or semantic= for their classes."
    ),
    SPLIT: (
        "were split into connected components, which are renumbered in each frame. If their values "
        "are track ids, open them with components=False."
    ),
    RANKED: (
        "have instance ids from 5 × 10¹¹ up, which are replaced by their rank in each frame. "
        "Pass the classes with segments= instead of semantic=, or use smaller ids."
    ),
    REWRITTEN: (
        "were renumbered in each frame when they were written as COCO. Assign their "
        "sequence and frame first, and then write them again."
    ),
}


def get_tracked_sequences(evaluation: Evaluation) -> Sequences:
    """The sequences. Raises InputError unless each id denotes the same object in every frame."""
    tables = evaluation.tables
    sequences = Sequences.from_coords(tables.coords, tables.image_ids)
    if evaluation.is_excluded is not None or evaluation.rules.protocol_definition.true_classes_only:
        raise InputError(
            "Tracking scores require every segment, but these rules exclude segments per frame. "
            'Use rescore(min_area=None, exclude_border=False, unmatched="count", '
            'protocol="default").'
        )
    for side, side_label in zip(SIDES, ("truth's", "predicted"), strict=True):
        for state in set(np.unique(tables.get_image_column(f"{side}_ids")).tolist()) - {PERSISTENT}:
            raise InputError(
                f"Ids cannot be tracked: the {side_label} labels {_UNTRACKABLE_REASONS[state]}"
            )
        read_variants = sequences.sequence_of_image
        for column in ("packing", "fused"):
            read_variants = factorize_pairs(
                read_variants, tables.get_image_column(f"{side}_{column}")
            )[0]
        if read_variants.max(initial=-1) >= len(sequences):
            raise InputError(
                f"Ids cannot be tracked: the {side_label} frames of one sequence were read with "
                "different options. Open them all with the same encoding and fuse_stuff."
            )
    return sequences


def get_thing_masks(tables: OverlapTables) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the things among the truth segments and among the predicted ones."""
    categories = tables.categories
    is_used = np.isin(categories.ids, np.append(tables.truth.category, tables.pred.category))
    if len(unstated_names := categories.names[is_used & (categories.isthing == UNSTATED)]):
        raise InputError(
            "Only things are tracked, but isthing is missing for "
            f"{format_truncated_list(unstated_names)}. Pass categories= with an isthing for each."
        )
    truth, pred = (categories.get_kinds(side.category) for side in (tables.truth, tables.pred))
    return truth == THING, pred == THING


def factorize_keys(mask: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """A 0-based code for each distinct tuple of `keys` in `mask`, and -1 for the other rows."""
    codes = keys[0][mask]
    for key in keys[1:]:
        codes = factorize_pairs(codes, key[mask])[0]
    indices = np.full(len(mask), -1)
    indices[mask] = codes
    return indices


@dataclass(frozen=True)
class Tubes:
    """The tubes of both sides, as one metric defines them."""

    evaluation: Evaluation
    sequences: Sequences
    truth: np.ndarray
    """For each truth segment, its tube or -1."""
    pred: np.ndarray
    """For each row of the overlap table, its predicted tube or -1."""
    is_counted: np.ndarray
    """For each such row, whether its pixels count in that tube's size."""

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The index of the first segment of each truth tube."""
        rows = np.flatnonzero(self.truth >= 0)
        return rows[np.unique(self.truth[rows], return_index=True)[1]]

    @cached_property
    def sizes(self) -> np.ndarray:
        return sum_by(self.truth, self.evaluation.tables.truth.area, len(self.first_rows) + 1)[:-1]

    @cached_property
    def is_track(self) -> np.ndarray:
        """Which truth tubes are of things."""
        tables = self.evaluation.tables
        return tables.categories.get_kinds(tables.truth.category[self.first_rows]) == THING

    @cached_property
    def association(self) -> np.ndarray:
        """For each truth tube g, Σ |p ∩ g| × IoU(p, g) / |g| over the predicted tubes p."""
        pairs = self.evaluation.tables.pairs
        pred_sizes = sum_by(
            self.pred, pairs.pixels * self.is_counted, self.pred.max(initial=-1) + 2
        )
        truth = take_with_default(self.truth, pairs.truth, -1)
        rows = np.flatnonzero((truth >= 0) & (self.pred >= 0) & (pred_sizes[self.pred] > 0))
        link_indices, first_indices = factorize_pairs(truth[rows], self.pred[rows])
        intersection = sum_by(link_indices, pairs.pixels[rows], len(first_indices))
        truth_tubes, pred_tubes = truth[rows[first_indices]], self.pred[rows[first_indices]]
        weighted_iou = intersection * compute_iou(
            intersection, self.sizes[truth_tubes], pred_sizes[pred_tubes]
        )
        return sum_by(truth_tubes, weighted_iou, len(self.first_rows)) / self.sizes


def compute_tube_terms(tubes: Tubes) -> dict[str, Term]:
    """Pixel counts by class, of which the last is predicted void; and the tracks' association."""
    evaluation, class_count = tubes.evaluation, len(tubes.evaluation.categories)
    pairs = evaluation.tables.pairs
    rows, truth, pred = find_labeled_pairs(evaluation)
    if evaluation.has_all_categories:
        pred = np.where((pairs.pred[rows] == VOID) & (truth >= 0), class_count, pred)
    image_indices, classes = evaluation.tables.truth.image, evaluation.category_indices[0]
    tracks = Term(
        image_indices[tubes.first_rows], tubes.is_track, classes[tubes.first_rows], class_count
    )
    return compute_pixel_terms(
        pairs.image[rows], truth, pred, pairs.pixels[rows], class_count + 1
    ) | {"tracks": tracks, "association": tracks.with_values(tubes.association)}


def compute_tube_scores(
    sums: Sums, keys: Sequence[str], *, without_tracks: float, all_classes: bool = False
) -> ScoreArrays:
    """The geometric mean of association and mIoU, and those two, under the three `keys`.

    Void that is predicted on labeled pixels is an extra class, with an IoU of 0. With
    `all_classes` it is not, and the classes that occur nowhere score 0.
    """
    track_count = sums["tracks"].sum(axis=0, keepdims=True)
    association = divide(sums["association"].sum(axis=0, keepdims=True), track_count)
    association[track_count == 0] = without_tracks
    iou = compute_class_iou(sums)
    if all_classes:
        iou = np.nan_to_num(iou[:-1])
    miou = average_existing(iou)[None]
    return dict(zip(keys, (np.sqrt(association * miou), association, miou), strict=True)) | {
        f"class_{keys[1]}": divide(sums["association"], sums["tracks"]),
        f"class_{keys[2]}": iou[: len(sums["tracks"])],
    }


def is_video(evaluation: Evaluation) -> bool:
    return (
        has_sequences(evaluation.tables.coords)
        and not evaluation.rules.protocol_definition.tracks_by_lstq
    )


def is_lidar_sequence(evaluation: Evaluation) -> bool:
    return (
        has_sequences(evaluation.tables.coords)
        and evaluation.rules.protocol_definition.tracks_by_lstq
    )


def create_tube_metric(
    scores: Sequence[Score],
    find_tubes: Callable[[Evaluation], Tubes],
    compute_scores: Callable[[Evaluation, Sums], ScoreArrays],
    applies: Callable[[Evaluation], bool],
    min_units: int,
) -> Metric:
    def describe_scope(evaluation: Evaluation) -> str:
        sequence_count = len(factorize_sequences(evaluation.tables.coords)[0])
        tracks = MetricStatistics.from_evaluation(metric, evaluation).terms["tracks"]
        track_text = format_count(int(tracks.values.sum()), "track")
        return f"over {format_count(sequence_count, 'sequence')} with {track_text}"

    metric = Metric(
        [replace(score, has_groups=False, min_units=min_units) for score in scores],
        lambda evaluation: compute_tube_terms(find_tubes(evaluation)),
        compute_scores,
        unit="sequence",
        requirements="sequences, with ids that last from frame to frame",
        applies=applies,
        get_default_keys=lambda e: [score.key for score in scores] if applies(e) else [],
        is_primary=applies,
        describe_scope=describe_scope,
    )
    return metric
