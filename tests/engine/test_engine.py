"""Results are independent of chunks, tiles and workers, and cost scales with unpadded pixels."""

import os
import subprocess
import sys
import threading
import tracemalloc

import dask.array as da
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from dask.callbacks import Callback
from helpers import (
    as_datasets,
    assert_same_counts,
    generate_pair,
    generate_pairs,
    make_segment,
    write_panoptic,
    write_random_set,
)
from oracles import compute_reference_counts

import pantk
from pantk.core.runs import Runs
from pantk.engine import progress, tiles


@pytest.fixture
def small_tiles(monkeypatch):
    for name, pixels in (("TILE_PIXELS", 300), ("MIN_BATCH_PIXELS", 1), ("IMAGE_OVERHEAD", 1)):
        monkeypatch.setattr(tiles, name, pixels)


@pytest.fixture
def scanned_sizes(monkeypatch):
    """The number of pixels in each array that is scanned for runs."""
    sizes, scan = [], Runs.from_array
    monkeypatch.setattr(
        Runs, "from_array", lambda pixels: sizes.append(pixels.size) or scan(pixels)
    )
    return sizes


def shuffle_and_rechunk(rng, dataset):
    chunks = {}
    for dim, length in dataset.labels.sizes.items():
        boundaries = np.unique([0, length, *rng.integers(0, length, rng.integers(0, 3))])
        chunks[dim] = tuple(np.diff(boundaries).tolist())
    return dataset.isel(image=rng.permutation(dataset.sizes["image"])).chunk(chunks)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("ndim", [2, 3])
def test_result_is_independent_of_chunks_image_order_and_workers(small_tiles, ndim, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(5, 40 if ndim == 2 else 14, (5, ndim))
    pairs = [
        list(column) for column in zip(*(generate_pair(rng, shape) for shape in sizes), strict=True)
    ]
    truth, pred = as_datasets(*pairs)
    expected = pantk.evaluate(truth, pred, threshold=0.2, workers=1)
    assert_same_counts(expected, compute_reference_counts(*pairs, threshold=0.2))
    for sides in [
        (shuffle_and_rechunk(rng, truth).sortby("image"), shuffle_and_rechunk(rng, pred)),
        (truth, shuffle_and_rechunk(rng, pred)),
        (shuffle_and_rechunk(rng, truth).sortby("image"), pred.compute()),
    ]:
        result = pantk.evaluate(*sides, threshold=0.2, workers=seed + 1)
        pd.testing.assert_frame_equal(result.overlaps, expected.overlaps)
        assert result.per_class.identical(expected.per_class)


def save_nifti(path, pixels):
    nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), path)


def save_pages(path, pixels):
    for page in pixels.reshape(-1, *pixels.shape[-2:]):
        tifffile.imwrite(path, page, append=True)


def make_tiff_writer(**options):
    return lambda path, pixels: tifffile.imwrite(path, pixels, photometric="minisblack", **options)


FORMATS = {
    "rows.npy": np.save,
    "columns.npy": lambda path, pixels: np.save(path, np.asfortranarray(pixels)),
    "plain.tif": make_tiff_writer(byteorder=">"),
    "tiled.tif": make_tiff_writer(tile=(16, 16), compression="zlib"),
    "strips.tif": make_tiff_writer(rowsperstrip=5, compression="zlib"),
    "pages.tif": save_pages,
    "volume.nii": save_nifti,
}


@pytest.mark.parametrize("shape", [(50, 37), (5, 33, 18)])
@pytest.mark.parametrize("name", [*FORMATS, "array", "dask"])
def test_large_image_is_read_in_tiles(
    small_tiles, scanned_sizes, tmp_path, monkeypatch, name, shape
):
    monkeypatch.setattr("pantk.formats.tiff.MAX_SMALL_BYTES", 0)
    truth, _, pred, _ = generate_pair(np.random.default_rng(10), shape)
    segment_lists = [
        [[make_segment(id, 1) for id in np.unique(label_map[label_map > 0])]]
        for label_map in (truth, pred)
    ]
    sides = []
    options = {"dims": ("z", "y", "x")[-len(shape) :], "encoding": "instances", "void": 0}
    for side, pixels in (("truth", truth), ("pred", pred)):
        if name in FORMATS:
            FORMATS[name](tmp_path / f"{side}_{name}", pixels)
            sides.append(pantk.open_labels(tmp_path / f"{side}_{name}", **options))
        else:
            array = da.from_array(pixels, chunks=9) if name == "dask" else pixels
            sides.append(pantk.from_arrays(array, **options))
    result = pantk.evaluate(*sides, threshold=0.2)
    assert_same_counts(
        result,
        compute_reference_counts(
            [truth], segment_lists[0], [pred], segment_lists[1], threshold=0.2
        ),
    )
    assert max(scanned_sizes) < truth.size / 2
    np.testing.assert_equal(sides[0].labels[0, ..., 3:20:2, 4:9].values, truth[..., 3:20:2, 4:9])


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_edited", [False, True])
def test_padding_to_largest_image_is_not_scanned(scanned_sizes, is_edited):
    maps = [np.ones((8, 8), np.uint8)] * 100 + [np.ones((2000, 2000), np.uint8)]
    dataset, computed_sizes = pantk.from_arrays(maps), []
    if is_edited:
        labels = dataset.labels.data.map_blocks(
            lambda b: computed_sizes.append(b.size) or b, dtype="u1"
        )
        dataset = dataset.assign(labels=dataset.labels.copy(data=labels))
    assert_same_counts(pantk.evaluate(dataset, maps), {1: (101, 0, 0, 101)})
    unpadded_size = sum(label_map.size for label_map in maps)
    assert sum(scanned_sizes) <= 3 * unpadded_size
    assert sum(computed_sizes) <= 3 * unpadded_size


def test_segment_tables_are_not_padded_to_largest_segment_count():
    dense_map = np.arange(1, 20_001).reshape(100, 200)
    maps = [np.ones((1, 1), int)] * 1000 + [dense_map]
    segment_lists = [[make_segment(1, 1)]] * 1000 + [
        [make_segment(id, 1) for id in range(1, 20_001)]
    ]
    pantk.evaluate(*as_datasets(*generate_pairs(1, seed=0)))  # warm up imports and kernels

    def evaluate_maps():
        result = pantk.evaluate(*as_datasets(maps, segment_lists, maps, segment_lists))
        assert_same_counts(result, {1: (21_000, 0, 0, 21_000)})

    assert measure_peak_bytes(evaluate_maps) < 40e6  # one padded column would take 80 MB


@pytest.mark.parametrize("edit", [lambda d: d, lambda d: d.chunk(x=2)])
def test_overwritten_file_is_reread(tmp_path, edit):
    truth = write_panoptic(tmp_path / "t.json", [[[1, 1, 1, 1]]], [[make_segment(1, 1)]])
    pred = edit(
        pantk.open_coco(write_panoptic(tmp_path / "p.json", [[[1] * 4]], [[make_segment(1, 1)]]))
    )
    assert pantk.evaluate(truth, pred).pq == 1
    write_panoptic(tmp_path / "p.json", [[[1, 1, 1, 0]]], [[make_segment(1, 1)]])
    assert pantk.evaluate(truth, pred).pq == 0.75


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_exception_leaks_no_threads(small_tiles, monkeypatch, error):
    def raise_error(pixels):
        raise error

    sides = as_datasets(*generate_pairs(6, seed=11))
    initial_threads = set(threading.enumerate())
    monkeypatch.setattr(Runs, "from_array", raise_error)
    with pytest.raises(error):
        pantk.evaluate(*sides, workers=3, progress=True)
    assert set(threading.enumerate()) <= initial_threads


@pytest.mark.parametrize(
    ("progress_option", "is_terminal", "delay", "expect_bar"),
    [
        (True, False, 60, True),
        (False, True, 0, False),
        (None, True, 0, True),
        (None, True, 60, False),
        (None, False, 0, False),
    ],
)
def test_progress_bar_depends_on_option_terminal_and_delay(
    small_tiles, monkeypatch, capsys, progress_option, is_terminal, delay, expect_bar
):
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    pantk.evaluate(*as_datasets(*generate_pairs(4, seed=12)), progress=progress_option)
    captured = capsys.readouterr()
    assert ("Scoring" in captured.err, captured.out) == (expect_bar, "")


def test_small_evaluation_does_not_import_xarray_pandas_or_dask(tmp_path):
    script = (
        "import sys, pantk; repr(pantk.evaluate(*sys.argv[1:]));"
        "print(*{'xarray', 'pandas', 'dask'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, *write_random_set(tmp_path, 2, seed=0)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"


def test_dask_callback_receives_tile_tasks(small_tiles):
    truth, _, pred, _ = generate_pair(np.random.default_rng(1), (200, 90))
    sides = [pantk.from_arrays(label_map, void=0) for label_map in (truth, pred)]
    tasks = []
    with Callback(posttask=lambda key, *_: tasks.append(key)):
        with_callback = pantk.evaluate(*sides)
    assert len(tasks) > 16
    assert with_callback.overlaps.equals(pantk.evaluate(*sides).overlaps)


def test_cli_does_not_import_dask_xarray_pandas_or_scipy_linalg(sample_directory):
    code = (
        "import sys; from pantk.cli import main; "
        "main(['eval', '--gt', 'data/truth.json', '--pred', 'data/baseline.json']); "
        "print({'dask', 'xarray', 'pandas', 'scipy.linalg'} & set(sys.modules))"
    )
    # A cluster in an earlier test sets DASK_* variables, which would trigger an import of dask.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("DASK_")
    }
    for _ in range(2):  # the first run may compile kernels, which imports SciPy
        stdout = subprocess.check_output([sys.executable, "-c", code], text=True, env=environment)
    assert stdout.splitlines()[-1] == "set()"


def test_keyboard_interrupt_wrapped_by_numba_is_unwrapped(tmp_path, monkeypatch):
    def raise_wrapped_interrupt(*_):
        raise SystemError("a kernel returned with an exception set") from KeyboardInterrupt()

    np.save(tmp_path / "a.npy", np.eye(3))
    monkeypatch.setattr("pantk.core.runs.find_runs", raise_wrapped_interrupt)
    with pytest.raises(KeyboardInterrupt):
        pantk.evaluate(tmp_path / "a.npy", tmp_path / "a.npy")
