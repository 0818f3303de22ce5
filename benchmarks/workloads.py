"""Benchmark inputs shaped like real COCO panoptic data, generated without pantk.

A typical COCO truth PNG is 6.9 KB, with about 12 segments and 3,000 label changes along its rows.
The outlines here are irregular enough to match, because rectangles decode unrealistically fast.
Each workload is generated once, in its own directory under `root`.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

Size = tuple[int, int]  # height, width

THING_IDS = [i for i in range(1, 91) if i % 9]
STUFF_IDS = list(range(92, 198, 2))
CATEGORIES = [
    {
        "id": i,
        "name": f"{kind}-{i}",
        "supercategory": kind,
        "isthing": int(kind == "thing"),
        "color": [40 + i * 67 % 200, 40 + i * 131 % 200, 40 + i * 29 % 200],
    }
    for kind, ids in (("thing", THING_IDS), ("stuff", STUFF_IDS))
    for i in ids
]
SIZES = [(480, 640)] * 4 + [(427, 640)] * 3 + [(640, 480), (640, 427), (375, 500), (612, 612)]
DISTINCT_PAIRS = 5000  # larger PNG workloads hard-link these


class Frame(NamedTuple):
    labels: np.ndarray
    segments: list[dict]


class _Blob(NamedTuple):
    outline: np.ndarray  # polygon of (x, y) rows
    category: int  # 0 is void
    crowd: bool = False


def _sample_long_tailed(rng: np.random.Generator, ids: list[int], count: int) -> list[int]:
    """Sample `count` distinct ids, with probability inversely proportional to their rank."""
    weights = 1 / np.arange(1, len(ids) + 1)
    return rng.choice(ids, count, replace=False, p=weights / weights.sum()).tolist()


def _generate_periodic_noise(
    rng: np.random.Generator, points: int, smoothness: float
) -> np.ndarray:
    """Periodic fractal noise with a standard deviation of 1."""
    frequencies = np.arange(1, points // 2)
    spectrum = np.exp(2j * np.pi * rng.random(len(frequencies))) / (frequencies + 2.0) ** smoothness
    wave = np.fft.irfft(np.r_[0, spectrum], points)
    return wave / wave.std()


def _generate_outline(
    rng: np.random.Generator, size: Size, radius: float, smoothness: float
) -> np.ndarray:
    points = 256 if radius > 0.15 else 64
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    radii = radius * np.exp(0.25 * _generate_periodic_noise(rng, points, smoothness))
    stretch = np.exp(rng.normal(0, 0.3))
    offsets = np.c_[radii * np.cos(angles) * stretch, radii * np.sin(angles) / stretch]
    if rng.random() < 0.33:  # walls, doors and furniture are tall, with upright sides
        offsets = np.c_[np.clip(offsets[:, 0], -0.55 * radius, 0.55 * radius), 1.5 * offsets[:, 1]]
    return (rng.uniform(0.08, 0.92, 2) + offsets) * size[::-1]


def _generate_thing_outline(rng: np.random.Generator, size: Size) -> np.ndarray:
    return _generate_outline(rng, size, np.exp(rng.uniform(np.log(0.015), np.log(0.22))), 1.65)


def _generate_truth_blobs(rng: np.random.Generator, size: Size) -> list[_Blob]:
    """Regions from back to front: a backdrop, stuff, void, crowds, things."""
    background, *stuff = _sample_long_tailed(rng, STUFF_IDS, 2 + min(rng.poisson(2.6), 10))
    blobs = [_Blob(np.array([(-1, -1), (2, -1), (2, 2), (-1, 2)]) * size[::-1], background)]
    blobs += [_Blob(_generate_outline(rng, size, rng.uniform(0.16, 0.4), 1.6), c) for c in stuff]
    blobs += [
        _Blob(_generate_outline(rng, size, rng.uniform(0.04, 0.2), 1.55), 0)
        for _ in range(rng.poisson(1.6))
    ]
    classes = _sample_long_tailed(rng, THING_IDS, int(rng.integers(1, 6)))
    if rng.random() < 0.09:
        blobs.append(_Blob(_generate_outline(rng, size, 0.16, 1.5), classes[0], crowd=True))
    things = [_generate_thing_outline(rng, size) for _ in range(min(rng.geometric(1 / 7.7), 60))]
    things.sort(key=lambda outline: -np.ptp(outline, axis=0).prod())
    return blobs + [_Blob(outline, int(rng.choice(classes))) for outline in things]


def _perturb_outline(rng: np.random.Generator, outline: np.ndarray) -> np.ndarray:
    """A smoother, shifted and warped copy, like a model's prediction."""
    if len(outline) == 4:
        return outline
    smooth = (np.roll(outline, 1, 0) + 2 * outline + np.roll(outline, -1, 0)) / 4
    error = (outline.std(axis=0).mean() * 0.07 + 1) * rng.lognormal(0, 0.5)
    warp = np.c_[
        _generate_periodic_noise(rng, len(outline), 1.8),
        _generate_periodic_noise(rng, len(outline), 1.8),
    ]
    return smooth + error * (warp + rng.normal(0, 0.7, 2))


def _generate_predicted_blobs(
    rng: np.random.Generator, truth: list[_Blob], size: Size
) -> list[_Blob]:
    blobs = truth[:1]
    for blob in truth[1:]:
        if not blob.category or rng.random() < 0.12:
            continue
        category = blob.category
        if rng.random() < 0.1:
            (category,) = _sample_long_tailed(
                rng, THING_IDS if category in THING_IDS else STUFF_IDS, 1
            )
        blobs.append(_Blob(_perturb_outline(rng, blob.outline), category))
    for category in [0, *_sample_long_tailed(rng, THING_IDS, rng.poisson(1.0))]:
        blobs.append(_Blob(_generate_thing_outline(rng, size), category))
    return blobs


def _rasterize_blobs(blobs: list[_Blob], size: Size) -> tuple[np.ndarray, dict[int, _Blob]]:
    """A uint8 map of slots, and a blob for each slot. Stuff of one class shares a slot."""
    canvas = Image.new("L", size[::-1])
    draw = ImageDraw.Draw(canvas)
    slot_by_category, blob_by_slot = {0: 0}, {}
    for slot, blob in enumerate(blobs, 1):
        if blob.category not in THING_IDS:
            slot = slot_by_category.setdefault(blob.category, slot)
        blob_by_slot[slot] = blob
        draw.polygon(blob.outline.ravel().tolist(), fill=slot)
    return np.asarray(canvas), blob_by_slot


def _build_frame(
    rng: np.random.Generator, slots: np.ndarray, blob_by_slot: dict[int, _Blob]
) -> Frame:
    """Give each slot a random 24-bit id, and measure it from the runs along the rows."""
    width = slots.shape[1]
    is_start = np.ones(slots.shape, bool)
    np.not_equal(slots[:, 1:], slots[:, :-1], out=is_start[:, 1:])
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=slots.size)
    values = slots.ravel()[starts]
    ids = np.r_[0, 1 + rng.choice(2**24 - 1, 255, replace=False)].astype(np.uint32)
    segments = []
    for slot in np.unique(values[values > 0]):
        is_slot_run = values == slot
        rows, columns = np.divmod(starts[is_slot_run], width)
        left, right = int(columns.min()), int((columns + lengths[is_slot_run]).max())
        segments.append(
            {
                "id": int(ids[slot]),
                "category_id": blob_by_slot[slot].category,
                "iscrowd": int(blob_by_slot[slot].crowd),
                "area": int(lengths[is_slot_run].sum()),
                "bbox": [left, int(rows[0]), right - left, int(rows[-1] - rows[0]) + 1],
            }
        )
    return Frame(np.repeat(ids[values], lengths).reshape(slots.shape), segments)


def _generate_layout(
    index: int, size: Size | None
) -> tuple[np.random.Generator, Size, list[_Blob]]:
    rng = np.random.default_rng(index)
    size = size or SIZES[rng.integers(len(SIZES))]
    return rng, size, _generate_truth_blobs(rng, size)


def generate_coco_like_pair(
    index: int, size: Size | None = None, *, noisy: bool = False
) -> tuple[Frame, Frame]:
    """Truth and prediction number `index`. A noisy prediction changes label at most pixels."""
    rng, size, blobs = _generate_layout(index, size)
    truth = _build_frame(rng, *_rasterize_blobs(blobs, size))
    slots, blob_by_slot = _rasterize_blobs(_generate_predicted_blobs(rng, blobs, size), size)
    if noisy:
        slots = rng.choice(np.array([slot for slot in blob_by_slot if slot], np.uint8), size)
    return truth, _build_frame(rng, slots, blob_by_slot)


@contextmanager
def _create_workload_directory(directory: Path) -> Iterator[None]:
    """Empty `directory`, and write its marker file last, so an interrupted run is not reused."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    yield
    (directory / "done").touch()


def _is_complete(directory: Path) -> bool:
    return (directory / "done").exists()


def _map_in_parallel(function: Callable[[int], Any], count: int) -> list:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, range(count), chunksize=20))


def _format_png_name(index: int) -> str:
    return f"{index + 1:012d}.png"


def _build_image_entry(index: int, size: Size) -> dict:
    name = _format_png_name(index).replace(".png", ".jpg")
    return {"id": index + 1, "file_name": name, "height": size[0], "width": size[1]}


def _build_panoptic_entry(index: int, segments: list[dict]) -> dict:
    return {"image_id": index + 1, "file_name": _format_png_name(index), "segments_info": segments}


def _write_dataset(path: Path, images: list[dict], annotations: list[dict]) -> None:
    dataset = {"images": images, "annotations": annotations, "categories": CATEGORIES}
    path.write_text(json.dumps(dataset))


def _write_png(path: Path, labels: np.ndarray, writer: str) -> None:
    channels = labels.astype("<u4", copy=False).view(np.uint8).reshape(*labels.shape, 4)
    if writer == "pillow":
        Image.frombytes("RGB", labels.shape[::-1], channels.tobytes(), "raw", "RGBX").save(path)
    else:
        import cv2

        cv2.imwrite(str(path), cv2.cvtColor(channels, cv2.COLOR_RGBA2BGR))


def _write_png_pair(
    directory: Path, writer: str, size: Size | None, noisy: bool, index: int
) -> tuple:
    truth, pred = generate_coco_like_pair(index, size, noisy=noisy)
    _write_png(directory / "gt" / _format_png_name(index), truth.labels, writer)
    _write_png(directory / "pred" / _format_png_name(index), pred.labels, writer)
    for segment in pred.segments:
        del segment["iscrowd"]
    return truth.labels.shape, truth.segments, pred.segments


def make_coco_png(
    root: str | Path,
    image_count: int,
    *,
    writer: str = "pillow",
    size: Size | None = None,
    noisy: bool = False,
) -> tuple[Path, Path]:
    """Truth and prediction as COCO panoptic JSON, each next to its directory of PNGs."""
    if writer not in ("pillow", "opencv"):
        raise ValueError(f"writer must be 'pillow' or 'opencv', got {writer!r}")
    variant = (f"-{size[0]}x{size[1]}" if size else "") + ("-noisy" if noisy else "")
    directory = Path(root) / f"png-{image_count}-{writer}{variant}"
    gt_json, pred_json = directory / "gt.json", directory / "pred.json"
    if _is_complete(directory):
        return gt_json, pred_json
    with _create_workload_directory(directory):
        png_directories = directory / "gt", directory / "pred"
        for png_directory in png_directories:
            png_directory.mkdir()
        write_pair = partial(_write_png_pair, directory, writer, size, noisy)
        pairs = _map_in_parallel(write_pair, min(image_count, DISTINCT_PAIRS))
        entries, truths, preds = [], [], []
        for index in range(image_count):
            source_index = index % DISTINCT_PAIRS
            if source_index != index:
                for png_directory in png_directories:
                    os.link(
                        png_directory / _format_png_name(source_index),
                        png_directory / _format_png_name(index),
                    )
            shape, truth, pred = pairs[source_index]
            entries.append(_build_image_entry(index, shape))
            truths.append(_build_panoptic_entry(index, truth))
            preds.append(_build_panoptic_entry(index, pred))
        _write_dataset(gt_json, entries, truths)
        pred_json.write_text(json.dumps({"annotations": preds}))
    return gt_json, pred_json


def _encode_rle(mask: np.ndarray) -> dict:
    from pycocotools.mask import encode

    rle = encode(np.asfortranarray(mask).view(np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def _build_rle_annotations(index: int, frame: Frame) -> list[dict]:
    labels = np.asfortranarray(frame.labels)
    return [
        {**segment, "image_id": index + 1, "segmentation": _encode_rle(labels == segment["id"])}
        for segment in frame.segments
    ]


def _generate_rle_pair(index: int) -> tuple:
    truth, pred = generate_coco_like_pair(index)
    entry = _build_image_entry(index, truth.labels.shape)
    return entry, _build_rle_annotations(index, truth), _build_rle_annotations(index, pred)


def make_coco_rle(root: str | Path, image_count: int) -> tuple[Path, Path]:
    """The pairs of `coco_png` as detection-style COCO files, one RLE for each segment."""
    directory = Path(root) / f"rle-{image_count}"
    paths = directory / "gt.json", directory / "pred.json"
    if _is_complete(directory):
        return paths
    with _create_workload_directory(directory):
        entries, *sides = zip(*_map_in_parallel(_generate_rle_pair, image_count), strict=True)
        for path, side in zip(paths, sides, strict=True):
            flat = (annotation for image in side for annotation in image)
            _write_dataset(path, list(entries), [{**a, "id": n} for n, a in enumerate(flat, 1)])
    return paths


def _generate_merge_sample(directory: Path, index: int) -> tuple:
    """Write one truth PNG, and return simulated instance and semantic predictions for it."""
    rng, size, blobs = _generate_layout(index, None)
    truth = _build_frame(rng, *_rasterize_blobs(blobs, size))
    _write_png(directory / "gt" / _format_png_name(index), truth.labels, "pillow")
    predicted = _generate_predicted_blobs(rng, blobs, size)
    stuff = [blob for blob in predicted if blob.category in STUFF_IDS]
    semantic = [
        {key: annotation[key] for key in ("image_id", "category_id", "segmentation")}
        for annotation in _build_rle_annotations(
            index, _build_frame(rng, *_rasterize_blobs(stuff, size))
        )
    ]
    things = [blob for blob in predicted if blob.category in THING_IDS]
    scored_blobs = [(blob, rng.uniform(0.55, 1)) for blob in things]
    for blob in things:
        scored_blobs.append(
            (_Blob(_perturb_outline(rng, blob.outline), blob.category), rng.uniform(0.1, 0.7))
        )
    for category in _sample_long_tailed(rng, THING_IDS, rng.poisson(4.5)):
        scored_blobs.append(
            (_Blob(_generate_thing_outline(rng, size), category), rng.uniform(0.05, 0.6))
        )
    instances = [
        {
            "image_id": index + 1,
            "category_id": blob.category,
            "score": round(score, 6),
            "segmentation": _encode_rle(mask),
        }
        for blob, score in scored_blobs
        if (mask := _rasterize_blobs([blob], size)[0]).any()
    ]
    return (
        _build_image_entry(index, size),
        _build_panoptic_entry(index, truth.segments),
        instances,
        semantic,
    )


def make_merge_inputs(root: str | Path, image_count: int) -> dict[str, Path]:
    """Paths of truth, instances, semantic, images and categories, as panopticapi merges them."""
    directory = Path(root) / f"merge-{image_count}"
    names = "instances", "semantic", "images", "categories"
    paths = {"truth": directory / "gt.json", **{name: directory / f"{name}.json" for name in names}}
    if _is_complete(directory):
        return paths
    with _create_workload_directory(directory):
        (directory / "gt").mkdir()
        samples = _map_in_parallel(partial(_generate_merge_sample, directory), image_count)
        entries, truths, instances, semantic = map(list, zip(*samples, strict=True))
        _write_dataset(paths["truth"], entries, truths)
        for name, results in (("instances", instances), ("semantic", semantic)):
            paths[name].write_text(json.dumps([result for image in results for result in image]))
        paths["images"].write_text(json.dumps({"images": entries}))
        paths["categories"].write_text(json.dumps(CATEGORIES))
    return paths


def _stamp_ellipsoid(volume: np.ndarray, center: np.ndarray, radii: np.ndarray, label: int) -> None:
    """Fill background only, so that adjacent objects touch without overlapping, like nuclei."""
    low = np.clip(center - radii, 0, volume.shape).astype(int)
    high = np.clip(center + radii + 1, 0, volume.shape).astype(int)
    box = tuple(map(slice, low, high, strict=True))
    distance = sum(((a - c) / r) ** 2 for a, c, r in zip(np.ogrid[box], center, radii, strict=True))
    window = volume[box]
    window[(distance <= 1) & (window == 0)] = label


def generate_volume_pair(
    shape: tuple[int, ...] = (128, 512, 512), objects: int = 8000, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Instance volumes of nuclei; the prediction has missed, shifted and spurious objects."""
    rng = np.random.default_rng(seed)
    truth, pred = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    axes = len(shape)
    radius = 0.36 * (truth.size / max(objects, 1)) ** (1 / axes)
    for label, predicted_label in enumerate(rng.permutation(objects) + 1, 1):
        center, radii = rng.random(axes) * shape, radius * rng.uniform(0.7, 1.3, axes)
        _stamp_ellipsoid(truth, center, radii, label)
        if rng.random() < 0.92:
            shifted = center + rng.normal(0, 0.12 * radius, axes)
            _stamp_ellipsoid(pred, shifted, radii * rng.uniform(0.88, 1.12, axes), predicted_label)
        if rng.random() < 0.06:
            _stamp_ellipsoid(pred, rng.random(axes) * shape, 0.8 * radii, objects + label)
    return truth, pred
