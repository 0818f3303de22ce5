"""Time of the report and the explorer, relative to the evaluation time."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from timing import ROUNDS, format_duration, time_call
from workloads import make_coco_png

import pantk


def make_photos(result: pantk.Result, truth: Path) -> Callable[[int], Path]:
    """Write one JPEG per image size, of multiscale noise that compresses like a photo."""
    rng, files, sizes = np.random.default_rng(0), {}, {}
    for image in result.per_image.image.values.tolist():
        with Image.open(truth.with_suffix("") / f"{image:012d}.png") as labels:
            sizes[image] = labels.size
    for size in set(sizes.values()):
        layers = (rng.integers(0, 256, (n, n, 3), np.uint8) for n in (4, 8, 16, 32, 64, 128, 400))
        pixels = np.mean([Image.fromarray(layer).resize(size) for layer in layers], axis=0)
        files[size] = truth.with_name("photo-{}x{}.jpg".format(*size))
        Image.fromarray((3 * pixels - 256).clip(0, 255).astype(np.uint8)).save(
            files[size], quality=92
        )
    return lambda image: files[sizes[image]]


def time_after_evaluation(
    name: str, paths: tuple[Path, Path], job: Callable[[pantk.Result], object], rounds: int = ROUNDS
) -> list[str]:
    times = []
    for _ in range(rounds):
        evaluation_time, result = time_call(lambda: pantk.evaluate(*paths))
        times.append((time_call(lambda: job(result))[0], evaluation_time))  # noqa: B023
    job_time, evaluation_time = map(statistics.median, zip(*times, strict=True))
    return [
        name,
        format_duration(job_time),
        format_duration(evaluation_time),
        f"{job_time / evaluation_time:.2f}",
    ]


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    yield "Job", "Time", "Scoring", "Time over scoring", "Size"
    coco_paths = make_coco_png(data_directory, 5000)
    result = pantk.evaluate(*coco_paths)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report.html")
        for name, photos in (("", None), (", with photos", make_photos(result, coco_paths[0]))):
            write_report = lambda result: result.to_html(path, photos=photos, overwrite=True)  # noqa: B023, E731
            write_report(result)  # loads the compiled kernels
            row = time_after_evaluation(
                f"The report of 5,000 pairs{name}", coco_paths, write_report
            )
            yield *row, f"{path.stat().st_size / 1e6:.1f} MB"
    result.sel(image=[1]).measure("boxes").explore()
    yield (
        *time_after_evaluation(
            '`measure("boxes")` on them', coco_paths, lambda result: result.measure("boxes")
        ),
        "",
    )
    sizes = []

    def explore(result: pantk.Result) -> None:
        sizes.append(len(result.explore().html))

    def explore_with_tables(result: pantk.Result) -> None:
        result.explore()._explorer.handle_request({"kind": "page"})

    for image_count in (100, 100_000):
        paths, rounds = (
            make_coco_png(data_directory, image_count),
            1 if image_count > 5000 else ROUNDS,
        )
        name = f"Opening the explorer on {image_count:,} pairs"
        yield *time_after_evaluation(name, paths, explore, rounds), f"{sizes[-1] // 1000} KB"
        yield (
            *time_after_evaluation("Its tables, which follow", paths, explore_with_tables, rounds),
            "",
        )
