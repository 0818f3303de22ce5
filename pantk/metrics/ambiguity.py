"""Rejects ambiguous inputs whose interpretations would give different scores.

These checks need all the images, so they run on the tables, when the result is built.
"""

from dataclasses import replace

import numpy as np

from pantk.core.encodings import BACKGROUND
from pantk.core.findings import SIDES, Finding, Side, raise_for_errors
from pantk.core.runs import VOID
from pantk.core.tables import MeasuredSegments, OverlapTables
from pantk.measure.distances import Distances, check_mixed_units
from pantk.measure.evidence import remove_prefix
from pantk.measure.splitting import check_unsplit_masks, read_original_labels
from pantk.pairing.images import check_name_conflicts
from pantk.validation.assumptions import (
    UNCOVERED,
    UNCOVERED_BACKGROUND,
    UNCOVERED_VOID,
    Assumption,
    find_violations,
)
from pantk.validation.checks import Evidence

from .protocols import EvaluationProtocol


def resolve_assumptions(tables: OverlapTables, protocol: EvaluationProtocol) -> OverlapTables:
    """Relabel `tables` for `protocol`. Raise if it rejects an assumption that affects scores."""
    assumed_keys = tables.metadata["truth"].get("assumed", ())
    if protocol.refuses_ambiguity:
        if UNCOVERED_VOID.key in assumed_keys:
            tables = _relabel_uncovered(tables, BACKGROUND, UNCOVERED_BACKGROUND)
        raise_for_errors(find_ambiguities(tables))
    elif UNCOVERED_BACKGROUND.key in assumed_keys:
        # Background that is merged with existing void cannot be separated again.
        is_reversible = VOID not in tables.pairs.truth
        tables = _relabel_uncovered(tables, VOID, UNCOVERED_VOID if is_reversible else UNCOVERED)
    return tables


def _relabel_uncovered(tables: OverlapTables, kind: int, assumption: Assumption) -> OverlapTables:
    """Relabel the pixels outside the truth's masks as `kind`. The reference uses VOID."""
    rows, metadata = tables.pairs.truth, tables.metadata["truth"]
    pairs = replace(tables.pairs, truth=np.where(np.isin(rows, (VOID, BACKGROUND)), kind, rows))
    replaced_keys = (UNCOVERED.key, UNCOVERED_BACKGROUND.key, UNCOVERED_VOID.key)
    keys = [*(key for key in metadata["assumed"] if key not in replaced_keys), assumption.key]
    metadata = metadata | {"assumed": keys, "zero": "void" if kind == VOID else "background"}
    return replace(tables, pairs=pairs, metadata=tables.metadata | {"truth": metadata})


def _gather_evidence(tables: OverlapTables, side: Side) -> Evidence:
    return Evidence(
        side,
        tables.image_ids,
        replace(getattr(tables, side), id=read_original_labels(tables, side)),
        tables.categories,
        tables.metadata[side].get("assumed", ()),
        remove_prefix(side, tables.image_columns),
    )


def find_ambiguities(tables: OverlapTables) -> list[Finding]:
    image_ids, truth = tables.image_ids, tables.truth
    findings = check_name_conflicts(tables)
    for side in SIDES:
        findings += find_violations(_gather_evidence(tables, side), tables)
    if volume_findings := [item for item in findings if item.code == "volume_values"]:
        # One `encoding` resolves all of these.
        others = [item for item in findings if item.code not in ("volume_values", "class_maps")]
        findings = [volume_findings[0], *others]
    findings += check_unsplit_masks(image_ids, truth, tables.image_columns, "truth")
    if distances := tables.measurements.get(Distances.name):  # batches may differ from one another
        findings += check_mixed_units(tables, **distances.settings)
    binary_masks = check_unsplit_masks(image_ids, tables.pred, tables.image_columns, "pred")
    if binary_masks and ("connectivity" in tables.metadata["truth"] or has_several_objects(truth)):
        findings += binary_masks
    return findings


def has_several_objects(truth: MeasuredSegments) -> bool:
    return bool(np.bincount(truth.image[(truth.area > 0) & ~truth.iscrowd]).max(initial=0) > 1)
