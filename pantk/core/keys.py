"""Id parsing, and key lookup and grouping in flat tables."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import numpy as np

from pantk.errors import InputError
from pantk.kernels.pairs import factorize_pairs as _factorize_pairs


def factorize_pairs(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each (a, b) row's code, numbered by first appearance, and each code's first row."""
    return _factorize_pairs(
        np.require(a, np.int64, ("C", "W")), np.require(b, np.int64, ("C", "W"))
    )


def find_pairs(
    a: np.ndarray, b: np.ndarray, query_a: np.ndarray, query_b: np.ndarray
) -> np.ndarray:
    """Return the first row of (a, b) that equals each (query_a, query_b) pair, or -1."""
    codes, first_rows = factorize_pairs(np.concatenate([a, query_a]), np.concatenate([b, query_b]))
    rows = first_rows[codes[len(a) :]]
    rows[rows >= len(a)] = -1
    return rows


def find_indices(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the first index in `keys` of each integer in `queries`, or -1."""
    if len(keys) == 0:
        return np.full(len(queries), -1)
    low, high = int(keys.min()), int(keys.max())
    if high - low < len(queries) and low > -(2**62) and high < 2**62:
        positions = np.full(high - low + 3, -1)
        positions[keys[::-1] - (low - 1)] = np.arange(len(keys))[::-1]
        return positions[np.minimum(np.maximum(queries, low - 1), high + 1) - (low - 1)]
    order = np.argsort(keys, kind="stable")
    indices = order[np.minimum(np.searchsorted(keys, queries, sorter=order), len(keys) - 1)]
    return np.where(keys[indices] == queries, indices, -1)


def take_with_default(column: np.ndarray, indices: np.ndarray, default: Any) -> np.ndarray:
    """Return `column[indices]`, with `default` for negative indices."""
    return np.append(column, np.array(default, column.dtype))[np.maximum(indices, -1)]


def sum_by(groups: np.ndarray, values: np.ndarray, group_count: int) -> np.ndarray:
    """Sum `values` in each of `group_count` groups, preserving their dtype."""
    totals = np.zeros(group_count, values.dtype)
    np.add.at(totals, groups, values)
    return totals


def combine_by(
    groups: np.ndarray, first_rows: np.ndarray, values: np.ndarray, reducer: np.ufunc
) -> np.ndarray:
    """Reduce `values` in each group. `first_rows` has the first row of each group."""
    # Reducers without an identity, such as np.minimum, are idempotent, so a value may repeat.
    combined = values[first_rows]
    if reducer.identity is not None:
        combined[:] = reducer.identity
    reducer.at(combined, groups, values)
    return combined


def concat_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + length)` for each start and length."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def compute_offsets(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def parse_integer(value: Any, description: str) -> int:
    """Parse 3, 3.0, "3" or a NumPy or torch scalar. Raise InputError unless it fits int64."""
    if type(value) is int and abs(value) < 2**63:
        return value
    try:
        if float(value) % 1 == 0:
            return int(np.int64(int(float(value) if isinstance(value, str) else value)))
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"{description} must be an integer, got {value!r}.")


def convert_lists_to_tuples(value: Any) -> Any:
    """Recursively convert the lists in a JSON `value` to tuples, to make it hashable."""
    return tuple(map(convert_lists_to_tuples, value)) if isinstance(value, list | tuple) else value


def parse_integers(values: Sequence[Any], description: str) -> np.ndarray:
    try:
        return np.fromiter(values, np.int64, len(values))
    except OverflowError as error:
        raise InputError(f"A {description} is above the limit of 2**63 - 1.") from error


def to_image_ids(ids: Any) -> np.ndarray:
    """Convert `ids` to int64 if all are integers, to times if all are times, else to strings."""
    kind = getattr(getattr(ids, "dtype", None), "kind", None)
    if kind == "i":
        return np.asarray(ids, np.int64).reshape(-1)
    if kind in ("M", "m"):
        # Python's datetime has microsecond resolution; `tolist` converts finer times to integers.
        times = np.asarray(ids).reshape(-1)
        coarse = times.astype(f"{kind}8[us]")
        return coarse if (coarse == times).all() else times.astype(str).astype(object)
    values = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    values = list(values)
    if not (all_int := set(map(type, values)) <= {int}):
        values = [_to_python_id(id_) for id_ in values]
        for kind, python_type in (("M", date), ("m", timedelta)):
            if all(isinstance(id_, python_type) for id_ in values):
                return np.array(values, f"{kind}8[us]")
    if all_int or set(map(type, values)) <= {int}:
        with suppress(OverflowError):
            return np.fromiter(values, np.int64, len(values))
    return np.array([str(id_) for id_ in values], object)


def _to_python_id(id_: Any) -> Any:
    if isinstance(id_, np.datetime64 | np.timedelta64):
        id_ = to_image_ids(id_)
    id_ = id_.item() if hasattr(id_, "item") else id_
    if isinstance(id_, bytes):  # as HDF5 stores text
        return id_.decode(errors="replace")
    return int(id_) if isinstance(id_, float) and id_.is_integer() else id_


def find_images(ids: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index in `ids` of each image id in `queries`, or -1. 1 and "1" are equal."""
    if ids.dtype.kind == queries.dtype.kind == "i":
        return find_indices(ids, queries)
    positions = {str(id_): index for index, id_ in reversed(list(enumerate(ids.tolist())))}
    return np.array([positions.get(str(id_), -1) for id_ in queries.tolist()], np.int64)


def find_duplicate_ids(ids: np.ndarray) -> np.ndarray:
    return np.unique(ids[find_images(ids, ids) != np.arange(len(ids))]) if len(ids) > 1 else ids[:0]


def make_unique_ids(ids: Any) -> np.ndarray:
    """Return `ids`, made unique if any repeats, so that a batch still pairs by position."""
    ids = to_image_ids(ids)
    if not len(find_duplicate_ids(ids)):
        return ids
    return np.array(
        [f"{id_} (number {index} of the batch)" for index, id_ in enumerate(ids)], object
    )
