"""Run panoptica in its own environment: read JSON jobs from stdin, write results to stdout."""

import contextlib
import io
import json
import sys
import time

import numpy as np
from panoptica import (
    ConnectedComponentsInstanceApproximator,
    InputType,
    Metric,
    NaiveThresholdMatching,
    Panoptica_Evaluator,
)

DISTANCES = {
    "dice": "sq_dsc",
    "assd": "sq_assd",
    "hd95": "sq_hd95",
    "nsd": "sq_nsd",
    "rvd": "sq_rvd",
}


def compute_scores(
    truth: np.ndarray, pred: np.ndarray, spacing: list[float], components: bool
) -> dict:
    distance_metrics = (
        [] if components else [Metric.DSC, Metric.ASSD, Metric.HD95, Metric.NSD, Metric.RVD]
    )
    evaluator = Panoptica_Evaluator(
        expected_input=InputType.SEMANTIC if components else InputType.UNMATCHED_INSTANCE,
        instance_approximator=ConnectedComponentsInstanceApproximator() if components else None,
        instance_matcher=NaiveThresholdMatching(),
        instance_metrics=[Metric.IOU, *distance_metrics],
        global_metrics=[],
    )
    results = evaluator.evaluate(pred, truth, result_all=False, voxelspacing=tuple(spacing))
    names = {"pq": "pq"} | ({} if components else DISTANCES)
    return {
        pantk_name: float(getattr(results["ungrouped"], panoptica_name))
        for pantk_name, panoptica_name in names.items()
    }


if __name__ == "__main__":
    for line in sys.stdin:
        job = json.loads(line)
        label_maps = [np.load(job.pop(side)) for side in ("truth", "pred")]
        with contextlib.redirect_stdout(io.StringIO()):
            start = time.perf_counter()
            scores = compute_scores(*label_maps, **job)
            elapsed = time.perf_counter() - start
        print("result", json.dumps([elapsed, scores]), flush=True)
