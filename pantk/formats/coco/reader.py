"""Reading COCO panoptic files, and detection-style files whose masks are the segments."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from pantk.core.categories import Categories, as_categories
from pantk.core.encodings import Encoding
from pantk.core.keys import find_images, parse_integers, take_with_default, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable
from pantk.errors import (
    InputError,
    UnreadableError,
    emit_data_warning,
    format_truncated_list,
    validate_choice,
)
from pantk.formats.label_decoders import build_mask_decoder, build_table_decoder
from pantk.formats.options import VALUE_OPTIONS, ReadOptions
from pantk.formats.png.file import PngSource
from pantk.measure.identities import RENUMBERED, REWRITTEN
from pantk.transforms.painting import ORDERS, MergeRule, PaintedSource
from pantk.validation.assumptions import CROWD_FLAGS, MASK_ORDER

from .document import get_coco_input, load_document
from .masks import get_declared_images, get_declared_shapes, read_masks
from .records import Document, SegmentRecord
from .videos import find_vipseg_directory, read_video_coords

OPTIONS = VALUE_OPTIONS | {"crowds", "fuse_stuff", "folder", "overlap", "alpha"}


def is_self_describing(source: Any, options: ReadOptions) -> bool:
    return True


def write(maps: LabelMaps, target: Any, *, storage_options: Any = None, **settings: Any) -> None:
    from .writer import write_coco  # imported lazily, since reading does not need its imports

    write_coco(maps, target, **settings)


def read(source: Any, options: ReadOptions) -> LabelMaps:
    if options.overlap is not None:
        validate_choice("overlap", options.overlap, ORDERS)
    source = get_coco_input(source) or source
    document, unset = load_document(source), msgspec.UNSET
    has_segments_info = [
        annotation.segments_info is not unset for annotation in document.annotations
    ]
    if not any(has_segments_info):
        maps = _read_mask_maps(document, options)
    elif all(has_segments_info):
        maps = _read_png_maps(
            document, options, _resolve_png_directory(source, options.folder, document)
        )
    else:
        image_id = document.annotations[has_segments_info.index(False)].image_id
        raise InputError(f"Image {image_id}: its annotation has no segments_info.")
    if isinstance(source, str | os.PathLike):
        maps = replace(maps, paths=(os.path.abspath(source),))
    if coords := read_video_coords(document, maps.image_ids):
        maps = replace(maps, coords=maps.coords | coords)
    return _apply_extras(maps, document)


def read_categories(document: Document) -> Categories | None:
    if any("id" not in category for category in document.categories or ()):
        raise InputError("Every entry of the file's categories needs an id.")
    return as_categories(document.categories) if document.categories else None


def build_segment_table(segment_lists: Sequence[Sequence[SegmentRecord]]) -> SegmentTable:
    segments = list(chain.from_iterable(segment_lists))
    ids = parse_integers([segment.id for segment in segments], "segment id")
    if (ids < 0).any():
        raise InputError(
            f"Segment ids cannot be negative: {format_truncated_list(np.unique(ids[ids < 0]))}."
        )
    areas = np.fromiter([segment.area for segment in segments], float)
    return SegmentTable(
        image=np.repeat(np.arange(len(segment_lists)), list(map(len, segment_lists))),
        id=ids,
        category=parse_integers([segment.category_id for segment in segments], "category id"),
        iscrowd=np.fromiter([segment.iscrowd for segment in segments], bool),
        stated_area=np.where((areas >= 0) & (areas < 2**62), np.rint(areas), -1).astype(np.int64),
        score=np.fromiter([segment.score for segment in segments], float),
    )


def _resolve_png_directory(source: Any, directory: Any, document: Document) -> str:
    if directory is None:
        if not isinstance(source, str | os.PathLike):
            raise InputError(
                "folder= is required for in-memory panoptic annotations: pass the directory of "
                "their PNGs.",
                options=["folder"],
            )
        directory = os.path.splitext(source)[0]
        if not os.path.isdir(directory):
            directory = find_vipseg_directory(source, document) or directory
    if not os.path.isdir(directory):
        raise UnreadableError(
            f"The PNG directory {directory} does not exist. Pass folder= (--gt-folder, "
            "--pred-folder)."
        )
    return os.path.join(os.path.abspath(directory), "")


def _read_png_maps(document: Document, options: ReadOptions, directory: str) -> LabelMaps:
    annotations = document.annotations
    image_ids = to_image_ids([annotation.image_id for annotation in annotations])
    file_names = [annotation.file_name or "" for annotation in annotations]
    if not all(file_names):
        raise InputError(
            f"Image {image_ids[file_names.index('')]}: its annotation has no file_name."
        )
    paths = [
        name if name[0] == "/" or name[1:2] == ":" else directory + name for name in file_names
    ]
    shapes, coords = (
        np.zeros((len(image_ids), 2), np.int64),
        {"file_name": np.array(file_names, object)},
    )
    if document.images:
        image_indices = find_images(get_declared_images(document), image_ids)
        shapes = np.stack(
            [
                take_with_default(column, image_indices, 0)
                for column in get_declared_shapes(document).T
            ],
            axis=1,
        )
        photo_names = np.array([image.file_name for image in document.images], object)[
            image_indices
        ]
        if (
            (image_indices >= 0).all()
            and all(photo_names)
            and (photo_names != coords["file_name"]).any()
        ):
            coords["photo_name"] = photo_names
    table = build_segment_table([annotation.segments_info or () for annotation in annotations])
    source = PngSource(np.array(paths, object), shapes, options.alpha == "ignore")
    decoder = build_table_decoder(
        table, options, read_categories(document), _get_declared_encoding(document)
    )
    return LabelMaps.from_decoder(
        source, image_ids, decoder, coords=coords, png_directory=directory, originals=source
    )


def _read_mask_maps(document: Document, options: ReadOptions) -> LabelMaps:
    masks, image_ids, coords = read_masks(document, options.like)
    is_unscored_truth = options.like is None and np.isnan(masks.table.score).all()
    if options.overlap == "score" and "overlap" in options.shared_names and is_unscored_truth:
        options = replace(options, overlap=None)
    rule = MergeRule(order=options.overlap or "last")
    assumed = (CROWD_FLAGS.key,) if options.overlap else (CROWD_FLAGS.key, MASK_ORDER.key)
    categories, encoding = read_categories(document), _get_declared_encoding(document)
    decoder = build_mask_decoder(masks.table, options, categories, encoding, assumed)
    assert decoder.segments is not None
    masks = replace(masks, table=replace(masks.table, iscrowd=decoder.segments.iscrowd))
    source = PaintedSource(masks, rule, crowds_last=not options.reference)
    source.require_scores()
    if not options.overlap and (image_index := source.find_scored_overlap()) is not None:
        problem = (
            f"Masks with different scores overlap, for example in image {image_ids[image_index]}. "
        )
        advice = 'Pass overlap="score" (--overlap), or combine detector output with pantk.merge.'
        if not options.reference:
            raise InputError(problem + "The PQ depends on which mask gets the pixels. " + advice)
        emit_data_warning(
            problem + "The mask listed last gets the pixels, even if it has the lowest score. "
            'Open them with pantk.open_coco(..., overlap="score"), or use pantk.merge.'
        )
    if document.images or "file_name" not in coords:
        _validate_image_ids_intersect(masks.table.image, image_ids, options)
    return LabelMaps.from_decoder(
        source, image_ids, decoder, coords=coords, merge_rule={"order": rule.order}
    )


def _validate_image_ids_intersect(
    mask_image_indices: np.ndarray, image_ids: np.ndarray, options: ReadOptions
) -> None:
    """Raise if no mask belongs to an image of `options.like`, since the score would be 0."""
    if (
        options.like is None
        or not len(mask_image_indices)
        or options.explicit_pairing & {"pair_by"}
        or options.reference
    ):
        return
    pred_ids = image_ids[np.unique(mask_image_indices)]
    if (
        len(pred_ids) + len(options.like) == len(image_ids)
        and (find_images(options.like.image_ids, pred_ids) < 0).all()
    ):
        raise InputError(
            "None of these results is for an image of the truth: their image ids are "
            f"{format_truncated_list(pred_ids)}, and the truth has "
            f"{format_truncated_list(options.like.image_ids)}. Set each image_id to an image id of "
            "the truth."
        )


def _get_declared_encoding(document: Document) -> Encoding | None:
    """Return the encoding that pantk's writer recorded, with defaults for omitted fields."""
    if (extras := document.pantk) is None:
        return None
    void = None if extras.void is None else (extras.void,)
    background = () if extras.background is None else (extras.background,)
    assumed = tuple(extras.assumed)
    return Encoding(
        void=void, background=background, fuse_stuff=extras.fuse_stuff, assumptions=assumed
    )


def _apply_extras(maps: LabelMaps, document: Document) -> LabelMaps:
    extras = document.pantk
    if extras is None:
        return maps
    if extras.renumbered:
        maps = replace(maps, attrs={RENUMBERED: REWRITTEN})
    if extras.merge_rule and len(extras.contested_pixels or ()) == len(document.images or ()):
        image_indices = find_images(get_declared_images(document), maps.image_ids)
        contested_counts = take_with_default(
            parse_integers(extras.contested_pixels or (), "pixel count"), image_indices, 0
        )
        coords = maps.coords | {"contested_pixels": contested_counts}
        maps = replace(maps, merge_rule=extras.merge_rule, coords=coords)
    return maps
