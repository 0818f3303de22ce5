"""COCO masks (compressed RLE, uncompressed RLE and polygons), stored as text until painting."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace as replace_struct

from pantk.core.keys import find_duplicate_ids, find_images, parse_integers, sum_by, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.names import derive_image_names
from pantk.core.segments import SegmentTable
from pantk.errors import InputError, format_shape, format_truncated_list
from pantk.formats.options import MAX_PIXELS, validate_pixel_count
from pantk.kernels.masks import decode_rle
from pantk.pairing.images import get_image_names
from pantk.transforms.painting import Masks, build_numbered_table

from .records import Annotation, Document, Rle, Size

COMPRESSED_RLE, UNCOMPRESSED_RLE, POLYGONS, RLE_LIST = range(4)
MAX_OUTLINE_PIXELS = 10**7
"""pycocotools allocates about 80 bytes for each pixel of a polygon's outline."""


@dataclass
class CocoMasks(Masks):
    shapes: np.ndarray
    table: SegmentTable
    texts: np.ndarray
    """One string per mask, as the JSON decoder created it. Joining them would copy the file."""
    formats: np.ndarray
    """Each mask's format. COMPRESSED_RLE is COCO's RLE string, and the others are JSON."""
    annotation_indices: np.ndarray
    """Each mask's index in the file's annotations, for error messages."""

    def select(self, image_indices: np.ndarray) -> CocoMasks:
        mask_indices: Any = self.table.find_image_rows(image_indices)[0]
        # A slice is a view, so it does not update the strings' reference counts.
        if len(mask_indices) and (np.diff(mask_indices) == 1).all():
            mask_indices = slice(mask_indices[0], mask_indices[-1] + 1)
        columns = (self.texts, self.formats, self.annotation_indices)
        return CocoMasks(
            self.shapes[image_indices],
            self.table.select_images(image_indices),
            *(column[mask_indices] for column in columns),
        )

    @cached_property
    def _all_compressed(self) -> bool:
        return not self.formats.any()

    def encode_rle(self, image_index: int) -> bytes:
        mask_slice = self.get_row_slice(image_index)
        texts = self.texts[mask_slice].tolist()
        for index in () if self._all_compressed else np.flatnonzero(self.formats[mask_slice]):
            height, width = self.shapes[image_index].tolist()
            annotation_index = self.annotation_indices[mask_slice][index]
            mask_format = self.formats[mask_slice][index]
            compressed = _compress_mask(texts[index], mask_format, height, width, annotation_index)
            texts[index] = compressed.decode()
        # A newline terminates each mask. Valid RLE has neither newlines nor multibyte characters.
        return "\n".join([*texts, ""]).encode("utf-8", "surrogatepass")

    def get_spans(self, image_index: int) -> tuple[np.ndarray, np.ndarray]:
        height, width = self.shapes[image_index].tolist()
        mask_slice = self.get_row_slice(image_index)
        texts = self.texts[mask_slice]
        edges, bounds, invalid_index = decode_rle(
            self.encode_rle(image_index), len(texts), height * width
        )
        if invalid_index >= 0:
            invalid_index = next(
                (index for index, text in enumerate(texts) if "\n" in text), invalid_index
            )
            raise _make_rle_error(self.annotation_indices[mask_slice][invalid_index], height, width)
        return edges, bounds


def _make_rle_error(annotation_index: int, height: int, width: int) -> InputError:
    return InputError(
        f"The RLE of annotations[{annotation_index}] is malformed, or its runs do not add up to "
        f"{height} × {width} pixels."
    )


def _compress_mask(text: str, mask_format: int, height: int, width: int, index: int) -> bytes:
    """Validate the mask `text` of annotations[`index`], and compress it with pycocotools."""
    from pycocotools import mask as coco_mask

    decoded = msgspec.json.decode(text)
    if mask_format == RLE_LIST:
        parts = [_validate_rle_part(part, height, width, index) for part in decoded]
        rles = [{"size": [height, width], "counts": part} for part in parts]
        return coco_mask.merge(rles)["counts"]
    if mask_format == UNCOMPRESSED_RLE:
        is_integral = all(
            isinstance(count, int | float) and count >= 0 and count % 1 == 0 for count in decoded
        )
        if not is_integral or sum(decoded) != height * width:
            raise _make_rle_error(index, height, width)
        rle = {"size": [height, width], "counts": list(map(int, decoded))}
        return coco_mask.frPyObjects(rle, height, width)["counts"]
    coords = np.array(list(chain.from_iterable(decoded)), float)
    if not np.abs(coords).max() <= min(10 * max(height, width) + 1000, MAX_OUTLINE_PIXELS):
        raise InputError(
            f"A polygon of annotations[{index}] has a coordinate that is not finite, or is far "
            f"outside its {height} × {width} image."
        )
    if np.abs(coords[2:] - coords[:-2]).sum() > MAX_OUTLINE_PIXELS:
        raise InputError(
            f"The outline of annotations[{index}] is over the limit of "
            f"{MAX_OUTLINE_PIXELS:,} pixels."
        )
    return coco_mask.merge(coco_mask.frPyObjects(decoded, height, width))["counts"]


def _validate_rle_part(rle: dict[str, Any], height: int, width: int, index: int) -> bytes:
    """Validate and compress one of a mask's RLEs. pycocotools would over-read a short one."""
    counts = rle["counts"]
    if rle["size"] != [height, width] or not isinstance(counts, str | list):
        raise _make_rle_error(index, height, width)
    if isinstance(counts, list):
        return _compress_mask(
            msgspec.json.encode(counts).decode(), UNCOMPRESSED_RLE, height, width, index
        )
    text = counts.encode("utf-8", "surrogatepass")
    if not text or decode_rle(text + b"\n", 1, height * width)[2] >= 0:
        raise _make_rle_error(index, height, width)
    return text


def get_declared_images(document: Document) -> np.ndarray:
    return to_image_ids([image.id for image in document.images or ()])


def get_declared_shapes(document: Document) -> np.ndarray:
    lengths = chain.from_iterable(
        (image.height or 0, image.width or 0) for image in document.images or ()
    )
    shapes = parse_integers(list(lengths), "height or width").reshape(-1, 2)
    shapes[(shapes <= 0).any(axis=1)] = 0
    for index in np.flatnonzero(shapes.prod(axis=1, dtype=float) > MAX_PIXELS)[:1]:
        validate_pixel_count(shapes[index], f"Image {get_declared_images(document)[index]}")
    return shapes


def _resolve_named_images(
    document: Document, like: LabelMaps | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict] | None:
    """As `_resolve_images`, for results whose `file_name` may contradict their `image_id`.

    The truth's images that have no results are added, both by id and by name, so that either
    pairing finds every image.
    """
    annotations = document.annotations
    if not annotations or not all(annotation.file_name for annotation in annotations):
        return None
    name_by_id = {annotation.image_id: annotation.file_name for annotation in annotations}
    if len(set(name_by_id.values())) < len(name_by_id):  # the names do not identify images
        return None
    ids, names = list(name_by_id), list(name_by_id.values())
    shapes = np.zeros((len(ids), 2), np.int64)
    if like is not None:
        truth_names = get_image_names(like)
        for annotation in annotations:
            if annotation.file_name != name_by_id[annotation.image_id]:
                raise InputError(
                    f"The results of image {annotation.image_id} have several file names: "
                    f"{annotation.file_name} and {name_by_id[annotation.image_id]}."
                )
        by_id = find_images(like.image_ids, to_image_ids(ids))
        by_name = find_images(truth_names, np.array(derive_image_names(names), object))
        if ((by_name < 0) | (by_name == by_id)).all():
            return None
        truth_shapes = like.source.with_exact_shapes().shapes
        shapes[by_name >= 0] = truth_shapes[by_name[by_name >= 0]]
        other_ids = np.delete(like.image_ids, by_id[by_id >= 0]).tolist()
        for id_, name in zip_longest(other_ids, np.delete(truth_names, by_name[by_name >= 0])):
            ids.append(f"{name} (file)" if id_ is None else id_)
            names.append(f"{id_} (id)" if name is None else f"{name}.png")
    image_ids = to_image_ids(ids)
    image_indices = find_images(image_ids, to_image_ids([item.image_id for item in annotations]))
    shapes = np.pad(shapes, ((0, len(ids) - len(shapes)), (0, 0)))
    return image_ids, shapes, image_indices, {"file_name": np.array(names, object)}


def _resolve_images(
    document: Document, like: LabelMaps | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict]:
    """Return the image ids, their shapes (0 if unknown), each mask's image index, and coords."""
    image_ids, shapes = get_declared_images(document), get_declared_shapes(document)
    coords: dict[str, np.ndarray] = {}
    if like is not None and len(like.dims) != 2:
        raise InputError(f"COCO masks are 2D, but like= has the dimensions {like.dims}.")
    if not document.images and (named_images := _resolve_named_images(document, like)):
        return named_images
    if like is not None and not document.images:
        image_ids, shapes = like.image_ids, np.zeros((len(like), 2), np.int64)
    if len(duplicates := find_duplicate_ids(image_ids)):
        raise InputError(
            f"The file's images list image {format_truncated_list(duplicates)} more than once."
        )
    referenced_ids = to_image_ids([annotation.image_id for annotation in document.annotations])
    image_indices = find_images(image_ids, referenced_ids)
    if (image_indices < 0).any():
        unlisted_ids = list(dict.fromkeys(referenced_ids[image_indices < 0].tolist()))
        image_ids = to_image_ids(image_ids.tolist() + unlisted_ids)
        shapes = np.concatenate([shapes, np.zeros((len(unlisted_ids), 2), np.int64)])
        image_indices = find_images(image_ids, referenced_ids)
    elif document.images and all(image.file_name for image in document.images):
        names = np.array([image.file_name for image in document.images], object)
        coords |= {"file_name": names, "photo_name": names}
    if like is not None:
        truth_indices = find_images(like.image_ids, image_ids)
        unsized = np.flatnonzero((truth_indices >= 0) & (shapes[:, 0] == 0))
        shapes[unsized] = like.source.select(truth_indices[unsized]).with_exact_shapes().shapes
    return image_ids, shapes, image_indices, coords


def _serialize_mask(annotation: Annotation, index: int) -> tuple[str, int, int]:
    """Return the mask's text, its format, and its number of empty shapes."""
    segmentation: Any = annotation.segmentation
    if isinstance(segmentation, Rle):
        counts = segmentation.counts
        if isinstance(counts, list):
            return msgspec.json.encode(counts).decode(), UNCOMPRESSED_RLE, 0
        if not isinstance(counts, str | bytes):
            raise _make_rle_error(index, segmentation.size.height, segmentation.size.width)
        text = counts if isinstance(counts, str) else counts.decode("latin-1")
        return text, COMPRESSED_RLE, not counts
    if segmentation and all(isinstance(part, Rle) for part in segmentation):
        parts = [
            replace_struct(part, counts=part.counts.decode("latin-1"))
            if isinstance(part.counts, bytes)
            else part
            for part in segmentation
        ]
        return msgspec.json.encode(parts).decode(), RLE_LIST, 0
    is_nested = [isinstance(polygon, list) for polygon in segmentation or ()]
    if (any(is_nested) and not all(is_nested)) or any(
        isinstance(part, Rle) for part in segmentation or ()
    ):
        raise InputError(f"The segmentation of annotations[{index}] is not a list of polygons.")
    polygons = segmentation if any(is_nested) else [segmentation or []]
    valid_polygons = [polygon for polygon in polygons if len(polygon) >= 6]
    text = msgspec.json.encode(valid_polygons).decode() if valid_polygons else ""
    return text, POLYGONS if valid_polygons else COMPRESSED_RLE, len(polygons) - len(valid_polygons)


def read_masks(
    document: Document, like: LabelMaps | None
) -> tuple[CocoMasks, np.ndarray, dict[str, np.ndarray]]:
    """Return the masks sorted by image, the image ids, and the per-image coordinates."""
    image_ids, shapes, image_indices, coords = _resolve_images(document, like)
    annotations, order = document.annotations, np.argsort(image_indices, kind="stable")
    try:
        categories = parse_integers(
            [annotation.category_id for annotation in annotations], "category id"
        )
    except TypeError:
        index = [annotation.category_id for annotation in annotations].index(None)
        is_panoptic = annotations[index].segments_info is not msgspec.UNSET
        hint = " This is a panoptic file, but masks are required." if is_panoptic else ""
        raise InputError(f"annotations[{index}] has no category_id.{hint}") from None
    texts, formats, empty_counts, sizes = _serialize_masks(annotations)
    if empty_counts.any():
        coords["empty_shapes"] = sum_by(image_indices, empty_counts, len(image_ids))
    _resolve_shapes(shapes, sizes.take(order, axis=0), image_indices[order], image_ids, order)

    iscrowd = np.fromiter([annotation.iscrowd for annotation in annotations], bool)
    scores = np.fromiter([annotation.score for annotation in annotations], float)
    columns = {"iscrowd": iscrowd[order], "score": scores[order]}
    table = build_numbered_table(image_indices[order], categories[order], **columns)
    masks = CocoMasks(shapes, table, texts[order], formats[order], order)
    return masks, image_ids, coords


def _serialize_masks(annotations: list[Annotation]) -> tuple[np.ndarray, ...]:
    """Return each mask's text, format, number of empty shapes, and declared size (or -1)."""
    masks: list[Any] = [annotation.segmentation for annotation in annotations]
    mask_types = set(map(type, masks))
    if masks and Rle not in mask_types and not any(masks):
        raise InputError(
            "The annotations have neither segments_info nor a segmentation. If they are only "
            "boxes, export masks or polygons instead: PQ compares pixels."
        )
    if mask_types != {Rle}:
        unsized_rle = Rle(Size(-1, -1), None)
        first_parts = (mask[0] if isinstance(mask, list) and mask else mask for mask in masks)
        masks = [
            mask
            if isinstance(mask, Rle)
            else Rle(first_part.size, None)
            if isinstance(first_part, Rle)
            else unsized_rle
            for mask, first_part in zip(masks, first_parts, strict=True)
        ]
    size_columns = [mask.size.height for mask in masks], [mask.size.width for mask in masks]
    sizes = np.stack([parse_integers(column, "mask size") for column in size_columns], axis=1)
    counts = [mask.counts for mask in masks]
    texts = np.fromiter(counts, object)
    all_compressed = set(map(type, counts)) == {str} and all(counts)
    formats, empty_counts = np.zeros(len(masks), np.int8), np.zeros(len(masks), np.int64)
    for index in () if all_compressed else range(len(masks)):
        texts[index], formats[index], empty_counts[index] = _serialize_mask(
            annotations[index], index
        )
    return texts, formats, empty_counts, sizes


def _resolve_shapes(
    shapes: np.ndarray,
    sizes: np.ndarray,
    image_indices: np.ndarray,
    image_ids: np.ndarray,
    annotation_indices: np.ndarray,
) -> None:
    """Fill the zero rows of `shapes` from the RLE `sizes`, and raise if any size mismatches."""
    if np.array_equal(sizes, shapes.take(image_indices, axis=0)) and sizes.all():
        return
    sized_masks = np.flatnonzero((sizes != -1).any(axis=1))
    for index in sized_masks[sizes[sized_masks].prod(axis=1, dtype=float) > MAX_PIXELS][:1]:
        validate_pixel_count(sizes[index], f"annotations[{annotation_indices[index]}]")
    defining_masks = sized_masks[shapes[image_indices[sized_masks], 0] == 0][::-1]
    shapes[image_indices[defining_masks]] = np.maximum(sizes[defining_masks], 1)
    mismatched = sized_masks[(sizes[sized_masks] != shapes[image_indices[sized_masks]]).any(axis=1)]
    if len(mismatched):
        index = mismatched[0]
        size, shape = sizes[index], shapes[image_indices[index]]
        raise InputError(
            f"Image {image_ids[image_indices[index]]}: the mask of "
            f"annotations[{annotation_indices[index]}] is "
            f"{format_shape(size)} but the image is {format_shape(shape)}"
            f"{', its transpose' if (size == shape[::-1]).all() else ''}. Masks of another size "
            f"than their image: {len(mismatched):,}."
        )
    if len(unsized_images := np.unique(image_indices[shapes[image_indices, 0] == 0])):
        raise InputError(
            f"The size of image {format_truncated_list(image_ids[unsized_images])} is not stated. "
            "Set its height and width, or pass like=truth."
        )
