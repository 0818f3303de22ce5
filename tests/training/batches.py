"""Random panoptic batches in torchmetrics' tensor format."""

import numpy as np
import torch
from helpers import STUFF, generate_pairs

UNKNOWN = 99


def generate_scenes(image_count, seed, shape=(24, 30), void=False):
    """Return `generate_pairs` without crowds. Predicted void becomes sky unless `void` is true."""
    truths, truth_segments, preds, pred_segments = generate_pairs(image_count, seed, shape)
    truth_segments = [
        [segment | {"iscrowd": 0} for segment in segments] for segments in truth_segments
    ]
    for pred, segments in zip(preds, pred_segments, strict=True):
        if not void and (pred == 0).any():
            sky_ids = [segment["id"] for segment in segments if segment["category_id"] == STUFF[1]]
            if not sky_ids:
                segments.append({"id": 1, "category_id": STUFF[1], "iscrowd": 0})
            pred[pred == 0] = [*sky_ids, 1][0]
    return truths, truth_segments, preds, pred_segments


def to_channel_tensor(maps, segment_lists):
    stack = np.stack([np.full(np.shape(maps), UNKNOWN), maps], axis=-1)
    for image, segments in zip(stack, segment_lists, strict=True):
        for segment in segments:
            image[image[..., 1] == segment["id"], 0] = segment["category_id"]
    return torch.from_numpy(stack)


def make_batch(image_count, seed, **options):
    """Return (prediction, truth) tensors, in torchmetrics' argument order."""
    truths, truth_segments, preds, pred_segments = generate_scenes(image_count, seed, **options)
    return to_channel_tensor(preds, pred_segments), to_channel_tensor(truths, truth_segments)
