import numpy as np
import pytest
from helpers import CATEGORIES, make_segment

import pantk


def make_stale_area_dataset(image_id):
    segment_lists = [[make_segment(1, 1, area=9)], [make_segment(1, 1, area=2)]]
    return pantk.from_arrays(
        np.ones((2, 1, 2), int),
        segments=segment_lists,
        categories=CATEGORIES,
        image_ids=[image_id, "b"],
    )


@pytest.mark.parametrize("name", ["predicted_1", "truth", "{count}"])
def test_finding_is_independent_of_image_id_text(name):
    report = pantk.check(make_stale_area_dataset(name))
    (finding,) = (finding for finding in report.findings if finding.code == "stale_area")
    assert (finding.side, finding.images, finding.details["count"]) == ("truth", (name,), 1)
    assert f"({name})" in str(finding)
    assert str(finding) in report.warnings


def test_notes_are_formatted_findings(tmp_path):
    with pytest.warns(pantk.DataWarning) as warnings:
        result = pantk.evaluate(
            make_stale_area_dataset("a").sel(image=["a"]), make_stale_area_dataset("a")
        )
    assert [
        (finding.code, finding.side, finding.images, finding.severity)
        for finding in result.findings
    ] == [
        ("extra_images", "pred", ("b",), "note"),
        ("stale_area", "truth", ("a",), "warning"),
        ("reference_trusts_area", "truth", ("a",), "note"),
    ]
    assert result.notes == [str(finding) for finding in result.findings]
    assert any(str(result.findings[1]) in str(warning.message) for warning in warnings)
    result.save(tmp_path / "run.zarr")
    assert pantk.open_result(tmp_path / "run.zarr").findings == result.findings
