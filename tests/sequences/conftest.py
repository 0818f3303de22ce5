import importlib.util
import sys
import types
from importlib import import_module

import pytest


@pytest.fixture
def nuscenes_evaluators(monkeypatch):
    """Import nuscenes-devkit's two evaluators without running its package's `__init__`."""
    spec = importlib.util.find_spec("nuscenes")
    if spec is None:
        pytest.skip("nuscenes-devkit is not installed")
    package = types.ModuleType("nuscenes")
    package.__path__ = spec.submodule_search_locations
    monkeypatch.setitem(sys.modules, "nuscenes", package)
    segmentation = import_module("nuscenes.eval.panoptic.panoptic_seg_evaluator")
    tracking = import_module("nuscenes.eval.panoptic.panoptic_track_evaluator")
    return segmentation.PanopticEval, tracking.PanopticTrackingEval
