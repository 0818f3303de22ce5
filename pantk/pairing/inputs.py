"""Pairs the truth and the prediction, so that they have the same images, sizes and categories."""

from dataclasses import dataclass, replace

import numpy as np

from pantk.core.findings import Finding, create_finding, raise_for_errors
from pantk.core.maps import LabelMaps
from pantk.engine.tiles import MAX_TILE_PIXELS
from pantk.errors import validate_choice
from pantk.validation.labels import (
    check_duplicate_images,
    check_unknown_categories,
    check_void_listed,
    describe_size_mismatch,
)

from .categories import pair_categories
from .images import PAIRINGS, find_alternative_order, has_file_names, pair_images
from .pixels import ALIGNMENTS, align_pixels


@dataclass(frozen=True)
class PairingOptions:
    """How the two sides correspond. `pantk.evaluate` describes the options."""

    images: str = "all"
    pair_by: str | None = None
    align: str | None = None

    def __post_init__(self) -> None:
        validate_choice("images", self.images, ["all", "shared"])
        for name, choices in (("pair_by", PAIRINGS), ("align", ALIGNMENTS)):
            if getattr(self, name) is not None:
                validate_choice(name, getattr(self, name), choices)

    @property
    def explicit_pairing(self) -> frozenset[str]:
        return frozenset(name for name in ("pair_by", "align") if getattr(self, name))


def pair_inputs(
    truth: LabelMaps, pred: LabelMaps, pairing: PairingOptions, *, strict: bool = True
) -> tuple[LabelMaps, LabelMaps, list[Finding]]:
    """Return both sides with the truth's images, pixels and categories, and the findings.

    Unless `strict`, ambiguous input that the reference evaluator would score is accepted.
    """
    if len(truth) == 0:
        raise_for_errors([create_finding("no_images", "truth")])
    raise_for_errors(
        check_duplicate_images(truth.image_ids, "truth")
        + check_duplicate_images(pred.image_ids, "pred")
    )
    truth, pred = _drop_files_of(pred, truth), _drop_files_of(truth, pred)
    pred_indices, notes = pair_images(truth, pred, pairing.pair_by, strict=strict)
    missing_ids = truth.image_ids[pred_indices < 0]
    if len(missing_ids) and (pairing.images == "all" or len(missing_ids) == len(truth)):
        raise_for_errors([_report_missing_predictions(missing_ids, truth, pred, pairing.pair_by)])
    if len(missing_ids):
        notes.append(
            create_finding("images_left_out", "truth", missing_ids, count=len(missing_ids))
        )
    if len(pred) > len(truth) - len(missing_ids):
        extra_ids = np.delete(pred.image_ids, pred_indices[pred_indices >= 0])
        notes.append(create_finding("extra_images", "pred", extra_ids, count=len(extra_ids)))
    truth, pred = (
        truth.select(np.flatnonzero(pred_indices >= 0)),
        pred.select(pred_indices[pred_indices >= 0]),
    )
    pred = replace(pred, image_ids=truth.image_ids)
    pred, category_notes = pair_categories(truth, pred, strict=strict)
    truth, pred = _inherit_components(truth, pred), _inherit_components(pred, truth)
    if not strict:
        truth, pred = _as_lenient(truth), _as_lenient(pred)
    truth, pred, alignment_notes = align_pixels(truth, pred, pairing.align)
    notes += category_notes + alignment_notes
    raise_for_errors(
        check_image_sizes(truth, pred)
        + check_void_listed(truth)
        + check_unknown_categories(pred.image_ids, pred.segments, truth.categories)
    )
    return truth, pred, notes


def _drop_files_of(other: LabelMaps, maps: LabelMaps) -> LabelMaps:
    """Drop the files that the pattern of `maps` matched, but a more specific one gave to `other`.

    In Cellpose's directory, "{id}_masks.png" also matches each "{id}_cp_masks.png".
    """
    if len(other) >= len(maps) or not has_file_names(maps, other) or maps.paths or other.paths:
        return maps
    paths, other_paths = maps.source.get_locations(), other.source.get_locations()
    if (len(paths), len(other_paths)) != (len(maps), len(other)):
        return maps
    other_ids = dict(zip(other_paths, map(str, other.image_ids), strict=True))
    ids = map(str, maps.image_ids)
    is_own = [other_ids.get(path, id_) == id_ for path, id_ in zip(paths, ids, strict=True)]
    return maps.select(np.flatnonzero(is_own))


def _report_missing_predictions(
    missing: np.ndarray, truth: LabelMaps, pred: LabelMaps, pair_by: str | None
) -> Finding:
    advice = 'To score only the shared images, pass images="shared" (--images shared).'
    if len(missing) == len(truth):
        advice = 'To pair files by part of their name, use a pattern: "{id}_masks.png".'
        if pair_by != "file_name" and has_file_names(truth, pred):
            advice += ' If only their ids differ, pass pair_by="file_name".'
    in_order = len(truth) == len(pred) and not (
        find_alternative_order(truth) or find_alternative_order(pred)
    )
    if in_order and (pred.has_automatic_ids or truth.has_automatic_ids):
        advice = (
            "One side has no image ids, only positions. To pair the images in their stored order, "
            'pass pair_by="order". Otherwise pass image_ids=.'
        )
    elif in_order and len(missing) == len(truth):
        advice += ' To pair them in their stored order, pass pair_by="order".'
    if pred.merge_rule:
        advice = f"If the model found nothing in them, open the masks with like=truth. {advice}"
    details = {"total": len(truth), "predicted": pred.image_ids, "advice": advice}
    return create_finding("no_prediction", "pred", missing, count=len(missing), **details)


def _inherit_components(maps: LabelMaps, other: LabelMaps) -> LabelMaps:
    """Split a class map, which has no instances, into components if the other side is split."""
    encoding, other_encoding = maps.encoding, other.encoding
    if (
        encoding.kind != "semantic"
        or encoding.components is not None
        or not other_encoding.components
    ):
        return maps
    return replace(
        maps, encoding=replace(encoding, components=True, connectivity=other_encoding.connectivity)
    )


def _as_lenient(maps: LabelMaps) -> LabelMaps:
    source = maps.source.as_lenient()
    return replace(
        maps, source=source, originals=source if maps.originals is maps.source else maps.originals
    )


def check_image_sizes(
    truth: LabelMaps, pred: LabelMaps, *, thorough: bool = False
) -> list[Finding]:
    """Report images whose sizes differ. Unless `thorough`, the pixel pass checks small PNGs."""
    truth_shapes, pred_shapes = truth.source.shapes, pred.source.shapes
    is_unequal = (truth_shapes != pred_shapes).any(axis=1)
    are_exact = truth.source.has_exact_shapes and pred.source.has_exact_shapes
    if thorough:
        is_unequal |= ~truth_shapes.all(axis=1)
    elif not are_exact:
        # A JSON may leave out or misstate a size, so the PNG is checked when it is read.
        is_unequal &= np.maximum(truth_shapes, pred_shapes).prod(axis=1) > MAX_TILE_PIXELS
    image_indices = np.flatnonzero(is_unequal)
    if not len(image_indices):
        return []
    shapes = (
        side.source.select(image_indices).with_exact_shapes().shapes.tolist()
        for side in (truth, pred)
    )
    return [
        create_finding("unequal_sizes", None, [image_id], cause=describe_size_mismatch(a, b))
        for image_id, a, b in zip(truth.image_ids[image_indices].tolist(), *shapes, strict=True)
        if a != b and (min(a + b) > 0 or are_exact)
    ]
