"""Videos parsed from text or generated at random, and brute-force reference video metrics.

In text, `a` is a car, `b` a person, `r` road, `l` a lane marking and `.` void. A digit is the
instance id, and `|` separates frames.
"""

from collections import defaultdict
from fractions import Fraction

import numpy as np

import pantk

STEP = {"a": 13, "b": 11, "r": 0, ".": 255}
KITTI = {"a": 10, "b": 30, "r": 40, "l": 60, ".": 0}
CATEGORIES = [
    {"id": 1, "name": "person", "isthing": 1},
    {"id": 2, "name": "car", "isthing": 1},
    {"id": 3, "name": "road", "isthing": 0},
    {"id": 4, "name": "sky", "isthing": 0},
]


def _parse_frames(text, pack):
    return [
        np.array([pack(token[0], int(token[1:] or 0)) for token in frame.split()])
        for frame in text.split("|")
    ]


def build_step_dataset(text, **options):
    frames = _parse_frames(text, lambda letter, instance: STEP[letter] << 16 | instance)
    options = {"sequence": "s", "encoding": "kitti_step"} | options
    return pantk.from_arrays([frame[None] for frame in frames], **options)


def build_scan_dataset(text, **options):
    frames = _parse_frames(text, lambda letter, instance: instance << 16 | KITTI[letter])
    return pantk.from_arrays(frames, encoding="semantickitti", **{"sequence": "s"} | options)


def generate_video(rng, frames, unstable_ids=False):
    """Return (ids, segments) per frame and side. `unstable_ids` varies class and iscrowd."""
    classes = [rng.integers(1, 5, 9) for _ in range(2)]
    classes[1] = np.where(rng.random(9) < 0.8, classes[0], classes[1])
    crowds, layout, video = rng.random(9) < 0.3, rng.integers(9, size=8), []
    for _ in range(frames):
        layout = np.where(rng.random(8) < 0.2, rng.integers(9, size=8), layout)
        truth = np.repeat(layout, rng.integers(1, 5, 8))
        pred = np.where(rng.random(len(truth)) < 0.25, np.roll(truth, 2), truth)
        pred = np.where(pred == rng.integers(9), rng.integers(9), pred)
        pred = np.where(pred == 0, rng.integers(9), pred)
        sides = []
        for ids, id_classes, allow_crowds in ((truth, classes[0], True), (pred, classes[1], False)):
            segments = [
                {
                    "id": int(id_),
                    "category_id": int(rng.integers(1, 5) if is_changed else id_classes[id_]),
                    "iscrowd": int(allow_crowds and crowds[id_] != is_changed),
                }
                for id_ in rng.permutation(np.setdiff1d(ids, [0]))
                for is_changed in [unstable_ids and rng.random() < 0.15]
            ]
            sides.append((ids[None], segments))
        video.append(sides)
    return video


def build_video_datasets(videos, order=None):
    frames = [
        (f"v{video_index}", 5 * frame_index, sides)
        for video_index, video in enumerate(videos)
        for frame_index, sides in enumerate(video)
    ]
    frames = frames if order is None else [frames[index] for index in order]
    return [
        pantk.from_arrays(
            [sides[side][0] for *_, sides in frames],
            segments=[sides[side][1] for *_, sides in frames],
            categories=CATEGORIES,
            sequence=[frame[0] for frame in frames],
            frame=[frame[1] for frame in frames],
        )
        for side in range(2)
    ]


def concatenate_windows(videos, length):
    """Stack each window's frames horizontally; return two Datasets, or None if no window fits.

    Each id takes the segment entry of its first frame in the window.
    """
    sides = ([], []), ([], [])
    for video in videos:
        for start in range(len(video) - length + 1):
            for side, (maps, segment_lists) in enumerate(sides):
                frames = [frame[side] for frame in video[start : start + length]]
                first_entries = {}
                for _, segments in frames:
                    for entry in segments:
                        first_entries.setdefault(entry["id"], entry)
                maps.append(np.hstack([ids for ids, _ in frames]))
                segment_lists.append(list(first_entries.values()))
    if not sides[0][0]:
        return None
    return [
        pantk.from_arrays(maps, segments=segment_lists, categories=CATEGORIES)
        for maps, segment_lists in sides
    ]


def _iter_pixels(video):
    """Yield each pixel's frame index, truth entry and predicted entry (None for void)."""
    for frame, sides in enumerate(video):
        entries = [{entry["id"]: entry for entry in segments} for _, segments in sides]
        for truth_id, pred_id in zip(sides[0][0][0], sides[1][0][0], strict=True):
            yield frame, entries[0].get(truth_id), entries[1].get(pred_id)


def _get_tube_key(entry):
    return entry and entry["category_id"] <= 2 and (entry["category_id"], entry["id"])


def compute_reference_association(video):
    """Compute the association quality of each truth tube from sets of pixels."""
    truth, pred = defaultdict(set), defaultdict(set)
    for pixel, (_, truth_entry, pred_entry) in enumerate(_iter_pixels(video)):
        if _get_tube_key(truth_entry) and truth_entry["iscrowd"]:
            continue
        for tubes, entry in ((truth, truth_entry), (pred, pred_entry)):
            if _get_tube_key(entry):
                tubes[_get_tube_key(entry)].add(pixel)
    return {
        key: float(
            sum(
                Fraction(len(tube & pred_tube) ** 2, len(tube | pred_tube))
                for pred_tube in pred.values()
            )
            / len(tube)
        )
        for key, tube in truth.items()
    }


def compute_reference_miou(videos):
    pairs = [
        (truth_entry["category_id"], pred_entry and pred_entry["category_id"])
        for video in videos
        for _, truth_entry, pred_entry in _iter_pixels(video)
        if truth_entry
    ]
    classes = {category_id for pair in pairs for category_id in pair}
    return np.mean([pairs.count((c, c)) / sum(c in pair for pair in pairs) for c in classes])


def compute_reference_switches(video):
    """Return each truth tube's frame count and the frames in which its matched id changes."""
    truth, pred = defaultdict(lambda: defaultdict(set)), defaultdict(lambda: defaultdict(set))
    for pixel, (frame, truth_entry, pred_entry) in enumerate(_iter_pixels(video)):
        if _get_tube_key(truth_entry) and not truth_entry["iscrowd"]:
            truth[_get_tube_key(truth_entry)][frame].add(pixel)
        if truth_entry and _get_tube_key(pred_entry):
            pred[frame][_get_tube_key(pred_entry)].add(pixel)
    switches_by_tube = {}
    for key, frames in truth.items():
        previous_key, switches = None, []
        for frame, truth_pixels in frames.items():
            for pred_key, pred_pixels in pred[frame].items():
                if 2 * len(truth_pixels & pred_pixels) > len(truth_pixels | pred_pixels):
                    if previous_key not in (None, pred_key):
                        switches.append(5 * frame)
                    previous_key = pred_key
        switches_by_tube[key] = (len(frames), switches)
    return switches_by_tube
