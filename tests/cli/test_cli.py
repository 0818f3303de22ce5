import json
import os
import subprocess
import sys

import hotcoco
import numpy as np
import pytest
from helpers import assert_same_counts, make_segment, write_panoptic, write_random_set

import pantk
from pantk.cli import main


@pytest.fixture
def coco_paths(tmp_path):
    return [str(path) for path in write_random_set(tmp_path, 6, seed=8)]


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "pantk", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_summary_table_matches_hotcoco(coco_paths, capsys):
    peer = hotcoco.panoptic.PanopticEval(*coco_paths)
    peer.evaluate()
    assert main(["eval", "--gt", coco_paths[0], "--pred", coco_paths[1], "--workers", "1"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:5] == peer.summary_lines()
    assert "IoU > 0.5" in lines[5]


def test_json_flag_writes_only_json_to_stdout(tmp_path):
    truth = write_panoptic(tmp_path / "a.json", [[[1, 1, 1]]], [[make_segment(1, 1, area=9)]])
    pred = write_panoptic(tmp_path / "b.json", [[[1, 1, 0]]], [[make_segment(1, 1)]])
    completed = run_cli(
        "eval", "--gt", truth, "--pred", pred, "--json", "--per-class", "--threshold", "0.6"
    )
    output = parse_strict_json(completed.stdout)
    assert output["All"] == pytest.approx({"pq": 2 / 3, "sq": 2 / 3, "rq": 1, "n": 1})
    assert output["Stuff"]["pq"] == -1
    assert output["report"]["params"]["threshold"] == 0.6
    assert "stale" in completed.stderr and "%" not in completed.stderr


def test_input_error_exits_1_without_traceback(coco_paths, tmp_path):
    (tmp_path / "pred" / "2.png").write_bytes(b"\x89PNG")
    completed = run_cli("eval", "--gt", coco_paths[0], "--pred", coco_paths[1])
    assert (completed.returncode, completed.stdout) == (1, "")
    assert completed.stderr.splitlines()[-1].startswith("pantk: error: Image 2:")
    assert "Traceback" not in completed.stderr


def test_control_characters_are_escaped(tmp_path, capsys):
    classes = [{"id": 1, "name": "\x1b[2Jcar", "isthing": 1}]
    path = str(
        write_panoptic(tmp_path / "a.json", [[[1]]], [[make_segment(1, 1)]], categories=classes)
    )
    assert main(["eval", "--gt", path, "--pred", path, "--per-class"]) == 0
    assert "\\x1b[2Jcar" in capsys.readouterr().out


def test_per_side_encodings_and_category_map_are_applied(tmp_path, capsys):
    np.save(tmp_path / "truth.npy", [[7, 7, 26001, 26001, 0]])
    np.save(tmp_path / "pred.npy", [[0, 0, 13, 13, 13]])
    arguments = ["eval", f"--gt={tmp_path}/truth.npy", f"--pred={tmp_path}/pred.npy", "--json"]
    arguments += ["--gt-encoding", "cityscapes", "--pred-encoding", "semantic"]
    for category_map in ("cityscapes_train", '{"0": "road", "13": 26}'):
        assert main([*arguments, "--category-map", category_map]) == 0
        assert parse_strict_json(capsys.readouterr().out)["All"] == {
            "pq": 1,
            "sq": 1,
            "rq": 1,
            "n": 2,
        }


def test_converted_inputs_give_same_saved_result_and_html_report(coco_paths, tmp_path):
    store, masks, result_path, report_path = (
        str(tmp_path / name) for name in ("a.zarr", "b.json", "run.zarr", "r.html")
    )
    assert main(["convert", coco_paths[0], store]) == 0
    assert main(["convert", coco_paths[1], masks, "--format", "rle"]) == 0
    assert main(["convert", coco_paths[1], masks]) == 1
    assert (
        main(["eval", "--gt", store, "--pred", masks, "--save", result_path, "--html", report_path])
        == 0
    )
    assert_same_counts(pantk.open_result(result_path), pantk.evaluate(*coco_paths))
    assert "person" in (tmp_path / "r.html").read_text()


def test_sample_command_reproduces_committed_sample(sample_directory):
    assert main(["sample", "generated", "--images", "2"]) == 0
    for name in ("truth", "baseline", "improved"):
        # Another Pillow version may move an outline by a pixel.
        assert pantk.evaluate(f"generated/{name}.json", f"data/{name}.json").pq > 0.9


def test_startup_imports_no_unused_dependencies(coco_paths):
    def list_imported_modules(*arguments):
        report = run_cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    assert "argparse" in list_imported_modules("--help")
    assert not list_imported_modules("--help") & {"numpy", "numba"}
    heavy_modules = {"xarray", "pandas", "dask.array", "matplotlib", "zarr"}
    assert (
        not list_imported_modules("eval", "--gt", coco_paths[0], "--pred", coco_paths[1])
        & heavy_modules
    )


def test_eval_succeeds_without_writable_numba_cache(coco_paths):
    """With only the locator for notebooks allowed, numba has no cache directory."""
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    completed = run_cli("eval", "--gt", coco_paths[0], "--pred", coco_paths[0], env=environment)
    assert "All       | 100.0" in completed.stdout
    assert completed.stderr.count("compiling") == 1


def test_shared_read_options_skip_input_with_segment_table(tmp_path, capsys):
    truth = write_panoptic(tmp_path / "a.json", [[[1, 1, 0, 0, 0, 0]]], [[make_segment(1, 7)]])
    pantk.to_zarr(truth, tmp_path / "a.zarr")
    np.save(tmp_path / "pred.npy", [[7, 7, 7, 7, 7, 99]])
    for path in (truth, tmp_path / "a.zarr"):
        arguments = ["eval", f"--gt={path}", f"--pred={tmp_path}/pred.npy", "--json"]
        assert main([*arguments, "--encoding", "semantic", "--void", "99"]) == 0
        assert parse_strict_json(capsys.readouterr().out)["All"]["pq"] == 1


@pytest.mark.parametrize(
    "option", ["--level=1", "--offset=1,1", "--gt-semantic=a", "--divisor=9", "--photos=a"]
)
def test_inapplicable_option_is_rejected(coco_paths, option, capsys):
    assert main(["eval", "--gt", coco_paths[0], "--pred", coco_paths[1], option]) == 1
    assert capsys.readouterr().out == ""


def test_overwrite_never_replaces_an_input(coco_paths, tmp_path, capsys):
    truth, masks, store = (str(tmp_path / name) for name in ("a.json", "b.json", "a.zarr"))
    pantk.to_coco(coco_paths[0], truth)
    pantk.to_coco(coco_paths[1], masks, format="rle")
    pantk.to_zarr(coco_paths[0], store)
    commands = [
        ["merge", "--instances", masks, "--like", truth, "--order", "last", "--output", truth],
        ["convert", masks, store, "--like", store],
        ["eval", "--gt", store, "--pred", masks, "--save", f"{store}/run.zarr"],
    ]
    for arguments in commands:
        assert main([*arguments, "--overwrite"]) == 1
        assert "being read" in capsys.readouterr().err
