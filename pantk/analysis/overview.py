"""The data that is printed or logged for a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pantk.core.findings import Finding
from pantk.metrics.counts import QUALITY_KEYS
from pantk.metrics.diagnosis import find_defects, find_likely_mistakes
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.match_scores import (
    MATCH_KEYS,
    check_unmeasured_matches,
    get_distance_settings,
    has_distances,
)
from pantk.metrics.provenance import (
    GENERAL_DEVIATIONS,
    find_reference_deviations,
    is_reference_input,
)
from pantk.metrics.registry import Headline, get_statistics, get_variable_name, list_headlines
from pantk.metrics.rules import Rules
from pantk.metrics.score_table import ScoreTable

from .reading import describe_reading


@dataclass
class Overview:
    """Each property is computed lazily, since each iterates over every segment."""

    evaluation: Evaluation
    requested_keys: Sequence[str] = ()
    """The user's `scores`, which are shown before all others."""
    as_reference: bool = False
    """Whether to report as hotcoco does, for `pantk.panoptic`: with every deviation."""

    @cached_property
    def headlines(self) -> list[Headline]:
        """The default scores beside PQ, such as STQ."""
        return list_headlines(self.evaluation)

    @cached_property
    def has_distances(self) -> bool:
        return has_distances(self.evaluation)

    @property
    def has_tracks(self) -> bool:
        keys = (key for line in self.headlines for key in line.keys)
        terms = (get_statistics(self.evaluation, key).terms for key in keys)
        return any(term["tracks"].values.any() for term in terms if "tracks" in term)

    @property
    def keys(self) -> list[str]:
        """Every score that is shown, besides PQ's."""
        line_keys = (key for line in self.headlines for key in line.keys)
        return [*self.requested_keys, *line_keys, *(MATCH_KEYS if self.has_distances else ())]

    @cached_property
    def scores(self) -> ScoreTable:
        return ScoreTable.from_evaluation(self.evaluation, self.keys)

    @cached_property
    def distance_settings(self) -> dict[str, Any]:
        """The `unit` and the `tolerance` of the distances. Unknown values are omitted."""
        return get_distance_settings(self.evaluation)

    @cached_property
    def inputs(self) -> dict[str, dict[str, Any]]:
        tables = self.evaluation.tables
        inputs = {
            side: {
                **metadata,
                "contested_pixels": int(tables.get_image_column(f"{side}_contested_pixels").sum()),
            }
            for side, metadata in tables.metadata.items()
        }
        inputs["truth"]["crowds"] = int(tables.truth.iscrowd.sum())
        return inputs

    @cached_property
    def reference_findings(self) -> list[Finding]:
        """Why panopticapi would not give these numbers."""
        return find_reference_deviations(self.evaluation)

    @cached_property
    def findings(self) -> list[Finding]:
        evaluation, tables = self.evaluation, self.evaluation.tables
        findings = [*tables.findings, *find_defects(tables), *find_likely_mistakes(evaluation)]
        findings += check_unmeasured_matches(evaluation)
        if self.as_reference:
            return findings + self.reference_findings
        deviations = self.reference_findings if is_reference_input(tables) else []
        return findings + [item for item in deviations if item.code not in GENERAL_DEVIATIONS]

    @property
    def provenance(self) -> str:
        is_defined = self.as_reference or is_reference_input(self.evaluation.tables)
        return "parity_verified" if is_defined and not self.reference_findings else "extension"

    @property
    def claim(self) -> str:
        """What a printout says of the numbers' agreement with another evaluator, or ""."""
        if self.as_reference or self.provenance == "parity_verified":
            return self.provenance
        rules = self.evaluation.rules
        reference = rules.protocol_definition.reference
        is_unchanged = rules == Rules(rules.threshold, rules.protocol)
        return f"follows {reference}" if reference and is_unchanged else ""

    @property
    def reading(self) -> str:
        return describe_reading(self.evaluation.tables)

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.findings))

    def to_flat_dict(self, per_class: bool) -> dict[str, float]:
        """The requested scores under their keys, or else the default ones under their variables."""
        scores, rules = self.scores, self.evaluation.rules
        names = {key: rules.variant.prefix + key for key in QUALITY_KEYS}
        if self.requested_keys:
            names = {key: names.get(key, key) for key in self.requested_keys}
            return scores.to_flat_dict(names, per_class=per_class)
        values: dict[str, float] = {}
        for line in self.headlines:
            variables = {key: get_variable_name(key) for key in line.keys}
            values |= scores.to_flat_dict(variables, groups=line.has_groups)
        values |= scores.to_flat_dict(names, per_class=per_class) | {"threshold": rules.threshold}
        if self.has_distances:
            values |= scores.to_flat_dict(
                {k: get_variable_name(k) for k in MATCH_KEYS}, groups=False
            )
            values |= {k: v for k, v in self.distance_settings.items() if k == "tolerance"}
        return values
