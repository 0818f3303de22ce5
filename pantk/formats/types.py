"""Type aliases for the readers' parameters. They are evaluated lazily, so they import nothing."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import xarray as xr

    from .coco.document import COCO

type Path = str | PathLike
type Paths = Path | Iterable[Path]
"""A file, a directory, a glob, a pattern with {id}, or a list of files."""
type CocoData = Path | COCO | Mapping[str, Any] | Sequence[Mapping[str, Any]]
type Arrays = ArrayLike | Iterable[Any] | Mapping[Any, Any]
"""One label map, a stack, a list, a dict by image id, or a model's output."""
type Labels = xr.Dataset | Paths | CocoData | Arrays
"""A Dataset, or any input that a reader accepts with its default options."""
type SegmentLists = Iterable[Any] | Mapping[Any, Any]
"""For each map, a list of dicts with `id` and `category_id`."""
type ImageIds = int | str | Iterable[Any]
type CategoryList = Path | Iterable[Any] | Mapping[int, Any]
type CategoryMapping = Path | Sequence[int | str | None] | Mapping[Any, Any]
type Values = int | Sequence[int]
type PixelSize = ArrayLike | Mapping[str, float]
type StorageOptions = Mapping[str, Any]
