"""Decoding COCO JSON into typed records."""

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from pantk.errors import InputError, UnreadableError, get_safe_cause
from pantk.formats.types import CocoData

from .records import Annotation, Document, Video
from .videos import flatten_videos

EXTRAS_FORMAT = 1
_FILE_SCHEMA: Any = Document | list[Annotation]


def read_bytes(path: str | os.PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UnreadableError(f"Cannot read {path}: {error.strerror}.") from get_safe_cause(error)


def parse_json(data: bytes, name: object, schema: Any = Any) -> Any:
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(data, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is not in COCO's format: {error}.") from error
    except (ValueError, RecursionError) as error:
        cause = _describe_syntax_error(data, error)
        raise UnreadableError(f"{name} is not valid JSON in UTF-8: {cause}.") from error


def _describe_syntax_error(data: bytes, error: Exception) -> str:
    """Name any NaN or Infinity at the error's byte offset, which is all that msgspec reports."""
    if offset := re.search(r"\(byte (\d+)\)", str(error)):
        start = int(offset[1])
        if constant := re.match(rb"-?(NaN|Infinity)", data[start : start + 9]):
            return (
                f"it has {constant[0].decode()} at byte {start:,}, which JSON does not allow. "
                "Replace it with a finite number, or with null in an optional field"
            )
    return str(error)


def parse_json_option(option: Any, key: str) -> Any:
    """Parse `option` if it is JSON text or a .json path, else return it unchanged.

    If the parsed value is a dict that contains `key`, return only that entry.
    """
    text = os.fspath(option) if isinstance(option, str | os.PathLike) else ""
    if not (text.startswith(("{", "[")) or text.lower().endswith(".json")):
        return option
    value = parse_json(text.encode() if text[0] in "{[" else read_bytes(text), text)
    return value.get(key, value) if isinstance(value, dict) else value


def convert_to_schema(data: Any, schema: Any, name: object) -> Any:
    """Validate `data` and convert it to `schema`. NumPy and torch values count as builtins."""
    try:
        builtin_data = msgspec.to_builtins(data, builtin_types=(bytes,), enc_hook=to_builtin)
        return msgspec.convert(builtin_data, schema, strict=False)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise InputError(f"{name} is not in COCO's format: {error}.") from error


def to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_document(source: Any) -> Document:
    """Load a path, a dict, a list of results, or an object with a `dataset` attribute."""
    if isinstance(source, Document):
        return source
    if isinstance(source, str | os.PathLike):
        name, decoded = source, parse_json(read_bytes(source), source, _FILE_SCHEMA)
    else:
        name = "The data"
        decoded = convert_to_schema(getattr(source, "dataset", source), _FILE_SCHEMA, name)
    document = Document(decoded) if isinstance(decoded, list) else decoded
    if document.annotations and document.annotations[0].annotations is not None:
        document = flatten_videos(
            document, convert_to_schema(document.videos or [], list[Video], name)
        )
    if "" in (image_ids := list(map(attrgetter("image_id"), document.annotations))):
        raise InputError(
            f"{name} is not in COCO's format: annotations[{image_ids.index('')}] has no image_id."
        )
    if document.pantk and document.pantk.format > EXTRAS_FORMAT:
        raise InputError(f"{source} was written by a newer pantk. Upgrade pantk to read it.")
    return document


@dataclass(frozen=True)
class COCO:
    """A detection-style COCO file, for `pantk.panoptic.PanopticEval`.

    Parameters
    ----------
    annotation_file : path or dict

    Examples
    --------
    >>> square = {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 4, 0, 4, 4, 0, 4]]}
    >>> truth = pantk.COCO({
    ...     "images": [{"id": 1, "height": 8, "width": 8}],
    ...     "categories": [{"id": 1, "name": "box", "isthing": 1}],
    ...     "annotations": [square],
    ... })
    >>> pantk.evaluate(truth, truth.load_res([square])).pq
    1.0
    """

    annotation_file: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "annotation_file", load_document(self.annotation_file))

    def __repr__(self) -> str:
        return f"<pantk.COCO with {len(self.annotation_file.annotations):,} annotations>"

    def load_res(self, results: CocoData) -> COCO:
        """Load a list of results, or its path, with this file's images and categories."""
        document = self.annotation_file
        return COCO(
            Document(load_document(results).annotations, document.images, document.categories)
        )

    loadRes = load_res  # pycocotools' spelling


def get_coco_input(source: Any) -> Any:
    """Return the argument for `load_document` if `source` is COCO data, else None."""
    if isinstance(source, COCO):
        return source.annotation_file
    if isinstance(source, str | os.PathLike):
        return source if os.fspath(source).lower().endswith(".json") else None
    if isinstance(source, Mapping):
        return source if "annotations" in source else None
    if isinstance(source, list):
        is_result_list = not source or (isinstance(source[0], Mapping) and "image_id" in source[0])
        return source if is_result_list else None
    return source if isinstance(getattr(source, "dataset", None), Mapping) else None
