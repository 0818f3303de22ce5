import json
import multiprocessing
import os

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_counts, expect_finding, write_random_set

import pantk
from pantk.cli import main
from pantk.engine import reduce, tiles

distributed = pytest.importorskip("distributed")
VOLUME = ("z", "y", "x")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 2000)
    monkeypatch.setattr(tiles, "MIN_BATCH_PIXELS", 2000)
    monkeypatch.setattr(reduce, "LOCAL_PIXELS", 2000)


@pytest.fixture
def volumes():
    truth = (
        np.random.default_rng(0).integers(0, 60, (6, 6, 6)).repeat(5, 0).repeat(5, 1).repeat(5, 2)
    )
    return truth * 10**15, np.roll(truth, 1, axis=1)


def test_cluster_runs_writers_and_matches_local_counts(cluster, tmp_path, capsys):
    truth, pred = write_random_set(tmp_path, 20, seed=2)
    expected = pantk.evaluate(truth, pred, boundary=0.05)
    with distributed.Client(cluster) as client, distributed.get_task_stream(client) as stream:
        pantk.to_zarr(truth, tmp_path / "truth.zarr")
        pantk.to_coco(pred, tmp_path / "masks.json", format="rle")
        result = pantk.evaluate(
            tmp_path / "truth.zarr", tmp_path / "masks.json", boundary=0.05, progress=True
        )
    assert_same_counts(result, expected)
    assert {"scoring", "writing"} <= {task["key"][0].split("-")[0] for task in stream.data}
    assert "Scoring" in capsys.readouterr().err


def test_persisted_volume_matches_local_overlaps(cluster, volumes):
    expected = pantk.evaluate(*(pantk.from_arrays(side, dims=VOLUME) for side in volumes))
    with distributed.Client(cluster):
        persisted = da.from_array(volumes[1], chunks=(7, 30, 11)).persist()
        result = pantk.evaluate(
            *(pantk.from_arrays(array, dims=VOLUME) for array in (volumes[0], persisted))
        )
    pd.testing.assert_frame_equal(result.overlaps, expected.overlaps)


def test_worker_crash_does_not_change_overlaps(cluster, volumes, tmp_path):
    expected = pantk.evaluate(*(pantk.from_arrays(side, dims=VOLUME) for side in volumes))
    crash_marker = tmp_path / "died"

    def crash_once(block, block_id=None):
        if block_id == (1, 1, 1) and not crash_marker.exists():
            crash_marker.touch()
            os._exit(1)
        return block

    pred = da.from_array(volumes[1], chunks=10)
    pred = pred.map_blocks(crash_once, meta=pred._meta)
    with distributed.Client(cluster):
        result = pantk.evaluate(
            *(pantk.from_arrays(array, dims=VOLUME) for array in (volumes[0], pred))
        )
    assert crash_marker.exists()
    pd.testing.assert_frame_equal(result.overlaps, expected.overlaps)


def test_cli_with_scheduler_reports_scores_and_read_errors(cluster, tmp_path, capsys):
    truth, pred = write_random_set(tmp_path, 5, seed=2)
    arguments = ["eval", "--gt", str(truth), "--pred", str(pred), "--json"]
    arguments += ["--scheduler", cluster.scheduler_address]
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out)["All"]["pq"] == pantk.evaluate(truth, pred).pq
    (tmp_path / "pred" / "3.png").unlink()
    with expect_finding("unreadable", "pred") as raised:
        pantk.evaluate(truth, pred)
    (finding,) = raised.value.findings
    assert finding.images == (3,)
    assert main(arguments) == 1
    assert str(finding) in capsys.readouterr().err


def test_small_in_memory_inputs_submit_no_cluster_tasks(cluster):
    with distributed.Client(cluster) as client, distributed.get_task_stream(client) as stream:
        evaluator = pantk.Evaluator()
        evaluator.update([[1, 1]], [[1, 1]])
        assert pantk.evaluate(pantk.from_arrays([[1, 1]]), [[1, 0]]).pq == 0
    assert (evaluator.result().pq, stream.data) == (1, [])


def _exit_with_pq(*sides):
    os._exit(0 if pantk.evaluate(*sides).pq == 1 else 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_does_not_block_on_parent_client(cluster, tmp_path):
    truth, _ = write_random_set(tmp_path, 5, seed=2)
    with distributed.Client(cluster):
        for side in ([[1, 1]], truth, pantk.open_coco(truth).chunk(x=9)):
            child = multiprocessing.get_context("fork").Process(
                target=_exit_with_pq, args=[side] * 2
            )
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0


def test_components_and_distances_on_cluster_match_local_results(cluster, volumes, tmp_path):
    options = {"dims": VOLUME, "spacing": (3, 1, 1), "components": True}
    evaluate_options = {"measure": ["distances"], "exclude_border": True, "min_area": 101}
    expected = pantk.evaluate(
        *(pantk.from_arrays(side, **options) for side in volumes), **evaluate_options
    )
    pantk.to_zarr(pantk.from_arrays(volumes[0], **options), tmp_path / "truth.zarr")
    pred = pantk.from_arrays(da.from_array(volumes[1], chunks=(7, 11, 13)), **options)
    with distributed.Client(cluster) as client, distributed.get_task_stream(client) as stream:
        result = pantk.evaluate(tmp_path / "truth.zarr", pred, **evaluate_options)
    assert {"labelling", "measuring"} <= {str(task["key"][0]).split("-")[0] for task in stream.data}
    assert result.summary.tp[0] > 20
    pd.testing.assert_frame_equal(result.segments, expected.segments)
