"""MOTChallenge-STEP's `panoptic_maps`, in which only people have tracks."""

from .step import build_step_preset

PRESET = build_step_preset(
    ["sidewalk", "building", "vegetation", "sky", "person", "rider", "bicycle"], things=("person",)
)
