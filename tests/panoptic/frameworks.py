"""A program that calls panopticapi in the ways that detectron2, mmdetection and DETR do.

    python frameworks.py DIRECTORY {reference,shadow,standalone}

It prints the results as JSON. "shadow" and "standalone" call `pantk.panoptic.install()`, and
"standalone" also makes the original panopticapi unimportable.
"""

import contextlib
import io
import json
import multiprocessing
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import numpy as np
from PIL import Image

GROUPS = {"All": None, "Things": True, "Stuff": False}


def read_ids(path):
    from panopticapi.utils import rgb2id

    return rgb2id(np.asarray(Image.open(path), dtype=np.uint32))


def iter_predictions(directory):
    for entry in json.loads((directory / "pred.json").read_text())["annotations"]:
        yield entry, read_ids(directory / "pred" / entry["file_name"])


def write_predictions(directory, name, first_id):
    """Renumber and write each prediction. Repeat image 1, shifted, as sampler padding."""
    from panopticapi.utils import id2rgb

    (directory / name).mkdir(exist_ok=True)
    entries, predictions = [], list(iter_predictions(directory))
    for entry, ids in [
        *predictions,
        (predictions[0][0], np.roll(predictions[0][1], 1)),
    ]:
        renumbered, segments = np.zeros(ids.shape, np.int32), []
        for segment_id, segment in enumerate(entry["segments_info"], first_id):
            renumbered[ids == segment["id"]] = segment_id
            segments.append(
                {"id": segment_id, "category_id": segment["category_id"], "isthing": True}
            )
        file_name = f"{len(entries)}.png"
        Image.fromarray(id2rgb(renumbered)).save(directory / name / file_name)
        entries.append(entry | {"file_name": file_name, "segments_info": segments})
    return entries


def run_like_detectron2(directory):
    """Replace the annotations of the truth JSON, store the PNGs separately, and import lazily."""
    document = json.loads((directory / "truth.json").read_text())
    document["annotations"] = write_predictions(directory, "panoptic_eval", first_id=1)
    (directory / "predictions.json").write_text(json.dumps(document))
    from panopticapi.evaluation import pq_compute

    json_paths = str(directory / "truth.json"), str(directory / "predictions.json")
    return pq_compute(
        *json_paths,
        gt_folder=str(directory / "truth"),
        pred_folder=str(directory / "panoptic_eval"),
    )


def run_like_detr(directory):
    """Write only annotations, in the PNG directory, with ids from 0; pass the truth as a Path."""
    from panopticapi.evaluation import pq_compute

    path = directory / "detr" / "predictions.json"
    text = json.dumps({"annotations": write_predictions(directory, "detr", first_id=0)})
    path.write_text(text)
    return pq_compute(
        directory / "truth.json",
        str(path),
        gt_folder=directory / "truth",
        pred_folder=str(path.parent),
    )


def count_corner_matches(pairs, directory):
    """Fill a PQStat directly, as mmdetection does, with arbitrary counts from pixel (0, 0)."""
    import panopticapi  # noqa: F401 (mmdetection's availability check)
    from panopticapi.evaluation import OFFSET, VOID, PQStat

    stat = PQStat()
    for truth_entry, pred_entry in pairs:
        corner = int(read_ids(directory / "truth" / truth_entry["file_name"])[0, 0]) * OFFSET + VOID
        for segment in truth_entry["segments_info"]:
            if segment["id"] == corner // OFFSET:
                stat[segment["category_id"]].tp += 1
                stat[segment["category_id"]].iou += 1 / segment["area"]
            else:
                stat[segment["category_id"]].fn += 1
        stat[pred_entry["segments_info"][0]["category_id"]].fp += 1
    return stat, PQStat.__module__.partition(".")[0]


def average_stats(stats, categories):
    from panopticapi.evaluation import PQStat

    total = PQStat()
    for stat in stats:
        total += stat
    averages = {
        name: total.pq_average(categories, isthing=isthing) for name, isthing in GROUPS.items()
    }
    return {
        name: {"mean": average[0], "classes": list(average[1].values())}
        for name, average in averages.items()
    }


def run_like_mmdetection(directory, start_method):
    """Send arrays of pairs, one of them empty, to a pool that returns pickled PQStats."""
    from panopticapi.evaluation import pq_compute_multi_core, pq_compute_single_core

    truth = json.loads((directory / "truth.json").read_text())
    categories = {category["id"]: category for category in truth["categories"]}
    pairs = list(
        zip(truth["annotations"], (entry for entry, _ in iter_predictions(directory)), strict=True)
    )
    chunks = np.array_split(pairs, [3, 3])
    arguments = str(directory / "truth"), str(directory / "pred"), categories
    multi_core_stat = pq_compute_multi_core(pairs, *arguments)  # starts threads before the fork
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        custom_results = [
            pool.apply_async(count_corner_matches, (chunk, directory)).get(120) for chunk in chunks
        ]
        jobs = [
            pool.apply_async(pq_compute_single_core, (0, chunk, *arguments)) for chunk in chunks
        ]
        return custom_results[0][1], {
            "custom counting": average_stats([stat for stat, _ in custom_results], categories),
            "single core": average_stats([job.get(120) for job in jobs], categories),
            "multi core": average_stats([multi_core_stat], categories),
        }


def hide_original_panopticapi():
    """Make the original panopticapi unimportable."""

    def find_spec(name, path=None, target=None, find=PathFinder.find_spec):
        spec = find(name, path, target)
        if spec and name.startswith("panopticapi"):
            return spec if Path(spec.origin).parts[-4:-2] == ("panoptic", "installed") else None
        return spec

    PathFinder.find_spec = find_spec


if __name__ == "__main__":  # so a spawned worker does not call install() itself
    directory, mode = Path(sys.argv[1]), sys.argv[2]
    if mode == "standalone":
        hide_original_panopticapi()
    if mode != "reference":
        import pantk.panoptic

        pantk.panoptic.install()
    with contextlib.redirect_stdout(io.StringIO()):
        results = {"detectron2": run_like_detectron2(directory), "DETR": run_like_detr(directory)}
        workers = set()
        for method in multiprocessing.get_all_start_methods():
            worker, results[f"mmdetection, {method}"] = run_like_mmdetection(directory, method)
            workers.add(worker)
    print(json.dumps({"results": results, "workers": sorted(workers)}))
