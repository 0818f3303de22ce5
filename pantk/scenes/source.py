"""The inputs of scenes: one or more models' scores, their label maps, and optional photos."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from pantk.analysis.causes import Losses
from pantk.analysis.selection import select_subset
from pantk.errors import InputError, validate_choice
from pantk.pipeline.reopening import LocatedInputs, locate_images
from pantk.pipeline.steps import InputPair

from .inspector import ImageInspector, open_inspectors
from .photos import PhotoFinder


class SceneSource:
    """All `models` have the same images in the same order. `preds` has labels or None for each."""

    def __init__(
        self,
        models: Mapping[str, tuple[Losses, InputPair]],
        photos: Any,
        truth: Any,
        preds: Sequence[Any],
    ) -> None:
        self.names = list(models)
        self.losses = [losses for losses, _ in models.values()]
        self.evaluation = self.losses[0].evaluation
        self.photos = PhotoFinder(photos, self.evaluation.all_tables)
        self._label_sources = [
            (p, truth, pred) for (_, p), pred in zip(models.values(), preds, strict=True)
        ]

    @classmethod
    def from_result(
        cls, losses: Losses, inputs: InputPair, photos: Any, truth: Any, pred: Any
    ) -> Self:
        return cls({"Prediction": (losses, inputs)}, photos, truth, [pred])

    @classmethod
    def from_models(
        cls,
        losses: Mapping[str, Losses],
        inputs: Mapping[str, InputPair],
        photos: Any,
        truth: Any,
        pred: Any,
    ) -> Self:
        if not isinstance(pred, Mapping | None):
            raise InputError(
                f"pred must be a dict from model names to labels, got {type(pred).__name__}."
            )
        preds = {str(name): labels for name, labels in (pred or {}).items()}
        for name in preds:
            validate_choice("A model in pred", name, losses)
        models = {name: (losses[name], inputs[name]) for name in losses}
        return cls(models, photos, truth, [preds.get(name) for name in losses])

    def select(self, category: Any) -> None:
        """Restrict scoring and colouring to the classes in `category`."""
        self.losses = [
            Losses(select_subset(losses.evaluation, category=category)) for losses in self.losses
        ]
        self.evaluation = self.losses[0].evaluation

    @property
    def has_explicit_labels(self) -> bool:
        return any(truth is not None or pred is not None for _, truth, pred in self._label_sources)

    @property
    def has_pixels(self) -> bool:
        """Whether scenes are available. If only some labels were passed, `inputs` raises."""
        return self.has_explicit_labels or all(
            inputs.pred is not None for inputs, _, _ in self._label_sources
        )

    @cached_property
    def sides(self) -> list[LocatedInputs]:
        pairs = zip(self.losses, self._label_sources, strict=True)
        return [
            locate_images(inputs, losses.evaluation.all_tables, truth, pred)
            for losses, (inputs, truth, pred) in pairs
        ]

    @cached_property
    def drawable(self) -> np.ndarray:
        """For each image, whether every model has its labels."""
        return np.logical_and.reduce([inputs.indices >= 0 for inputs in self.sides])

    @cached_property
    def image_costs(self) -> np.ndarray:
        """Over (model, image): the part of 1 − PQ that the image accounts for."""
        return np.stack([losses.compute_image_losses().sum(axis=1) for losses in self.losses])

    @property
    def priority(self) -> np.ndarray:
        """Each image's cost; with several models, the range of their costs."""
        costs = self.image_costs
        return costs[0] if len(costs) == 1 else np.ptp(costs, axis=0)

    def iter_inspectors(
        self, image_indices: Sequence[int] | np.ndarray
    ) -> Iterator[ImageInspector]:
        evaluations = [losses.evaluation for losses in self.losses]
        return open_inspectors(list(zip(evaluations, self.sides, strict=True)), image_indices)
