"""Reading and writing the shards of native stores directly.

On a small chunk, zarr's overhead is several times the compression time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import imagecodecs
import numpy as np
from numcodecs import CRC32C, Zstd

from pantk.core.keys import compute_offsets
from pantk.core.runs import Runs
from pantk.core.source import (
    PixelSource,
    TileReader,
    Window,
    WindowReader,
    get_window_shape,
    make_full_window,
)
from pantk.engine.tiles import iter_intersecting_chunks
from pantk.errors import wrap_read_errors

from .native_store import CODEC, create_missing_key_error
from .stores import Store

_EMPTY_CHUNK = 2**64 - 1


def _format_shard_key(shard_index: Sequence[int]) -> str:
    return f"labels/c/{'/'.join(map(str, shard_index))}"


@dataclass
class ShardWriter:
    """Buffers compressed chunks by shard. Empty chunks are omitted, as in zarr."""

    store: Store
    dtype: np.dtype
    chunk_size: tuple[int, ...]
    shard_size: tuple[int, ...]
    fill_value: int
    pending: dict[tuple[int, ...], dict[tuple[int, ...], bytes]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.chunks_per_shard = [
            a // b for a, b in zip(self.shard_size, self.chunk_size, strict=True)
        ]
        self.codec = Zstd(CODEC.level, CODEC.checksum)

    def add(self, image_index: int, window: tuple[slice, ...], runs: Runs) -> None:
        """Compress and buffer `runs`. `window` must start at a chunk boundary."""
        if runs.values.min(initial=self.fill_value) == runs.values.max(initial=self.fill_value):
            return
        pixels = runs.to_array(self.dtype).astype(self.dtype.newbyteorder("<"), copy=False)
        for chunk_index, chunk_window, tile_window in iter_intersecting_chunks(
            window, self.chunk_size[1:]
        ):
            chunk = pixels[tile_window]
            if chunk.shape != self.chunk_size[1:]:
                chunk = np.full(self.chunk_size[1:], self.fill_value, pixels.dtype)
                chunk[chunk_window] = pixels[tile_window]
            shard_index, inner_index = zip(
                *map(divmod, (image_index, *chunk_index), self.chunks_per_shard, strict=True),
                strict=True,
            )
            self.pending.setdefault(shard_index, {})[inner_index] = self.codec.encode(chunk.ravel())

    def finalize(self) -> None:
        while self.pending:
            shard_index, chunks = self.pending.popitem()
            index = np.full((*self.chunks_per_shard, 2), _EMPTY_CHUNK, "<u8")
            lengths = list(map(len, chunks.values()))
            index[*np.array(list(chunks)).T] = np.column_stack(
                [compute_offsets(lengths)[:-1], lengths]
            )
            footer = CRC32C(location="end").encode(index)
            self.store.write(_format_shard_key(shard_index), b"".join([*chunks.values(), footer]))


@dataclass
class ShardSource(PixelSource):
    store: Store
    is_required: Callable[[str], bool]
    """Whether a shard key must exist. Any other missing shard is read as `fill_value`."""
    image_indices: np.ndarray
    shapes: np.ndarray
    dtype: np.dtype
    chunk_size: tuple[int, ...]
    shard_size: tuple[int, ...]
    fill_value: int
    holds_padding: bool = False

    @property
    def is_file_backed(self) -> bool:  # type: ignore[override]
        return not self.store.has_credentials

    def select(self, image_indices: np.ndarray) -> ShardSource:
        stored_indices = self.image_indices[image_indices]
        return replace(self, image_indices=stored_indices, shapes=self.shapes[image_indices])

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...]:
        return self.chunk_size[1:]

    def get_locations(self) -> Sequence[str]:
        return [self.store.url]

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        return _ShardReader(self.select(image_indices), windows)

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        return _ShardReader(self, ()).read(image_index, window)


@dataclass(frozen=True)
class _ShardReader(WindowReader):
    """Caches the last shard read, and decompresses every chunk into one reused buffer."""

    source: ShardSource
    cache: dict[str, Any] = field(default_factory=dict)

    def read_runs(self, tile: int) -> Runs:
        runs = Runs.from_array(self.read(tile, self.windows[tile]))
        if tile == len(self.windows) - 1:
            self.cache.clear()  # the task graph references this object until it finishes
        return runs

    def read(self, image_index: int, window: Window) -> np.ndarray:
        source = self.source
        window = window or make_full_window(source.shapes[image_index])
        chunks = iter_intersecting_chunks(window, source.chunk_size[1:])
        stored_index = int(source.image_indices[image_index])
        if len(chunks) == 1:
            return self._read_chunk((stored_index, *chunks[0][0]))[chunks[0][1]]
        pixels = np.empty(get_window_shape(window), source.dtype)
        for chunk_index, chunk_window, tile_window in chunks:
            pixels[tile_window] = self._read_chunk((stored_index, *chunk_index))[chunk_window]
        return pixels

    def _read_chunk(self, chunk_index: tuple[int, ...]) -> np.ndarray:
        source, cache = self.source, self.cache
        chunks_per_shard = [
            a // b for a, b in zip(source.shard_size, source.chunk_size, strict=True)
        ]
        shard_index, inner_index = zip(
            *map(divmod, chunk_index, chunks_per_shard, strict=True), strict=True
        )
        with wrap_read_errors(source.store):
            if cache.get("shard") != shard_index:
                cache["data"], cache["index"] = self._read_shard(shard_index, chunks_per_shard)
                cache["shard"] = shard_index
            if "buffer" not in cache:
                cache["buffer"] = np.empty(source.chunk_size[1:], source.dtype.newbyteorder("<"))
            buffer, (start, length) = cache["buffer"], cache["index"][inner_index].tolist()
            if start == _EMPTY_CHUNK:
                buffer[...] = source.fill_value
                return buffer
            buffer_bytes = buffer.reshape(-1).view(np.uint8)
            decoded = imagecodecs.zstd_decode(
                cache["data"][start : start + length], out=buffer_bytes
            )
            if len(decoded) != len(buffer_bytes):
                raise ValueError(f"chunk {chunk_index} is truncated")
        return buffer

    def _read_shard(
        self, shard_index: tuple[int, ...], chunks_per_shard: list[int]
    ) -> tuple[bytes, np.ndarray]:
        """Return the shard's bytes and the (start, length) chunk index before its final CRC."""
        key = _format_shard_key(shard_index)
        data = self.source.store.read(key)
        if data is None and self.source.is_required(key):
            raise create_missing_key_error(self.source.store, key)
        if data is None:
            return b"", np.full((*chunks_per_shard, 2), _EMPTY_CHUNK, np.uint64)
        index = CRC32C(location="end").decode(data[-16 * math.prod(chunks_per_shard) - 4 :])
        return data, np.frombuffer(index, "<u8").reshape(*chunks_per_shard, 2)
