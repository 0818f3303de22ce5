"""PanNuke's `masks.npy`: N × H × W × 6, an instance map for each class and then the background.

Its script scores each channel separately. Here a pixel has one label, that of its last nonzero
class channel, as in the script's class-agnostic map.
"""

import os

import numpy as np

from pantk.core.encodings import Encoding
from pantk.errors import InputError, wrap_read_errors
from pantk.transforms.channels import DIVISOR

from .preset import Layers, Preset

_CLASSES = ("neoplastic", "inflammatory", "connective", "dead", "epithelial")


def _select_last_class(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    is_present = values > 0
    last_channel = len(values) - 1 - is_present[::-1].argmax(axis=0)
    return (
        last_channel + 1,
        values[last_channel, np.arange(len(last_channel))],
        is_present.sum(axis=0) > 1,
    )


def _read_tissues(path: str, image_count: int) -> dict[str, np.ndarray]:
    """Read `types.npy` from the directory of `path`, or from images/fold1 for masks/fold1."""
    mask_directory = os.path.dirname(path)
    image_directory = os.path.join(
        mask_directory, "..", "..", "images", os.path.basename(mask_directory)
    )
    for directory in (mask_directory, image_directory):
        types_path = os.path.normpath(os.path.join(directory, "types.npy"))
        if os.path.isfile(types_path):
            with wrap_read_errors(types_path):
                names = np.load(types_path, allow_pickle=False).astype(str).astype(object)
            if names.shape != (image_count,):
                raise InputError(
                    f"{types_path} lists {names.size:,} tissues, but {path} has "
                    f"{image_count:,} images."
                )
            return {"tissue": names}
    return {}


PRESET = Preset(
    categories=[{"id": id_, "name": name, "isthing": 1} for id_, name in enumerate(_CLASSES, 1)],
    encoding=Encoding("packed", divisor=DIVISOR, background=(0,), void=()),
    layers=Layers("masks.npy", (5, 6), _select_last_class, _read_tissues),
    protocol="pannuke",
)
