import json

import numpy as np
import pytest
from helpers import (
    CATEGORIES,
    assert_same_counts,
    expect_finding,
    generate_pairs,
    get_counts,
    make_segment,
    write_panoptic,
    write_random_set,
)
from PIL import Image
from pycocotools import mask as coco_mask

import pantk


@pytest.fixture
def input_paths(tmp_path):
    return write_random_set(tmp_path / "in", 12, seed=5)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_written_pixels_areas_and_boxes_match_input(input_paths, tmp_path):
    pantk.to_coco(pantk.open_coco(input_paths[0]), tmp_path / "out.json")
    written = json.loads((tmp_path / "out.json").read_text())
    maps, segment_lists, _, _ = generate_pairs(12, seed=5)
    assert written["categories"] == CATEGORIES
    for annotation, pixels, segments in zip(
        written["annotations"], maps, segment_lists, strict=True
    ):
        colors = np.asarray(Image.open(tmp_path / "out" / annotation["file_name"])).astype(int)
        np.testing.assert_array_equal(colors @ [1, 256, 65536], pixels)
        expected = []
        for segment_info in segments:
            rle = coco_mask.encode(np.asfortranarray(pixels == segment_info["id"], np.uint8))
            expected.append(
                segment_info | {"area": coco_mask.area(rle), "bbox": coco_mask.toBbox(rle).tolist()}
            )
        assert annotation["segments_info"] == expected


def test_written_rle_matches_pycocotools(input_paths, tmp_path):
    pantk.to_coco(input_paths[0], tmp_path / "out.json", format="rle")
    written = json.loads((tmp_path / "out.json").read_text())["annotations"]
    maps, segment_lists, _, _ = generate_pairs(12, seed=5)
    expected = [
        coco_mask.encode(np.asfortranarray(pixels == segment_info["id"], np.uint8))[
            "counts"
        ].decode()
        for pixels, segments in zip(maps, segment_lists, strict=True)
        for segment_info in segments
    ]
    assert [annotation["segmentation"]["counts"] for annotation in written] == expected


def test_panopticapi_scores_written_files_identically(input_paths, tmp_path):
    reference = pytest.importorskip("panopticapi.evaluation")
    copies = [str(tmp_path / name) for name in ("truth.json", "pred.json")]
    for original, copy in zip(input_paths, copies, strict=True):
        pantk.to_coco(original, copy)
    assert (
        reference.pq_compute(*copies)["All"] == reference.pq_compute(*map(str, input_paths))["All"]
    )


@pytest.mark.parametrize("format", ["png", "rle"])
def test_round_trip_of_edited_labels_preserves_counts(input_paths, tmp_path, format):
    datasets = [
        pantk.open_coco(path).isel(x=slice(None, None, -1), image=[5, 2, 7]) for path in input_paths
    ]
    for dataset, name in zip(datasets, "ab", strict=True):
        pantk.to_coco(dataset, tmp_path / f"{name}.json", format=format)
    assert_same_counts(
        pantk.evaluate(tmp_path / "a.json", tmp_path / "b.json"), pantk.evaluate(*datasets)
    )


@pytest.mark.parametrize(("format", "is_truth"), [("png", False), ("png", True), ("rle", False)])
def test_round_trip_preserves_background(tmp_path, format, is_truth):
    truth, pred = np.array([[2**40, 2**40, 0, 0, 0]]), np.array([[2**24, 2**24, 0, 7, 7]])
    pantk.to_coco(truth, tmp_path / "a.json", format=format, is_truth=is_truth)
    pantk.to_coco(pred, tmp_path / "b.json", format=format)
    assert get_counts(pantk.evaluate(tmp_path / "a.json", tmp_path / "b.json")) == {
        1: (1, 1, 0, 1.0)
    }


def test_void_with_background_requires_png_format(tmp_path):
    truth, pred = np.array([[1, 1, 0, 0, 0, -1, -1]]), np.array([[1, 1, 2, 2, 0, 3, 3]])
    pantk.to_coco(truth, tmp_path / "a.json")
    assert get_counts(pantk.evaluate(tmp_path / "a.json", pred)) == {1: (1, 1, 0, 1.0)}
    with pytest.raises(ValueError, match="both void and background"):
        pantk.to_coco(truth, tmp_path / "b.json", format="rle")


def test_class_zero_is_not_written_as_void(tmp_path):
    classes = pantk.from_arrays([[0, 0, 1, 255]], encoding="semantic", categories=["a", "b"])
    pantk.to_coco(classes, tmp_path / "a.json")
    assert get_counts(pantk.evaluate(tmp_path / "a.json", classes)) == {
        0: (1, 0, 0, 1),
        1: (1, 0, 0, 1),
    }


def test_file_names_are_unique_and_inside_output_directory(tmp_path):
    dataset = pantk.from_arrays([np.ones((2, 2), int)] * 2, image_ids=["../../up", "/etc/x"])
    dataset = dataset.assign_coords(file_name=("image", ["../a.png", "..\\A.png"]))
    pantk.to_coco(dataset, tmp_path / "deep" / "out.json")
    directories = [path.parent.relative_to(tmp_path).as_posix() for path in read_files(tmp_path)]
    assert sorted(directories) == ["deep", "deep/out", "deep/out"]


def test_only_pantk_output_is_replaced_and_only_with_overwrite(input_paths, tmp_path):
    truth, pred = map(pantk.open_coco, input_paths)
    output_path = tmp_path / "out.json"
    pantk.to_coco(truth, output_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis.tex").write_text("years")
    before = read_files(tmp_path)
    cases = [
        (pred, output_path, False, "overwrite=True"),
        (pred, input_paths[0], True, "not pantk's own"),
        (pred, tmp_path / "mine.json", True, "not pantk's own"),
        (pantk.open_coco(output_path), output_path, True, "being read"),
        (pantk.open_coco(output_path).isel(x=slice(5)), output_path, True, "being read"),
    ]
    for dataset, target, overwrite, pattern in cases:
        with pytest.raises(FileExistsError, match=pattern):
            pantk.to_coco(dataset, target, overwrite=overwrite)
    assert read_files(tmp_path) == before

    pantk.to_coco(pred.isel(image=[0]), output_path, overwrite=True)
    assert pantk.evaluate(output_path, pred.isel(image=[0])).pq == 1
    assert len(list((tmp_path / "out").iterdir())) == 1
    (tmp_path / "out" / "notes.txt").write_text("added later")
    with pytest.raises(FileExistsError, match="not pantk's own"):
        pantk.to_coco(pred, output_path, overwrite=True)


@pytest.mark.parametrize(("write", "name"), [("to_coco", "out.json"), ("to_zarr", "out.zarr")])
def test_failed_write_preserves_old_output_and_removes_temporary_files(
    input_paths, tmp_path, write, name
):
    write = getattr(pantk, write)
    write(input_paths[0], tmp_path / name)
    invalid_path = write_panoptic(
        tmp_path / "bad.json", [[[1, 1]]], [[make_segment(1, 1), make_segment(2, 1)]]
    )
    before = read_files(tmp_path)
    with expect_finding("absent_id_to_write") as raised:
        write(pantk.open_coco(invalid_path), tmp_path / name, overwrite=True)
    (finding,) = raised.value.findings
    assert (finding.images, finding.details["ids"]) == ((1,), [2])
    assert read_files(tmp_path) == before


def test_overwrite_with_other_format_preserves_image_file_names(input_paths, tmp_path):
    for format in ("png", "rle", "png"):
        pantk.to_coco(input_paths[0], tmp_path / "out.json", format=format, overwrite=True)
        assert json.loads((tmp_path / "out.json").read_text())["images"][0]["file_name"] == "1.jpg"
        assert (tmp_path / "out").exists() == (format == "png")
