"""The explorer's back end: builds its page and handles the front end's requests."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pantk.analysis import breakdown, explain, sweep, tracks
from pantk.analysis.causes import CAUSES, compute_what_if_pq
from pantk.analysis.changes import CHANGES
from pantk.analysis.confusion import Confusion, select_most_confused
from pantk.analysis.models import ComparedModels
from pantk.analysis.overview import Overview
from pantk.core.keys import find_images, to_image_ids
from pantk.errors import InputError, escape_control_characters, is_integer
from pantk.metrics.registry import list_available_keys
from pantk.metrics.score_table import ScoreTable
from pantk.scenes.examples import Examples
from pantk.scenes.inspector import (
    MIN_THUMBNAIL_SIDE,
    ImageInspector,
    SegmentReference,
    format_image_names,
)
from pantk.scenes.source import SceneSource
from pantk.scenes.viewport import Viewport

from . import payloads
from .comparison_page import build_comparison_page
from .parts import Page, render_placeholder
from .result_page import build_result_page

MAX_MATRIX_CLASSES, MAX_TRACKS = 20, 40
CROP_PHOTO_SIDE, FULL_PHOTO_SIDE = 400, 2400
"""The maximum side length of a photo that is sent to the widget, in pixels."""


class Explorer(ABC):
    """Everything that iterates over the segments is computed lazily."""

    title: str

    def __init__(self, source: SceneSource, worst: int) -> None:
        if not (is_integer(worst) and worst >= 0):
            raise InputError(f"worst must be an integer >= 0, got {worst!r}.")
        source.photos.validate_image_count(len(source.evaluation.image_ids), "photos")
        self.scene_source: SceneSource = source
        self.worst: int = worst
        self._inspectors: dict[int, ImageInspector] = {}

    @property
    @abstractmethod
    def page(self) -> Page: ...

    @property
    @abstractmethod
    def examples(self) -> Examples: ...

    @abstractmethod
    def list_table_images(self) -> list[int]:
        """Return the indices of the images in the page's image table."""

    def render_placeholder(self) -> str:
        """Render the widget's placeholder from the scores that are already cached."""
        cached_scores = {
            name: losses.evaluation.by_group
            for name, losses in zip(self.scene_source.names, self.scene_source.losses, strict=True)
            if "by_group" in vars(losses.evaluation)
        }
        evaluation = self.scene_source.evaluation
        return render_placeholder(
            self.title, evaluation.rules, len(evaluation.image_ids), cached_scores
        )

    @property
    def vocabulary(self) -> dict[str, Any]:
        evaluation = self.scene_source.evaluation
        names = payloads.build_vocabulary(
            evaluation.tables.categories, evaluation.categories, self.scene_source.names
        )
        return names | {"hasPixels": self.scene_source.has_pixels}

    @property
    def eligible(self) -> np.ndarray:
        """A mask of the images to take examples from. Without pixels, all are listed as text."""
        source = self.scene_source
        return (
            source.drawable
            if source.has_pixels
            else np.ones(len(source.evaluation.image_ids), bool)
        )

    def serialize_examples(self, indices: np.ndarray) -> list[dict[str, Any]]:
        examples = self.examples
        columns = {k: v[indices].tolist() for k, v in examples.fields.items()} | {
            "image": examples.image[indices].tolist(),
            "name": list(
                map(
                    escape_control_characters,
                    format_image_names(self.scene_source.evaluation, examples.image[indices]),
                )
            ),
            "track": [str(n) if n >= 0 else "" for n in examples.fields["track"][indices].tolist()],
            "segment": payloads.format_segment_keys(
                examples.is_pred[indices], examples.id[indices]
            ),
            "area": examples.area[indices].tolist(),
            "case": examples.case[indices].tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def serialize_scene(
        self,
        image_index: int,
        inspector: ImageInspector,
        viewport: Viewport,
        focus: SegmentReference | None,
        photo_side: int,
    ) -> dict[str, Any]:
        jpeg = self.scene_source.photos.encode_jpeg(image_index, viewport, photo_side)
        return payloads.serialize_scenes(inspector.build_scenes(viewport, focus), image_index, jpeg)

    def handle_request(self, request: Mapping[str, Any]) -> dict[str, Any]:
        if request["kind"] == "page":
            return {"html": self.page.render_html(self.title, whole=False)}
        if request["kind"] == "section":
            return {"html": str(self.page.render_section(request["number"]))}
        if request["kind"] == "examples":
            indices = self.examples.find_matches(request["query"], self.eligible)
            return {
                "items": self.serialize_examples(indices[request["start"] :][: request["count"]]),
                "total": len(indices),
            }
        image_index, key = request["image"], request.get("segment")
        crop = request.get("crop", False)
        if image_index not in self._inspectors:  # the last one is cached for its next slice or crop
            self._inspectors = {image_index: next(self.scene_source.iter_inspectors([image_index]))}
        inspector = self._inspectors[image_index]
        focus = key and SegmentReference(key[0] == "p", int(key[1:]))
        indexers = {
            dim: slice(*index) if isinstance(index, list) else index
            for dim, index in request.get("where", {}).items()
        }
        viewport = inspector.choose_viewport(
            indexers, request.get("axis"), focus, crop=MIN_THUMBNAIL_SIDE if crop else 0
        )
        return self.serialize_scene(
            image_index, inspector, viewport, focus, CROP_PHOTO_SIDE if crop else FULL_PHOTO_SIDE
        )


class ResultExplorer(Explorer):
    title = "Segmentation results"

    def __init__(self, source: SceneSource, worst: int, overview: Overview) -> None:
        super().__init__(source, worst)
        self.overview = overview
        self.losses, self.evaluation = source.losses[0], source.evaluation

    @cached_property
    def confusion(self) -> Confusion:
        return select_most_confused(self.evaluation, MAX_MATRIX_CLASSES)

    @cached_property
    def costliest(self) -> pd.DataFrame:
        table = explain.find_worst_images(self.losses, self.worst).query("cost > 0")
        image_indices = find_images(self.evaluation.image_ids, to_image_ids(table.index))
        return table.assign(position=image_indices).set_axis(
            format_image_names(self.evaluation, image_indices)
        )

    def list_table_images(self) -> list[int]:
        return self.costliest["position"].tolist()

    @cached_property
    def examples(self) -> Examples:
        confusion = self.confusion
        return Examples.from_errors(
            self.losses, pair=confusion.pair_indices, cell=confusion.cell_indices
        )

    @cached_property
    def page(self) -> Page:
        evaluation, measured = self.evaluation, self.overview.evaluation
        return build_result_page(
            self.overview,
            self.losses.table,
            compute_what_if_pq(self.losses),
            all_scores=lambda: ScoreTable.from_evaluation(
                measured, [*self.overview.requested_keys, *list_available_keys(measured)]
            ),
            confusion=lambda: self.confusion,
            worst=(lambda: self.costliest) if self.worst else None,
            breakdowns=lambda: (
                breakdown.compute_size_breakdown(evaluation),
                sweep.compute_sweep(evaluation, None),
            ),
            tracks=lambda: tracks.build_timeline(evaluation, None, None, MAX_TRACKS),
        )


class ComparisonExplorer(Explorer):
    title = "Comparison of models"

    def __init__(
        self,
        source: SceneSource,
        worst: int,
        models: ComparedModels,
        overviews: Callable[[], Mapping[str, Overview]],
    ) -> None:
        super().__init__(source, worst)
        self.models, self.overviews = models, overviews

    def list_table_images(self) -> list[int]:
        priority = self.scene_source.priority
        image_indices = np.argsort(-priority, kind="stable")
        return image_indices[: min(self.worst, np.count_nonzero(priority))].tolist()

    @cached_property
    def examples(self) -> Examples:
        return Examples.from_changes(self.models)

    @cached_property
    def page(self) -> Page:
        models, source, fields = self.models, self.scene_source, self.examples.fields
        shape = len(source.names), len(source.evaluation.categories), len(CAUSES), len(CHANGES)
        changes = np.zeros(shape, np.int64)
        np.add.at(changes, tuple(fields[k] for k in ("model", "category", "cause", "change")), 1)
        image_indices = np.array(self.list_table_images(), np.int64)
        evaluations = [losses.evaluation.select_images(image_indices) for losses in source.losses]
        images = pd.DataFrame(
            np.transpose(
                [
                    evaluation.image_counts.compute_image_scores(len(image_indices))["pq"]
                    for evaluation in evaluations
                ]
            ),
            pd.MultiIndex.from_arrays(
                [image_indices, format_image_names(source.evaluation, image_indices)]
            ),
            source.names,
        )
        tables = [losses.table for losses in source.losses]
        return build_comparison_page(
            self.overviews(),
            models.column_keys,
            models.get_differences(),
            models.get_class_differences(),
            models.list_findings(),
            tables,
            changes,
            images,
        )
