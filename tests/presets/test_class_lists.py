import json

import pytest
from helpers import assert_same_counts

import pantk
from pantk.formats.options import ReadOptions


def load_categories(name):
    return ReadOptions(categories=name).categories.to_records()


def test_coco_categories_match_panopticapi(real_data):
    path = real_data / "coco" / "panoptic_coco_categories.json"
    assert load_categories("coco") == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("name", "class_count", "thing_count", "expected_names"),
    [
        ("coco", 133, 80, {1: "person", 90: "toothbrush", 92: "banner", 200: "rug-merged"}),
        ("ade20k", 150, 100, {1: "wall", 13: "person", 45: "chest of drawers", 150: "flag"}),
        ("bdd100k", 40, 10, {1: "dynamic", 27: "traffic sign frame", 35: "car", 40: "truck"}),
        ("voc", 20, 20, {1: "aeroplane", 15: "person", 20: "tvmonitor"}),
    ],
)
def test_category_lists_have_expected_counts_and_names(
    name, class_count, thing_count, expected_names
):
    records = load_categories(name)
    names = {entry["id"]: entry["name"] for entry in records}
    assert (len(set(names.values())), sum(entry["isthing"] for entry in records)) == (
        class_count,
        thing_count,
    )
    assert expected_names.items() <= names.items()


def test_position_category_map_indexes_ade20k_list():
    truth = pantk.from_arrays(
        [[0, 1, 2, 1, 2]], semantic=[[0, 1, 1, 13, 13]], categories="ade20k", void=0
    )
    pred = pantk.from_arrays(
        [[0, 0, 0, 1, 2]], semantic=[[0, 0, 0, 12, 12]], like=truth, category_map="position"
    )
    assert_same_counts(pantk.evaluate(truth, pred), {1: (1, 0, 0, 1), 13: (2, 0, 0, 2)})


@pytest.mark.parametrize("name", ["coco", "ade20k"])
def test_category_list_name_as_encoding_raises(name):
    with pytest.raises(pantk.InputError, match=f'categories="{name}"'):
        pantk.from_arrays([[1]], encoding=name)
