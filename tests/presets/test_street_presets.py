import numpy as np
import pytest
from helpers import assert_same_counts, score_as

import pantk

# Road, an ignored class, a crowd of cars, two cars and a caravan, which is ignored too.
PACKED = {
    "cityscapes": [[7, 4, 26, 26000, 26001, 29000]],
    "kitti": [[7 * 256, 4 * 256, 26 * 256, 26 * 256 + 1, 26 * 256 + 2, 29 * 256 + 1]],
}


@pytest.mark.parametrize("name", PACKED)
def test_preset_defines_void_crowds_and_colors(name):
    truth = pantk.from_arrays(PACKED[name], encoding=name)
    pred = pantk.from_arrays([[0, 0, 1, 2, 3, 4]], semantic=[[7, 7, 26, 26, 26, 26]])
    result = pantk.evaluate(truth, pred)
    assert_same_counts(result, {7: (1, 0, 0, 1), 26: (2, 0, 0, 2)})
    assert (result.inputs["truth"]["encoding"], truth.color.sel(category=23)) == (name, "#4682b4")
    without_crowds = pantk.from_arrays(PACKED[name], encoding=name, crowds=False)
    assert_same_counts(pantk.evaluate(without_crowds, pred), {7: (1, 0, 0, 1), 26: (3, 0, 0, 3)})


@pytest.mark.parametrize(("name", "other_name"), [("cityscapes", "kitti"), ("kitti", "cityscapes")])
@pytest.mark.parametrize("column", [0, 3])
def test_values_of_other_encoding_raise(name, other_name, column):
    dataset = pantk.from_arrays(np.array(PACKED[other_name])[:, [column]], encoding=name)
    with pytest.raises(
        pantk.InputError, match=f'"{name}" cannot hold the value {PACKED[other_name][0][column]}'
    ):
        pantk.evaluate(dataset, dataset)


def test_label_ids_read_as_train_ids_raise():
    dataset = pantk.from_arrays(
        PACKED["cityscapes"], encoding="cityscapes", category_map="cityscapes_train"
    )
    with pytest.raises(pantk.InputError, match="cannot hold the value 26"):
        pantk.evaluate(dataset, dataset)


def test_kitti_accepts_instance_ids_on_stuff_and_ignored_classes():
    buildings_and_dynamic = [[11 * 256 + 1, 11 * 256 + 2, 5 * 256 + 1]]
    result = score_as(buildings_and_dynamic, [[11 * 256] * 3], encoding="kitti")
    assert_same_counts(result, {11: (1, 0, 0, 1)})
