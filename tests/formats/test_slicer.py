"""3D Slicer's segmentations: named segments, layers, and arrays cropped to their segments."""

import nibabel
import nrrd
import numpy as np
import pytest
from helpers import expect_finding, expect_input_error, get_counts

import pantk

NAMES = {1: "liver", 2: "spleen"}
ORGANS = np.zeros((10, 8, 6), np.uint8)
ORGANS[2:4, 2:4, 1:3], ORGANS[5:7, 3:6, 2:4] = 1, 2
BOX = np.s_[2:7, 2:6, 1:4]


def write_segmentation(path, pixels, names=NAMES, box=np.s_[0:, 0:, 0:], layers=None):
    directions = np.diag([-1.0, -2, 3])
    header = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([[np.nan] * 3, directions]) if layers else directions,
        "space origin": directions @ [axis.start for axis in box],
        "kinds": ["list"] * bool(layers) + ["domain"] * 3,
        "Segmentation_MasterRepresentation": "Binary labelmap",
    }
    for index, value in enumerate(names):
        fields = {"Name": f"@{index}", "LabelValue": value, "Layer": layers[index] if layers else 0}
        header |= {f"Segment{index}_{key}": str(field) for key, field in fields.items()}
    path.parent.mkdir(exist_ok=True)
    nrrd.write(str(path), pixels[..., *box], header)
    text, separator, data = path.read_bytes().partition(b"\n\n")
    for index, name in enumerate(names.values()):  # Slicer writes UTF-8, and pynrrd cannot
        text = text.replace(f"@{index}".encode(), name.encode())
    path.write_bytes(text + separator + data)
    return path


def write_nifti(path, pixels):
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(pixels, np.diag([1, 2, 3, 1])), path)
    return path


@pytest.mark.parametrize("encoding", [None, "semantic"])
@pytest.mark.parametrize("names", [("liver", "spleen"), ("肝", "脾")])
def test_names_are_categories(tmp_path, encoding, names):
    truth = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS, dict(enumerate(names, 1)))
    renumbered = np.where(ORGANS == 2, 5, ORGANS)
    pred = write_segmentation(tmp_path / "p.seg.nrrd", renumbered, {1: names[0], 5: names[1]})
    result = pantk.evaluate(truth, pred, encoding=encoding)
    assert (result.pq, *result.per_class.name.values) == (1, *names)
    swapped = write_segmentation(tmp_path / "s.seg.nrrd", ORGANS, dict(enumerate(names[::-1], 1)))
    assert pantk.evaluate(truth, swapped, encoding=encoding).pq == 0


def test_files_of_one_side_may_number_classes_differently(tmp_path):
    write_segmentation(tmp_path / "t/a.seg.nrrd", ORGANS)
    write_segmentation(tmp_path / "t/b.seg.nrrd", (3 - ORGANS) % 3, {1: "spleen", 2: "liver"})
    for name in "ab":
        write_nifti(tmp_path / f"p/{name}.nii.gz", ORGANS)
    result = pantk.evaluate(tmp_path / "t", tmp_path / "p")
    assert get_counts(result) == {1: (2, 0, 0, 2), 2: (2, 0, 0, 2)}


def test_segments_of_one_name_are_instances(tmp_path):
    truth = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS, {1: "cyst", 2: "cyst"})
    pred = write_segmentation(tmp_path / "p.seg.nrrd", ORGANS // 2, {1: "cyst"})
    assert get_counts(pantk.evaluate(truth, pred)) == {1: (1, 0, 1, 1)}


def test_default_names_require_encoding(tmp_path):
    path = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS, {1: "Segment_1", 2: "Segment_2"})
    with expect_finding("volume_values"):
        pantk.evaluate(path, path)
    assert get_counts(pantk.evaluate(path, path, encoding="instances")) == {1: (2, 0, 0, 2)}


def test_unknown_name_is_refused_until_listed_or_ignored(tmp_path):
    truth = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS)
    pred = write_segmentation(tmp_path / "p.seg.nrrd", ORGANS, {1: "liver", 2: "kidney"})
    with expect_input_error('kidney.*categories=.*category_map="id"'):
        pantk.evaluate(truth, pred)
    assert pantk.evaluate(truth, pred, categories=NAMES | {3: "kidney"}).pq == pytest.approx(1 / 3)
    assert pantk.evaluate(truth, pred, category_map="id").pq == 1


def test_layers_are_listed_and_scored_one_at_a_time(tmp_path):
    layers = np.stack([ORGANS == 1, 2 * (ORGANS > 0)]).astype(np.uint8)
    path = write_segmentation(tmp_path / "t.seg.nrrd", layers, layers=[0, 1])
    with expect_input_error("channel=0 for liver, channel=1 for spleen"):
        pantk.evaluate(path, path)
    result = pantk.evaluate(path, path, channel=1)
    assert result.per_class.name.values.tolist() == ["spleen"]
    assert result.segments.area.tolist() == [20, 20]


def test_cropped_truth_still_counts_predictions_outside_its_box(tmp_path):
    pred = ORGANS.copy()
    pred[9, 7, :4] = 1
    truth = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS, box=BOX)
    result = pantk.evaluate(truth, write_nifti(tmp_path / "p.nii", pred))
    assert result.semantic.IoU.values.tolist() == [8 / 12, 1]


@pytest.mark.parametrize("truth_box", [np.s_[0:, 0:, 0:], BOX])
def test_cropped_prediction_misses_the_rest(tmp_path, truth_box):
    truth = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS, box=truth_box)
    pred = write_segmentation(tmp_path / "p.seg.nrrd", ORGANS, box=np.s_[1:4, 2:4, 1:3])
    assert get_counts(pantk.evaluate(truth, pred)) == {1: (1, 0, 0, 1), 2: (0, 0, 1, 0)}


def test_disjoint_boxes_give_misses_and_false_positives(tmp_path):
    truth = write_segmentation(tmp_path / "t.seg.nrrd", ORGANS, box=np.s_[2:4, 2:4, 1:3])
    pred = write_segmentation(tmp_path / "p.seg.nrrd", ORGANS, box=np.s_[5:7, 3:6, 2:4])
    assert get_counts(pantk.evaluate(truth, pred)) == {1: (0, 0, 1, 0), 2: (0, 1, 0, 0)}


def test_empty_segmentation_of_one_voxel_is_all_background(tmp_path):
    organs = write_segmentation(tmp_path / "a.seg.nrrd", ORGANS)
    empty = tmp_path / "e.seg.nrrd"
    header = {"space directions": np.eye(3) / 7, "Segmentation_MasterRepresentation": "Binary"}
    nrrd.write(str(empty), np.zeros((1, 1, 1), np.uint8), header)
    assert get_counts(pantk.evaluate(organs, empty)) == {1: (0, 0, 1, 0), 2: (0, 0, 1, 0)}
    result = pantk.evaluate(empty, organs, categories=NAMES)
    assert get_counts(result) == {1: (0, 1, 0, 0), 2: (0, 1, 0, 0)}
