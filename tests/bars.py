"""Synthetic results whose per-class IoU is the predicted bar length divided by 20."""

import numpy as np

import pantk

CLASSES = [
    {"id": 1, "name": "car", "isthing": 1},
    {"id": 2, "name": "bus", "isthing": 1},
    {"id": 3, "name": "road", "isthing": 0},
]


def build_bar_dataset(lengths, classes=CLASSES, image_count=12):
    """Build a Dataset with a row of 20 pixels per class, of which `lengths` are labeled."""
    lengths = np.asarray(lengths)
    lengths = np.tile(lengths, (image_count, 1)) if lengths.ndim == 1 else lengths
    ids = np.array([category["id"] for category in classes])
    maps = np.where(np.arange(20) < lengths[..., None], ids[:, None], -1)
    options = {"categories": classes, "image_ids": range(len(maps)), "void": -1}
    return pantk.from_arrays(list(maps), encoding="semantic", **options)


def evaluate_bars(lengths, classes=CLASSES, **class_coords):
    pred = build_bar_dataset(lengths, classes)
    truth = build_bar_dataset([20] * len(classes), classes, pred.sizes["image"])
    return pantk.evaluate(
        truth.assign_coords({k: ("category", v) for k, v in class_coords.items()}), pred
    )
