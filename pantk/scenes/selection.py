"""Selection of the scenes for `plot.image` and the crops for `plot.gallery`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pantk.analysis.causes import CAUSES
from pantk.analysis.changes import CHANGES
from pantk.analysis.selection import resolve_selection
from pantk.core.findings import SIDES
from pantk.core.keys import find_images, to_image_ids
from pantk.errors import (
    InputError,
    format_truncated_list,
    is_integer,
    validate_choice,
    validate_limit,
)

from .examples import Examples
from .inspector import MIN_CROP_SIDE, MIN_THUMBNAIL_SIDE
from .scene import Scene
from .source import SceneSource

MAX_CROPS = 1000

type SegmentLocation = tuple[int, str | None, int]
"""An image index, a segment's side (None if unknown), and its id."""


def select_image_scenes(
    source: SceneSource,
    id: Any,
    category: Any,
    segment: Any,
    axis: str | None,
    indexers: Mapping[str, Any],
) -> tuple[dict[str, Scene], np.ndarray | None]:
    """Return the scenes by model name, and the photo's pixels in the viewport, if any."""
    if category is not None:
        source.select(category)
    key: tuple[str | None, int] | None
    if isinstance(segment, pd.Series | pd.DataFrame) or hasattr(segment, "_asdict"):
        if len(rows := _to_dataframe(segment)) != 1:
            raise InputError(
                f"segment must be one row, got {len(rows):,}. Use plot.gallery for several rows."
            )
        (location,) = _locate_segments(source, rows)
        image_index, key = location[0], location[1:]
        if id is not None and _find_image_indices(source, [id])[0] != image_index:
            raise InputError(f"segment is in image {rows['image'].item()}, but id is {id}.")
    else:
        key = None if segment is None else _parse_segment(segment)
        image_index = (
            _select_default_image(source, bool(key))
            if id is None
            else _find_image_indices(source, [id])[0]
        )
    (inspector,) = source.iter_inspectors([image_index])
    focus = inspector.find_segment(*key) if key else None
    viewport = inspector.choose_viewport(indexers, axis, focus, crop=MIN_CROP_SIDE)
    scenes = dict(zip(source.names, inspector.build_scenes(viewport, focus), strict=True))
    backdrop = source.photos.read_pixels(image_index, viewport)
    if backdrop is None and source.photos.photos is not None:
        raise InputError(f"photo has no entry for image {inspector.image!r}.")
    return scenes, backdrop


def select_gallery_crops(
    source: SceneSource,
    rank_examples: Callable[[], Examples],
    noun: str,
    rows: Any,
    filters: Mapping[str, Any],
    n: int,
    axis: str | None,
) -> tuple[str, list[tuple[list[Scene], np.ndarray | None]]]:
    """Return the gallery's title, and each crop's scenes and photo.

    `filters` maps each query field to the user's value, or None.
    """
    if not (is_integer(n) and n > 0):
        raise InputError(f"n must be an integer >= 1, got {n!r}.")
    query, descriptions = _build_query(source, {k: v for k, v in filters.items() if v is not None})
    if rows is not None:
        if query:
            raise InputError(
                f"Pass either rows or {format_truncated_list(f'{k}=' for k in query)}, not both."
            )
        rows = _to_dataframe(rows)
        validate_limit("n", min(n, len(rows)), MAX_CROPS)
        locations = _locate_segments(source, rows.head(n))
        title = f"{len(locations):,} of the {len(rows):,} segments given"
    else:
        ranking = rank_examples()
        matches = ranking.find_matches(query, source.drawable)
        validate_limit("n", min(n, len(matches)), MAX_CROPS)
        locations = [
            (int(ranking.image[index]), SIDES[int(ranking.is_pred[index])], int(ranking.id[index]))
            for index in matches[:n]
        ]
        prefix = f"The costliest {n:,} of" if n < len(matches) else "All"
        title = f"{prefix} {len(matches):,} {noun}" if len(matches) > 1 else f"The one {noun[:-1]}"
    title = title if locations else f"No {noun}"
    if descriptions:
        title += f" ({'; '.join(descriptions)})"
    title += f": {source.evaluation.rules}"

    image_indices = list(dict.fromkeys(image_index for image_index, _, _ in locations))
    source.photos.validate_image_count(len(image_indices), "photo")
    crops = {}
    for image_index, inspector in zip(
        image_indices, source.iter_inspectors(image_indices), strict=True
    ):
        for location in (candidate for candidate in locations if candidate[0] == image_index):
            focus = inspector.find_segment(*location[1:])
            viewport = inspector.choose_viewport({}, axis, focus, crop=MIN_THUMBNAIL_SIDE)
            crops[location] = (
                inspector.build_scenes(viewport, focus),
                source.photos.read_pixels(image_index, viewport),
            )
    return title, [crops[location] for location in locations]


def _parse_segment(segment: Any) -> tuple[str | None, int]:
    side, id = segment if isinstance(segment, tuple) and len(segment) == 2 else (None, segment)
    if not is_integer(id) or side not in (None, *SIDES):
        raise InputError(
            f'segment must be an id, ("pred", id) or a row of segments, got {segment!r}.'
        )
    return side, int(id)


def _select_default_image(source: SceneSource, has_segment: bool) -> int:
    drawable = np.flatnonzero(source.drawable)
    if has_segment and len(drawable) > 1:
        raise InputError("segment requires the image's id, since segment ids repeat across images.")
    return int(drawable[source.priority[drawable].argmax()]) if len(drawable) else 0


def _find_image_indices(source: SceneSource, requested_ids: Any) -> list[int]:
    ids, requested_ids = source.evaluation.image_ids, to_image_ids(requested_ids)
    indices = find_images(ids, requested_ids)
    if (indices < 0).any():
        raise InputError(
            "Unknown image id "
            f"{format_truncated_list(map(repr, requested_ids[indices < 0].tolist()))}. "
            f"Available ids: {format_truncated_list(ids, len(ids))}."
        )
    return indices.tolist()


def _to_dataframe(rows: Any) -> pd.DataFrame:
    if hasattr(rows, "_asdict") or isinstance(rows, pd.Series):
        rows = pd.DataFrame([rows.to_dict() if isinstance(rows, pd.Series) else rows._asdict()])
    if not (isinstance(rows, pd.DataFrame) and {"image", "id"} <= set(rows.columns)):
        raise InputError(
            "Expected rows of segments or of changes(), with the columns image and id. To select a "
            "class, pass category=."
        )
    return rows


def _locate_segments(source: SceneSource, rows: pd.DataFrame) -> list[SegmentLocation]:
    sides = rows["side"].tolist() if "side" in rows else [None] * len(rows)
    if "side" not in rows and "kind" in rows:  # events: id is that of the merged or split segment
        sides = rows["kind"].map({"merge": "pred", "split": "truth"}).tolist()
    if len(source.names) > 1 and "pred" in sides:
        raise InputError("The rows must be truth segments, since the models share only the truth.")
    return list(
        zip(_find_image_indices(source, rows["image"]), sides, rows["id"].tolist(), strict=True)
    )


def _build_query(
    source: SceneSource, filters: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Return `filters` as a query of indices, and a description of each filter."""
    choices = {"cause": CAUSES, "change": CHANGES, "model": source.names}
    query: dict[str, Any] = {}
    descriptions = []
    for field, value in filters.items():
        if field == "category":
            query[field] = resolve_selection(source.evaluation, field, value)
            names = source.evaluation.categories.names[query[field]].tolist()
        else:
            names = list(value) if isinstance(value, list | tuple | set) else [value]
            names = list(map(str, names)) if field == "model" else names
            for name in names:
                validate_choice(
                    field, name, choices[field][1:] if field == "model" else choices[field]
                )
            query[field] = [choices[field].index(name) for name in names]
        descriptions.append(format_truncated_list(names, limit=3))
    return query, descriptions
