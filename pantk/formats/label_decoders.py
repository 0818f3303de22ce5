"""Builds the `LabelDecoder`, which maps pixel values to segments, from `ReadOptions`."""

from dataclasses import replace
from typing import Any

import numpy as np

from pantk import presets
from pantk.core.categories import (
    OBJECTS,
    STUFF,
    THING,
    TO_VOID,
    UNSTATED,
    Categories,
    CategoryMap,
    as_categories,
    as_category_map,
    map_classes,
    validate_mapped_classes,
)
from pantk.core.encodings import Encoding
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.segments import SegmentTable
from pantk.errors import InputError, format_truncated_list
from pantk.presets.cityscapes import SCORED
from pantk.transforms.channels import DIVISOR
from pantk.validation.assumptions import (
    BARE_CLASSES,
    CLASS_ZERO,
    DEFAULT_INSTANCES,
    FUSING,
    INSTANCE_ZERO,
    LABEL_255,
    LABEL_ONE,
    TYPE_MAXIMUM,
    UNCOVERED,
    UNCOVERED_BACKGROUND,
    drop_resolved_assumptions,
)

from .options import PACKING_OPTIONS, ReadOptions

TRAIN_IDS = "cityscapes_train"
BACKGROUND_NAMES = ("background", "bg", "void", "ignore", "unlabeled", "unlabelled")
NUMBERINGS = ("raw", "mapped")
"""`category_map` values for a preset that maps its classes: before or after that mapping."""


def resolve_category_map(category_map: Any, categories: Categories | None) -> CategoryMap | None:
    if isinstance(category_map, str) and category_map in ("name", "id"):
        return None
    return as_category_map(SCORED if str(category_map) == TRAIN_IDS else category_map, categories)


def apply_decoding_options(encoding: Encoding, options: ReadOptions) -> Encoding:
    """Apply `options` to `encoding`, and drop the assumptions that they resolve."""
    changes: dict[str, Any] = {}
    if options.void is not None:
        changes["void"] = tuple(value for value in options.void if value < 2**63)
        changes["background"] = tuple(set(encoding.background) - set(options.void))
    if options.background is not None:
        changes["background"] = options.background
        if encoding.void is not None and options.void is None:
            changes["void"] = tuple(set(encoding.void) - set(options.background))
    if options.crowd_instance is not None or options.crowds is False:
        changes["crowd_instance"] = None if options.crowds is False else options.crowd_instance
        changes["first_crowd_instance"] = (
            None if options.crowds is False else encoding.first_crowd_instance
        )
    if options.fuse_stuff is not None:
        changes["fuse_stuff"] = options.fuse_stuff
    if options.pairs_categories:
        changes["categories_by"] = options.category_map
    return drop_resolved_assumptions(replace(encoding, **changes), options)


def build_table_decoder(
    segments: SegmentTable,
    options: ReadOptions,
    file_categories: Categories | None = None,
    encoding: Encoding | None = None,
) -> LabelDecoder:
    """Build the decoder for pixels that hold the ids of `segments`."""
    if options.get_explicit_options().keys() & PACKING_OPTIONS:
        raise InputError(
            "encoding=, divisor= and crowd_instance= do not apply to labels with a segment list.",
            options=["encoding", "divisor", "crowd_instance"],
        )
    categories = options.resolve_categories(file_categories)
    mapped = map_classes(segments.category, resolve_category_map(options.category_map, categories))
    validate_mapped_classes(segments.category, mapped)
    iscrowd = segments.iscrowd & (options.crowds is not False)
    table = replace(segments, category=mapped, iscrowd=iscrowd)
    if options.fused_by_default:
        encoding = Encoding(fuse_stuff=True, assumptions=(FUSING.key,))
    return LabelDecoder(apply_decoding_options(encoding or Encoding(), options), categories, table)


def build_mask_decoder(
    segments: SegmentTable,
    options: ReadOptions,
    file_categories: Categories | None = None,
    file_encoding: Encoding | None = None,
    assumed: tuple[str, ...] = (),
) -> LabelDecoder:
    """Build the decoder for masks. Uncovered pixels are void, or background if all are things."""
    if {*(options.void or ()), *(options.background or ())} - {0}:
        raise InputError(
            "Masks have no pixel values, so void= and background= accept only 0, which denotes "
            "uncovered pixels.",
            options=["void", "background"],
        )
    encoding, categories = (
        Encoding(assumptions=assumed),
        options.resolve_categories(file_categories),
    )
    kinds = set() if categories is None else set(categories.isthing.tolist())
    if kinds == {THING}:
        encoding = replace(encoding, background=(0,)).with_assumptions(UNCOVERED_BACKGROUND.key)
    elif STUFF not in kinds:
        encoding = encoding.with_assumptions(UNCOVERED.key)
    decoder = build_table_decoder(segments, options, file_categories, file_encoding or encoding)
    if options.void == () and options.background is None:
        return replace(decoder, encoding=replace(decoder.encoding, background=(0,)))
    return decoder


def with_unknown_as_void(maps: LabelMaps) -> LabelMaps:
    """Return `maps` with every class that is not in `maps.categories` mapped to void."""
    categories, encoding, table = maps.categories, maps.encoding, maps.segments
    if categories is None:
        raise InputError("Mapping unknown classes to void requires the list of categories.")
    if table is not None:
        is_known = categories.find_indices(table.category) >= 0
        table = replace(table, category=np.where(is_known, table.category, TO_VOID))
    elif encoding.carries_class:
        ids = dict.fromkeys(categories.ids.tolist())
        pairs = encoding.category_map or zip(ids, ids, strict=True)
        mapping = tuple((source, target if target in ids else TO_VOID) for source, target in pairs)
        encoding = replace(encoding, category_map=mapping, others_are_void=True)
    return replace(maps, encoding=encoding, segments=table)


def build_value_decoder(options: ReadOptions) -> LabelDecoder:
    """Build the decoder for pixel values that an encoding defines, without a segment table."""
    categories = options.resolve_categories()
    preset = options.preset
    if (
        options.semantic is not None
        and preset
        and (preset.class_directory or preset.class_and_instance)
    ):
        return _build_preset_decoder(options)
    if options.semantic is not None or options.encoding == "channels":
        if options.encoding not in (None, "channels") or options.divisor is not None:
            raise InputError(
                "encoding= and divisor= do not apply to an instance map with semantic=, which "
                "provides the classes.",
                options=["encoding", "semantic", "divisor"],
            )
        encoding = Encoding("packed", divisor=DIVISOR)
    elif options.preset is not None:
        return _build_preset_decoder(options)
    elif options.encoding is None and options.divisor is not None:
        encoding = Encoding("packed", divisor=options.divisor)
    elif options.encoding in (None, "instances"):
        return _build_instance_decoder(options, categories)
    elif options.encoding in ("packed", "packed_things") and options.divisor is None:
        raise InputError(
            f'encoding="{options.encoding}" is class × divisor + instance: pass divisor=.',
            options=["encoding", "divisor"],
        )
    elif options.encoding == "packed_things" and options.divisor:
        encoding = Encoding("packed", divisor=options.divisor, class_only_below=options.divisor)
    else:
        encoding = Encoding(str(options.encoding), divisor=options.divisor or 1000)
    if categories is None and str(options.category_map) == TRAIN_IDS:
        categories = as_categories(presets.load_preset("cityscapes").categories)
    encoding = replace(
        encoding, category_map=resolve_category_map(options.category_map, categories)
    )
    if options.category_preset and encoding.category_map is None and encoding.kind != "mmdet":
        encoding = _apply_preset_classes(encoding, options.category_preset)
    known_classes, assumed = encoding.list_known_classes(categories), [FUSING.key]
    is_zero_known = 0 in (*known_classes, *encoding.background)
    is_zero_unlisted = not is_zero_known and (known_classes or encoding.kind == "packed")
    if encoding.kind != "mmdet" and (
        is_zero_unlisted or _is_zero_named_background(encoding, categories)
    ):
        assumed.append(CLASS_ZERO.key)
    if encoding.kind == "packed" and encoding.divisor != DIVISOR:
        assumed.append(INSTANCE_ZERO.key)
        if 255 not in known_classes:
            assumed += [LABEL_255.key, TYPE_MAXIMUM.key]
    if options.encoding is None and options.divisor is not None:
        assumed.append(BARE_CLASSES.key)
    return LabelDecoder(
        apply_decoding_options(encoding.with_assumptions(*assumed), options), categories, None
    )


def _is_zero_named_background(encoding: Encoding, categories: Categories | None) -> bool:
    if categories is None or encoding.category_map is not None or 0 in encoding.background:
        return False
    names = categories.names[(categories.ids == 0) & (categories.isthing == UNSTATED)]
    return any(name.strip("_").lower() in BACKGROUND_NAMES for name in names)


def _apply_preset_classes(encoding: Encoding, preset: presets.Preset) -> Encoding:
    """Apply the background of `preset` and, if it has a config file, its category map."""
    if preset.from_config:
        encoding = replace(encoding, category_map=preset.category_map)
    return replace(encoding, background=preset.encoding.background if preset.encoding else ())


def _build_instance_decoder(options: ReadOptions, categories: Categories | None) -> LabelDecoder:
    has_category_map = options.category_map is not None and not options.pairs_categories
    if has_category_map or len(options.categories or ()) > 1 or options.crowd_instance is not None:
        raise InputError(
            "An instance map has one class and no crowds. For more, pass encoding=, segments= or "
            "semantic=.",
            options=["encoding", "semantic"],
        )
    encoding = Encoding("instances", background=(0,)).with_assumptions(
        DEFAULT_INSTANCES.key, LABEL_ONE.key, TYPE_MAXIMUM.key
    )
    encoding = apply_decoding_options(encoding, options)
    return LabelDecoder(encoding, categories if len(categories or ()) == 1 else OBJECTS, None)


def _build_preset_decoder(options: ReadOptions) -> LabelDecoder:
    preset, like = options.preset, options.like
    assert preset is not None and preset.encoding is not None
    encoding = replace(preset.encoding, preset=options.encoding)
    if options.semantic is not None:
        marks_instances = not preset.class_and_instance
        encoding = replace(
            encoding, kind="packed", divisor=DIVISOR, marks_instances=marks_instances
        )
    elif encoding.kind == "instances":
        if options.category_map is not None or len(options.categories or ()) > 1:
            raise InputError(
                f'Without semantic=, the files of encoding="{options.encoding}" hold objects of '
                "one class. To read their classes, pass the class maps as semantic=.",
                options=["encoding", "semantic"],
            )
        return LabelDecoder(
            apply_decoding_options(encoding, options), options.categories or OBJECTS, None
        )
    if encoding.fuse_stuff is None:
        encoding = encoding.with_assumptions(FUSING.key)
    preset_categories = as_categories(preset.categories) if preset.categories else None
    categories = options.resolve_categories(preset_categories)
    encoding = drop_resolved_assumptions(encoding, options)
    numbering = str(options.category_map) if preset.merged else ""
    category_map = (
        None if numbering in NUMBERINGS else resolve_category_map(options.category_map, categories)
    )
    if options.categories is not None and preset_categories is not None and not preset.merged:
        category_ids = options.categories.ids.tolist()
        if options.pairs_categories and options.category_map == "id":
            category_map = tuple(zip(category_ids, category_ids, strict=True))
        elif options.category_map is None and (
            voided_ids := sorted({*category_ids} & {*preset.ignored})
        ):
            raise InputError(
                f"categories= lists {format_truncated_list(voided_ids)}, which "
                f'encoding="{options.encoding}" reads as void. If the labels hold your own class '
                'ids, pass category_map="id". If they hold the dataset\'s, omit categories=.',
                options=["encoding", "category_map"],
            )
    if category_map is None and preset_categories is not None:
        category_map = preset.category_map
    elif category_map is None and like is not None and like.encoding.preset == options.encoding:
        category_map = like.encoding.category_map
        encoding = replace(encoding, things=like.encoding.things)
    elif category_map is None:
        raise InputError(
            f'encoding="{options.encoding}" needs the classes of the dataset\'s version. Pass its '
            "config file as categories=.",
            options=["encoding"],
        )
    elif str(options.category_map) == TRAIN_IDS:
        category_map = (*category_map, (len(category_map), TO_VOID))
        encoding = replace(encoding, things=None)
    elif preset_categories is not None:
        encoding = replace(encoding, things=None, others_are_void=True)
    encoding = replace(encoding, category_map=category_map)
    if numbering == "mapped":
        encoding = encoding.as_mapped()
    elif like is not None:
        encoding = encoding.as_predicted()
    return LabelDecoder(apply_decoding_options(encoding, options), categories, None)
