"""The public readers. Each returns the same kind of lazy `xarray.Dataset`."""

from collections.abc import Sequence
from typing import Any

from pantk.formats.dataset.build import build_dataset
from pantk.formats.options import ReadOptions
from pantk.formats.registry import ARRAYS, COCO, FILES, ZARR, Format, read_labels
from pantk.formats.types import (
    Arrays,
    CategoryList,
    CategoryMapping,
    CocoData,
    ImageIds,
    Labels,
    Path,
    Paths,
    PixelSize,
    SegmentLists,
    StorageOptions,
    Values,
)

from .types import Dataset


def _open_dataset(format: Format, arguments: dict[str, Any], source_parameter: str) -> Dataset:
    """Read `arguments[source_parameter]`, with all other `arguments` as read options."""
    options = dict(arguments)
    source, like = options.pop(source_parameter), options.pop("like")
    truth = None if like is None else read_labels(like)
    return build_dataset(read_labels(source, ReadOptions(truth, **options), format))


def open_coco(
    source: CocoData,
    *,
    folder: Path | None = None,
    like: Labels | None = None,
    overlap: str | None = None,
    categories: CategoryList | None = None,
    category_map: CategoryMapping | None = None,
    void: Values | None = None,
    background: Values | None = None,
    crowds: bool | None = None,
    alpha: str | None = None,
    fuse_stuff: bool | None = None,
    components: bool | None = None,
    connectivity: int | None = None,
    spacing: PixelSize | None = None,
) -> Dataset:
    """Open COCO panoptic JSON + PNG, or a detection-style file or result list of masks.

    Parameters
    ----------
    source : path, dict, list or COCO object
        VIPSeg's JSON, which nests the frames of each video, gives `sequence` and `frame`.
    folder : path, optional
        The directory of PNGs. By default, the JSON's path without ".json".
    like : xarray.Dataset, optional
        The truth. It supplies categories, and the images and sizes that result lists lack.
    overlap : {"score", "larger", "smaller", "first", "last"}, optional
        Which mask keeps a contested pixel. The default is "last", but overlapping masks with
        different scores need an explicit choice.
    alpha : {"ignore"}, optional
        Read PNGs by their colours alone, even if alpha varies within one colour.
    categories, category_map, void, background, crowds, fuse_stuff
        As for `from_arrays`.
    components, connectivity, spacing
        As for `from_arrays`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> truth = pantk.open_coco("data/truth.json")
    >>> truth.labels.dims
    ('image', 'y', 'x')
    """
    return _open_dataset(COCO, locals(), "source")


def open_labels(
    path: Paths,
    *,
    encoding: str | None = None,
    semantic: Paths | None = None,
    divisor: int | None = None,
    dims: Sequence[str] | None = None,
    channel: int | None = None,
    key: str | None = None,
    semantic_key: str | None = None,
    alpha: str | None = None,
    like: Labels | None = None,
    categories: CategoryList | None = None,
    category_map: CategoryMapping | None = None,
    void: Values | None = None,
    background: Values | None = None,
    crowd_instance: int | None = None,
    crowds: bool | None = None,
    fuse_stuff: bool | None = None,
    components: bool | None = None,
    connectivity: int | None = None,
    spacing: PixelSize | None = None,
) -> Dataset:
    """Open label maps in files: PNG, TIFF, NIfTI, NRRD, MetaImage, HDF5, MATLAB, NumPy or .label.

    A NIfTI, NRRD or MetaImage file with several foreground values needs `encoding`, unless it
    names its classes.

    Parameters
    ----------
    path : path or list of paths
        A file, a directory, a glob or a list of files. An image's id is its file's stem, or the
        `{id}` in a pattern such as "pred/{id}_masks.png". In a pattern, `{sequence}` and
        `{frame}` become coordinates. With three `dims`, the 2-D images in a directory are the
        slices of one volume.
    semantic : path or list of paths, optional
        The class maps that go with instance maps, named in the same way.
    key, semantic_key : str, optional
        The array to read, in a file that holds several; and the one with the classes, if any.
    alpha : {"ignore"}, optional
        As for `open_coco`.
    like : xarray.Dataset, optional
        The truth. Names are then also looked up in its file names.
    encoding, divisor, dims, channel, categories, category_map
        As for `from_arrays`.
    void, background, crowd_instance, crowds, fuse_stuff, components, connectivity, spacing
        As for `from_arrays`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> np.save("cell_7_masks.npy", np.eye(4, dtype=int))
    >>> pantk.open_labels("cell_{id}_masks.npy").image.values.tolist()
    ['7']
    """
    return _open_dataset(FILES, locals(), "path")


def from_arrays(
    maps: Arrays,
    *,
    segments: SegmentLists | None = None,
    semantic: Arrays | None = None,
    encoding: str | None = None,
    divisor: int | None = None,
    dims: Sequence[str] | None = None,
    channel: int | None = None,
    image_ids: ImageIds | None = None,
    sequence: ImageIds | None = None,
    frame: ImageIds | None = None,
    like: Labels | None = None,
    categories: CategoryList | None = None,
    category_map: CategoryMapping | None = None,
    void: Values | None = None,
    background: Values | None = None,
    crowd_instance: int | None = None,
    crowds: bool | None = None,
    fuse_stuff: bool | None = None,
    components: bool | None = None,
    connectivity: int | None = None,
    spacing: PixelSize | None = None,
) -> Dataset:
    """Wrap one label map or many, without copying them.

    Parameters
    ----------
    maps : array, list or dict
        An array, a list of arrays of any sizes, a dict from image id to array, or what Hugging
        Face's or detectron2's panoptic post-processing returns.
    segments : list, optional
        For each map, dicts with `id`, `category_id` and optionally `iscrowd` and `score`. Values
        are then segment ids, and 0 is void.
    semantic : array, list or dict, optional
        Class maps. `maps` then only distinguishes the instances within a class.
    encoding : str, optional
        What a value means otherwise. "instances" (the default): one object, with 0 as background.
        "semantic": a class. "packed": class × `divisor` + instance. "packed_things": the same,
        but a value below `divisor` is a class. "mmdet": instance × 1000 + class. "channels": a
        last axis of (class, instance). Or a public dataset, such as "cityscapes".
    divisor : int, optional
    dims : sequence of str, optional
        The axes' names. A bare 3-D array needs ("image", "y", "x") or ("z", "y", "x"). "t",
        "time" and "frame" are the frames of a sequence.
    channel : int, optional
        The channel that holds the labels, in an array that has several.
    image_ids : list of int or str, optional
        By default those of `like`, in order, or else 0, 1, 2 and so on.
    sequence : int, str or list, optional
        The video or drive that the maps belong to: one for all, or one for each.
    frame : int or list, optional
        Each map's number in its sequence. By default, they are in order.
    like : xarray.Dataset, optional
        The truth. It supplies categories, image ids and axes.
    categories : list, dict, path or str, optional
        COCO-style dicts, a list of names, a dict from id to either or from name to id, a JSON
        file, or a public dataset, such as "cityscapes".
    category_map : dict, list or str, optional
        From a model's class index to a category id, a name, or None for void. Or "position" in
        the truth's category list, or "cityscapes_train". If this side has a category list of its
        own, "name" or "id" says how that corresponds to the truth's. With a LiDAR preset, "raw" or
        "mapped" says whether the classes are the dataset's own or already the scored ones.
    void : int or list of int, optional
        The values that mean "not annotated", instead of the default. Predictions on them are not
        errors. Where values carry a class, these are classes. `[]` means that there are none.
    background : int or list of int, optional
        Likewise, the values that mean "no object here". Predictions on them are errors. NaN and
        −1 both stand for all missing values.
    crowd_instance : int, optional
        The instance number that marks a crowd.
    crowds : bool, optional
        False scores crowds as ordinary segments.
    fuse_stuff : bool, optional
        Whether to score the segments of one stuff class in an image as one. That is the default
        for Hugging Face's outputs.
    components : bool, optional
        Whether each connected component of a thing is scored as an object, as binary masks need.
        Crowds and stuff are not split. `labels` keeps its values: components are found on scoring.
    connectivity : int, optional
        Along how many axes two touching pixels may differ: 1 for faces only. By default corners
        touch. `like` passes this and `components` on.
    spacing : float, sequence or dict, optional
        The size of a pixel along each axis, in the order in which the array has them or by name;
        or one such row for each image. It overrides the spacing in a file.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> pantk.from_arrays([np.ones((2, 3), int), np.ones((4, 2), int)]).labels.shape
    (2, 4, 3)
    """
    return _open_dataset(ARRAYS, locals(), "maps")


def open_zarr(
    store: Paths,
    *,
    level: int | str | None = None,
    like: Labels | None = None,
    offset: Sequence[int] | None = None,
    storage_options: StorageOptions | None = None,
    encoding: str | None = None,
    divisor: int | None = None,
    dims: Sequence[str] | None = None,
    channel: int | None = None,
    categories: CategoryList | None = None,
    category_map: CategoryMapping | None = None,
    void: Values | None = None,
    background: Values | None = None,
    crowd_instance: int | None = None,
    crowds: bool | None = None,
    fuse_stuff: bool | None = None,
    components: bool | None = None,
    connectivity: int | None = None,
    spacing: PixelSize | None = None,
) -> Dataset:
    """Open a store that `to_zarr` wrote, a plain zarr array, or OME-Zarr 0.4 or 0.5 labels.

    Parameters
    ----------
    store : path, URL or list of them
        For OME-Zarr, the label group or the image that holds it. In a list, a directory or a
        pattern of stores, image ids come from the store names, as from file names in `open_labels`.
    level : int or str, optional
        The pyramid level; by default the full resolution.
    like : xarray.Dataset, optional
        The truth. If it covers only a box of this array, the array is cropped to that box, at
        `offset` or at the position given by the two stores' OME scale and translation.
    offset : sequence of int, optional
        The truth's first pixel, as an index into this array on each spatial axis.
    storage_options : dict, optional
        Passed to fsspec for a URL, such as credentials or an endpoint.
    encoding, divisor, dims, channel, categories, category_map
        As for `from_arrays`.
    void, background, crowd_instance, crowds, fuse_stuff, components, connectivity, spacing
        As for `from_arrays`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> pantk.to_zarr(pantk.open_coco("data/truth.json"), "truth.zarr")
    >>> pantk.evaluate(pantk.open_zarr("truth.zarr"), "data/truth.json").pq
    1.0
    """
    return _open_dataset(ZARR, locals(), "store")
