"""Video and LiDAR metrics against nuscenes-devkit and NumPy, and by sequence and window length."""

import tracemalloc
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import sequence_peers as peers
from sequence_workloads import generate_tracked_rows, make_lidar_sequences, make_step_videos
from timing import PEER_HEADER, compare_with_peer, format_duration, measure_median_time

import pantk

WINDOWS = (1, 2, 4, 6, 8)
FILES = {
    "kitti_step": "{sequence}/{frame}.png",
    "semantickitti": "{sequence}/{frame}.label",
    "nuscenes": "{sequence}/{frame}_panoptic.npz",
}


def evaluate_directory(directory: Path, encoding: str) -> pantk.Result:
    patterns = (directory / side / FILES[encoding] for side in ("truth", "pred"))
    return pantk.evaluate(*(pantk.open_labels(side, encoding=encoding) for side in patterns))


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield PEER_HEADER
    directory = make_step_videos(data_directory, sequences=4, frames=25)
    evaluate_video, peer_name = (
        partial(evaluate_directory, directory, "kitti_step"),
        "NumPy and Pillow",
    )
    name = "100 frames of 375 × 1242"
    yield compare_with_peer(
        f"STQ, {name}",
        lambda: float(evaluate_video().stq().stq),
        peer_name,
        partial(peers.compute_stq, directory),
    )
    yield compare_with_peer(
        f"VPQ at five window lengths, {name}",
        lambda: float(evaluate_video().vpq(WINDOWS).pq.sel(group="all").mean()),
        peer_name,
        partial(peers.compute_vpq, directory, WINDOWS),
        rounds=1,
    )

    for kind in ("4,000 changes", "20,000 changes", "shuffled"):
        directory = make_lidar_sequences(data_directory, kind, sequences=2, scans=200)
        evaluate_lidar, name = (
            partial(evaluate_directory, directory, "semantickitti"),
            f"400 scans, {kind}",
        )
        peer_job = partial(peers.compute_lidar_pq, directory, "semantickitti")
        yield compare_with_peer(
            f"SemanticKITTI PQ, {name}",
            lambda evaluate_lidar=evaluate_lidar: evaluate_lidar().pq,
            "nuscenes-devkit",
            peer_job,
            rounds=1,
        )
        peer_job = partial(peers.compute_lstq, directory)
        yield compare_with_peer(
            f"LSTQ, {name}",
            lambda evaluate_lidar=evaluate_lidar: float(evaluate_lidar().lstq().lstq),
            "NumPy",
            peer_job,
            rounds=1,
        )

    directory = make_lidar_sequences(
        data_directory, "4,000 changes", sequences=2, scans=200, as_nuscenes=True
    )
    evaluate_lidar = partial(evaluate_directory, directory, "nuscenes")
    for name, pantk_job, peer_job in (
        ("PQ", lambda: evaluate_lidar().pq, partial(peers.compute_lidar_pq, directory, "nuscenes")),
        (
            "LSTQ",
            lambda: float(evaluate_lidar().lstq().lstq),
            partial(peers.compute_nuscenes_lstq, directory),
        ),
    ):
        yield compare_with_peer(
            f"nuScenes {name}, 400 scans", pantk_job, "nuscenes-devkit", peer_job, rounds=1
        )


def run_scale(_: Path) -> Iterator[Sequence[str]]:
    """Measure the time and peak memory of each analysis, excluding the pixel pass."""
    jobs = {
        "STQ": lambda result: result.stq(),
        "LSTQ": lambda result: result.lstq(),
        "Tracks": lambda result: result.sel().tracks,
        **{f"VPQ, window of {k}": lambda result, k=k: result.vpq([k]) for k in (2, 30, 500)},
    }
    results = {}
    for frame_count in (1_000, 4_000, 16_000):
        datasets = (
            pantk.from_arrays(labels, dims=("image", "x"), sequence=0)
            for labels in generate_tracked_rows(frame_count)
        )
        results[frame_count] = pantk.evaluate(*datasets, min_points=0)
    yield (
        "One sequence with 30 objects in view",
        *(f"{frame_count:,} frames" for frame_count in results),
    )
    for name, job in jobs.items():
        cells = []
        for result in results.values():
            elapsed = measure_median_time(partial(job, result))
            tracemalloc.start()
            job(result)
            cells.append(
                f"{format_duration(elapsed)}, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
            )
            tracemalloc.stop()
        yield (name, *cells)
