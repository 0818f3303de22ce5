import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import assert_same_counts, get_counts

import pantk
from pantk.engine import tiles

VOLUME = np.random.default_rng(0).integers(0, 9, (4, 5, 6)).repeat(3, 0).repeat(4, 1).repeat(4, 2)


def write_ome(
    path, labels, axes="zyx", scale=None, translation=None, unit="micrometer", names=("cells",)
):
    """An image group with two levels of labels, laid out as OME-Zarr 0.5 specifies."""
    image = zarr.create_group(path, attributes={"ome": {"version": "0.5"}})
    labels_group = image.create_group(
        "labels", attributes={"ome": {"version": "0.5", "labels": list(names)}}
    )
    axis_types = {"t": {"type": "time"}, "c": {"type": "channel"}}
    for name in names:
        group, datasets = labels_group.create_group(name), []
        for level in range(2):
            step = 2**level
            group.create_array(
                f"s{level}", data=labels[..., ::step, ::step], dimension_names=list(axes)
            )
            level_scale = np.multiply(
                scale or [1.0] * len(axes), [1] * (len(axes) - 2) + [step] * 2
            )
            transforms = [{"type": "scale", "scale": level_scale.tolist()}]
            transforms += (
                [{"type": "translation", "translation": translation}] if translation else []
            )
            datasets.append({"path": f"s{level}", "coordinateTransformations": transforms})
        axis_metadata = [
            {"name": axis, **axis_types.get(axis, {"type": "space", "unit": unit})} for axis in axes
        ]
        multiscale = {"axes": axis_metadata, "datasets": datasets}
        group.attrs["ome"] = {"version": "0.5", "image-label": {}, "multiscales": [multiscale]}
    return path


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_differently_chunked_arrays_match_in_memory_counts(tmp_path, monkeypatch, zarr_format):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 300)
    truth, pred = VOLUME * 2**58, np.roll(VOLUME, 1, axis=2)
    zarr.create_array(tmp_path / "a.zarr", data=truth, chunks=(5, 3, 7), zarr_format=zarr_format)
    zarr.create_array(tmp_path / "b.zarr", data=pred, chunks=(2, 8, 5), zarr_format=zarr_format)
    with pytest.raises(ValueError, match="stack of images or one volume"):
        pantk.open_zarr(tmp_path / "a.zarr")
    for dims in (("z", "y", "x"), ("image", "y", "x"), ("x", "image", "y")):
        stored = [pantk.open_zarr(tmp_path / name, dims=dims) for name in ("a.zarr", "b.zarr")]
        in_memory = [pantk.from_arrays(array, dims=dims) for array in (truth, pred)]
        np.testing.assert_array_equal(stored[0].labels, in_memory[0].labels)
        assert_same_counts(pantk.evaluate(*stored), pantk.evaluate(*in_memory))


def test_image_selection_reads_multi_image_chunks(tmp_path):
    zarr.create_array(
        tmp_path / "a.zarr", data=VOLUME, chunks=(5, 20, 24), dimension_names=list("tyx")
    )
    stack = pantk.open_zarr(tmp_path / "a.zarr").isel(image=[7, 8, 1, 11])
    result = pantk.evaluate(stack, pantk.from_arrays(list(VOLUME)))
    segment_count = sum(len(np.unique(image[image > 0])) for image in VOLUME[[7, 8, 1, 11]])
    assert get_counts(result) == {1: (segment_count, 0, 0, segment_count)}


def test_ome_0_5_opens_by_group_and_level(tmp_path):
    series = np.stack([VOLUME, VOLUME + 1])[:, None]
    image = write_ome(tmp_path / "a.zarr", series, "tczyx")
    for path in (image, image / "labels", image / "labels" / "cells"):
        dataset = pantk.open_zarr(path)
        assert dataset.labels.dims == ("image", "z", "y", "x")
        np.testing.assert_array_equal(dataset.labels, series[:, 0])
    np.testing.assert_array_equal(pantk.open_zarr(image, level=1).labels, series[:, 0, :, ::2, ::2])
    with pytest.raises(ValueError, match="levels 0 to 1"):
        pantk.open_zarr(image, level=2)
    with pytest.raises(ValueError, match=r"several label images.*nuclei"):
        pantk.open_zarr(write_ome(tmp_path / "b.zarr", VOLUME, names=("cells", "nuclei")))


def test_real_ome_0_4_matches_zarr_array(real_data):
    (image,) = (real_data / "ome-zarr").glob("*.zarr")
    dataset = pantk.open_zarr(image)
    assert dataset.labels.shape == (3, 2, 512, 512)
    np.testing.assert_array_equal(
        dataset.labels, zarr.open_array(image / "labels/embryo/0", mode="r")
    )
    assert pantk.open_zarr(image / "labels/embryo", level=2).labels.shape == (3, 2, 128, 128)
    assert pantk.evaluate(dataset, image).pq == 1


def test_prediction_is_cropped_to_truth_bounding_box(tmp_path):
    box = VOLUME[2:9, 4:15, 6:20]
    pred = write_ome(tmp_path / "pred.zarr", VOLUME, scale=[2.0, 0.5, 0.5], translation=[10, 0, 1])

    def create_truth(name, scale=(2000, 500, 500), translation=(14000, 2000, 4000)):
        grid_options = {"scale": list(scale), "translation": list(translation), "unit": "nanometer"}
        return pantk.open_zarr(write_ome(tmp_path / name, box, **grid_options))

    np.testing.assert_array_equal(pantk.open_zarr(pred, like=create_truth("a")).labels[0], box)
    assert pantk.evaluate(tmp_path / "a", pred).pq == 1
    without_grid = pantk.from_arrays(box, dims=("z", "y", "x"))
    assert (
        pantk.evaluate(without_grid, pantk.open_zarr(pred, like=without_grid, offset=(2, 4, 6))).pq
        == 1
    )
    truth_by_pattern = {
        r"spacing \(2000, 1000, 500\) nano.*0.5\) micro": create_truth(
            "b", scale=(2000, 1000, 500)
        ),
        "not an integer offset": create_truth("c", translation=(14000, 2200, 4000)),
        "was edited": create_truth("e").isel(x=slice(3, None)).assign_coords(x=range(11)),
    }
    cropped = create_truth("f").isel(x=slice(3, None))
    np.testing.assert_array_equal(pantk.open_zarr(pred, like=cropped).labels[0], box[..., 3:])
    assert pantk.evaluate(cropped, pred).pq == 1
    for pattern, like in truth_by_pattern.items():
        with pytest.raises(ValueError, match=pattern):
            pantk.open_zarr(pred, like=like)
    with pytest.raises(ValueError, match="share no pixel"):
        pantk.evaluate(create_truth("d", translation=(14000, 900_000, 4000)), pred)


def test_stack_pairs_with_truth_by_position_or_image_id(tmp_path):
    stack = VOLUME[::3][:3]
    zarr.create_array(tmp_path / "a.zarr", data=stack)
    assert (
        pantk.evaluate(pantk.from_arrays(list(stack), image_ids=[5, 3, 4]), tmp_path / "a.zarr").pq
        == 1
    )
    assert (
        pantk.evaluate(pantk.from_arrays(list(stack)).isel(image=[2, 0, 1]), tmp_path / "a.zarr").pq
        == 1
    )
    data_array = xr.DataArray(stack, {"image": [30, 10, 20]}, ("image", "y", "x"), name="cells")
    data_array.to_zarr(tmp_path / "b.zarr", consolidated=False)
    assert pantk.evaluate(data_array.sortby("image"), tmp_path / "b.zarr" / "cells").pq == 1
