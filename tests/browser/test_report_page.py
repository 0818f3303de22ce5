"""End-to-end tests of the HTML report in a browser."""

import io
import re

import numpy as np
import pytest
from explorer_cases import (
    GET_COLOR_SCRIPT,
    evaluate_street,
    evaluate_volume,
    hover_at,
    wait_for_color,
)
from PIL import Image

import pantk
from pantk.display.colors import BACKGROUND_COLOR, CAUSE_COLORS

CLASS_NAME_SELECTOR = ".pk-classes tbody tr:visible td:first-child"
PANEL_SELECTOR = ".pk-panels canvas"


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_class_table_sorts_and_filters(open_report, expect):
    page = open_report(evaluate_street())
    expect(page.locator(CLASS_NAME_SELECTOR)).to_have_text(["truck", "自転車", "car", "road"])
    click_button(page, "FN")
    expect(page.locator(CLASS_NAME_SELECTOR)).to_have_text(["car", "road", "truck", "自転車"])
    page.locator("th[aria-sort] button").click()
    expect(page.locator(CLASS_NAME_SELECTOR).first).to_have_text("自転車")
    for query, expected in (("R", ["truck", "car", "road"]), ("転", ["自転車"]), ("bus", [])):
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(CLASS_NAME_SELECTOR)).to_have_text(expected)


def test_clicking_class_cause_or_confusion_cell_lists_its_errors(open_report, expect):
    page = open_report(evaluate_street())
    cards = page.locator(".pk-card")
    click_button(page, "自転車")
    expect(cards).to_contain_text(["image 6, truth id 41, 100 px", "image 5, truth id 41, 16 px"])
    expect(cards.first).to_contain_text("predicted: road, covers 100%")
    click_button(page, "wrong class")
    expect(cards).to_have_text([re.compile("truck.*true: truck.*predicted: car.*image 3")])
    click_button(page, "road")
    expect(cards).to_contain_text(["image 6", "image 5"])
    page.get_by_title("truck → car: 1").get_by_role("button").click()
    expect(cards).to_contain_text(["image 3"])
    expect(cards).to_have_count(1)


def test_viewer_supports_hover_zoom_and_panel_toggles(open_report, expect):
    page = open_report(evaluate_street())
    click_button(page, "3")
    truth, _, errors = (page.locator(PANEL_SELECTOR).nth(n) for n in range(3))
    wait_for_color(truth, 0.9, 0.9, "#804080")
    for x, y in ((21, 21), (38, 38)):
        wait_for_color(errors, x / 90, y / 60, CAUSE_COLORS["wrong_class"])
    hover_at(errors, 30.5 / 90, 25.5 / 60)
    expect(page.locator(".pk-details div")).to_have_text(
        [
            "Truth: truck (id 31), 400 px, false negative: wrong class, opposite: car, IoU 1.00",
            "Prediction: car (id 22), 400 px, false positive: wrong class, opposite: truck, "
            "IoU 1.00",
            "At: y = 25, x = 30",
        ]
    )
    for _ in range(4):  # Ctrl + wheel zooms all panels around the pointer
        page.keyboard.down("Control")
        page.mouse.wheel(0, -200)
        page.wait_for_timeout(50)
    page.keyboard.up("Control")
    wait_for_color(errors, 0.6, 0.9, CAUSE_COLORS["wrong_class"])
    hover_at(truth, 0.6, 0.9)
    expect(page.locator(".pk-details")).to_contain_text("Truth: truck")
    click_button(page, "Whole image")
    hover_at(truth, 0.6, 0.9)
    expect(page.locator(".pk-details")).to_contain_text("Truth: road")

    page.get_by_label("Truth", exact=True).first.uncheck()
    expect(page.locator("figcaption")).to_contain_text(["Prediction: PQ", "Errors: 1 FN, 1 FP"])
    page.get_by_label("Overlay them").check()
    expect(page.locator(PANEL_SELECTOR)).to_have_count(1)
    wait_for_color(page.locator(PANEL_SELECTOR), 0.4, 0.5, CAUSE_COLORS["wrong_class"])


def test_photo_is_visible_at_zero_label_opacity(open_report):
    page = open_report(evaluate_street(), photos=lambda _: np.full((60, 90), 255, np.uint8))
    click_button(page, "3")
    page.get_by_label("Opacity").fill("0")
    wait_for_color(page.locator(PANEL_SELECTOR).first, 0.9, 0.9, "#ffffff")


def test_volume_slider_changes_slice(open_report, expect):
    page = open_report(evaluate_volume())
    page.locator(".pk-card").click()
    expect(page.locator("output")).to_have_text("z = 7")
    errors = page.locator(PANEL_SELECTOR).last
    wait_for_color(errors, 0.35, 0.35, CAUSE_COLORS["missed"])
    page.get_by_label("Slice along z").press("ArrowRight")
    expect(page.locator("output")).to_have_text("z = 8")
    wait_for_color(errors, 0.35, 0.35, BACKGROUND_COLOR)
    wait_for_color(errors, 0.5, 0.5, CAUSE_COLORS["missed"])


def test_report_is_navigable_by_keyboard(open_report, expect):
    page = open_report(evaluate_street())
    focused = page.locator(":focus")

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if focused.evaluate("(node, selector) => node.matches(selector)", selector):
                return
        raise AssertionError(f"Tab never reaches {selector}.")

    tab_to(".pk-classes td button")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".pk-card")).to_have_count(2)
    tab_to(".pk-card")
    page.keyboard.press("Enter")
    expect(focused).to_have_text("Image 6")
    tab_to("canvas")
    for key in ("0", "ArrowRight", "ArrowRight", "ArrowUp", "+", "+", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator(".pk-details")).to_contain_text("Truth: 自転車")
    page.keyboard.press("Escape")
    expect(focused).to_contain_text("image 6")
    page.keyboard.press("Escape")
    expect(focused).to_have_text("自転車")


def test_markup_in_names_is_rendered_as_text(open_report, expect):
    names = [
        "</script><script>document.title='x'</script>",
        "<img src=x onerror=\"document.title='x'\">",
        "<!--<script>'\"&amp;",
        '"}]}><b id=x>$x$',
    ]
    result = evaluate_street(names)
    for source in (
        result,
        pantk.compare({names[0]: result, names[1]: evaluate_street(names, correct_truck=True)}),
    ):
        page = open_report(source)
        page.locator(".pk-card", has_text=names[2]).click()
        expect(page.locator(".pk-viewer h3")).to_have_text(f"Image {names[0]} 3")
        expect(page.locator(".pk-details")).to_contain_text(f"opposite: {names[1]}, IoU")
        assert {
            name.removesuffix(" (few)")
            for name in page.locator(CLASS_NAME_SELECTOR).all_inner_texts()
        } == {*names}
        assert page.title() != "x" and page.locator("img, #x, main script").count() == 0


@pytest.fixture(scope="module")
def many_class_result():
    """1,200 classes with long names. Every third is missed."""
    names = [
        f"とても長い名前を持つ分類の一例であって折り返しが必要なもの第{n}番" for n in range(1200)
    ]
    truth = np.arange(1200).reshape(12, 10, 10)
    label_maps = (truth, np.where(truth % 3, truth, -1))
    return pantk.evaluate(
        *(
            pantk.from_arrays(list(labels), encoding="semantic", categories=names)
            for labels in label_maps
        )
    )


FIND_OVERFLOW_SCRIPT = """() =>
  [document.documentElement, ...document.querySelectorAll(".pk-scroll, .pk-matrix")]
  .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.textContent)"""
GET_HIDDEN_HEIGHT_SCRIPT = "(box) => box.scrollHeight - box.clientHeight"


def test_many_classes_fit_800_pixels_and_print_without_scrolling(
    open_report, expect, many_class_result
):
    page = open_report(many_class_result)
    page.get_by_role("searchbox").fill("第1197番")
    page.locator(CLASS_NAME_SELECTOR).get_by_role("button").click()
    expect(page.locator(".pk-card canvas")).to_have_count(2)
    page.get_by_role("searchbox").fill("")
    assert page.evaluate(FIND_OVERFLOW_SCRIPT) == []
    assert page.locator(".pk-classes td button[tabindex='0']").count() == 1
    assert page.locator(".pk-classes").evaluate(GET_HIDDEN_HEIGHT_SCRIPT) > 0
    page.emulate_media(media="print")
    assert page.locator(".pk-classes").evaluate(GET_HIDDEN_HEIGHT_SCRIPT) == 0


def test_single_class_score_table_fits_800_pixels(open_report):
    truth = np.arange(1, 1201).reshape(30, 40)
    table = open_report(pantk.evaluate(truth, truth * (truth % 3 > 0))).locator(".pk-scroll").first
    assert table.evaluate("(box) => box.scrollWidth - box.clientWidth") == 0


def test_tables_are_fully_visible_without_javascript(open_report, expect, many_class_result):
    page = open_report(many_class_result, {"java_script_enabled": False})
    expect(page.locator(".pk-classes tbody tr")).to_have_count(1200)
    table, last_row = (
        page.locator(selector).last.bounding_box() for selector in (".pk-classes", ".pk-classes tr")
    )
    assert last_row["y"] + last_row["height"] <= table["y"] + table["height"] + 1
    for text in ("PQ, panoptic quality", "RQ, recognition quality", "Nothing like the object was"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(page.locator(".pk-matrix")).to_be_visible()


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_report_follows_preferred_color_scheme(open_report, scheme, is_dark):
    page = open_report(evaluate_street(), {"color_scheme": scheme})
    for selector in (".pk-classes thead", ".pk-terms", ".pk-card b"):
        grayscale = np.asarray(
            Image.open(io.BytesIO(page.locator(selector).first.screenshot())).convert("L")
        )
        assert (np.median(grayscale) < 60) == is_dark and np.ptp(grayscale) > 170


def test_comparison_report_shows_a_panel_per_model(open_report, expect):
    page = open_report(
        pantk.compare({"old": evaluate_street(), "new": evaluate_street(correct_truck=True)})
    )
    page.locator(".pk-classes tr", has_text="truck").get_by_role("button", name="1").click()
    expect(page.locator(".pk-card")).to_have_text([re.compile("truck gained.*Truth.*old.*new")])
    page.locator(".pk-card").click()
    expect(page.locator("figcaption")).to_contain_text(["Truth", "old", "new", "old's", "new's"])
    expect(page.locator(".pk-details")).to_contain_text("new: truck (id 31), 400 px, matched at")
    models = {f"mask2former_swin_{n}": evaluate_street(correct_truck=n % 2) for n in range(4)}
    page = open_report(pantk.compare(models))
    expect(page.locator(".pk-card canvas")).to_have_count(5)
    assert page.evaluate(FIND_OVERFLOW_SCRIPT) == []


def test_report_without_pixels_lists_errors(open_report, expect):
    page = open_report(pantk.concat([evaluate_street()]))
    click_button(page, "自転車")
    expect(page.locator(".pk-card")).to_contain_text(["image 6", "image 5"])
    expect(page.locator(".pk-examples")).to_contain_text("holds no pixels")


def test_real_volume_report_shows_counts_and_slider(open_report, expect, real_data):
    page = open_report(
        pantk.evaluate(
            real_data / "spine/ref.nii.gz", real_data / "spine/pred.nii.gz", encoding="instances"
        )
    )
    click_button(page, "near miss")
    page.locator(".pk-card").first.click()
    expect(page.locator("figcaption").last).to_have_text("Errors: 3 FN, 3 FP, 19 TP")
    expect(page.get_by_label("Slice along k")).to_be_visible()


def test_point_track_has_one_card_filled_by_its_points(open_report, expect):
    truth = np.full(900, 40)
    pred = truth.copy()
    truth[400:500] = 258 << 16 | 30
    datasets = (
        pantk.from_arrays([labels] * 3, encoding="semantickitti", sequence="s")
        for labels in (truth, pred)
    )
    example_card = open_report(pantk.evaluate(*datasets)).locator(".pk-card", has_text="person")
    expect(example_card).to_have_count(1)
    expect(example_card).to_contain_text("truth track 258, 100 points")
    crop = example_card.locator("canvas").first
    top, middle = (crop.evaluate(GET_COLOR_SCRIPT, [0.5, y]) for y in (0.05, 0.5))
    assert top == middle != "#000000"
