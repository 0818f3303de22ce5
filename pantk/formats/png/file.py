"""Adapters for PNG files: `StoredArray` for label files, and `PixelSource` for COCO files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pantk.core.runs import RunGroup, Runs
from pantk.core.source import GroupedTileReader, RunSource, TileReader, Window
from pantk.errors import InputError
from pantk.formats.options import MAX_PIXELS, ReadOptions
from pantk.formats.stored import StoredArray
from pantk.validation.assumptions import LABEL_255

from .chunks import PALETTE, RGB, RGBA, read_png_header, read_size_fields
from .decoding import ColorMode, read_pngs

OPTIONS = ("alpha",)


@dataclass(frozen=True, kw_only=True)
class _PngArray(StoredArray):
    color_mode: ColorMode
    any_alpha: bool
    takes_channel = is_unsigned = True

    def read_runs(self) -> Runs:
        return read_pngs([self.location], self.color_mode, any_alpha=self.any_alpha).get_runs(0)

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        return self.read_runs().to_array(self.dtype)[window]


def _extract_channel(shift: int, mask: int, values: np.ndarray) -> np.ndarray:
    return values >> shift & mask


def _get_color_mode(options: ReadOptions) -> ColorMode:
    if options.channel is not None:
        if not 0 <= options.channel < 4:
            raise InputError(f"channel must be from 0 to 3 for a PNG, got {options.channel}.")
        spans_two_bytes = options.encoding == "channels" and options.channel == 1  # green and blue
        return partial(_extract_channel, 8 * options.channel, 0xFFFF if spans_two_bytes else 0xFF)
    if options.preset and options.preset.decode_colors:
        return options.preset.decode_colors
    return "ids" if options.encoding in (None, "instances") and not options.divisor else "classes"


def _expects_instances(options: ReadOptions) -> bool:
    """Whether an option, or else the truth, says that the values are instance ids."""
    truth_encoding = options.like and options.like.encoding
    is_truth_instances = truth_encoding and truth_encoding.kind == "instances"
    return bool(options.encoding or options.semantic is not None or is_truth_instances)


def _create_color_error(path: str) -> InputError:
    json_path = f"{os.path.dirname(path)}.json"
    return InputError(
        f"{path} is RGB, so its colors may stand for segments, classes or both. For the PNGs of a "
        f"COCO file, open {json_path if os.path.isfile(json_path) else 'its JSON'} instead, with "
        'folder= if they are elsewhere. If red is the class, pass encoding="channels" or a preset '
        'such as "kitti_step". If each color is one object of one class, pass '
        'encoding="instances".',
        options=["encoding"],
    )


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    header, color_mode = read_png_header(path), _get_color_mode(options)
    if options.preset and options.preset.channels == 4 and header.kind != RGBA:
        raise InputError(
            f'{path} is not RGBA, and encoding="{options.encoding}" needs all four channels.',
            options=["encoding"],
        )
    if color_mode == "ids" and header.kind in (RGB, RGBA) and not _expects_instances(options):
        raise _create_color_error(path)
    return [
        _PngArray(
            location=path,
            shape=(header.height, header.width),
            dtype=np.dtype(np.int64) if callable(color_mode) else PngSource.dtype,
            assumptions=(LABEL_255.key,) if header.kind == PALETTE and color_mode == "ids" else (),
            color_mode=color_mode,
            any_alpha=options.alpha == "ignore" or options.reference,
        )
    ]


class PngSource(RunSource):
    dtype = np.dtype(np.int32)
    has_exact_shapes = False
    is_file_backed = True

    def __init__(self, paths: np.ndarray, shapes: np.ndarray, any_alpha: bool = False) -> None:
        self.paths, self.shapes, self.any_alpha = paths, shapes, any_alpha

    def select(self, image_indices: np.ndarray) -> PngSource:
        return PngSource(self.paths[image_indices], self.shapes[image_indices], self.any_alpha)

    def decode(self, image_index: int) -> Runs:
        return read_pngs([self.paths[image_index]], "coco", any_alpha=self.any_alpha).get_runs(0)

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        if any(windows):
            return super().create_tile_reader(image_indices, windows)
        return _PngGroupReader(self.paths[image_indices], self.any_alpha)

    def as_lenient(self) -> PngSource:
        return PngSource(self.paths, self.shapes, any_alpha=True)

    def with_exact_shapes(self) -> PngSource:
        unknown_indices = np.flatnonzero(~self.shapes.all(axis=1))
        fields = [read_size_fields(path) for path in self.paths[unknown_indices].tolist()]
        header_shapes = (
            np.frombuffer(b"".join(fields), ">u4").reshape(-1, 2)[:, ::-1].astype(np.int64)
        )
        shapes = self.shapes.copy()
        shapes[unknown_indices] = (
            header_shapes * (header_shapes.prod(axis=1, dtype=float) <= MAX_PIXELS)[:, None]
        )
        return PngSource(self.paths, shapes, self.any_alpha)

    def get_locations(self) -> Sequence[str]:
        return self.paths.tolist()


@dataclass
class _PngGroupReader(GroupedTileReader):
    paths: np.ndarray
    any_alpha: bool

    def read_group(self, tile: int) -> RunGroup:
        return read_pngs(self.paths[tile:], "coco", any_alpha=self.any_alpha)
