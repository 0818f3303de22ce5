"""A Dataset supports standard xarray operations, and evaluation uses its edited contents."""

import pickle
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import (
    CATEGORIES,
    as_datasets,
    as_masks,
    assert_same_counts,
    expect_finding,
    generate_pairs,
    get_finding_codes,
    ignore_data_warnings,
    make_segment,
    write_panoptic,
    write_random_set,
)
from matplotlib.figure import Figure
from oracles import compute_reference_counts

import pantk
from pantk.formats.dataset.unpack import unpack_dataset
from pantk.formats.png import decoding
from pantk.formats.png import file as png_source

IMAGE_COUNT = 8
PAIRS = TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS = generate_pairs(IMAGE_COUNT, seed=8)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_random_set(tmp_path_factory.mktemp("dataset"), IMAGE_COUNT, seed=8)


@pytest.fixture
def datasets(paths):
    return [pantk.open_coco(path) for path in paths]


@pytest.fixture
def decoded_ids(monkeypatch):
    """The image ids of the decoded PNGs."""
    image_ids, load = [], decoding.load_png

    def record_load(path):
        image_ids.append(int(Path(path).stem))
        return load(path)

    monkeypatch.setattr(decoding, "load_png", record_load)
    return image_ids


def compute_expected_counts(ids):
    return compute_reference_counts(*([column[id - 1] for id in ids] for column in PAIRS))


def test_opening_and_selecting_read_no_pixel(paths, decoded_ids):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        dataset = pantk.open_coco(paths[0])
        assert "labels" in repr(dataset.sel(image=[2, 3]).where(dataset.x > 3))
    assert decoded_ids == []


def test_images_are_padded_and_sized(datasets):
    dataset = datasets[0]
    assert dataset.category.values.tolist() == [category["id"] for category in CATEGORIES]
    for image_index, pixels in enumerate(TRUTH):
        image = dataset.isel(image=image_index)
        assert (image.height, image.width) == pixels.shape
        padding = [(0, dataset.sizes[dim] - n) for dim, n in zip("yx", pixels.shape, strict=True)]
        np.testing.assert_equal(image.labels.values, np.pad(pixels, padding, constant_values=-111))
        assert image.segment_id.values[: len(TRUTH_SEGMENTS[image_index])].tolist() == [
            s["id"] for s in TRUTH_SEGMENTS[image_index]
        ]


def test_plot_shows_label_values(datasets):
    mesh = datasets[0].labels.sel(image=2)[:5, :6].plot(ax=Figure().subplots())
    np.testing.assert_equal(np.asarray(mesh.get_array()), TRUTH[1][:5, :6])


ALL_IDS = list(range(1, IMAGE_COUNT + 1))
SELECTIONS = {
    "everything": (lambda d: d, ALL_IDS),
    "sel": (lambda d: d.sel(image=[5, 2, 7]), [5, 2, 7]),
    "scalar": (lambda d: d.sel(image=3), [3]),
    "slice": (lambda d: d.isel(image=slice(1, None, 3)), [2, 5, 8]),
    "reversed": (lambda d: d.isel(image=slice(None, None, -1)), ALL_IDS),
    "mask": (lambda d: d.isel(image=d.image % 4 == 0), [4, 8]),
    "drop_sel": (lambda d: d.drop_sel(image=[1, 2, 3, 4, 5]), [6, 7, 8]),
    "sortby": (lambda d: d.sortby("width"), ALL_IDS),
    "chained": (lambda d: d.sel(image=[7, 1, 4]).tail(image=2).isel(image=-1), [4]),
    "concat": (lambda d: xr.concat([d.sel(image=[6]), d.head(image=2)], "image"), [6, 1, 2]),
    "group": (lambda d: d.assign_coords(odd=d.image % 2).groupby("odd")[0], [2, 4, 6, 8]),
    "copied": (lambda d: d.copy(deep=True).sel(image=[2]), [2]),
    "pickled": (lambda d: pickle.loads(pickle.dumps(d.sel(image=[2, 4]))), [2, 4]),
}


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.parametrize("max_chunks", [512, 3])
def test_selection_decodes_only_selected_files_as_runs(
    paths, decoded_ids, monkeypatch, name, max_chunks
):
    monkeypatch.setattr("pantk.formats.dataset.lazy.MAX_CHUNKS", max_chunks)
    select, ids = SELECTIONS[name]
    result = pantk.evaluate(select(pantk.open_coco(paths[0])), pantk.open_coco(paths[1]))
    assert_same_counts(result, compute_expected_counts(ids))
    unpacked = unpack_dataset(select(pantk.open_coco(paths[0])))
    assert isinstance(unpacked.source, png_source.PngSource)
    assert sorted(decoded_ids) == sorted(ids * 2)


def overwrite_padding(dataset):
    is_inside_image = (dataset.y < dataset.height) & (dataset.x < dataset.width)
    return dataset.assign(labels=dataset.labels.where(is_inside_image, 12345.5))


def get_unchanged(pixels):
    return pixels


def zero_left_columns(pixels):
    return np.where(np.arange(pixels.shape[1]) >= 4, pixels, 0)


DATASET_EDITS = {
    "load": (lambda d: d.compute(), get_unchanged),
    "persist": (lambda d: d.persist(), get_unchanged),
    "optimize": (
        lambda d: d.assign(labels=d.labels.copy(data=dask.optimize(d.labels.data)[0])),
        get_unchanged,
    ),
    "rechunk": (lambda d: d.chunk(image=3, y=11, x=16), get_unchanged),
    "transpose": (lambda d: d.transpose("x", "image", "y", ...), get_unchanged),
    "float": (lambda d: d.astype(float), get_unchanged),
    "overwritten padding": (overwrite_padding, get_unchanged),
    "overwritten padding, loaded": (lambda d: overwrite_padding(d).compute(), get_unchanged),
    "pad": (lambda d: d.pad(x=2), get_unchanged),
    "concat of single images": (
        lambda d: xr.concat(
            [d.sel(image=i) for i in ALL_IDS], "image", coords="different", compat="equals"
        ),
        get_unchanged,
    ),
    "crop": (lambda d: d.isel(y=slice(3, 20), x=slice(5, None)), lambda p: p[3:20, 5:]),
    "crop beyond small images": (lambda d: d.isel(y=slice(22, None)), lambda p: p[22:]),
    "crop by label": (lambda d: d.sel(x=slice(2, 9)), lambda p: p[:, 2:10]),
    "one row": (lambda d: d.isel(y=18), lambda p: p[18:19]),
    "stride": (lambda d: d.isel(y=slice(1, None, 2), x=slice(0, None, 3)), lambda p: p[1::2, ::3]),
    "flip": (lambda d: d.isel(x=slice(None, None, -1)), get_unchanged),
    "columns": (
        lambda d: d.isel(x=[30, 2, 5, 2]),
        lambda p: p[:, [2, 5, 2] + ([30] if p.shape[1] > 30 else [])],
    ),
    "where": (lambda d: d.where(d.x >= 4), zero_left_columns),
    "where, dropping": (lambda d: d.where(d.x >= 4, drop=True), lambda p: p[:, 4:]),
}


@ignore_data_warnings
@pytest.mark.parametrize("name", DATASET_EDITS)
def test_editing_both_sides_gives_reference_counts(datasets, name):
    edit, edit_pixels = DATASET_EDITS[name]
    expected = compute_reference_counts(
        map(edit_pixels, TRUTH), TRUTH_SEGMENTS, map(edit_pixels, PRED), PRED_SEGMENTS
    )
    assert_same_counts(pantk.evaluate(*map(edit, datasets)), expected)


def set_in_place(labels):
    labels = labels.copy()
    labels[:, :4] = 0
    return labels


def flip_block(block):
    return block[:, ::-1]


# These edits leave the coordinates unchanged, so only the dask graph shows that pixels changed.
GRAPH_EDITS = {
    "flip rows": lambda a: a[:, ::-1],
    "flip columns": lambda a: a[:, :, ::-1],
    "shuffle columns": lambda a: a[:, :, [1, 0, *range(11, 1, -1)]],
    "repeat a row": lambda a: a[:, [5] * 12],
    "transpose": lambda a: a.transpose(0, 2, 1),
    "roll": lambda a: np.roll(a, 3, axis=2),
    "join halves": lambda a: np.concatenate([a[:, 6:], a[:, :6]], axis=1),
    "join columns": lambda a: np.concatenate([a[:, :, :6], a[:, :, :6]], axis=2),
    "flip one image": lambda a: np.concatenate([a[:3], a[3:, ::-1]]),
    "join two images": lambda a: np.concatenate([a[:, :6], a[::-1, 6:]], axis=1),
    "other images": lambda a: a[[1, 0, 3, 3]],
    "images backwards": lambda a: a[::-1],
    "new axis": lambda a: a[:, None][:, 0, ::-1],
    "join zeros": lambda a: np.concatenate([a[:2], np.zeros((2, 12, 12), a.dtype)]),
    "setitem": set_in_place,
    "arithmetic": lambda a: a % 2,
    "cast": lambda a: a.astype(bool),
    "reshape": lambda a: a.reshape(4, 144)[:, ::-1].reshape(4, 12, 12),
    "flip named getitem": lambda a: apply_blockwise(a, flip_block, "getitem"),
    "arithmetic named pantk": lambda a: apply_blockwise(a, lambda block: block % 2, "pantk"),
    "constant named shuffle": lambda a: apply_blockwise(
        a, lambda b: np.ones(b.shape, int), "shuffle"
    ),
}


def apply_blockwise(array, function, name):
    if isinstance(array, np.ndarray):
        return function(array)
    return array.map_blocks(function, name=f"{name}-0", meta=array._meta)


@pytest.mark.parametrize("name", GRAPH_EDITS)
def test_edited_pixels_are_scored_as_edited(name):
    maps = np.stack(generate_pairs(4, seed=9, shape=(12, 12))[0])
    dataset = pantk.from_arrays(list(maps), components=False)  # some edits leave one value
    edited = dataset.assign(labels=dataset.labels.copy(data=GRAPH_EDITS[name](dataset.labels.data)))
    assert pantk.evaluate(dataset, edited).pq < 1
    expected = pantk.from_arrays(list(GRAPH_EDITS[name](maps)), components=False)
    assert pantk.evaluate(expected, edited, threshold=0.999).pq == 1


def test_edited_tables_are_scored_as_edited(datasets):
    truth, pred = (
        dataset.assign_coords(
            segment_category=dataset.segment_category.where(dataset.segment_category != 3, 1),
            segment_iscrowd=dataset.segment_iscrowd & False,
        )
        for dataset in datasets
    )
    truth_segments, pred_segments = (
        [
            [
                make_segment(s["id"], {3: 1}.get(s["category_id"], s["category_id"]))
                for s in segments
            ]
            for segments in segment_lists
        ]
        for segment_lists in (TRUTH_SEGMENTS, PRED_SEGMENTS)
    )
    result = pantk.evaluate(truth, pred)
    assert_same_counts(result, compute_reference_counts(TRUTH, truth_segments, PRED, pred_segments))
    assert isinstance(unpack_dataset(truth).source, png_source.PngSource)


def test_concat_of_different_sizes_gives_reference_counts(tmp_path):
    def write_and_concat(name, maps, segment_lists):
        paths = [
            write_panoptic(
                tmp_path / f"{name}{n}.json",
                maps[part],
                segment_lists[part],
                image_ids=ALL_IDS[part],
            )
            for n, part in enumerate([slice(0, 1), slice(1, 3), slice(3, None)])
        ]
        return xr.concat([pantk.open_coco(path) for path in paths], "image", join="outer")

    result = pantk.evaluate(
        write_and_concat("t", TRUTH, TRUTH_SEGMENTS), write_and_concat("p", PRED, PRED_SEGMENTS)
    )
    assert_same_counts(result, compute_expected_counts(ALL_IDS))


def test_where_with_drop_selects_images(datasets):
    truth = datasets[0].where(datasets[0].image > 5, drop=True)
    assert_same_counts(pantk.evaluate(truth, datasets[1]), compute_expected_counts([6, 7, 8]))


def test_lazy_segment_tables_follow_a_selection(monkeypatch):
    monkeypatch.setattr("pantk.formats.dataset.slots.EAGER_SLOTS", 0)
    large_image = np.arange(1, 401).reshape(20, 20), [make_segment(id, 1) for id in range(1, 401)]
    pairs = [[*column, extra] for column, extra in zip(PAIRS, large_image * 2, strict=True)]
    truth, pred = as_datasets(*pairs)
    assert truth.segment_id.chunks is not None
    assert_same_counts(
        pantk.evaluate(truth.sel(image=[4, 2]), pred), compute_expected_counts([4, 2])
    )
    assert_same_counts(
        pantk.evaluate(truth.sel(image=4), pred.compute()), compute_expected_counts([4])
    )
    assert_same_counts(pantk.evaluate(truth.sel(image=9), pred), {1: (400, 0, 0, 400)})


def test_mask_datasets_support_selection_and_compute():
    truth, pred = (
        pantk.open_coco(as_masks(TRUTH, TRUTH_SEGMENTS)),
        pantk.open_coco(as_masks(PRED, PRED_SEGMENTS)),
    )
    assert_same_counts(
        pantk.evaluate(truth.sel(image=2), pred.compute()), compute_expected_counts([2])
    )
    assert_same_counts(
        pantk.evaluate(truth.compute().sel(image=2), pred), compute_expected_counts([2])
    )


@pytest.mark.parametrize("dim", ["z", "depth"])
def test_a_slice_beyond_a_volume_is_padding(dim):
    volumes = [np.ones((3, 2, 2), int), np.ones((1, 2, 2), int)]
    dataset = pantk.from_arrays(volumes, dims=(dim, "y", "x"), encoding="semantic").isel({dim: 2})
    assert_same_counts(pantk.evaluate(dataset, dataset), {1: (1, 0, 0, 1)})


def test_image_sizes_apply_after_reset_coords():
    maps = [np.ones((2, 2), int), np.ones((1, 1), int)]
    dataset = pantk.from_arrays(maps, encoding="semantic", categories=range(2)).reset_coords()
    assert_same_counts(pantk.evaluate(dataset, dataset), {1: (2, 0, 0, 2)})
    assert_same_counts(pantk.evaluate(dataset.sel(image=1), dataset), {1: (1, 0, 0, 1)})


def test_concat_preserves_class_mapped_to_void():
    options = {"category_map": {1: 1, 2: None}, "categories": CATEGORIES}
    parts = [
        pantk.from_arrays([[1, 1]], segments=[make_segment(1, 1)], image_ids=1, **options),
        pantk.from_arrays([[1, 2]], segments=[make_segment(1, 1), make_segment(2, 2)], **options),
    ]
    joined = xr.concat(parts, "image", join="outer")
    assert_same_counts(pantk.evaluate(joined, joined), {1: (2, 0, 0, 2)})


def test_user_coordinates_propagate_to_result(datasets):
    truth = datasets[0].assign_coords(city=("image", list("abcdefgh")))
    pred = (
        datasets[1].assign_coords(seconds=datasets[1].image / 10).isel(image=slice(None, None, -1))
    )
    per_image = pantk.evaluate(truth.sel(image=[3, 1]), pred).per_image
    assert per_image.city.values.tolist() == ["c", "a"]
    assert per_image.seconds.values.tolist() == [0.3, 0.1]
    assert pantk.evaluate(truth.sel(image=2), pred).per_image.city.values.tolist() == ["b"]


PIXEL_PRESERVING_EDITS = [
    lambda d: d,
    lambda d: d.compute(),
    lambda d: d.persist(),
    lambda d: d.chunk(x=1),
    lambda d: d.sel(image=1).compute(),
    lambda d: d.astype(float).compute(),
]


def get_finding(result, code):
    return result.findings[get_finding_codes(result).index(code)]


@pytest.mark.parametrize("load", PIXEL_PRESERVING_EDITS)
def test_loading_or_rechunking_preserves_findings(tmp_path, load):
    def write_and_open(name, pixels, segments):
        return load(pantk.open_coco(write_panoptic(tmp_path / name, [[pixels]], [segments])))

    truth = write_and_open("t.json", [1, 1, 2], [make_segment(1, 1), make_segment(2, 1)])
    defective = write_and_open("p.json", [1, 1, 1], [make_segment(1, 1), make_segment(2, 1)])
    with expect_finding("absent_id", "pred") as raised:
        pantk.evaluate(truth, defective)
    assert get_finding(raised.value, "absent_id").details["ids"] == [2]
    assert not pantk.check(defective, like=truth).ok
    stale = write_and_open("s.json", [1, 1, 2], [make_segment(1, 1, area=1), make_segment(2, 1)])
    with pytest.warns(pantk.DataWarning):
        result = pantk.evaluate(stale, truth)
    assert result.provenance == "extension"
    assert get_finding(result, "stale_area").details["count"] == 1
    for void in (0, -1):  # an edit that removes or shrinks a segment is not a file defect
        masked = truth.assign(labels=truth.labels.where(truth.x < 2, void))
        with pytest.warns(pantk.DataWarning):
            result = pantk.evaluate(truth, masked)
        assert result.pq == pytest.approx(2 / 3)
        (finding,) = (finding for finding in result.findings if finding.severity == "warning")
        assert (finding.code, finding.details["count"]) == ("dropped_segment", 1)
        shrunk = truth.assign(labels=truth.labels.where(truth.x > 0, void))
        assert pantk.evaluate(shrunk.compute(), truth).notes == []


def test_unrecognized_dask_layers_fall_back_with_same_results(datasets, tmp_path, monkeypatch):
    pantk.to_zarr(datasets[0], tmp_path / "a.zarr")
    monkeypatch.setattr("pantk.engine.graphs.SOURCE_LAYER", "renamed-")
    monkeypatch.setattr("pantk.engine.graphs.SELECTION_LAYERS", ("renamed-",))
    assert not isinstance(unpack_dataset(datasets[0]).source, png_source.PngSource)
    assert_same_counts(pantk.evaluate(*datasets), compute_expected_counts(ALL_IDS))
    stored = pantk.open_zarr(tmp_path / "a.zarr")
    fused = stored.assign(labels=stored.labels.copy(data=dask.optimize(stored.labels.data + 0)[0]))
    for dataset in (stored, fused):
        with pytest.raises(FileExistsError, match="being read"):
            pantk.to_zarr(dataset, tmp_path / "a.zarr", overwrite=True)
    truth = write_panoptic(tmp_path / "t.json", [[[1, 1]]], [[make_segment(1, 1)]])
    pred = write_panoptic(
        tmp_path / "p.json", [[[1, 1]]], [[make_segment(1, 1), make_segment(2, 1)]]
    )
    with expect_finding("absent_id", "pred") as raised:
        pantk.evaluate(truth, pantk.open_coco(pred))
    assert get_finding(raised.value, "absent_id").details["ids"] == [2]


def concat_different_categories(dataset):
    renamed = dataset.sel(image=[2]).assign_coords(name=("category", list("abcde")))
    parts = [dataset.sel(image=[1]), renamed]
    return xr.concat(parts, "image", coords="different", compat="equals")


@pytest.mark.parametrize(
    ("edit", "pattern"),
    [
        (lambda d: d.drop_attrs(), '"encoding" attribute'),
        (lambda d: d.assign_attrs(encoding="utf-8"), '"encoding" attribute'),
        (lambda d: d.rename(labels="ids"), '"labels" variable'),
        (lambda d: d.drop_vars("height"), "missing its 'height'"),
        (lambda d: d.drop_dims("slot"), "missing its 'segment_id'"),
        (lambda d: d.sel(image=1, drop=True), "missing its 'image'"),
        (lambda d: d.labels, "Pass the whole Dataset"),
        (lambda d: list(d.labels), "Pass the whole Dataset"),
        (lambda d: d.isel(y=0, x=0), "no spatial dimension"),
        (lambda d: d.assign_coords(x=d.x * 0.3), "'x' coordinate .*pixel indices"),
        (lambda d: d.where(d.isthing == 1), "broadcast over 'category'"),
        (lambda d: d.where(d.segment_category == 1), "broadcast over 'slot'"),
        (lambda d: d.assign(labels=d.labels / 7), "interpolated"),
        (concat_different_categories, "different category lists"),
    ],
)
def test_invalid_dataset_raises(datasets, edit, pattern):
    with pytest.raises(ValueError, match=pattern):
        pantk.evaluate(*map(edit, datasets))


@pytest.mark.parametrize(
    ("indexers", "code", "image_ids"),
    [
        ({"image": []}, "no_images", ()),
        ({"image": [0, 0]}, "repeated_image", (1,)),
        ({"x": slice(0, 0)}, "nothing_to_score", ()),
    ],
)
def test_empty_or_duplicate_selection_raises(datasets, indexers, code, image_ids):
    with expect_finding(code, "truth") as raised:
        pantk.evaluate(*(dataset.isel(indexers) for dataset in datasets))
    assert get_finding(raised.value, code).images == image_ids


def test_from_arrays_does_not_copy_numpy_or_dask_arrays():
    pixels = np.ones((4, 5), np.uint8)
    assert np.shares_memory(unpack_dataset(pantk.from_arrays(pixels)).source.read(0), pixels)
    lazy = da.ones((2, 4, 5), chunks=2, dtype=int)
    assert pantk.from_arrays(lazy, dims=("image", "y", "x")).labels.data.name == lazy.name
