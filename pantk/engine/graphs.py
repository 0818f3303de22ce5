"""All of pantk's assumptions about dask's internals. If they break, no score changes."""

import itertools
import os
import re
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

SOURCE_LAYER = "original-"
"""The prefix of the layer in which `from_array` stores its array."""
SELECTION_LAYERS = ("original-pantk-", "pantk-", "getitem-", "shuffle-", "concatenate-")
MOVING_LAYERS = (*SELECTION_LAYERS, "transpose-", "rechunk-", "astype-")
ELEMENTWISE_LAYER = re.compile(
    r"(original-pantk|pantk|array|astype|where|invert|and_|or_|eq|ne|[lg][te]|add|sub|mul|mod)-"
)
CLIENT_THREAD = "IO loop"


def _get_client_status() -> tuple[Any, bool]:
    distributed = sys.modules.get("distributed")
    try:
        client = distributed and distributed.Client.current()
    except ValueError:
        return None, False
    # A forked child inherits the client, but not the thread that talks to the scheduler.
    return client, any(thread.name == CLIENT_THREAD for thread in threading.enumerate())


def get_active_client() -> Any:
    """Return the current `distributed.Client`, or None if this process cannot submit to one."""
    client, is_reachable = _get_client_status()
    if not (client and is_reachable):
        return None
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return client
    return None  # already running in a task on the cluster


def has_callbacks() -> bool:
    """Return whether a dask callback, such as a progress bar or profiler, is active."""
    callbacks = sys.modules.get("dask.callbacks")
    return bool(callbacks and callbacks.Callback.active)


def get_configured_threads() -> int | None:
    """Return the thread count in dask's configuration, or None."""
    if "dask" not in sys.modules and not any(name.startswith("DASK_") for name in os.environ):
        return None
    import dask.config

    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return dask.config.get("num_workers", None)


def use_reachable_scheduler() -> AbstractContextManager:
    """Return a context in which dask cannot block forever on a parent process's client."""
    client, is_reachable = _get_client_status()
    if not client or is_reachable:
        return nullcontext()
    return sys.modules["dask"].config.set(scheduler="synchronous")


def is_masked(array: Any) -> bool:
    """Return whether the graph of `array` has a `where`."""
    names = getattr(getattr(array, "dask", None), "layers", ())
    return any(name.startswith("where-") for name in names)


def is_masked_or_moved_only(array: Any) -> bool:
    """Return whether the graph only moves labels, or is elementwise with at most one `where`."""
    if not (names := getattr(getattr(array, "dask", None), "layers", ())):
        return False
    where_count = sum(name.startswith("where-") for name in names)
    is_elementwise = where_count <= 1 and all(map(ELEMENTWISE_LAYER.match, names))
    return is_elementwise or all(name.startswith(MOVING_LAYERS) for name in names)


def find_selected_images(array: Any, array_type: type) -> tuple[Any, np.ndarray | None] | None:
    """Return the wrapped `array_type` array and the image indices that `array` selects from it.

    Returns None if the graph does more than select whole images. The indices are None if `array`
    is unmodified.
    """
    try:
        layers = array.dask.layers
        if not all(name.startswith(SELECTION_LAYERS) for name in layers):
            return None
        (name,) = (name for name in layers if name.startswith(SOURCE_LAYER))
        original = getattr(layers[name][name], "value", layers[name][name])
        if not isinstance(original, array_type) or array.shape[1:] != original.shape[1:]:  # type: ignore[attr-defined]
            return None
        if len(layers) == 2 and name == SOURCE_LAYER + array.name:
            return original, None
        image_indices = _trace_selection(array, name, original)
    except Exception:  # the graph has an operation that _SymbolicBlock does not support
        return None
    return None if image_indices is None else (original, image_indices)


@dataclass(frozen=True)
class _SymbolicBlock:
    """A block without pixels, tracking image indices and ranges. It supports only selection."""

    image_indices: np.ndarray
    box: tuple[range, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.image_indices.shape, *map(len, self.box))

    def __getitem__(self, key: Any) -> _SymbolicBlock:
        first, *rest = key if isinstance(key, tuple) else (key,)
        rest += [slice(None)] * (len(self.box) - len(rest))
        image_indices = np.asarray(self.image_indices[first])
        if image_indices.ndim > 1 or not all(isinstance(index, slice) for index in rest):
            raise TypeError(f"key must select whole images, got {key!r}")
        return _SymbolicBlock(
            image_indices,
            tuple(axis_range[index] for axis_range, index in zip(self.box, rest, strict=True)),
        )

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("a symbolic block has no pixels")

    def __array_function__(
        self, function: Any, types: Any, args: Any, kwargs: Any
    ) -> _SymbolicBlock:
        if function is np.take and (*args[2:], kwargs.get("axis"))[0] == 0:
            return self[args[1]]
        is_image_concat = function is np.concatenate and (*args[1:], kwargs.get("axis", 0))[0] == 0
        if is_image_concat and all(block.box == self.box for block in args[0]):
            return _SymbolicBlock(
                np.concatenate([block.image_indices for block in args[0]]), self.box
            )
        return NotImplemented


def _trace_selection(array: Any, name: str, original: Any) -> np.ndarray | None:
    """Run the graph on symbolic blocks. Return the image indices, or None if any pixels moved."""
    from dask.core import get
    from dask.task_spec import DataNode

    symbolic = _SymbolicBlock(np.arange(original.shape[0]), tuple(map(range, original.shape[1:])))

    def run_graph(blocks: list[tuple[int, ...]]) -> Any:
        keys = [(array.name, *block) for block in blocks]
        return get({**array.dask.cull(set(keys)), name: DataNode(name, symbolic)}, keys)

    origin = (0,) * (array.ndim - 1)
    first_blocks = [(image_block, *origin) for image_block in range(array.numblocks[0])]
    traced = dict(zip(first_blocks, run_graph(first_blocks), strict=True))
    edges = [np.cumsum((0, *chunks)).tolist() for chunks in array.chunks[1:]]
    other_blocks = []
    for first in first_blocks:
        extent = original.source.shapes[traced[first].image_indices].max(axis=0, initial=1)
        block_ranges = [range(np.searchsorted(*pair)) for pair in zip(edges, extent, strict=True)]
        other_blocks += [
            (first[0], *block) for block in itertools.product(*block_ranges) if block != origin
        ]
    traced |= dict(zip(other_blocks, run_graph(other_blocks) if other_blocks else [], strict=True))
    for (image_block, *block), result in traced.items():
        box = tuple(
            range(edge[index], edge[index + 1]) for edge, index in zip(edges, block, strict=True)
        )
        if result.box != box or not np.array_equal(
            result.image_indices, traced[image_block, *origin].image_indices
        ):
            return None
    return np.concatenate([traced[first].image_indices for first in first_blocks])
