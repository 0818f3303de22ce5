"""Bootstrap settings, resampling units, and the weights of each resample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pantk.core.findings import Finding, create_finding
from pantk.core.keys import find_images
from pantk.core.sequences import factorize_sequences, has_sequences
from pantk.errors import InputError, is_integer, is_real, validate_limit
from pantk.metrics.evaluation import Evaluation

MIN_RELIABLE_UNITS = 10
MAX_RESAMPLES = 1_000_000


@dataclass(frozen=True)
class Resampling:
    resamples: int = 1000
    seed: int = 0
    level: float = 0.95

    def __post_init__(self) -> None:
        if not (is_integer(self.resamples) and self.resamples >= 2):
            raise InputError(f"resamples must be an integer >= 2, got {self.resamples!r}.")
        validate_limit("resamples", self.resamples, MAX_RESAMPLES)
        if not (is_integer(self.seed) and self.seed >= 0):
            raise InputError(f"seed must be an integer >= 0, got {self.seed!r}.")
        if not (is_real(self.level) and 0 < self.level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.95, got {self.level!r}.")

    def iter_weights(self, unit_count: int, batch_size: int) -> Iterator[np.ndarray]:
        """How often each unit is drawn, over (unit, resample), a batch of resamples at a time."""
        generator = np.random.default_rng(self.seed)
        for start in range(0, self.resamples, batch_size):
            counts = np.empty((min(batch_size, self.resamples - start), unit_count))
            for row in counts:  # one draw for each resample, so `batch_size` changes nothing
                row[:] = np.bincount(
                    generator.integers(unit_count, size=unit_count), None, unit_count
                )
            yield np.ascontiguousarray(counts.T)


class ResamplingUnits(NamedTuple):
    """Whole sequences if the images have any, since frames are not independent; else images."""

    image_ids: np.ndarray
    unit_of_image: np.ndarray
    noun: str
    """"image" or "sequence"."""

    @classmethod
    def from_evaluations(cls, evaluations: Sequence[Evaluation]) -> ResamplingUnits:
        """The evaluations have the same images. If any has sequences, they apply to all."""
        for tables in (evaluation.tables for evaluation in evaluations):
            if has_sequences(tables.coords):
                return cls(tables.image_ids, factorize_sequences(tables.coords)[1], "sequence")
        image_ids = np.sort(evaluations[0].image_ids)  # the order of the images must not matter
        return cls(image_ids, np.arange(len(image_ids)), "image")

    @property
    def size(self) -> int:
        return int(self.unit_of_image.max()) + 1

    def map_images(self, evaluation: Evaluation) -> np.ndarray:
        """The unit of each image of `evaluation`."""
        return self.unit_of_image[find_images(self.image_ids, evaluation.image_ids)]

    def list_findings(self) -> list[Finding]:
        if self.size == 1:
            return [create_finding("one_image" if self.noun == "image" else "dependent_frames")]
        if self.size < MIN_RELIABLE_UNITS:
            return [create_finding("few_images", count=self.size, unit=self.noun)]
        return []
