"""Writing label maps as COCO panoptic JSON + PNG, or as detection-style RLE masks."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pantk.core.categories import as_categories
from pantk.core.encodings import BACKGROUND
from pantk.core.findings import raise_for_errors
from pantk.core.keys import factorize_pairs, find_pairs
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.names import get_image_stem
from pantk.core.runs import VOID, Runs
from pantk.core.sequences import has_sequences
from pantk.core.source import TileReader
from pantk.core.tables import MeasuredSegments
from pantk.engine.reduce import Execution, reduce_batches
from pantk.engine.tiles import Batch, plan_batches
from pantk.errors import InputError, validate_choice
from pantk.formats.options import validate_pixel_count
from pantk.formats.png.chunks import encode_png
from pantk.formats.safe_write import (
    is_occupied,
    to_local_path,
    validate_not_input,
    validate_replaceable,
    write_atomically,
)
from pantk.kernels.writing import compute_bounding_boxes, encode_rles
from pantk.measure.counting import PixelCounts, combine_counts, count_pixels
from pantk.measure.identities import PERSISTENT, compute_id_states
from pantk.measure.inventory import (
    count_and_observe,
    validate_assumptions_before_writing,
    validate_writable,
    validate_written_segments,
)
from pantk.measure.splitting import split_sides
from pantk.measure.tabulate import count_contested_pixels
from pantk.validation.assumptions import list_assumptions
from pantk.validation.labels import check_conflicting_ids

from .document import EXTRAS_FORMAT, load_document
from .videos import build_video_fields

RESERVED_ID = 2**24 - 1
"""The id of void or background, whichever is not written as 0."""
_IMAGES_PER_CHUNK = 32


class _EncodedImages(NamedTuple):
    """The output of encoding a batch of images."""

    shapes: np.ndarray
    segments: np.ndarray
    """One row per segment: its image index, original id, written id, and bounding box."""
    rles: list[str]
    """The RLE of each row of `segments`, if masks are written."""


def _concat_encoded(parts: Sequence[_EncodedImages]) -> _EncodedImages:
    return _EncodedImages(
        np.concatenate([np.empty((0, 2), np.int64), *(part.shapes for part in parts)]),
        np.concatenate([np.empty((0, 7), np.int64), *(part.segments for part in parts)]),
        list(chain.from_iterable(part.rles for part in parts)),
    )


@dataclass(frozen=True)
class _EncodeJob:
    batch: Batch
    decoder: LabelDecoder
    zero_label: int
    """The label that is written as 0: VOID or BACKGROUND."""
    paths: list[str] | None
    all_ids: np.ndarray | None
    """The sorted ids of all frames, if each id is to be written as its rank among them."""

    def __call__(self, reader: TileReader) -> tuple[PixelCounts, _EncodedImages]:
        encoded: list[_EncodedImages] = []
        counts = count_and_observe(
            self.batch, reader, lambda tile, runs: encoded.append(self._encode_image(tile, runs))
        )
        return counts, _concat_encoded(encoded)

    def _encode_image(self, tile: int, runs: Runs) -> _EncodedImages:
        height, width = runs.shape
        if not height * width:
            raise InputError(
                f"It has {height} × {width} pixels, and COCO cannot store an empty image."
            )
        runs = runs.to_row_major()
        values = self.decoder.decode_ids(tile, runs.values)
        codes, first_indices = factorize_pairs(values, values)
        ids = values[first_indices].tolist()
        ids_fit = 0 not in ids and max(ids) < RESERVED_ID
        rows, rles = np.empty((len(ids), 7), np.int64), []
        rows[:, 0], rows[:, 1] = self.batch.images[tile], ids
        new_ids: Sequence[int] = ids if ids_fit else range(1, len(ids) + 1)
        if self.all_ids is not None:
            new_ids = (self.all_ids.searchsorted(ids) + 1).tolist()
        rows[:, 2] = [
            (0 if id_ == self.zero_label else RESERVED_ID) if id_ < 0 else new_id
            for id_, new_id in zip(ids, new_ids, strict=True)
        ]
        rows[:, 3:] = compute_bounding_boxes(runs.starts, codes, len(ids), width)
        if self.paths is not None:
            if len(ids) >= RESERVED_ID:
                raise InputError(f"It has {len(ids):,} segments, more than a PNG can encode.")
            with open(self.paths[tile], "wb") as file:
                file.write(encode_png(runs._replace(values=rows[:, 2][codes])))
        else:
            column_runs = runs._replace(values=codes).to_column_major()
            rle_bytes = encode_rles(column_runs.starts, column_runs.values, len(ids))
            rles = rle_bytes.tobytes().decode().split()
        return _EncodedImages(np.array([runs.shape]), rows, rles)


def _combine_outputs(
    *parts: tuple[PixelCounts, _EncodedImages],
) -> tuple[PixelCounts, _EncodedImages]:
    counts, encoded = zip(*parts, strict=True)
    return combine_counts(None, *counts), _concat_encoded(encoded)


def _collect_ids_to_rank(maps: LabelMaps, execution: Execution) -> np.ndarray | None:
    """Return the sorted ids of all frames if tracks must be renumbered, else None.

    A track needs the same new id in every frame, so this reads all pixels once.
    """
    if not has_sequences(maps.coords) or maps.source.is_painted:
        return None
    columns = count_pixels([maps], execution).columns
    ids = np.unique(maps.get_decoder().decode_ids(columns["image"], columns["truth"]))
    ids = ids[ids >= 0]
    return ids if 0 < len(ids) < RESERVED_ID and (ids[0] == 0 or ids[-1] >= RESERVED_ID) else None


def _get_track_flags(
    maps: LabelMaps, segments: MeasuredSegments, encoded: _EncodedImages, is_ranked: bool
) -> dict[str, bool]:
    """Return the flags that a reader needs to interpret the written ids as track ids."""
    original_ids, written_ids = encoded.segments[:, 1], encoded.segments[:, 2]
    renumbered_per_frame = (
        not is_ranked and ((original_ids >= 0) & (original_ids != written_ids)).any()
    )
    # Fused stuff takes the id of its first listed segment.
    fuses_stuff = (
        has_sequences(maps.coords) and maps.segments is not None and maps.encoding.fuses_stuff
    )
    has_unstable_ids = (
        not maps.merge_rule and (compute_id_states(maps, segments) != PERSISTENT).any()
    )
    flags = {
        "renumbered": renumbered_per_frame or has_unstable_ids,
        "fuse_stuff": fuses_stuff,
    }
    return {name: True for name, is_set in flags.items() if is_set}


def _choose_file_names(maps: LabelMaps) -> list[str]:
    """Return sanitized, unique names from the file names, else the image ids, else the indices."""
    file_stems = [get_image_stem(str(name)) for name in maps.coords.get("file_name", ())]
    id_stems = [
        f"{id_:012d}" if isinstance(id_, int) else str(id_) for id_ in maps.image_ids.tolist()
    ]
    for stems in (file_stems, id_stems):
        names = [re.sub(r"[^\w.+-]|^\.", "_", stem)[:200] for stem in stems]
        if len({name.casefold() for name in names if name}) == len(maps):
            return [f"{name}.png" for name in names]
    return [f"{index:012d}.png" for index in range(len(maps))]


def _validate_overwrite(target: Path, png_directory: Path | None, overwrite: bool) -> Path | None:
    """Raise if the write would lose data. Return the PNG directory that it affects."""
    try:
        existing = load_document(target) if target.is_file() else None
    except InputError:
        existing = None
    is_pantk_output = existing is not None and existing.pantk is not None
    if (
        existing is not None
        and is_pantk_output
        and any(annotation.file_name for annotation in existing.annotations)
    ):
        png_directory = target.with_suffix("")
    if target.exists():
        is_empty_file = target.is_file() and not is_occupied(target)
        validate_replaceable(
            target, overwrite=overwrite, is_pantk_output=is_pantk_output or is_empty_file
        )
    if png_directory is not None and is_occupied(png_directory):
        referenced_names = (
            {annotation.file_name for annotation in existing.annotations}
            if existing and is_pantk_output
            else set()
        )
        children = list(png_directory.iterdir()) if png_directory.is_dir() else []
        unreferenced_names = [
            child.name
            for child in children
            if child.name not in referenced_names or not child.is_file()
        ]
        validate_replaceable(
            png_directory,
            overwrite=overwrite,
            is_pantk_output=bool(referenced_names and children),
            added=unreferenced_names,
        )
    return png_directory


def write_coco(
    maps: LabelMaps,
    path: str | os.PathLike,
    execution: Execution,
    *,
    format: str = "png",
    overwrite: bool = False,
    is_truth: bool = False,
) -> None:
    validate_choice("format", format, ["png", "rle"])
    target = Path(to_local_path(path) or "")
    if target.suffix.lower() != ".json":
        raise InputError(f"path must be a local path that ends in .json, got {path}.")
    if len(maps.dims) != 2:
        raise InputError(
            f"COCO stores 2D images, but the dimensions are {maps.dims}. Write a .zarr store."
        )
    validate_writable(maps)
    validate_pixel_count(maps.source.shapes[maps.source.shapes.prod(axis=1).argmax()], "An image")
    png_directory = target.with_suffix("") if format == "png" else None
    replaced_directory = _validate_overwrite(target, png_directory, overwrite)
    for output_path in filter(None, (target, replaced_directory)):
        validate_not_input(output_path, maps.get_locations())

    (maps,) = split_sides([maps], execution)  # a COCO file lists its segments
    has_background = bool(maps.encoding.background)
    zero_label = BACKGROUND if has_background and not (is_truth and png_directory) else VOID
    file_names = _choose_file_names(maps)
    check = partial(_validate_overwrite, target, replaced_directory, overwrite)
    with write_atomically(
        *filter(None, (replaced_directory, target)), check=check
    ) as temporary_paths:
        if png_directory:  # otherwise the commit deletes the PNGs of the previous output
            temporary_paths[0].mkdir()
        batches = plan_batches([maps.source], split=False)
        all_ids = _collect_ids_to_rank(maps, execution) if png_directory else None
        jobs = [
            _EncodeJob(
                batch,
                maps.get_decoder(batch.images),
                zero_label,
                [f"{temporary_paths[0]}/{file_names[index]}" for index in batch.images.tolist()]
                if png_directory
                else None,
                all_ids,
            )
            for batch in batches
        ]
        counts, encoded = reduce_batches(
            [maps.source], batches, jobs, _combine_outputs, execution, "Writing"
        )
        inventory = validate_written_segments(maps, counts, is_truth)
        raise_for_errors(
            check_conflicting_ids(
                maps.image_ids, inventory.segments, inventory.segments.conflict, None
            )
        )
        raise_for_errors(
            validate_assumptions_before_writing(maps, counts, inventory.segments, execution)
        )
        if not png_directory and ((inventory.rows < 0) & (inventory.rows != zero_label)).any():
            raise InputError(
                'format="rle" leaves all pixels outside the masks unlabelled, so it cannot store '
                'unlisted ids, or both void and background. Use format="png".'
            )
        document = _build_document(
            maps, inventory.segments, encoded, file_names, as_masks=not png_directory
        )
        extras: dict[str, Any] = {"format": EXTRAS_FORMAT}
        if has_background:
            ids = (RESERVED_ID, 0) if zero_label == BACKGROUND else (0, RESERVED_ID)
            extras |= dict(zip(("void", "background"), ids, strict=True))
        assumptions = list_assumptions(maps.encoding.assumptions)
        if keys := {item.key for item in assumptions if item.is_stored_in_coco}:
            extras["assumed"] = sorted(keys)
        extras |= _get_track_flags(maps, inventory.segments, encoded, is_ranked=all_ids is not None)
        if maps.merge_rule:
            contested_counts = count_contested_pixels(counts, 0, maps).tolist()
            extras |= {"merge_rule": maps.merge_rule, "contested_pixels": contested_counts}
        temporary_paths[-1].write_bytes(msgspec.json.encode({"pantk": extras, **document}))


def _build_document(
    maps: LabelMaps,
    segments: MeasuredSegments,
    encoded: _EncodedImages,
    file_names: list[str],
    as_masks: bool,
) -> dict[str, Any]:
    categories = maps.categories or as_categories(np.unique(segments.category).tolist())
    image_ids, shapes = maps.image_ids.tolist(), encoded.shapes.tolist()
    segments = segments.take(segments.area > 0)
    rows = find_pairs(encoded.segments[:, 0], encoded.segments[:, 1], segments.image, segments.id)
    offsets = segments.compute_offsets(len(maps)).tolist()

    def build_annotations(image_range: range) -> list[dict[str, Any]]:
        start, stop = offsets[image_range.start], offsets[image_range.stop]
        chunk_segments, chunk_rows = segments.take(slice(start, stop)), rows[start:stop]
        records = _build_segment_records(chunk_segments, encoded.segments[chunk_rows])
        if not as_masks:
            segment_lists = (
                records[offsets[index] - start : offsets[index + 1] - start]
                for index in image_range
            )
            return [
                {
                    "image_id": image_ids[index],
                    "file_name": file_names[index],
                    "segments_info": segments_info,
                }
                for index, segments_info in zip(image_range, segment_lists, strict=True)
            ]
        mask_rows = zip(records, chunk_segments.image.tolist(), chunk_rows.tolist(), strict=True)
        for annotation_id, (record, image_index, row) in enumerate(mask_rows, start + 1):
            mask = {"size": shapes[image_index], "counts": encoded.rles[row]}
            record |= {
                "id": annotation_id,
                "image_id": image_ids[image_index],
                "segmentation": mask,
            }
        return records

    # Encode in chunks, or the garbage collector would traverse all the dicts repeatedly.
    chunks = (
        range(len(maps))[start : start + _IMAGES_PER_CHUNK]
        for start in range(0, len(maps), _IMAGES_PER_CHUNK)
    )
    json_chunks = (msgspec.json.encode(build_annotations(chunk))[1:-1] for chunk in chunks)
    videos = build_video_fields(maps.coords, len(maps))
    photo_names = map(str, maps.coords.get("photo_name", file_names))
    return {
        "images": [
            {"id": id_, "file_name": name, "height": height, "width": width, **video}
            for id_, name, (height, width), video in zip(
                image_ids, photo_names, shapes, videos, strict=True
            )
        ],
        "annotations": msgspec.Raw(b"[%b]" % b",".join(filter(None, json_chunks))),
        "categories": categories.to_records(),
    }


def _build_segment_records(
    segments: MeasuredSegments, segment_rows: np.ndarray
) -> list[dict[str, Any]]:
    columns = (
        segment_rows[:, 2],
        segment_rows[:, 3:],
        segments.category,
        1 * segments.iscrowd,
        segments.area,
    )
    records = [
        {"id": id_, "bbox": box, "category_id": category, "iscrowd": iscrowd, "area": area}
        for id_, box, category, iscrowd, area in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
    for row in np.flatnonzero(~np.isnan(segments.score)).tolist():
        records[row]["score"] = segments.score.item(row)
    return records
