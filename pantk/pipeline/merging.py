"""One panoptic prediction from a detector's instances and a semantic prediction."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.core.categories import OBJECTS, STUFF, Categories
from pantk.core.encodings import Encoding
from pantk.core.findings import create_finding, raise_for_errors
from pantk.core.keys import find_images, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.segments import is_below
from pantk.errors import InputError, format_shape, format_truncated_list
from pantk.formats.coco.document import get_coco_input, load_document
from pantk.formats.coco.masks import read_masks
from pantk.formats.coco.reader import read_categories
from pantk.formats.coco.records import Document, Image
from pantk.formats.label_decoders import build_table_decoder
from pantk.formats.mask_stacks import ArrayMasks, is_sam_output
from pantk.formats.options import ReadOptions
from pantk.formats.registry import ARRAYS, detect_format, is_path, is_xarray, read_labels
from pantk.pairing.images import find_alternative_order
from pantk.transforms.mask_groups import ClassMasks, ConcatenatedMasks, MaskGroups
from pantk.transforms.painting import Masks, MergeRule, PaintedSource
from pantk.validation.assumptions import FUSING
from pantk.validation.labels import check_unknown_categories


def merge_maps(
    instances: Any,
    semantic: Any,
    rule: MergeRule,
    options: ReadOptions,
    image_ids: Any = None,
    semantic_map: Any = None,
) -> LabelMaps:
    masks, ids, options = _read_instances(instances, options, image_ids)
    masks, categories = _map_categories(masks, ids, options), options.resolve_categories()
    stuff: Masks | None = None
    if (
        categories is not None
        and (is_stuff := categories.get_kinds(masks.table.category) == STUFF).any()
    ):
        scores = masks.table.score
        priority = np.nan_to_num(scores) if rule.order == "score" else np.zeros(len(scores))
        is_retained = is_stuff & ~(is_below(scores, rule.min_score) & bool(rule.min_score))
        stuff = MaskGroups.from_stuff(masks, is_retained, priority)
        masks = MaskGroups(masks, np.where(is_stuff, -1, np.arange(len(is_stuff))))
    source = PaintedSource(masks, rule)
    source.require_scores()
    like = options.like
    input_paths = [os.path.abspath(path) for path in (instances, semantic) if is_path(path)]
    name_coords = (
        {} if like is None else {k: v for k, v in like.coords.items() if k.endswith("_name")}
    )
    truth_indices = np.full(len(ids), -1) if like is None else find_images(like.image_ids, ids)
    maps = LabelMaps(
        source,
        ids,
        Encoding(),
        segments=masks.table,
        categories=categories,
        coords={
            name: values[truth_indices]
            for name, values in name_coords.items()
            if (truth_indices >= 0).all()
        },
        lists_candidates=True,
        merge_rule=rule.to_json(),
        paths=(*(like.paths if like else ()), *input_paths),
    )
    if semantic is not None:
        if categories is None or not (categories.isthing == STUFF).any():
            raise InputError(
                "Merging needs to know which classes are stuff: pass like= or categories=."
            )
        shares_category_map = semantic_map is None and not is_xarray(semantic, "Dataset")
        category_map = options.category_map if shares_category_map else semantic_map
        semantic_stuff = _read_stuff(
            semantic, maps, replace(options, categories=categories, category_map=category_map)
        )
        stuff = (
            _fuse_stuff(ConcatenatedMasks(stuff, semantic_stuff), categories)
            if stuff
            else semantic_stuff
        )
    if stuff is None:
        return maps
    return replace(
        maps,
        source=PaintedSource(masks, rule, stuff),
        segments=ConcatenatedMasks(masks, stuff).table,
        encoding=Encoding(assumptions=(FUSING.key,)),
    )


def _fuse_stuff(masks: Masks, categories: Categories) -> Masks:
    is_stuff = categories.get_kinds(masks.table.category) == STUFF
    return MaskGroups.from_stuff(masks, is_stuff, np.zeros(len(is_stuff)))


def _read_instances(
    source: Any, options: ReadOptions, image_ids: Any
) -> tuple[Masks, np.ndarray, ReadOptions]:
    if is_xarray(source, "Dataset"):
        raise InputError(
            "instances is a Dataset, whose masks are already painted, so their overlaps are lost. "
            "Pass the detector's results instead: a path, a list or arrays."
        )
    if (results := get_coco_input(source)) is not None:
        if image_ids is not None:
            raise InputError("image_ids= does not apply to COCO results, which have image ids.")
        document = load_document(results)
        masks, ids, _ = read_masks(document, options.like)
        return (
            masks,
            ids,
            replace(options, categories=options.resolve_categories(read_categories(document))),
        )
    if is_path(source) or not isinstance(source, Iterable):
        raise InputError(f"instances must be COCO results or dicts of masks, got {source!r}.")
    if isinstance(source, Mapping) and "masks" not in source:
        if image_ids is not None:
            raise InputError("image_ids= does not apply to a dict, whose keys are the image ids.")
        image_ids, outputs = list(source), list(source.values())
    else:
        outputs = [source] if isinstance(source, Mapping) or is_sam_output(source) else list(source)
    if options.resolve_categories() is None and not any(
        isinstance(item, Mapping) and "labels" in item for item in outputs
    ):
        options = replace(options, categories=OBJECTS)
    arrays = ArrayMasks.from_outputs(outputs, options.resolve_categories())
    like = options.like
    if (
        image_ids is None
        and like is not None
        and (alternative_order := find_alternative_order(like)) is not None
    ):
        raise InputError(
            f"The truth's images are in the order {format_truncated_list(like.image_ids)}, but the "
            f"instances may be in the order {format_truncated_list(alternative_order)}. Pass "
            "image_ids= in their order."
        )
    if image_ids is None:
        image_ids = np.arange(len(arrays.shapes)) if like is None else like.image_ids
    ids = to_image_ids(image_ids)
    if len(ids) != len(arrays.shapes):
        raise InputError(
            f"instances has {len(arrays.shapes):,} images, but there are {len(ids):,} image ids. "
            "Pass one id for each image in image_ids=."
        )
    if like is not None and len(like.dims) == 2:
        truth_indices = find_images(like.image_ids, ids)
        unsized = np.flatnonzero((truth_indices >= 0) & ~arrays.shapes.any(axis=1))
        arrays.shapes[unsized] = (
            like.source.select(truth_indices[unsized]).with_exact_shapes().shapes
        )
    return arrays, ids, options


def _map_categories(masks: Any, ids: np.ndarray, options: ReadOptions) -> Masks:
    """Return `masks` with their classes mapped to category ids."""
    table = build_table_decoder(masks.table, options).segments
    assert table is not None
    raise_for_errors(check_unknown_categories(ids, table, options.resolve_categories()))
    return replace(masks, table=replace(table, iscrowd=np.zeros(len(table), bool)))


def _read_stuff(source: Any, merged: LabelMaps, options: ReadOptions) -> Masks:
    ids, shapes = merged.image_ids, merged.source.shapes
    if (results := get_coco_input(source)) is not None:
        images = [
            Image(id_, *shape) for id_, shape in zip(ids.tolist(), shapes.tolist(), strict=True)
        ]
        masks, semantic_ids, _ = read_masks(
            Document(load_document(results).annotations, images), None
        )
        if len(semantic_ids) > len(ids):
            raise InputError(
                f"semantic has image {format_truncated_list(semantic_ids[len(ids) :])}, but "
                "instances does not. Pass like=truth to include images with no instances."
            )
        return _fuse_stuff(_map_categories(masks, ids, options), options.categories)

    options = replace(options, like=merged)
    if detect_format(source) is ARRAYS and not (
        isinstance(source, Mapping) or is_xarray(source, "DataArray")
    ):
        options = replace(options, image_ids=ids)  # in the order of the instances
    if not is_xarray(source, "Dataset"):
        options = replace(options, encoding="semantic")
    maps = read_labels(source, options)
    if maps.segments is not None or maps.encoding.kind == "instances" or len(maps.dims) != 2:
        raise InputError(
            'semantic must be 2-D class maps: open them with encoding="semantic".',
            options=["encoding"],
        )
    image_indices = (
        np.zeros(1, int) if maps.is_single and len(ids) == 1 else find_images(maps.image_ids, ids)
    )
    if (image_indices < 0).any():
        raise InputError(
            f"semantic has no class map for image {format_truncated_list(ids[image_indices < 0])}."
        )
    maps = maps.select(image_indices)
    is_unsized = ~shapes.any(axis=1)  # an image with no masks
    shapes[is_unsized] = maps.source.shapes[is_unsized]
    raise_for_errors(
        [
            create_finding(
                "unequal_sizes",
                None,
                ids[[index]],
                cause=f"Its masks are {format_shape(shapes[index])} but its class map is "
                f"{format_shape(maps.source.shapes[index])}.",
            )
            for index in np.flatnonzero((maps.source.shapes != shapes).any(axis=1))
        ]
    )
    return ClassMasks.from_maps(maps, options.categories)
