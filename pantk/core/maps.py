"""One input of an evaluation: label maps and their metadata."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .categories import STUFF, TO_VOID, Categories
from .encodings import Encoding
from .keys import combine_by, factorize_pairs, find_pairs
from .pixel_coords import PixelCoords
from .runs import VOID
from .segments import ComponentTable, SegmentTable
from .source import PixelSource


@dataclass(frozen=True)
class LabelMaps:
    """A Dataset's content without xarray: the output of readers and the input of the pixel pass."""

    source: PixelSource
    image_ids: np.ndarray
    encoding: Encoding
    dims: tuple[str, ...] = ("y", "x")
    segments: SegmentTable | None = None
    categories: Categories | None = None
    coords: dict[str, np.ndarray] = field(default_factory=dict)
    """Per-image values: `file_name`, `contested_pixels` once counted, and user-defined ones."""
    grids: np.ndarray | None = None
    """For each image, the `Grid` of its spatial axes, or None if its file gives no spacing."""
    pixel_coords: PixelCoords | None = None
    """None unless the images were cropped or reordered."""
    is_crop: bool = False
    """Whether the images are crops of larger ones that `pixel_coords` does not record."""
    stored_dims: tuple[str, ...] = ()
    """The original order of `dims`, if it was different."""
    merge_rule: dict[str, Any] | None = None
    """How overlapping masks were painted."""
    lists_candidates: bool = False
    """Whether `segments` includes masks that a merge may drop, so empty segments are expected."""
    paths: tuple[str, ...] = ()
    """The files that were read on opening, such as a JSON file."""
    png_directory: str | None = None
    originals: PixelSource | None = None
    """The unedited PNGs in `png_directory`. Each must contain all of its listed segments."""
    is_single: bool = False
    """Whether this is one file, array or store, which pairs with another regardless of names."""
    has_automatic_ids: bool = False
    """Whether `image_ids` are only indices, which another batch may reuse for other images."""
    has_ambiguous_order: bool = False
    """Whether `image_ids` stayed indices because the images may not be in the truth's order."""
    attrs: dict[str, Any] = field(default_factory=dict)
    user_variables: Any = None
    """A Dataset of the user's other variables, to write to a store or read from one."""
    components: ComponentTable | None = None
    """Set once `source` has one value per connected component, if `encoding` requires that."""

    @classmethod
    def from_decoder(
        cls, source: PixelSource, ids: np.ndarray, decoder: LabelDecoder, **fields: Any
    ) -> LabelMaps:
        fields |= {"segments": decoder.segments, "categories": decoder.categories}
        return cls(source, ids, decoder.encoding, **fields)

    def __len__(self) -> int:
        return len(self.image_ids)

    @property
    def connectivity(self) -> int:
        """The maximum number of axes along which two adjacent pixels of a component differ."""
        return min(self.encoding.connectivity or len(self.dims), len(self.dims))

    def select(self, image_indices: np.ndarray) -> LabelMaps:
        if (
            len(image_indices) == len(self)
            and (image_indices == np.arange(len(image_indices))).all()
        ):
            return self
        source = self.source.select(image_indices)
        is_unedited = self.originals is self.source
        return replace(
            self,
            source=source,
            originals=source
            if is_unedited
            else self.originals and self.originals.select(image_indices),
            grids=None if self.grids is None else self.grids[image_indices],
            pixel_coords=self.pixel_coords and self.pixel_coords.select(image_indices),
            image_ids=self.image_ids[image_indices],
            user_variables=None,
            segments=None if self.segments is None else self.segments.select_images(image_indices),
            components=None
            if self.components is None
            else self.components.select_images(image_indices),
            coords={name: values[image_indices] for name, values in self.coords.items()},
        )

    def get_locations(self) -> list[str]:
        """Return every file and store that these labels are read from."""
        return [*self.source.get_locations(), *self.paths]

    def get_decoder(self, image_indices: np.ndarray | None = None) -> LabelDecoder:
        segments, components = self.segments, self.components
        if segments is not None and image_indices is not None:
            segments = segments.select_images(image_indices)
        if components is not None and image_indices is not None:  # tiles only test it against None
            components = components.take(slice(0))
        return LabelDecoder(self.encoding, self.categories, segments, components)


@dataclass(frozen=True)
class LabelDecoder:
    """Maps pixel values to segment ids."""

    encoding: Encoding
    categories: Categories | None
    segments: SegmentTable | None
    components: ComponentTable | None = None
    """If set and `segments` is None, pixel values are already segment ids, VOID or BACKGROUND."""

    def decode_ids(self, image: np.ndarray | int, values: np.ndarray) -> np.ndarray:
        """Return the segment id, VOID or BACKGROUND for each of `values` in `image`."""
        if self.segments is None and self.components is not None:
            return values.copy()
        if self.segments is None:
            return self.encoding.decode(values, self.categories).id
        ids = self.encoding.mark_unlabeled(values)
        images, raw_ids, segment_ids = self._id_overrides
        if isinstance(image, int) and len(segment_ids):
            image_slice = slice(*images.searchsorted((image, image + 1)))
            images = images[image_slice]
            raw_ids = raw_ids[image_slice]
            segment_ids = segment_ids[image_slice]
        if len(segment_ids):
            rows = find_pairs(images, raw_ids, np.broadcast_to(image, len(values)), values)
            ids[rows >= 0] = segment_ids[rows[rows >= 0]]
        return ids

    @cached_property
    def _id_overrides(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image, pixel value and segment id of the `segments` that need an explicit lookup."""
        segments = self.segments
        assert segments is not None
        segment_ids = self._resolve_segment_ids(segments)
        # An id in `segments` is a segment, even if that value would otherwise be void.
        rows = np.flatnonzero(
            (segment_ids != segments.id) | (self.encoding.mark_unlabeled(segments.id) < 0)
        )
        return segments.image[rows], segments.id[rows], segment_ids[rows]

    def build_segment_table(self, image: np.ndarray, ids: np.ndarray) -> SegmentTable:
        """Return the declared segments, or if there are none, the distinct segments in `ids`."""
        if self.segments is not None:
            return self.get_declared_segments()
        if self.components is not None:
            return SegmentTable(**{k: v for k, v in vars(self.components).items() if k != "label"})
        rows = factorize_pairs(image, ids)[1]
        rows = rows[ids[rows] >= 0]
        rows = rows[np.lexsort((ids[rows], image[rows]))]
        _, category, iscrowd = self.encoding.decode(ids[rows], self.categories)
        return SegmentTable.from_columns(image[rows], ids[rows], category, iscrowd=iscrowd)

    def get_declared_segments(self) -> SegmentTable:
        assert self.segments is not None
        table = replace(self.segments, id=self._resolve_segment_ids(self.segments))
        is_fused = table.id != self.segments.id
        if is_fused.any():  # stated areas do not apply to fused segments
            codes, first_rows = factorize_pairs(table.image, table.id)
            max_scores = combine_by(codes, first_rows, table.score, np.fmax)[codes]
            table = replace(
                table, stated_area=np.where(is_fused, -1, table.stated_area), score=max_scores
            )
        return table.take(np.flatnonzero(table.id >= 0)) if (table.id < 0).any() else table

    def _resolve_segment_ids(self, segments: SegmentTable) -> np.ndarray:
        """Return each row's segment id after mapping classes to void and fusing stuff."""
        ids = np.where(segments.category == TO_VOID, VOID, segments.id)
        if not self.encoding.fuses_stuff or self.categories is None:
            return ids
        codes, first_rows = factorize_pairs(segments.image, segments.category)
        is_stuff = self.categories.get_kinds(segments.category) == STUFF
        return np.where(is_stuff, ids[first_rows[codes]], ids)
