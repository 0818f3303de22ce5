"""Components, surface distances and agreement, compared with panoptica and scikit-image.

PANTK_PANOPTICA is the interpreter of an environment with panoptica, which needs an older NumPy.
PANTK_REAL_DATA is the directory that contains spine/ref.nii.gz and spine/pred.nii.gz.
"""

import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import nibabel
import numpy as np
from large import VOLUME_DIMS, make_tiled_stores
from skimage.metrics import adapted_rand_error, variation_of_information
from timing import (
    PEER_HEADER,
    compare_with_peer,
    format_duration,
    measure_median_time,
    run_command,
    time_call,
)
from workloads import generate_volume_pair

import pantk

ROUNDS = 7
Pair = tuple[np.ndarray, np.ndarray]


def generate_touching_balls(shape: tuple[int, ...] = (64, 256, 256), count: int = 600) -> Pair:
    """Generate touching balls. Each predicted ball is slightly shifted and resized."""
    rng = np.random.default_rng(0)
    centers, radii = rng.random((count, 3)) * shape, rng.uniform(7, 11, count)
    pred_balls = centers + rng.normal(0, 0.8, centers.shape), radii * rng.uniform(0.9, 1.1, count)

    def draw_balls(centers: np.ndarray, radii: np.ndarray) -> np.ndarray:
        labels, depth = np.zeros(shape, np.uint16), np.ones(shape)
        for label, (center, radius) in enumerate(zip(centers, radii, strict=True), 1):
            ends = np.clip([center - radius, center + radius + 1], 0, shape).astype(int)
            box = tuple(map(slice, *ends, strict=True))
            squared_distance = sum((a - c) ** 2 for a, c in zip(np.ogrid[box], center, strict=True))
            is_nearer = squared_distance / radius**2 < depth[box]
            labels[box][is_nearer], depth[box][is_nearer] = (
                label,
                squared_distance[is_nearer] / radius**2,
            )
        return labels

    return draw_balls(centers, radii), draw_balls(*pred_balls)


def compute_scores(pair: Pair, spacing: Sequence[float], components: bool) -> dict[str, float]:
    truth = pantk.from_arrays(
        pair[0], dims=VOLUME_DIMS, encoding="instances", spacing=spacing, components=components
    )
    if components:
        return {"pq": pantk.evaluate(truth, pair[1]).pq}
    summary = pantk.evaluate(truth, pair[1], measure=["distances"]).summary
    return {name: summary[name].item(0) for name in ("pq", "dice", "assd", "hd95", "nsd", "rvd")}


def compare_with_panoptica(
    name: str, data_directory: Path, pair: Pair, spacing: Sequence[float], components: bool = False
) -> Sequence[str]:
    """Time pantk and panoptica alternately, each in its own process, on in-memory arrays."""
    compute_scores(pair, spacing, components)
    if not (python := os.environ.get("PANTK_PANOPTICA")):
        return (
            name,
            format_duration(measure_median_time(lambda: compute_scores(pair, spacing, components))),
            "",
            "",
            "",
        )
    job = {"spacing": spacing, "components": components}
    for side, pixels in zip(("truth", "pred"), pair, strict=True):
        job[side] = str(data_directory / f"cells-{side}.npy")
        np.save(job[side], pixels)
    script, times = Path(__file__).with_name("panoptica_peer.py"), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-I", script], **pipes) as peer:
        results = (line.removeprefix("result") for line in peer.stdout if line.startswith("result"))
        for _ in range(1 + ROUNDS):
            print(json.dumps(job), file=peer.stdin, flush=True)
            peer_time, peer_scores = json.loads(next(results))
            pantk_time, pantk_scores = time_call(lambda: compute_scores(pair, spacing, components))
            if not all(
                math.isclose(pantk_scores[key], peer_scores[key], abs_tol=1e-9)
                for key in pantk_scores
            ):
                raise AssertionError(f"{name}: pantk gives {pantk_scores}, panoptica {peer_scores}")
            times.append((pantk_time, peer_time))
    pantk_median, peer_median = map(statistics.median, zip(*times[1:], strict=True))
    ratio = f"{peer_median / pantk_median:.1f}×"
    return name, format_duration(pantk_median), "panoptica", format_duration(peer_median), ratio


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield PEER_HEADER
    data_directory.mkdir(parents=True, exist_ok=True)
    if real_data_directory := os.environ.get("PANTK_REAL_DATA"):
        images = [
            nibabel.load(Path(real_data_directory, f"spine/{name}.nii.gz"))
            for name in ("ref", "pred")
        ]
        spine = tuple(np.asarray(image.dataobj) for image in images)
        spacing = [float(size) for size in images[0].header.get_zooms()]
        yield compare_with_panoptica(
            "All distances on a real spine, 512 × 512 × 17", data_directory, spine, spacing
        )
        yield compare_with_panoptica(
            "Components and PQ on that spine", data_directory, spine, spacing, True
        )
    name = "All distances on 64 × 256 × 256 with 600 touching balls"
    yield compare_with_panoptica(name, data_directory, generate_touching_balls(), [1.0] * 3)

    truth, pred = generate_volume_pair()

    def run_pantk() -> float:
        agreement = pantk.evaluate(pantk.from_arrays(truth, dims=VOLUME_DIMS), pred).agreement()
        return (
            agreement.voi_split.item()
            + 2 * agreement.voi_merge.item()
            + agreement.adapted_rand_error.item()
        )

    def run_skimage() -> float:
        split, merge = variation_of_information(truth, pred, ignore_labels=[0])
        return split + 2 * merge + adapted_rand_error(truth, pred)[0]

    yield compare_with_peer(
        "VOI and adapted Rand error, 34 M voxels", run_pantk, "scikit-image", run_skimage
    )

    repeats = (2, 3, 5)
    paths = make_tiled_stores(data_directory, repeats)
    arguments = ["eval", f"--gt={paths[0]}", f"--pred={paths[1]}", "--json"]
    arguments += ["--components", "--measure=distances"]
    elapsed, process = time_call(lambda: run_command("pantk", *arguments, measure=True))
    output = json.loads(process.output)
    split = pantk.from_arrays(truth, dims=VOLUME_DIMS, components=True)
    tile_summary = pantk.evaluate(split, pred, measure="distances").summary
    assert math.isclose(output["matches"]["hd95"], tile_summary.hd95[0]), (
        "HD95 of the tiled volume differs from that of a single tile"
    )
    size, match_count = 2 * truth.nbytes * math.prod(repeats) / 1e9, output["per_class"]["1"]["tp"]
    name = f"Components and distances on stores of {size:.1f} GB decoded, {match_count:,} matches"
    yield (
        f"{name}, whole process (peak {process.peak_megabytes} MB)",
        format_duration(elapsed),
        "none",
        "",
        "",
    )
