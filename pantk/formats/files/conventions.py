"""Validates read options against the naming conventions of known datasets.

Each check raises if a file's name or directory contradicts the options.
"""

import os
import re
from collections.abc import Sequence

from pantk.errors import InputError
from pantk.formats.options import ReadOptions

_CITYSCAPES_FILE = re.compile(r"_(instance|label)(Train)?Ids\.png$")


def validate_conventions(paths: Sequence[str], options: ReadOptions) -> None:
    _check_cityscapes(paths, options)
    _check_class_directory(paths, options)
    has_encoding = options.semantic is not None or options.encoding or options.divisor
    if paths and paths[0].endswith("_panoptic.npz") and not has_encoding:
        raise InputError(
            f'{paths[0]} has a nuScenes file name: pass encoding="nuscenes". If it holds objects '
            'of one class, pass encoding="instances".',
            options=["encoding"],
        )


def _check_cityscapes(paths: Sequence[str], options: ReadOptions) -> None:
    for match in filter(None, map(_CITYSCAPES_FILE.search, paths)):
        path, has_train_ids, is_semantic = (
            match.string,
            bool(match[2]),
            options.encoding == "semantic",
        )
        has_category_map = options.category_map is not None
        # Class maps are valid as truth only if the ignored classes are mapped to void.
        if (
            match[1] == "label"
            and options.like is None
            and not (is_semantic and (has_train_ids or has_category_map))
        ):
            raise InputError(
                f"{path} holds only classes, so it is not panoptic truth. Open the "
                '_instanceIds.png files in the same directory with encoding="cityscapes". They '
                "also provide the semantic scores.",
                options=["encoding"],
            )
        encoding = "cityscapes" if match[1] == "instance" else "semantic"
        advice = f'encoding="{encoding}"'
        advised_options = ["encoding"]
        if has_train_ids:
            advised_options.append("category_map")
            advice += ', category_map="cityscapes_train"'
        if options.encoding is None and options.divisor is None:
            raise InputError(
                f"{path} holds Cityscapes classes, so it needs an encoding: pass {advice}.",
                options=advised_options,
            )
        if has_train_ids and options.encoding == "cityscapes" and not has_category_map:
            raise InputError(
                f"{path} holds train ids, not label ids: pass {advice}.", options=advised_options
            )


def _check_class_directory(paths: Sequence[str], options: ReadOptions) -> None:
    class_directory = options.preset and options.preset.class_directory
    for path in paths if class_directory else ():
        if os.path.basename(os.path.dirname(path)) == class_directory:
            raise InputError(
                f"{path} holds classes, not objects. Open the instance maps, and pass the "
                f"{class_directory} directory as semantic=.",
                options=["semantic"],
            )
