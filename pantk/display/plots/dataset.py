"""A preview of a Dataset: segment counts by class, and sample label maps."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pantk.core.categories import Categories
from pantk.display.colors import UNLABELED_RGB, compute_segment_colors, count_color_variants
from pantk.display.text import truncate_text
from pantk.scenes.preview import MapPreview

from . import canvas
from .labels import label_regions
from .rasters import (
    BORDER_STYLE,
    compute_color_codes,
    draw_edges,
    draw_raster,
    find_shared_edges,
    resolve_color_conflicts,
)
from .rows import RowChart

MAX_CLASSES, COLUMN_COUNT = 20, 3


def draw_dataset(categories: Categories, counts: pd.DataFrame, samples: list[MapPreview]) -> Figure:
    """Draw the most frequent classes, in the same colors as in the label maps below."""
    views = [sample.view for sample in samples]
    top_counts = counts.nlargest(MAX_CLASSES, "segments")
    aspect = min(max((view.proportions for view in views), default=0), 1.3)
    heights = [0.9 + 0.17 * len(top_counts)] + [2.9 * aspect + 0.3] * -(-len(views) // COLUMN_COUNT)
    figure = canvas.create_figure(9, sum(heights))
    top, *subfigures = figure.subfigures(len(heights), squeeze=False, height_ratios=heights).ravel()

    ax, title = top.add_subplot(), f"Segments of the {len(top_counts)} commonest classes"
    if len(top_counts):
        chart = RowChart(ax, [truncate_text(name) for name in top_counts["name"]])
        ids = top_counts.index.to_numpy()
        bar_colors = compute_segment_colors(categories, ids, np.zeros_like(ids))
        chart.add_bars(0, top_counts["segments"].to_numpy(), bar_colors, "segments")
        title = title if len(top_counts) < len(counts) else "Segments by class"
        value_labels = [f"{count:,}" for count in top_counts["segments"]]
        chart.draw(
            "Segments", (0, max(top_counts["segments"].max(), 1)), title, value_labels=value_labels
        )
    else:
        canvas.draw_no_data(ax, "Segments by class", "No classes")

    panels = [panel for subfigure in subfigures for panel in subfigure.subplots(1, COLUMN_COUNT)]
    for panel in panels[len(views) :]:
        panel.set_axis_off()
    names, labeled_panels = categories.get_unique_names(), []
    for panel, (image, view, segments, pixels) in zip(panels, samples, strict=False):
        edges = find_shared_edges(pixels, compute_color_codes(categories, segments.category))
        count = count_color_variants(categories)
        keys = segments.id % count
        resolve_color_conflicts(keys, pixels, edges, np.ones(len(keys), bool), count)
        fill_colors = np.vstack(
            [
                compute_segment_colors(categories, segments.category, keys),
                UNLABELED_RGB,
            ]
        )
        location = ", ".join(filter(None, [f"Image {truncate_text(image)}", str(view)]))
        draw_raster(panel, fill_colors[pixels], view, location)
        draw_edges(panel, view, edges, **BORDER_STYLE)
        labels = [
            truncate_text(names[index], 20) for index in categories.find_indices(segments.category)
        ]
        labeled_panels.append((panel, pixels, labels, view))
    for panel, pixels, labels, view in labeled_panels if len(categories) > 1 else ():
        canvas.apply_layout(panel)
        label_regions(panel, pixels, labels.__getitem__, view)
    return figure
