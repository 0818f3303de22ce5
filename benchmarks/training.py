"""`pantk.torch.PanopticQuality` compared with the torchmetrics class."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import PEER_HEADER, compare_with_peer
from torchmetrics import detection
from workloads import CATEGORIES, Frame, generate_coco_like_pair

from pantk.torch import PanopticQuality

THINGS, STUFF = ({c["id"] for c in CATEGORIES if c["isthing"] == isthing} for isthing in (1, 0))


def _to_channel_tensor(frame: Frame, void_class: int) -> torch.Tensor:
    classes = np.full(frame.labels.shape, void_class)
    for segment in frame.segments:
        classes[frame.labels == segment["id"]] = segment["category_id"]
    return torch.from_numpy(np.stack([classes, frame.labels], axis=-1))


def _make_batch(
    first_index: int, image_count: int, size: tuple[int, int]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The prediction's void is filled with stuff, since the two metrics score it differently."""
    truths, preds = zip(
        *(generate_coco_like_pair(first_index + n, size) for n in range(image_count)), strict=True
    )
    return (
        torch.stack([_to_channel_tensor(frame, min(STUFF)) for frame in preds]),
        torch.stack([_to_channel_tensor(frame, 255) for frame in truths]),
    )


def _run_epoch(metric_class: type, batches: list[tuple[torch.Tensor, torch.Tensor]]) -> float:
    metric = metric_class(THINGS, STUFF)
    for batch in batches:
        metric.update(*batch)
    return float(metric.compute())


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield PEER_HEADER
    for steps, image_count, size in ((2, 4, (480, 640)), (1, 1, (1024, 2048)), (50, 1, (64, 64))):
        batches = [_make_batch(step * image_count, image_count, size) for step in range(steps)]
        yield compare_with_peer(
            f"{steps} × `update` with {image_count} × {size[1]} × {size[0]} on the CPU, "
            "and `compute`",
            partial(_run_epoch, PanopticQuality, batches),
            "torchmetrics",
            partial(_run_epoch, detection.PanopticQuality, batches),
            tolerance=1e-6,  # it divides in single precision
        )
