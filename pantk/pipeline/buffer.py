"""Buffer a training loop's single images as run-length encodings, to score them in batches.

Opening, pairing and tabulating cost more than reading one image's pixels, and little more for many
images than for one. But an error must be raised by the `update` call that passed the invalid input.
So an image is buffered only if it has the form of an earlier one and all its labels were validated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pantk.core.keys import factorize_pairs, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.runs import Runs
from pantk.core.source import ArraySource, RunSource
from pantk.errors import InputError
from pantk.formats.arrays import as_array
from pantk.formats.coco.reader import build_segment_table
from pantk.formats.coco.records import SegmentRecord
from pantk.formats.label_decoders import build_table_decoder
from pantk.formats.model_outputs import read_segments
from pantk.formats.options import ReadOptions

MAX_IMAGES = 128
MAX_RUNS = 1 << 20
MAX_VALIDATED_LABELS = 1 << 16


class _BufferedImage(NamedTuple):
    """One side of one image."""

    runs: Runs
    segments: list[SegmentRecord] | None
    labels: set[int]
    """The labels to validate: its category ids, or its pixel values if `segments` is None."""


class _DecodedSource(RunSource):
    dtype = np.dtype(np.int64)

    def __init__(self, decoded: Sequence[Runs]) -> None:
        self.decoded, self.shapes = decoded, np.array([runs.shape for runs in decoded], np.int64)

    def select(self, image_indices: np.ndarray) -> _DecodedSource:
        return _DecodedSource([self.decoded[index] for index in image_indices.tolist()])

    def decode(self, image_index: int) -> Runs:
        return self.decoded[image_index]


@dataclass
class _SideReader:
    template: LabelMaps
    """The label maps of an earlier image, without its pixels."""
    options: ReadOptions
    validated_labels: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        encoding = self.template.encoding
        candidates = np.array([-1, 0, *(encoding.void or ()), *encoding.background])
        self.blank_values = set(candidates[encoding.mark_unlabeled(candidates) < 0].tolist())
        has_segments, categories = self.template.segments is not None, self.template.categories
        if has_segments and categories is not None and self.options.category_map is None:
            self.validated_labels |= set(categories.ids.tolist())

    def read_image(self, array: np.ndarray, records: Any) -> _BufferedImage | None:
        """Encode `array`, or return None if it and its segment `records` need full validation."""
        runs = Runs.from_array(array)
        values = set(runs.values[factorize_pairs(runs.values, runs.values)[1]].tolist())
        if records is None:
            return _BufferedImage(runs, None, values)
        segments = read_segments(records)
        ids = {segment.id for segment in segments}
        is_simple = all(0 < id_ < 2**63 for id_ in ids) and not any("isthing" in r for r in records)
        if (
            not is_simple
            or len(ids) < len(segments)
            or ids & self.blank_values
            or values - ids - self.blank_values
        ):
            return None
        return _BufferedImage(runs, segments, {segment.category_id for segment in segments})

    def to_label_maps(self, images: Sequence[_BufferedImage], image_ids: np.ndarray) -> LabelMaps:
        segments = None
        if self.template.segments is not None:
            table = build_segment_table([image.segments or () for image in images])
            segments = build_table_decoder(table, self.options).segments
        source = _DecodedSource([image.runs for image in images])
        grids = None if self.template.grids is None else self.template.grids.repeat(len(images))
        return replace(
            self.template,
            source=source,
            segments=segments,
            grids=grids,
            is_single=False,
            image_ids=image_ids,
        )


def _to_2d_array(source: Any) -> np.ndarray | None:
    """Return `source` as an array if it is a bare 2-D NumPy array or tensor, or else None."""
    is_bare = type(source) is np.ndarray or hasattr(source, "detach")
    return (
        as_array(source) if is_bare and len(source.shape) == 2 and min(source.shape) > 1 else None
    )


def _is_unmodified_2d_array(maps: LabelMaps, source: Any) -> bool:
    """Whether `maps` wraps the 2-D array `source` as one image, with no copy or conversion."""
    array, pixel_source = _to_2d_array(source), maps.source
    if array is None or not isinstance(pixel_source, ArraySource) or len(maps.dims) != 2:
        return False
    return pixel_source.arrays[0].__array_interface__ == array.__array_interface__


class ImageBuffer:
    """Pending images of one form: all with or all without segment lists, and likewise ids."""

    def __init__(self, sides: Sequence[LabelMaps], options: Sequence[ReadOptions]) -> None:
        truth, pred = (replace(side, source=_DecodedSource([])) for side in sides)
        self.sides = (
            _SideReader(truth, options[0]),
            _SideReader(pred, replace(options[1], like=truth)),
        )
        self.entries: dict[str, tuple[Any, Sequence[_BufferedImage]]] = {}
        """Maps str(id) to (id, both sides), so that one assignment adds an image atomically."""
        self.run_count = 0

    @staticmethod
    def can_buffer(sides: Sequence[LabelMaps], sources: Sequence[Any]) -> bool:
        return all(map(_is_unmodified_2d_array, sides, sources, strict=True))

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def is_full(self) -> bool:
        return len(self) >= MAX_IMAGES or self.run_count >= MAX_RUNS

    def read(
        self, sources: Sequence[Any], segments: Sequence[Any], has_ids: bool
    ) -> list[_BufferedImage] | None:
        """Encode both sides of an image, or return None if it lacks this buffer's form."""
        if has_ids == self.sides[0].template.has_automatic_ids:
            return None
        images = []
        for side, source, records in zip(self.sides, sources, segments, strict=True):
            try:
                array = _to_2d_array(source)
                if array is None or (records is None) != (side.template.segments is None):
                    return None
                image = side.read_image(array, records)
            except InputError:  # the unbuffered path raises it again, with the image id
                return None
            if image is None:
                return None
            images.append(image)
        return images if images[0].runs.shape == images[1].runs.shape else None

    def accept(self, images: Sequence[_BufferedImage]) -> None:
        """Record the labels of an image that was scored without an error."""
        for side, image in zip(self.sides, images, strict=True):
            if len(side.validated_labels) < MAX_VALIDATED_LABELS:
                side.validated_labels |= image.labels

    def add(self, images: Sequence[_BufferedImage], image_id: Any = None) -> bool:
        """Buffer the pair and return True if all its labels were already validated."""
        pairs = list(zip(self.sides, images, strict=True))
        if not all(image.labels <= side.validated_labels for side, image in pairs):
            return False
        image_id = len(self) if image_id is None else image_id
        self.run_count += sum(len(image.runs.values) for image in images)
        self.entries[str(image_id)] = image_id, images
        return True

    def to_label_maps(self) -> tuple[LabelMaps, LabelMaps]:
        """Return (truth, pred) for all buffered images. They stay buffered until `clear`."""
        image_ids, pairs = zip(*self.entries.values(), strict=True)
        truth, pred = (
            side.to_label_maps(images, to_image_ids(list(image_ids)))
            for side, images in zip(self.sides, zip(*pairs, strict=True), strict=True)
        )
        return truth, pred

    def clear(self) -> None:
        self.entries, self.run_count = {}, 0
