"""Published values, on real public label files."""

import json

import numpy as np
import pytest
from helpers import assert_same_counts, get_counts, make_segment
from PIL import Image

import pantk


def test_coco_png_mask_and_two_channel_formats_agree(real_data):
    directory = real_data / "coco"
    png = pantk.open_coco(directory / "panoptic_examples.json")
    masks = pantk.open_coco(directory / "panoptic_coco_detection_format.json")
    channels = pantk.open_labels(
        directory / "panoptic_examples_2ch_format", encoding="channels", void=0, like=png
    )
    expected = {}
    for entry in json.loads((directory / "panoptic_examples.json").read_text())["annotations"]:
        for segment_info in entry["segments_info"]:
            tp = expected.get(segment_info["category_id"], [0])[0] + 1 - segment_info["iscrowd"]
            expected[segment_info["category_id"]] = (tp, 0, 0, tp)
    for truth, pred in [(png, png), (png, masks), (masks, png), (png, channels), (masks, channels)]:
        result = pantk.evaluate(truth, pred)
        assert_same_counts(result, expected)
        assert result.summary.n.values.tolist() == (
            [8, 4, 4] if truth is png else [8, 0, 0]
        )  # no isthing


@pytest.mark.parametrize("name", ["panoptic_val2017.json", "panoptic_train2017.json"])
def test_coco_files_with_only_annotations_match_themselves(real_data, name):
    path = real_data / "coco" / name
    categories = json.loads((real_data / "coco/panoptic_coco_categories.json").read_text())
    result = pantk.evaluate(pantk.open_coco(path, categories=categories), path)
    segments = json.loads(path.read_text())["annotations"][0]["segments_info"]
    assert result.pq == 1
    assert result.summary.tp[0] == sum(not entry["iscrowd"] for entry in segments)


def evaluate_deeplab(directory, names, **rules):
    classes = {"team": {198: 2}, "bird": {92: 5, 176: 3, 255: 4}, "cat": {255: 6}}
    class_by_color = np.array([0, 1, 3, 5, 2, 4, 6])  # by 4 × red + 2 × green + blue
    truths, segment_lists, instances, semantic = [], [], [], []
    for name in names:
        truths.append(np.array(Image.open(next(directory.glob(f"{name}_gt*"))).convert("L")))
        ids = np.unique(truths[-1][truths[-1] > 0]).tolist()
        segment_lists.append([make_segment(id, classes[name].get(id, 1)) for id in ids])
        instances.append(np.array(Image.open(directory / f"{name}_pred_instance.png").convert("L")))
        colors = np.array(Image.open(directory / f"{name}_pred_class.png").convert("RGB"))
        semantic.append(class_by_color[(colors > 0) @ np.array([4, 2, 1])])
    categories = [{"id": id, "isthing": 1} for id in range(1, 7)]
    truth = pantk.from_arrays(truths, segments=segment_lists, categories=categories)
    return pantk.evaluate(truth, pantk.from_arrays(instances, semantic=semantic, void=0), **rules)


@pytest.mark.parametrize(
    ("names", "scores"),
    [
        (["team"], (0.621563, 0.646650, 0.966667)),
        (["team", "bird", "cat"], (0.768555, 0.776917, 0.988889)),
    ],
)
def test_scores_match_deeplab(real_data, names, scores):
    result = evaluate_deeplab(real_data / "deeplab", names)
    assert (result.pq, result.sq, result.rq) == pytest.approx(scores, abs=1e-6)


@pytest.mark.parametrize(
    ("boundary", "expected"), [(None, (7, 0, 1, 5.268271)), (0.02, (2, 5, 6, 1.020909))]
)
def test_counts_match_expected_values_on_deeplab_team_image(real_data, boundary, expected):
    result = evaluate_deeplab(real_data / "deeplab", ["team"], boundary=boundary)
    assert get_counts(result)[1] == pytest.approx(expected, abs=1e-6)


def test_covering_matches_deeplab(real_data):
    covering = evaluate_deeplab(real_data / "deeplab", ["team"]).covering()
    assert covering.pc[0] == pytest.approx(0.6208296732, abs=1e-10)


NUCLEI = {
    ("EM_Data", "Cellpose"): [(95, 7, 8, 0.785724), (84, 18, 19, 0.714192)],
    ("EM_Data", "Stardist"): [(92, 14, 11, 0.625959), (33, 73, 70, 0.248629)],
    ("EM_Data", "U3D-BCD"): [(88, 9, 15, 0.725934), (73, 24, 30, 0.623696)],
    ("CT_Data", "Cellpose"): [(110, 83, 44, 0.454640), (49, 144, 105, 0.225918)],
    ("CT_Data", "Stardist"): [(128, 29, 26, 0.620368), (81, 76, 73, 0.418211)],
    ("CT_Data", "U3D-BCD"): [(134, 63, 20, 0.577266), (81, 116, 73, 0.375867)],
    ("2P_Functional_Planes", "Cellpose"): [(304, 76, 189, 0.556328), (223, 157, 270, 0.433659)],
    ("2P_Functional_Planes", "Stardist"): [(363, 98, 130, 0.576792), (207, 254, 286, 0.359895)],
    ("2P_Functional_Planes", "U3D-BCD"): [(164, 146, 329, 0.294674), (77, 233, 416, 0.157856)],
}


def get_nuclei_directories(real_data, name, model):
    return real_data / "nuclei" / name / "gt", real_data / "nuclei" / name / "prediction" / model


@pytest.mark.parametrize(("name", "model"), NUCLEI)
def test_nuclei_counts_and_pq_match_expected_values(real_data, name, model):
    result = pantk.evaluate(*get_nuclei_directories(real_data, name, model))
    for threshold, expected in zip((0.5, 0.75), NUCLEI[name, model], strict=True):
        rescored = result.rescore(threshold=threshold)
        assert (*get_counts(rescored)[1][:3], rescored.pq) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("model", ["Cellpose", "Stardist", "U3D-BCD"])
@pytest.mark.parametrize("name", ["2P_Functional_Planes", "CT_Data"])
def test_nuclei_scores_match_stardist(real_data, name, model):
    matching = pytest.importorskip("stardist.matching")
    import tifffile

    directories = get_nuclei_directories(real_data, name, model)
    read_image = tifffile.imread if name == "CT_Data" else lambda path: np.array(Image.open(path))
    thresholds = [step / 10 for step in range(1, 10)]
    maps = [[read_image(path) for path in sorted(directory.iterdir())] for directory in directories]
    peer_results = matching.matching_dataset(*maps, thresh=thresholds, show_progress=False)
    result = pantk.evaluate(*directories, protocol="stardist")
    for threshold, expected in zip(thresholds, peer_results, strict=True):
        actual = result.rescore(threshold=threshold).summary.sel(group="all")
        for key in ("tp", "fp", "fn", "precision", "recall", "f1", "accuracy"):
            assert actual[key].item() == pytest.approx(getattr(expected, key))
        assert actual.pq.item() == pytest.approx(expected.panoptic_quality, abs=1e-5)


def test_spine_counts_and_pq_match_expected_values(real_data):
    paths = real_data / "spine/ref.nii.gz", real_data / "spine/pred.nii.gz"
    datasets = [pantk.open_labels(path, encoding="instances") for path in paths]
    for result in (pantk.evaluate(*paths, encoding="instances"), pantk.evaluate(*datasets)):
        assert (*get_counts(result)[1][:3], result.pq) == pytest.approx(
            (19, 3, 3, 0.719252), abs=2e-6
        )


@pytest.mark.parametrize(("name", "model"), NUCLEI)
def test_crops_and_slices_of_nuclei_are_not_refused(real_data, name, model):
    rng, scored_count = np.random.default_rng(0), 0
    truth = pantk.open_labels((directories := get_nuclei_directories(real_data, name, model))[0])
    sides = [side.labels.values for side in (truth, pantk.open_labels(directories[1], like=truth))]
    assert pantk.evaluate(*directories).notes == []
    for _ in range(40):
        planes = [side.reshape(-1, *side.shape[-2:]) for side in sides]
        size, index = rng.choice([48, 96, 256]), rng.integers(len(planes[0]))
        top, left = (rng.integers(max(length - size, 1)) for length in planes[0].shape[1:])
        crops = [side[index, top : top + size, left : left + size].clip(0) for side in planes]
        if len(np.unique(crops[0])) > 2 and len(np.unique(crops[1])) > 2:  # not binary masks
            assert 0 <= pantk.evaluate(*crops).pq <= 1
            scored_count += 1
    assert scored_count >= 5
