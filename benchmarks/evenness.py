"""Every reader, writer, analysis, plot and command, on inputs of several sizes and shapes."""

import io
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import tifffile
from large import make_tiled_stores
from timing import format_duration, run_command, time_call
from workloads import make_coco_png

import pantk

SHAPES = {
    "2 images": ([(240, 320)] * 2, 40, 20),
    "200 images": ([(240, 320)] * 200, 40, 20),
    "2,000 images": ([(240, 320)] * 2000, 40, 20),
    "5,000 segments in each of 20": ([(560, 570)] * 20, 8, 20),
    "1,200 classes": ([(240, 320)] * 200, 40, 1200),
    "One 8,000² among 200": ([(240, 320)] * 200 + [(8000, 8000)], 80, 20),
    "20,000 of 16 × 16": ([(16, 16)] * 20_000, 8, 20),
}
"""Image shapes, the side length of a segment, and the number of classes."""


def generate_mosaic(
    rng: np.random.Generator, shape: tuple[int, int], cell_size: int, class_count: int
) -> tuple:
    """Generate a grid of slanted cells, and a shifted copy with 20% of the classes resampled."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    column_count, row_count = -(-shape[1] // cell_size), -(-shape[0] // cell_size)
    truth = (y // cell_size * column_count + (x + y // 3) % shape[1] // cell_size + 1).astype(
        np.int32
    )
    truth_classes = rng.integers(class_count, size=column_count * row_count)
    pred_classes = np.where(
        rng.random(len(truth_classes)) < 0.2,
        rng.integers(class_count, size=len(truth_classes)),
        truth_classes,
    )
    segment_lists = [
        [{"id": n, "category_id": c} for n, c in enumerate(category_ids.tolist(), 1)]
        for category_ids in (truth_classes, pred_classes)
    ]
    return (
        truth,
        segment_lists[0],
        np.roll(truth, rng.integers(cell_size // 2), axis=1),
        segment_lists[1],
    )


def render_plot(plot: Callable[[], Any]) -> None:
    np.ravel(plot())[0].figure.savefig(io.BytesIO(), format="png")
    plt.close("all")


def build_analysis_jobs(copy_result: Callable[[], Any]) -> dict[str, Callable[[], Any]]:
    def select_alternate_images() -> Any:
        result = copy_result()
        return result.sel(image=result._evaluation.tables.image_ids[::2]).pq

    return {
        "`rescore`": lambda: copy_result().rescore(threshold=0.75).pq,
        "`sweep`": lambda: copy_result().sweep(),
        "`sel`": select_alternate_images,
        "`by`": lambda: copy_result().by("size", edges=[32**2, 96**2]),
        "`losses`": lambda: copy_result().losses,
        "`worst`": lambda: copy_result().worst(),
        "`segments`": lambda: copy_result().segments,
        "`confusion`": lambda: copy_result().confusion,
        "`semantic`": lambda: copy_result().semantic,
        "`bootstrap`": lambda: copy_result().bootstrap(),
        "`compare`": lambda: pantk.compare({"a": copy_result(), "b": copy_result()}).differences,
        "`what_if`": lambda: copy_result().what_if(),
        "`covering`": lambda: copy_result().covering(),
        "`agreement`": lambda: copy_result().agreement(),
        "`events`": lambda: copy_result().events,
        "HTML repr": lambda: copy_result()._repr_html_(),
    }


def make_uncached_factory(result: Any) -> Callable[[], Any]:
    """Return a factory of copies of `result` that share its tables but no cached values."""
    result_class, (evaluation, *_) = result.__reduce__()
    return lambda: result_class(replace(evaluation))


def build_jobs(
    directory: Path, sizes: list, cell_size: int, class_count: int
) -> dict[str, Callable[[], Any]]:
    rng = np.random.default_rng(0)
    maps, truth_segments, pred_maps, pred_segments = zip(
        *(generate_mosaic(rng, shape, cell_size, class_count) for shape in sizes), strict=True
    )
    categories = [{"id": n, "name": f"class {n}", "isthing": 1} for n in range(class_count)]
    truth = pantk.from_arrays(maps, segments=truth_segments, categories=categories)
    pred = pantk.from_arrays(pred_maps, segments=pred_segments, like=truth)
    result = pantk.evaluate(truth, pred)
    png, rle, store, tiffs = (
        directory / name for name in ("png.json", "rle.json", "a.zarr", "tiff")
    )
    tiffs.mkdir()
    for index, pixels in enumerate(maps):
        tifffile.imwrite(tiffs / f"{index:05}.tif", pixels, compression="zlib")

    def evaluate_video() -> None:
        video_result = pantk.evaluate(pantk.from_arrays(maps, sequence=0), pred_maps)
        video_result.stq(), video_result.vpq([1, 2])

    def evaluate_incrementally() -> None:
        evaluator = pantk.Evaluator(categories)
        for truth_map, pred_map, truth_entries, pred_entries in zip(
            maps, pred_maps, truth_segments, pred_segments, strict=True
        ):
            evaluator.update(
                truth_map, pred_map, truth_segments=truth_entries, pred_segments=pred_entries
            )
        evaluator.result()

    plots = ("per_class", "sq_rq", "sweep", "losses", "confusion", "by_size", "iou_distribution")
    return {
        "`from_arrays`": lambda: pantk.from_arrays(
            maps, segments=truth_segments, categories=categories
        ),
        "Score arrays": lambda: pantk.evaluate(truth, pred).pq,
        "Score Boundary PQ": lambda: pantk.evaluate(truth, pred, boundary=0.02).pq,
        "Score with boxes": lambda: pantk.evaluate(truth, pred, measure="boxes").pq,
        "Score with distances": lambda: pantk.evaluate(truth, pred, measure="distances").pq,
        "Score components": lambda: (
            pantk.evaluate(pantk.from_arrays(maps, components=True), pred_maps).pq
        ),
        "STQ and VPQ": evaluate_video,
        "`Evaluator`, image by image": evaluate_incrementally,
        "`to_coco`": lambda: pantk.to_coco(pred, png),
        "`to_coco`, RLE": lambda: pantk.to_coco(pred, rle, format="rle"),
        "`to_zarr`": lambda: pantk.to_zarr(pred, store),
        "Open and score PNGs": lambda: pantk.evaluate(truth, pantk.open_coco(png)).pq,
        "Open and score RLE": lambda: pantk.evaluate(truth, pantk.open_coco(rle)).pq,
        "Open and score a store": lambda: pantk.evaluate(truth, pantk.open_zarr(store)).pq,
        "Open and score TIFFs": lambda: pantk.evaluate(pantk.open_labels(tiffs), pred_maps).pq,
        "Score edited pixels": lambda: pantk.evaluate(truth.where(truth.labels != 2), pred).pq,
        "`merge` and score": lambda: (
            pantk.evaluate(truth, pantk.merge(rle, like=truth, order="larger")).pq
        ),
        "`check`": lambda: pantk.check(png, like=truth),
        "`save`, `open_result`": lambda: (
            result.save(directory / "r.zarr"),
            pantk.open_result(directory / "r.zarr"),
        ),
        "Pickle a result": lambda: pickle.dumps(result),
        **build_analysis_jobs(make_uncached_factory(result)),
        **{
            f"`plot.{name}`": lambda name=name: render_plot(getattr(result.plot, name))
            for name in plots
        },
        "`plot.image`": lambda: render_plot(lambda: result.plot.image(len(maps) - 1)),
        "`plot.gallery`": lambda: render_plot(result.plot.gallery),
        "`to_html`": lambda: result.to_html(directory / "report.html"),
        "`pantk eval`": lambda: run_command("pantk", "eval", "--gt", png, "--pred", rle),
        "`pantk convert`": lambda: run_command("pantk", "convert", rle, directory / "b.json"),
    }


def _format_table(columns: dict[str, dict[str, str]]) -> Iterator[Sequence[str]]:
    yield "Job", *columns
    for job in next(iter(columns.values())):
        yield job, *(column[job] for column in columns.values())


def _time_jobs(named_jobs: dict[str, Callable[[], Any]]) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore"):
        return {name: format_duration(time_call(job)[0]) for name, job in named_jobs.items()}


def run(data_directory: Path) -> Iterator[Sequence[str]]:
    columns = {}
    for name in (next(iter(SHAPES)), *SHAPES):  # the first runs twice, to warm up the imports
        with tempfile.TemporaryDirectory() as directory:
            columns[name] = _time_jobs(build_jobs(Path(directory), *SHAPES[name]))
    return _format_table(columns)


def run_analysis(data_directory: Path) -> Iterator[Sequence[str]]:
    coco_result = pantk.evaluate(*make_coco_png(data_directory, 5000))
    result_class, (evaluation, *_) = coco_result.__reduce__()
    metadata = evaluation.tables.metadata | {
        "truth": evaluation.tables.metadata["truth"] | {"automatic_ids": True}
    }
    copies = [
        result_class(replace(evaluation, all_tables=replace(evaluation.tables, metadata=metadata)))
        for _ in range(24)
    ]
    results = {
        "5,000 images, 133 classes": coco_result,
        "120,000 images": pantk.concat(copies),
        "A million objects in one volume": pantk.evaluate(
            *make_tiled_stores(data_directory, (2, 5, 13))
        ),
    }
    _time_jobs(build_analysis_jobs(make_uncached_factory(coco_result)))
    return _format_table(
        {
            name: _time_jobs(build_analysis_jobs(make_uncached_factory(result)))
            for name, result in results.items()
        }
    )
