"""Segment ids as the colours of a COCO panoptic PNG: R + 256 G + 65536 B."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pantk.errors import InputError, format_shape
from pantk.formats.color_arrays import SHIFTS, decode_rgb_ids

type Color = Sequence[int]
_MAX_CHANNEL_OFFSET = 30
"""The initial limit on each channel's difference between a thing's colour and its category's."""


def rgb2id(color: ArrayLike) -> Any:
    """The segment id of a colour, or of each pixel of an image.

    Parameters
    ----------
    color : sequence of int, or array
        One colour, or an array whose last axis is red, green and blue. Alpha is ignored.

    Returns
    -------
    int or numpy.ndarray
        An array keeps its type, unless that is too small for an id and becomes int32.

    Examples
    --------
    >>> pantk.panoptic.rgb2id((1, 2, 0))
    513
    >>> pantk.panoptic.rgb2id(np.uint8([[[1, 2, 0], [0, 0, 1]]]))
    array([[  513, 65536]], dtype=int32)
    """
    channels = np.asarray(color)
    if channels.shape[-1:] not in ((3,), (4,)):
        raise InputError(
            "color must have a last axis of red, green and blue, "
            f"got shape {format_shape(channels.shape)}."
        )
    ids = decode_rgb_ids(channels)
    return ids if channels.ndim > 1 else int(ids)


def id2rgb(id_map: ArrayLike) -> Any:
    """The colour of a segment id, or the image of a map of them.

    Parameters
    ----------
    id_map : int or array
        Only the lowest 24 bits of an id have a colour.

    Returns
    -------
    list of int, or numpy.ndarray
        An array is uint8, with a new last axis of red, green and blue.

    Examples
    --------
    >>> pantk.panoptic.id2rgb(513)
    [1, 2, 0]
    >>> pantk.panoptic.id2rgb(np.array([[513, 65536]])).tolist()
    [[[1, 2, 0], [0, 0, 1]]]
    """
    ids = np.asarray(id_map).astype(np.int64)
    colors = np.stack([(ids >> shift).astype(np.uint8) for shift in SHIFTS], axis=-1)
    return colors if ids.ndim or isinstance(id_map, np.ndarray) else colors.tolist()


class IdGenerator:
    """Gives the segments of one image distinct ids, whose colours are near their category's.

    Stuff has its category's colour, and so has the first thing of a category. Later things draw
    theirs from NumPy's global generator, so `numpy.random.seed` makes them reproducible. No thing
    is black, which is void.

    Parameters
    ----------
    categories : dict
        From category id to a dict with `isthing` and `color`.

    Examples
    --------
    >>> generator = pantk.panoptic.IdGenerator({26: {"isthing": 1, "color": [0, 0, 142]}})
    >>> generator.get_id_and_color(26)
    (9306112, (0, 0, 142))
    >>> generator.get_id(26) == 9306112
    False
    """

    def __init__(self, categories: Mapping[Any, Mapping[str, Any]]) -> None:
        self.categories = categories
        stuff_colors = (
            tuple(category["color"]) for category in categories.values() if not category["isthing"]
        )
        self.taken_colors = {(0, 0, 0), *stuff_colors}

    def get_color(self, cat_id: int) -> Color:
        """The colour of a new segment.

        Parameters
        ----------
        cat_id : int
            Its category.

        Returns
        -------
        sequence of int
        """
        category_color = self.categories[cat_id]["color"]
        if not self.categories[cat_id]["isthing"]:
            return category_color
        color, attempts = tuple(category_color), count()
        while color in self.taken_colors:
            # Widen the range when the nearby colours are taken.
            max_offset = _MAX_CHANNEL_OFFSET + next(attempts) // 100
            offset = np.random.randint(-max_offset, max_offset + 1, 3)  # noqa: NPY002
            color = tuple(np.clip(offset + category_color, 0, 255).tolist())
        self.taken_colors.add(color)
        return color

    def get_id(self, cat_id: int) -> int:
        """The id of a new segment.

        Parameters
        ----------
        cat_id : int
            Its category.

        Returns
        -------
        int
        """
        return self.get_id_and_color(cat_id)[0]

    def get_id_and_color(self, cat_id: int) -> tuple[int, Color]:
        """The id and the colour of a new segment.

        Parameters
        ----------
        cat_id : int
            Its category.

        Returns
        -------
        tuple of int and sequence of int
        """
        color = self.get_color(cat_id)
        return rgb2id(color), color
