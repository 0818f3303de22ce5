"""The reduction: one task per batch of tiles, and a tree that combines their results.

It runs on dask if there is a dask array, a cluster or an active dask callback. Otherwise it runs on
a thread pool, so that a command does not need to import dask.
"""

import os
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pantk.core.runs import Runs
from pantk.core.source import DerivedSource, PixelSource, TileReader
from pantk.errors import InputError, is_integer, propagate_interrupts

from .blocks import BlockSource, build_block_tasks
from .graphs import get_active_client, get_configured_threads, has_callbacks
from .progress import Progress
from .tiles import Batch

FAN_IN = 16
TINY_PIXELS = 100 * 100
LOCAL_PIXELS = 1 << 27
"""Up to this pixel count, scoring in-memory arrays is faster than sending them to a cluster."""


@dataclass(frozen=True)
class Execution:
    workers: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not (is_integer(self.workers) and self.workers > 0):
            raise InputError(f"workers must be an integer >= 1, got {self.workers!r}.")


@propagate_interrupts()
def reduce_batches[T](
    sources: Sequence[PixelSource],
    batches: Sequence[Batch],
    jobs: Sequence[Callable[..., T]],
    combine: Callable[..., T],
    execution: Execution,
    label: str,
    *,
    bulky: bool = False,
) -> T:
    """Call each batch's job with one tile reader per source, and combine the results.

    `combine` takes any number of consecutive results, including its own. Set `large_results` if
    results shrink when combined: they are then combined in pairs, and few are held in memory.
    """
    token = uuid.uuid4().hex  # files may have changed, so no result may be reused
    graph: dict[Any, Any] = {}
    readers = [
        _plan_readers(source, batches, graph, f"cut-{index}-{token}")
        for index, source in enumerate(sources)
    ]
    pixel_counts = sources[0].shapes.prod(axis=1)
    client = get_active_client()
    if client and not graph and pixel_counts.sum() <= LOCAL_PIXELS:
        client = client if any(source.get_locations() for source in sources) else None
    is_lazy = any(callable(source_readers[0]) for source_readers in readers)
    if len(batches) == 1 and not (is_lazy or client or execution.progress):
        return combine(jobs[0](*(source_readers[0] for source_readers in readers)))

    # After freeing a block this large, glibc reuses smaller blocks instead of mapping new pages
    # for every image's runs. On noisy labels this saves a quarter of the time.
    np.empty(30 << 20, np.uint8)
    # On tiny images nearly all time is spent in Python, so threads only contend for the GIL.
    is_tiny = pixel_counts.all() and pixel_counts.mean() < TINY_PIXELS
    workers = execution.workers or (
        1 if is_tiny else get_configured_threads() or _count_available_cores()
    )
    fan_in = 2 if bulky else FAN_IN
    with closing(Progress(label, len(batches), execution.progress)) as progress:
        if not (is_lazy or client or has_callbacks()):
            calls = [
                partial(job, *job_readers) for job, *job_readers in zip(jobs, *readers, strict=True)
            ]
            with closing(
                _run_on_threads(calls, workers, workers + 1 if bulky else len(calls))
            ) as results:
                return _combine_results(results, combine, progress, fan_in)
        root, leaves = _add_reduction_tree(
            graph, f"{label.lower()}-{token}", jobs, readers, combine, fan_in
        )
        if client:
            return _run_on_cluster(client, graph, root, leaves, progress)
        return _run_on_dask_threads(graph, root, set(leaves), progress, workers)


def _run_on_threads(calls: Sequence[Callable], workers: int, max_pending: int) -> Generator[Any]:
    """Yield the results of `calls` in order, with at most `max_pending` running or buffered.

    The calling thread is one of the `workers`: waking a thread takes a tenth of a small job's time.
    """
    if workers == 1:
        yield from (call() for call in calls)
        return
    futures: dict[int, Future] = {}
    with _open_thread_pool(workers - 1) as pool:
        for first in range(len(calls)):
            stop = min(first + max_pending, len(calls))
            for index in range(first + len(futures), stop):
                futures[index] = pool.submit(calls[index])
            for index in range(first, stop):
                if futures[first].done():
                    break
                if futures[index].cancel():  # no other thread has started it
                    futures[index] = Future()
                    futures[index].set_result(calls[index]())
            yield futures.pop(first).result()


def _combine_results[T](
    results: Iterable[T], combine: Callable[..., T], progress: Progress, fan_in: int
) -> T:
    """Combine `results` incrementally, in the same tree as `_add_reduction_tree` builds."""
    levels: list[list[T]] = [[]]
    for result in results:
        progress.advance()
        for level in levels:
            level.append(result)
            if len(level) < fan_in:
                break
            result = combine(*level)
            level.clear()
        else:
            levels.append([result])
    return combine(*(result for level in reversed(levels) for result in level))


def _add_reduction_tree(
    graph: dict,
    name: str,
    jobs: Sequence[Callable],
    readers: list[list],
    combine: Callable,
    fan_in: int,
) -> tuple[Any, list]:
    """Add the jobs and their combination to a dask graph. Returns the root and the leaves."""
    from dask.task_spec import Task, TaskRef

    leaves = [(name, index) for index in range(len(jobs))]
    for key, job, *job_readers in zip(leaves, jobs, *readers, strict=True):
        graph[key] = Task(key, job, *job_readers)
    level: list[Any] = leaves
    while len(level) > 1 or level is leaves:
        groups = [level[start : start + fan_in] for start in range(0, len(level), fan_in)]
        level = [(f"combine-{name}", len(graph) + index) for index in range(len(groups))]
        for key, group in zip(level, groups, strict=True):
            graph[key] = Task(key, combine, *map(TaskRef, group))
    return level[0], leaves


@dataclass(frozen=True)
class _DerivedTileReader:
    functions: Sequence[Callable[..., Runs]]
    inputs: Sequence[TileReader] = ()

    def read_runs(self, tile: int) -> Runs:
        return self.functions[tile](*(reader.read_runs(tile) for reader in self.inputs))

    def bind_inputs(self, *inputs: TileReader) -> _DerivedTileReader:
        return _DerivedTileReader(self.functions, inputs)


def _plan_readers(source: PixelSource, batches: Sequence[Batch], graph: dict, name: str) -> list:
    """Return each batch's tile reader, or a task that creates it. Add dependencies to `graph`."""
    if isinstance(source, BlockSource):
        source = source.mark_shifted_images()
        if source.is_lazy:
            blocks, tasks = build_block_tasks(source, batches, name)
            graph |= blocks
            return tasks
    if not isinstance(source, DerivedSource):
        return [source.create_tile_reader(*batch) for batch in batches]
    input_batches, derived = [], []
    for images, windows in batches:
        steps = list(map(source.plan_step, images.tolist(), windows, strict=True))
        input_batches.append(Batch(images, [window for window, _ in steps]))
        derived.append(_DerivedTileReader([function for _, function in steps]))
    inputs = [
        _plan_readers(input_source, input_batches, graph, f"{name}{index}")
        for index, input_source in enumerate(source.inputs)
    ]
    if not any(callable(source_readers[0]) for source_readers in inputs):
        return [
            reader.bind_inputs(*input_readers)
            for reader, *input_readers in zip(derived, *inputs, strict=True)
        ]
    from dask.task_spec import Task

    return [
        Task(None, reader.bind_inputs, *input_readers)
        for reader, *input_readers in zip(derived, *inputs, strict=True)
    ]


@contextmanager
def _open_thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a private thread pool, and shut it down on exit, even after an exception."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="pantk")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _run_on_dask_threads(
    graph: dict, root: Any, leaves: set, progress: Progress, workers: int
) -> Any:
    import dask.threaded
    from dask.callbacks import Callback

    def on_task_done(key: Any, *_: Any) -> None:
        if key in leaves:
            progress.advance()

    callbacks = [*Callback.active, (None, None, None, on_task_done, None)]
    with _open_thread_pool(workers) as pool:
        return dask.threaded.get(graph, root, pool=pool, callbacks=callbacks)


def _count_available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _discard_result(_: Any) -> None:
    """A completion marker task: waiting on it does not keep the leaf's result in memory."""


def _run_on_cluster(client: Any, graph: dict, root: Any, leaves: list, progress: Progress) -> Any:
    from dask.task_spec import Task, TaskRef
    from distributed import as_completed

    marker_leaves = {(f"done-{key[0]}", key[1]): key for key in leaves if progress.enabled}
    graph |= {key: Task(key, _discard_result, TaskRef(leaf)) for key, leaf in marker_leaves.items()}
    root_future, *markers = client.get(graph, [root, *marker_leaves], sync=False)
    try:
        for marker in as_completed(markers):
            if marker.status == "error":
                break
            progress.advance()
        return root_future.result()
    finally:
        client.cancel([root_future, *markers])
