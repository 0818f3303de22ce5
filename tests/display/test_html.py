"""The HTML reprs, parsed with a strict XML parser."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import pantk
from pantk.display.colors import CAUSE_COLORS

SPECIAL_CHARACTERS = "<script>\"&'$x$"


def parse_html_repr(displayable):
    return ElementTree.fromstring(displayable._repr_html_())


def get_text(element):
    return "".join(element.itertext())


def get_rows(table):
    return [[get_text(cell) for cell in row] for row in table.iter("tr")]


def evaluate_areas(pred_areas, names=("car", "road"), image_count=1, **rules):
    """Evaluate one 4-pixel truth segment per class. Only the first class is a thing."""
    categories = [{"id": n, "name": name, "isthing": n == 1} for n, name in enumerate(names, 1)]
    ids = np.arange(1, len(pred_areas) + 1)[:, None]

    def make_dataset(areas):
        segments = [{"id": n, "category_id": n} for n, area in enumerate(areas, 1) if area]
        labels = ids * (np.arange(4) < np.array(areas)[:, None])
        return pantk.from_arrays(
            [labels] * image_count, segments=[segments] * image_count, categories=categories
        )

    return pantk.evaluate(make_dataset([4] * len(pred_areas)), make_dataset(pred_areas), **rules)


def test_result_repr_shows_scores_counts_and_loss_bars():
    page = parse_html_repr(evaluate_areas([3, 0], ("car", "road", "sky")))
    groups, classes = page.iter("table")
    assert [row[:8] for row in get_rows(groups)] == [
        ["", "PQ", "SQ", "RQ", "TP", "FP", "FN", "Classes"],
        ["All", "37.5", "37.5", "50.0", "1", "0", "1", "2"],
        ["Things", "75.0", "75.0", "100.0", "1", "0", "0", "1"],
        ["Stuff", "0.0", "0.0", "0.0", "0", "0", "1", "1"],
    ]
    assert get_rows(classes)[1:] == [
        ["road", "stuff", "0.0", "0.0", "0.0", "0", "0", "1", "", "missed"],
        ["car", "thing", "75.0", "75.0", "100.0", "1", "0", "0", "", "outline"],
    ]
    stops = re.findall(r"(#\w+) 0 ([\d.]+)%", groups.find(".//td/div").get("style"))
    assert stops[0][1] == "37.5"
    assert stops[1:] == [(CAUSE_COLORS["outline"], "50"), (CAUSE_COLORS["missed"], "100")]
    for fragment in ("PQ at IoU > 0.5", "parity_verified", "outline 12.5", "1 more with nothing"):
        assert fragment in get_text(page)


@pytest.mark.parametrize(
    ("rules", "heading", "description"),
    [
        ({"metric": "pq_dagger"}, "PQ†", "PQ† at"),
        ({"boundary": 0.02}, "Boundary PQ", "band 0.02"),
        ({"protocol": "stardist"}, "Precision", "IoU ≥ 0.5"),
        ({"average": "image"}, "PQ", "mean over images"),
    ],
)
def test_result_repr_names_metric_and_rules(rules, heading, description):
    page = parse_html_repr(evaluate_areas([3, 4], **rules))
    assert heading in get_rows(page.find(".//table"))[0]
    assert description in get_text(page[1]) and "parity_verified" not in get_text(page)


def test_repr_omits_groups_and_scores_that_do_not_apply():
    empty = evaluate_areas([3], image_count=10).sel(category="road")
    assert [row[1] for row in get_rows(parse_html_repr(empty))[1:]] == ["–"]
    assert get_rows(parse_html_repr(pantk.compare({"a": empty, "b": empty})))[2][:2] == ["b", "–"]
    things_page = parse_html_repr(pantk.evaluate([[1, 1, 2]], [[1, 1, 2]]))
    assert [row[0] for row in get_rows(things_page)[1:2]] == ["All"] and "Stuff" not in get_text(
        things_page[2]
    )
    assert get_rows(things_page)[0][4:8] == ["Precision", "Recall", "F1", "Accuracy"]
    categories = [{"id": 1, "isthing": 1}, {"id": 2, "isthing": 1}]
    dataset = pantk.from_arrays([[11, 21]], divisor=10, categories=categories)
    two_class_page = parse_html_repr(pantk.evaluate(dataset, dataset))
    assert [row[0] for row in get_rows(two_class_page)[1:3]] == [
        "All",
        "Class",
    ] and "nan" not in get_text(two_class_page[2])
    assert "0 is background" in get_text(things_page)


def test_user_supplied_text_is_escaped():
    long_name = SPECIAL_CHARACTERS * 9
    result = evaluate_areas([3, 4], (SPECIAL_CHARACTERS, long_name), image_count=10)
    comparison = pantk.compare({SPECIAL_CHARACTERS + "a": result, SPECIAL_CHARACTERS: result})
    truth = pantk.from_arrays(
        [[1, 2]], encoding="semantic", categories=["x", "\0" + SPECIAL_CHARACTERS, "y"]
    )
    result_with_note = pantk.evaluate(
        truth, truth.assign_attrs(merge_rule={"order": SPECIAL_CHARACTERS})
    )
    for displayable in (result, comparison, result_with_note):
        page = parse_html_repr(displayable)
        assert SPECIAL_CHARACTERS in get_text(page) and page.find(".//script") is None
        assert "$x$" not in "|".join(page.itertext())  # MathJax would typeset it
        attribute_names = {name for element in page.iter() for name in element.attrib}
        assert attribute_names <= {"class", "style", "title", "role", "open"}
    assert long_name in [span.get("title") for span in parse_html_repr(result).iter("span")]


def test_comparison_repr_shows_model_and_class_differences():
    old, new = evaluate_areas([3, 4], image_count=10), evaluate_areas([4, 0], image_count=10)
    page = parse_html_repr(pantk.compare({"old": old, "new": new}))
    models, classes = page.iter("table")
    assert get_rows(models)[2] == [
        *("new", "50.0", "50.0", "50.0", "100.0", "0.0"),
        *("-37.5", "[-37.5, -37.5]", ""),
    ]
    assert [row[:6] for row in get_rows(classes)[1:]] == [
        ["road", "stuff", "10", "100.0", "0.0", "-100.0"],
        ["car", "thing", "10", "75.0", "100.0", "+25.0"],
    ]
    assert "1 better, 1 worse, 0 unclear" in get_text(page)
    with pytest.warns(pantk.DataWarning):
        small_comparison = pantk.compare(
            {"old": old.sel(image=[0, 1]), "new": new.sel(image=[0, 1])}
        )
    assert "car (few)" in get_text(
        parse_html_repr(small_comparison)
    ) and "0 better, 0 worse, 2 unclear" in get_text(parse_html_repr(small_comparison))


def test_repr_truncates_class_table_to_limit_size():
    names = [f"class {n}" for n in range(1200)]
    result = evaluate_areas([3] * 600 + [4, 0] + [3] * 598, names, image_count=10)
    classes = get_rows(parse_html_repr(result).find(".//details"))[1:]
    assert (classes[0][0], classes[-1][0]) == ("class 601", "class 600")
    assert f"{1200 - (len(classes) - 1):,} more classes" in get_text(parse_html_repr(result))
    comparison = pantk.compare(dict.fromkeys("abcd", result), resamples=10)
    assert max(len(displayable._repr_html_()) for displayable in (result, comparison)) < 60_000
    assert (
        len(get_rows(parse_html_repr(evaluate_areas([3] * 133, names[:133])).find(".//details")))
        == 134
    )


def test_comparison_repr_lists_significant_changes_first_with_distinct_model_names():
    """Of 133 classes, those at indices 50 to 74 regress, 75 improves, and 107 are unchanged."""
    names = [f"class {n}" for n in range(133)]
    old = evaluate_areas([3] * 133, names, image_count=10)
    new = evaluate_areas([3] * 50 + [0] * 25 + [4] + [3] * 57, names, image_count=10)
    name_template = "mask2former_{}_trained_for_a_very_long_time_indeed"
    models = [
        "mask2former_r50",
        "mask2former_swin",
        name_template.format("r50"),
        name_template.format("swin"),
    ]
    page = parse_html_repr(
        pantk.compare(dict(zip(models, [old, new, new, new], strict=True)), resamples=20)
    )
    overall, *tables = map(get_rows, page.iter("table"))
    assert len({row[0] for row in overall[1:]}) == len({table[0][4] for table in tables}) + 1 == 4
    assert "1 better, 25 worse, 107 unclear" in get_text(page)
    for table in tables:
        assert table[0][3] != table[0][4]
        assert [row[0] for row in table[1:27]] == names[50:76]
