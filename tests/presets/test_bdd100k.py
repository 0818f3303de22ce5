import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_counts, expect_finding, score_as
from PIL import Image

import pantk

ROAD, UNLABELED = (7, 0, 0, 7), (0, 0, 0, 0)
# Two cars that differ only in blue, a crowd, an ignored car, and a panoptic-only class.
CAR, OTHER_CAR, CROWD, IGNORED = (35, 0, 0, 31), (35, 12, 1, 31), (35, 2, 0, 32), (35, 1, 0, 33)
GROUND = (3, 0, 0, 3)
TRUTH = [[ROAD, ROAD, ROAD, CAR, CAR, OTHER_CAR, CROWD, IGNORED, GROUND, UNLABELED, (35, 0, 0, 0)]]
CARS = [(35, 0, 0, instance_id) for instance_id in range(1, 7)]
PRED = [
    [
        ROAD,
        ROAD,
        CARS[0],
        CARS[1],
        CARS[1],
        CARS[2],
        CARS[3],
        CARS[4],
        UNLABELED,
        CARS[5],
        UNLABELED,
    ]
]
EXPECTED_COUNTS = {3: (0, 0, 1, 0), 7: (1, 0, 0, 2 / 3), 35: (2, 1, 0, 2)}


def save_png(path, pixels):
    Image.fromarray(np.array(pixels, np.uint8)).save(path)
    return path


def save_npy(path, pixels):
    np.save(path.with_suffix(".npy"), np.array(pixels, np.uint8))
    return path.with_suffix(".npy")


INPUT_FACTORIES = {
    "png": save_png,
    "npy": save_npy,
    "list": lambda _, pixels: pixels,
    "array": lambda _, pixels: np.array(pixels, np.uint8),
    "batch": lambda _, pixels: [np.array(pixels)],
    "data_array": lambda _, pixels: xr.DataArray([pixels], dims=("image", "y", "x", "rgba")),
}


@pytest.mark.parametrize("make_input", INPUT_FACTORIES.values(), ids=INPUT_FACTORIES)
def test_bitmask_files_and_arrays_give_same_counts(make_input, tmp_path):
    sides = make_input(tmp_path / "a.png", TRUTH), make_input(tmp_path / "b.png", PRED)
    assert_same_counts(score_as(*sides, encoding="bdd100k"), EXPECTED_COUNTS)
    without_crowds = score_as(*sides, encoding="bdd100k", crowds=False)
    assert_same_counts(without_crowds, EXPECTED_COUNTS | {35: (4, 1, 0, 4)})


def test_zarr_round_trip_preserves_crowds(tmp_path):
    truth = pantk.open_labels(save_png(tmp_path / "a.png", TRUTH), encoding="bdd100k")
    assert (truth.sizes["category"], int((truth.isthing == 1).sum())) == (40, 10)
    pantk.to_zarr(truth, tmp_path / "a.zarr")
    pred = pantk.from_arrays(PRED, encoding="bdd100k", like=truth)
    assert_same_counts(pantk.evaluate(tmp_path / "a.zarr", pred), EXPECTED_COUNTS)


def test_stuff_respects_fuse_stuff_and_ignore_flag():
    truth = [[ROAD, ROAD, ROAD, (30, 1, 0, 30)]]
    pred = [[ROAD, ROAD, (7, 0, 0, 8), (30, 0, 0, 30)]]
    assert_same_counts(score_as(truth, pred, encoding="bdd100k"), {7: (1, 1, 0, 2 / 3)})
    fused = [
        pantk.from_arrays(pixels, encoding="bdd100k", fuse_stuff=True) for pixels in (truth, pred)
    ]
    assert_same_counts(pantk.evaluate(*fused), {7: (1, 0, 0, 1)})


def test_instance_bitmasks_require_suggested_category_map():
    truth = [[(3, 0, 0, 1), (3, 0, 0, 2), UNLABELED]]
    pred = [[(3, 0, 0, 1), (3, 0, 0, 2), (3, 0, 0, 3)]]
    with expect_finding("bdd_task", "truth") as raised:
        score_as(truth, pred, encoding="bdd100k")
    assert "category_map=[None, 31, 32, 35, 40" in str(raised.value)
    for options, expected in [
        ({"background": 0, "category_map": [None, 31, 32, 35]}, {35: (2, 1, 0, 2)}),
        ({"category_map": [None, *range(1, 41)]}, {3: (2, 0, 0, 2)}),
    ]:
        sides = [
            pantk.from_arrays(pixels, encoding="bdd100k", **options) for pixels in (truth, pred)
        ]
        assert_same_counts(pantk.evaluate(*sides), expected)


@pytest.mark.parametrize(
    ("input_type", "pixels", "options", "message"),
    [
        ("png", [[(128, 64, 128, 255)]], {}, r"bdd100k.*\(128, 64, 128, 255\)"),
        ("array", [[(35, 16, 0, 1)]], {}, r"bdd100k.*\(35, 16, 0, 1\)"),
        ("png", [[(35, 0, 0)]], {}, "is not RGBA"),
        ("png", [[35]], {}, "is not RGBA"),
        ("png", [[CAR]], {"channel": 0}, "omit channel="),
        ("array", [[(35, 0, 0)]], {}, "needs a last axis of RGBA"),
        ("array", [[7, 7, 35, 35]], {}, "needs a last axis of RGBA"),
        ("list", [[(35, 0, 0, 256)]], {}, "from 0 to 255"),
        ("list", [[(0.1, 0, 0, 1)]], {}, "from 0 to 255"),
    ],
)
def test_invalid_bitmask_raises(input_type, pixels, options, message, tmp_path):
    source = INPUT_FACTORIES[input_type](tmp_path / "a.png", pixels)
    with pytest.raises(pantk.InputError, match=message):
        score_as(source, source, encoding="bdd100k", **options)
