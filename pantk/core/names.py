"""Deriving image names from file paths."""

import posixpath
import re
from collections.abc import Iterable
from itertools import takewhile

from pantk.errors import mask_credentials

_SUFFIX = re.compile(r"\.seg\.n(rrd|hdr)$|(\.ome)?\.[a-z]\w*(\.gz)?$", re.IGNORECASE)
_CITYSCAPES_AFFIX = re.compile(
    r"(_gtFine|_gtCoarse|_leftImg8bit)?(_(instance|label)(Train)?Ids)?$|_gt(Fine|Coarse)_panoptic$"
)


def get_image_stem(path: str) -> str:
    """Return the file name of `path` without its extension and Cityscapes suffixes."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return _CITYSCAPES_AFFIX.sub("", _SUFFIX.sub("", name), count=1)


def strip_common_directory(paths: Iterable[str]) -> list[str]:
    parts = [path.replace("\\", "/").split("/") for path in paths]
    # `posixpath.commonpath` would normalize URLs, and rejects relative beside absolute paths.
    levels = zip(*(names[:-1] for names in parts), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(names[depth:]) for names in parts]


def derive_image_names(paths: Iterable[object]) -> list[str]:
    """Return the file stems. If any repeats, prefix the relative directories, as in "0001/7"."""
    masked_paths = [mask_credentials(str(path)) for path in paths]
    stems = list(map(get_image_stem, masked_paths))
    if len(set(stems)) == len(stems):
        return stems
    directories = map(posixpath.dirname, strip_common_directory(masked_paths))
    return list(map(posixpath.join, directories, stems, strict=True))
