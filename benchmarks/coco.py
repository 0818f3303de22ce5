"""The main workload: COCO panoptic files, compared with hotcoco and panopticapi."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import hotcoco
from panopticapi.evaluation import pq_compute
from timing import PEER_HEADER, compare_with_peer, format_duration, run_command, time_call
from workloads import make_coco_png

import pantk


def compute_hotcoco_pq(truth: object, pred: object) -> float:
    evaluation = hotcoco.panoptic.PanopticEval(truth, pred)
    evaluation.evaluate()
    return evaluation.stats[0]


def compare_in_process(name: str, paths: tuple[Path, Path], rounds: int = 5) -> Sequence[str]:
    def run_pantk() -> float:
        return pantk.evaluate(pantk.open_coco(paths[0]), pantk.open_coco(paths[1])).pq

    return compare_with_peer(
        name, run_pantk, "hotcoco", lambda: compute_hotcoco_pq(*paths), rounds=rounds
    )


def build_eval_arguments(paths: tuple[Path, Path]) -> list[object]:
    return ["eval", "--gt", paths[0], "--pred", paths[1], "--json"]


def compare_as_subprocess(name: str, paths: tuple[Path, Path], rounds: int = 3) -> Sequence[str]:
    def run_evaluator(*program: str) -> float:
        return json.loads(run_command(*program, *build_eval_arguments(paths)).output)["All"]["pq"]

    return compare_with_peer(
        name,
        lambda: run_evaluator("pantk"),
        "hotcoco",
        lambda: run_evaluator("coco", "panoptic"),
        rounds=rounds,
    )


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield PEER_HEADER
    paths = make_coco_png(data_directory, 5000)
    yield compare_in_process("5,000 pairs, in a session: `open_coco` twice, `evaluate`", paths)
    run_pq_compute = lambda: pantk.panoptic.pq_compute(*paths)["All"]["pq"]  # noqa: E731
    name = "The same, through `pantk.panoptic.pq_compute`"
    yield compare_with_peer(name, run_pq_compute, "hotcoco", lambda: compute_hotcoco_pq(*paths))
    run_panopticapi = lambda: pq_compute(*map(str, paths))["All"]["pq"]  # noqa: E731
    yield compare_with_peer(name, run_pq_compute, "panopticapi", run_panopticapi, rounds=1)
    yield compare_as_subprocess("5,000 pairs, `pantk eval` as a whole process", paths)
    large_paths = make_coco_png(data_directory, 50_000)
    peak = run_command("pantk", *build_eval_arguments(large_paths), measure=True).peak_megabytes
    yield compare_as_subprocess(
        f"50,000 pairs, whole process (peak {peak} MB)", large_paths, rounds=1
    )
    yield compare_in_process(
        "5,000 pairs written by OpenCV", make_coco_png(data_directory, 5000, writer="opencv")
    )
    yield compare_in_process(
        "500 pairs of 2048 × 1024", make_coco_png(data_directory, 500, size=(1024, 2048))
    )
    yield compare_in_process(
        "200 pairs, the label changing at most pixels",
        make_coco_png(data_directory, 200, noisy=True),
    )
    small_paths = make_coco_png(data_directory, 20)
    yield compare_in_process("20 pairs, in a session", small_paths, rounds=21)
    name, evaluate_paths = (
        "The same, giving `evaluate` the paths",
        lambda: pantk.evaluate(*small_paths).pq,
    )
    yield compare_with_peer(
        name, evaluate_paths, "hotcoco", lambda: compute_hotcoco_pq(*small_paths), rounds=21
    )
    yield compare_as_subprocess("20 pairs, whole process", small_paths)
    with tempfile.TemporaryDirectory() as cache_directory:
        cold_time, _ = time_call(
            lambda: run_command(
                "pantk", *build_eval_arguments(paths), NUMBA_CACHE_DIR=cache_directory
            )
        )
    yield (
        "5,000 pairs, the very first process, which compiles",
        format_duration(cold_time),
        "",
        "",
        "",
    )
