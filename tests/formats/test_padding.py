"""Edits of images of mixed sizes: padding is never scored, even after it is moved."""

import re

import numpy as np
import pytest
import xarray as xr
from helpers import (
    as_datasets,
    assert_same_counts,
    expect_input_error,
    generate_pairs,
    ignore_data_warnings,
)
from oracles import compute_reference_counts

import pantk

PAIRS = TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS = generate_pairs(6, seed=8)
pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def reset_x_coordinate(dataset):
    return dataset.assign_coords(x=np.arange(dataset.sizes["x"]))


@pytest.mark.parametrize("load", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d.roll(x=3),
        lambda d: reset_x_coordinate(d.isel(x=slice(None, None, -1))),
        lambda d: reset_x_coordinate(d.isel(x=slice(9, None))),
        lambda d: (d := d.isel(x=slice(9, None))).assign_coords(x=d.x - 9),
        lambda d: d.isel(x=slice(None, None, -1)).drop_vars("x"),
    ],
)
def test_padding_moved_without_coordinates_raises(edit, load):
    datasets = [
        edit(dataset).compute() if load else edit(dataset) for dataset in as_datasets(*PAIRS)
    ]
    with expect_input_error("[Pp]adding"):
        pantk.evaluate(*datasets)


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d.roll(x=3, roll_coords=True),
        lambda d: d.rename(x="y", y="x"),
        lambda d: d.rename(x="column", y="row"),
    ],
)
def test_padding_moved_with_coordinates_preserves_counts(edit):
    assert_same_counts(
        pantk.evaluate(*map(edit, as_datasets(*PAIRS))), compute_reference_counts(*PAIRS)
    )


def concat_cropped_images(dataset):
    """Crop each image to its size and concatenate with an outer join, which pads with NaN."""
    images = [dataset.isel(image=[image_index]) for image_index in range(dataset.sizes["image"])]
    parts = [
        image.isel(y=slice(image.height.item()), x=slice(image.width.item())) for image in images
    ]
    return xr.concat(parts, "image", join="outer")


@pytest.mark.parametrize("load", [False, True])
@pytest.mark.parametrize(
    "pad",
    [concat_cropped_images, *(lambda d, v=v: d.where(d.labels >= 0, v) for v in (np.nan, -1, 0))],
)
def test_overwritten_padding_raises_only_if_moved_without_coordinates(pad, load):
    def apply_edit(edit):
        datasets = [edit(pad(dataset)) for dataset in as_datasets(*PAIRS)]
        return [dataset.compute() for dataset in datasets] if load else datasets

    for edit in (lambda d: d, lambda d: d.roll(x=3, roll_coords=True)):
        assert_same_counts(pantk.evaluate(*apply_edit(edit)), compute_reference_counts(*PAIRS))
    for edit in (
        lambda d: d.roll(x=3),
        lambda d: d.roll(y=-2),
        lambda d: d.assign(labels=d.labels.copy(data=d.labels.data[..., ::-1])),
    ):
        datasets = apply_edit(edit)
        with expect_input_error("moved without their coordinates"):
            pantk.evaluate(*datasets)
        assert not pantk.check(datasets[0]).ok
        with expect_input_error("moved without their coordinates"):
            pantk.to_zarr(datasets[0], "moved.zarr")


@ignore_data_warnings
@pytest.mark.parametrize("offset", [3, -3])
def test_suggested_expression_makes_shifted_dataset_valid(offset):
    def shift_maps(maps):
        return [
            np.pad(pixels.astype(int), ((0, 0), (3, 3)))[:, 3 - offset :][:, : pixels.shape[1]]
            for pixels in maps
        ]

    datasets = [dataset.shift(x=offset) for dataset in as_datasets(*PAIRS)]
    with expect_input_error("After a shift, use ") as raised:
        pantk.evaluate(*datasets)
    suggested_expression = re.search(r"use (data.where.*?, -1\))", str(raised.value))[1]
    datasets = [eval(suggested_expression, {"data": dataset}) for dataset in datasets]
    expected = pantk.evaluate(
        *as_datasets(shift_maps(TRUTH), TRUTH_SEGMENTS, shift_maps(PRED), PRED_SEGMENTS)
    )
    assert pantk.evaluate(*datasets).summary.equals(expected.summary)


@ignore_data_warnings
def test_chained_where_is_not_detected_as_moved_padding():
    datasets = [
        dataset.where(dataset.labels > 0, 0).where(dataset.y > 2, -1)
        for dataset in as_datasets(*PAIRS)
    ]
    masked_once = [dataset.where(dataset.y > 2, -1) for dataset in as_datasets(*PAIRS)]
    assert pantk.evaluate(*datasets).summary.equals(pantk.evaluate(*masked_once).summary)
