"""Outputs lead with the scores that fit the data, and respect each score's direction."""

import re

import numpy as np
import pytest
from matplotlib.colors import to_hex

import pantk
from pantk.cli import main
from pantk.display.colors import CHANGE_COLORS

SEQUENCES = np.repeat(np.arange(12), 2)


def build_video(second_id):
    """Twelve sequences of two frames, with one car whose id in the second frame is `second_id`."""
    frames = [[[1001, 1001]], [[1000 + second_id] * 2]] * 12
    categories = [{"id": 1, "name": "car", "isthing": 1}]
    return pantk.from_arrays(frames, divisor=1000, categories=categories, sequence=SEQUENCES)


def test_comparison_of_trackers_leads_with_stq():
    truth = build_video(1)
    results = {
        "stable": pantk.evaluate(truth, truth),
        "switching": pantk.evaluate(truth, build_video(2)),
    }
    comparison = pantk.compare(results)
    difference = f"{100 * (np.sqrt(0.5) - 1):.1f}"  # AQ is 1/2, and mIoU is 1
    assert difference in repr(comparison)
    assert difference.replace("-", "−") in comparison._repr_html_().replace("-", "−")
    assert comparison.to_dataframe().columns[0] == "stq"
    stable, switching = comparison.to_markdown().splitlines()[2:4]
    assert stable.split("|")[2].strip() == "**100.0**"
    assert switching.split("|")[2].strip() == "70.7"
    assert repr(results["switching"]).splitlines()[1].startswith("STQ 70.7")


def test_class_maps_lead_with_miou_in_repr_cli_and_report(tmp_path, capsys):
    np.save(tmp_path / "truth.npy", [[1, 1, 2, 2]])
    np.save(tmp_path / "pred.npy", [[1, 2, 2, 2]])
    expected = f"{100 * (1 / 2 + 2 / 3) / 2:.1f}"
    result = pantk.evaluate(tmp_path / "truth.npy", tmp_path / "pred.npy", encoding="semantic")
    assert repr(result).splitlines()[1].startswith(f"mIoU {expected}")
    inputs = ["--gt", f"{tmp_path}/truth.npy", "--pred", f"{tmp_path}/pred.npy"]
    assert main(["eval", *inputs, "--encoding", "semantic", "--html", f"{tmp_path}/a.html"]) == 0
    assert capsys.readouterr().out.startswith(f"mIoU {expected}")
    for page in (result._repr_html_(), (tmp_path / "a.html").read_text("utf-8")):
        assert re.search(r"(\w+) <b>([\d.]+)</b>", page).groups() == ("mIoU", expected)


@pytest.mark.parametrize("key", ["pq", "hd95"])
def test_worse_model_has_the_same_color_whichever_way_its_score_points(key):
    truth = np.zeros((12, 20, 20), int)
    truth[:, 5:15, 5:15] = 1
    results = {
        f"shift {shift}": pantk.evaluate(list(truth), list(np.roll(truth, shift, -1)))
        for shift in (1, 2)
    }
    comparison = pantk.compare(results, scores=key)
    difference = comparison.differences[key].sel(group="all", bound="estimate").item()
    assert (difference > 0) == (key == "hd95")
    ax = comparison.plot.differences()
    colors = {to_hex(color) for item in ax.collections for color in item.get_edgecolors()}
    assert CHANGE_COLORS[-1].lower() in colors
    assert CHANGE_COLORS[1].lower() not in colors
