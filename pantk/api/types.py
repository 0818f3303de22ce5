"""Parameter types of results, comparisons and plots. This imports no slow library."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from os import PathLike
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from anywidget import AnyWidget
    from PIL.Image import Image

# Aliases are evaluated lazily, so `inspect.signature` works without these imports.
type Dataset = xr.Dataset
type DataArray = xr.DataArray
type DataFrame = pd.DataFrame
type Widget = AnyWidget

type ScoreKeys = str | Sequence[str]
"""One key from `pantk.list_scores()`, or several."""
type FilePath = str | PathLike
type Key = int | str
"""An image's id, or a category's id or name."""
type Selection = Key | Iterable[Key] | ArrayLike
"""One key, several, or a boolean mask."""
type PartKey = str | Mapping[Any, Selection] | xr.DataArray
"""What `by` takes: a name, groups of classes, or a value for each image or class."""
type ModelKey = str | int | float
type SegmentKey = int | tuple[str, int] | pd.Series | pd.DataFrame
"""An id, a side and an id, or one row of `Result.segments`."""
type Photo = ArrayLike | Image | FilePath
type Photos = FilePath | Mapping[Any, Photo] | Callable[[Any], Photo | None]
"""A directory, a `{id}` pattern, a mapping or a function that gives the photo of an image id."""


class Unchanged(Enum):
    """The sentinel default of a parameter for which None is a meaningful value."""

    UNCHANGED = "unchanged"

    def __repr__(self) -> str:
        return "<unchanged>"


UNCHANGED = Unchanged.UNCHANGED
