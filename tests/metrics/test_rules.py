"""The rules of PQ, on one-row images with explicit expected counts."""

import warnings

import numpy as np
import pytest
from helpers import CATEGORIES, assert_same_counts, expect_finding, make_segment, write_panoptic
from input_cases import Diagnostic
from oracles import compute_panopticapi_counts

import pantk

THING, STUFF = 1, 7
PROTOCOLS = ["default", "panopticapi"]


def make_thing(id, **fields):
    return make_segment(id, THING, **fields)


def make_stuff(id):
    return make_segment(id, STUFF)


def make_crowd(id):
    return make_segment(id, THING, 1)


def write_pair(directory, truth, truth_segments, pred, pred_segments, categories=CATEGORIES):
    return tuple(
        write_panoptic(directory / name, [[list(map(int, row))]], [segments], categories=categories)
        for name, row, segments in (
            ("truth.json", truth, truth_segments),
            ("pred.json", pred, pred_segments),
        )
    )


CASES = {
    "IoU 0.5 is no match": (
        "1122",
        [make_thing(1), make_stuff(2)],
        "1111",
        [make_thing(1)],
        {THING: (0, 1, 1, 0), STUFF: (0, 0, 1, 0)},
    ),
    "void is not in the union": (
        "1100",
        [make_thing(1)],
        "1111",
        [make_thing(1)],
        {THING: (1, 0, 0, 1)},
    ),
    "half on void": (
        "2200",
        [make_stuff(2)],
        "1111",
        [make_thing(1)],
        {THING: (0, 1, 0, 0), STUFF: (0, 0, 1, 0)},
    ),
    "mostly on void": ("2000", [make_stuff(2)], "1111", [make_thing(1)], {STUFF: (0, 0, 1, 0)}),
    "on a crowd": ("1111", [make_crowd(1)], "1111", [make_thing(1)], {}),
    "on another class's crowd": (
        "1111",
        [make_crowd(1)],
        "1111",
        [make_stuff(1)],
        {STUFF: (0, 1, 0, 0)},
    ),
    "void and crowd add up": (
        "00112",
        [make_crowd(1), make_stuff(2)],
        "11111",
        [make_thing(1)],
        {STUFF: (0, 0, 1, 0)},
    ),
    "crowd stays in the union": (
        "1112",
        [make_thing(1), make_crowd(2)],
        "1111",
        [make_thing(1)],
        {THING: (1, 0, 0, 0.75)},
    ),
    "predicted void counts": (
        "1111",
        [make_thing(1)],
        "1110",
        [make_thing(1)],
        {THING: (1, 0, 0, 0.75)},
    ),
    "a listed 0 is a segment": (
        "1122",
        [make_thing(1), make_thing(2)],
        "0011",
        [make_thing(0), make_thing(1)],
        {THING: (2, 0, 0, 2)},
    ),
    "stuff is not fused": (
        "1111",
        [make_stuff(1)],
        "1112",
        [make_stuff(1), make_stuff(2)],
        {STUFF: (1, 1, 0, 0.75)},
    ),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", CASES)
def test_counts_match_worked_examples(tmp_path, name, protocol):
    *case, expected = CASES[name]
    paths = write_pair(tmp_path, *case)
    for inputs in (paths, [pantk.open_coco(path).load() for path in paths]):
        result = pantk.evaluate(*inputs, protocol=protocol)
        assert_same_counts(result, expected)
        assert result.provenance == "parity_verified"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_unlisted_truth_is_neither_segment_nor_void(tmp_path, protocol):
    paths = write_pair(tmp_path, "99992", [make_stuff(2)], "11112", [make_thing(1), make_stuff(2)])
    with pytest.warns(pantk.DataWarning) as caught:
        result = pantk.evaluate(*paths, protocol=protocol)
    Diagnostic("unlisted_pixels").assert_printed(result, str(caught[0].message))
    assert_same_counts(result, {THING: (0, 1, 0, 0), STUFF: (1, 0, 0, 1)})
    assert result.provenance == "parity_verified"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_stale_area_is_replaced_by_pixel_count(tmp_path, protocol):
    paths = write_pair(tmp_path, "1111", [make_thing(1, area=1)], "1111", [make_thing(1)])
    with pytest.warns(pantk.DataWarning) as caught:
        result = pantk.evaluate(*paths, protocol=protocol)
    diagnostic = Diagnostic("stale_area", images=[1], details={"count": 1})
    diagnostic.assert_printed(result, str(caught[0].message))
    assert_same_counts(result, {THING: (1, 0, 0, 1)})
    assert result.provenance == "extension"


TWO_CROWDS = ("1122", [make_crowd(1), make_crowd(2)], "5500", [make_thing(5)])
NO_PIXELS = ("1111", [make_thing(1), make_thing(2)], "1111", [make_thing(1)])
TWO_CATEGORIES = ("1111", [make_thing(1), make_stuff(1)], "1111", [make_stuff(1)])


def test_default_protocol_uses_all_crowds_and_panopticapi_only_the_last(tmp_path):
    paths = write_pair(tmp_path, *TWO_CROWDS)
    default_result, panopticapi_result = (
        pantk.evaluate(*paths, protocol=protocol) for protocol in PROTOCOLS
    )
    assert_same_counts(default_result, {})
    assert_same_counts(panopticapi_result, {THING: (0, 1, 0, 0)})
    assert (default_result.provenance, panopticapi_result.provenance) == (
        "extension",
        "parity_verified",
    )
    Diagnostic("reference_sees_last_crowd", images=[1], details={"count": 1}).assert_matches(
        default_result
    )
    assert_same_counts(default_result.rescore(protocol="panopticapi"), panopticapi_result)


def test_empty_truth_segment_is_fn_only_under_panopticapi(tmp_path):
    paths = write_pair(tmp_path, *NO_PIXELS)
    with pytest.warns(pantk.DataWarning) as caught:
        default_result, panopticapi_result = (
            pantk.evaluate(*paths, protocol=protocol) for protocol in PROTOCOLS
        )
    Diagnostic("empty_segment", details={"count": 1}).assert_printed(
        default_result, str(caught[0].message)
    )
    assert_same_counts(default_result, {THING: (1, 0, 0, 1)})
    assert_same_counts(panopticapi_result, {THING: (1, 0, 1, 1)})
    assert (default_result.provenance, panopticapi_result.provenance) == (
        "extension",
        "parity_verified",
    )


def test_id_with_two_categories_is_accepted_only_under_panopticapi(tmp_path):
    paths = write_pair(tmp_path, *TWO_CATEGORIES)
    with expect_finding("conflicting_id", "truth") as error:
        pantk.evaluate(*paths)
    Diagnostic(
        "conflicting_id", images=[1], details={"ids": [1]}, pattern='protocol="panopticapi"'
    ).assert_matches(error.value)
    with pytest.warns(pantk.DataWarning) as caught:
        result = pantk.evaluate(*paths, protocol="panopticapi")
    Diagnostic("last_listing").assert_printed(result, str(caught[0].message))
    assert_same_counts(result, {STUFF: (1, 0, 0, 1)})
    assert result.provenance == "parity_verified"
    with expect_finding("conflicting_id", "truth"):
        result.rescore(protocol="default")


@pytest.mark.parametrize("case", [TWO_CROWDS, NO_PIXELS, TWO_CATEGORIES])
@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
def test_panopticapi_protocol_matches_panopticapi_on_edge_cases(tmp_path, case):
    paths = write_pair(tmp_path, *case)
    assert_same_counts(
        pantk.evaluate(*paths, protocol="panopticapi"), compute_panopticapi_counts(*paths)
    )


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize(
    "case",
    [
        ("1122", [make_crowd(1), make_crowd(2)], "0055", [make_thing(5)]),
        ("1111", [make_thing(1, area=5)], "1000", [make_thing(1)]),
        ("1111", [make_thing(1), make_crowd(2)], "1111", [make_thing(1)]),
    ],
)
def test_edge_case_without_effect_on_counts_keeps_parity(tmp_path, case):
    assert pantk.evaluate(*write_pair(tmp_path, *case)).provenance == "parity_verified"


def test_all_defects_share_one_warning_attributed_to_caller(tmp_path):
    paths = write_pair(
        tmp_path, "1119", [make_thing(1, area=9), make_thing(2)], "1111", [make_thing(1)]
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pantk.DataWarning)
        pantk.evaluate(*paths)
    (warning,) = [record for record in caught if record.category is pantk.DataWarning]
    assert len(str(warning.message).splitlines()) == 3
    assert warning.filename == __file__


@pytest.mark.parametrize("rules", [{"threshold": 0.6}, {"metric": "pq_dagger"}, {"boundary": 0.1}])
def test_non_default_rules_have_extension_provenance(tmp_path, rules):
    result = pantk.evaluate(
        *write_pair(tmp_path, "11", [make_thing(1)], "11", [make_thing(1)]), **rules
    )
    assert result.provenance == "extension"
    assert "parity_verified" not in repr(result) and result.notes == []


def test_means_exclude_categories_without_segments(tmp_path):
    case = (
        "11112233",
        [make_thing(1), make_thing(2), make_stuff(3)],
        "11100033",
        [make_thing(1), make_stuff(3)],
    )
    result = pantk.evaluate(*write_pair(tmp_path, *case))
    assert (result.pq, result.sq, result.rq) == pytest.approx((0.75, 0.875, 5 / 6))
    assert result.summary.pq.values == pytest.approx([0.75, 0.5, 1])
    assert result.summary.n.values.tolist() == [2, 1, 1]
    assert np.isnan(result.per_class.pq.sel(category=3))


def test_a_category_without_isthing_counts_in_all_only(tmp_path):
    categories = [{"id": THING}, {"id": STUFF, "isthing": 0}]
    result = pantk.evaluate(
        *write_pair(
            tmp_path, "12", [make_thing(1), make_stuff(2)], "10", [make_thing(1)], categories
        )
    )
    np.testing.assert_equal(result.summary.pq.values, [0.5, np.nan, 0])
    assert result.provenance == "extension"


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_void_overlap_limit_is_independent_of_threshold(tmp_path, threshold):
    paths = write_pair(
        tmp_path, "2200220002", [make_stuff(2)], "1111333330", [make_thing(1), make_thing(3)]
    )
    result = pantk.evaluate(*paths, threshold=threshold)
    assert_same_counts(result, {THING: (0, 1, 0, 0), STUFF: (0, 0, 1, 0)})


@pytest.mark.parametrize(
    ("truth", "pred", "expected_pair"),
    [
        ([2, 2, 1, 1], [7, 7, 7, 7], (1, 7)),  # the lower truth id
        ([1, 1, 1, 1], [8, 8, 7, 7], (1, 7)),  # the lower predicted id
        ([1, 1, 1, 1, 0, 0, 0, 0], [7, 0, 8, 8, 8, 8, 8, 8], (1, 8)),  # the larger intersection
    ],
)
def test_ties_prefer_larger_intersection_then_lower_ids(truth, pred, expected_pair):
    segments = pantk.evaluate([truth], [pred], threshold=0.2).segments
    matches = segments[(segments.outcome == "tp") & (segments.side == "truth")]
    assert list(zip(matches.id, matches.partner, strict=True)) == [expected_pair]
