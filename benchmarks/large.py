"""Volumes and stores, up to a pair that decodes to more than this machine's memory."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from coco import build_eval_arguments, compute_hotcoco_pq
from stardist.matching import matching
from timing import PEER_HEADER, compare_with_peer, format_duration, run_command, time_call
from workloads import generate_volume_pair, make_coco_png

import pantk
from pantk.engine.tiles import split_into_windows

VOLUME_DIMS = ("z", "y", "x")


def make_tiled_stores(data_directory: Path, repeats: tuple[int, int, int]) -> tuple[Path, Path]:
    """Write stores of the volume pair, tiled `repeats` times with distinct ids in each tile."""
    paths = tuple(
        data_directory / f"volume-{np.prod(repeats)}-{side}.zarr" for side in ("truth", "pred")
    )
    if not paths[1].exists():
        for path, tile in zip(paths, generate_volume_pair(), strict=True):

            def relabel_tile(tile_index: np.ndarray, tile: np.ndarray = tile) -> np.ndarray:
                return np.where(tile > 0, tile + np.int32(100_000 * tile_index.item()), 0)

            tile_indices = da.from_array(np.arange(np.prod(repeats)).reshape(repeats), chunks=1)
            volume = tile_indices.map_blocks(relabel_tile, chunks=tile.shape, meta=tile[:0, :0, :0])
            pantk.to_zarr(pantk.from_arrays(volume, dims=VOLUME_DIMS), path, overwrite=True)
    return paths


def read_stores(paths: Sequence[Path]) -> None:
    for path in paths:
        array = zarr.open_array(path / "labels", mode="r")
        with ThreadPoolExecutor(2) as pool:
            list(
                pool.map(
                    lambda box, array=array: array[box].size,
                    split_into_windows(array.shape, array.shards),
                )
            )


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield PEER_HEADER
    truth, pred = generate_volume_pair()

    def evaluate_in_memory(protocol: str = "stardist") -> float:
        datasets = (pantk.from_arrays(side, dims=VOLUME_DIMS) for side in (truth, pred))
        return pantk.evaluate(*datasets, protocol=protocol).pq

    run_stardist = lambda: matching(truth, pred).panoptic_quality  # noqa: E731
    name = "A 128 × 512 × 512 pair with 8,000 objects, in memory"
    yield compare_with_peer(name, evaluate_in_memory, "stardist", run_stardist, tolerance=1e-5)

    files = make_coco_png(data_directory, 5000)
    stores = [data_directory / f"coco-5000-{side}.zarr" for side in ("truth", "pred")]
    for file, store in zip(files, stores, strict=True):
        if not store.exists():
            pantk.to_zarr(file, store)
    evaluate_stores = lambda: pantk.evaluate(*map(pantk.open_zarr, stores)).pq  # noqa: E731
    yield compare_with_peer(
        "5,000 COCO-like pairs, from stores",
        evaluate_stores,
        "hotcoco, from PNGs",
        lambda: compute_hotcoco_pq(*files),
    )

    for repeats in ((1, 1, 13), (2, 5, 13)):
        paths = make_tiled_stores(data_directory, repeats)
        elapsed, process = time_call(
            lambda paths=paths: run_command("pantk", *build_eval_arguments(paths), measure=True)
        )
        output = json.loads(process.output)
        assert abs(output["All"]["pq"] - evaluate_in_memory("default")) < 1e-9, (
            "PQ of the tiled volume differs from that of a single tile"
        )
        object_count = output["per_class"]["1"]["tp"] + output["per_class"]["1"]["fn"]
        size = 2 * truth.nbytes * np.prod(repeats) / 1e9
        read_time, _ = time_call(lambda paths=paths: read_stores(paths))
        name = f"Stores of {size:.1f} GB decoded, {object_count:,} objects, whole process"
        name += f" (peak {process.peak_megabytes} MB)"
        yield (
            name,
            format_duration(elapsed),
            "zarr, only reading",
            format_duration(read_time),
            f"{read_time / elapsed:.1f}×",
        )
