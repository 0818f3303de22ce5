"""Distributed evaluation on two ranks equals torchmetrics in a single process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("lightning")

from batches import make_batch
from helpers import STUFF, THINGS
from torchmetrics.detection import PanopticQuality


def compute_expected_pq(image_indices):
    preds, target = make_batch(5, seed=0)
    value = PanopticQuality(THINGS, STUFF)(preds[image_indices], target[image_indices])
    return pytest.approx(float(value), abs=1e-6)


def test_two_ranks_match_single_process_in_manual_loop_and_lightning(tmp_path):
    test_directory = Path(__file__).parent
    python_path = os.pathsep.join([str(test_directory.parent), os.environ.get("PYTHONPATH", ".")])
    process = subprocess.run(
        [sys.executable, test_directory / "ranks.py", tmp_path],
        env=os.environ | {"PYTHONPATH": python_path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
    expected_total = compute_expected_pq(slice(5))
    for rank in range(2):
        results = torch.load(tmp_path / f"manual_{rank}.pt")
        assert any("Kept the first prediction of 1 image" in note for note in results.pop("notes"))
        assert {name: float(value) for name, value in results.items()} == {
            "first_batch": compute_expected_pq(slice(4)),
            "padded": expected_total,
            "rank_zero_only": expected_total,
            "gathered": expected_total,
            "step": compute_expected_pq([0, 1]),
            "local": compute_expected_pq([rank]),
        }
        assert torch.load(tmp_path / f"lightning_{rank}.pt") == {
            "epochs": [expected_total] * 2,
            "image_count": 5,
        }
