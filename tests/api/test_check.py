import numpy as np
from helpers import make_segment, write_panoptic
from input_cases import Diagnostic

import pantk
from pantk.cli import main


def get_errors(report):
    return [finding for finding in report.findings if finding.severity == "error"]


def assert_single_error(report, diagnostic):
    (error,) = diagnostic.assert_findings(get_errors(report))
    assert diagnostic.pattern in str(error)


def test_check_reports_every_prediction_error(tmp_path, capsys):
    maps, segment_lists = [[[1, 2]]] * 30, [[make_segment(1, 1), make_segment(2, 3)]] * 30
    truth = write_panoptic(tmp_path / "truth.json", maps, segment_lists)
    maps, segment_lists = maps[:29], segment_lists[:29]
    segment_lists[:15] = [[make_segment(1, 1)]] * 15
    segment_lists[15] = [make_segment(1, 1), make_segment(2, 3), make_segment(9, 3)]
    segment_lists[16] = [make_segment(1, 1), make_segment(2, 55)]
    segment_lists[17] = [make_segment(1, 1), make_segment(2, 3), make_segment(2, 4)]
    maps[18] = [[1], [2]]
    pred = write_panoptic(tmp_path / "pred.json", maps, segment_lists, categories=None)
    (tmp_path / "pred" / "20.png").write_bytes(b"")

    report = pantk.check(pred, like=truth)
    assert not report.ok
    errors = get_errors(report)
    Diagnostic("unlisted_id", "pred", list(range(1, 16)), {"ids": [2]}).assert_findings(errors)
    for diagnostic in [
        Diagnostic("absent_id", "pred", [16], {"ids": [9]}),
        Diagnostic("unknown_category", "pred", [17], {"ids": [55]}),
        Diagnostic("conflicting_id", "pred", [18], {"ids": [2]}),
        Diagnostic("unequal_sizes", images=[19], pattern="transposed"),
        Diagnostic("unreadable", images=[20], pattern="truncated"),
        Diagnostic("no_prediction", "pred", [30], {"count": 1, "total": 30}),
    ]:
        assert_single_error(report, diagnostic)
    assert sum(error.code != "unlisted_id" for error in errors) == 6
    # The 15 unlisted_id findings are one message, and every other error has its own.
    (grouped,) = set(report.errors) - set(map(str, errors))
    assert grouped.startswith("Image 1: Segment id 2 ")
    assert "14 more images" in grouped
    other_messages = {str(error) for error in errors if error.code != "unlisted_id"}
    assert set(report.errors) == {grouped, *other_messages}
    assert main(["check", str(pred), "--like", str(truth)]) == 1
    output = capsys.readouterr().out
    assert output.count("error: ") == 7
    assert all(f"error: {message}" in output for message in report.errors)


def test_report_groups_one_problem_across_images(tmp_path):
    maps = [[[1, 2]]] * 8
    truth = write_panoptic(
        tmp_path / "truth.json", maps, [[make_segment(1, 1), make_segment(2, 3)]] * 8
    )
    incomplete = write_panoptic(tmp_path / "incomplete.json", maps, [[make_segment(1, 1)]] * 8)

    report = pantk.check(incomplete, like=truth)
    assert [error.images for error in get_errors(report)] == [(id_,) for id_ in range(1, 9)]
    (message,) = report.errors
    assert message.startswith(str(get_errors(report)[0]))
    assert "7 more images: 2 (id 2), 3 (id 2), " in message
    assert report.lines() == [f"error: {message}", "Checked 8 images: 1 error, 0 warnings."]

    report = pantk.check(incomplete)  # in the truth, the same problem is a warning
    assert sum(finding.code == "unlisted_id" for finding in report.findings) == 8
    assert [warning for warning in report.warnings if "segments_info" in warning] == [message]


def test_check_reports_truth_defects_as_warnings(tmp_path):
    maps = [[[1, 2]]] * 12
    segment_lists = [[make_segment(1, 1, area=5), make_segment(2, 7)]] * 11 + [
        [make_segment(1, 3), make_segment(6, 88)]
    ]
    report = pantk.check(write_panoptic(tmp_path / "truth.json", maps, segment_lists))
    assert report.ok
    for diagnostic in [
        Diagnostic("stale_area_id", "truth", list(range(1, 12)), {"ids": [1]}),
        Diagnostic("unlisted_id", "truth", [12], {"ids": [2]}),
        Diagnostic("absent_id", "truth", [12], {"ids": [6]}),
        Diagnostic("unlisted_category", "truth", [12], {"ids": [88]}),
        Diagnostic("few_segments", details={"names": ["car (1)"]}),
        Diagnostic("no_segments", details={"names": ["dog", "sky"]}),
    ]:
        first_finding, *_ = diagnostic.assert_findings(report.findings)
        assert sum(warning.startswith(str(first_finding)) for warning in report.warnings) == 1
    assert sum("10 more images" in warning for warning in report.warnings) == 1


def test_check_reports_errors_in_arrays():
    assert_single_error(pantk.check(np.array([[0.5, 1]])), Diagnostic(pattern="interpolated"))
    assert_single_error(pantk.check([[255, 0, 255]]), Diagnostic("binary_masks"))
    duplicated = pantk.from_arrays([[[1, 2]]] * 2, image_ids=[4, 4])
    assert_single_error(pantk.check(duplicated), Diagnostic("repeated_image", images=[4]))
