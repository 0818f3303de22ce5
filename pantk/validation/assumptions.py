"""What a reader may assume for lack of an option, and how each assumption is found to matter.

A reader records an assumption's key in `Encoding.assumptions`. If its check finds that another
reading would change the score, the evaluation is refused, and the finding names the options.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from pantk.core import encodings
from pantk.core.encodings import Encoding
from pantk.core.findings import Finding
from pantk.core.tables import OverlapTables

from . import checks
from .checks import Evidence


@dataclass(frozen=True)
class Assumption:
    key: str
    """Its name in stores and in COCO files."""
    is_resolved_by: Callable[[Any], bool] = lambda options: False
    """Whether these `ReadOptions` make it needless."""
    check_input: Callable[[Evidence], list[Finding]] | None = None
    """The check, if one input shows a violation. A COCO writer runs it too."""
    check_pair: Callable[[Evidence, OverlapTables], list[Finding]] | None = None
    """The check, if a violation depends on the other input."""
    is_stored_in_coco: bool = False
    """Whether a COCO file keeps it, since writing must not resolve what reading left open."""
    has_image_column: bool = False
    """Whether its evidence is only gathered where it is assumed, and so is checked if present."""

    def is_assumed_by(self, encoding: Encoding) -> bool:
        return self.key in encoding.assumptions

    def remove_from(self, encoding: Encoding) -> Encoding:
        return replace(
            encoding, assumptions=tuple(key for key in encoding.assumptions if key != self.key)
        )


def _has_void_or_background(options: Any) -> bool:
    return options.void is not None or options.background is not None


def _lists_all_markers(options: Any) -> bool:
    return options.void == () or (options.void is not None and options.background is not None)


def _has_category_map(options: Any) -> bool:
    return options.category_map is not None and not options.pairs_categories


BARE_CLASSES = Assumption(
    "bare_classes", check_input=checks.check_class_only_values, has_image_column=True
)
"""A value below the divisor is an instance of class 0, and not a class id."""
CLASS_ZERO = Assumption(
    "class_zero",
    lambda options: 0 in (options.void or ()) or options.background is not None,
    checks.check_class_zero,
)
"""Class 0 is a real class."""
LABEL_255 = Assumption("label_255", _lists_all_markers, checks.check_label_255)
"""The value 255 is an object."""
TYPE_MAXIMUM = Assumption("lone_maximum", _lists_all_markers, checks.check_type_maximum)
"""The largest value of an unsigned type is an object."""
DEFAULT_INSTANCES = Assumption(
    "instances",
    lambda options: options.encoding is not None or options.components is not None,
    check_pair=checks.check_class_maps,
    is_stored_in_coco=True,
)
"""With no encoding, the values are objects and not classes."""
VOLUME_INSTANCES = Assumption(
    "volume_instances", lambda options: options.encoding is not None, checks.check_volume_values
)
"""The same in a medical format, which holds classes as often as objects."""
FOURTH_AXIS_TIME = Assumption(
    "fourth_axis", lambda options: options.dims is not None, checks.check_fourth_axis
)
"""The fourth axis of a NIfTI file with no time unit is time, and not one mask for each class."""
LABEL_ONE = Assumption("label_one", _has_void_or_background, checks.check_label_one)
"""The value 1 is an object, and not the background of a tool that counts from 1."""
NAN_VOID, NEGATIVE_VOID = (
    Assumption(
        key, _has_void_or_background, check_pair=checks.check_missing_values, is_stored_in_coco=True
    )
    for key in ("nan_void", "negative_void")
)
"""Missing values are void, and not the background: in a float array, and in any other."""
NO_OVERFLOW = Assumption("no_overflow", check_input=checks.check_negative_values)
"""Negative values are void, and not ids that overflowed a signed type."""
INSTANCE_ZERO = Assumption(
    "instance_zero",
    lambda options: options.crowd_instance is not None or options.crowds is not None,
    check_pair=checks.check_instance_zero,
)
"""Instance 0 of a thing class is an object, and not a crowd."""
UNPADDED_MASKS = Assumption(
    "unpadded_masks", _has_void_or_background, check_pair=checks.check_mask_padding
)
"""The rows and columns after the last of Hugging Face's masks are background, and not padding."""
PACKED_MAPILLARY = Assumption("only_classes", check_input=checks.check_only_classes)
"""Mapillary's values are label × 256 + instance, and not bare labels."""
PANOPTIC_BDD = Assumption("bdd_task", _has_category_map, checks.check_bdd_task)
"""BDD100K's bitmasks have the class ids of its panoptic task."""
MASK_ORDER = Assumption("order", check_input=checks.check_mask_order, has_image_column=True)
"""Where masks overlap, the last one keeps the pixels."""
NO_DATA_ZERO = Assumption(
    "no_data_zero",
    _has_void_or_background,
    check_pair=checks.check_no_data_zero,
    is_stored_in_coco=True,
)
"""A 0 that the file marks as "no data" has its usual meaning."""
UNCOVERED = Assumption(
    "uncovered", _has_void_or_background, check_pair=checks.check_uncovered, is_stored_in_coco=True
)
"""The pixels outside all masks are void, although no category has an isthing."""
UNCOVERED_BACKGROUND = Assumption(
    "uncovered_background", _has_void_or_background, is_stored_in_coco=True
)
"""The pixels outside all masks are background, since every category is a thing."""
UNCOVERED_VOID = Assumption("uncovered_void")
"""UNCOVERED_BACKGROUND, after the reference's protocol has turned that background into void."""
CROWD_FLAGS = Assumption(
    "crowds",
    lambda options: options.crowds is not None,
    check_pair=checks.check_crowds,
    is_stored_in_coco=True,
)
"""The iscrowd flags of masks mark real crowds."""
FUSING = Assumption(
    "fusing",
    lambda options: options.fuse_stuff is not None,
    check_pair=checks.check_fusing,
    is_stored_in_coco=True,
)
"""The segments of one stuff class are fused."""
RAW_CLASSES = Assumption(encodings.RAW_CLASSES, _has_category_map)
"""A LiDAR preset's classes are yet to be mapped. `Encoding.decode` checks this."""
MAPPED_IF_PREDICTED = Assumption(encodings.MAPPED_IF_PREDICTED, _has_category_map)
"""But those of a prediction are mapped already. `Encoding.decode` checks this too."""

ASSUMPTIONS = (
    BARE_CLASSES, CLASS_ZERO, LABEL_255, TYPE_MAXIMUM, PACKED_MAPILLARY, PANOPTIC_BDD, MASK_ORDER,
    NO_DATA_ZERO, UNCOVERED, UNCOVERED_BACKGROUND, UNCOVERED_VOID, CROWD_FLAGS, FUSING, RAW_CLASSES,
    MAPPED_IF_PREDICTED, VOLUME_INSTANCES, DEFAULT_INSTANCES, FOURTH_AXIS_TIME, LABEL_ONE, NAN_VOID,
    NEGATIVE_VOID, NO_OVERFLOW, INSTANCE_ZERO, UNPADDED_MASKS,
)  # fmt: skip
_BY_KEY = {assumption.key: assumption for assumption in ASSUMPTIONS}


def list_assumptions(keys: Iterable[str]) -> list[Assumption]:
    return [_BY_KEY[key] for key in keys if key in _BY_KEY]


def drop_resolved_assumptions(encoding: Encoding, options: Any) -> Encoding:
    resolved = {
        item.key for item in list_assumptions(encoding.assumptions) if item.is_resolved_by(options)
    }
    return replace(
        encoding, assumptions=tuple(key for key in encoding.assumptions if key not in resolved)
    )


def find_violations(evidence: Evidence, tables: OverlapTables | None = None) -> list[Finding]:
    """The findings of every assumption that matters. With no `tables`, those of one input alone."""
    findings: list[Finding] = []
    for assumption in ASSUMPTIONS:
        if assumption.key not in evidence.assumed_keys and not assumption.has_image_column:
            continue
        if assumption.check_input:
            findings += assumption.check_input(evidence)
        if assumption.check_pair and tables is not None:
            findings += assumption.check_pair(evidence, tables)
        if findings and assumption is BARE_CLASSES:  # the other checks would misread the values
            break
    return list(dict.fromkeys(findings))
