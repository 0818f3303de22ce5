"""Which file is an image's photo."""

import nibabel
import numpy as np
from helpers import expect_input_error
from input_cases import save

import pantk

LABELS = np.pad(np.ones((2, 2), np.uint8), 3)


def get_corner_color(result, image, photos):
    return np.asarray(result.plot.image(image, photo=photos)[0].images[0].get_array())[0, 0]


def test_photo_of_another_sequence_is_not_used(tmp_path):
    for sequence in ("a", "b"):
        save(tmp_path / f"labels/{sequence}/0.png", LABELS)
    save(tmp_path / "photos/a/0.png", np.full((8, 8, 3), (255, 0, 0)))
    pattern = tmp_path / "labels/{sequence}/{frame}.png"
    result = pantk.evaluate(pattern, pattern)
    without_photo = get_corner_color(result, "b/0", None)
    assert (get_corner_color(result, "a/0", tmp_path / "photos") != without_photo).any()
    with expect_input_error("no entry for image 'b/0'"):
        get_corner_color(result, "b/0", tmp_path / "photos")


def test_nifti_scan_gives_the_same_picture_as_its_array(tmp_path):
    volume = LABELS[..., None].repeat(3, axis=2)
    scan = np.random.default_rng(0).normal(100, 50, volume.shape).astype(np.float32)
    (tmp_path / "scans").mkdir()
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / "case.nii.gz")
    nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), tmp_path / "scans/case_0000.nii.gz")
    plot = pantk.evaluate(tmp_path / "case.nii.gz", tmp_path / "case.nii.gz").plot
    from_file, from_array, plain = (
        plot.image(photo=photos)[0].images[0].get_array()
        for photos in (tmp_path / "scans", {"case": scan}, None)
    )
    assert np.array_equal(from_file, from_array) and not np.array_equal(from_file, plain)
