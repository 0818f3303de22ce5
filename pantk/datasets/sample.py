"""The generated scenes as Datasets and as COCO files."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pantk.api.readers import from_arrays
from pantk.errors import validate_limit

from .geometry import EYE_HEIGHT
from .layout import Street
from .models import MODELS, Detections, detect_instances, predict_scene
from .photo import render_photo
from .scene import CATEGORIES, LabeledFrame, SyntheticScene, rasterize_items, to_frame

MAX_SAMPLE_PIXELS = 1 << 32
"""Generated samples are held in memory."""


@dataclass(frozen=True)
class StreetScenes:
    """Street scenes with image ids from 1, and the predictions of two simulated models.

    Each member is generated on first access. `street_scenes` has an example.
    """

    images: int
    size: tuple[int, int]
    seed: int

    @cached_property
    def _scenes(self) -> list[SyntheticScene]:
        return [
            generate_scene(index, seed=self.seed, size=self.size) for index in range(self.images)
        ]

    def _build_dataset(self, frames: Iterable[LabeledFrame]) -> xr.Dataset:
        maps, segments = zip(*frames, strict=True)
        ids = np.arange(1, self.images + 1)
        return from_arrays(maps, segments=segments, categories=CATEGORIES, image_ids=ids)

    @cached_property
    def truth(self) -> xr.Dataset:
        """The truth, with a `weather` coordinate."""
        weather = np.array([scene.weather for scene in self._scenes], object)
        truth = self._build_dataset(scene.truth for scene in self._scenes)
        return truth.assign_coords(weather=("image", weather))

    @cached_property
    def baseline(self) -> xr.Dataset:
        """A model with coarse outlines, which misses small things and degrades in fog."""
        return self._build_dataset(predict_scene(scene, "baseline") for scene in self._scenes)

    @cached_property
    def improved(self) -> xr.Dataset:
        """A sharper model, which confuses similar classes and splits large objects."""
        return self._build_dataset(predict_scene(scene, "improved") for scene in self._scenes)

    @cached_property
    def _detections(self) -> list[Detections]:
        return [detect_instances(scene) for scene in self._scenes]

    @property
    def instances(self) -> list[dict[str, Any]]:
        """A detector's overlapping `masks`, with `labels` and `scores`, for `pantk.merge`."""
        return [
            {
                "masks": detections.masks,
                "labels": detections.category_ids,
                "scores": detections.scores,
            }
            for detections in self._detections
        ]

    @property
    def semantic(self) -> list[np.ndarray]:
        """The same detector's class maps."""
        return [detections.semantic for detections in self._detections]

    def photo(self, image: int) -> np.ndarray:
        """Render the scene with id `image` as an RGB array of shape (height, width, 3)."""
        return render_photo(generate_scene(int(image) - 1, seed=self.seed, size=self.size))

    def write(self, folder: str | PathLike, *, overwrite: bool = False) -> None:
        """Write truth.json, baseline.json and improved.json, each with its directory of PNGs."""
        from pantk.api.writers import to_coco

        for name in ("truth", *MODELS):
            to_coco(getattr(self, name), Path(folder, f"{name}.json"), overwrite=overwrite)


def street_scenes(
    images: int = 12, *, size: tuple[int, int] = (384, 768), seed: int = 0
) -> StreetScenes:
    """Generate `images` scenes of `size` = (height, width). Equal arguments give equal scenes.

    >>> scenes = pantk.datasets.street_scenes(3, size=(96, 192))
    >>> 0 < pantk.evaluate(scenes.truth, scenes.baseline).pq < 1
    True
    """
    if images < 1:
        raise ValueError(f"images must be at least 1, got {images}.")
    validate_limit("images × height × width", images * math.prod(size), MAX_SAMPLE_PIXELS)
    return StreetScenes(images, size, seed)


def generate_scene(
    index: int, *, seed: int = 0, size: tuple[int, int] = (384, 768)
) -> SyntheticScene:
    """Generate scene `index` at `size` = (height, width), deterministically."""
    if min(size) < 1:
        raise ValueError(f"size must be a positive (height, width), got {size}.")
    rng = np.random.default_rng([seed, index])
    weather = str(rng.choice(["clear", "rain", "fog"], p=[0.6, 0.2, 0.2]))
    street = Street(rng, size)
    items = street.build_items()
    index_map = rasterize_items(items, size)

    # Ground items have distance 0. Their per-pixel distance is computed from the image row.
    below_horizon = np.maximum(np.arange(size[0], dtype=np.float32) - street.camera.horizon, 0.1)
    ground_distance = street.camera.focal_length * EYE_HEIGHT / below_horizon
    distance = np.array([0, *(item.distance for item in items)], np.float32).take(index_map)
    np.copyto(distance, ground_distance[:, None], where=distance == 0)
    return SyntheticScene(to_frame(index_map, items), weather, items, distance, seed, index)
