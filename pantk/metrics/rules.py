"""The choices that turn an overlap table into a score."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from pantk import presets
from pantk.core.stored_keys import from_stored, to_stored
from pantk.errors import InputError, format_count, is_integer, is_real, validate_choice
from pantk.measure.boxes import Boxes
from pantk.measure.measurement import Measurement

from .pq_variants import DAGGER_VARIANT, STANDARD_VARIANT, PQVariant, create_boundary_variant
from .protocols import PROTOCOLS, EvaluationProtocol

PQ_VARIANTS = {"pq": STANDARD_VARIANT, "pq_dagger": DAGGER_VARIANT}
AVERAGES = ("dataset", "image")
_STORED_KEYS = {
    "threshold": "threshold",
    "protocol": "protocol",
    "metric": "metric",
    "boundary": "boundary",
    "average": "average",
    "min_points": "min_points",
    "min_score": "min_score",
    "min_area": "min_area",
    "exclude_border": "exclude_border",
    "unmatched": "unmatched",
}


@dataclass(frozen=True)
class Rules:
    """How a result was scored. `pantk.evaluate` and `Result.rescore` describe the fields."""

    threshold: float = 0.5
    protocol: str = "default"
    metric: str = "pq"
    boundary: float | None = None
    average: str = "dataset"
    min_points: int | None = None
    min_score: float | None = None
    min_area: int | None = None
    exclude_border: bool = False
    unmatched: str = "count"

    def __post_init__(self) -> None:
        validate_choice("protocol", self.protocol, PROTOCOLS)
        validate_choice("metric", self.metric, PQ_VARIANTS)
        validate_choice("average", self.average, AVERAGES)
        validate_choice("unmatched", self.unmatched, ["count", "ignore"])
        if not (is_real(self.threshold) and 0 <= self.threshold < 1):
            raise InputError(f"threshold must be an IoU >= 0 and < 1, got {self.threshold!r}.")
        object.__setattr__(self, "threshold", float(self.threshold))
        if self.protocol_definition.inclusive_threshold and self.threshold == 0:
            raise InputError(
                f'protocol="{self.protocol}" needs a threshold above 0: at IoU ≥ 0, segments that '
                "do not touch would match."
            )
        if self.min_score is not None:
            is_number = is_real(self.min_score) and not isinstance(self.min_score, bool)
            if not (is_number and math.isfinite(self.min_score)):
                raise InputError(
                    f"min_score must be a finite number, such as 0.5, got {self.min_score!r}."
                )
            object.__setattr__(self, "min_score", float(self.min_score))
        if self.min_points is not None:
            if not (is_integer(self.min_points) and self.min_points >= 0):
                raise InputError(f"min_points must be an integer >= 0, got {self.min_points!r}.")
            object.__setattr__(self, "min_points", int(self.min_points))
        if self.min_area is not None:
            if not (is_real(self.min_area) and 0 <= self.min_area < math.inf):
                raise InputError(
                    f"min_area must be a finite number of pixels >= 0, got {self.min_area!r}."
                )
            object.__setattr__(self, "min_area", math.ceil(self.min_area) or None)
        if self.exclude_border not in (True, False):
            raise InputError(f"exclude_border must be True or False, got {self.exclude_border!r}.")
        object.__setattr__(self, "exclude_border", bool(self.exclude_border))
        if self.boundary is not None:
            if not (is_real(self.boundary) and 0 < self.boundary < 1):
                raise InputError(
                    "boundary must be the band's width as a fraction of the image diagonal, "
                    f"between 0 and 1, such as 0.02, got {self.boundary!r}."
                )
            object.__setattr__(self, "boundary", float(self.boundary))
            if PQ_VARIANTS[self.metric] is not STANDARD_VARIANT:
                raise InputError(
                    f'metric="{self.metric}" has no boundary form, got boundary={self.boundary!r}. '
                    "Omit metric or boundary."
                )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Rules:
        """Build the rules from the entries of `arguments` that name a field."""
        return cls(
            **{
                field.name: arguments[field.name]
                for field in fields(cls)
                if field.name in arguments
            }
        )

    def as_dict(self) -> dict[str, Any]:
        """The dict for stores and JSON. Rules that exclude segments appear only if they are set."""
        optional_defaults = {
            "min_points": None,
            "min_score": None,
            "min_area": None,
            "exclude_border": False,
            "unmatched": "count",
        }
        stored = to_stored(self, _STORED_KEYS)
        return {
            k: v
            for k, v in stored.items()
            if k not in optional_defaults or v != optional_defaults[k]
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Rules:
        return from_stored(cls, stored, _STORED_KEYS)

    def with_protocol_of(self, *encodings: str | None) -> Rules:
        """These rules, with the protocol of the first preset in `encodings`, if there is one."""
        protocols = [
            presets.load_preset(name).protocol for name in encodings if name in presets.NAMES
        ]
        return replace(self, protocol=protocols[0]) if protocols else self

    @property
    def protocol_definition(self) -> EvaluationProtocol:
        """The definition of the protocol named by `protocol`, with `min_points` applied."""
        definition = PROTOCOLS[self.protocol]
        return (
            definition
            if self.min_points is None
            else replace(definition, min_points=self.min_points)
        )

    @property
    def variant(self) -> PQVariant:
        """The PQ variant that `metric` and `boundary` select."""
        return (
            PQ_VARIANTS[self.metric]
            if self.boundary is None
            else create_boundary_variant(self.boundary)
        )

    @property
    def measurements(self) -> list[Measurement]:
        """What the pass over the pixels must measure, besides overlaps."""
        return [*self.variant.measurements, *([Boxes()] if self.exclude_border else [])]

    @property
    def name(self) -> str:
        """The metric's name, such as "PQ†"."""
        return self.variant.name

    @property
    def criterion(self) -> str:
        """The match criterion, such as "IoU > 0.5"."""
        return (
            f"IoU {'≥' if self.protocol_definition.inclusive_threshold else '>'} {self.threshold:g}"
        )

    @property
    def by_image(self) -> bool:
        """Whether each image is scored separately, and the scores are then averaged."""
        return self.average == "image" or self.protocol_definition.true_classes_only

    def __str__(self) -> str:
        parts = [f"{self.name} at {self.criterion}", *self.variant.settings]
        if PROTOCOLS[self.protocol] != EvaluationProtocol():
            parts.append(f"{self.protocol} protocol")
        if self.protocol_definition.min_points:
            parts.append(f"no FP or FN under {self.protocol_definition.min_points} points")
        if self.by_image:
            parts.append("mean over images")
        if self.min_score is not None:
            parts.append(f"confidence ≥ {self.min_score:g}")
        if self.min_area:
            parts.append(f"objects of {format_count(self.min_area, 'pixel')} or more")
        if self.exclude_border:
            parts.append("none on the border")
        if self.unmatched == "ignore":
            parts.append("no FP that touches no object")
        return ", ".join(parts)
