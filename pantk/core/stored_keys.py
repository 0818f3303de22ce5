"""Explicit maps between stored keys and attribute names, so that a rename changes no format."""

from collections.abc import Callable, Mapping
from typing import Any

type StoredKeys = Mapping[str, str]
"""From each stored key to the attribute that holds its value."""


def to_stored(instance: object, keys: StoredKeys) -> dict[str, Any]:
    return {key: getattr(instance, attribute) for key, attribute in keys.items()}


def from_stored[T](constructor: Callable[..., T], values: Mapping[str, Any], keys: StoredKeys) -> T:
    """An absent key takes the constructor's default, and an unknown key raises ValueError."""
    if unknown := values.keys() - keys.keys():
        raise ValueError(f"it has the unknown key {min(unknown)!r}")
    return constructor(**{keys[key]: value for key, value in values.items()})
