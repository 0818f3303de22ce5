"""CoNIC's `labels.npy`: N × H × W × 2, as (instance, class). Its mPQ+ is the standard PQ."""

import numpy as np

from pantk.core.encodings import Encoding
from pantk.transforms.channels import DIVISOR

from .preset import Layers, Preset

_CLASSES = ("neutrophil", "epithelial", "lymphocyte", "plasma", "eosinophil", "connective")


def _split_instance_and_class(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return values[1], values[0], np.zeros(values.shape[1], bool)


PRESET = Preset(
    categories=[{"id": id_, "name": name, "isthing": 1} for id_, name in enumerate(_CLASSES, 1)],
    encoding=Encoding("packed", divisor=DIVISOR, background=(0,), void=()),
    layers=Layers("labels.npy", (2,), _split_instance_and_class),
)
