"""STQ, VPQ and tracks, on worked examples and on random videos."""

import numpy as np
import pytest
from video_cases import (
    build_step_dataset,
    build_video_datasets,
    compute_reference_association,
    compute_reference_miou,
    compute_reference_switches,
    concatenate_windows,
    generate_video,
)

import pantk

pytestmark = pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
SWITCHED = "a1 a1 r|a1 a1 r|a1 a1 r", "a1 a1 r|a1 a1 r|a2 a2 r"


@pytest.mark.parametrize(
    ("truth", "pred", "aq", "miou"),
    [
        ("a1 a1 r|a1 a1 r", "a1 a1 r|a2 a2 r", 1 / 2, 1),
        ("a1 a1 a0 . r r", "a1 a1 a1 a1 r .", 2 / 3, 1 / 2),
        ("a1 a1|a1 a1", "a1 a1|b1 b1", 1 / 2, 1 / 4),
        ("a1 a1", "a0 a0", 1, 1),
        ("r r", "r r", 0, 1),
        ("a1 a1 a2", "a1 a3 a2", 3 / 4, 1),
    ],
)
def test_stq_matches_worked_examples(truth, pred, aq, miou):
    scores = pantk.evaluate(build_step_dataset(truth), build_step_dataset(pred)).stq()
    assert [scores.aq, scores.miou, scores.stq] == pytest.approx([aq, miou, (aq * miou) ** 0.5])
    assert scores.sequence_stq.sel(sequence="s") == scores.stq


def test_all_void_sequence_has_nan_miou():
    truth, pred = (
        build_step_dataset(f"a1 a1|{last_frame}", sequence=["s", "t"])
        for last_frame in (". .", "r r")
    )
    scores = pantk.evaluate(truth, pred).stq()
    assert scores.sequence_aq.values.tolist() == [1, 0]
    assert np.isnan(
        scores.sel(sequence="t")[["sequence_miou", "sequence_stq"]].to_dataarray()
    ).all()
    assert scores.stq == 1
    void = pantk.evaluate(truth, pred).sel(image=1)
    assert np.isnan([void.stq().stq, void.lstq().lstq, void.vpq(1).pq[0, 0]]).all()
    assert void.tracks.empty
    assert "AQ 0.0" in repr(void)


@pytest.mark.parametrize(
    ("truth", "pred", "vipseg_aq", "default_aq"),
    [
        ("a1 a2 r", "a1 a2 r", 1, 1),
        ("a1 a1 a2", "a1 a3 a2", 1, 3 / 4),
        ("a1 b1", "a1 b2", 1, 1),
        ("a1 a1", "a1 a1", 0, 1),
    ],
)
def test_only_vipseg_protocol_treats_first_segment_as_crowd(truth, pred, vipseg_aq, default_aq):
    truth, pred = (text.replace("r", "a3") for text in (truth, pred))
    result = pantk.evaluate(build_step_dataset(truth), build_step_dataset(pred))
    assert result.stq().aq == pytest.approx(default_aq)
    assert result.rescore(protocol="vipseg").stq().aq == pytest.approx(vipseg_aq)


@pytest.mark.parametrize(
    ("truth", "pred", "expected"),
    [
        (*SWITCHED, [1, 0.7, 13 / 18, np.nan]),
        (
            "a1 a1 . a0 a0|a1 a1 . a0 a0",
            "a1 a1 a1 a2 a2|a1 . a1 a2 a2",
            [0.5, 0.75, np.nan, np.nan],
        ),
        ("a1 a1|a1 a1", "a1 a1|b1 b1", [1 / 3, 0, np.nan, np.nan]),
    ],
)
def test_vpq_matches_worked_examples(truth, pred, expected):
    scores = pantk.evaluate(build_step_dataset(truth), build_step_dataset(pred)).vpq()
    assert scores.pq.dims == scores.sq.dims == scores.rq.dims == ("window", "group")
    assert scores.pq.sel(group="all").values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("windows", [[], [0, 5, 10], [2, 2], 1.5, "12"])
def test_invalid_windows_raise(windows):
    with pytest.raises(pantk.InputError, match=r"windows.*frames"):
        pantk.evaluate(*map(build_step_dataset, SWITCHED)).vpq(windows)


def test_oversized_window_yields_zero_clips():
    scores = pantk.evaluate(*map(build_step_dataset, SWITCHED)).vpq([3, 10**18])
    assert scores.clips.values.tolist() == [1, 0]


def generate_videos(seed):
    rng = np.random.default_rng(seed)
    videos = [
        generate_video(rng, frames, unstable_ids=seed % 2) for frames in rng.integers(1, 14, 3)
    ]
    return videos, build_video_datasets(videos, rng.permutation(sum(map(len, videos))))


@pytest.mark.parametrize("seed", range(16))
def test_vpq_equals_pq_of_concatenated_windows(seed):
    videos, sides = generate_videos(seed)
    result = pantk.evaluate(*sides)
    for length in (1, 2, 3, 5, 8):
        if (joined := concatenate_windows(videos, length)) is None:
            continue
        window_result = pantk.evaluate(*joined)
        for rules in (
            {},
            {"protocol": "vipseg"},
            {"threshold": 0.7},
            {"threshold": 0.2},
            {"threshold": 0},
            {"protocol": "stardist"},
            {"protocol": "semantickitti", "min_points": 4},
        ):
            scores, expected = (
                result.rescore(**rules).vpq(length).isel(window=0),
                window_result.rescore(**rules),
            )
            for name in ("tp", "fp", "fn", "iou_sum", "pq"):
                np.testing.assert_allclose(
                    scores[f"class_{name}"], expected.per_class[name], atol=1e-9
                )
            for name in ("pq", "sq", "rq", "n"):
                np.testing.assert_allclose(scores[name], expected.summary[name], atol=1e-9)


@pytest.mark.parametrize("seed", range(16))
def test_stq_and_tracks_match_reference_on_random_videos(seed):
    videos, sides = generate_videos(seed)
    result = pantk.evaluate(*sides)
    scores, tracks = result.stq(), result.tracks.set_index(["sequence", "category", "id"])
    association, switches = (
        {
            (f"v{video_index}", *key): value
            for video_index, video in enumerate(videos)
            for key, value in compute_reference(video).items()
        }
        for compute_reference in (compute_reference_association, compute_reference_switches)
    )
    assert tracks["association"].to_dict() == pytest.approx(association)
    assert {key: (row.length, row.switch_frames) for key, row in tracks.iterrows()} == switches
    assert tracks["switches"].tolist() == list(map(len, tracks["switch_frames"]))
    assert scores.aq == pytest.approx(np.mean(list(association.values())))
    assert scores.miou == pytest.approx(compute_reference_miou(videos))
    assert scores.sequence_miou.values == pytest.approx(
        [compute_reference_miou([video]) for video in videos]
    )


def test_id_switches_count_across_gaps_and_on_reverting():
    truth, pred = "a1 a1|a1 a1|a1 a1|r r|a1 a1|a1 a1", "a5 a5|r r|a5 a5|r r|a6 a6|a5 a5"
    frames = [10, 20, 30, 40, 50, 60]
    (track,) = pantk.evaluate(
        build_step_dataset(truth, frame=frames), build_step_dataset(pred)
    ).tracks.to_dict("records")
    assert track == {
        "sequence": "s", "category": 13, "name": "car", "id": 1, "first_frame": 10,
        "last_frame": 60, "length": 5, "area": 10, "association": pytest.approx(0.4), "matched": 4,
        "switches": 2, "switch_frames": [50, 60], "pred_ids": [5, 6, 5],
    }  # fmt: skip


def test_category_selection_preserves_class_scores():
    result = pantk.evaluate(
        build_step_dataset("a1 b1 r|a1 b1 r"), build_step_dataset("a1 b1 r|b7 b1 .")
    )
    cars = result.sel(category="car")
    assert (cars.stq().aq, cars.stq().miou) == (0.5, 0.5)
    assert cars.tracks["name"].tolist() == ["car"]
    assert cars.vpq([1]).pq.sel(group="all") == pytest.approx(2 / 3)
    assert result.stq().class_aq.sel(category=[11, 13]).values.tolist() == [1, 0.5]


def test_stuff_only_video_has_no_tracks():
    result = pantk.evaluate(build_step_dataset("r r|r r"), build_step_dataset("r r|. ."))
    assert result.tracks.empty
    assert result.vpq([2]).pq.values[0] == pytest.approx([0, np.nan, 0], nan_ok=True)
