"""Pairs truth and predicted images by id, file name, frame, time or order."""

from hashlib import blake2b
from typing import Any

import numpy as np

from pantk.core.findings import Finding, Side, create_finding, raise_for_errors, report_images
from pantk.core.keys import find_duplicate_ids, find_images, find_indices, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.names import derive_image_names
from pantk.core.sequences import get_frame_names, get_natural_key
from pantk.core.tables import OverlapTables
from pantk.errors import InputError

PAIRINGS = ("id", "file_name", "frame", "order")


def find_alternative_order(maps: LabelMaps) -> list[Any] | None:
    """Return another plausible order of the ids for a list that has no ids, or None."""
    ids = maps.image_ids
    if ids.dtype.kind == "i":
        sorted_ids = np.sort(ids)
        is_range = np.array_equal(sorted_ids, np.arange(len(ids)))
        return sorted_ids.tolist() if is_range and (sorted_ids != ids).any() else None
    texts = ids.tolist()
    if ids.dtype.kind != "O":
        return None
    is_range = set(texts) == set(map(str, range(len(texts))))
    if not is_range and not ("file_name" in maps.coords and texts == sorted(texts)):
        return None
    natural_order = sorted(texts, key=get_natural_key)
    return None if natural_order == texts else natural_order


def _match_ignoring_leading_zeros(
    truth: LabelMaps, pred: LabelMaps, pred_indices: np.ndarray
) -> np.ndarray:
    """Pair ids ignoring leading zeros, or return `pred_indices` if that creates duplicates."""
    truth_names, pred_names = (
        np.array([get_natural_key(str(image_id)) for image_id in side.image_ids], object)
        for side in (truth, pred)
    )
    are_unique = len(set(truth_names)) == len(truth_names) and len(set(pred_names)) == len(
        pred_names
    )
    return find_images(pred_names, truth_names) if are_unique else pred_indices


def get_image_names(maps: LabelMaps, coord: str | None = None) -> np.ndarray:
    """Return each image's file name, or its id if `maps` has no file names."""
    file_names = maps.coords.get(coord or "photo_name", maps.coords.get("file_name"))
    names = (
        map(str, maps.image_ids.tolist()) if file_names is None else derive_image_names(file_names)
    )
    return np.array(list(names), object)


def _find_conflicts(by_id: np.ndarray, by_name: np.ndarray) -> np.ndarray:
    """Mark images whose match by name differs from their match by id, or is another image's."""
    has_name_match = by_name >= 0
    return has_name_match & (by_name != by_id) & ((by_id >= 0) | np.isin(by_name, by_id))


def find_ids_by_file_name(names: list[str], like: LabelMaps) -> list[Any]:
    """Return the id in `like` for each file name, if its file names and ids are unambiguous.

    Exporters number images in their own order, so "10.png" need not be image 10.
    """
    file_names, ids = np.array(names, object), like.image_ids.tolist()
    by_id = by_name = find_images(like.image_ids, file_names)
    if "file_name" in like.coords:
        by_name = find_images(get_image_names(like, "file_name"), file_names)
    if (by_name < 0).all() and "photo_name" in like.coords:
        by_name = find_images(get_image_names(like), file_names)
    truth_indices = np.where(by_name < 0, by_id, by_name)
    if _find_conflicts(by_id, by_name).any():
        complete = [indices for indices in (by_id, by_name) if (indices >= 0).sum() == len(like)]
        if len(complete) != 1:
            return names  # pair_images reports the conflict
        truth_indices = complete[0]
    used_ids = {str(image_id) for image_id in ids}
    return [
        ids[image_index] if image_index >= 0 else f"{name} (file)" if name in used_ids else name
        for name, image_index in zip(names, truth_indices.tolist(), strict=True)
    ]


def pair_images(
    truth: LabelMaps, pred: LabelMaps, pair_by: str | None, *, strict: bool
) -> tuple[np.ndarray, list[Finding]]:
    """Return each truth image's index in `pred` (or -1), and any `has_ambiguous_order` finding.

    The finding is an error only if it covers all images: one batch may be ambiguous by chance.
    """
    if pair_by == "order":
        if len(truth) != len(pred):
            raise InputError(
                f'pair_by="order" requires equal image counts, got {len(pred):,} predicted and '
                f"{len(truth):,} truth images.",
                options=["pair_by"],
            )
        return np.arange(len(truth)), []
    if pair_by == "file_name":
        return find_images(get_image_names(pred), get_image_names(truth)), []
    pred_indices = find_images(pred.image_ids, truth.image_ids)
    if pair_by == "id":
        return pred_indices, []
    if (
        by_frame := _pair_by_frame(truth, pred, pred_indices, required=pair_by == "frame")
    ) is not None:
        return by_frame, []
    if (
        "time" in truth.coords.keys() | pred.coords.keys()
        and (by_time := _pair_by_time(truth, pred)) is not None
    ):
        return by_time, []
    if len(truth) == len(pred) == 1 and (truth.is_single or pred.is_single):
        return np.zeros(1, int), []
    if ambiguity := _detect_ambiguous_order(truth, pred, pred_indices):
        if len(truth) != len(pred):
            raise_for_errors([ambiguity])
        return np.arange(len(truth)), [ambiguity] if strict else []
    if has_file_names(truth, pred):
        if strict:
            _validate_names_match_ids(truth, pred, pred_indices)
        if (pred_indices < 0).any():
            pred_indices = _match_ignoring_leading_zeros(truth, pred, pred_indices)
    return pred_indices, []


def has_file_names(truth: LabelMaps, pred: LabelMaps) -> bool:
    return "file_name" in truth.coords and "file_name" in pred.coords


def build_name_columns(truth: LabelMaps, pred: LabelMaps) -> dict[str, np.ndarray]:
    """Return image columns with both sides' name hashes, for pairs whose file names differ.

    They reveal a conflict between names and ids that spans batches, once those are concatenated.
    """
    truth_names, pred_names = get_image_names(truth), get_image_names(pred)
    is_named_by_id = pred_names == pred.image_ids.astype(str)
    differs = (truth_names != pred_names) & ~(is_named_by_id & (not pred.paths))
    if not differs.any():
        return {}
    return {
        f"{side}_name": np.array([*map(_hash_name, names)], np.int64) * differs
        for side, names in (("truth", truth_names), ("pred", pred_names))
    }


def _hash_name(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=7).digest())


def check_name_conflicts(tables: OverlapTables) -> list[Finding]:
    image_indices = np.flatnonzero(tables.get_image_column("truth_name"))
    truth_hashes, pred_hashes = (
        tables.get_image_column(f"{side}_name")[image_indices] for side in ("truth", "pred")
    )
    if len(set(truth_hashes)) < len(image_indices) or len(set(pred_hashes)) < len(image_indices):
        return []  # duplicate names do not identify images
    matches = find_indices(pred_hashes, truth_hashes)
    return report_images("names_clash_across", None, tables.image_ids, image_indices[matches >= 0])


def _has_positional_ids(maps: LabelMaps) -> bool:
    return maps.has_automatic_ids and np.array_equal(maps.image_ids, np.arange(len(maps)))


def _detect_ambiguous_order(
    truth: LabelMaps, pred: LabelMaps, pred_indices: np.ndarray
) -> Finding | None:
    """Return a finding if one side's ids are indices, and pairing by id and by order differ."""
    side: Side
    if pred.has_ambiguous_order or (_has_positional_ids(pred) and not truth.has_automatic_ids):
        side, side_with_ids = "pred", truth
    elif _has_positional_ids(truth) and not pred.has_automatic_ids:
        side, side_with_ids = "truth", pred
    else:
        return None
    alternative_order, advice = find_alternative_order(side_with_ids), 'pass pair_by="id".'
    is_paired = pred_indices >= 0
    if (
        not (pred.has_ambiguous_order and alternative_order)
        and (pred_indices[is_paired] == np.flatnonzero(is_paired)).all()
    ):
        return None
    if alternative_order is None:
        alternative_order = list(range(len(pred if side == "pred" else truth)))
    elif list(map(str, alternative_order)) != list(map(str, range(len(alternative_order)))):
        advice = "pass those to pantk.from_arrays as image_ids=."
        if (pred if side == "pred" else truth).source.is_file_backed:
            advice = (
                'put the other side in that order with sel(image=...), and pass pair_by="order".'
            )
    details = {"order": side_with_ids.image_ids, "other": alternative_order, "advice": advice}
    return create_finding("order_in_doubt", side, truth.image_ids, **details)


def _validate_names_match_ids(truth: LabelMaps, pred: LabelMaps, pred_indices: np.ndarray) -> None:
    coord = (
        "photo_name" if "photo_name" in truth.coords.keys() & pred.coords.keys() else "file_name"
    )
    if (pred_indices >= 0).all() and np.array_equal(
        truth.coords[coord], pred.coords[coord][pred_indices]
    ):
        return
    truth_names, pred_names = get_image_names(truth), get_image_names(pred)
    by_name = find_images(pred_names, truth_names)
    is_unique = find_images(truth_names, truth_names) == np.arange(len(truth_names))
    if not is_unique.all() or len(set(pred_names)) < len(pred_names):
        return  # duplicate names do not identify images
    is_named_by_id = pred_names[pred_indices].tolist() == list(
        map(str, pred.image_ids[pred_indices].tolist())
    )
    if is_named_by_id and not pred.paths and (pred_indices >= 0).all() and (by_name < 0).any():
        return  # the files are named after the truth's ids, and do not all match its file names
    _validate_no_conflict("names_clash", truth, pred, truth_names, pred_indices, by_name)


def _validate_no_conflict(
    code: str,
    truth: LabelMaps,
    pred: LabelMaps,
    truth_names: np.ndarray,
    by_id: np.ndarray,
    by_name: np.ndarray,
) -> None:
    """Raise for the first truth image whose id and name select different predictions."""
    for index in np.flatnonzero(_find_conflicts(by_id, by_name))[:1]:
        ids = {"ours": truth.image_ids[index], "theirs": pred.image_ids[by_name[index]]}
        images = truth.image_ids[[index]]
        raise_for_errors([create_finding(code, None, images, name=truth_names[index], **ids)])


def _pair_by_time(truth: LabelMaps, pred: LabelMaps) -> np.ndarray | None:
    """Pair frames that have no ids by time. Return None if times do not affect the pairing."""
    if not (truth.has_automatic_ids or pred.has_automatic_ids):
        return None
    truth_times, pred_times = (side.coords.get("time") for side in (truth, pred))
    if truth_times is None or pred_times is None:
        side_with_times = truth if pred_times is None else pred
        is_positional = np.array_equal(
            side_with_times.coords["time"], np.arange(len(side_with_times))
        )
        if (
            len(truth) == len(pred)
            or is_positional
            or not (_has_positional_ids(truth) and _has_positional_ids(pred))
        ):
            return None
        pred_indices = np.full(len(truth), -1)
    else:
        # A writer that received no times numbers the frames from 0.
        is_range = [
            np.array_equal(times, np.arange(len(times))) for times in (truth_times, pred_times)
        ]
        if (
            len(truth_times) == len(pred_times)
            and any(is_range)
            and truth_times[0] == pred_times[0]
        ):
            return None
        if truth_times.dtype.kind in "iuf" and pred_times.dtype.kind in "iuf":
            step = np.diff(np.unique(pred_times)).min(initial=np.abs(pred_times).max() or 1)
            keys = [
                np.rint((times - pred_times[0]) / step * 100).astype(np.int64)
                for times in (pred_times, truth_times)
            ]
        else:
            keys = [to_image_ids(times) for times in (pred_times, truth_times)]
        if (find_images(keys[0], keys[0]) != np.arange(len(pred_times))).any():
            return None  # duplicate times do not identify images
        pred_indices = find_images(*keys)
    if (pred_indices < 0).all():
        times = [
            [] if side_times is None else list(map(str, side_times))
            for side_times in (truth_times, pred_times)
        ]
        raise_for_errors([create_finding("other_times", ours=times[0], theirs=times[1])])
    return pred_indices


def _pair_by_frame(
    truth: LabelMaps, pred: LabelMaps, by_id: np.ndarray, *, required: bool
) -> np.ndarray | None:
    """Pair by (sequence, frame), or return None unless both sides have them and share a pair."""
    truth_names, pred_names = get_frame_names(truth.coords), get_frame_names(pred.coords)
    if (
        truth_names is None
        or pred_names is None
        or len(find_duplicate_ids(truth_names))
        or len(find_duplicate_ids(pred_names))
    ):
        if required:
            raise InputError(
                'pair_by="frame" requires a unique sequence and frame for each image on both '
                "sides.",
                options=["pair_by"],
            )
        return None
    pred_indices = find_images(pred_names, truth_names)
    if required:
        return pred_indices
    has_automatic_ids = truth.has_automatic_ids or pred.has_automatic_ids
    if (pred_indices < 0).all() or (
        has_automatic_ids and "time" in truth.coords.keys() | pred.coords.keys()
    ):
        return None
    if not has_automatic_ids:
        _validate_no_conflict("frames_clash", truth, pred, truth_names, by_id, pred_indices)
    return pred_indices
