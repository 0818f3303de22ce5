"""The `sequence` and `frame` coordinates of images, from a file's time axis or from options."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.core.grid import TIME
from pantk.core.keys import find_images, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.sequences import FRAME, SEQUENCE, get_frame_names, normalize_name
from pantk.errors import InputError, format_truncated_list

from .stored import ArrayLayout


def _find_time_axis(layout: ArrayLayout) -> int | None:
    """Return the axis that the file or `dims` calls time, or None. Length 1 does not count."""
    grids = [layout.grid, *filter(None, [layout.array.grid])]
    for axis in layout.grid.find_axes(TIME):
        is_time = (
            grid.roles[axis] == TIME and grid.names[axis] not in ("image", SEQUENCE)
            for grid in grids
        )
        if layout.array.shape[axis] > 1 and any(is_time):
            return axis
    return None


def derive_time_coords(
    layouts: Sequence[ArrayLayout], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Derive coordinates from time axes: a sequence per array and index of other stack axes."""
    axes = list(map(_find_time_axis, layouts))
    if all(axis is None for axis in axes):
        return {}
    videos: list[tuple[Any, ...]] = []
    frames = []
    for index, (layout, axis, name) in enumerate(zip(layouts, axes, names, strict=True)):
        for position in np.ndindex(*(layout.array.shape[a] for a in layout.grid.find_axes(TIME))):
            index_by_axis = dict(zip(layout.grid.find_axes(TIME), position, strict=True))
            frames.append(0 if axis is None else index_by_axis.pop(axis))
            videos.append((name, index, *index_by_axis.values()))
    unique_videos = dict.fromkeys(videos)
    name_counts = Counter(video[0] for video in unique_videos)
    occurrences = number_frames([video[0] for video in unique_videos])
    name_by_video = {
        video: video[0] + (f"/{index}" if name_counts[video[0]] > 1 else "")
        for video, index in zip(unique_videos, occurrences.tolist(), strict=True)
    }
    return {
        SEQUENCE: np.array(list(map(name_by_video.get, videos)), object),
        FRAME: np.array(frames),
    }


def read_labeled_coords(array: Any, layout: ArrayLayout) -> dict[str, np.ndarray]:
    """Read a DataArray's "sequence" and "frame" dims or coordinates, or else its time axis."""
    stack_sizes = {
        array.dims[axis]: layout.array.shape[axis] for axis in layout.grid.find_axes(TIME)
    }
    time_dim = None if (axis := _find_time_axis(layout)) is None else array.dims[axis]
    coords = {}
    for name, fallback in ((SEQUENCE, None), (FRAME, time_dim)):
        if name in array.coords or name in stack_sizes:
            variable = array[name].variable
        elif fallback is not None:
            variable = type(array.variable)(fallback, np.arange(stack_sizes[fallback]))
        else:
            continue
        if set(variable.dims) <= set(stack_sizes):
            coords[name] = variable.set_dims(stack_sizes).values.reshape(-1)
    return coords


def number_frames(
    sequences: Sequence[Any], frame_offsets: Mapping[str, int] | None = None
) -> np.ndarray:
    """Number the images of each sequence in input order, starting at its `frame_offsets` entry."""
    counts, frames = Counter(frame_offsets or {}), []
    for name in map(normalize_name, sequences):
        frames.append(counts[name])
        counts[name] += 1
    return np.array(frames, np.int64)


def apply_frame_options(
    coords: Mapping[str, np.ndarray],
    image_count: int,
    sequence: Any,
    frame: Any,
    frame_offsets: Mapping[str, int] | None = None,
) -> dict[str, np.ndarray]:
    """Return `coords` updated with `sequence` and `frame`. Frames default to input order."""
    coords = dict(coords)
    for name, values in ((SEQUENCE, sequence), (FRAME, frame)):
        if values is not None:
            coords[name] = _to_image_column(name, values, image_count)
    if sequence is not None and FRAME not in coords:
        coords[FRAME] = number_frames(coords[SEQUENCE].tolist(), frame_offsets)
    return coords


def _to_image_column(name: str, option: Any, image_count: int) -> np.ndarray:
    values = np.asarray(option.tolist() if hasattr(option, "detach") else option).reshape(-1)
    if not (name == FRAME and values.dtype.kind == "f"):
        values = to_image_ids(option)
    if len(values) == 1 and name == SEQUENCE:
        return np.repeat(values, image_count)
    if len(values) != image_count:
        raise InputError(
            f"There are {image_count:,} label maps, but {name}= has {len(values):,} values."
        )
    return values


def find_frame_ids(truth: LabelMaps, sequence: Any, frame: Any) -> np.ndarray | None:
    """Return the truth's image ids for these frames, or None without sequences and frames."""
    if sequence is None or frame is None or (truth_names := get_frame_names(truth.coords)) is None:
        return None
    requested_names = get_frame_names(
        apply_frame_options({}, len(to_image_ids(frame)), sequence, frame)
    )
    assert requested_names is not None
    image_indices = find_images(truth_names, requested_names)
    if (image_indices < 0).any():
        raise InputError(
            f"The truth has no frame {format_truncated_list(requested_names[image_indices < 0])}."
        )
    return truth.image_ids[image_indices]


def assign_sequences(
    truth: LabelMaps, pred: LabelMaps, sequence: Any, frame: Any, before: Mapping[str, int]
) -> tuple[LabelMaps, LabelMaps]:
    """Assign `sequence` and `frame` to a batch. They replace automatic image ids."""
    has_local_frames = (
        frame is None and truth.has_automatic_ids
    )  # frame numbers restart in each batch
    truth_coords = {k: v for k, v in truth.coords.items() if not (k == FRAME and has_local_frames)}
    truth = replace(
        truth, coords=apply_frame_options(truth_coords, len(truth), sequence, frame, before)
    )
    pred = replace(
        pred, coords={k: v for k, v in pred.coords.items() if k not in (SEQUENCE, FRAME)}
    )
    names = None if frame is None else get_frame_names(truth.coords)
    if names is None or not (
        truth.has_automatic_ids and pred.has_automatic_ids and len(pred) == len(truth)
    ):
        return truth, pred
    id_fields: dict[str, Any] = {"image_ids": names, "has_automatic_ids": False}
    return replace(truth, **id_fields), replace(pred, **id_fields)
