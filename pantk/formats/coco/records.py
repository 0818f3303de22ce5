"""Record types of COCO JSON, and of VIPSeg JSON, which nests them by video."""

from typing import Any

import msgspec


class SegmentRecord(msgspec.Struct, gc=False):
    id: int
    category_id: int
    iscrowd: int | bool | None = None
    area: float | None = None
    score: float | None = None


class Size(msgspec.Struct, gc=False, array_like=True, forbid_unknown_fields=True):
    height: int
    width: int


class Rle(msgspec.Struct, gc=False):
    size: Size
    counts: Any


class Frame(msgspec.Struct, gc=False):
    segments_info: list[SegmentRecord] | None
    image_id: int | str | None = None
    file_name: str | None = None


class Annotation(msgspec.Struct, gc=False):
    """One image of a panoptic file, one mask of a detection-style file, or one VIPSeg video."""

    image_id: int | str = ""
    """Empty if absent, as it is for a video."""
    file_name: str | None = None
    segments_info: list[SegmentRecord] | msgspec.UnsetType | None = msgspec.UNSET
    segmentation: Rle | list[list[float] | float | Rle] | None = None
    category_id: int | None = None
    iscrowd: int | bool | None = None
    score: float | None = float("nan")
    video_id: Any = None
    annotations: list[Frame] | None = None
    """A video's frames."""


class Image(msgspec.Struct, gc=False):
    id: int | str
    height: int | None = None
    width: int | None = None
    file_name: str | None = None
    video_id: Any = None
    frame_id: Any = None


class Extras(msgspec.Struct):
    """The metadata that pantk's writer adds, so that a round trip preserves every count."""

    format: int
    void: int | None = None
    background: int | None = None
    merge_rule: dict[str, Any] | None = None
    contested_pixels: list[int] | None = None
    assumed: list[str] = []
    fuse_stuff: bool | None = None
    renumbered: bool = False


class Document(msgspec.Struct):
    annotations: list[Annotation]
    images: list[Image] | None = None
    categories: list[dict[str, Any]] | None = None
    pantk: Extras | None = None
    videos: Any = None
    """A list of `Video` in VIPSeg's layout. Other datasets use the key differently."""


class Video(msgspec.Struct):
    video_id: int | str
    images: list[Image] = []
