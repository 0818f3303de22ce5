"""Packing several channels, such as a class map and an instance map, into one label map."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pantk.core.encodings import CHANNELS_DIVISOR
from pantk.core.runs import VOID, Runs, match_memory_order
from pantk.core.source import DerivationStep, DerivedSource, PixelSource, Window
from pantk.engine.tiles import choose_tile_shape, split_into_windows
from pantk.errors import InputError, format_shape
from pantk.kernels.pairs import join_runs

DIVISOR = CHANNELS_DIVISOR
"""Up to class 9,000, packed labels stay exact when `where` casts them to float."""
MAX_CLASS = 9 * 10**6
_RANK_OFFSET = DIVISOR // 2


class ChannelSource(DerivedSource):
    dtype = np.dtype(np.int64)

    def __init__(self, classes: PixelSource, instances: PixelSource) -> None:
        self.inputs, self.instances, self.shapes = [classes, instances], instances, instances.shapes
        self._large_id_cache: dict[int, np.ndarray] = {}

    def select(self, image_indices: np.ndarray) -> ChannelSource:
        return ChannelSource(*(source.select(image_indices) for source in self.inputs))

    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        return window, partial(
            _pack_runs, partial(self._find_large_ids, image_index) if window else None
        )

    def _find_large_ids(self, image_index: int) -> np.ndarray:
        """Return the image's instance ids that are too large to pack, and are packed by rank."""
        if image_index not in self._large_id_cache:
            shape = self.shapes[image_index].tolist()
            chunk = self.instances.get_chunk_shape(image_index)
            windows = split_into_windows(shape, choose_tile_shape(shape, chunk or shape))
            window_ids = [
                np.unique(self.instances.read_runs(image_index, window).values)
                for window in windows
            ]
            ids = np.unique(np.concatenate(window_ids))
            self._large_id_cache[image_index] = ids[ids >= _RANK_OFFSET]
        return self._large_id_cache[image_index]


def _pack_runs(
    get_large_ids: Callable[[], np.ndarray] | None, class_runs: Runs, instance_runs: Runs
) -> Runs:
    """`get_large_ids` returns the whole image's large ids. Pass it if the runs are a window."""
    class_runs, instance_runs = match_memory_order(class_runs, instance_runs)
    starts, classes, instances = join_runs(
        class_runs.starts, class_runs.values, instance_runs.starts, instance_runs.values
    )
    if classes.max(initial=0) > MAX_CLASS:
        raise InputError(f"Class {classes.max()} is above the limit of {MAX_CLASS:,}.")
    is_large = instances >= _RANK_OFFSET
    if is_large.any():
        sorted_ids = np.unique(instances[is_large]) if get_large_ids is None else get_large_ids()
        instances[is_large] = _RANK_OFFSET + np.searchsorted(sorted_ids, instances[is_large])
    # Tools mark "no instance" with -1 as well as 0, so only the class can make a pixel void.
    packed = classes * DIVISOR + np.where(instances < 0, DIVISOR - 1, instances)
    return class_runs._replace(starts=starts, values=np.where(classes < 0, VOID, packed))


def is_ranked(packed: np.ndarray) -> np.ndarray:
    """Return whether each packed value holds its instance's rank in the image, not its id."""
    return (packed % DIVISOR >= _RANK_OFFSET) & (packed % DIVISOR < DIVISOR - 1)


def pack_channels(classes: PixelSource, instances: PixelSource) -> ChannelSource:
    instance_shapes, class_shapes = instances.shapes.tolist(), classes.shapes.tolist()
    if len(instance_shapes) != len(class_shapes):
        raise InputError(
            f"There are {len(instance_shapes):,} instance maps "
            f"but {len(class_shapes):,} class maps."
        )
    for image_index, (instance_shape, class_shape) in enumerate(
        zip(instance_shapes, class_shapes, strict=True)
    ):
        if instance_shape != class_shape:
            raise InputError(
                f"Instance map {image_index} is {format_shape(instance_shape)} "
                f"but its class map is {format_shape(class_shape)}."
            )
    return ChannelSource(classes, instances)


type LayerRule = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""Maps values of shape (channel, run) to each run's class, instance and contested flag."""


class LayeredSource(DerivedSource):
    """Class 0 and instance 0 are both background. A negative value in any channel is void."""

    dtype = np.dtype(np.int64)
    is_painted = True

    def __init__(self, channels: Sequence[PixelSource], rule: LayerRule) -> None:
        self.inputs, self.rule, self.shapes = channels, rule, channels[0].shapes

    def select(self, image_indices: np.ndarray) -> LayeredSource:
        return LayeredSource([source.select(image_indices) for source in self.inputs], self.rule)

    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        return window, partial(_flatten_channels, self.rule)


def _flatten_channels(rule: LayerRule, *channels: Runs) -> Runs:
    if len({runs.column_major for runs in channels}) > 1:
        channels = tuple(runs.to_row_major() for runs in channels)
    starts, values = channels[0].starts, channels[0].values[None]
    for runs in channels[1:]:
        starts, run_indices, channel_values = join_runs(
            starts, np.arange(len(starts) - 1), runs.starts, runs.values
        )
        values = np.vstack([values[:, run_indices], channel_values])
    classes, instances, contested = rule(values)
    if instances.max(initial=0) >= DIVISOR or classes.max(initial=0) > MAX_CLASS:
        raise InputError(f"The value {values.max():,} is too large for this encoding.")
    packed = np.where((classes > 0) & (instances > 0), classes * DIVISOR + instances, 0)
    packed[(values < 0).any(axis=0)] = VOID
    contested_count = int(np.diff(starts)[contested].sum())
    return channels[0]._replace(starts=starts, values=packed, contested=contested_count)
