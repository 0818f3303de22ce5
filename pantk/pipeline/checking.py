"""Runs the checks of `evaluate` on one side, and collects every finding."""

from dataclasses import replace

import numpy as np

from pantk.analysis.bootstrap import find_small_classes
from pantk.core.encodings import BACKGROUND
from pantk.core.findings import (
    ERROR,
    WARNING,
    Finding,
    Side,
    create_finding,
    from_error,
    report_each_image,
    report_images,
)
from pantk.core.keys import find_images
from pantk.core.maps import LabelMaps
from pantk.core.runs import VOID
from pantk.engine.reduce import Execution
from pantk.errors import InputError
from pantk.measure.counting import count_pixels
from pantk.measure.evidence import add_prefix, probe_side
from pantk.measure.splitting import check_unsplit_masks, split_sides
from pantk.measure.tabulate import build_tables, find_segments
from pantk.metrics.ambiguity import find_ambiguities, has_several_objects
from pantk.metrics.diagnosis import find_defects, find_likely_mistakes
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.provenance import find_stale_areas
from pantk.metrics.rules import Rules
from pantk.pairing.inputs import PairingOptions, check_image_sizes
from pantk.validation.assumptions import FUSING, NAN_VOID, NEGATIVE_VOID, NO_DATA_ZERO, UNCOVERED
from pantk.validation.checks import check_split_stuff
from pantk.validation.labels import (
    check_conflicting_ids,
    check_duplicate_images,
    check_unknown_categories,
    check_void_listed,
    report_unreadable_images,
)

from .options import PipelineOptions
from .steps import InputPair, align_inputs, measure_overlaps


def check_maps(
    maps: LabelMaps, truth: LabelMaps | None, execution: Execution, pairing: PairingOptions
) -> tuple[int, list[Finding]]:
    """Return the number of checked images, and the findings."""
    side: Side = "truth" if truth is None else "pred"
    if truth is None:
        findings = check_duplicate_images(maps.image_ids, side) + check_void_listed(maps)
    else:
        inputs = InputPair(truth, maps, PipelineOptions(pairing=pairing))
        maps, findings = _pair_leniently(maps, truth, pairing)
    findings += (
        _check_pixels(maps, side, execution) if len(maps) else [create_finding("no_images", side)]
    )
    binary_mask_findings = [finding for finding in findings if finding.code == "binary_masks"]
    if binary_mask_findings and truth is not None and not _has_several_objects(truth, execution):
        findings.remove(binary_mask_findings[0])
    if truth is not None and not any(finding.severity == ERROR for finding in findings):
        findings += _check_pair(inputs, execution)
    return len(maps), list({str(finding): finding for finding in findings}.values())


def _check_pair(inputs: InputPair, execution: Execution) -> list[Finding]:
    """Find the ambiguities that only the overlaps of both sides show. Listed segments have none."""
    if all(maps.segments is not None for maps in inputs.sides):
        return []
    try:
        return find_ambiguities(measure_overlaps(align_inputs(inputs, execution), execution))
    except InputError as error:
        return from_error(error)


def _has_several_objects(truth: LabelMaps, execution: Execution) -> bool:
    return bool(truth.encoding.components) or has_several_objects(
        find_segments(truth, count_pixels([truth], execution)).segments
    )


def _pair_leniently(
    pred: LabelMaps, truth: LabelMaps, pairing: PairingOptions
) -> tuple[LabelMaps, list[Finding]]:
    """Pair `pred` with `truth` as far as possible, and return it with the findings."""
    try:
        inputs = align_inputs(InputPair(truth, pred, PipelineOptions(pairing=pairing)), None)
        truth, pred = shared = inputs.sides
        findings = list(inputs.findings)
    except InputError as error:
        findings, truth_indices = from_error(error), find_images(truth.image_ids, pred.image_ids)
        shared = (
            truth.select(truth_indices[truth_indices >= 0]),
            pred.select(np.flatnonzero(truth_indices >= 0)),
        )
        pred = replace(pred, categories=truth.categories)
    if len(truth.dims) == len(pred.dims):
        findings += check_image_sizes(*shared, thorough=True)
    if truth.segments is not None and FUSING.is_assumed_by(pred.encoding) and truth.categories:
        findings += check_split_stuff(
            truth.image_ids,
            truth.get_decoder().get_declared_segments().drop_duplicates()[0],
            truth.categories,
        )
    return pred, findings


def _check_pixels(maps: LabelMaps, side: Side, execution: Execution) -> list[Finding]:
    counts = count_pixels([maps], execution)
    findings = report_unreadable_images(maps.image_ids, counts.errors)
    readable_indices = np.delete(np.arange(len(maps)), list(counts.errors))
    if not len(readable_indices):
        return findings
    is_readable = np.isin(counts.columns["image"], readable_indices)
    columns = {name: column[is_readable] for name, column in counts.columns.items()}
    columns["image"] = np.searchsorted(readable_indices, columns["image"])
    contested = [
        (0, int(readable_indices.searchsorted(image_index)), count)
        for _, image_index, count in counts.contested
        if image_index not in counts.errors
    ]
    maps, counts = (
        maps.select(readable_indices),
        replace(counts, columns=columns, contested=contested),
    )
    try:
        if maps.encoding.components:
            (maps,) = split_sides([maps], execution)
            counts = count_pixels([maps], execution)
        lookup = find_segments(maps, counts)
    except InputError as error:
        return findings + from_error(error)
    segments, ids = lookup.segments, maps.image_ids
    findings += check_conflicting_ids(ids, segments, segments.conflict, side)
    mismatches = report_each_image("unlisted_id", side, ids, *lookup.unlisted)
    mismatches += report_each_image("absent_id", side, ids, *lookup.absent)

    # Evaluating the side against itself yields the findings that an evaluation would report.
    tables = build_tables(maps, maps, counts, lookup, lookup)
    tables.image_columns.update(add_prefix(side, probe_side(maps, segments, execution, side)))
    evaluation = Evaluation(tables, Rules(protocol="panopticapi"), tables.categories)
    table_findings = [*tables.findings, *find_defects(tables), *find_likely_mistakes(evaluation)]
    table_findings += find_ambiguities(tables) + check_unsplit_masks(
        ids, segments, tables.image_columns, "pred"
    )
    findings += [
        finding
        for finding in table_findings
        if finding.side == side and finding.code != "binary_prediction"
    ]
    if side == "pred":
        return findings + mismatches + check_unknown_categories(ids, segments, maps.categories)
    # Whether these matter depends on the prediction, but they will for most.
    for assumption, kind in ((UNCOVERED, VOID), (NO_DATA_ZERO, BACKGROUND)):
        if assumption.is_assumed_by(maps.encoding):
            image_indices = tables.pairs.image[tables.pairs.truth == kind]
            findings += report_images(
                assumption.key, side, ids, image_indices, usual="background=0"
            )
    is_missing_void = any(item.is_assumed_by(maps.encoding) for item in (NAN_VOID, NEGATIVE_VOID))
    if is_missing_void and len(segments) and BACKGROUND not in tables.pairs.truth:
        image_indices = tables.pairs.image[tables.pairs.truth == VOID]
        findings += report_images("missing_background", side, ids, image_indices)
    stale = tables.truth.take(find_stale_areas(tables))
    return [
        *(replace(finding, severity=WARNING) for finding in mismatches),
        *findings,
        *report_each_image("stale_area_id", side, ids, stale.image, stale.id),
        *_check_rare_classes(evaluation),
    ]


def _check_rare_classes(evaluation: Evaluation) -> list[Finding]:
    names, segment_counts = (
        evaluation.categories.names,
        evaluation.by_class["tp"] + evaluation.by_class["fn"],
    )
    class_indices = np.flatnonzero(find_small_classes(evaluation) & (segment_counts > 0))
    names_by_code = {
        "few_segments": [f"{names[index]} ({segment_counts[index]})" for index in class_indices],
        "no_segments": names[segment_counts == 0].tolist(),
    }
    return [
        create_finding(code, "truth", names=class_names)
        for code, class_names in names_by_code.items()
        if class_names
    ]
