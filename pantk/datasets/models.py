"""Simulated models with the typical errors of real ones.

"baseline" predicts coarse outlines, misses small and thin objects, merges adjacent objects and
degrades in fog. "improved" is sharp and detects small things, but confuses similar classes, splits
large objects and predicts a few false positives.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from .scene import (
    BICYCLE,
    BUILDING,
    BUS,
    CAR,
    FENCE,
    PERSON,
    POLE,
    RIDER,
    ROAD,
    SIDEWALK,
    TERRAIN,
    THINGS,
    TRAFFIC_LIGHT,
    TRAFFIC_SIGN,
    TRUCK,
    VEGETATION,
    VOID,
    LabeledFrame,
    SceneItem,
    SyntheticScene,
    rasterize_items,
    to_frame,
)

MODELS = ("baseline", "improved")
_SMALL_STUFF = frozenset({POLE, TRAFFIC_LIGHT, TRAFFIC_SIGN})
_SIMILAR_STUFF = {SIDEWALK: ROAD, TERRAIN: VEGETATION, FENCE: BUILDING, VEGETATION: BUILDING}


class Detections(NamedTuple):
    """The raw output of a two-headed detector, from the highest score to the lowest."""

    masks: np.ndarray  # bool, N x height x width; they overlap
    category_ids: np.ndarray
    scores: np.ndarray
    semantic: np.ndarray  # int32 map of category ids


class _ErrorRates(NamedTuple):
    """A model's error parameters. Lengths are fractions of the image height."""

    blur: float
    warp_amplitude: float
    stuff_error: float  # how much stuff is mislabelled as a similar class
    min_size: float  # an object of this size is detected with probability 0.5
    confusions: dict[int, tuple[int, float]]  # true class: (wrong class, probability)
    merge_probability: float
    split_probability: float
    false_positive_mean: float
    weather_factors: dict[str, float]  # the error multiplier for each weather


_ERROR_RATES = {
    "baseline": _ErrorRates(
        blur=0.0075,
        warp_amplitude=0.0058,
        stuff_error=0.5,
        min_size=0.056,
        confusions={
            TRUCK: (CAR, 0.08),
            RIDER: (PERSON, 0.02),
            TERRAIN: (SIDEWALK, 0.2),
            FENCE: (BUILDING, 0.3),
        },
        merge_probability=0.4,
        split_probability=0,
        false_positive_mean=0,
        weather_factors={"clear": 1, "rain": 1.15, "fog": 2.0},
    ),
    "improved": _ErrorRates(
        blur=0.003,
        warp_amplitude=0.0045,
        stuff_error=0.45,
        min_size=0.027,
        confusions={
            TRUCK: (CAR, 0.3),
            BUS: (TRUCK, 0.4),
            CAR: (TRUCK, 0.02),
            RIDER: (PERSON, 0.62),
            PERSON: (RIDER, 0.03),
        },
        merge_probability=0,
        split_probability=0.3,
        false_positive_mean=0.9,
        weather_factors={"clear": 1, "rain": 1.1, "fog": 1.25},
    ),
}


def predict_scene(scene: SyntheticScene, model: str) -> LabeledFrame:
    """Return the prediction of `model`, one of `MODELS`, for `scene`."""
    if model not in _ERROR_RATES:
        raise ValueError(f"model must be one of {MODELS}, got {model!r}.")
    rates, rng, size = _ERROR_RATES[model], scene.create_rng(model), scene.truth.labels.shape
    weather_factor = rates.weather_factors[scene.weather]
    items = _select_detected_items(rng, scene, rates.min_size * weather_factor)
    items = _confuse_categories(rng, items, rates.confusions)
    items = _add_false_positives(rng, items, rng.poisson(rates.false_positive_mean), size[1])
    frame = to_frame(rasterize_items(items, size), items)
    labels = frame.labels
    segments = [SceneItem(segment["category_id"], 0, []) for segment in frame.segments]
    _merge_adjacent_things(rng, labels, segments, rates.merge_probability * weather_factor)
    _split_large_things(rng, labels, segments, rates.split_probability)
    _mislabel_stuff(rng, labels, segments, rates.stuff_error * weather_factor)
    labels = _warp_image(rng, labels, rates.warp_amplitude * weather_factor)
    return to_frame(_smooth_labels(labels, segments, rates.blur * weather_factor**0.5), segments)


def rasterize_with_noise(
    rng: np.random.Generator, items: list[SceneItem], size: tuple[int, int]
) -> np.ndarray:
    """Like `rasterize_items`, but with the outline errors of the improved model."""
    rates = _ERROR_RATES["improved"]
    return _smooth_labels(
        _warp_image(rng, rasterize_items(items, size), rates.warp_amplitude), items, rates.blur
    )


def detect_instances(scene: SyntheticScene) -> Detections:
    """Return overlapping scored masks, with duplicates and false positives, and a semantic map."""
    rng, size = scene.create_rng("detect"), scene.truth.labels.shape
    index_map = rasterize_items(scene.items, size)
    things = [(index, item) for index, item in enumerate(scene.items, 1) if item.category in THINGS]
    is_thing = np.isin(index_map, [item_index for item_index, _ in things])
    confusions = _ERROR_RATES["improved"].confusions
    detections: list[tuple[float, int, np.ndarray]] = []
    for item_index, item in things:
        visible, amodal = index_map == item_index, rasterize_items([item], size) > 0
        if visible.sum() < (0.016 * size[0]) ** 2:
            continue
        # Masks overlap occluding things, so the merge order matters.
        mask = amodal & is_thing if rng.random() < 0.6 else visible
        score = 0.5 + 0.48 * visible.sum() / amodal.sum() * rng.uniform(0.8, 1)
        detections.append((score, item.category, _warp_image(rng, mask, 0.0025)))
        if rng.random() < 0.4:
            (duplicate,) = _confuse_categories(rng, [item], confusions)
            detections.append(
                (
                    score * rng.uniform(0.3, 0.85),
                    duplicate.category,
                    _warp_image(rng, amodal, 0.009),
                )
            )
    for _ in range(rng.poisson(3) if things else 0):
        false_positive = _create_false_positive(rng, things[rng.integers(len(things))][1], size[1])
        mask = _warp_image(rng, rasterize_items([false_positive], size) > 0, 0.006)
        detections.append((rng.uniform(0.05, 0.5), false_positive.category, mask))
    detections = sorted(
        (detection for detection in detections if detection[2].any()),
        key=lambda detection: -detection[0],
    )
    frame = predict_scene(scene, "improved")
    categories = np.array([VOID, *(segment["category_id"] for segment in frame.segments)], np.int32)
    return Detections(
        masks=np.array([mask for _, _, mask in detections], bool).reshape(-1, *size),
        category_ids=np.array([category for _, category, _ in detections], np.int32),
        scores=np.array([score for score, _, _ in detections], float),
        semantic=categories[frame.labels],
    )


def _select_detected_items(
    rng: np.random.Generator, scene: SyntheticScene, min_size: float
) -> list[SceneItem]:
    """Return the items that a model detects, without void items or crowd flags."""
    size = scene.truth.labels.shape
    areas = np.bincount(rasterize_items(scene.items, size).ravel(), minlength=len(scene.items) + 1)[
        1:
    ]
    extents = np.sqrt(areas) / size[0] * rng.lognormal(0, 0.45, len(areas))
    return [
        item._replace(crowd=False)
        for item, extent in zip(scene.items, extents, strict=True)
        if item.category != VOID
        and (item.category not in THINGS | _SMALL_STUFF or extent > min_size)
    ]


def _confuse_categories(
    rng: np.random.Generator, items: list[SceneItem], confusions: dict[int, tuple[int, float]]
) -> list[SceneItem]:
    stuff_sample = rng.random()  # shared, so all items of a stuff class are confused together
    confused_items = []
    for item in items:
        wrong_category, probability = confusions.get(item.category, (VOID, 0))
        sample = rng.random() if item.category in THINGS else stuff_sample
        confused_items.append(
            item._replace(category=wrong_category) if sample < probability else item
        )
    return confused_items


def _create_false_positive(rng: np.random.Generator, item: SceneItem, width: int) -> SceneItem:
    """Return a horizontally shifted copy of `item`."""
    shift = np.array([rng.choice([-1, 1]) * rng.uniform(0.08, 0.3) * width, 0])
    return item._replace(parts=[part._replace(outline=part.outline + shift) for part in item.parts])


def _add_false_positives(
    rng: np.random.Generator, items: list[SceneItem], count: int, width: int
) -> list[SceneItem]:
    distant = [
        item for item in items if item.category in (PERSON, CAR, BICYCLE) and item.distance > 16
    ]
    source_indices = rng.permutation(len(distant))[:count]
    return items + [_create_false_positive(rng, distant[index], width) for index in source_indices]


def _merge_adjacent_things(
    rng: np.random.Generator, labels: np.ndarray, segments: list[SceneItem], probability: float
) -> None:
    """Merge horizontally adjacent people, or cars, in place."""
    left, right = labels[:, :-1], labels[:, 1:]
    edges = left != right
    merged_labels: set[int] = set()
    for left_label, right_label in sorted(
        set(zip(left[edges].tolist(), right[edges].tolist(), strict=True))
    ):
        categories = {segments[left_label - 1].category, segments[right_label - 1].category}
        if (
            categories in ({PERSON}, {CAR})
            and not merged_labels & {left_label, right_label}
            and rng.random() < probability
        ):
            labels[labels == right_label] = left_label
            merged_labels |= {left_label, right_label}


def _split_large_things(
    rng: np.random.Generator, labels: np.ndarray, segments: list[SceneItem], probability: float
) -> None:
    """Split large things in two along a sinusoid, and append the new parts to `segments`."""
    areas = np.bincount(labels.ravel())
    for label in np.flatnonzero(areas > 0.012 * labels.size):
        if segments[label - 1].category in THINGS and rng.random() < probability:
            rows, columns = np.nonzero(labels == label)
            projection = columns + rng.normal(0, 0.3) * rows
            projection += 0.012 * len(labels) * np.sin(45 * rows / len(labels))
            is_second_part = projection > np.quantile(projection, rng.uniform(0.35, 0.65))
            segments.append(segments[label - 1])
            labels[rows[is_second_part], columns[is_second_part]] = len(segments)


def _mislabel_stuff(
    rng: np.random.Generator, labels: np.ndarray, segments: list[SceneItem], strength: float
) -> None:
    """Relabel random regions of stuff as a similar class, in place."""
    noise = _generate_smooth_noise(rng, labels.shape, detail_amplitude=0.2)
    category_labels = {segment.category: label for label, segment in enumerate(segments, 1)}
    for category, similar_category in _SIMILAR_STUFF.items():
        if category in category_labels and similar_category in category_labels:
            threshold = rng.uniform(0, 0.9) / strength + (category == VEGETATION)
            labels[(labels == category_labels[category]) & (noise > threshold)] = category_labels[
                similar_category
            ]


def _generate_smooth_noise(
    rng: np.random.Generator, size: tuple[int, ...], detail_amplitude: float = 0.45
) -> np.ndarray:
    """Return low-frequency noise plus finer detail, independent of the resolution."""
    height, width = size

    def upsample(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
        image = Image.fromarray(grid.astype(np.float32))
        return np.asarray(image.resize((columns, rows), Image.Resampling.BICUBIC))

    coarse_noise = upsample(rng.normal(size=(9, 18)), 36, 72)
    return upsample(
        coarse_noise + rng.normal(0, detail_amplitude, coarse_noise.shape), height, width
    )


def _warp_image(rng: np.random.Generator, image: np.ndarray, amplitude: float) -> np.ndarray:
    height, width = image.shape
    rows, columns = (
        (axis + 0.5 + amplitude * height * _generate_smooth_noise(rng, image.shape)).astype(
            np.int32
        )
        for axis in (np.arange(height, dtype="f4")[:, None], np.arange(width, dtype="f4"))
    )
    return image.take(rows.clip(0, height - 1) * width + columns.clip(0, width - 1))


def _smooth_labels(labels: np.ndarray, segments: list[SceneItem], blur: float) -> np.ndarray:
    """Assign each pixel to the segment with the highest blurred mask, which removes detail."""
    radius = blur * len(labels)
    margin = int(3 * radius) + 1
    smoothed, max_strength = labels.copy(), np.zeros(labels.shape, np.float32)
    for label, segment in enumerate(segments, 1):
        mask = labels == label
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if not len(rows):
            continue
        box = tuple(
            slice(max(indices[0] - margin, 0), indices[-1] + margin + 1)
            for indices in (rows, columns)
        )
        blurred = Image.fromarray(mask[box] * np.uint8(255)).filter(
            ImageFilter.GaussianBlur(radius)
        )
        is_object = segment.category in THINGS | _SMALL_STUFF
        strength = np.asarray(blurred) * np.float32(1.25 if is_object else 1)
        smoothed[box][strength > max_strength[box]] = label
        np.maximum(max_strength[box], strength, out=max_strength[box])
    return smoothed
