"""Masks that are derived for a merge: from class maps, or by selecting and joining other masks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pantk.core.categories import STUFF, Categories
from pantk.core.keys import compute_offsets, concat_ranges, factorize_pairs, find_indices
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.runs import Runs
from pantk.core.source import PixelSource
from pantk.errors import InputError

from .painting import Masks, build_numbered_table, concat_spans


def to_mask_edges(runs: Runs, run_indices: np.ndarray) -> np.ndarray:
    """Return the runs at `run_indices` as the edges of a mask."""
    return np.column_stack([runs.starts[run_indices], runs.starts[run_indices + 1]]).ravel()


class ClassMasks(Masks):
    """One mask per stuff class and image, extracted from class maps."""

    def __init__(self, source: PixelSource, decoder: LabelDecoder, stuff: np.ndarray) -> None:
        self.source, self.decoder, self.stuff, self.shapes = source, decoder, stuff, source.shapes
        image_count = len(source.shapes)
        self.table = build_numbered_table(
            np.repeat(np.arange(image_count), len(stuff)), np.tile(stuff, image_count)
        )

    @classmethod
    def from_maps(cls, maps: LabelMaps, categories: Categories) -> ClassMasks:
        decoder = LabelDecoder(maps.encoding, categories, None)
        return cls(maps.source, decoder, categories.ids[categories.isthing == STUFF])

    def select(self, image_indices: np.ndarray) -> ClassMasks:
        return ClassMasks(self.source.select(image_indices), self.decoder, self.stuff)

    def get_locations(self) -> Sequence[str]:
        return self.source.get_locations()

    def get_spans(self, image_index: int) -> tuple[np.ndarray, np.ndarray]:
        runs = self.source.read_runs(image_index).to_column_major()
        if runs.shape != tuple(self.shapes[image_index]):
            raise InputError(
                "Its class map has changed size since it was opened: expected shape "
                f"{tuple(self.shapes[image_index].tolist())}, got {runs.shape}."
            )
        values, inverse = np.unique(runs.values, return_inverse=True)
        categories = self.decoder.categories
        ids, classes, _ = self.decoder.encoding.decode(values, categories)
        assert categories is not None
        unknown_classes = classes[(ids >= 0) & (categories.find_indices(classes) < 0)]
        if len(unknown_classes):
            raise InputError(
                f"Its class map has class {unknown_classes[0]}, which is not a category. Pass "
                "category_map= for class indices, or void= for a value that means no class.",
                options=["void", "category_map"],
            )
        masks = np.where(ids < 0, -1, find_indices(self.stuff, classes))[inverse]
        order = np.argsort(masks.astype(np.int32), kind="stable")[(masks < 0).sum() :]
        return to_mask_edges(runs, order), 2 * np.searchsorted(
            masks[order], np.arange(len(self.stuff) + 1)
        )


class MaskGroups(Masks):
    """Unions of some of `masks`. `groups` has each mask's group, or -1 to omit it.

    Within an image, the unions are in the order of their groups.
    """

    def __init__(self, masks: Masks, groups: np.ndarray) -> None:
        self.masks, self.groups, self.shapes, table = masks, groups, masks.shapes, masks.table
        rows = np.flatnonzero(groups >= 0)
        self.members = rows[np.lexsort((groups[rows], table.image[rows]))]
        codes, first_indices = factorize_pairs(table.image[self.members], groups[self.members])
        first = table.take(self.members[first_indices])
        self.table = build_numbered_table(first.image, first.category, score=first.score)
        self.member_offsets = compute_offsets(np.bincount(codes))

    @classmethod
    def from_stuff(cls, masks: Masks, is_selected: np.ndarray, priority: np.ndarray) -> MaskGroups:
        """Fuse the selected masks of each class. A union with a higher `priority` comes first."""
        order = np.flatnonzero(is_selected)
        order = order[np.argsort(-priority[order], kind="stable")]
        groups = np.full(len(is_selected), -1)
        groups[order] = factorize_pairs(masks.table.image[order], masks.table.category[order])[0]
        fused = cls(masks, groups)
        fused.table = replace(fused.table, score=np.full(len(fused.table), np.nan))
        return fused

    def select(self, image_indices: np.ndarray) -> MaskGroups:
        rows = self.masks.table.find_image_rows(image_indices)[0]
        return MaskGroups(self.masks.select(image_indices), self.groups[rows])

    def get_locations(self) -> Sequence[str]:
        return self.masks.get_locations()

    def get_spans(self, image_index: int) -> tuple[np.ndarray, np.ndarray]:
        edges, bounds = self.masks.get_spans(image_index)
        table_rows = self.get_row_slice(image_index)
        offsets = self.member_offsets[table_rows.start : table_rows.stop + 1]
        members = (
            self.members[offsets[0] : offsets[-1]] - self.masks.get_row_slice(image_index).start
        )
        lengths = bounds[members + 1] - bounds[members]
        return edges[concat_ranges(bounds[members], lengths)], compute_offsets(lengths)[
            offsets - offsets[0]
        ]


class ConcatenatedMasks(Masks):
    """Each image's masks of `first`, and then those of `second`."""

    def __init__(self, first: Masks, second: Masks) -> None:
        self.parts, self.shapes = (first, second), first.shapes
        image, category, score = (
            np.concatenate([getattr(part.table, name) for part in self.parts])
            for name in ("image", "category", "score")
        )
        order = np.argsort(image, kind="stable")
        self.table = build_numbered_table(image[order], category[order], score=score[order])

    def select(self, image_indices: np.ndarray) -> ConcatenatedMasks:
        return ConcatenatedMasks(*(part.select(image_indices) for part in self.parts))

    def get_locations(self) -> Sequence[str]:
        return [path for part in self.parts for path in part.get_locations()]

    def get_spans(self, image_index: int) -> tuple[np.ndarray, np.ndarray]:
        return concat_spans(*(part.get_spans(image_index) for part in self.parts))
