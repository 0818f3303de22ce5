"""Merges and splits: one segment that covers most of each of several on the other side."""

from itertools import pairwise

import numpy as np

from pantk.core.keys import compute_offsets
from pantk.core.tables import OverlapTables

from .candidates import Candidates
from .evaluation import Evaluation
from .matching import OUTCOMES

KINDS = ("merge", "split")


def find_merged_pairs(tables: OverlapTables, pairs: Candidates) -> np.ndarray:
    """The candidates in which the truth is one of several parts of the prediction."""
    return _find_multipart_pairs(pairs, pairs.pred, tables.truth.area[pairs.truth])


def find_split_pairs(tables: OverlapTables, pairs: Candidates) -> np.ndarray:
    """The candidates in which the prediction is one of several parts of the truth."""
    return _find_multipart_pairs(pairs, pairs.truth, tables.pred.area[pairs.pred])


def _find_multipart_pairs(
    pairs: Candidates, parent_rows: np.ndarray, part_area: np.ndarray
) -> np.ndarray:
    contained = np.flatnonzero(pairs.same_category & (2 * pairs.pixels > part_area))
    return contained[np.bincount(parent_rows[contained])[parent_rows[contained]] > 1]


def build_event_columns(evaluation: Evaluation) -> dict[str, np.ndarray]:
    """One row for each event in a class that is scored, by image, with the merges first."""
    tables, pairs = evaluation.tables, evaluation.candidates
    sides, rows = (tables.truth, tables.pred), (pairs.truth, pairs.pred)
    outcomes, event_tables = (evaluation.matching.truth, evaluation.matching.pred), []
    for kind, find_events, side in zip(
        KINDS, (find_merged_pairs, find_split_pairs), (1, 0), strict=True
    ):
        pair_indices = find_events(tables, pairs)
        pair_indices = pair_indices[
            evaluation.category_indices[side][rows[side][pair_indices]] >= 0
        ]
        parent_of_pair, part_ids = (
            rows[side][pair_indices],
            sides[1 - side].id[rows[1 - side][pair_indices]],
        )
        parent_rows, counts = np.unique(parent_of_pair, return_counts=True)
        sorted_ids, offsets = (
            part_ids[np.lexsort((part_ids, parent_of_pair))].tolist(),
            compute_offsets(counts).tolist(),
        )
        parts = (tuple(sorted_ids[start:stop]) for start, stop in pairwise(offsets))
        event_tables.append(
            {
                "image": sides[side].image[parent_rows],
                "kind": np.full(len(parent_rows), kind, object),
                "category": sides[side].category[parent_rows],
                "name": evaluation.categories.names[evaluation.category_indices[side][parent_rows]],
                "id": sides[side].id[parent_rows],
                "area": sides[side].area[parent_rows],
                "outcome": np.array(OUTCOMES, object)[outcomes[side].outcome[parent_rows]],
                "parts": np.fromiter(parts, object, len(parent_rows)),
                "n_parts": counts,
            }
        )
    columns = {
        name: np.concatenate([table[name] for table in event_tables]) for name in event_tables[0]
    }
    order = np.argsort(columns["image"], kind="stable")
    columns["image"] = tables.image_ids[columns["image"]]
    return {name: column[order] for name, column in columns.items()}
