"""Peer implementations of the video and LiDAR metrics.

nuscenes-devkit's evaluator of PQ is SemanticKITTI's too. The other references are not on PyPI, so
these baselines count pixels as they do: with Pillow, `np.unique` and `np.add.at`.
"""

import importlib.util
import sys
import types
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sequence_workloads import CHALLENGE, STEP_THINGS, build_lookup_table

KITTI = build_lookup_table(
    {10: 1, 252: 1, 11: 2, 18: 4, 30: 6, 40: 9, 60: 9, 44: 10, 48: 11, 50: 13, 70: 15, 72: 17}
    | {80: 18}
)
VOID = 255 << 16


def _iterate_sequences(directory: Path) -> Iterator[list[tuple[Path, Path]]]:
    for sequence in sorted((directory / "truth").iterdir()):
        yield [
            (path, directory / "pred" / sequence.name / path.name)
            for path in sorted(sequence.iterdir())
        ]


def _read_step_png(path: Path) -> np.ndarray:
    colors = np.asarray(Image.open(path), np.int64)
    return (colors[..., 0] << 16 | colors[..., 1] << 8 | colors[..., 2]).ravel()


def _count_values(values: np.ndarray) -> dict[int, int]:
    return dict(
        zip(*(array.tolist() for array in np.unique(values, return_counts=True)), strict=True)
    )


def _sum_association_scores(truth: Counter, pred: Counter, intersections: Counter) -> float:
    pairs = ((key >> 32, key & 0xFFFFFFFF, pixels) for key, pixels in intersections.items())
    return sum(n * n / (truth[t] + pred[p] - n) / truth[t] for t, p, n in pairs if p in pred)


def _compute_miou(confusion: np.ndarray) -> float:
    union = confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()
    return np.mean(confusion.diagonal()[union > 0] / union[union > 0])


def compute_stq(directory: Path) -> float:
    confusion, total, tube_count = np.zeros((256, 256), np.int64), 0.0, 0
    for frames in _iterate_sequences(directory):
        sizes: list[Counter] = [Counter(), Counter(), Counter()]
        for paths in frames:
            truth, pred = map(_read_step_png, paths)
            np.add.at(confusion, (truth >> 16, pred >> 16), 1)
            is_truth_thing, is_pred_thing = (
                np.isin(array >> 16, STEP_THINGS) for array in (truth, pred)
            )
            is_not_crowd = ~(is_truth_thing & (truth & 0xFFFF == 0))
            is_truth_thing, is_pred_thing = (
                is_truth_thing & is_not_crowd,
                is_pred_thing & is_not_crowd,
            )
            track_keys = (
                truth[is_truth_thing],
                pred[is_pred_thing],
                (truth << 32 | pred)[is_truth_thing & is_pred_thing],
            )
            for counter, values in zip(sizes, track_keys, strict=True):
                counter.update(_count_values(values))
        total, tube_count = total + _sum_association_scores(*sizes), tube_count + len(sizes[0])
    confusion[255] = 0
    return np.sqrt(total / tube_count * _compute_miou(confusion))


def _add_window(truth: np.ndarray, pred: np.ndarray, sums: np.ndarray) -> None:
    intersections, pred_areas = _count_values(truth << 32 | pred), _count_values(pred)
    truth_areas: Counter = Counter()
    for key, pixels in intersections.items():
        truth_areas[key >> 32] += pixels
    false_negatives = {
        t for t in truth_areas if t != VOID and (t & 0xFFFF or t >> 16 not in STEP_THINGS)
    }
    false_positives = set(pred_areas) - {VOID}
    for key, pixels in intersections.items():
        t, p = key >> 32, key & 0xFFFFFFFF
        if t in false_negatives and t >> 16 == p >> 16:
            iou = pixels / (
                truth_areas[t] + pred_areas[p] - pixels - intersections.get(VOID << 32 | p, 0)
            )
            if iou > 0.5:
                sums[t >> 16] += iou, 1
                false_negatives.remove(t), false_positives.remove(p)
    for p in false_positives:
        crowd = intersections.get(p >> 16 << 48 | p, 0) * (p >> 16 in STEP_THINGS)
        sums[p >> 16, 1] += 0.5 * (
            2 * (crowd + intersections.get(VOID << 32 | p, 0)) <= pred_areas[p]
        )
    for t in false_negatives:
        sums[t >> 16, 1] += 0.5


def compute_vpq(directory: Path, windows: Sequence[int]) -> float:
    sums = np.zeros((len(windows), 19, 2))
    for frames in _iterate_sequences(directory):
        truth, pred = (list(map(_read_step_png, paths)) for paths in zip(*frames, strict=True))
        for window_sums, length in zip(sums, windows, strict=True):
            for start in range(len(frames) - length + 1):
                _add_window(
                    *(np.concatenate(side[start : start + length]) for side in (truth, pred)),
                    window_sums,
                )
    return np.mean(
        [np.mean(np.divide(*window_sums[window_sums[:, 1] > 0].T)) for window_sums in sums]
    )


def _read_scan(paths: Sequence[Path]) -> list[np.ndarray]:
    """Return [predicted classes, predicted labels, truth classes, truth labels]."""
    if paths[0].suffix == ".label":
        truth, pred = (np.fromfile(path, "<u4").astype(np.int64) for path in paths)
        return [KITTI[pred & 0xFFFF], pred, KITTI[truth & 0xFFFF], truth]
    truth, pred = (np.load(path)["data"].astype(np.int64) for path in paths)
    return [pred // 1000, pred, build_lookup_table(CHALLENGE)[truth // 1000], truth]


def _import_devkit_module(module: str) -> Any:
    """Import an evaluator module without running `nuscenes/__init__.py`, which it does not need."""
    if "nuscenes" not in sys.modules:
        package = types.ModuleType("nuscenes")
        package.__path__ = importlib.util.find_spec("nuscenes").submodule_search_locations
        sys.modules["nuscenes"] = package
    return importlib.import_module(f"nuscenes.eval.panoptic.{module}")


def compute_lidar_pq(directory: Path, dataset: str) -> float:
    class_count, min_points = {"semantickitti": (20, 50), "nuscenes": (17, 15)}[dataset]
    evaluator = _import_devkit_module("panoptic_seg_evaluator").PanopticEval(
        class_count, [0], min_points=min_points
    )
    for frames in _iterate_sequences(directory):
        for paths in frames:
            evaluator.addBatch(*_read_scan(paths))
    return evaluator.getPQ()[0]


def compute_nuscenes_lstq(directory: Path) -> float:
    evaluator = _import_devkit_module("panoptic_track_evaluator").PanopticTrackingEval(
        17, 11, [0], min_points=15
    )
    for index, frames in enumerate(_iterate_sequences(directory)):
        for paths in frames:  # with None as the previous scan, it counts no id switches
            evaluator.add_batch(str(index), *([None, array] for array in _read_scan(paths)))
    return evaluator.get_lstq()[0]


def compute_lstq(directory: Path) -> float:
    confusion, total, tube_count = np.zeros((20, 20), np.int64), 0.0, 0
    for frames in _iterate_sequences(directory):
        sizes: list[Counter] = [Counter(), Counter(), Counter()]
        for paths in frames:
            scan = _read_scan(paths)
            pred_class, pred, true_class, truth = (array[scan[2] > 0] for array in scan)
            np.add.at(confusion, (true_class, pred_class), 1)
            truth, pred = truth >> 16, pred >> 16
            for category in range(1, 20):  # one class at a time, as in 4D-PLS
                truth_ids, pred_ids = (
                    truth * (true_class == category),
                    pred * (pred_class == category),
                )
                large_areas = {
                    t: n for t, n in _count_values(truth_ids[truth_ids > 0]).items() if n > 50
                }
                is_overlap = np.isin(truth_ids, list(large_areas)) & (pred > 0)
                sizes[0].update({category << 16 | t: n for t, n in large_areas.items()})
                sizes[1].update(_count_values(pred_ids[pred_ids > 0]))
                sizes[2].update(
                    _count_values((category << 16 | truth_ids[is_overlap]) << 32 | pred[is_overlap])
                )
        total, tube_count = total + _sum_association_scores(*sizes), tube_count + len(sizes[0])
    return np.sqrt(total / tube_count * _compute_miou(confusion))
