"""Selection of the report's examples and scenes, within its size limits."""

import math
from typing import Any

import msgspec
import numpy as np

from pantk.core.keys import factorize_pairs, sum_by
from pantk.scenes.examples import Examples, choose_representatives, compute_group_ranks
from pantk.scenes.inspector import ImageInspector
from pantk.scenes.viewport import Viewport

from .backend import Explorer

MAIN_CAUSE_COUNT = 3
"""The number of each class's costliest causes that always have an example."""
MAX_EXAMPLES, MAX_IMAGES, MAX_IMAGES_WITH_PHOTOS = 4000, 400, 150
"""Limits on the optional examples, and on the images that they are taken from."""
TARGET_BYTES, MAX_BYTES = 9_000_000, 60_000_000
"""Past TARGET_BYTES only required examples are added, and past MAX_BYTES nothing is."""
MAX_SLICES, MAX_SEARCHES = 600, 600
"""Limits on the slices of one volume, and on the examples that need a slice or crop search."""
LARGE_IMAGE_PIXELS, MAX_LARGE_SEARCHES = 1 << 27, 30
"""A lower search limit for images of at least LARGE_IMAGE_PIXELS, where searches are slower."""
PHOTO_BYTES, PHOTO_SIDE_RANGE = 6_000_000, (256, 1600)
"""The size budget of all photos, and the limits of their longer side."""


def _group_examples(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return each example's group id, and whether that is one of its class's main groups."""
    if "change" in examples.fields:
        return examples.compute_groups("model", "category", "change"), np.ones(
            len(examples.id), bool
        )
    groups, category = examples.compute_groups("category", "cause"), examples.fields["category"]
    first_indices = factorize_pairs(groups, groups)[1]
    by_cost = np.argsort(-sum_by(groups, examples.cost, len(first_indices)), kind="stable")
    group_ranks = np.empty(len(first_indices), np.int64)
    group_ranks[by_cost] = compute_group_ranks(category[first_indices[by_cost]])
    return groups, group_ranks[groups] < MAIN_CAUSE_COUNT


def _plan_examples(
    explorer: Explorer, max_images: int
) -> tuple[dict[int, list[int]], int, np.ndarray]:
    """Return example indices by image in priority order, and what the report requires.

    The second value is the number of required images, and the third the required examples.
    """
    examples, eligible = explorer.examples, explorer.eligible
    table_images = [
        image_index for image_index in explorer.list_table_images() if eligible[image_index]
    ]
    is_image_used = np.isin(np.arange(len(eligible)), table_images)
    groups, is_main = _group_examples(examples)

    def select_per_group(group_ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        indices = np.flatnonzero(mask & eligible[examples.image])
        return indices[
            choose_representatives(group_ids[indices], examples.image[indices], is_image_used)
        ]

    required = np.union1d(
        select_per_group(groups, is_main),
        select_per_group(examples.fields["cause"], np.ones(len(groups), bool)),
    )
    required_image_count = int(is_image_used.sum())
    candidates = [required, select_per_group(groups, ~is_main)]
    if (cell := examples.fields.get("cell")) is not None:
        candidates.append(select_per_group(cell, cell >= 0))
    indices = np.flatnonzero(eligible[examples.image])
    is_repeat = (
        compute_group_ranks(examples.case[indices]) > 0
    )  # otherwise one long track would fill the quota
    candidates.append(
        indices[
            np.lexsort((compute_group_ranks(2 * groups[indices] + is_repeat), is_repeat))[
                :MAX_EXAMPLES
            ]
        ]
    )

    plan: dict[int, list[int]] = {image_index: [] for image_index in table_images}
    indices = np.concatenate(candidates)
    indices = indices[factorize_pairs(indices, indices)[1]]
    for index, image_index in zip(indices.tolist(), examples.image[indices].tolist(), strict=True):
        if image_index in plan or len(plan) < max(required_image_count, max_images):
            plan.setdefault(image_index, []).append(index)
    return plan, required_image_count, required


def build_report_contents(explorer: Explorer) -> dict[str, Any]:
    """Return the scenes, each listed image's initial scene, and the examples with their scenes."""
    source, examples = explorer.scene_source, explorer.examples
    has_photos = source.photos.photos is not None
    plan, required_image_count, required = _plan_examples(
        explorer, MAX_IMAGES_WITH_PHOTOS if has_photos else MAX_IMAGES
    )
    store = _SceneStore(explorer, len(plan))
    scene_indices, initial_scenes = np.full(len(examples.id), -1), {}
    full_scenes = np.full(len(source.evaluation.image_ids), -1)
    table_images, required_set = set(explorer.list_table_images()), set(required.tolist())
    inspectors = source.iter_inspectors(list(plan)) if source.has_pixels else []
    for plan_index, (image_index, inspector) in enumerate(zip(plan, inspectors, strict=False)):
        if store.byte_count > (MAX_BYTES if plan_index < required_image_count else TARGET_BYTES):
            break
        start_bytes, viewport = store.byte_count, inspector.get_default_viewport()
        if viewport.is_whole:  # one scene shows every error of the image
            full_scenes[image_index] = initial_scenes[image_index] = store.add(
                image_index, inspector, viewport
            )
            continue
        if image_index in table_images:
            initial_scenes[image_index] = store.add(
                image_index, inspector, inspector.choose_viewport({})
            )
        max_searches = (
            MAX_SEARCHES if math.prod(inspector.shape) < LARGE_IMAGE_PIXELS else MAX_LARGE_SEARCHES
        )
        for count, index in enumerate(plan[image_index]):
            used_bytes = store.byte_count - start_bytes
            is_within_budget = used_bytes < TARGET_BYTES / len(plan) and count < max_searches / len(
                plan
            )
            if index in required_set or is_within_budget:
                focus = examples.get_segment(index)
                scene_indices[index] = store.add(
                    image_index, inspector, inspector.choose_viewport({}, None, focus)
                )
        store.add_all_slices(image_index, inspector, viewport, store.byte_count - start_bytes)

    if source.has_pixels:
        is_planned = np.isin(
            np.arange(len(examples.id)), [index for indices in plan.values() for index in indices]
        )
        covered = np.flatnonzero(full_scenes[examples.image] >= 0)
        priorities = np.where(
            is_planned[covered], -1, compute_group_ranks(_group_examples(examples)[0][covered])
        )
        covered = covered[np.argsort(priorities, kind="stable")[: is_planned.sum() + MAX_EXAMPLES]]
        scene_indices[covered] = full_scenes[examples.image[covered]]
        indices = np.flatnonzero(scene_indices >= 0)
    else:
        indices = np.sort(
            np.array([index for indices in plan.values() for index in indices], np.int64)
        )
    items = explorer.serialize_examples(indices)
    for item, scene in zip(items, scene_indices[indices].tolist(), strict=True):
        item["scene"] = scene
    is_complete = len(indices) == len(examples.id)
    return {
        "scenes": store.scenes,
        "opening": initial_scenes,
        "examples": items,
        "complete": is_complete,
    }


class _SceneStore:
    """The deduplicated scenes, and their approximate serialized size."""

    def __init__(self, explorer: Explorer, image_count: int) -> None:
        self._explorer, self._image_count = explorer, max(image_count, 1)
        self._scene_indices: dict[tuple[int, Viewport], int] = {}
        self._photo_side = PHOTO_SIDE_RANGE[1]
        self._sizes: list[int] = []
        self.scenes: list[dict[str, Any]] = []
        self.byte_count = 0

    def add(self, image_index: int, inspector: ImageInspector, viewport: Viewport) -> int:
        if (image_index, viewport) not in self._scene_indices:
            side = min(self._photo_side, max(viewport.shape))
            scene = self._explorer.serialize_scene(image_index, inspector, viewport, None, side)
            if scene["photo"]:  # the compression ratio is known only after encoding
                scale = math.sqrt(PHOTO_BYTES / self._image_count / len(scene["photo"]))
                self._photo_side = int(np.clip(side * scale, *PHOTO_SIDE_RANGE))
            self._scene_indices[image_index, viewport] = len(self.scenes)
            self.scenes.append(scene)
            self._sizes.append(len(msgspec.json.encode(scene)))
            self.byte_count += self._sizes[-1]
        return self._scene_indices[image_index, viewport]

    def add_all_slices(
        self, image_index: int, inspector: ImageInspector, viewport: Viewport, used_bytes: int
    ) -> None:
        """Add all slices of a volume, if their estimated size fits the per-image budget."""
        if len(viewport.slice_indices) == 1 and viewport.step == 1 and used_bytes:
            (dim,) = viewport.slice_indices
            length = inspector.shape[inspector.dims.index(dim)]
            if length <= MAX_SLICES and length * self._sizes[-1] < TARGET_BYTES / self._image_count:
                inspector.load()
                for index in range(length):
                    self.add(image_index, inspector, inspector.choose_viewport({dim: index}))
