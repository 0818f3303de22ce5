"""KITTI-STEP's `panoptic_maps`: Cityscapes' train ids, of which only two have tracks."""

from . import cityscapes
from .step import build_step_preset

PRESET = build_step_preset(
    [entry["name"] for entry in cityscapes.PRESET.categories], things=("person", "car")
)
