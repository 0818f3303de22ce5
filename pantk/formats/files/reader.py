"""Reads label files of any registered format, and assigns their image ids."""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pantk.core.encodings import Encoding
from pantk.core.findings import from_error, raise_for_errors
from pantk.core.grid import TIME, TIME_NAMES
from pantk.core.keys import find_duplicate_ids, find_images, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.names import derive_image_names, strip_common_directory
from pantk.core.sequences import FRAME, SEQUENCE
from pantk.core.source import PixelSource
from pantk.core.tables import concat_coords
from pantk.errors import InputError, format_truncated_list, wrap_read_errors
from pantk.formats.assembly import (
    OpenedArrays,
    build_label_maps,
    open_pixels,
    resolve_image_ids,
    with_classes,
)
from pantk.formats.class_names import apply_class_names
from pantk.formats.frames import derive_time_coords, number_frames
from pantk.formats.label_decoders import build_value_decoder
from pantk.formats.options import ARRAY_OPTIONS, ReadOptions
from pantk.formats.registry import describe_file_formats, detect_file_format, is_path
from pantk.formats.stored import StoredArray, StoredSource
from pantk.pairing.grids import align_grids
from pantk.pairing.images import find_ids_by_file_name

from .conventions import validate_conventions
from .discovery import LabelFiles, find_files
from .slices import Slices, as_volumes

_FORMAT_SPECIFIC_OPTIONS = frozenset({"key", "alpha"})
OPTIONS = ARRAY_OPTIONS | _FORMAT_SPECIFIC_OPTIONS | {"semantic", "semantic_key"}


def _open_file(path: str, options: ReadOptions) -> list[StoredArray]:
    format = detect_file_format(path)
    if format is None and path.lower().endswith((".jpg", ".jpeg")):
        raise InputError(f"{path} is a JPEG, whose compression changes labels. Save it as PNG.")
    if format is None:
        raise InputError(
            f"{path} has an unsupported file type. pantk reads {describe_file_formats()}."
        )
    module = format.load()
    for name in _FORMAT_SPECIFIC_OPTIONS - set(module.OPTIONS):
        if getattr(options, name) is not None:
            raise InputError(f"The option {name} does not apply to {path}.")
    with wrap_read_errors(path):
        return module.open_arrays(os.path.abspath(path), options)


def _open_files(paths: list[str], is_single_file: bool, options: ReadOptions) -> list[StoredArray]:
    arrays: list[StoredArray] = []
    findings = []
    covered_paths: set[str] = set()
    for path in paths:
        if (
            covered_paths and os.path.realpath(path) in covered_paths
        ):  # part of an earlier file's array
            continue
        try:
            opened = _open_file(path, options)
        except InputError as error:
            findings += from_error(error)
            continue
        covered_paths |= {
            os.path.realpath(extra_path) for array in opened for extra_path in array.companion_files
        }
        arrays += opened
    raise_for_errors(findings)
    if not is_single_file:
        arrays = as_volumes(arrays, options)
    # With multiple files, each is one image unless its axes or `dims` specify otherwise.
    return [
        array if is_single_file or array.is_stack is False else replace(array, is_stack=False)
        for array in arrays
    ]


def _open_source(
    source: Any, options: ReadOptions
) -> tuple[OpenedArrays, np.ndarray, dict[str, Any]]:
    """Return the opened arrays, the image ids, and the other `LabelMaps` fields."""
    paths, names, _ = file_list = find_files(source)
    is_single_file = is_path(source) and os.path.isfile(os.path.expanduser(source))
    if options.layers and (
        layer_paths := [
            path for path in paths if os.path.basename(path) == options.layers.file_name
        ]
    ):
        paths, names = layer_paths, derive_image_names(layer_paths)
    if FRAME in file_list.coords and options.dims:  # each file is one frame
        options = replace(options, dims=[dim for dim in options.dims if dim not in TIME_NAMES])
    pixels = open_pixels(partial(_open_files, paths, is_single_file), options)
    image_paths = [layout.array.location for layout in pixels.layouts for _ in range(layout.images)]
    coords = _build_sequence_coords(file_list, pixels)
    if image_paths and isinstance(pixels.layouts[0].array, Slices):  # named by their directories
        paths = image_paths = list(map(os.path.dirname, image_paths))
        names, is_single_file = strip_common_directory(image_paths), len(image_paths) == 1
    counts = Counter(image_paths)
    is_stack = "image" in (options.dims or ()) and any(
        layout.grid.find_axes(TIME) for layout in pixels.layouts
    )
    if len(counts) == 1 and (len(image_paths) > 1 or is_stack):
        ids, fields = resolve_image_ids(len(image_paths), None, options.like, stored=True)
        return pixels, ids, fields | {"coords": coords}

    name_by_path = dict(zip(map(os.path.abspath, paths), names, strict=True))
    seen: Counter[str] = Counter()
    names = []
    for path in image_paths:
        names.append(name_by_path[path] + (f"/{seen[path]}" if counts[path] > 1 else ""))
        seen[path] += 1
    ids = to_image_ids(
        names
        if options.like is None or "pair_by" in options.explicit_pairing
        else find_ids_by_file_name(names, options.like)
    )
    for duplicate_id in find_duplicate_ids(ids)[:1]:
        conflicting_paths = [
            path
            for path, image_id in zip(image_paths, ids, strict=True)
            if image_id == duplicate_id
        ]
        raise InputError(
            f"Several files have the image id {duplicate_id}: "
            f"{format_truncated_list(conflicting_paths)}. Narrow the pattern, or mark the part "
            'that is the id, as in "{id}/masks.png".'
        )
    file_names = [os.path.basename(path) for path in image_paths]
    if len(set(file_names)) < len(counts):
        file_names = strip_common_directory(image_paths)
    coords["file_name"] = np.array(file_names, object)
    return pixels, ids, {"coords": coords, "is_single": is_single_file}


def _build_sequence_coords(file_list: LabelFiles, pixels: OpenedArrays) -> dict[str, np.ndarray]:
    """Return each image's sequence and frame, from the pattern and the files' time axes."""
    if not (file_list.coords or any(layout.images > 1 for layout in pixels.layouts)):
        return {}
    index_by_path = {os.path.abspath(path): index for index, path in enumerate(file_list.paths)}
    file_indices = [index_by_path[layout.array.location] for layout in pixels.layouts]
    names = file_list.coords.get(SEQUENCE, file_list.names)
    coords = derive_time_coords(pixels.layouts, [names[index] for index in file_indices])
    image_file_indices = np.repeat(file_indices, [layout.images for layout in pixels.layouts])
    pattern_coords = {name: values[image_file_indices] for name, values in file_list.coords.items()}
    if (
        len(image_file_indices) > len(file_indices)
        and FRAME not in coords | pattern_coords
        and SEQUENCE in pattern_coords
    ):
        pattern_coords[FRAME] = number_frames(
            pattern_coords[SEQUENCE].tolist()
        )  # each sequence is one stack
    return pattern_coords | coords if FRAME not in pattern_coords else coords | pattern_coords


def _align_class_maps(
    classes: OpenedArrays, image_indices: np.ndarray, instances: OpenedArrays
) -> PixelSource:
    """Select `image_indices` of `classes`, aligned to `instances` if both have spatial axes."""
    instance_maps, class_maps = (
        LabelMaps(
            opened.source, np.arange(len(opened.source.shapes)), Encoding(), opened.dims,
            grids=StoredSource.from_layouts(opened.layouts, len(opened.dims)).get_spatial_grids(),
        )
        for opened in (instances, classes)
    )  # fmt: skip
    class_maps = class_maps.select(image_indices)
    if instance_maps.grids is None or class_maps.grids is None:
        return class_maps.source
    try:
        return align_grids(instance_maps, class_maps, may_differ=False)[1].source
    except InputError:
        raise InputError(
            "The class maps (semantic=) differ from the instance maps in their spacing, origin or "
            "rotation. Resample them onto the same grid. If only a header is wrong, load the "
            "arrays and pass them to pantk.from_arrays.",
            options=["semantic"],
        ) from None


def read(source: Any, options: ReadOptions) -> LabelMaps:
    if options.semantic_key is not None and options.semantic is None:
        options = replace(options, semantic=source)
    pixels, ids, fields = _open_source(source, options)
    pixels, value_options = apply_class_names(pixels, options)
    decoder = build_value_decoder(value_options)
    paths = [layout.array.location for layout in pixels.layouts]
    validate_conventions(paths, options)
    if options.semantic is not None:
        if options.encoding == "channels":
            raise InputError(
                'Pass either semantic= or encoding="channels", not both.',
                options=["encoding", "semantic"],
            )
        class_options = replace(
            options, encoding="semantic", key=options.semantic_key or options.key
        )
        classes, class_ids, _ = _open_source(options.semantic, class_options)
        same_files = classes.source.get_locations() == pixels.source.get_locations()
        if options.key and options.key == class_options.key and same_files:
            raise InputError(
                "semantic= refers to the instance arrays. Select the classes with semantic_key=.",
                options=["semantic", "semantic_key"],
            )
        image_indices = (
            np.zeros(1, int) if len(class_ids) == len(ids) == 1 else find_images(class_ids, ids)
        )
        if (image_indices < 0).any():
            raise InputError(
                f"{options.semantic} has no class map for image "
                f"{format_truncated_list(ids[image_indices < 0])}."
            )
        pixels = with_classes(pixels, _align_class_maps(classes, image_indices, pixels))
    if options.layers and options.layers.read_coords:
        read_coords = options.layers.read_coords
        parts = [
            (read_coords(layout.array.location, layout.images), layout.images)
            for layout in pixels.layouts
        ]
        if len({frozenset(coords) for coords, _ in parts}) > 1:
            paths = [
                layout.array.location
                for layout, part in zip(pixels.layouts, parts, strict=True)
                if not part[0]
            ]
            raise InputError(
                f"{format_truncated_list(paths)} lacks the file of per-image values, such as "
                "PanNuke's types.npy, that the other label files have. The score depends on it."
            )
        fields["coords"] |= concat_coords(parts)
    return build_label_maps(pixels, decoder, value_options, ids, **fields)
