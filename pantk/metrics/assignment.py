"""The one-to-one assignment with the most matches, and then the highest IoU sum."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

DENSE_CELLS = 1 << 20


def solve_assignment(truth: np.ndarray, pred: np.ndarray, iou: np.ndarray) -> np.ndarray:
    """The indices of the matched pairs. Each connected component is solved separately."""
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (truth, pred))
    node_count = rows.max() + columns.max() + 2
    graph = sparse.coo_array(
        (iou, (rows, columns + rows.max() + 1)), shape=(node_count, node_count)
    )
    group_count, group_of_node = connected_components(graph, directed=False)
    groups = group_of_node[rows]
    rows, heights = _renumber_within_groups(groups, rows, group_count)
    columns, widths = _renumber_within_groups(groups, columns, group_count)

    order = np.lexsort((-iou, groups))
    bounds = np.searchsorted(groups[order], np.arange(group_count + 1))
    # A group with one truth or one prediction has one match: the pair with the highest IoU.
    is_trivial = np.minimum(heights, widths) == 1
    selected = [order[bounds[:-1][is_trivial]]]
    for group in np.flatnonzero(~is_trivial):
        pairs = order[bounds[group] : bounds[group + 1]]
        shape = (heights[group], widths[group])
        selected.append(pairs[_solve_group(rows[pairs], columns[pairs], iou[pairs], shape)])
    return np.concatenate(selected)


def _renumber_within_groups(
    groups: np.ndarray, members: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's 0-based index within its group, and the size of each group."""
    keys, indices = np.unique(groups.astype(np.int64) * len(members) + members, return_inverse=True)
    sizes = np.bincount(keys // len(members), minlength=group_count)
    return indices - (np.cumsum(sizes) - sizes)[groups], sizes


def _solve_group(
    rows: np.ndarray, columns: np.ndarray, iou: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    gain = min(shape) + iou  # one more match outweighs any sum of IoUs
    partner = np.full(shape[0], -1)
    if shape[0] * shape[1] <= DENSE_CELLS:
        gains = np.zeros(shape)
        gains[rows, columns] = gain
        assignment = linear_sum_assignment(gains, maximize=True)
    else:
        pair_gains = sparse.coo_array(
            (gain + 1, (rows.astype("i4"), columns.astype("i4"))), shape=shape
        )
        unmatched = sparse.eye_array(shape[0])  # a dummy column lets any row stay unmatched
        assignment = min_weight_full_bipartite_matching(
            sparse.hstack([pair_gains, unmatched], format="csr"), maximize=True
        )
    partner[assignment[0]] = assignment[1]
    return partner[rows] == columns
