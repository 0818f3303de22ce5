"""BDD100K's panoptic bitmasks, as its toolkit reads them.

Red is the class, green holds flags, and blue × 256 + alpha is the segment, with 0 for none. The
panoptic evaluator scores all 40 classes, not only the 19 of the semantic task, and fuses no stuff.
"""

import numpy as np

from pantk.core.encodings import Encoding
from pantk.errors import InputError
from pantk.validation.assumptions import PANOPTIC_BDD

from .preset import Preset, parse_classes

_CLASSES = """
void: 1 dynamic #6f4a00, 2 ego vehicle #000000, 3 ground #510051, 4 static #000000
flat: 5 parking #faaaa0, 6 rail track #e6968c, 7 road #804080, 8 sidewalk #f423e8
construction: 9 bridge #966464, 10 building #464646, 11 fence #be9999, 12 garage #b464b4,
  13 guard rail #b4a5b4, 14 tunnel #96785a, 15 wall #66669c
object: 16 banner #faaa64, 17 billboard #dcdcfa, 18 lane divider #ffa500, 19 parking sign #dc143c,
  20 pole #999999, 21 polegroup #999999, 22 street light #dcdc64, 23 traffic cone #ff4600,
  24 traffic device #dcdcdc, 25 traffic light #faaa1e, 26 traffic sign #dcdc00,
  27 traffic sign frame #faaafa
nature: 28 terrain #98fb98, 29 vegetation #6b8e23
sky: 30 sky #4682b4
human: 31 person #dc143c, 32 rider #ff0000
vehicle: 33 bicycle #770b20, 34 bus #003c64, 35 car #00008e, 36 caravan #00005a,
  37 motorcycle #0000e6, 38 trailer #00006e, 39 train #005064, 40 truck #000046
"""
_CLASS_DIVISOR, _CROWD_OFFSET = 1_000_000, 100_000
_CROWD_OR_IGNORE, _ALL_FLAGS = 0b0011, 0b1111  # the others are "occluded" and "truncated"


def _decode_colors(colors: np.ndarray) -> np.ndarray:
    label, flags, high, low = (colors >> shift & 0xFF for shift in (0, 8, 16, 24))
    invalid_indices = np.flatnonzero((label > 40) | (flags > _ALL_FLAGS))
    if len(invalid_indices):
        color = tuple(
            int(channel.flat[invalid_indices[0]]) for channel in (label, flags, high, low)
        )
        raise InputError(
            f'encoding="bdd100k" cannot decode the colour {color}: red is a class up to 40, and '
            "green is at most 15. Use the bitmasks, not the colormaps, in the order RGBA.",
            options=["encoding"],
        )
    segment = high << 8 | low
    is_crowd = flags & _CROWD_OR_IGNORE > 0
    return np.where(segment > 0, label * _CLASS_DIVISOR + is_crowd * _CROWD_OFFSET + segment, 0)


PRESET = Preset(
    categories=parse_classes(_CLASSES, things=range(31, 41)),
    encoding=Encoding(
        "packed",
        divisor=_CLASS_DIVISOR,
        first_crowd_instance=_CROWD_OFFSET,
        fuse_stuff=False,
        assumptions=(PANOPTIC_BDD.key,),
    ),
    ignored=[0],
    decode_colors=_decode_colors,
    channels=4,
)
