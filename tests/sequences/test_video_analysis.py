"""The reprs, the plot of tracks, intervals over sequences, and the generated video."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from PIL import Image
from video_cases import build_scan_dataset, build_step_dataset

import pantk

TRUTH, PRED = "a1 a1 b2|a1 a1 b2|a1 a1 b2|a1 a1 r", "a5 a5 b9|a5 r b9|a6 a6 r|b6 b6 r"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_reprs_and_to_dict_include_video_scores():
    result = pantk.evaluate(
        build_step_dataset("a1 a1 r|a1 a1 r"), build_step_dataset("a1 a1 r|a2 a2 r")
    )
    assert "STQ 70.7, AQ 50.0, STQ mIoU 100.0 over 1 sequence with 1 track" in repr(result)
    assert "VPQ 75.0, VPQ_things 50.0, VPQ_stuff 100.0 as a mean over windows of 1, 2" in repr(
        result
    )
    assert "STQ <b>70.7</b>" in result._repr_html_()
    assert {"val/aq": 0.5, "val/vpq": 0.75}.items() <= result.to_dict("val/").items()
    lidar = pantk.evaluate(
        build_scan_dataset("a1 a1 r|a1 a1 r"), build_scan_dataset("a1 a1 r|a2 a2 r"), min_points=1
    )
    assert "PQ† 10.5, mIoU 10.5 over 19 classes" in repr(lidar)
    assert "LSTQ 70.7, Association 50.0" in repr(lidar)


def get_bar_extents(ax, label):
    """Return (row, first frame index, last frame index) of each bar with this label."""
    (collection,) = (candidate for candidate in ax.collections if candidate.get_label() == label)
    boxes = [path.get_extents() for path in collection.get_paths()]
    return [(round((box.y0 + box.y1) / 2), box.x0 + 0.5, box.x1 - 0.5) for box in boxes]


def test_tracks_plot_shows_predicted_id_of_each_track():
    ax = pantk.evaluate(
        build_step_dataset(TRUTH, frame=[10, 20, 30, 40]), build_step_dataset(PRED)
    ).plot.tracks()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["person 2", "car 1"]
    assert [label.get_text() for label in ax.get_xticklabels() if label.get_text()] == [
        "10",
        "20",
        "30",
        "40",
    ]
    assert get_bar_extents(ax, "matched") == [(0, 0, 1), (1, 0, 0), (1, 2, 2), (1, 3, 3)]
    assert get_bar_extents(ax, "overlapping") == [(1, 1, 1)]
    assert get_bar_extents(ax, "unmatched") == [(0, 2, 2), (1, 1, 1)]
    assert [text.get_text() for text in ax.texts] == ["9", "5", "6", "6 person"]
    assert ax.lines[0].get_xydata().tolist() == [[1.5, 1], [2.5, 1]]


def test_tracks_plot_selects_worst_sequence_and_tracks():
    names = ["good"] * 4 + ["$bad$"] * 4
    result = pantk.evaluate(
        *(build_step_dataset(f"{TRUTH}|{text}", sequence=names) for text in (TRUTH, PRED))
    )
    ax = result.plot.tracks(worst=1)
    assert ax.get_title("left") == "Predicted ids in sequence $bad$: the worst 1 of 2 tracks"
    assert [label.get_text() for label in ax.get_yticklabels()] == ["car 1"]
    assert get_bar_extents(result.plot.tracks("good", category="person"), "matched") == [(0, 0, 2)]
    assert result.plot.tracks(category="road").texts[0].get_text() == "No tracks"
    with pytest.raises(pantk.InputError, match=r"sequence must be .*got 3"):
        result.plot.tracks(3)


def evaluate_repeated_frames(sequence_count, frame_count, missed_pixels=0):
    """Each sequence repeats one frame, which has its own IoU."""
    sequence_ids = np.repeat(np.arange(sequence_count), frame_count)
    pred = (
        np.arange(40) < 22 - missed_pixels * (sequence_ids % 2)[:, None] + sequence_ids[:, None]
    )[:, None]
    truth = pantk.from_arrays(
        list(np.ones_like(pred)), sequence=sequence_ids if frame_count > 1 else None
    )
    return pantk.evaluate(truth, list(pred))


def test_bootstrap_resamples_sequences_instead_of_frames():
    video, images = (
        evaluate_repeated_frames(10, 20).bootstrap(),
        evaluate_repeated_frames(10, 1).bootstrap(),
    )
    assert (video.resampled, images.resampled) == ("sequences", "images")
    xr.testing.assert_allclose(video.pq, images.pq)

    video, images = (
        pantk.compare(
            {
                "a": evaluate_repeated_frames(10, frame_count),
                "b": evaluate_repeated_frames(10, frame_count, missed_pixels=1),
            }
        )
        for frame_count in (20, 1)
    )
    xr.testing.assert_allclose(video.differences.pq, images.differences.pq)
    assert "resamples of the sequences" in repr(video)
    assert "STQ" in repr(video)


def test_few_sequences_warn_and_one_sequence_gives_nan_bounds():
    with pytest.warns(pantk.DataWarning, match="only 9 sequences"):
        assert evaluate_repeated_frames(9, 3).bootstrap().resampled == "sequences"
    result = evaluate_repeated_frames(1, 12)
    with pytest.warns(pantk.DataWarning):
        intervals, comparison = result.bootstrap(), pantk.compare({"a": result, "b": result})
    assert intervals.pq.sel(group="all").isnull().values.tolist() == [True, False, True]
    assert [finding.code for finding in comparison.findings] == ["dependent_frames"]
    assert comparison.notes[0] in comparison.to_markdown(differences=True)


def test_street_video_round_trips_and_keeps_track_ids(tmp_path):
    video = pantk.datasets.street_video(2, 6, size=(96, 192))
    video.write(tmp_path / "video")
    reopened = pantk.open_labels(
        tmp_path / "video/truth/{sequence}/{frame}.png", encoding="kitti_step"
    )
    xr.testing.assert_equal(reopened.labels.variable, video.truth.labels.variable)
    with pytest.raises(OSError, match="not empty"):
        video.write(tmp_path / "video")
    # Motion is small, so most things match the segment with the same id in the next frame.
    first_sequence = video.truth.sel(image=video.truth.sequence == "0001")
    shifted = pantk.evaluate(
        first_sequence.isel(image=slice(1, None)),
        first_sequence.isel(image=slice(-1)),
        pair_by="order",
    )
    matches = shifted.segments.query("outcome == 'tp' and side == 'truth' and name == 'car'")
    assert len(matches) > 5
    assert (matches["id"] == matches["partner"]).all()
    assert shifted.pq < 0.95


def test_gallery_shows_each_track_once():
    result = pantk.evaluate(
        build_step_dataset("a1 a1 a2 r r r r|a1 a1 a2 r r r r"),
        build_step_dataset("r r r r r r r|r r r r r r r"),
    )
    captions = [ax.get_xlabel() for ax in result.plot.gallery(cause="missed")[:, 0]]
    assert [caption.rpartition(", ")[2] for caption in captions] == ["2 px", "1 px"]


@pytest.mark.parametrize("sequences", [["0002"], ["0002", "0006"]])
def test_report_omits_parent_directory_of_sequences(tmp_path, sequences):
    for name in sequences:
        (tmp_path / "gt" / name).mkdir(parents=True)
        for frame in "01":
            Image.new("RGB", (4, 4), (13, 0, 1)).save(tmp_path / "gt" / name / f"{frame}.png")
    labels = pantk.open_labels(f"{tmp_path}/gt/{{sequence}}/{{frame}}.png", encoding="kitti_step")
    pantk.evaluate(labels, labels).to_html(tmp_path / "report.html")
    assert "<code>gt</code>" not in (tmp_path / "report.html").read_text("utf-8")
