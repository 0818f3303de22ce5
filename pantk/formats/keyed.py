"""Files with named arrays: HDF5, which is read in tiles, and NumPy's .npz."""

import zipfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pantk.core.grid import Grid, get_default_dims
from pantk.core.source import get_array_chunk_shape
from pantk.errors import InputError, format_truncated_list, import_optional

from .options import ReadOptions, validate_pixel_count
from .stored import StoredArray, read_no_data_values

OPTIONS = ("key",)


@dataclass(frozen=True, kw_only=True)
class Hdf5Array(StoredArray):
    key: str

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        with import_optional("h5py", "hdf5").File(self.location, "r") as file:
            return file[self.key][window]


@dataclass(frozen=True, kw_only=True)
class _NpzArray(StoredArray):
    key: str

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        with np.load(self.location, allow_pickle=False) as archive:
            return archive[self.key][window]


def choose_key(keys: Collection[str], options: ReadOptions, path: str) -> str:
    key = options.key and options.key.lstrip("/")
    if key is None and len(keys) == 1:
        return next(iter(keys))
    if key not in keys:
        problem = f"has no array {key!r}" if key else f"holds {len(keys)} arrays"
        raise InputError(
            f"{path} {problem}. Pass key= with one of: {format_truncated_list(keys, limit=20)}.",
            options=["key"],
        )
    return str(key)


def _read_grid(array: Any) -> Grid | None:
    """Read the axes from dimension labels, or from CREMI's and Fiji's volume conventions."""
    labels = [dim.label for dim in array.dims]
    if all(labels):
        return Grid.from_names(labels)
    grid = Grid.from_names(get_default_dims(array.ndim))
    for name, unit in (("resolution", None), ("element_size_um", "micrometer")):
        if len(spacing := np.ravel(array.attrs.get(name, ()))) == array.ndim <= 3:
            return replace(grid, spacing=tuple(map(float, spacing)), units=(unit,) * array.ndim)
    return grid if array.ndim == 3 and array.name.startswith("/volumes/") else None


def _open_hdf5(path: str, options: ReadOptions) -> StoredArray:
    h5py = import_optional("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        key = options.key
        if key is None or not isinstance(file.get(key), h5py.Dataset):
            names: list[str] = []
            file.visit(names.append)
            dataset_names = [name for name in names if isinstance(file[name], h5py.Dataset)]
            key = choose_key(
                [name for name in dataset_names if not file[name].is_scale], options, path
            )
        array: Any = file[key]
        chunks = get_array_chunk_shape(array)
        validate_pixel_count(chunks, f"A chunk of {path}")
        return Hdf5Array(
            location=path,
            shape=array.shape,
            dtype=array.dtype,
            chunks=chunks,
            grid=_read_grid(array),
            no_data=read_no_data_values(array.attrs),
            key=key,
        )


def _open_npz(path: str, options: ReadOptions) -> StoredArray:
    with zipfile.ZipFile(path) as archive:
        key = choose_key([name.removesuffix(".npy") for name in archive.namelist()], options, path)
        with archive.open(f"{key}.npy") as member:
            npy = np.lib.format
            is_version_1 = npy.read_magic(member) == (1, 0)
            shape, _, dtype = (
                npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            )(member)
    validate_pixel_count(shape, path)
    return _NpzArray(location=path, shape=shape, dtype=dtype, key=key)


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    return [(_open_npz if path.lower().endswith(".npz") else _open_hdf5)(path, options)]
