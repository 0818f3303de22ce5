"""Encodings: how a pixel value maps to a category and an instance."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pantk.errors import InputError, format_truncated_list

from .categories import (
    STUFF,
    THING,
    TO_VOID,
    UNMAPPED,
    Categories,
    CategoryMap,
    map_classes,
    validate_mapped_classes,
)
from .keys import convert_lists_to_tuples, find_indices
from .runs import VOID
from .stored_keys import from_stored, to_stored

BACKGROUND = -2
"""Pixels that are annotated as holding no object. A prediction on them is a false positive."""
NO_INSTANCE = -1
"""The instance number of a value that is only a class."""
ENCODINGS = ("instances", "semantic", "packed", "packed_things", "mmdet", "channels")
CHANNELS_DIVISOR = 10**12
"""The internal divisor for packing a class map and an instance map. It is never exposed."""
MAX_STUFF_INSTANCE = 99
"""Tools may number a stuff class's components, but a higher number implies a different packing."""

RAW_CLASSES, MAPPED_IF_PREDICTED = "raw_classes", "mapped_if_predicted"
"""Preset assumptions: the classes are unmapped; a prediction's classes are already mapped."""
_STORED_KEYS = {
    "kind": "kind",
    "void": "void",
    "background": "background",
    "divisor": "divisor",
    "category_map": "category_map",
    "others_are_void": "others_are_void",
    "fuse_stuff": "fuse_stuff",
    "crowd_instance": "crowd_instance",
    "preset": "preset",
    "bare_below": "class_only_below",
    "things": "things",
    "crowds_from": "first_crowd_instance",
    "highest": "max_value",
    "marks_instances": "marks_instances",
    "categories_by": "categories_by",
    "components": "components",
    "connectivity": "connectivity",
    "assumed": "assumptions",
}


class DecodedLabels(NamedTuple):
    id: np.ndarray
    """One value per segment, or VOID or BACKGROUND."""
    category: np.ndarray
    iscrowd: np.ndarray


@dataclass(frozen=True)
class Encoding:
    kind: str = "table"
    """"table", "instances", "semantic", "packed" or "mmdet"."""
    void: tuple[int, ...] | None = None
    """None selects the default for `kind`. Where values carry a class, these are classes."""
    background: tuple[int, ...] = ()
    divisor: int = 1000
    category_map: CategoryMap | None = None
    others_are_void: bool = False
    """Whether a class that `category_map` lacks is void, and not an error."""
    fuse_stuff: bool | None = None
    """None selects the default: stuff is fused if values carry their class."""
    crowd_instance: int | None = None
    preset: str | None = None
    class_only_below: int = 0
    """A lower value is a class with the instance number NO_INSTANCE."""
    things: tuple[int, ...] | None = None
    """If set, the only classes that have instance numbers."""
    first_crowd_instance: int | None = None
    """Segments with this instance number or a higher one are crowds, even in stuff classes."""
    max_value: int | None = None
    """The highest value that the dataset's instance maps can hold."""
    marks_instances: bool = False
    """Whether `void` and `background` match instance numbers as well as classes."""
    categories_by: str | None = None
    """"name" or "id", if the user specified how these categories pair with the truth's."""
    components: bool | None = None
    """Whether each connected component of a thing is a segment. None if unspecified."""
    connectivity: int | None = None
    """The maximum number of axes along which adjacent pixels differ. None means all axes."""
    assumptions: tuple[str, ...] = ()
    """Defaults used for unset options. `metrics.ambiguity` raises if one affects the scores."""

    def to_json(self) -> dict[str, Any]:
        stored, defaults = (to_stored(item, _STORED_KEYS) for item in (self, Encoding(kind="")))
        return {key: value for key, value in stored.items() if value != defaults[key]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Encoding:
        return from_stored(
            cls, {k: convert_lists_to_tuples(v) for k, v in fields.items()}, _STORED_KEYS
        )

    def with_assumptions(self, *assumptions: str) -> Encoding:
        return replace(self, assumptions=tuple(sorted({*self.assumptions, *assumptions})))

    def as_mapped(self) -> Encoding:
        """Return the same packing with category ids as classes, and 0 as void."""
        ids = {target: target for _, target in self.category_map or () if target != TO_VOID}
        assumptions = tuple(
            key for key in self.assumptions if key not in (RAW_CLASSES, MAPPED_IF_PREDICTED)
        )
        return replace(
            self, category_map=tuple(({0: TO_VOID} | ids).items()), assumptions=assumptions
        )

    def as_predicted(self) -> Encoding:
        """Return the encoding that applies if the labels are a prediction."""
        if MAPPED_IF_PREDICTED not in self.assumptions:
            return self
        return self.as_mapped().with_assumptions(MAPPED_IF_PREDICTED)

    @property
    def carries_class(self) -> bool:
        return self.kind not in ("table", "instances")

    @property
    def fuses_stuff(self) -> bool:
        return self.kind == "semantic" or (
            self.carries_class if self.fuse_stuff is None else self.fuse_stuff
        )

    def describe_zero(self) -> str:
        if 0 in self.background:
            return "background"
        if 0 in self._get_void_values() or (0, TO_VOID) in (self.category_map or ()):
            return "void"
        return {"table": "a segment id", "instances": "an object"}.get(self.kind, "a class")

    def _get_void_values(self) -> tuple[int, ...]:
        default = (0,) if self.kind == "table" and 0 not in self.background else ()
        return default if self.void is None else self.void

    def mark_unlabeled(self, values: np.ndarray) -> np.ndarray:
        """Replace the void and background `values` with VOID and BACKGROUND."""
        ids = np.maximum(values, VOID)
        for markers, sentinel in ((self.background, BACKGROUND), (self._get_void_values(), VOID)):
            for marker in markers:
                ids[values == marker] = sentinel
        return ids

    def list_known_classes(self, categories: Categories | None) -> list[int]:
        """Return the classes in `category_map`, or else the ids of `categories`."""
        if self.category_map is not None:
            return [source for source, _ in self.category_map]
        return [] if categories is None else categories.ids.tolist()

    def decode(self, values: np.ndarray, categories: Categories | None) -> DecodedLabels:
        """Decode `values` without a segment table."""
        no_crowds = np.zeros(len(values), bool)
        if self.kind == "instances":
            ids = self.mark_unlabeled(values)
            if self.max_value is not None:
                self._raise_for_values(ids[ids > self.max_value])
            category_id = 1 if categories is None else categories.ids[0]
            return DecodedLabels(ids, np.full(len(values), category_id), no_crowds)

        classes, instances = self._split(values)
        category = map_classes(classes, self.category_map)
        background = self._match_markers(self.background, values, classes, categories)
        void = ((values < 0) & ~background) | self._match_markers(
            self._get_void_classes(categories), values, classes, categories
        )
        if self.marks_instances:
            void |= np.isin(instances, self.void or ())
            background |= np.isin(instances, self.background)
        is_marker = void | background
        is_ignored = (category == TO_VOID) | ((category == UNMAPPED) & self.others_are_void)
        self._validate_packing(
            *(column[~is_marker] for column in (values, classes, instances, category))
        )
        void |= is_ignored & ~background
        validate_mapped_classes(classes[~(void | background)], category[~(void | background)])

        kinds = (
            np.full(len(values), THING) if categories is None else categories.get_kinds(category)
        )
        if self.things is not None:
            kinds = np.where(np.isin(classes, self.things), THING, STUFF)
        one_per_class = ((kinds == STUFF) & self.fuses_stuff) | (self.kind == "semantic")
        crowds = (
            no_crowds
            if self.first_crowd_instance is None
            else instances >= self.first_crowd_instance
        )
        one_per_class &= ~crowds
        if self.category_map:  # several classes may map to one stuff category
            sources, targets = np.array(self.category_map, np.int64).T
            classes = sources[find_indices(targets, category)]
        step = self.divisor if self.kind == "packed" and not self.class_only_below else 1
        ids = np.where(one_per_class, classes * step, values)
        ids[background], ids[void] = BACKGROUND, VOID
        if self.crowd_instance is not None:
            crowds = crowds | ((instances == self.crowd_instance) & (kinds != STUFF))
        return DecodedLabels(ids, category, crowds)

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each value's class and instance number."""
        if self.kind == "semantic":
            return values, np.zeros_like(values)
        high, low = np.divmod(values, self.divisor)
        if self.kind == "mmdet":
            return low, high
        is_class_only = values < self.class_only_below
        return np.where(is_class_only, values, high), np.where(is_class_only, NO_INSTANCE, low)

    def _get_void_classes(self, categories: Categories | None) -> tuple[int, ...]:
        known_classes = self.list_known_classes(categories)
        if self.void is not None:
            return self.void
        if self.kind != "mmdet":
            return () if 255 in known_classes or 255 in self.background else (255,)
        if not known_classes or len(known_classes) in known_classes:
            raise InputError(
                'encoding="mmdet" numbers its classes from 0, and the next number is void. Pass '
                'categories with those ids, or category_map="position".',
                options=["encoding", "category_map"],
            )
        return (len(known_classes),)

    def _match_markers(
        self,
        markers: tuple[int, ...],
        values: np.ndarray,
        classes: np.ndarray,
        categories: Categories | None,
    ) -> np.ndarray:
        """Match `markers` against classes, and against whole values that cannot be objects."""
        is_match = np.zeros(len(values), bool)
        for marker in markers:
            is_match |= (classes if marker >= 0 else values) == marker
            occurs_as_value = self.divisor != CHANNELS_DIVISOR and (values == marker).any()
            if occurs_as_value and not self._can_be_object(marker, categories):
                is_match |= values == marker
        return is_match

    def _can_be_object(self, value: int, categories: Categories | None) -> bool:
        (class_id,), (instance,) = self._split(np.array([value]))
        known_classes = self.list_known_classes(categories)
        if self.void is not None and value == 255 and (self.divisor <= 256 or not known_classes):
            return False  # tools write 255 for void alongside class × divisor + instance
        if value >= self.divisor and value not in (255, *known_classes):
            return False  # no class has this number, so the marker can only mean the whole value
        if class_id not in known_classes:
            return not known_classes and value < self.divisor
        if categories is None or instance <= 0:
            return True
        return categories.get_kinds(map_classes(class_id[None], self.category_map))[0] != STUFF

    def _validate_packing(
        self, values: np.ndarray, classes: np.ndarray, instances: np.ndarray, category: np.ndarray
    ) -> None:
        """Raise for values that the preset's dataset cannot contain."""
        if self.preset is None or self.others_are_void:
            return
        is_invalid = category == UNMAPPED
        self._validate_numbering(classes, category)
        if self.things is not None:
            # KITTI allows instances of any class, but in class 0 they indicate class-only values.
            has_no_instances = (category == TO_VOID) & (
                (classes == 0) | (self.class_only_below > 0)
            )
            max_instance = np.where(has_no_instances, 0, MAX_STUFF_INSTANCE)
            is_invalid |= ~np.isin(classes, self.things) & (instances > max_instance)
        if self.marks_instances and is_invalid.any():  # report classes, not internal packed values
            unknown_classes = format_truncated_list(np.unique(classes[is_invalid]))
            raise InputError(
                f'encoding="{self.preset}" has no class {unknown_classes}. Check the class maps, '
                "or pass category_map=.",
                options=["encoding", "category_map"],
            )
        self._raise_for_values(values[is_invalid])

    def _validate_numbering(self, classes: np.ndarray, category: np.ndarray) -> None:
        """Raise if raw and scored class ids, which LiDAR datasets both have, are confused."""
        if RAW_CLASSES in self.assumptions:
            voided_classes = np.unique(classes[(category == TO_VOID) & (classes > 0)])
            if len(voided_classes) >= 3 and classes.max() <= max(
                target for _, target in self.category_map or ()
            ):
                raise InputError(
                    f'encoding="{self.preset}" expects raw class ids, and would read '
                    f"{format_truncated_list(voided_classes)} as void. If the classes are already "
                    'the ids of the scored categories, pass category_map="mapped". If they are '
                    'raw, pass category_map="raw".',
                    options=["encoding", "category_map"],
                )
        elif MAPPED_IF_PREDICTED in self.assumptions and (category == UNMAPPED).any():
            raise InputError(
                f'A prediction for encoding="{self.preset}" must hold the ids of the scored '
                "categories, got "
                f"{format_truncated_list(np.unique(classes[category == UNMAPPED]))}. If it has the "
                'truth\'s raw class ids, pass category_map="raw".',
                options=["encoding", "category_map"],
            )

    def _raise_for_values(self, values: np.ndarray) -> None:
        if len(values):
            raise InputError(
                f'encoding="{self.preset}" cannot hold the value '
                f"{format_truncated_list(np.unique(values))}, so these labels use a different "
                "encoding. If only their class ids differ, as train ids do, add category_map=. "
                "Otherwise pass their dataset's name as encoding=, or pass divisor= and "
                "categories=.",
                options=["encoding", "divisor", "category_map"],
            )
