"""Storing object variables: strings are stored as they are, and other values as JSON."""

import datetime
import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

JSON_ATTRIBUTE = "pantk_json"
"""The attribute that marks a variable whose elements are JSON-encoded."""
_TAGGED_TYPES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


def _encode_object(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    for tag, tagged_type in _TAGGED_TYPES.items():
        if isinstance(value, tagged_type):
            return {f"${tag}": value.isoformat()}
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _decode_object(fields: dict[str, Any]) -> Any:
    for tag, tagged_type in _TAGGED_TYPES.items():
        if fields.keys() == {f"${tag}"}:
            return tagged_type.fromisoformat(fields[f"${tag}"])
    return fields


def _map_elements(function: Any, values: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, values.ravel().tolist()), object).reshape(values.shape)


def _replace_variables(dataset: xr.Dataset, variables: dict[Any, Any]) -> xr.Dataset:
    coords = {name: variable for name, variable in variables.items() if name in dataset.coords}
    data_vars = {name: variable for name, variable in variables.items() if name not in coords}
    return dataset.assign_coords(coords).assign(data_vars) if variables else dataset


def _has_object_dtype(variable: xr.Variable) -> bool:
    return np.asarray(variable[:0] if variable.ndim else variable).dtype.kind in "UTO"


def as_storable(dataset: xr.Dataset) -> xr.Dataset:
    """Convert objects to variable-length strings, the only object type that zarr 3 specifies."""
    replacements = {}
    for name, variable in dataset.variables.items():
        attrs = {k: str(v) if isinstance(v, str) else v for k, v in variable.attrs.items()}
        if _has_object_dtype(variable):
            values = np.asarray(variable.values).astype(object)
            if not all(isinstance(value, str) for value in values.flat):
                values = _map_elements(
                    lambda value: json.dumps(value, default=_encode_object), values
                )
                attrs[JSON_ATTRIBUTE] = 1
            replacements[name] = (variable.dims, values, attrs)
        elif isinstance(variable.data, pd.api.extensions.ExtensionArray):
            replacements[name] = (variable.dims, np.asarray(variable.values), attrs)
    stored = _replace_variables(dataset, replacements).copy()
    stored.attrs = {k: "".join(v) if isinstance(v, str) else v for k, v in dataset.attrs.items()}
    return stored


def restore_objects(dataset: xr.Dataset) -> xr.Dataset:
    replacements = {}
    for name, variable in dataset.variables.items():
        if variable.dtype.kind in "TO" or JSON_ATTRIBUTE in variable.attrs:
            values, attrs = np.asarray(variable.values).astype(object), dict(variable.attrs)
            if attrs.pop(JSON_ATTRIBUTE, None):
                values = _map_elements(
                    lambda text: json.loads(text, object_hook=_decode_object), values
                )
            replacements[name] = (variable.dims, values, attrs)
    return _replace_variables(dataset, replacements)
