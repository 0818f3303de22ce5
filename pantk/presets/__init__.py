"""Definitions of public datasets, one module each. A module's `PRESET` is loaded by its name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .preset import Preset

NAMES = (
    "ade20k",
    "bdd100k",
    "cityscapes",
    "coco",
    "conic",
    "kitti",
    "kitti_step",
    "mapillary",
    "motchallenge_step",
    "nuscenes",
    "pannuke",
    "semantickitti",
    "vipseg",
    "voc",
)


def load_preset(name: str) -> Preset:
    return import_module(f"{__name__}.{name}").PRESET


def parse_dataset_config(config: Mapping[str, Any]) -> Preset | None:
    """Return the preset that `config` describes, or None if it is no dataset's config file."""
    parsers = filter(None, (load_preset(name).from_config for name in NAMES))
    return next(filter(None, (parse(config) for parse in parsers)), None)
