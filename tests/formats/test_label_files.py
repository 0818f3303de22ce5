"""Label file discovery, image ids from file names, and file formats."""

import nibabel
import numpy as np
import pytest
import tifffile
from helpers import assert_same_counts, expect_finding, make_segment, write_panoptic
from input_cases import save, save_palette

import pantk

PIXELS = np.arange(12).reshape(3, 4)


@pytest.fixture(autouse=True)
def _chdir_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("source", "expected_ids"),
    [
        ("set/a", ["x1_m", "x2_m"]),
        ("set/a/", ["x1_m", "x2_m"]),
        ("./set/b/x3_m.npy", ["x3_m"]),
        ("set/**/*", ["x1_m", "x2_m", "x3_m"]),
        ("*/?/x{id}_m.*", ["1", "2", "3"]),
        ("**/{id}_m.png", ["x1"]),
        ("set/[ab]/{id}_m.[tn]*", ["x2", "x3"]),
        ("set/{id}/*.npy", ["b"]),
        (["set/b/x3_m.npy", "set/a/x1_m.png"], ["x3_m", "x1_m"]),
    ],
)
def test_paths_and_patterns_give_expected_image_ids(tmp_path, source, expected_ids):
    for name in ("a/x1_m.png", "a/x2_m.tif", "b/x3_m.npy"):
        save(tmp_path / "set" / name, PIXELS)
    dataset = pantk.open_labels(source)
    assert dataset.image.values.tolist() == expected_ids
    np.testing.assert_equal(dataset.labels.values, [PIXELS] * len(expected_ids))


def test_generator_of_paths_is_accepted(tmp_path):
    save(tmp_path / "a.png", PIXELS)
    assert pantk.evaluate(pantk.open_labels(tmp_path.glob("*")), tmp_path.glob("*")).pq == 1


def test_conflicting_file_names_and_ids_require_pair_by(tmp_path):
    maps = [[[1, 0]], [[0, 1]]]
    truth = write_panoptic(tmp_path / "truth.json", maps, [[make_segment(1, 1)]] * 2)
    truth = pantk.open_coco(truth).assign_coords(image=[2, 1])
    for name, pixels in zip("12", maps, strict=True):
        save(tmp_path / f"pred/{name}.png", pixels)
    pred = pantk.open_labels("pred", like=truth, encoding="semantic", void=0)
    with expect_finding("names_clash") as raised:
        pantk.evaluate(truth, pred)
    assert raised.value.findings[0].details == {"name": "1", "ours": 2, "theirs": "1"}
    assert pantk.evaluate(truth, pred, pair_by="file_name").pq == 1
    assert pantk.evaluate(truth, pred, pair_by="id").pq == 0


def test_class_maps_pair_with_instance_maps_by_id(tmp_path):
    for name, category in (("a", 1), ("b", 2)):
        save(tmp_path / f"{name}_instances.tif", [[300, 301]], np.uint16)
        save_palette(tmp_path / f"{name}_classes.png", [[category] * 2], np.full((3, 3), 9))
    dataset = pantk.open_labels("{id}_instances.tif", semantic="{id}_classes.png")
    truth = pantk.from_arrays({"b": [[20, 21]], "a": [[10, 11]]}, divisor=10)
    assert_same_counts(pantk.evaluate(truth, dataset), {1: (2, 0, 0, 2), 2: (2, 0, 0, 2)})
    (tmp_path / "b_classes.png").unlink()
    with pytest.raises(ValueError, match="no class map for image b"):
        pantk.open_labels("{id}_instances.tif", semantic="{id}_classes.png")


def test_npy_stack_pairs_with_class_map_stack():
    np.save("instances.npy", np.ones((2, 1, 1), int))
    np.save("classes.npy", [[[4]], [[5]]])
    stack = pantk.open_labels("instances.npy", semantic="classes.npy", dims=("image", "y", "x"))
    assert_same_counts(pantk.evaluate(stack, stack), {4: (1, 0, 0, 1), 5: (1, 0, 0, 1)})


def test_3d_npy_dims_are_inferred_from_truth():
    maps = np.stack([PIXELS, PIXELS[::-1]])
    np.save("pred.npy", maps)
    assert pantk.evaluate(list(maps), "pred.npy").summary.tp[0] == 22
    assert pantk.evaluate([maps], "pred.npy").summary.tp[0] == 11


def test_nifti_volumes_must_share_an_orientation():
    for name, scale in (("truth", 1), ("pred", -1)):
        image = nibabel.Nifti1Image(np.ones((2, 3, 4, 1), np.int16), np.diag([scale, 1, 1, 1]))
        nibabel.save(image, f"{name}.nii.gz")
    assert pantk.open_labels("truth.nii.gz").labels.shape == (1, 2, 3, 4)
    with expect_finding("other_grid") as raised:
        pantk.evaluate("truth.nii.gz", "pred.nii.gz")
    raised.match(r"directions \(1, 0, 0\).*directions \(-1, 0, 0\)")


@pytest.mark.parametrize(
    ("names", "options", "pattern"),
    [
        (["a.png", "a.tif"], {}, "Several files have the image id a"),
        (["a.jpg"], {}, r"matches only a\.jpg"),
        (["a_gtFine_labelIds.png"], {}, "not panoptic truth.*_instanceIds"),
        (["a_gtFine_instanceTrainIds.png"], {"encoding": "cityscapes"}, "cityscapes_train"),
        (["a.tif"], {"encoding": "channels"}, "needs a last axis"),
    ],
)
def test_invalid_files_or_options_raise(tmp_path, names, options, pattern):
    for name in names:
        save(tmp_path / name, PIXELS)
    with pytest.raises(pantk.InputError, match=pattern):
        pantk.open_labels(".", **options)


@pytest.mark.parametrize("source", [PIXELS, 3, None])
def test_non_path_source_raises(source):
    with pytest.raises(pantk.InputError, match="must be paths"):
        pantk.open_labels(source)


@pytest.mark.parametrize(
    ("shape", "options", "pattern"),
    [
        ((8, 8, 3), {"photometric": "rgb"}, "has 3 channels"),
        ((8, 8), {"compression": "jpeg"}, "JPEG"),
    ],
)
def test_rgb_or_jpeg_tiff_raises(shape, options, pattern):
    tifffile.imwrite("a.tif", np.ones(shape, np.uint8), **options)
    with pytest.raises(pantk.InputError, match=pattern):
        pantk.open_labels("a.tif")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "a.nii", "a.nii.gz"])
@pytest.mark.parametrize("content", [b"", b"not labels" * 50])
def test_invalid_file_content_raises_with_file_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(OSError, match=name):
        pantk.evaluate(name, name)
