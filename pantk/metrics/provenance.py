"""Whether the reference evaluator, panopticapi, would give the same numbers."""

import numpy as np

from pantk.core.categories import UNSTATED
from pantk.core.encodings import BACKGROUND
from pantk.core.findings import SIDES, Finding, create_finding, report_images
from pantk.core.tables import OverlapTables
from pantk.validation.assumptions import UNCOVERED_BACKGROUND
from pantk.validation.checks import find_predictions_on

from .candidates import find_candidates, find_last_crowds
from .evaluation import Evaluation
from .matching import FN, FP, Matching
from .pq_variants import match_all_classes
from .rules import Rules


def find_stale_areas(tables: OverlapTables) -> np.ndarray:
    truth = tables.truth
    return (truth.stated_area >= 0) & (truth.stated_area != truth.area) & (truth.area > 0)


GENERAL_DEVIATIONS = ("other_rules", "no_isthing", "reference_splits_nothing")
"""The codes that come with every input of a kind, or with every use of a rule."""


def is_reference_input(tables: OverlapTables) -> bool:
    """Whether panopticapi defines both inputs: 2-D maps of listed segment ids, unchanged."""
    return tables.metadata["truth"]["zero"] == "void" and all(
        metadata["encoding"] == "table"
        and not (metadata["merge_rule"] or metadata.get("fuse_stuff"))
        and not metadata.keys() & {"dims", "void", "background", "connectivity"}
        for metadata in tables.metadata.values()
    )


def find_reference_deviations(evaluation: Evaluation) -> list[Finding]:
    """Each reason why the reference would not, or could not, give these numbers."""
    tables, rules, truth = evaluation.tables, evaluation.rules, evaluation.tables.truth
    protocol, findings = rules.protocol_definition, []
    is_comparable = protocol.follows_reference and rules == Rules(protocol=rules.protocol)
    if not is_comparable:
        findings.append(create_finding("other_rules", theirs=str(Rules()), ours=str(rules)))
    unstated_names = evaluation.categories.names[evaluation.categories.isthing == UNSTATED]
    if len(unstated_names):
        findings.append(
            create_finding("no_isthing", "truth", count=len(unstated_names), names=unstated_names)
        )
    split_sides = [side for side in SIDES if "connectivity" in tables.metadata[side]]
    findings += [create_finding("reference_splits_nothing", side) for side in split_sides[:1]]
    if not is_comparable:
        return findings

    is_stale = find_stale_areas(tables)
    if is_stale.any():
        areas = np.where(is_stale, truth.stated_area, truth.area)
        reference = match_all_classes(
            tables, find_candidates(tables, protocol, areas), protocol, rules.threshold
        )
        changed_images = truth.image[
            (reference.truth.iou != evaluation.matching.truth.iou)
            & (evaluation.category_indices[0] >= 0)
        ]
        findings += report_images(
            "reference_trusts_area", "truth", tables.image_ids, changed_images
        )
    if UNCOVERED_BACKGROUND.key in tables.metadata["truth"].get("assumed", ()):
        findings += report_images(
            "reference_takes_void",
            "truth",
            tables.image_ids,
            find_predictions_on(tables, BACKGROUND),
        )
    has_multiple_crowds = truth.iscrowd.any() and (truth.iscrowd & ~find_last_crowds(tables)).any()
    if has_multiple_crowds or (truth.area == 0).any():
        findings += _find_protocol_differences(
            evaluation, evaluation.with_rules(protocol="panopticapi").matching
        )
    return findings


def _find_protocol_differences(evaluation: Evaluation, reference: Matching) -> list[Finding]:
    tables, matching = evaluation.tables, evaluation.matching
    is_extra_fn = (
        (reference.truth.outcome == FN)
        & (matching.truth.outcome != FN)
        & (evaluation.category_indices[0] >= 0)
    )
    is_extra_fp = (
        (reference.pred.outcome == FP)
        & (matching.pred.outcome != FP)
        & (evaluation.category_indices[1] >= 0)
    )
    image_ids = tables.image_ids
    return [
        *report_images(
            "reference_misses_empty", "truth", image_ids, tables.truth.image[is_extra_fn]
        ),
        *report_images(
            "reference_sees_last_crowd", "pred", image_ids, tables.pred.image[is_extra_fp]
        ),
    ]
