"""Each truth track's association, and its predicted id in each frame."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pantk.core.keys import (
    factorize_pairs,
    find_images,
    find_pairs,
    sum_by,
    take_with_default,
    to_image_ids,
)
from pantk.core.runs import VOID
from pantk.errors import InputError, format_truncated_list, is_integer
from pantk.measure.identities import compute_instance_numbers
from pantk.metrics.candidates import compute_iou
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.lstq import build_lstq_tubes
from pantk.metrics.stq import build_stq_tubes
from pantk.metrics.tubes import factorize_keys

from .selection import find_category


class Tracks:
    """The things among the tubes of STQ, or of LSTQ under a LiDAR protocol."""

    def __init__(self, evaluation: Evaluation) -> None:
        build_tubes = (
            build_lstq_tubes
            if evaluation.rules.protocol_definition.tracks_by_lstq
            else build_stq_tubes
        )
        self.tubes = build_tubes(evaluation)

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """A row for each track in each of its frames, with the predicted tube of highest IoU."""
        tubes, evaluation = self.tubes, self.tubes.evaluation
        truth, pred, pairs = (
            evaluation.tables.truth,
            evaluation.tables.pred,
            evaluation.tables.pairs,
        )
        rows = np.flatnonzero(take_with_default(tubes.is_track, tubes.truth, False))
        steps = tubes.sequences.steps
        rows = rows[np.lexsort((steps[truth.image[rows]], tubes.truth[rows]))]
        appearances, first_indices = factorize_pairs(tubes.truth[rows], truth.image[rows])
        area = sum_by(appearances, truth.area[rows], len(first_indices))
        track, image = tubes.truth[rows[first_indices]], truth.image[rows[first_indices]]

        # IoUs are as in PQ, so every PQ match also matches here, but the class is ignored.
        is_labeled = (tubes.pred >= 0) & (pairs.pred >= 0)
        pred_instances = factorize_keys(is_labeled, tubes.pred, pairs.image)
        pred_area = sum_by(pred_instances, pairs.pixels * (pairs.truth != VOID), len(pairs) + 1)
        appearance = find_pairs(
            track, image, take_with_default(tubes.truth, pairs.truth, -1), pairs.image
        )
        overlap_rows = np.flatnonzero(is_labeled & (appearance >= 0))
        link_indices, first_link_indices = factorize_pairs(
            appearance[overlap_rows], pred_instances[overlap_rows]
        )
        intersection, overlap_rows = (
            sum_by(link_indices, pairs.pixels[overlap_rows], len(first_link_indices)),
            overlap_rows[first_link_indices],
        )
        iou = compute_iou(
            intersection, area[appearance[overlap_rows]], pred_area[pred_instances[overlap_rows]]
        )
        order = np.lexsort((pred.id[pairs.pred[overlap_rows]], -iou, appearance[overlap_rows]))
        order = order[np.diff(appearance[overlap_rows[order]], prepend=-1) > 0]
        best_rows, best_iou = np.full(len(track), -1), np.zeros(len(track))
        best_rows[appearance[overlap_rows[order]]], best_iou[appearance[overlap_rows[order]]] = (
            overlap_rows[order],
            iou[order],
        )

        tube, segment = (
            take_with_default(tubes.pred, best_rows, -1),
            take_with_default(pairs.pred, best_rows, -1),
        )
        is_matched = evaluation.rules.protocol_definition.is_match(
            best_iou, evaluation.rules.threshold
        )
        matched_rows, is_switch = np.flatnonzero(is_matched), np.zeros(len(track), bool)
        is_switch[matched_rows[1:]] = (np.diff(track[matched_rows]) == 0) & (
            np.diff(tube[matched_rows]) != 0
        )
        return pd.DataFrame(
            {
                "track": track,
                "image": image,
                "step": steps[image]
                - tubes.sequences.bounds[tubes.sequences.sequence_of_image[image]],
                "tube": tube,
                "pred_id": take_with_default(
                    compute_instance_numbers(evaluation.tables, "pred"), segment, -1
                ),
                "pred_category": take_with_default(pred.category, segment, -1),
                "matched": is_matched,
                "switch": is_switch,
            }
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per track, indexed by its tube."""
        tubes, coverage, evaluation = self.tubes, self.coverage, self.tubes.evaluation
        tracks, starts, lengths = np.unique(
            coverage["track"], return_index=True, return_counts=True
        )
        track_of_row, segments = (
            np.repeat(np.arange(len(tracks)), lengths),
            tubes.first_rows[tracks],
        )
        image, is_switch = coverage["image"].to_numpy(), coverage["switch"].to_numpy()
        assert tubes.sequences.frames is not None
        frame, is_matched = tubes.sequences.frames[image], coverage["matched"].to_numpy()

        def group_by_track(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
            ends = np.cumsum(np.bincount(track_of_row[mask], minlength=len(tracks))).tolist()
            items = pd.Index(values[mask]).tolist()
            spans = zip([0, *ends], ends, strict=False)
            return np.fromiter((items[start:end] for start, end in spans), object, len(tracks))

        is_new_id = is_switch.copy()
        is_new_id[np.flatnonzero(is_matched)[np.diff(track_of_row[is_matched], prepend=-1) > 0]] = (
            True
        )
        sequence = tubes.sequences.sequence_of_image[image[starts]]
        ids, category = (
            compute_instance_numbers(evaluation.tables, "truth"),
            evaluation.tables.truth.category,
        )
        table = pd.DataFrame(
            {
                "sequence": tubes.sequences.names[sequence],
                "category": category[segments],
                "name": evaluation.categories.names[evaluation.category_indices[0][segments]],
                "id": ids[segments],
                "first_frame": frame[starts],
                "last_frame": frame[starts + lengths - 1],
                "length": lengths,
                "area": tubes.sizes[tracks],
                "association": tubes.association[tracks],
                "matched": np.bincount(track_of_row[is_matched], minlength=len(tracks)),
                "switches": np.bincount(track_of_row[is_switch], minlength=len(tracks)),
                "switch_frames": group_by_track(frame, is_switch),
                "pred_ids": group_by_track(coverage["pred_id"].to_numpy(), is_new_id),
            },
            tracks,
        )
        table.attrs = {
            "threshold": evaluation.rules.threshold,
            "protocol": evaluation.rules.protocol,
        }
        truth_ids = evaluation.tables.truth.id[segments]
        return table.iloc[np.lexsort((truth_ids, ids[segments], category[segments], sequence))]


def build_tracks_table(evaluation: Evaluation) -> pd.DataFrame:
    return Tracks(evaluation).table.reset_index(drop=True)


def build_timeline(
    evaluation: Evaluation, sequence: Any, category: int | str | None, worst: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One sequence's tracks in order of first appearance, and their rows of `Tracks.coverage`.

    The default `sequence` has the largest association loss. The first table's `attrs` have its
    name, its frames, and the number of tracks before `worst` is applied.
    """
    if worst is not None and not (is_integer(worst) and worst > 0):
        raise InputError(f"worst must be an integer >= 1, or None for all tracks, got {worst!r}.")
    track_tables = Tracks(evaluation)
    table, sequences = track_tables.table, track_tables.tubes.sequences
    if category is not None:
        table = table[table["category"] == find_category(evaluation, category)[0]]
    if sequence is None:
        association_loss = (1 - table["association"]).groupby(table["sequence"], sort=False).sum()
        sequence = association_loss.idxmax() if len(association_loss) else sequences.names[0]
    (sequence_index, *extra_indices) = find_images(
        to_image_ids(sequences.names), to_image_ids(sequence)
    )
    if sequence_index < 0 or extra_indices:
        valid_names = format_truncated_list(map(repr, sequences.names.tolist()))
        raise InputError(f"sequence must be one of {valid_names}, got {sequence!r}.")
    table = table[table["sequence"] == sequences.names[sequence_index]]
    shown = table.sort_values("association", kind="stable")[:worst]
    coverage = track_tables.coverage[track_tables.coverage["track"].isin(shown.index)]
    spans = coverage.groupby("track")["step"].agg(["min", "max"])
    spans = spans.loc[table.index.intersection(shown.index)]
    shown = shown.loc[spans.sort_values(["min", "max"], kind="stable").index]

    # The name of a predicted class is shown only where it differs from the truth's.
    categories = evaluation.tables.categories
    names = take_with_default(
        categories.names, categories.find_indices(coverage["pred_category"].to_numpy()), ""
    )
    is_wrong_class = (
        coverage["pred_category"].to_numpy() != shown["category"].loc[coverage["track"]].to_numpy()
    )
    assert sequences.frames is not None
    frames = sequences.frames[np.argsort(sequences.steps)][
        slice(*sequences.bounds[sequence_index : sequence_index + 2])
    ]
    shown.attrs = {
        "sequence": str(sequences.names[sequence_index]),
        "frames": tuple(map(str, pd.Index(frames))),
        "tracks": len(table),
    }
    return shown, coverage.assign(wrong_class=np.where(is_wrong_class, names, ""))
