"""Compare with the reference evaluators' results on generated data in each benchmark's format."""

import json
import runpy

import numpy as np
import pytest
from video_cases import build_scan_dataset, build_step_dataset

import pantk
from pantk.cli import main
from pantk.engine import tiles

TOLERANCE = {"abs": 1e-9, "rel": 0}
PATTERNS = {
    "kitti_step": [
        f"step/{side}/val/{{sequence}}/{{frame}}.png" for side in ("panoptic_maps", "predictions")
    ],
    "semantickitti": [
        f"semantickitti/sequences/{{sequence}}/{side}/{{frame}}.label"
        for side in ("labels", "predictions")
    ],
    "nuscenes": [
        f"nuscenes/{side}/{{sequence}}_{{frame}}_panoptic.npz"
        for side in ("truth", "results/panoptic/val")
    ],
}
VIPSEG = "vipseg/panoptic_gt_VIPSeg_val.json", "vipseg/submit/pred.json"


@pytest.fixture(scope="module")
def reference_directory(real_data):
    directory = real_data.parent / "sequences"
    if not directory.is_dir():
        pytest.skip("the parent of PANTK_REAL_DATA has no sequences directory")
    return directory


@pytest.fixture(scope="module")
def expected(reference_directory):
    return json.loads((reference_directory / "expected.json").read_text())


@pytest.fixture(scope="module")
def data_directory(reference_directory, expected, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sequences")
    assert (
        runpy.run_path(str(reference_directory / "make.py"))["make"](directory, "small")
        == expected["digests"]
    )
    return directory / "small"


@pytest.fixture(params=["files", "shuffled", "tiles", "stores", "batches"])
def evaluate_dataset(request, data_directory, tmp_path, monkeypatch):
    def evaluate(name, **rules):
        if name == "vipseg":
            sides = [pantk.open_coco(data_directory / path) for path in VIPSEG]
        else:
            sides = [
                pantk.open_labels(data_directory / path, encoding=name) for path in PATTERNS[name]
            ]
        rng, image_count = np.random.default_rng(0), sides[0].sizes["image"]
        if request.param == "shuffled":
            sides = [side.isel(image=rng.permutation(image_count)) for side in sides]
        elif request.param == "tiles":
            monkeypatch.setattr(tiles, "TILE_PIXELS", 50_000)
            chunks = {"image": 4, sides[0].labels.dims[1]: sides[0].labels.shape[1] // 3}
            sides = [side.assign(labels=side.labels + 0).chunk(chunks) for side in sides]
        elif request.param == "stores":
            stores = [tmp_path / f"{name}-{side}.zarr" for side in ("truth", "pred", "result")]
            if name == "nuscenes":
                sides[1] = pantk.open_labels(
                    data_directory / PATTERNS[name][1], encoding=name, like=sides[0]
                )
            for side, store in zip(sides, stores, strict=False):
                pantk.to_zarr(side, store)
            pantk.evaluate(*stores[:2], **rules).save(stores[2])
            return pantk.open_result(stores[2])
        elif request.param == "batches":
            evaluators = [pantk.Evaluator(**rules), pantk.Evaluator(**rules)]
            for batch_index, image_indices in enumerate(
                np.array_split(rng.permutation(image_count), 5)
            ):
                evaluators[batch_index % 2].update(
                    *(side.isel(image=image_indices) for side in sides)
                )
            return pantk.concat(evaluators)
        return pantk.evaluate(*sides, **rules)

    return evaluate


def assert_stq_matches(scores, expected):
    for variable, name in (("stq", "STQ"), ("aq", "AQ"), ("miou", "IoU")):
        assert scores[variable] == pytest.approx(expected[name], **TOLERANCE)
        assert scores[f"sequence_{variable}"].values == pytest.approx(
            expected[f"{name}_per_seq"], **TOLERANCE
        )
    assert scores.frames.values.tolist() == expected["Length_per_seq"]


def assert_vpq_matches(result, expected):
    scores = result.vpq(map(int, expected["by_window"]))
    for window, table in expected["by_window"].items():
        actual = scores.sel(window=int(window))
        for group, mean in expected["mean"].items():
            row = {name: float(actual[name].sel(group=group.lower())) for name in table[group]}
            assert row == pytest.approx(table[group], **TOLERANCE)
            assert scores.pq.sel(group=group.lower()).mean() == pytest.approx(mean, **TOLERANCE)
        counts = (
            actual[["class_iou_sum", "class_tp", "class_fp", "class_fn"]].to_dataarray().values.T
        )
        assert counts == pytest.approx(np.array(list(table["iou_tp_fp_fn"].values())), **TOLERANCE)


def assert_class_scores_match(result, expected, tolerance):
    for variable, name in (("iou_sum", "iou"), ("tp", "tp"), ("fp", "fp"), ("fn", "fn")):
        assert result.per_class[variable].values == pytest.approx(expected[name][1:], **tolerance)
    assert result.semantic.IoU.values == pytest.approx(expected["semantic_iou"][1:], **tolerance)


def test_kitti_step_scores_match_references(evaluate_dataset, expected):
    result = evaluate_dataset("kitti_step")
    assert_stq_matches(result.stq(), expected["stq"])
    assert result.stq().sequence.values.tolist() == expected["stq"]["ID_per_seq"]
    assert_vpq_matches(result, expected["cityscapes_vps_vpq"])
    covering = [group["pc"] for group in expected["parsing_covering"].values()]
    assert result.covering().pc.values == pytest.approx(covering, **TOLERANCE)


def test_vipseg_scores_match_references(evaluate_dataset, expected):
    result = evaluate_dataset("vipseg", protocol="vipseg")
    assert_stq_matches(result.stq(), expected["vipseg_stq"])
    assert_stq_matches(result.rescore(protocol="default").stq(), expected["stq"])
    assert_vpq_matches(result, expected["vipseg_vpq"])
    assert result.vpq().window.values.tolist() == list(
        map(int, expected["vipseg_vpq"]["by_window"])
    )


def test_semantickitti_scores_match_references(evaluate_dataset, expected):
    result, reference = evaluate_dataset("semantickitti"), expected["semantickitti_pq"]
    actual = {"pq_dagger": result.rescore(metric="pq_dagger").pq, "iou_mean": result.semantic.mIoU}
    for name in ("pq", "sq", "rq"):
        actual |= dict(
            zip(
                [f"{name}_{group}" for group in ("mean", "things", "stuff")],
                result.summary[name].values,
                strict=True,
            )
        )
    assert actual == pytest.approx({name: reference[name] for name in actual}, **TOLERANCE)
    assert_class_scores_match(result, reference["by_class_0_to_19"], TOLERANCE)

    scores, reference = result.lstq(), expected["lstq"]
    expected_scores = [reference[name] for name in ("LSTQ", "S_assoc", "S_cls")]
    assert [scores.lstq, scores.association, scores.miou] == pytest.approx(
        expected_scores, **TOLERANCE
    )
    for variable, name in (("association", "assoc"), ("iou", "iou")):
        by_class = scores[f"class_{variable}"].fillna(0).values
        assert by_class == pytest.approx(reference[f"{name}_by_class_0_to_19"][1:], **TOLERANCE)


def test_nuscenes_scores_match_reference(evaluate_dataset, expected):
    result, reference, tolerance = (
        evaluate_dataset("nuscenes"),
        expected["nuscenes_pq"],
        {"abs": 1e-6, "rel": 0},
    )
    actual = {"PQ": result.pq, "SQ": result.sq, "RQ": result.rq, "mIoU": result.semantic.mIoU}
    actual["PQ_dagger"] = result.rescore(metric="pq_dagger").pq
    assert actual == pytest.approx({name: reference[name] for name in actual}, **tolerance)
    assert_class_scores_match(result, reference["by_class_0_to_16"], tolerance)


def test_cli_scores_match_references(data_directory, expected, capsys):
    def run_cli(name, *flags):
        truth, pred = (str(data_directory / path) for path in PATTERNS[name])
        assert (
            main(["eval", "--gt", truth, "--pred", pred, "--encoding", name, "--json", *flags]) == 0
        )
        return json.loads(capsys.readouterr().out)

    video, lidar = (
        run_cli("kitti_step", "--stq", "--vpq", "1,2,4,6,8"),
        run_cli("semantickitti", "--lstq"),
    )
    actual = (
        video["stq"]["stq"],
        video["vpq"]["All"]["pq"],
        lidar["lstq"]["lstq"],
        lidar["All"]["pq"],
    )
    reference = (
        expected["stq"]["STQ"],
        expected["vipseg_vpq"]["mean"]["All"],
        expected["lstq"]["LSTQ"],
        expected["semantickitti_pq"]["pq_mean"],
    )
    assert actual == pytest.approx(reference, **TOLERANCE)


def test_preset_classes_match_references(expected):
    vipseg = pantk.from_arrays([[1]], encoding="vipseg")
    assert vipseg.name.values.tolist() == expected["vipseg_classes"]["names"]
    assert (
        vipseg.category[vipseg.isthing == 1].values.tolist() == expected["vipseg_classes"]["things"]
    )
    challenge = np.array(expected["nuscenes_pq"]["general_to_challenge"])
    sides = (
        pantk.from_arrays(1000 * class_ids, encoding="nuscenes")
        for class_ids in (np.arange(32), challenge)
    )
    assert pantk.evaluate(*sides).semantic.mIoU == 1


def _build_vipseg_dataset(text):
    """Build a Dataset with segments in order of first appearance, as in VIPSeg's JSON."""
    (labels,) = build_step_dataset(text).labels.values[:, 0]
    segments = [
        {"id": value + 1, "category_id": value >> 16} for value in dict.fromkeys(labels.tolist())
    ]
    return pantk.from_arrays([labels + 1], segments=segments, categories="kitti_step", sequence=0)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
def test_worked_examples_match_references(expected):
    for case in expected["worked_cases"]:
        metric, texts, reference = case["metric"], (case["truth"], case["pred"]), case["result"]
        if metric in ("stq", "vipseg_stq"):
            if metric == "vipseg_stq":
                scores = pantk.evaluate(*map(_build_vipseg_dataset, texts), protocol="vipseg").stq()
            else:  # add a second sequence, since an all-void truth raises InputError
                sides = (
                    build_step_dataset(f"r|{text}", sequence=["other", *"s" * len(text.split("|"))])
                    for text in texts
                )
                scores = pantk.evaluate(*sides).stq()
            selected = scores.isel(sequence=-1)
            actual = {
                "AQ": selected.sequence_aq,
                "IoU": selected.sequence_miou,
                "STQ": selected.sequence_stq,
            }
            reference = {
                name: np.nan if value is None else value for name, value in reference.items()
            }
        elif metric == "vpq":
            scores = (
                pantk.evaluate(*map(build_step_dataset, texts)).vpq(case["window"]).isel(window=0)
            )
            for category, counts in reference.get("iou_tp_fp_fn", {}).items():
                selected = scores.sel(category=int(category))
                assert [
                    selected.class_iou_sum,
                    selected.class_tp,
                    selected.class_fp,
                    selected.class_fn,
                ] == pytest.approx(counts, **TOLERANCE)
            actual, reference = {"VPQ": scores.pq[0]}, {"VPQ": reference.get("VPQ", np.nan)}
        elif metric == "pc":
            actual = {
                "PC": pantk.evaluate(*map(build_step_dataset, texts))
                .covering(normalize=case["normalize"])
                .pc[0]
            }
        else:
            result = pantk.evaluate(*map(build_scan_dataset, texts), min_points=case["min_points"])
            scores, by_class = result.lstq(), result.per_class.pq
            actual = {"S_assoc": scores.association, "S_cls": scores.miou, "LSTQ": scores.lstq}
            actual |= {
                "PQ": result.pq,
                "car": by_class[0],
                "road": by_class[8],
                "road_iou": result.semantic.IoU[8],
            }
            reference = (
                {"car": 1} if "raises" in reference else reference
            )  # the reference overflows
        # Under NumPy 2, deeplab2 stores tube sizes as float32.
        tolerance = {"abs": 3e-8} if reference.get("AQ") == float(np.float32(2 / 3)) else TOLERANCE
        assert {name: float(actual[name]) for name in reference} == pytest.approx(
            reference, nan_ok=True, **tolerance
        ), case
