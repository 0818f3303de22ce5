"""Video and LiDAR workloads, generated without pantk by panning over COCO-like pairs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from workloads import THING_IDS, _create_workload_directory, _is_complete, generate_coco_like_pair

STEP_THINGS, STEP_STUFF = (11, 13), (0, 1, 2, 5, 8, 9, 10)
KITTI_THINGS, KITTI_STUFF = (10, 11, 18, 30, 252), (40, 44, 48, 50, 60, 70, 72, 80)
GENERAL = {
    0: 0, 10: 17, 11: 14, 18: 23, 30: 2, 252: 17, 40: 24, 44: 25, 48: 26, 50: 28, 60: 24, 70: 30,
    72: 27, 80: 28,
}  # fmt: skip
CHALLENGE = {0: 0, 17: 4, 14: 2, 23: 10, 2: 7, 24: 11, 25: 12, 26: 13, 28: 15, 30: 16, 27: 14}
PAN_PIXELS = 6
Pair = list[tuple[np.ndarray, np.ndarray]]
"""The truth's and the prediction's classes and instances."""


def build_lookup_table(table: dict[int, int]) -> np.ndarray:
    values = np.zeros(max(table) + 1, np.int64)
    values[list(table)] = list(table.values())
    return values


def _generate_panned_frames(
    sequence_index: int,
    frame_count: int,
    size: tuple[int, int],
    things: tuple,
    stuff: tuple,
    void: int,
) -> Iterator[Pair]:
    """Pan over horizontally stacked pairs. Each frame reassigns 5% of the predicted ids."""
    rng, panel_count = (
        np.random.default_rng(sequence_index),
        (size[1] + PAN_PIXELS * frame_count) // 500 + 1,
    )
    panels = [
        generate_coco_like_pair(100 * sequence_index + panel, (size[0], 500))
        for panel in range(panel_count)
    ]
    scenes, last_id = [], 0
    for side in zip(*panels, strict=True):
        parts = []
        for labels, segments in side:
            classes, instances = np.full(labels.shape, void), np.zeros(labels.shape, np.int64)
            for segment in segments:
                mask, category = labels == segment["id"], segment["category_id"]
                choices = things if category in THING_IDS else stuff
                classes[mask] = choices[category % len(choices)]
                if category in THING_IDS and not segment.get("iscrowd"):
                    instances[mask] = last_id = last_id % 900 + 1
            parts.append((classes, instances))
        scenes.append([np.hstack(part) for part in zip(*parts, strict=True)])
    id_map = np.arange(901)
    for frame in range(frame_count):
        id_map[1:] = np.where(rng.random(900) < 0.05, rng.integers(1, 901, 900), id_map[1:])
        window = np.s_[:, PAN_PIXELS * frame : PAN_PIXELS * frame + size[1]]
        truth, (classes, instances) = ([part[window] for part in scene] for scene in scenes)
        yield [(truth[0], truth[1]), (classes, id_map[instances])]


def _prepare_frame_path(directory: Path, side: int, sequence: int, name: str) -> Path:
    path = directory / ("truth", "pred")[side] / f"{sequence:02d}" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def make_step_videos(root: Path, sequences: int, frames: int) -> Path:
    """Write videos as KITTI-STEP PNGs."""
    directory = root / f"step-{sequences}-{frames}"
    if not _is_complete(directory):
        with _create_workload_directory(directory):
            for sequence_index in range(sequences):
                pairs = _generate_panned_frames(
                    sequence_index, frames, (375, 1242), STEP_THINGS, STEP_STUFF, 255
                )
                for frame, pair in enumerate(pairs):
                    for side, (classes, tracks) in enumerate(pair):
                        colors = np.stack([classes, tracks >> 8, tracks], -1).astype(np.uint8)
                        Image.fromarray(colors).save(
                            _prepare_frame_path(directory, side, sequence_index, f"{frame:06d}.png")
                        )
    return directory


def make_lidar_sequences(
    root: Path, kind: str, sequences: int, scans: int, as_nuscenes: bool = False
) -> Path:
    """Write scans of 64 × 1,875 points, with noise that gives about `kind`'s label changes."""
    directory = (
        root / f"{'nuscenes' if as_nuscenes else 'kitti'}-{sequences}-{scans}-{kind.split(',')[0]}"
    )
    if _is_complete(directory):
        return directory
    noise_count, rng = 10_000 if kind == "20,000 changes" else 1_300, np.random.default_rng(0)
    with _create_workload_directory(directory):
        for sequence_index in range(sequences):
            pairs = _generate_panned_frames(
                sequence_index, scans, (64, 1875), KITTI_THINGS, KITTI_STUFF, 0
            )
            for scan, pair in enumerate(pairs):
                order = rng.permutation(120_000) if kind == "shuffled" else np.arange(120_000)
                for side, maps in enumerate(pair):
                    classes, instances = (array.ravel()[order] for array in maps)
                    noise_indices = rng.integers(120_000, size=noise_count)
                    classes[noise_indices], instances[noise_indices] = (
                        rng.choice((0, *KITTI_STUFF), noise_count),
                        0,
                    )
                    if as_nuscenes:
                        classes = build_lookup_table(GENERAL)[classes]
                        labels = (
                            build_lookup_table(CHALLENGE)[classes] if side else classes
                        ) * 1000 + instances
                        path = _prepare_frame_path(
                            directory, side, sequence_index, f"{scan:06d}_panoptic.npz"
                        )
                        np.savez_compressed(path, data=labels.astype(np.uint16))
                    else:
                        path = _prepare_frame_path(
                            directory, side, sequence_index, f"{scan:06d}.label"
                        )
                        (instances << 16 | classes).astype("<u4").tofile(path)
    return directory


def generate_tracked_rows(frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate frames of 30 objects of 4 pixels each, with long and short tracks.

    The predicted id is stable for a third, switches often for a third, and every frame otherwise.
    """
    rng = np.random.default_rng(0)
    lifetimes = np.tile([5, 50, 10**6], 10), np.repeat([10**6, 10, 1], 10)
    track_starts = [rng.random((frame_count, 30)) < 1 / lifetime for lifetime in lifetimes]
    truth, pred = (
        np.cumsum(is_start, axis=0) * 30 + np.arange(1, 31)
        for is_start in (track_starts[0], track_starts[0] | track_starts[1])
    )
    return np.repeat(truth, 4, axis=1), np.roll(np.repeat(pred, 4, axis=1), 1, axis=1)
