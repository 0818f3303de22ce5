"""Reading sequence and frame coordinates, and preserving track ids."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from helpers import as_masks, encode_id_colors, expect_finding, make_segment, score_as
from PIL import Image
from video_cases import CATEGORIES, build_scan_dataset, build_step_dataset

import pantk
from pantk.cli import main

# One object in three frames, whose predicted id changes in the last.
TRUTH = np.ones((3, 2, 2), np.uint8)
PRED = TRUTH * np.array([5, 5, 6], np.uint8)[:, None, None]
EXPECTED_AQ = (2 / 3) ** 2 + (1 / 3) ** 2
STACK_DIMS = ("image", "y", "x")


def assert_single_id_switch(result, frame=2):
    assert result.stq().aq == pytest.approx(EXPECTED_AQ)
    assert result.tracks["switch_frames"].tolist() == [[frame]]
    assert result.vpq([2]).class_tp.sum() == 1


def save_png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    ("pattern", "frames", "last_frame"),
    [
        ("{sequence}/{frame}.png", [8, 9, 10], 10),
        ("{sequence}/{frame}.png", ["f8", "f9", "f10"], "f10"),
        ("{sequence}_{frame}_mask.png", ["08", "9", "010"], 10),
        ("{sequence}/x/{sequence}-{frame}.png", [8, 9, 10], 10),
        ("t{frame}.png", [8, 9, 10], 10),
    ],
)
def test_pattern_frames_sort_numerically(tmp_path, pattern, frames, last_frame):
    for side, maps in (("truth", TRUTH), ("pred", PRED)):
        for frame, pixels in zip(frames, maps, strict=True):
            save_png(tmp_path / side / pattern.format(sequence="a_b", frame=frame), pixels)
    truth = pantk.open_labels(tmp_path / "truth" / pattern)
    assert truth.frame.values[-1] == last_frame
    assert "{sequence}" not in pattern or truth.sequence.values.tolist() == ["a_b"] * 3
    assert_single_id_switch(
        pantk.evaluate(truth.isel(image=[2, 0, 1]), tmp_path / "pred" / pattern), last_frame
    )


def test_frame_pairing_ignores_leading_zeros(tmp_path):
    for frame, pixels in enumerate(TRUTH):
        save_png(tmp_path / "08" / f"{frame:06d}.png", pixels)
    truth = pantk.open_labels(tmp_path / "{sequence}/{frame}.png")
    for like in (None, truth):
        pred = pantk.from_arrays(PRED[::-1], sequence=8, frame=[2, 1, 0], like=like)
        assert_single_id_switch(pantk.evaluate(truth, pred))


def test_conflicting_ids_and_frames_require_pair_by():
    truth = pantk.from_arrays(TRUTH, sequence="a", image_ids=[1, 2, 3], dims=STACK_DIMS)
    pred = pantk.from_arrays(PRED, sequence="a", frame=[2, 1, 0], image_ids=[1, 2, 3])
    with expect_finding("frames_clash") as raised:
        pantk.evaluate(truth, pred)
    assert 'pair_by="frame"' in str(raised.value)
    assert 'pair_by="id"' in str(raised.value)
    assert_single_id_switch(pantk.evaluate(truth, pred, pair_by="id"), 2)
    assert_single_id_switch(pantk.evaluate(truth, pred, pair_by="frame"), 1)


@pytest.mark.parametrize("tiff_options", [{"imagej": True}, {"ome": True}])
def test_tiff_time_axis_defines_frames(tmp_path, tiff_options):
    for side, maps in (("truth", TRUTH), ("pred", PRED)):
        (tmp_path / side).mkdir()
        for path in (f"{side}.tif", f"{side}/a.tif", f"{side}/b.tif"):
            tifffile.imwrite(tmp_path / path, maps, metadata={"axes": "TYX"}, **tiff_options)
    assert_single_id_switch(pantk.evaluate(tmp_path / "truth.tif", tmp_path / "pred.tif"))
    scores = pantk.evaluate(tmp_path / "truth", tmp_path / "pred").stq()
    assert scores.sequence_aq.to_series().to_dict() == pytest.approx(
        {"a": EXPECTED_AQ, "b": EXPECTED_AQ}
    )
    assert "frame" not in pantk.open_labels(tmp_path / "truth.tif", dims=("z", "y", "x")).coords


def write_ome_zarr(path, maps):
    group = zarr.open_group(path, mode="w")
    group.create_array("0", data=maps)
    axes = [{"name": "t", "type": "time"}, *({"name": name, "type": "space"} for name in "yx")]
    group.attrs["ome"] = {
        "version": "0.5",
        "image-label": {},
        "multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}],
    }
    return path


def test_ome_zarr_time_axis_defines_frames(tmp_path):
    truth, pred = (
        write_ome_zarr(tmp_path / "well.zarr", TRUTH),
        write_ome_zarr(tmp_path / "p.zarr", PRED),
    )
    assert_single_id_switch(pantk.evaluate(truth, pred))
    assert pantk.open_zarr(truth).sequence.values.tolist() == ["well"] * 3
    assert "frame" not in pantk.open_zarr(write_ome_zarr(tmp_path / "still.zarr", TRUTH[:1])).coords


def test_user_coordinates_and_dimensions_define_frames():
    truth, pred = (pantk.from_arrays(maps, dims=STACK_DIMS) for maps in (TRUTH, PRED))
    times = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[ns]")
    assert_single_id_switch(
        pantk.evaluate(truth.assign_coords(sequence="a", frame=("image", times)), pred), times[2]
    )
    assert_single_id_switch(
        pantk.evaluate(truth, pred.assign_coords(frame=("image", [0.5, 1.5, 2.5]))), 2.5
    )
    assert_single_id_switch(
        pantk.evaluate(*(xr.DataArray(maps, dims=("time", "y", "x")) for maps in (TRUTH, PRED)))
    )
    coords = {"sequence": ["b", "a"], "frame": [3, 4, 5]}
    sides = (xr.DataArray([maps, TRUTH], coords, (*coords, "y", "x")) for maps in (TRUTH, PRED))
    tracks = pantk.evaluate(*sides).tracks.set_index("sequence")
    assert tracks["switch_frames"].to_dict() == {"a": [], "b": [5]}


@pytest.mark.parametrize(
    ("coords", "message", "has_stq"),
    [
        ({}, "no sequence or frame coordinate", False),
        ({"sequence": list("aaa")}, "frame order is unknown", True),
        ({"frame": ["9f", "c2", "e"]}, "not numbered", True),
        ({"frame": [0, 1, 1]}, "Frame 1 of sequence 0 has 2 images: 1, 2", False),
        ({"frame": [0, 1, np.nan]}, "Some images have no frame", False),
    ],
)
def test_missing_or_ambiguous_frame_order_raises(coords, message, has_stq):
    truth = pantk.from_arrays(TRUTH, dims=STACK_DIMS).assign_coords(
        {k: ("image", v) for k, v in coords.items()}
    )
    result = pantk.evaluate(truth, PRED)
    for compute in (result.vpq, lambda: result.tracks, *([] if has_stq else [result.stq])):
        with pytest.raises(pantk.InputError, match=message):
            compute()
    assert not has_stq or result.stq().aq == pytest.approx(EXPECTED_AQ)
    assert (message in repr(result)) == bool(coords)
    assert_single_id_switch(pantk.evaluate(truth.assign_coords(frame=("image", [0, 1, 2])), PRED))


def test_evaluator_sorts_and_deduplicates_frames():
    ranks = [pantk.Evaluator(), pantk.Evaluator()]
    ranks[0].update(TRUTH[2], PRED[2], sequence="a", frame=2)
    ranks[1].update(TRUTH[[1, 0, 0]], PRED[[1, 0, 0]], sequence="a", frame=np.array([1, 0, 0]))
    ranks[1].update(TRUTH[2], PRED[2], sequence=["a"], frame=[2])
    assert_single_id_switch(pantk.concat(pickle.loads(pickle.dumps(ranks))))


def test_evaluator_numbers_frames_in_update_order():
    evaluator = pantk.Evaluator()
    for _ in range(2):
        evaluator.reset()
        evaluator.update(list(TRUTH[:2]), list(PRED[:2]), sequence=7)
        with pytest.raises(pantk.InputError):
            evaluator.update(TRUTH[2], PRED[2, :1], sequence=7)
        evaluator.update(TRUTH[2], PRED[2], sequence=7)
        assert_single_id_switch(evaluator.result())


def test_evaluator_looks_up_frames_in_stored_truth():
    evaluator = pantk.Evaluator(pantk.from_arrays(TRUTH, sequence="a", frame=[0, 1, 2]))
    for frame in (2, 0, 1):
        evaluator.update(PRED[frame], sequence="a", frame=frame)
    assert_single_id_switch(evaluator.result())
    with pytest.raises(pantk.InputError, match="The truth has no frame b/0"):
        evaluator.update(PRED[0], sequence="b", frame=0)


def test_torch_metric_accepts_sequence_and_frame():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchmetrics")
    metric = pantk.torch.PanopticQuality(things={1}, stuffs={2})
    for frame in (2, 0, 1):
        pred, truth = (
            torch.tensor(np.stack([TRUTH, labels], -1)[[frame]]) for labels in (PRED, TRUTH)
        )
        metric.update(pred, truth, sequence=["a"], frame=torch.tensor([frame]))
    assert_single_id_switch(metric.result())
    for _ in range(2):  # without frame=, each epoch counts from 0
        metric.reset()
        for frame in range(3):
            sides = (
                torch.tensor(np.stack([TRUTH, labels], -1)[[frame]]) for labels in (PRED, TRUTH)
            )
            metric.update(*sides, sequence="a")
        assert_single_id_switch(metric.result())


def test_step_crowds_are_decoded_from_rgb_packed_and_png_inputs(tmp_path):
    def encode_colors(class_id, track_ids):
        return np.array(
            [[(class_id, track_id >> 8, track_id & 255) for track_id in track_ids]], np.uint8
        )

    for encoding, thing_class in (("kitti_step", 13), ("motchallenge_step", 4)):
        truth, pred = (
            encode_colors(thing_class, [0, 0, 256, 256]),
            encode_colors(thing_class, [5, 6, 1, 1]),
        )
        save_png(tmp_path / "t.png", truth), save_png(tmp_path / "p.png", pred)
        packed = [labels.astype(int) @ [1 << 16, 256, 1] for labels in (truth, pred)]
        for sides in ((truth, pred), packed, (tmp_path / "t.png", tmp_path / "p.png")):
            assert score_as(*sides, encoding=encoding).pq == 1
        assert score_as(truth, pred, encoding=encoding, crowds=False).pq == pytest.approx(0.4)
    with pytest.raises(pantk.InputError, match="cannot hold"):
        score_as(*[encode_colors(13, [1])] * 2, encoding="motchallenge_step")


def test_vipseg_encoding_decodes_raw_masks():
    # Void, wall, sky, the last class, and two people.
    result = score_as(
        [[0, 1, 29, 124, 6101, 6102]], [[1, 1, 29, 124, 6105, 6100]], encoding="vipseg"
    )
    tp_counts = result.per_class.swap_dims(category="name").tp.to_series()
    assert tp_counts[tp_counts > 0].to_dict() == {"wall": 1, "sky": 1, "person": 2, "train": 1}
    assert (result.pq, result.rules.protocol) == (1, "default")
    video = score_as([[[6101]]] * 2, [[[6101]]] * 2, encoding="vipseg", sequence=0)
    assert video.vpq().window.values.tolist() == [1, 2, 4, 6, 8]
    assert video.stq().aq == 1


def test_vipseg_submission_json_is_read_as_sequences(tmp_path):
    for path, directory, maps in (
        ("gt.json", "panomasksRGB", TRUTH),
        ("pred.json", "pan_pred", PRED),
    ):
        frames, stems = [], ["00000015", "00000030", "00000105"]
        for stem, pixels in zip(stems, maps, strict=True):
            save_png(
                tmp_path / directory / "v" / f"{stem}.png", encode_id_colors(pixels.astype(int))
            )
            frames.append(
                {"file_name": f"{stem}.jpg", "segments_info": [make_segment(int(pixels.max()), 1)]}
            )
        document = {"annotations": [{"video_id": "v", "annotations": frames}]}
        if path == "gt.json":
            images = [
                {"id": stem, "file_name": f"{stem}.png", "height": 2, "width": 2} for stem in stems
            ]
            document |= {"videos": [{"video_id": "v", "images": images}], "categories": CATEGORIES}
        (tmp_path / path).write_text(json.dumps(document))
    assert_single_id_switch(pantk.evaluate(tmp_path / "gt.json", tmp_path / "pred.json"), 105)
    pred = pantk.open_coco(document, folder=tmp_path / "pan_pred")
    assert pred.image.values.tolist() == [f"v/{stem}" for stem in stems]


def test_label_files_require_encoding_and_complete_points(tmp_path):
    (tmp_path / "08").mkdir()
    for frame, points in enumerate([[1 << 16 | 252, 60, 300], [], [10]]):
        np.array(points, "<u4").tofile(tmp_path / "08" / f"{frame}.label")
    pattern = tmp_path / "{sequence}/{frame}.label"
    with pytest.raises(pantk.InputError, match='pass encoding="semantickitti"'):
        pantk.open_labels(pattern)
    labels = pantk.open_labels(pattern, encoding="semantickitti")
    assert (labels.labels.dims, labels.point_size.values.tolist()) == (
        ("image", "point"),
        [3, 0, 1],
    )
    assert pantk.evaluate(labels, labels).per_image.tp.values.tolist() == [2, 0, 1]
    (tmp_path / "08/1.label").write_bytes(b"12345")
    with pytest.raises(OSError, match=r"1\.label is truncated"):
        pantk.open_labels(pattern, encoding="semantickitti")


def test_nuscenes_files_require_explicit_encoding(tmp_path):
    np.savez_compressed(tmp_path / "c0ffee_panoptic.npz", data=np.array([17001], np.uint16))
    with pytest.raises(pantk.InputError, match='pass encoding="nuscenes"'):
        pantk.open_labels(tmp_path)
    for encoding in ("nuscenes", "instances"):
        assert pantk.open_labels(tmp_path, encoding=encoding).sizes["image"] == 1


def test_to_coco_renumbering_preserves_tracks_only_for_sequences(tmp_path):
    # Road has id 0, which is void in COCO, and the segment order differs in each frame.
    texts = "r a1 a2|a2 a1 r|a1 r a2", "r a1 a2|a2 a1 r|a1 r a3"
    for name, text in zip(("truth", "pred"), texts, strict=True):
        pantk.to_coco(build_step_dataset(text, frame=[4, 5, 6]), tmp_path / f"{name}.json")
    result = pantk.evaluate(tmp_path / "truth.json", tmp_path / "pred.json")
    assert result.tracks["association"].tolist() == pytest.approx([1, EXPECTED_AQ])
    assert result.tracks["switch_frames"].tolist() == [[], [6]]
    assert result.vpq([3]).pq.sel(group="stuff") == 1

    pantk.to_coco(build_step_dataset(texts[0], sequence=None), tmp_path / "stills.json")
    unsequenced = pantk.open_coco(tmp_path / "stills.json").assign_coords(
        frame=("image", [0, 1, 2])
    )
    pantk.to_zarr(unsequenced, tmp_path / "stills.zarr")
    pantk.to_coco(unsequenced, tmp_path / "again.json")
    for labels in (unsequenced, tmp_path / "stills.zarr", tmp_path / "again.json"):
        with pytest.raises(pantk.InputError, match="sequence and frame first, and then write"):
            pantk.evaluate(labels, labels).stq()


def test_fused_stuff_is_one_tube_for_any_segment_order(tmp_path):
    options = {"categories": CATEGORIES, "sequence": "a"}
    truth = pantk.from_arrays([[[1, 1]]] * 2, segments=[[make_segment(1, 3)]] * 2, **options)
    segment_lists = [
        [make_segment(1, 3), make_segment(2, 3)],
        [make_segment(2, 3), make_segment(1, 3)],
    ]
    pred = pantk.from_arrays([[[1, 2]]] * 2, segments=segment_lists, fuse_stuff=True, **options)
    pantk.to_coco(pred, tmp_path / "pred.json")
    for labels in (pred, tmp_path / "pred.json"):
        assert pantk.evaluate(truth, labels).vpq([2]).pq.sel(group="all") == 1


def test_tracking_raises_for_generated_ids():
    segment_lists = [[make_segment(int(pixels.max()), 1)] for pixels in PRED]
    options = {"categories": CATEGORIES, "sequence": "a", "dims": STACK_DIMS}
    truth = pantk.from_arrays(TRUTH, semantic=TRUTH, **options)
    masks = pantk.open_coco(as_masks(PRED, segment_lists, CATEGORIES))
    batch = {"mask_labels": list(TRUTH[:, None]), "class_labels": [[1]] * 3}
    stacked = pantk.from_arrays(batch, categories=CATEGORIES)
    large_ids = PRED.astype(np.int64) << 50
    for pred, message in (
        (masks, "painted from masks"),
        (pantk.from_arrays(PRED, semantic=TRUTH, components=True, **options), "components=False"),
        (stacked, "painted from masks"),
        (pantk.from_arrays(large_ids, semantic=TRUTH, **options), "rank"),
    ):
        result = pantk.evaluate(truth, pred, pair_by="order")
        for compute in (result.stq, result.vpq, result.lstq, result.plot.tracks):
            with pytest.raises(pantk.InputError, match=message):
                compute()
        assert result.pq == 1
        assert "Ids cannot be tracked" in repr(result)
    segment_lists = [[make_segment(int(pixels.max()), 1)] for pixels in large_ids]
    assert_single_id_switch(
        pantk.evaluate(truth, pantk.from_arrays(large_ids, segments=segment_lists, **options))
    )


def test_tracking_raises_for_mixed_divisors_in_sequence():
    results = []
    for frame, divisor in enumerate((10, 100)):
        labels = pantk.from_arrays(
            [[divisor + 1]], divisor=divisor, categories=CATEGORIES, frame=frame
        )
        results.append(pantk.evaluate(labels, labels))
    with pytest.raises(pantk.InputError, match="read with different options"):
        pantk.concat(results).vpq()


def test_tracking_requires_isthing():
    labels = pantk.from_arrays([[[1001]]], divisor=1000, categories={1: "car"}, sequence=0)
    with pytest.raises(pantk.InputError, match="isthing is missing for car"):
        pantk.evaluate(labels, labels).stq()


def test_cli_prints_video_tables_without_importing_pandas(tmp_path, capsys):
    for side, maps in (("truth", TRUTH), ("pred", PRED)):
        for frame, pixels in enumerate(maps):
            save_png(tmp_path / side / "a" / f"{frame}.png", pixels)
    gt, pred = (str(tmp_path / side / "{sequence}/{frame}.png") for side in ("truth", "pred"))
    arguments = [
        "eval",
        "--gt",
        gt,
        "--pred",
        pred,
        "--stq",
        "--lstq",
        "--min-points",
        "0",
        "--vpq",
    ]
    assert main([*arguments, "1,3,4"]) == 0
    rows = [line.replace("|", "").split() for line in capsys.readouterr().out.splitlines()]
    assert rows.count(["a", "74.5", "55.6", "100.0"]) == 2
    assert ["4", *"-----"] in rows
    assert ["Mean", "72.2", "83.3", "83.3", "72.2", "-"] in rows
    code = f"import sys, pantk.cli; pantk.cli.main({arguments}); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_images_without_sequence_have_no_tracking_data():
    labels = build_scan_dataset("a1 .2", sequence=None)
    result = pantk.evaluate(labels, labels, protocol="default")
    assert "void_instance" not in result.overlaps
    assert "STQ" not in repr(result)


def test_check_and_boundary_do_not_change_association():
    truth, pred = build_step_dataset("a1 a1 a1|a1 a1 r"), build_step_dataset("a1 .1 .2|a1 a1 .1")
    assert pantk.check(pred, like=truth).ok
    without_boundary, with_boundary = (
        pantk.evaluate(truth, pred, min_points=1, boundary=boundary) for boundary in (None, 0.1)
    )
    assert (
        without_boundary.lstq().association
        == with_boundary.lstq().association
        == pytest.approx(0.8)
    )


def test_tracking_raises_for_rules_that_exclude_segments():
    truth = pantk.from_arrays(TRUTH, dims=STACK_DIMS, sequence="a")
    for rules in ({"min_area": 2}, {"exclude_border": True}, {"protocol": "pannuke"}):
        result = pantk.evaluate(truth, PRED, **rules)
        with pytest.raises(pantk.InputError, match="min_area=None, exclude_border=False"):
            result.vpq()
        assert_single_id_switch(
            result.rescore(min_area=None, exclude_border=False, protocol="default")
        )


def test_tracking_raises_without_id_metadata():
    result = pantk.evaluate(pantk.from_arrays(TRUTH, dims=STACK_DIMS, sequence="a"), PRED)
    result._evaluation.all_tables.image_columns.clear()  # as in a store of format 1
    with pytest.raises(pantk.InputError, match="Evaluate them again"):
        result.stq()
