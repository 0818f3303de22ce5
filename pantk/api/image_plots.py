"""The base class of the plot accessors, with the `image` plot that both have."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pantk.display import plots
from pantk.formats.types import Labels
from pantk.scenes.selection import select_image_scenes
from pantk.scenes.source import SceneSource

from .types import Key, Photo, Photos, SegmentKey, Selection


class Plots(ABC):
    """The base class of `ResultPlots` and `ComparisonPlots`."""

    def __repr__(self) -> str:
        names = [name for cls in type(self).__mro__ for name in vars(cls) if name[0] != "_"]
        return f"<pantk plots: {', '.join(names)}>"

    @abstractmethod
    def _create_source(self, photo: Any, truth: Any, pred: Any) -> SceneSource: ...

    def image(
        self,
        id: Key | None = None,
        photo: Photo | Photos | None = None,
        *,
        category: Selection | None = None,
        segment: SegmentKey | None = None,
        axis: str | None = None,
        truth: Labels | None = None,
        pred: Labels | Mapping[Any, Labels] | None = None,
        labels: bool = True,
        width: float | None = None,
        ax: Sequence[Axes] | np.ndarray | None = None,
        **where: int | slice,
    ) -> np.ndarray:
        """Draw an image's truth, prediction and errors side by side.

        A match has one colour on both sides, and void is dark. In the third panel every missed or
        false segment is filled with the colour of its cause, and the pixels on which a match
        disagrees with that of "outline". What is pale there is correct. A ring marks an error
        that is too small to see.

        A comparison has the truth once, and beside it each model's prediction above its errors.

        Parameters
        ----------
        id : int or str, optional
            The image's id. By default the costliest image, or the one where models differ most.
        photo : array, PIL.Image, path, mapping or callable, optional
            An image to draw over; or a directory, a `{id}` pattern, a mapping or a function that
            gives one for an image id.
        category : int, str or list, optional
            Score and colour only these classes. The others fade.
        segment : int, (str, int) or a row of `segments`, optional
            A segment to outline and zoom in on: the truth's id, or ("pred", id). A row, which may
            be one of `changes()`, also names the image. A comparison takes only truth segments.
        axis : str, optional
            The axis along which a volume is sliced. By default z, or else the shortest; but
            for a merge or split, one that shows the parts.
        truth, pred : xarray.Dataset, or anything that `evaluate` takes, optional
            The labels again, for a result that was reopened or concatenated. For that of an
            `Evaluator`, what was given to `update`. A comparison's `pred` is a dict by model.
        labels : bool
            Whether to label the segments, where a label hides nothing.
        width : float, optional
            The new figure's width in inches, such as 3.3 or 7. The height is automatic.
        ax : array of matplotlib.axes.Axes, optional
            One, and two more for each model. By default, those of a new figure.
        **where : int or slice
            By dimension, an index to take a slice of a volume (`z=40`), or a slice to crop
            (`x=slice(0, 500)`). Only that part is read. With no index, a volume opens on the slice
            with the most of `segment`, or else the most error. Over 2,400 pixels a side, pixels
            are skipped evenly.

        Returns
        -------
        numpy.ndarray of matplotlib.axes.Axes
            The truth's, and then each model's prediction and errors.

        Examples
        --------
        >>> result = pantk.evaluate("data/truth.json", "data/baseline.json")
        >>> [ax.get_title("left") for ax in result.plot.image(3, x=slice(0, 600))]
        ['Truth: image 3, x = 0:600', 'Prediction: PQ ... at IoU > 0.5', 'Errors: ...']
        >>> axes = pantk.compare({"old": result, "new": result}).plot.image(3)
        >>> [ax.get_title("left").partition(":")[0] for ax in axes]
        ['Truth', 'old', 'old', 'new', 'new']
        """
        source = self._create_source(photo, truth, pred)
        scenes, background = select_image_scenes(source, id, category, segment, axis, where)
        return plots.draw_image(scenes, background, labels, ax, width)
