"""Input over the size limits raises before allocation, and valid input uses bounded memory."""

import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from helpers import CATEGORIES, make_segment, write_panoptic
from png_files import SIGNATURE, make_chunk

import pantk
from pantk.engine.tiles import plan_batches
from pantk.formats.dataset.unpack import unpack_dataset

MEMORY_LIMITED_SCRIPT = """
import resource, sys, pantk
pantk.evaluate([[1]], [[1]])
for path in sys.argv[1:]:
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 500 * 2**20, resource.RLIM_INFINITY))
    try:
        pantk.evaluate(path, path)
    except pantk.InputError as error:
        print(str(error).replace(chr(10), " "))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS and /proc/self/statm")
def test_huge_declared_sizes_raise_under_memory_limit(tmp_path):
    def write_png(name, side_length):
        path = write_panoptic(tmp_path / f"{name}.json", [[[1]]], [[make_segment(1, 1)]])
        file = tmp_path / name / "1.png"
        header = make_chunk(
            b"IHDR", struct.pack(">IIBBBBB", side_length, side_length, 8, 2, 0, 0, 0)
        )
        file.write_bytes(SIGNATURE + header + file.read_bytes()[33:])
        return path

    def write_mask(name, side_length, segmentation):
        document = {
            "images": [{"id": 1, "height": side_length, "width": side_length}],
            "annotations": [{"image_id": 1, "category_id": 1, "segmentation": segmentation}],
        }
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
        return tmp_path / f"{name}.json"

    cases = {
        write_png("over", 2**31 - 1): "limit of 1,073,741,824",
        write_png("within", 30000): "too few rows",
        write_mask(
            "rle", 10**6, {"size": [10**6] * 2, "counts": [0, 10**12]}
        ): "limit of 1,073,741,824",
        write_mask("far", 100, [[0, 0, 1e12, 0, 0, 5]]): "far outside",
        write_mask("long", 30000, [[0, 0, 29999, 29999] * 5000]): "limit of 10,000,000",
    }
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *cases], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    for message, expected in zip(process.stdout.splitlines(), cases.values(), strict=True):
        assert expected in message


def test_graph_size_is_bounded_at_120_000_images(tmp_path):
    ids = np.arange(120_000).tolist()
    document = {
        "images": [{"id": n, "height": 480, "width": 640} for n in ids],
        "annotations": [{"image_id": n, "file_name": f"{n}.png", "segments_info": []} for n in ids],
        "categories": CATEGORIES,
    }
    dataset = pantk.open_coco(document, folder=tmp_path)
    assert len(dataset.labels.data.dask.layers) == 2
    assert len(plan_batches([unpack_dataset(dataset).source])) < 1500
