"""Grouping images into sequences, such as videos or drives, and ordering their frames."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pantk.errors import InputError, format_count, format_truncated_list, is_real

from .keys import compute_offsets, to_image_ids

SEQUENCE, FRAME = "sequence", "frame"
"""The per-image coordinates. With only FRAME, the images are one sequence."""

NAMING_HINT = (
    'Open the labels with a pattern such as "{sequence}/{frame}.png", pass sequence= and frame= to '
    "from_arrays or Evaluator.update, or assign coordinates of those names over image."
)
_DIGITS = re.compile(r"\d+")

type Coords = Mapping[str, np.ndarray]


def has_sequences(coords: Coords) -> bool:
    return SEQUENCE in coords or FRAME in coords


def get_natural_key(text: str) -> str:
    """Return a sort key that orders digit groups numerically, so that "08" equals "8"."""
    return _DIGITS.sub(lambda match: match[0].zfill(24), text)


def as_frames(names: Sequence[str]) -> np.ndarray:
    """Return the frame `names` as int64 if all are decimal integers, and otherwise as strings."""
    if all(name.isdecimal() and len(name) < 19 for name in names):
        return np.array(list(map(int, names)), np.int64)
    return np.array(names, object)


def normalize_name(name: object) -> str:
    """Return the name of a sequence or a frame as text. A number loses its leading zeros."""
    text = str(name)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def unify_sequence_names(coords: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give the images of one sequence the first of its spellings, such as "08" and 8."""
    if SEQUENCE not in coords or coords[SEQUENCE].dtype.kind not in "OU":
        return coords
    first_names: dict[str, Any] = {}
    names = coords[SEQUENCE].tolist()
    unified = {
        name: first_names.setdefault(normalize_name(name), name) for name in dict.fromkeys(names)
    }
    if len(first_names) == len(unified):
        return coords
    return coords | {SEQUENCE: np.array([unified[name] for name in names], object)}


def get_frame_names(coords: Coords) -> np.ndarray | None:
    """Return "sequence/frame" per image, without leading zeros, or None if either is absent."""
    if SEQUENCE not in coords or FRAME not in coords:
        return None

    def normalize_coord(name: str) -> list[str]:
        return list(map(normalize_name, to_image_ids(coords[name]).tolist()))

    return np.array(
        list(map("/".join, zip(normalize_coord(SEQUENCE), normalize_coord(FRAME), strict=True))),
        object,
    )


def _rank_values(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique `values` in natural sort order, and each value's index among them."""
    items = values.tolist()
    if any(item is None or item != item for item in items):
        raise InputError(
            f"Some images have no {name}. Set {name} for every image, or exclude those images."
        )
    if values.dtype.kind == "O" and all(is_real(item) for item in items):
        values = np.array(items)
    if values.dtype.kind in "biufmM":
        return np.unique(values, return_inverse=True)
    texts = list(map(str, to_image_ids(values).tolist()))
    unique_texts = sorted(set(texts), key=lambda text: (get_natural_key(text), text))
    ranks = {text: rank for rank, text in enumerate(unique_texts)}
    return np.array(unique_texts, object), np.array(list(map(ranks.get, texts)), np.int64)


def factorize_sequences(coords: Coords) -> tuple[np.ndarray, np.ndarray]:
    """Return the sequence names, and each image's index among them."""
    if not has_sequences(coords):
        raise InputError(f"The images have no sequence or frame coordinate. {NAMING_HINT}")
    if SEQUENCE not in coords:
        return np.zeros(1, np.int64), np.zeros(len(coords[FRAME]), np.int64)
    return _rank_values(coords[SEQUENCE], SEQUENCE)


@dataclass(frozen=True)
class Sequences:
    names: np.ndarray
    sequence_of_image: np.ndarray
    """Each image's index in `names`."""
    frames: np.ndarray | None
    """Each image's frame, or None without a frame coordinate."""

    @classmethod
    def from_coords(cls, coords: Coords, image_ids: np.ndarray) -> Sequences:
        sequences = cls(*factorize_sequences(coords), coords.get(FRAME))
        if sequences.frames is not None:
            sequences._validate_unique_frames(sequences.frames, image_ids)
        return sequences

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The start of each sequence in `steps` order, followed by the image count."""
        return compute_offsets(np.bincount(self.sequence_of_image, minlength=len(self)))

    @cached_property
    def _sort_keys(self) -> np.ndarray:
        assert self.frames is not None
        return self.sequence_of_image * len(self.frames) + _rank_values(self.frames, FRAME)[1]

    @cached_property
    def steps(self) -> np.ndarray:
        """Each image's rank when sorted by sequence, then by frame."""
        if self.frames is None:
            raise InputError(
                f"The frame order is unknown without a frame coordinate. {NAMING_HINT}"
            )
        if self.frames.dtype.kind in "OUS":
            self._validate_numbered_frames(self.frames.tolist())
        return np.argsort(np.argsort(self._sort_keys))

    def _validate_unique_frames(self, frames: np.ndarray, image_ids: np.ndarray) -> None:
        _, first_indices, counts = np.unique(self._sort_keys, return_index=True, return_counts=True)
        for image_index in first_indices[counts > 1][:1]:
            duplicate_ids = image_ids[self._sort_keys == self._sort_keys[image_index]]
            name = self.names[self.sequence_of_image[image_index]]
            raise InputError(
                f"Frame {frames[image_index]} of sequence {name} has "
                f"{format_count(len(duplicate_ids), 'image')}: "
                f"{format_truncated_list(duplicate_ids)}. Use a unique sequence for each video, "
                "and a unique frame for each of its images."
            )

    def _validate_numbered_frames(self, frames: list[Any]) -> None:
        """Raise InputError unless the frame names of each sequence differ only in their digits."""
        first_frames: dict[int, str] = {}
        for sequence, frame in zip(self.sequence_of_image.tolist(), frames, strict=True):
            if isinstance(frame, str | bytes):
                first_frame = first_frames.setdefault(sequence, str(frame))
                if _DIGITS.sub("0", first_frame) != _DIGITS.sub("0", str(frame)):
                    raise InputError(
                        f"The frames {first_frame!r} and {frame!r} are not numbered, so their "
                        "order is unknown. Assign numbers or times to the frame coordinate."
                    )
