"""MATLAB's .mat files: through SciPy up to version 7, and through h5py for 7.3."""

from dataclasses import dataclass

import numpy as np
from scipy import io, sparse

from pantk.core.keys import find_indices, take_with_default
from pantk.core.runs import to_integer_labels
from pantk.core.source import get_array_chunk_shape, get_window_shape, make_full_window
from pantk.errors import InputError, format_truncated_list, import_optional

from .keyed import Hdf5Array, choose_key
from .options import ReadOptions, validate_pixel_count
from .stored import StoredArray

OPTIONS = ("key",)
_DTYPES = {"double": "f8", "sparse": "f8", "single": "f4", "logical": "u1"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
EMPTY = "empty"
_ID_KEYS = {"inst_type": "inst_uid", "class": "id"}
"""HoVer-Net's and Lizard's vectors of classes beside `inst_map`, and the vectors of their ids."""


@dataclass(frozen=True, kw_only=True)
class _MatlabArray(StoredArray):
    key: str

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        array = io.loadmat(self.location, variable_names=[self.key], spmatrix=False)[self.key]
        return (array.toarray() if sparse.issparse(array) else array)[window]


@dataclass(frozen=True, kw_only=True)
class _MatlabHdf5Array(Hdf5Array):
    """MATLAB arrays are column-major, so HDF5 exposes them transposed."""

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        return super().read(window[::-1]).T


@dataclass(frozen=True, kw_only=True)
class _InstanceClasses(StoredArray):
    """A class map, from an instance map and a vector with the class of each instance."""

    instances: StoredArray
    classes: StoredArray | None
    """None if there is no instance."""
    ids: StoredArray | None
    """The instance of each of `classes`. None if they are 1, 2, 3 and so on."""

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        classes, ids = (
            np.zeros(0, int) if array is None else array.read(make_full_window(array.shape))
            for array in (self.classes, self.ids)
        )
        classes = to_integer_labels(classes.ravel())
        ids = to_integer_labels(ids.ravel()) if self.ids else np.arange(1, len(classes) + 1)
        instances = to_integer_labels(self.instances.read(window).ravel())
        indices = find_indices(ids[: len(classes)], instances)
        if len(unlisted := instances[(indices < 0) & (instances > 0)]):
            raise InputError(f"{self.location} has no class for the instance {unlisted[0]}.")
        return take_with_default(classes, indices, 0).reshape(get_window_shape(window))


def _list_hdf5_variables(path: str) -> dict[str, StoredArray | str]:
    h5py = import_optional("h5py", "hdf5")
    variables: dict[str, StoredArray | str] = {}
    with h5py.File(path, "r") as file:
        for key, node in file.items():
            matlab_class = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
            if node.attrs.get("MATLAB_empty"):
                variables[key] = EMPTY
            elif isinstance(node, h5py.Dataset) and matlab_class in _DTYPES:
                chunks, shape = get_array_chunk_shape(node)[::-1], node.shape[::-1]
                variables[key] = _MatlabHdf5Array(
                    location=path, shape=shape, dtype=node.dtype, chunks=chunks, key=key
                )
            elif matlab_class:
                variables[key] = matlab_class
    return variables


def _list_variables(path: str) -> dict[str, StoredArray | str]:
    """Return each variable: as an array if it is numeric, and otherwise as its MATLAB class."""
    if io.matlab.matfile_version(path)[0] == 2:
        return _list_hdf5_variables(path)
    return {
        key: _MatlabArray(location=path, shape=shape, dtype=np.dtype(_DTYPES[kind]), key=key)
        if kind in _DTYPES and all(shape)
        else (kind if all(shape) else EMPTY)
        for key, shape, kind in io.whosmat(path)
    }


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    variables = _list_variables(path)
    arrays = {key: array for key, array in variables.items() if isinstance(array, StoredArray)}
    if options.key in _ID_KEYS and options.key in variables and "inst_map" in arrays:
        instances, ids = arrays["inst_map"], arrays.get(_ID_KEYS[options.key])
        array: StoredArray = _InstanceClasses(
            location=path,
            shape=instances.shape,
            dtype=np.dtype(np.int64),
            instances=instances,
            classes=arrays.get(options.key),
            ids=ids,
        )
    elif others := [
        f"{key} ({kind})"
        for key, kind in variables.items()
        if key not in arrays and (key == options.key or not arrays)
    ]:
        raise InputError(
            f"{path} has {format_truncated_list(others)}, and pantk reads only numeric arrays. "
            "Take the labels out with scipy.io.loadmat, and pass them to pantk.from_arrays."
        )
    else:
        array = arrays[choose_key(arrays, options, path)]
    validate_pixel_count(
        array.chunks or array.shape, f"A chunk of {path}" if array.chunks else path
    )
    return [array]
