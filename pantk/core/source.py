"""The pixel source interface, which every format reader implements."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .runs import RunGroup, Runs

type Window = tuple[slice, ...] | None
"""A region of an image, with explicit starts and stops. None is the whole image."""


class TileReader(Protocol):
    """Reads one task's tiles from a source. It may keep state, since tiles are read in order."""

    def read_runs(self, tile: int) -> Runs: ...


class GroupedTileReader(ABC):
    """A tile reader that decodes several tiles per call, to reduce Python overhead."""

    _cached_group: tuple[range, RunGroup] | None = None

    @abstractmethod
    def read_group(self, tile: int) -> RunGroup:
        """Decode `tile` and any number of following tiles. Raise errors only for `tile`."""

    def read_runs(self, tile: int) -> Runs:
        if self._cached_group is None or tile not in self._cached_group[0]:
            group = self.read_group(tile)
            self._cached_group = range(tile, tile + len(group.shapes)), group
        tiles, group = self._cached_group
        if tile == tiles[-1]:
            self._cached_group = None  # the reader may outlive its task
        return group.get_runs(tile - tiles[0])


def read_run_group(reader: TileReader, tile: int) -> RunGroup:
    return (
        reader.read_group(tile)
        if isinstance(reader, GroupedTileReader)
        else RunGroup.from_runs(reader.read_runs(tile))
    )


class PixelSource(ABC):
    """An immutable, picklable list of label maps that are read on demand."""

    shapes: np.ndarray
    """One row per image."""
    dtype: np.dtype
    has_exact_shapes = True
    """False if `shapes` come from a JSON file, with zeros where it has no size."""
    is_painted = False
    """Whether the maps are painted from masks, so that their runs count contested pixels."""
    is_file_backed = False
    """Whether it stores only file paths, so that its pickle has no pixels and no credentials."""
    holds_padding = False
    """Whether PADDING in the pixels means padding, rather than void like other negative values."""

    @abstractmethod
    def select(self, image_indices: np.ndarray) -> PixelSource:
        """Return a source of only `image_indices`, with no reference to the other images."""

    @abstractmethod
    def read(self, image_index: int, window: Window = None) -> np.ndarray: ...

    def read_runs(self, image_index: int, window: Window = None) -> Runs:
        return Runs.from_array(self.read(image_index, window))

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...] | None:
        """Return the smallest shape that is efficient to read, or None for the whole image."""
        return None

    def with_exact_shapes(self) -> PixelSource:
        """Return this source with `shapes` completed from the file headers."""
        return self

    def as_lenient(self) -> PixelSource:
        """Return a variant of this source that accepts all that the reference evaluator reads."""
        return self

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        """Return a reader for one task's `windows`."""
        return WindowReader(self.select(image_indices), windows)

    def get_locations(self) -> Sequence[str]:
        """Return the files and stores that will be read, which a writer must not overwrite."""
        return ()


@dataclass(frozen=True)
class WindowReader:
    """The default tile reader, which reads each window separately."""

    source: PixelSource
    windows: Sequence[Window]

    def read_runs(self, tile: int) -> Runs:
        return self.source.read_runs(tile, self.windows[tile])


class RunSource(PixelSource):
    """A source whose format decodes to runs, one whole image at a time."""

    @abstractmethod
    def decode(self, image_index: int) -> Runs: ...

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        pixels = self.decode(image_index).to_array(self.dtype)
        return pixels if window is None else pixels[window]

    def read_runs(self, image_index: int, window: Window = None) -> Runs:
        return (
            self.decode(image_index) if window is None else super().read_runs(image_index, window)
        )


type DerivationStep = tuple[Window, Callable[..., Runs]]


class DerivedSource(PixelSource):
    """Label maps that are computed, a window at a time, from those of other sources."""

    inputs: Sequence[PixelSource]

    @abstractmethod
    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        """Return the window to read from `inputs`, and a function from their runs to the output."""

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        runs = self.read_runs(image_index, window)
        return runs.to_array(self.dtype if self.dtype.kind != "f" else np.int64)

    def read_runs(self, image_index: int, window: Window = None) -> Runs:
        input_window, derive = self.plan_step(image_index, window)
        return derive(*(source.read_runs(image_index, input_window) for source in self.inputs))

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...] | None:
        chunks = [source.get_chunk_shape(image_index) for source in self.inputs]
        return None if None in chunks else tuple(np.max(chunks, axis=0).tolist())  # type: ignore[arg-type]

    def get_locations(self) -> Sequence[str]:
        return [path for source in self.inputs for path in source.get_locations()]


class ArraySource(PixelSource):
    """A source of NumPy arrays, which are not copied."""

    def __init__(self, arrays: Sequence[Any], ndim: int) -> None:
        self.arrays = arrays
        self.shapes = np.array([array.shape for array in arrays], np.int64).reshape(-1, ndim)
        self.dtype = get_common_label_dtype({array.dtype for array in arrays})

    def select(self, image_indices: np.ndarray) -> ArraySource:
        return ArraySource(
            [self.arrays[image_index] for image_index in image_indices.tolist()],
            self.shapes.shape[1],
        )

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        return np.asarray(self.arrays[image_index][window or ...])

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...]:
        return get_array_chunk_shape(self.arrays[image_index])

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        # Slice first, so that a task sent to a worker pickles its tiles, not the whole array.
        tiles = zip(image_indices.tolist(), windows, strict=True)
        arrays = [self.arrays[image_index][window or ...] for image_index, window in tiles]
        return WindowReader(ArraySource(arrays, self.shapes.shape[1]), [None] * len(arrays))

    def get_locations(self) -> Sequence[str]:
        return [path for array in self.arrays for path in get_array_locations(array)]


def get_array_chunk_shape(array: Any) -> tuple[int, ...]:
    """Return the chunk shape of `array`, or if unchunked, a strip along its fastest axis."""
    if chunks := getattr(array, "chunksize", None) or getattr(array, "chunks", None):
        return tuple(chunks)
    fastest_axis = np.argmin(np.abs(array.strides)) if hasattr(array, "strides") else array.ndim - 1
    return tuple(
        min(length, 1 << 16) if axis == fastest_axis else 1
        for axis, length in enumerate(array.shape)
    )


def get_common_label_dtype(dtypes: set[np.dtype]) -> np.dtype:
    """Return a native-endian dtype that exactly represents labels of all `dtypes`."""
    common = np.result_type(np.uint8, *dtypes)
    if common.kind == "f" and all(dtype.kind != "f" for dtype in dtypes):
        return np.dtype(np.int64)
    return common.newbyteorder("=")


def get_typical_shape(shapes: np.ndarray) -> list[int]:
    """Return the maximum of `shapes`, excluding outliers that exceed twice the median."""
    inliers = shapes[(shapes <= 2 * np.median(shapes, axis=0)).all(axis=1)]
    return (inliers if len(inliers) else shapes).max(axis=0).tolist()


def get_window_shape(window: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(axis_slice.stop - axis_slice.start for axis_slice in window)


def make_full_window(shape: Sequence[int] | np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(0, int(length)) for length in shape)


_CONTAINERS = (dict, list, tuple, set, frozenset)


def get_array_locations(array: Any) -> list[str]:
    if isinstance(array, np.ndarray):
        return [str(array.filename)] if isinstance(array, np.memmap) and array.filename else []
    if hasattr(array, "__dask_graph__"):
        return [
            path
            for inner in _find_graph_arrays(array.__dask_graph__())
            for path in get_array_locations(inner)
        ]
    if hasattr(array, "get_locations"):
        return list(array.get_locations())
    if hasattr(array, "store_path"):  # zarr
        store = array.store_path.store
        root = getattr(store, "root", None) or getattr(store, "path", None)
        protocol = getattr(getattr(store, "fs", None), "protocol", "file")
        scheme = "" if "file" in protocol else "remote://"
        return [f"{scheme}{root}/{array.store_path.path}"] if root else []
    return [array.file.filename] if hasattr(array, "file") else []  # h5py


def _find_graph_arrays(graph: Any) -> list[Any]:
    """Return the arrays in a dask graph. Following references works for any graph layout."""
    arrays, seen, stack = [], set(), [graph]
    while stack:
        node = stack.pop()
        if id(node) in seen or isinstance(node, type):
            continue
        seen.add(id(node))
        if isinstance(node, _CONTAINERS) or type(node).__module__.startswith("dask"):
            stack += gc.get_referents(node)
        elif hasattr(node, "shape"):
            arrays.append(node)
    return arrays
