"""Data for the preview of one input: segment counts by class, and its first label maps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pantk.core.categories import Categories
from pantk.core.keys import factorize_pairs
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable

from .map_reader import MapReader
from .viewport import Viewport


class MapPreview(NamedTuple):
    image: int | str
    view: Viewport
    segments: SegmentTable
    rows: np.ndarray
    """For each pixel, an index into `segments`; -2 for background, and -1 for all other pixels."""


def count_classes(segments: SegmentTable, categories: Categories) -> pd.DataFrame:
    category_indices = categories.find_indices(segments.category)
    selectors: dict[str, Any] = {
        "segments": slice(None),
        "crowds": segments.iscrowd,
        "images": factorize_pairs(segments.image, category_indices)[1],
    }
    counts = {
        name: np.bincount(category_indices[selector] + 1, minlength=len(categories) + 1)[1:]
        for name, selector in selectors.items()
    }
    return pd.DataFrame(
        {"name": categories.get_unique_names(), **counts}, pd.Index(categories.ids, name="category")
    )


def iter_first_maps(
    maps: LabelMaps, segments: SegmentTable, categories: Categories, count: int
) -> Iterator[MapPreview]:
    """Yield the first `count` label maps, skipping those that have no pixels."""
    for image_index in range(min(count, len(maps))):
        image_segments = segments.select_images(np.array([image_index]))
        image_segments = image_segments.take(categories.find_indices(image_segments.category) >= 0)
        reader = MapReader(maps, image_index, image_segments.id)
        if 0 not in reader.shape:
            viewport = Viewport.from_indexers(maps.dims, reader.shape, {}, spacing=reader.spacing)
            yield MapPreview(
                maps.image_ids[image_index],
                viewport,
                image_segments,
                reader.read_plane(viewport).to_array(),
            )
