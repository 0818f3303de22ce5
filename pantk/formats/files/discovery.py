"""Resolves a path, a directory, a glob or a pattern to label files."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pantk.core.names import derive_image_names, get_image_stem
from pantk.core.sequences import FRAME, SEQUENCE, as_frames, get_natural_key
from pantk.errors import InputError, UnreadableError, format_truncated_list
from pantk.formats.registry import describe_file_formats, detect_file_format, is_path, is_store

_WILDCARDS = {"**/": r"(?:.*[/\\])?", "*": r"[^/\\]*", "/": r"[/\\]+"}
_FIELD = rf"\{{(?:id|{SEQUENCE}|{FRAME})\}}"


class LabelFiles(NamedTuple):
    paths: list[str]
    names: list[str]
    """The image name of each file."""
    coords: Mapping[str, np.ndarray] = {}
    """Each file's sequence and frame, if the pattern has them."""


def find_files(source: Any) -> LabelFiles:
    if not is_path(source):
        items = list(source) if isinstance(source, Iterable) else [source]
        if not all(map(is_path, items)):
            raise InputError("Label files must be paths. For arrays, use pantk.from_arrays.")
        paths = [os.path.expanduser(path) for path in items]
        return LabelFiles(paths, derive_image_names(paths))
    expanded = os.path.expanduser(source)
    if os.path.isfile(expanded):
        return LabelFiles([expanded], derive_image_names([expanded]))
    directory, pattern = _split_pattern(expanded)
    relative_paths = _expand_pattern(directory, pattern or "*")
    paths = _filter_label_files(relative_paths)
    if not pattern:
        paths = _drop_companion_files(
            paths or _filter_label_files(_expand_pattern(directory, "**/*"))
        )
    if not paths:
        hint = (
            f" It matches only {format_truncated_list(map(os.path.basename, relative_paths))}."
            if relative_paths
            else ""
        )
        if "{" in re.sub(_FIELD, "", pattern):
            hint += " A pattern's only fields are {id}, {sequence} and {frame}."
        raise UnreadableError(
            f"No label files at {source}.{hint} pantk reads {describe_file_formats()}."
        )
    return _name_files(paths, relative_paths, pattern)


def find_stores(source: Any) -> LabelFiles | None:
    """Find the zarr stores in a list, a directory or a pattern. None for a single store."""
    if isinstance(source, list | tuple):
        if not source or not all(map(is_path, source)):
            raise InputError("Stores must be paths or URLs. For arrays, use from_arrays.")
        paths = [os.fspath(path).rstrip("/") for path in source]
        return LabelFiles(paths, derive_image_names(paths))
    if not is_path(source) or "://" in (expanded := os.path.expanduser(source)):
        return None
    directory, pattern = _split_pattern(expanded.rstrip("/"))
    if not (re.search(rf"[*?[]|{_FIELD}", pattern) if pattern else not is_store(directory)):
        return None
    relative_paths = _expand_pattern(directory, pattern or "*")
    paths = [path for path in relative_paths if os.path.isdir(path) and is_store(path)]
    return _name_files(paths, relative_paths, pattern) if paths else None


def _name_files(paths: list[str], relative_paths: dict[str, str], pattern: str) -> LabelFiles:
    if not re.search(_FIELD, pattern):
        return LabelFiles(paths, derive_image_names(paths))
    regex = _compile_pattern(pattern)
    matches = ((path, regex.fullmatch(relative_paths[path])) for path in paths)
    return _name_by_fields({path: match.groupdict() for path, match in matches if match})


def _name_by_fields(fields: dict[str, dict[str, str]]) -> LabelFiles:
    """Name each file by its pattern fields, and sort by sequence and frame."""
    first = next(iter(fields.values()), {})
    coord_names = [name for name in (SEQUENCE, FRAME) if name in first]
    paths = list(fields)
    if coord_names:
        paths.sort(key=lambda path: [get_natural_key(fields[path][name]) for name in coord_names])
    columns = {name: [fields[path][name] for path in paths] for name in first}
    names = columns.get("id") or columns.get(FRAME) or list(map(get_image_stem, paths))
    if SEQUENCE in columns and ("id" not in columns or len(set(names)) < len(names)):
        names = [
            name if name == sequence and FRAME not in columns else f"{sequence}/{name}"
            for sequence, name in zip(columns[SEQUENCE], names, strict=True)
        ]
    coords = {name: np.array(columns[name], object) for name in coord_names}
    if FRAME in coords:
        coords[FRAME] = as_frames(columns[FRAME])
    return LabelFiles(paths, names, coords)


def _expand_pattern(directory: str, pattern: str) -> dict[str, str]:
    glob_pattern = re.sub(f"(?:{_FIELD})+", "*", pattern)
    names = sorted(glob.glob(glob_pattern, root_dir=directory or None, recursive=True))
    return {os.path.join(directory, name): name for name in names}


def _filter_label_files(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if detect_file_format(path) and os.path.isfile(path)]


def _drop_companion_files(paths: list[str]) -> list[str]:
    """Drop the files that accompany a label map, and are none.

    Those are Cityscapes' other files beside an _instanceIds.png, and nnU-Net's .npz probabilities.
    """
    panoptic = [path for path in paths if path.endswith("_instanceIds.png")]
    stems = {path.removesuffix("_instanceIds.png") for path in panoptic}
    masks = {_get_path_stem(path) for path in paths if not path.endswith(".npz")}
    return [
        path
        for path in paths
        if (path.rpartition("_")[0] not in stems or path.endswith("_instanceIds.png"))
        and not (path.endswith(".npz") and _get_path_stem(path) in masks)
    ]


def _get_path_stem(path: str) -> str:
    return os.path.splitext(path.removesuffix(".gz"))[0]


def _split_pattern(pattern: str) -> tuple[str, str]:
    """Return the deepest existing directory, which may contain brackets, and the remainder."""
    directory = pattern
    components: list[str] = []
    while not os.path.isdir(directory) and directory != os.path.dirname(directory):
        directory, name = os.path.split(directory)
        components.insert(0, name)
    return directory, "/".join(components)


def _compile_pattern(pattern: str) -> re.Pattern:
    """Compile a regex for the fields. The glob has already matched, so a [set] becomes "."."""
    tokens = re.split(rf"({_FIELD}|\*\*/|\*|\?|/|\[[^]/]+\])", pattern)

    def translate_token(index: int, token: str) -> str:
        if index % 2 == 0:
            return re.escape(token)
        if not token.startswith("{"):
            return _WILDCARDS.get(token, ".")
        name = token[1:-1]
        return f"(?P={name})" if token in tokens[:index] else rf"(?P<{name}>[^/\\]*)"

    return re.compile("".join(translate_token(index, token) for index, token in enumerate(tokens)))
