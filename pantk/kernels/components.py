"""Connected components by union-find, numbered in the order of their first nodes."""

import numpy as np
from numpy import uint64 as u

from .jit import inlined, kernel


@inlined
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[u(node)] != node:
        parents[u(node)] = parents[u(parents[u(node)])]
        node = parents[u(node)]
    return node


@inlined
def _merge_sets(parents: np.ndarray, a: int, b: int) -> None:
    a_root, b_root = _find_root(parents, a), _find_root(parents, b)
    parents[u(max(a_root, b_root))] = min(a_root, b_root)


@kernel
def label_sets(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite `parents` with component indices. Return it and each component's first node."""
    first_nodes = np.empty(len(parents), np.int64)
    count = 0
    for node in range(len(parents)):  # parents precede their children, so they are already labeled
        if parents[node] == node:
            first_nodes[count], parents[node] = node, count
            count += 1
        else:
            parents[node] = parents[u(parents[node])]
    return parents, first_nodes[:count]


@kernel
def merge_linked_nodes(parents: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """Merge the sets of each `a[i]` and `b[i]`. Initialize `parents` with `arange`."""
    for link in range(len(a)):
        _merge_sets(parents, a[link], b[link])


@kernel
def group_touching(
    starts: np.ndarray,
    stops: np.ndarray,
    values: np.ndarray,
    faces: np.ndarray,
    last_axis: int,
    neighbor_lines: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each span's component index and each component's first span.

    Spans must be in ascending order, and are connected if they are adjacent and have equal values.
    `neighbor_lines` has a row for each preceding adjacent line: its flat offset, the face flags at
    which it does not exist, and 1 if pixels offset by one along the line are adjacent too.
    """
    parents = np.arange(len(starts))
    for row in range(len(neighbor_lines)):
        step = neighbor_lines[row, 0]
        boundary_faces = neighbor_lines[row, 1]
        diagonal = neighbor_lines[row, 2]
        first = 0
        for span in range(len(starts)):
            if faces[span] & boundary_faces:
                continue
            interior = ~faces[span] >> 2 * last_axis
            low = starts[span] + step - (diagonal & interior)
            high = stops[span] + step + (diagonal & interior >> 1)
            while stops[u(first)] <= low:
                first += 1
            neighbor = first
            while neighbor < span and starts[u(neighbor)] < high:
                if parents[u(neighbor)] != parents[span] and values[u(neighbor)] == values[span]:
                    _merge_sets(parents, neighbor, span)
                neighbor += 1
    return label_sets(parents)
