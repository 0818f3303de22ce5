"""All the options of an evaluation, parsed from keyword arguments or command-line flags."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pantk.core.findings import SIDES
from pantk.errors import InputError, validate_choice
from pantk.formats.options import ReadOptions
from pantk.measure.distances import Distances
from pantk.measure.measurement import Measurement
from pantk.measure.registry import get_measurements, parse_measurement_names
from pantk.metrics.rules import Rules
from pantk.pairing.inputs import PairingOptions

SHARED_OPTIONS = (
    "categories", "encoding", "divisor", "void", "background", "crowd_instance", "crowds",
    "components", "connectivity", "spacing", "alpha", "overlap", "dims", "channel", "key",
    "semantic_key", "level", "storage_options",
)  # fmt: skip
"""The read options that apply to both inputs unless they have a prefix."""
PRED_OPTIONS = ("category_map", "fuse_stuff", "offset")
"""The read options that apply to the prediction unless they have a prefix."""
SIDE_OPTIONS = ("folder", "semantic", "segments", "image_ids", "sequence", "frame")
"""The read options that need the prefix `truth_` or `pred_`."""
READ_OPTIONS = (*SHARED_OPTIONS, *PRED_OPTIONS, *SIDE_OPTIONS)
READ_KEYWORDS = frozenset(
    [*SHARED_OPTIONS, *PRED_OPTIONS, *(f"{side}_{name}" for side in SIDES for name in READ_OPTIONS)]
)


def parse_measurements(
    names: str | Iterable[str] | None, tolerance: float | None = None
) -> list[Measurement | Distances]:
    """Parse the parameters `measure` and `tolerance`."""
    names = parse_measurement_names(names)
    if tolerance is not None and Distances.name not in names:
        raise InputError(
            'tolerance= applies only to the NSD, so it requires measure=["distances"].'
        )
    return [
        *get_measurements(names),
        *([Distances(tolerance)] if Distances.name in names else []),
    ]


def validate_read_keywords(function_name: str, keywords: Iterable[str]) -> None:
    for name in keywords:
        if name not in READ_KEYWORDS:
            hint = f". Pass truth_{name}= or pred_{name}=." if name in SIDE_OPTIONS else ""
            raise TypeError(f"{function_name}() got an unexpected keyword argument {name!r}{hint}")


@dataclass(frozen=True)
class PipelineOptions:
    rules: Rules = field(default_factory=Rules)
    has_explicit_protocol: bool = True
    """If False, a preset among the inputs' encodings selects the protocol."""
    shared: ReadOptions = field(default_factory=ReadOptions)
    truth: ReadOptions = field(default_factory=ReadOptions)
    pred: ReadOptions = field(default_factory=ReadOptions)
    pairing: PairingOptions = field(default_factory=PairingOptions)
    measurements: tuple[Measurement | Distances, ...] = ()
    unknown_as_void: str | None = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> PipelineOptions:
        """Parse the parameters of `evaluate` and `Evaluator`. A value of None means unset."""
        values = {name: value for name, value in arguments.items() if value is not None}

        def select_values(names: Iterable[str], prefix: str = "") -> dict[str, Any]:
            return {name: values[prefix + name] for name in names if prefix + name in values}

        rules = Rules.from_arguments(values)
        pairing = PairingOptions(**select_values(("images", "pair_by", "align")))
        if "unknown_as_void" in values:
            validate_choice("unknown_as_void", values["unknown_as_void"], [*SIDES, "both"])
        is_reference = not rules.protocol_definition.refuses_ambiguity
        return cls(
            rules,
            "protocol" in values,
            ReadOptions(
                **select_values(SHARED_OPTIONS),
                reference=is_reference,
                explicit_pairing=pairing.explicit_pairing,
            ),
            ReadOptions(**select_values(READ_OPTIONS, "truth_")),
            ReadOptions(**select_values(PRED_OPTIONS) | select_values(READ_OPTIONS, "pred_")),
            pairing,
            tuple(parse_measurements(values.get("measure"), values.get("tolerance"))),
            values.get("unknown_as_void"),
        )

    def with_preset_protocol(self, *encodings: str | None) -> PipelineOptions:
        """Apply the protocol of the first preset among `encodings`, unless one was requested."""
        if self.has_explicit_protocol:
            return self
        rules = self.rules.with_protocol_of(*encodings)
        return self if rules is self.rules else replace(self, rules=rules)
