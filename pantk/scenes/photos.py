"""Lookup of an image's background photo, and cropping of it to a viewport."""

import glob
import io
import os
import re
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pantk.core.names import get_image_stem
from pantk.core.sequences import SEQUENCE, normalize_name
from pantk.core.tables import OverlapTables
from pantk.errors import (
    InputError,
    UnreadableError,
    format_shape,
    format_truncated_list,
    wrap_read_errors,
)
from pantk.formats.options import ReadOptions
from pantk.formats.registry import detect_file_format
from pantk.formats.stored import build_layouts

from .viewport import Viewport

PATH_TYPES = (str, os.PathLike)
SCAN_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", *SCAN_SUFFIXES)
_PHOTO_TAG = re.compile(r"[_.-][A-Za-z][A-Za-z0-9]*$|_0000$")
"""A trailing type tag such as Cityscapes' "_leftImg8bit" or nnU-Net's first channel."""
_TRUTH_TAG = re.compile(r"_gt(Fine|Coarse).*")


class PhotoFinder:
    """Finds photos by image index in a directory, a `{id}` pattern, a mapping or a function.

    Any other value of `photos` is treated as a single photo.
    """

    def __init__(self, photos: Any, tables: OverlapTables) -> None:
        self.photos, self._tables = photos, tables
        is_path = isinstance(photos, PATH_TYPES)
        self._pattern = os.fspath(photos) if is_path and "{id}" in os.fspath(photos) else None
        self._is_directory = is_path and Path(photos).is_dir()
        by_id = (
            isinstance(photos, Mapping) or callable(photos) or self._pattern or self._is_directory
        )
        self._is_single = photos is not None and not by_id
        self._cached: tuple[int, Any] = (-1, None)

    def validate_image_count(self, image_count: int, option: str) -> None:
        """Raise if `photos` is an invalid path, or a single photo while `image_count` > 1."""
        is_path = isinstance(self.photos, PATH_TYPES)
        if self._is_single and is_path and (image_count > 1 or not Path(self.photos).is_file()):
            raise InputError(
                f"{option}={self.photos} is neither a directory nor a pattern with {{id}}."
            )
        if self._is_single and image_count > 1:
            raise InputError(
                f"{option} is a single photo, but {image_count:,} images are drawn. Pass a "
                "directory, a pattern with {id}, a mapping or a function."
            )

    def read_pixels(self, image_index: int, viewport: Viewport) -> np.ndarray | None:
        """Return the photo's pixels within `viewport`, or None if the image has no photo."""
        # The crops or slices of one image are requested consecutively.
        if self._cached[0] != image_index:
            photo = self._find(image_index)
            if isinstance(photo, PATH_TYPES):
                photo = _read_photo(Path(photo))
            self._cached = image_index, photo
        return None if self._cached[1] is None else _crop_photo(self._cached[1], viewport)

    def encode_jpeg(self, image_index: int, viewport: Viewport, max_side: int) -> bytes | None:
        """Encode the photo within `viewport` as a JPEG of at most `max_side` pixels per side."""
        photo = self._find(image_index) if viewport.is_whole else None
        pil_image = (
            _decode_reduced(photo, viewport, max_side) if isinstance(photo, PATH_TYPES) else None
        )
        if pil_image is None:
            if photo is not None and not isinstance(photo, PATH_TYPES):
                self._cached = image_index, photo
            if (pixels := self.read_pixels(image_index, viewport)) is None:
                return None
            pil_image = Image.fromarray(np.rint(255 * pixels).astype(np.uint8))
        pil_image.thumbnail((max_side, max_side), Image.Resampling.BILINEAR)
        pil_image.info = {}  # Pillow would copy the source's comment into the JPEG
        file = io.BytesIO()
        pil_image.save(file, "JPEG", quality=70)
        return file.getvalue()

    def _find(self, image_index: int) -> Any:
        photos, id = self.photos, self._tables.image_ids[[image_index]].item()
        if isinstance(photos, Mapping):
            return photos.get(id, photos.get(str(id)))
        if callable(photos):
            return photos(id)
        if self._pattern is not None:
            if (path := Path(self._pattern.replace("{id}", str(id)))).is_file():
                return path
            glob_pattern = self._pattern.replace("{id}", glob.escape(str(id)))
            return _get_unique_path(
                [Path(match) for match in glob.glob(glob_pattern, recursive=True)], id
            )
        return self._find_in_directory(image_index, id) if self._is_directory else photos

    def _find_in_directory(self, image_index: int, id: int | str) -> Path | None:
        # Only the last path component is used, which prevents path traversal.
        names = self._tables.coords.get("file_name")
        stems = [] if names is None else [Path(str(names[image_index])).stem]
        stems += [] if names is None else [get_image_stem(str(names[image_index]))]
        stems += [Path(str(id)).name, Path(str(id)).name.zfill(12)]
        for stem, suffix in product(stems, (*SUFFIXES, *map(str.upper, SUFFIXES))):
            path = Path(self.photos, stem + suffix)
            if os.path.isfile(path) and self._is_in_group(path, image_index):
                return path
        stems += [_TRUTH_TAG.sub("", stem) for stem in stems]
        matches = (index[stem] for index in self._indexes for stem in stems if stem in index)
        paths = [path for path in next(matches, []) if self._is_in_group(path, image_index)]
        return _get_unique_path(paths, id)

    @cached_property
    def _groups(self) -> list[str]:
        """The sequence or the directory within which each image's name is unique, or ""."""
        coords, ids = self._tables.coords, self._tables.image_ids.tolist()
        groups = [str(id_).rpartition("/")[0].rpartition("/")[2] for id_ in ids]
        if {SEQUENCE, "file_name"} <= coords.keys():
            for index, name in enumerate(coords["file_name"]):
                if get_image_stem(str(name)).isdecimal():  # a frame number
                    groups[index] = coords[SEQUENCE][index]
        return list(map(normalize_name, groups))

    def _is_in_group(self, path: Path, image_index: int) -> bool:
        """Whether the photo's directories name the image's group, or there is no other."""
        group = self._groups[image_index]
        if not group or group in map(normalize_name, path.absolute().parent.parts):
            return True
        is_top_level = path.parent == Path(self.photos)
        return is_top_level and not path.parent.name.isdecimal() and len(set(self._groups)) == 1

    @cached_property
    def _indexes(self) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
        """The photo paths in the directory tree, by stem and by stem without its tag."""
        by_stem: dict[str, list[Path]] = {}
        by_untagged_stem: dict[str, list[Path]] = {}
        for directory, _, files in os.walk(self.photos, followlinks=True):
            for path in (
                Path(directory, name) for name in files if name.lower().endswith(SUFFIXES)
            ):
                stem = Path(path.name.removesuffix(".gz")).stem
                by_stem.setdefault(stem, []).append(path)
                by_untagged_stem.setdefault(_PHOTO_TAG.sub("", stem), []).append(path)
        return by_stem, by_untagged_stem


def _get_unique_path(paths: list[Path], id: int | str) -> Path | None:
    if len(paths) > 1:
        raise InputError(
            f"Several photos match image {id}: {format_truncated_list(sorted(paths))}. Select one "
            "with a "
            'pattern, such as "val/*/{id}_leftImg8bit.png".'
        )
    return next(iter(paths), None)


def _decode_reduced(
    path: str | os.PathLike, viewport: Viewport, max_side: int
) -> Image.Image | None:
    """Decode a full-size RGB or grayscale non-TIFF photo at reduced scale, or return None."""
    try:
        with Image.open(path) as pil_image:
            is_supported = pil_image.mode in ("RGB", "L") and pil_image.format != "TIFF"
            if not is_supported or pil_image.size != viewport.full_shape[::-1]:
                return None
            scale = max_side / max(pil_image.size)
            pil_image.draft(
                None, (int(scale * pil_image.width) or 1, int(scale * pil_image.height) or 1)
            )
            return pil_image.convert("RGB")
    except OSError, ValueError, Image.DecompressionBombError:
        return None  # `_read_photo` then reports the error


def _crop_photo(photo: Any, viewport: Viewport) -> np.ndarray:
    """Return `photo` within `viewport`, as rows × columns × RGB from 0 to 1."""
    if isinstance(photo, Image.Image):
        photo = np.asarray(photo if photo.mode[0] in "IF" else photo.convert("RGB"))
    if not hasattr(photo, "shape"):
        photo = np.asarray(photo)
    index = [slice(span.start, span.stop, span.step) for span in viewport.ranges]
    layouts = [(viewport.full_shape, tuple(index))]
    if len(viewport.dims) > 2:  # a 2D photo of the slice
        layouts += [
            (
                tuple(viewport.full_shape[a] for a in viewport.drawn_axes),
                tuple(index[a] for a in viewport.drawn_axes),
            )
        ]
    shape = tuple(photo.shape)
    for size, window in layouts:
        if shape == size or (shape[:-1] == size and shape[-1] in (1, 3, 4)):
            return _to_rgb(np.asarray(photo[window]).reshape(*viewport.shape, -1))
        if shape[1:] == size and shape[0] in (1, 3, 4):
            planes = np.asarray(photo[(slice(None), *window)]).reshape(-1, *viewport.shape)
            return _to_rgb(np.moveaxis(planes, 0, -1))
    raise InputError(
        f"The photo is {format_shape(shape) or 'not an array'} but the labels are "
        f"{format_shape(viewport.full_shape)}. It must have the same size, in grayscale, RGB or "
        "RGBA."
    )


def _read_scan(path: str) -> np.ndarray:
    """Read a medical volume, with its axes in the order that labels of its format have."""
    format = detect_file_format(path)
    assert format is not None
    with wrap_read_errors(path):
        arrays = format.load().open_arrays(path, ReadOptions())
    layout, *_ = build_layouts(arrays, ReadOptions())[0]
    return layout.read(0, None)[0]


def _read_photo(path: Path) -> Any:
    if path.name.lower().endswith(SCAN_SUFFIXES):
        return _read_scan(str(path))
    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            import tifffile

            return tifffile.imread(path)
        with Image.open(path) as pil_image:
            return pil_image.copy()
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UnreadableError(f"The photo {path} cannot be read: {error}") from error


def _to_rgb(pixels: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(pixels[..., :3].astype(np.float32), posinf=0, neginf=0)
    if pixels.dtype == np.uint8:
        values /= 255
    elif values.min() < 0 or values.max() > 1:  # microscopes and scanners use a part of their range
        low, high = np.percentile(values, [0.5, 99.5])
        values = np.clip((values - low) / (high - low or 1), 0, 1)
    return np.broadcast_to(values, (*values.shape[:2], 3))
