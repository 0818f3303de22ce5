"""The matching of PQ and of its variants.

- PQ (Kirillov et al., 2019) matches things and stuff alike, one to one.
- PQ† (Porzi et al., 2019) matches things as PQ does, and scores stuff by IoU, with no threshold.
- Boundary PQ (Cheng et al., 2021) gives a pair the smaller of its mask IoU and its boundary IoU.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pantk.core.categories import STUFF
from pantk.core.keys import factorize_pairs, find_pairs, sum_by, take_with_default
from pantk.core.runs import VOID
from pantk.core.tables import OverlapTables
from pantk.errors import InputError
from pantk.measure.bands import Bands
from pantk.measure.measurement import Measurement

from .candidates import Candidates, compute_iou
from .matching import (
    EMPTY,
    FP,
    IGNORED,
    POOLED,
    Matching,
    SideOutcomes,
    choose_matches,
    compute_unmatched_outcomes,
)
from .protocols import EvaluationProtocol


@dataclass(frozen=True)
class PQVariant:
    """A way to give each segment an outcome. Scores, causes and intervals follow from those."""

    name: str
    """For titles, such as "PQ†"."""
    match: Callable[[OverlapTables, Candidates, EvaluationProtocol, float], Matching]
    """Its last argument is the threshold."""
    prefix: str = ""
    """What the keys of `Result.to_dict` start with."""
    settings: tuple[str, ...] = ()
    """Its settings, as text for display."""
    iou: Callable[[OverlapTables, Candidates], np.ndarray] = lambda _, candidates: (
        candidates.mask_iou
    )
    """Each candidate's score, which is thresholded and summed."""
    iou_name: str = "IoU"
    measurements: tuple[Measurement, ...] = ()
    """What the pass over the pixels must measure, besides overlaps."""


def match_all_classes(
    tables: OverlapTables, candidates: Candidates, protocol: EvaluationProtocol, threshold: float
) -> Matching:
    truth_rows, pred_rows, iou = choose_matches(
        tables, candidates, candidates.same_category, protocol, threshold
    )
    truth_outcomes, pred_outcomes = compute_unmatched_outcomes(tables, candidates, protocol)
    return Matching(
        SideOutcomes.from_matches(truth_outcomes, tables.truth.area, truth_rows, pred_rows, iou),
        SideOutcomes.from_matches(pred_outcomes, tables.pred.area, pred_rows, truth_rows, iou),
    )


STANDARD_VARIANT = PQVariant("PQ", match_all_classes)


def match_with_pooled_stuff(
    tables: OverlapTables, candidates: Candidates, protocol: EvaluationProtocol, threshold: float
) -> Matching:
    """A region is all of one stuff class in one image's truth. Its first segment is its TP."""
    truth, pred, pairs = tables.truth, tables.pred, tables.pairs
    if not (tables.categories.isthing == STUFF).any():
        raise InputError(
            'metric="pq_dagger" changes only how stuff is scored, and no category has isthing=0.'
        )
    truth_is_stuff = (tables.categories.get_kinds(truth.category) == STUFF) & ~truth.iscrowd
    pred_is_stuff = tables.categories.get_kinds(pred.category) == STUFF

    rows = np.flatnonzero(truth_is_stuff & (truth.area > 0))
    region_of_row, first_indices = factorize_pairs(truth.image[rows], truth.category[rows])
    regions, same_category = rows[first_indices], candidates.same_category
    region_of_pred = find_pairs(
        truth.image[regions], truth.category[regions], pred.image, pred.category
    )
    bin_count = len(regions) + 1  # the last bin collects the region index -1
    intersection = sum_by(
        region_of_pred[candidates.pred[same_category]], candidates.pixels[same_category], bin_count
    )[:-1]
    non_void_pixels = pairs.pixels * (pairs.truth != VOID)
    pred_area = sum_by(
        take_with_default(region_of_pred, pairs.pred, -1), non_void_pixels, bin_count
    )[:-1]
    area = truth.area.copy()
    area[regions] = sum_by(region_of_row, truth.area[rows], len(regions))
    union = area[regions] + pred_area - intersection

    is_thing_pair = same_category & ~pred_is_stuff[candidates.pred]
    truth_rows, pred_rows, iou = choose_matches(
        tables, candidates, is_thing_pair, protocol, threshold
    )
    truth_codes, pred_codes = compute_unmatched_outcomes(tables, candidates, protocol)
    truth_codes[truth_is_stuff] = np.where(truth.area > 0, POOLED, EMPTY)[truth_is_stuff]
    pred_codes[pred_is_stuff] = np.where(region_of_pred >= 0, POOLED, IGNORED)[pred_is_stuff]
    tp_rows, partners = (
        np.append(truth_rows, regions),
        np.append(pred_rows, np.full(len(regions), -1)),
    )
    truth_outcomes = SideOutcomes.from_matches(
        truth_codes, area, tp_rows, partners, np.append(iou, intersection / union)
    )
    if not protocol.pools_stuff_iou:
        return Matching(
            truth_outcomes,
            SideOutcomes.from_matches(pred_codes, pred.area, pred_rows, truth_rows, iou),
        )

    # Weighted by its union, each region adds to one IoU over all the images. So does stuff that is
    # predicted where the truth has none: it is an FP, which counts half, of twice its size.
    is_false_stuff = pred_is_stuff & (region_of_pred < 0) & (candidates.non_void_area > 0)
    pred_codes[is_false_stuff], truth_weight = FP, np.ones(len(truth))
    truth_weight[regions] = union
    pred_weight = np.where(is_false_stuff, 2.0 * candidates.non_void_area, 1.0)
    return Matching(
        replace(truth_outcomes, weight=truth_weight),
        replace(
            SideOutcomes.from_matches(pred_codes, pred.area, pred_rows, truth_rows, iou),
            weight=pred_weight,
        ),
    )


DAGGER_VARIANT = PQVariant("PQ†", match_with_pooled_stuff, prefix="dagger_")


def _compute_pair_iou(bands: Bands, tables: OverlapTables, candidates: Candidates) -> np.ndarray:
    measured, pairs = tables.measurements.get(bands.name), tables.pairs
    if measured is None or measured.settings != bands.settings:
        raise InputError(
            f"Bands of width {bands.ratio} were not measured, and measuring them reads "
            f"pixels: call evaluate(..., boundary={bands.ratio})."
        )
    columns = measured.columns
    non_void_band = columns["pred_band"] * (pairs.truth != VOID)
    truth_band = sum_by(np.maximum(pairs.truth, -1), columns["truth_band"], len(tables.truth) + 1)
    pred_band = sum_by(np.maximum(pairs.pred, -1), non_void_band, len(tables.pred) + 1)
    intersection = columns["both_bands"][candidates.rows]
    return np.minimum(
        candidates.mask_iou,
        compute_iou(intersection, truth_band[candidates.truth], pred_band[candidates.pred]),
    )


def create_boundary_variant(ratio: float) -> PQVariant:
    """`ratio` is the band's width as a fraction of the image's diagonal."""
    return PQVariant(
        "Boundary PQ",
        match_all_classes,
        prefix="boundary_",
        settings=(f"band {ratio:g} of the diagonal",),
        iou=partial(_compute_pair_iou, Bands(ratio)),
        iou_name="The smaller of mask IoU and boundary IoU",
        measurements=(Bands(ratio),),
    )
