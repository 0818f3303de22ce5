"""The generated video sequences as Datasets and as KITTI-STEP files.

There are two simulated trackers. "baseline" matches only to the previous frame, so one missed
detection gives an object a new id. It also swaps the ids of nearby objects. "improved" predicts the
same masks, but keeps lost tracks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from pantk.api.readers import from_arrays
from pantk.errors import validate_limit
from pantk.formats.safe_write import WriteRefusedError, is_occupied, write_atomically
from pantk.presets import kitti_step
from pantk.presets.cityscapes import SCORED
from pantk.presets.step import DIVISOR

from .layout import NEAR, Street
from .models import rasterize_with_noise
from .sample import MAX_SAMPLE_PIXELS
from .scene import VOID, SceneItem, rasterize_items


@dataclass(frozen=True)
class StreetVideo:
    """Short sequences with KITTI-STEP's classes, and the predictions of two simulated trackers.

    The frames are generated on first access. `street_video` has an example.
    """

    sequences: int
    frames: int
    size: tuple[int, int]
    seed: int

    @cached_property
    def _labels(self) -> dict[tuple[str, int], dict[str, np.ndarray]]:
        return {
            (f"{sequence_index:04d}", frame): labels
            for sequence_index in range(self.sequences)
            for frame, labels in enumerate(
                generate_sequence(sequence_index, self.frames, self.size, self.seed)
            )
        }

    def _build_dataset(self, side: str) -> xr.Dataset:
        sequences, frames = zip(*self._labels, strict=True)
        return from_arrays(
            [labels[side] for labels in self._labels.values()],
            encoding="kitti_step",
            image_ids=[f"{sequence}/{frame:06d}" for sequence, frame in self._labels],
            sequence=sequences,
            frame=frames,
        )

    @cached_property
    def truth(self) -> xr.Dataset:
        """The truth, in which people and cars have tracks."""
        return self._build_dataset("truth")

    @cached_property
    def baseline(self) -> xr.Dataset:
        """A tracker that drops a track after one miss, and swaps the ids of nearby objects."""
        return self._build_dataset("baseline")

    @cached_property
    def improved(self) -> xr.Dataset:
        """The same masks, from a tracker that keeps lost tracks."""
        return self._build_dataset("improved")

    def write(self, folder: str | PathLike) -> None:
        """Write STEP's PNGs, as truth/0000/000000.png and likewise for baseline and improved.

        Parameters
        ----------
        folder : path
            A new or empty directory.

        Examples
        --------
        >>> pantk.datasets.street_video(1, 2, size=(48, 96)).write("clip")
        >>> truth = pantk.open_labels("clip/truth/{sequence}/{frame}.png", encoding="kitti_step")
        >>> truth.frame.values
        array([0, 1])
        """

        def validate_destination() -> None:
            if is_occupied(Path(folder)):
                raise WriteRefusedError(f"{folder} is not empty. Choose another path.")

        with write_atomically(Path(folder), check=validate_destination) as (temporary_path,):
            for (sequence, frame), sides in self._labels.items():
                for side, labels in sides.items():
                    path = temporary_path / side / sequence / f"{frame:06d}.png"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    channels = labels[..., None] >> np.array([16, 8, 0])
                    Image.fromarray(channels.astype(np.uint8)).save(path)


def street_video(
    sequences: int = 3, frames: int = 20, *, size: tuple[int, int] = (192, 384), seed: int = 0
) -> StreetVideo:
    """Generate short videos of street scenes. Equal arguments give equal videos.

    Parameters
    ----------
    sequences : int
        The number of sequences, each in a different street.
    frames : int
        Frames per sequence. The camera has passed most of a street after about 60.
    size : (int, int)
        Height and width.
    seed : int

    Returns
    -------
    StreetVideo
        It has the Datasets `truth`, `baseline` and `improved`, and `write(folder)`.

    Examples
    --------
    >>> video = pantk.datasets.street_video(1, 10, size=(96, 192))
    >>> old, new = (pantk.evaluate(video.truth, pred) for pred in (video.baseline, video.improved))
    >>> old.pq == new.pq, bool(old.stq().stq < new.stq().stq)
    (True, True)
    """
    if min(sequences, frames, *size) < 1:
        arguments = f"{sequences}, {frames} and {size}"
        raise ValueError(f"sequences, frames and size must be at least 1, got {arguments}.")
    pixel_count = sequences * frames * size[0] * size[1]
    validate_limit("sequences × frames × height × width", pixel_count, MAX_SAMPLE_PIXELS)
    return StreetVideo(sequences, frames, size, seed)


CAMERA_SPEED, WALKING_SPEED = 0.45, 0.2
"""In metres per frame."""
_CLASS_IDS = {VOID: 255} | {label: index for index, label in enumerate(SCORED)}
_TRACKED_CATEGORIES = {
    SCORED[entry["id"]] for entry in kitti_step.PRESET.categories if entry["isthing"]
}
_MAX_TRACK_AGE = {"baseline": 1, "improved": 8}
_SWAP_PROBABILITY = {"baseline": 0.1, "improved": 0.01}


class _StreetFrame(Street):
    """The street at one frame. Every frame draws the same random numbers, so items correspond."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int], frame: int) -> None:
        super().__init__(rng, size)
        self.frame, self.camera = frame, self.camera._replace(traveled=CAMERA_SPEED * frame)
        self.closing_distances: dict[float, float] = {}  # keyed by an item's initial distance

    def _build_vehicle_line(
        self, x: float, z: float, gap: float, heading: float, parked: bool
    ) -> list[SceneItem]:
        """Cars ahead keep their distance, and oncoming cars approach at twice the camera speed."""
        camera = self.camera
        self.camera = camera._replace(
            traveled=camera.traveled * (1 if parked else 2 * bool(heading))
        )
        items = super()._build_vehicle_line(x, z, gap, heading, parked)
        self.closing_distances |= {item.distance: self.camera.traveled for item in items}
        self.camera = camera
        return items

    def _build_person(self, x: float, z: float) -> SceneItem:
        is_crossing = self.curbs[-1] < x < self.curbs[1]
        return super()._build_person(
            x + is_crossing * np.sign(x + 1) * WALKING_SPEED * self.frame, z
        )

    def build_visible_items(self) -> dict[int, SceneItem]:
        """Return the items from back to front, by a key that is the same in every frame."""
        background, foreground = self.build_layers()
        distances = {
            key: item.distance - self.closing_distances.get(item.distance, self.camera.traveled)
            for key, item in enumerate(foreground, len(background))
        }
        visible_keys = sorted(
            (key for key in distances if distances[key] > NEAR), key=lambda key: -distances[key]
        )
        items = [*background, *foreground, self._build_ego_vehicle()]
        return {key: items[key] for key in (*range(len(background)), *visible_keys, len(items) - 1)}


class _Tracker:
    def __init__(self, rng: np.random.Generator, model: str) -> None:
        self.rng = rng
        self.max_age = _MAX_TRACK_AGE[model]
        self.swap_probability = _SWAP_PROBABILITY[model]
        self.ids: dict[int, int] = {}
        self.last_seen: dict[int, int] = {}

    def update_ids(self, frame: int, things: dict[int, SceneItem]) -> dict[int, int]:
        for key in things:
            if frame - self.last_seen.get(key, -self.max_age - 1) > self.max_age:
                self.ids[key] = max(self.ids.values(), default=0) + 1
            self.last_seen[key] = frame
        keys = list(things)
        for key, other_key in zip(keys[::2], keys[1::2], strict=False):
            is_near = abs(things[key].distance - things[other_key].distance) < 3
            is_same_category = things[key].category == things[other_key].category
            if frame and is_near and is_same_category and self.rng.random() < self.swap_probability:
                self.ids[key], self.ids[other_key] = self.ids[other_key], self.ids[key]
        return self.ids


def _pack_labels(
    index_map: np.ndarray, items: dict[int, SceneItem], tracks: dict[int, int]
) -> np.ndarray:
    values = [
        _CLASS_IDS[item.category] * DIVISOR + tracks.get(key, 0) for key, item in items.items()
    ]
    return np.array([_CLASS_IDS[VOID] * DIVISOR, *values], np.int32).take(index_map)


def _select_visible_things(
    index_map: np.ndarray, items: dict[int, SceneItem]
) -> dict[int, SceneItem]:
    areas = np.bincount(index_map.ravel(), minlength=len(items) + 1)[1:]
    pairs = zip(items.items(), areas, strict=True)
    return {
        key: item for (key, item), area in pairs if area and item.category in _TRACKED_CATEGORIES
    }


def generate_sequence(
    sequence_index: int, frame_count: int, size: tuple[int, int], seed: int
) -> Iterator[dict[str, np.ndarray]]:
    """Yield each frame's truth and both trackers' labels, in KITTI-STEP's encoding."""
    rng = np.random.default_rng([seed, sequence_index, *b"drive"])
    trackers = {
        model: _Tracker(model_rng, model)
        for model, model_rng in zip(_MAX_TRACK_AGE, rng.spawn(2), strict=True)
    }
    tracks: dict[int, int] = {}
    for frame in range(frame_count):
        items = _StreetFrame(
            np.random.default_rng([seed, sequence_index]), size, frame
        ).build_visible_items()
        index_map = rasterize_items(items.values(), size)
        things = _select_visible_things(index_map, items)
        for key, item in things.items():
            if not item.crowd:
                tracks.setdefault(key, len(tracks) + 1)
        labels = {"truth": _pack_labels(index_map, items, tracks)}

        # The miss probability rises as the apparent size falls.
        extents = np.sqrt(np.bincount(index_map.ravel(), minlength=len(items) + 1)[1:]) / size[0]
        is_detected = extents * rng.lognormal(0, 0.6, len(items)) > 0.03
        detected_items = {
            key: item
            for (key, item), detected in zip(items.items(), is_detected, strict=True)
            if item.category != VOID and (detected or item.category not in _TRACKED_CATEGORIES)
        }
        index_map = rasterize_with_noise(rng, list(detected_items.values()), size)
        things = _select_visible_things(index_map, detected_items)
        for model, tracker in trackers.items():
            labels[model] = _pack_labels(
                index_map, detected_items, tracker.update_ids(frame, things)
            )
        yield labels
