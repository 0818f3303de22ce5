"""NumPy's .npy files, memory-mapped."""

from dataclasses import dataclass

import numpy as np

from pantk.core.source import get_array_chunk_shape
from pantk.errors import UnreadableError

from .options import ReadOptions
from .stored import StoredArray

OPTIONS = ()


@dataclass(frozen=True, kw_only=True)
class _NpyArray(StoredArray):
    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        return np.asarray(np.lib.format.open_memmap(self.location, mode="r")[window])


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    with open(path, "rb") as file:
        if b"'|O'" in file.readline(256):
            raise UnreadableError(
                f"{path} holds pickled Python objects, which could run code if opened. For "
                "Cellpose, use its _cp_masks.png or .tif files instead of _seg.npy."
            )
    array = np.lib.format.open_memmap(path, mode="r")
    return [
        _NpyArray(
            location=path, shape=array.shape, dtype=array.dtype, chunks=get_array_chunk_shape(array)
        )
    ]
