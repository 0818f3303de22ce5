"""The 16-bit `instances` PNGs of Mapillary Vistas, as its evaluator reads them.

A value is label × 256 + instance, where a label is an index into the config file's list, which
differs between versions. Instance 0 is a regular instance: there are no crowds.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pantk.core.encodings import Encoding
from pantk.errors import InputError
from pantk.validation.assumptions import LABEL_255, PACKED_MAPILLARY

from .preset import Preset

_ENCODING = Encoding("packed", divisor=256, assumptions=(LABEL_255.key, PACKED_MAPILLARY.key))
_REQUIRED_FIELDS = ("name", "instances", "evaluate")


def _parse_config(config: Mapping[str, Any]) -> Preset | None:
    labels = config.get("labels")
    if not isinstance(labels, list):
        return None
    for id_, label in enumerate(labels):
        if not isinstance(label, Mapping) or not label.keys() >= {*_REQUIRED_FIELDS}:
            raise InputError(
                f"Label {id_} of a Mapillary config needs {', '.join(_REQUIRED_FIELDS)}."
            )
    things = tuple(id_ for id_, label in enumerate(labels) if label["instances"])
    return replace(
        PRESET,
        categories=[
            {
                "id": id_,
                "name": label.get("readable", label["name"]),
                "isthing": id_ in things,
                "supercategory": str(label["name"]).split("--")[0],
                "color": label.get("color"),
            }
            for id_, label in enumerate(labels)
            if label["evaluate"]
        ],
        encoding=replace(_ENCODING, things=things),
        ignored=[id_ for id_, label in enumerate(labels) if not label["evaluate"]],
    )


PRESET: Preset = Preset(encoding=_ENCODING, from_config=_parse_config)
