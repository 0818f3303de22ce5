"""The encoding common to both STEP benchmarks (Weber et al., 2021).

In a PNG, red is the class, with 255 for void, and 256 × green + blue is the track. A thing with
track 0 is a crowd.
"""

from collections.abc import Collection, Sequence

import numpy as np

from pantk.core.encodings import Encoding

from . import cityscapes
from .preset import Preset

DIVISOR = 1 << 16


def _decode_colors(colors: np.ndarray) -> np.ndarray:
    return (colors & 0xFF) << 16 | colors & 0xFF00 | colors >> 16 & 0xFF


def build_step_preset(names: Sequence[str], things: Collection[str]) -> Preset:
    """Build a preset of the Cityscapes classes in `names`, numbered from 0."""
    by_name = {entry["name"]: entry for entry in cityscapes.PRESET.categories}
    return Preset(
        categories=[
            {**by_name[name], "id": id_, "isthing": name in things}
            for id_, name in enumerate(names)
        ],
        encoding=Encoding("packed", divisor=DIVISOR, crowd_instance=0),
        ignored=[255],
        decode_colors=_decode_colors,
        channels=3,
        class_and_instance=True,
    )
