"""Concatenation of the images of several sources."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pantk.core.runs import Runs
from pantk.core.source import PixelSource, TileReader, Window, WindowReader, get_common_label_dtype


@dataclass
class ChainedSource(PixelSource):
    sources: list[PixelSource]
    """The source of each image."""
    local_indices: np.ndarray
    """The index of each image in its source."""
    shapes: np.ndarray
    dtype: np.dtype

    @classmethod
    def from_sources(cls, sources: Sequence[PixelSource]) -> ChainedSource:
        return cls(
            [source for source in sources for _ in source.shapes],
            np.concatenate([np.arange(len(source.shapes)) for source in sources]),
            np.concatenate([source.shapes for source in sources]),
            get_common_label_dtype({source.dtype for source in sources}),
        )

    @property
    def is_file_backed(self) -> bool:  # type: ignore[override]
        return all(source.is_file_backed for source in self.sources)

    def select(self, image_indices: np.ndarray) -> ChainedSource:
        sources = [self.sources[image_index] for image_index in image_indices.tolist()]
        return ChainedSource(
            sources, self.local_indices[image_indices], self.shapes[image_indices], self.dtype
        )

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        return self.sources[image_index].read(int(self.local_indices[image_index]), window)

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...] | None:
        return self.sources[image_index].get_chunk_shape(int(self.local_indices[image_index]))

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        return _ChainedTileReader(self.select(image_indices), windows)

    def get_locations(self) -> Sequence[str]:
        sources = {id(source): source for source in self.sources}.values()
        return [path for source in sources for path in source.get_locations()]


@dataclass(frozen=True)
class _ChainedTileReader(WindowReader):
    """Reads consecutive tiles of a source through one reader, so that a shard is read once."""

    source: ChainedSource
    readers: dict[int, tuple[TileReader, int]] = field(default_factory=dict)

    def read_runs(self, tile: int) -> Runs:
        if tile not in self.readers:
            sources, stop = self.source.sources, tile + 1
            while stop < len(sources) and sources[stop] is sources[tile]:
                stop += 1
            reader = sources[tile].create_tile_reader(
                self.source.local_indices[tile:stop], self.windows[tile:stop]
            )
            self.readers.update({index: (reader, index - tile) for index in range(tile, stop)})
        reader, local_tile = self.readers.pop(tile)
        return reader.read_runs(local_tile)
