"""The scores of video and LiDAR by sequence and by window, as NumPy arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pantk.core.sequences import factorize_sequences

from .counts import COUNT_KEYS, QUALITY_KEYS, SUM_KEYS
from .evaluation import Evaluation
from .registry import get_statistics
from .terms import average_classes, sum_classes
from .vpq import compute_window_scores, compute_window_terms, parse_window_lengths


class LabeledArrays(NamedTuple):
    """The arguments of `xarray.Dataset`, which the command line does not import."""

    variables: dict[str, tuple[tuple[str, ...], np.ndarray]]
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]]


def compute_sequence_scores(evaluation: Evaluation, key: str) -> LabeledArrays:
    """For `key` "stq" or "lstq": its three scores overall, by sequence and by class."""
    statistics = get_statistics(evaluation, key)
    names, sequence_of_image = factorize_sequences(evaluation.tables.coords)
    estimates, (_, association, miou) = statistics.estimates, statistics.definitions
    by_sequence = statistics.compute_part_scores(sequence_of_image, len(names))
    keys = {key: key, association: association, "miou": miou}
    tracks = statistics.terms["tracks"].sum_parts(sequence_of_image, len(names)).sum(axis=0)
    return LabeledArrays(
        {
            **{name: ((), estimates[key][0]) for name, key in keys.items()},
            **{f"sequence_{name}": (("sequence",), by_sequence[k][0]) for name, k in keys.items()},
            f"class_{association}": (("category",), estimates[f"class_{association}"]),
            "class_iou": (("category",), estimates[f"class_{miou}"]),
        },
        {
            "sequence": (("sequence",), names),
            "frames": (("sequence",), np.bincount(sequence_of_image)),
            "tracks": (("sequence",), tracks.astype(np.int64)),
        },
    )


def compute_vpq_by_window(
    evaluation: Evaluation, windows: Iterable[int] | int | None
) -> LabeledArrays:
    lengths, categories = parse_window_lengths(evaluation, windows), evaluation.categories
    sums = {
        name: term.sum_all() for name, term in compute_window_terms(evaluation, lengths).items()
    }
    scores = compute_window_scores(evaluation, sums)
    by_class = {key: np.hstack([s[key] for s in scores]) for key in (*QUALITY_KEYS, *SUM_KEYS)}
    by_class |= {key: by_class[key].astype(np.int64) for key in COUNT_KEYS}
    by_group = {key: average_classes(by_class[key], categories) for key in QUALITY_KEYS}
    by_group["n"] = sum_classes(~np.isnan(by_class["pq"]), categories)
    return LabeledArrays(
        {key: (("window", "group"), values.T) for key, values in by_group.items()}
        | {f"class_{key}": (("window", "category"), values.T) for key, values in by_class.items()},
        {
            "window": (("window",), np.array(lengths)),
            "clips": (("window",), sums["clips"][:, 0].astype(np.int64)),
        },
    )
