"""Videos in COCO files: VIPSeg's nested JSON, and images with `video_id` and `frame_id`."""

import os
import posixpath
from typing import Any

import numpy as np

from pantk.core.keys import find_images, to_image_ids
from pantk.core.sequences import FRAME, SEQUENCE, Coords, as_frames, has_sequences
from pantk.errors import InputError

from .records import Annotation, Document, Frame, Image, Video


def _get_frame_stem(file_name: str | None, image_id: Any) -> str | None:
    """Submissions may omit either argument, and `file_name` may be the photo's name."""
    if file_name:
        return posixpath.splitext(file_name.replace("\\", "/").rpartition("/")[2])[0]
    return None if image_id is None else str(image_id)


def _make_frame_annotation(video_id: int | str, frame_index: int, frame: Frame) -> Annotation:
    stem = _get_frame_stem(frame.file_name, frame.image_id)
    if stem is None:
        raise InputError(
            f"Video {video_id}: its annotation {frame_index} has no file_name or image_id."
        )
    return Annotation(f"{video_id}/{stem}", f"{video_id}/{stem}.png", frame.segments_info)


def flatten_videos(document: Document, videos: list[Video]) -> Document:
    """Return `document` with a flat list of images, whose ids are "video/frame" like their PNGs."""
    sizes = {
        f"{video.video_id}/{_get_frame_stem(image.file_name, image.id)}": (
            image.height,
            image.width,
        )
        for video in videos
        for image in video.images
    }
    annotations, images = [], []
    for index, annotation in enumerate(document.annotations):
        video_id = annotation.video_id
        if annotation.annotations is None or not isinstance(video_id, int | str):
            raise InputError(f"annotations[{index}] needs a video_id and a list of annotations.")
        frame_annotations = [
            _make_frame_annotation(video_id, *frame) for frame in enumerate(annotation.annotations)
        ]
        frames = as_frames(
            [str(annotation.image_id).rpartition("/")[2] for annotation in frame_annotations]
        )
        frame_ids = frames.tolist() if frames.dtype.kind == "i" else range(len(frame_annotations))
        for annotation, frame_id in zip(frame_annotations, frame_ids, strict=True):
            height, width = sizes.get(str(annotation.image_id), (None, None))
            images.append(Image(annotation.image_id, height, width, None, video_id, frame_id))
        annotations += frame_annotations
    return Document(annotations, images, document.categories)


def find_vipseg_directory(path: str | os.PathLike, document: Document) -> str | None:
    """Return the PNG directory that VIPSeg's scripts use for `path`, or None for other layouts."""
    first_image = next(iter(document.images or ()), None)
    if first_image is None or first_image.video_id is None or first_image.file_name is not None:
        return None
    parent, name = os.path.split(path)
    is_truth = first_image.height is not None and document.categories and name != "pred.json"
    return os.path.join(parent, "panomasksRGB" if is_truth else "pan_pred")


def read_video_coords(document: Document, image_ids: np.ndarray) -> dict[str, np.ndarray]:
    """Return the sequence and frame coordinates, each only if all `image_ids` have a value."""
    images = document.images
    if not images or images[0].video_id is None:
        return {}
    image_indices = find_images(to_image_ids([image.id for image in images]), image_ids)
    columns = {
        SEQUENCE: [image.video_id for image in images],
        FRAME: [image.frame_id for image in images],
    }
    return {
        name: _make_column(values)[image_indices]
        for name, values in columns.items()
        if None not in values and (image_indices >= 0).all()
    }


def _make_column(values: list[Any]) -> np.ndarray:
    return np.array(values) if isinstance(values[0], float) else to_image_ids(values)


def build_video_fields(coords: Coords, image_count: int) -> list[dict[str, Any]]:
    """Return each image record's `video_id` and `frame_id`, which `read_video_coords` reads."""
    if not has_sequences(coords):
        return [{}] * image_count
    arrays = {
        "video_id": coords.get(SEQUENCE, np.zeros(image_count, int)),
        "frame_id": coords.get(FRAME),
    }
    columns = {
        key: (values.astype(str) if values.dtype.kind in "mMS" else values).tolist()
        for key, values in arrays.items()
        if values is not None
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
