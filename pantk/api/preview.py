"""`preview`: class counts and sample label maps of one Dataset, before any scoring."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pantk.core.categories import as_categories
from pantk.core.findings import raise_for_errors
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable
from pantk.display import plots
from pantk.display.plots import canvas
from pantk.engine.reduce import Execution
from pantk.errors import InputError, format_count, validate_limit
from pantk.formats.registry import read_labels
from pantk.formats.types import Labels
from pantk.measure.counting import count_pixels
from pantk.measure.splitting import split_sides
from pantk.measure.tabulate import drop_empty_segments, find_segments
from pantk.scenes.preview import count_classes, iter_first_maps
from pantk.validation.labels import report_unreadable_images

MAX_IMAGES = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Preview:
    """`counts` has each class's segments, crowds and images. `figure` is what a notebook shows."""

    counts: pd.DataFrame
    figure: Figure
    caption: str

    def __repr__(self) -> str:
        return f"<pantk preview: {self.caption}>\n{self.counts}"

    def _repr_html_(self) -> str:
        return (
            f"<p>{self.caption}</p>{canvas.render_image_tag(self.figure, 'Classes and label maps')}"
        )


def preview(dataset: Labels, images: int = 3) -> Preview:
    """Show a Dataset's class counts and its first few label maps; of a volume, the middle slice.

    If the Dataset lists its segments, the list is counted and only the maps shown are read.
    Otherwise, and after a merge, the segments are found in one pass over the pixels.

    Parameters
    ----------
    dataset : xarray.Dataset, or anything that `evaluate` takes
    images : int
        How many maps to draw.

    Returns
    -------
    Preview
        With `counts`, a DataFrame of each class's segments, crowds and images, and `figure`.

    Examples
    --------
    >>> pantk.preview(pantk.from_arrays([[1, 1, 0, 2]])).counts["segments"].tolist()
    [2]
    """
    if images < 0:
        raise InputError(f"images must be an integer >= 0, got {images}.")
    maps = read_labels(dataset)
    if not len(maps):
        raise InputError("There is nothing to preview: the Dataset has no images.")
    validate_limit("images", min(images, len(maps)), MAX_IMAGES)
    (maps,) = split_sides([maps], Execution())
    segments = _collect_segments(maps)
    categories = maps.categories or as_categories(np.unique(segments.category).tolist())
    counts = count_classes(segments, categories)
    samples = list(iter_first_maps(maps, segments, categories, images))
    with canvas.detach_figures():
        figure = plots.draw_dataset(categories, counts, samples)
    totals = [format_count(len(maps), "image"), format_count(len(segments), "segment")]
    return Preview(
        counts, figure, ", ".join([*totals, format_count(len(counts), "class", "classes")])
    )


def _collect_segments(maps: LabelMaps) -> SegmentTable:
    if maps.segments is not None and not maps.lists_candidates:
        return maps.get_decoder().get_declared_segments().drop_duplicates()[0]
    counts = count_pixels([maps], Execution())
    raise_for_errors(report_unreadable_images(maps.image_ids, counts.errors))
    return drop_empty_segments(find_segments(maps, counts)).segments
