"""RLE masks, arrays in memory, Boundary PQ and merging, each compared with its fastest peer."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import hotcoco
from coco import compute_hotcoco_pq
from panopticapi.combine_semantic_and_instance_predictions import combine_predictions
from panopticapi.evaluation import pq_compute
from timing import PEER_HEADER, compare_with_peer, format_duration, measure_median_time
from vernier import panoptic as vernier
from workloads import (
    CATEGORIES,
    generate_coco_like_pair,
    make_coco_png,
    make_coco_rle,
    make_merge_inputs,
)

import pantk

MERGE_THRESHOLDS = {"min_score": 0.5, "max_overlap": 0.5, "min_stuff_area": 4096}


def _benchmark_arrays(data_directory: Path) -> Iterator[Sequence[str]]:
    truth, pred = zip(*map(generate_coco_like_pair, range(1000)), strict=True)

    def run_pantk() -> float:
        maps, segments = zip(*truth, strict=True)
        truth_dataset = pantk.from_arrays(maps, segments=segments, categories=CATEGORIES)
        maps, segments = zip(*pred, strict=True)
        return pantk.evaluate(truth_dataset, pantk.from_arrays(maps, segments=segments)).pq

    def encode_segments(frames: Sequence) -> bytes:
        segments_by_image = {
            n: [segment | {"iscrowd": bool(segment.get("iscrowd"))} for segment in frame.segments]
            for n, frame in enumerate(frames)
        }
        return json.dumps(segments_by_image).encode()

    classes = json.dumps([c | {"isthing": bool(c["isthing"])} for c in CATEGORIES]).encode()
    tables = encode_segments(truth), encode_segments(pred)

    def run_vernier(boundary: bool = False) -> float:
        maps = [{n: frame.labels for n, frame in enumerate(side)} for side in (truth, pred)]
        datasets = (
            vernier.Dataset.from_arrays(maps[0], tables[0], classes),
            vernier.Predictions.from_arrays(maps[1], tables[1]),
        )
        return vernier.Evaluator(boundary=boundary).evaluate(*datasets, num_threads=0).pq

    yield compare_with_peer("1,000 pairs of arrays in memory", run_pantk, "vernier", run_vernier)
    files = make_coco_png(data_directory, 1000)
    yield compare_with_peer(
        "Boundary PQ of 1,000 pairs: pantk from PNGs, the peer from arrays",
        lambda: pantk.evaluate(*files, boundary=0.02).pq,
        "vernier",
        lambda: run_vernier(boundary=True),
        tolerance=None,
    )
    for ratio in (0.002, 0.2):
        elapsed = measure_median_time(lambda ratio=ratio: pantk.evaluate(*files, boundary=ratio).pq)
        yield f"The same with `boundary={ratio}`", format_duration(elapsed), "", "", ""

    pairs = [generate_coco_like_pair(index, (480, 640)) for index in range(200)]

    def run_updates() -> None:
        evaluator = pantk.Evaluator(CATEGORIES)
        for truth_frame, pred_frame in pairs:
            evaluator.update(
                truth_frame.labels,
                pred_frame.labels,
                truth_segments=truth_frame.segments,
                pred_segments=pred_frame.segments,
            )

    yield (
        "One `Evaluator.update` with a 640 × 480 pair",
        format_duration(measure_median_time(run_updates) / 200),
        "",
        "",
        "",
    )


def _benchmark_merging(data_directory: Path, temporary_directory: Path) -> Iterator[Sequence[str]]:
    paths = {name: str(path) for name, path in make_merge_inputs(data_directory, 500).items()}
    pantk_path, peer_path = (
        str(temporary_directory / "ours.json"),
        str(temporary_directory / "theirs.json"),
    )

    def open_and_merge() -> tuple:
        truth = pantk.open_coco(paths["truth"])
        return truth, pantk.merge(
            paths["instances"], paths["semantic"], like=truth, **MERGE_THRESHOLDS
        )

    def combine() -> None:
        inputs = [paths[name] for name in ("semantic", "instances", "images", "categories")]
        combine_predictions(
            *inputs, peer_path.removesuffix(".json"), peer_path, *MERGE_THRESHOLDS.values()
        )

    def combine_and_score() -> float:
        combine()
        return pq_compute(paths["truth"], peer_path)["All"]["pq"]

    merge_and_write = lambda: pantk.to_coco(open_and_merge()[1], pantk_path, overwrite=True)  # noqa: E731
    yield compare_with_peer(
        "Merge 500 images and write COCO files",
        merge_and_write,
        "panopticapi",
        combine,
        tolerance=None,
    )
    assert compute_hotcoco_pq(pantk_path, peer_path) == 1, "the merged files differ"
    merge_and_score = lambda: pantk.evaluate(*open_and_merge()).pq  # noqa: E731
    yield compare_with_peer(
        "Merge 500 images and score them", merge_and_score, "panopticapi", combine_and_score
    )


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield PEER_HEADER
    truth, pred = make_coco_rle(data_directory, 5000)
    yield compare_with_peer(
        "5,000 images as RLE on both sides",
        lambda: pantk.evaluate(pantk.open_coco(truth), pantk.open_coco(pred)).pq,
        "hotcoco",
        lambda: compute_hotcoco_pq(hotcoco.COCO(str(truth)), hotcoco.COCO(str(pred))),
        rounds=7,
    )
    yield from _benchmark_arrays(data_directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield from _benchmark_merging(data_directory, Path(temporary_directory))
