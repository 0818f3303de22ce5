"""Nearest-neighbor distances, using a k-d tree. Points are rows of (z, y, x)."""

import numpy as np

from .jit import inlined, kernel

LEAF = 24
START, STOP, CHILD = range(3)


@kernel
def _build_tree(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reorder `points` in place. Return each node's (START, STOP, first CHILD or 0) and box."""
    capacity = len(points) // 4 + 3
    nodes, boxes = np.zeros((capacity, 3), np.int64), np.empty((capacity, 2, 3))
    nodes[0, STOP] = len(points)
    node, count = 0, 1
    while node < count:
        start, stop = nodes[node, START], nodes[node, STOP]
        split_axis, length = 0, 0.0
        for axis in range(3):
            low = high = points[start, axis]
            for point in range(start, stop):
                low, high = min(low, points[point, axis]), max(high, points[point, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            if high - low > length:
                split_axis, length = axis, high - low
        if stop - start > LEAF and count + 2 <= capacity:
            middle, split = boxes[node, 0, split_axis] + length / 2, start
            for point in range(start, stop):
                if points[point, split_axis] < middle:
                    for axis in range(3):
                        swapped = points[point, axis]
                        points[point, axis], points[split, axis] = points[split, axis], swapped
                    split += 1
            if start < split < stop:
                nodes[node, CHILD] = count
                nodes[count, START], nodes[count, STOP] = start, split
                nodes[count + 1, START], nodes[count + 1, STOP] = split, stop
                count += 2
        node += 1
    return nodes[:count], boxes


@inlined
def _measure_box(boxes: np.ndarray, node: int, z: float, y: float, x: float) -> float:
    """Return the squared distance from (z, y, x) to the bounding box of `node`."""
    dz = max(boxes[node, 0, 0] - z, z - boxes[node, 1, 0], 0.0)
    dy = max(boxes[node, 0, 1] - y, y - boxes[node, 1, 1], 0.0)
    dx = max(boxes[node, 0, 2] - x, x - boxes[node, 1, 2], 0.0)
    return dz * dz + dy * dy + dx * dx


@inlined
def _measure_point(points: np.ndarray, point: int, z: float, y: float, x: float) -> float:
    """Return the squared distance from (z, y, x) to `points[point]`."""
    dz, dy, dx = points[point, 0] - z, points[point, 1] - y, points[point, 2] - x
    return dz * dz + dy * dy + dx * dx


@kernel
def compute_nearest_distances(
    points: np.ndarray, queries: np.ndarray, distances: np.ndarray
) -> None:
    """Fill `distances` with each query's distance to the nearest point. Reorders `points`."""
    nodes, boxes = _build_tree(points)
    stack = np.empty(len(nodes) + 1, np.int64)
    nearest = 0
    for query in range(len(queries)):
        z, y, x = queries[query, 0], queries[query, 1], queries[query, 2]
        min_squared = _measure_point(
            points, nearest, z, y, x
        )  # the previous result is usually close
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if _measure_box(boxes, node, z, y, x) >= min_squared:
                continue
            child = nodes[node, CHILD]
            if child:
                right_is_nearer = _measure_box(boxes, child + 1, z, y, x) < _measure_box(
                    boxes, child, z, y, x
                )
                stack[depth] = child + 1 - right_is_nearer
                stack[depth + 1] = child + right_is_nearer
                depth += 2
                continue
            for point in range(nodes[node, START], nodes[node, STOP]):
                squared = _measure_point(points, point, z, y, x)
                if squared < min_squared:
                    min_squared, nearest = squared, point
        distances[query] = np.sqrt(min_squared)
