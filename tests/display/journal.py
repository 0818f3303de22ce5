"""Results with many classes and models, and a legibility check for the text of a figure."""

from functools import cache
from itertools import product
from unittest import mock

import numpy as np
from matplotlib.text import Text

import pantk

WORDS = ("wall", "traffic light", "cat", "window-other", "baseball", "tv", "building")
NAMES = tuple(f"{a}{b}" for b, a in product(["", "-merged", *(f" {n}" for n in range(17))], WORDS))
MODELS = ("Panoptic FPN", "Mask2Former (Swin-L)", "kMaX_DeepLab", "UPSNet", "DETR $5", "K-Net")
MODELS += ("OneFormer", "MaskFormer R50", "ours w/o aux", "Ours")


@cache
def evaluate_model(names, model=0, run=0):
    """Evaluate 12 images of 40 bars. A higher `model` index predicts longer bars."""
    truth_rng, pred_rng = np.random.default_rng(0), np.random.default_rng([model, run])
    categories = [{"id": n, "name": name, "isthing": n % 5 < 3} for n, name in enumerate(names)]
    truth_classes, truth_lengths = (
        truth_rng.integers(len(names), size=(12, 40)),
        truth_rng.integers(8, 60, (12, 40)),
    )
    pred_lengths = truth_lengths * pred_rng.uniform(
        0.3 + 0.03 * model + truth_classes % 7 / 30, 1.1, truth_classes.shape
    )
    pred_classes = np.where(
        pred_rng.random(truth_classes.shape) < 0.1,
        pred_rng.permutation(truth_classes),
        truth_classes,
    )
    datasets = []
    for category_ids, bar_lengths in ((truth_classes, truth_lengths), (pred_classes, pred_lengths)):
        maps = (np.arange(66) < bar_lengths[..., None]) * np.arange(1, 41)[:, None]
        segments = [
            [{"id": n, "category_id": k, "score": pred_rng.random()} for n, k in enumerate(row, 1)]
            for row in category_ids.tolist()
        ]
        datasets.append(pantk.from_arrays(list(maps), segments=segments, categories=categories))
    families = [f"family {n % 12}" for n in range(len(names))]
    return pantk.evaluate(datasets[0].assign_coords(family=("category", families)), datasets[1])


@cache
def compare_models(names, model_count, run_count=1, numeric_keys=False):
    keys = (
        range(10_000, 10_000 * (model_count + 1), 10_000) if numeric_keys else MODELS[:model_count]
    )
    results = {
        key: [evaluate_model(names, n, run) for run in range(run_count)]
        for n, key in enumerate(keys)
    }
    return pantk.compare(results, resamples=100)


def get_rendered_texts(figure):
    """Return the string, font size and bounding box in points of each rendered Text."""
    texts, draw = {}, Text.draw

    def draw_and_record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            box = Text.get_window_extent(text, renderer).extents * 72 / figure.dpi
            texts[id(text)] = text.get_text(), text.get_fontsize(), box

    with mock.patch.object(Text, "draw", draw_and_record):
        figure.draw_without_rendering()
    return list(texts.values())


def find_text_defects(figure, tolerance=0.75):
    """List text that is under 5 points, clipped by the figure's edge, or overlaps other text."""
    labels, sizes, boxes = zip(*get_rendered_texts(figure), strict=True)
    low, high = np.array(boxes)[:, :2] + tolerance / 2, np.array(boxes)[:, 2:] - tolerance / 2
    is_clipped = ((low < 0) | (high > 72 * figure.get_size_inches())).any(axis=1)
    is_overlapping = np.triu(((low[:, None] < high) & (high[:, None] > low)).all(axis=2), 1)
    return [
        *(f"small: {label}" for label, size in zip(labels, sizes, strict=True) if size < 5),
        *(f"clipped: {labels[n]}" for n in np.flatnonzero(is_clipped)),
        *(f"overlap: {labels[a]} / {labels[b]}" for a, b in np.argwhere(is_overlapping)),
    ]
