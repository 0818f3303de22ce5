"""Run-length encoding of a label map, or of a window of one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pantk.errors import InputError
from pantk.kernels.runs import fill_runs, find_runs, transpose_runs

VOID = -1
"""The label that every encoding reads as void, and that NaN and negative pixels become."""
PADDING = -111
"""Fill value outside each image's height and width. Inside them, it indicates that labels were
shifted without their coordinates."""
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Runs(NamedTuple):
    starts: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]
    column_major: bool = False
    contested: int = 0

    @classmethod
    def from_array(cls, pixels: np.ndarray) -> Runs:
        """Run-length encode `pixels`, of any label dtype, in memory order."""
        check_label_type(pixels.dtype)
        column_major = abs(pixels.strides[0]) < abs(pixels.strides[-1]) and len(pixels) > 1
        flat = (pixels.T if column_major else pixels).ravel()
        raw = flat.view(_UNSIGNED[flat.itemsize])
        raw.flags.writeable = False  # read-only and writable inputs share one compiled kernel
        starts, values = find_runs(raw, raw.view(np.uint8))
        return cls(starts, to_integer_labels(values.view(flat.dtype)), pixels.shape, column_major)

    def to_row_major(self) -> Runs:
        if not self.column_major:
            return self
        if len(self.shape) > 2:
            transposed = Runs(self.starts, self.values, self.shape[::-1]).to_array()
            return Runs.from_array(np.ascontiguousarray(transposed.T))
        starts, values = transpose_runs(self.starts, self.values, self.shape[1], self.shape[0])
        return self._replace(starts=starts, values=values, column_major=False)

    def to_column_major(self) -> Runs:
        if self.column_major:
            return self
        starts, values = transpose_runs(self.starts, self.values, *self.shape)
        return self._replace(starts=starts, values=values, column_major=True)

    def to_array(self, dtype: Any = np.int64) -> np.ndarray:
        runs = self.to_row_major()
        pixels = np.empty(self.shape, dtype)
        unsigned_type = f"u{pixels.itemsize}"
        fill_runs(
            runs.starts,
            runs.values.astype(dtype).view(unsigned_type),
            pixels.ravel().view(unsigned_type),
        )
        return pixels


class RunGroup(NamedTuple):
    """The concatenated runs of consecutive tiles, so that one kernel call processes them all."""

    starts: np.ndarray
    values: np.ndarray
    bounds: np.ndarray
    """Tile k has `starts[bounds[k]:bounds[k + 1]]`. Its `values` end one index earlier."""
    shapes: list[tuple[int, ...]]
    column_major: bool
    contested: list[int]

    @classmethod
    def from_runs(cls, runs: Runs) -> RunGroup:
        bounds = np.array((0, len(runs.starts)), np.int64)
        return cls(*runs[:2], bounds, [runs.shape], runs.column_major, [runs.contested])

    def get_runs(self, tile: int) -> Runs:
        first, stop = self.bounds[tile : tile + 2].tolist()
        starts, values = self.starts[first:stop], self.values[first : stop - 1]
        return Runs(starts, values, self.shapes[tile], self.column_major, self.contested[tile])

    def slice_tiles(self, first: int, stop: int) -> RunGroup:
        starts, values, bounds, shapes, column_major, contested = self
        tiles = slice(first, stop)
        return RunGroup(
            starts, values, bounds[first : stop + 1], shapes[tiles], column_major, contested[tiles]
        )


def match_memory_order(a: Runs, b: Runs) -> tuple[Runs, Runs]:
    return (a, b) if a.column_major == b.column_major else (a.to_row_major(), b.to_row_major())


def check_label_type(dtype: Any) -> None:
    if getattr(dtype, "kind", "V") not in "biuf" or dtype.itemsize > 8:
        if "bfloat16" in str(dtype):
            raise InputError(
                "Labels have dtype bfloat16, which cannot represent all ids above 256. Keep the "
                "label map in an integer dtype throughout, as argmax returns it."
            )
        raise InputError(f"Labels must be integers, got dtype {dtype}.")


def get_signed_dtype(dtype: np.dtype) -> np.dtype:
    """Return a dtype that holds the labels of `dtype` and negative values."""
    return np.dtype(np.int64) if dtype == np.uint64 else np.promote_types(dtype, np.int8)


def as_void(pixels: Any, values: Sequence[float]) -> Any:
    """Replace `values` in `pixels` with VOID. `pixels` may be a dask array."""
    if not values:
        return pixels
    is_void = pixels == values[0]
    for value in values[1:]:
        is_void |= pixels == value
    return np.where(is_void, VOID, pixels.astype(get_signed_dtype(pixels.dtype)))


def fill_masked(pixels: Any) -> Any:
    """Replace the masked elements of `pixels` with VOID. `pixels` may be a dask array."""
    if isinstance(pixels, np.ma.MaskedArray):
        return np.ma.filled(pixels.astype(get_signed_dtype(pixels.dtype)), VOID)
    if isinstance(getattr(pixels, "_meta", None), np.ma.MaskedArray):
        signed = pixels.astype(get_signed_dtype(pixels.dtype))
        return signed.map_blocks(fill_masked, meta=np.empty((0,) * pixels.ndim, signed.dtype))
    return pixels


def to_integer_labels(values: np.ndarray) -> np.ndarray:
    """Convert labels of any dtype to int64, with NaN as VOID."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), VOID, values)
        # Arithmetic in float32 may leave a label a step or two from its integer.
        exact_values, values = values, np.rint(values)
        tolerance = np.minimum(np.maximum(np.abs(values), 1, dtype=float) * 2.0**-22, 0.01)
        with np.errstate(invalid="ignore"):  # infinity is refused below
            fractional = exact_values[np.abs(exact_values - values) > tolerance]
        if len(fractional):
            raise InputError(
                f"Label {fractional[0]} is not an integer: the labels were interpolated. "
                "Resize label maps with nearest-neighbour sampling."
            )
        exact_limit = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if len(values) and np.abs(values).max() >= exact_limit:
            raise InputError(
                f"Label {np.abs(values).max():.0f} is too large to be exact in {values.dtype}: "
                "the labels were cast to float, which may have merged segments. Keep them as "
                "integers, for example with `.where(condition, -1)`."
            )
    labels = values.astype(np.int64, copy=False)
    if values.dtype.kind == "u" and values.itemsize == 8 and (labels < 0).any():
        raise InputError(f"Label {values.max()} is above the limit of 2**63 - 1.")
    return labels
