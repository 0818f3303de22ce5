"""The public writers."""

from pantk.engine.reduce import Execution
from pantk.formats.dataset.reader import attach_user_variables
from pantk.formats.registry import COCO, ZARR, is_xarray, read_labels
from pantk.formats.types import Labels, Path, StorageOptions


def to_coco(
    dataset: Labels,
    path: Path,
    *,
    format: str = "png",
    is_truth: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
) -> None:
    """Write a Dataset as COCO panoptic JSON and PNGs, with true areas and boxes.

    Parameters
    ----------
    dataset : xarray.Dataset
        Or anything that a reader takes with its default options.
    path : path
        The JSON file. The PNGs go in a directory of the same name without ".json".
    format : {"png", "rle"}
        "rle" writes one detection-style file of masks.
    is_truth : bool
        Truth may list segments that its PNGs lack. And the background of instance maps is then
        written as an unlisted id, since other evaluators read 0 as void; pantk reads both forms
        as background.
    overwrite : bool
        Whether to replace what pantk wrote there before. Nothing else is ever replaced.
    workers, progress
        As for `evaluate`.

    Examples
    --------
    >>> pantk.to_coco(pantk.open_coco("data/baseline.json"), "masks.json", format="rle")
    >>> pantk.evaluate("data/baseline.json", "masks.json").pq
    1.0
    """
    settings = {"format": format, "overwrite": overwrite, "is_truth": is_truth}
    COCO.load().write(
        read_labels(dataset), path, execution=Execution(workers, progress), **settings
    )


def to_zarr(
    dataset: Labels,
    store: Path,
    *,
    is_truth: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> None:
    """Write a Dataset, with its tables and your coordinates, to a sharded zarr 3 store.

    Parameters
    ----------
    dataset : xarray.Dataset
        Or anything that a reader takes with its default options. NaN is stored as -1.
    store : path or URL
    storage_options : dict, optional
        Passed to fsspec for a URL, such as credentials or an endpoint.
    is_truth, overwrite, workers, progress
        As for `to_coco`.

    Examples
    --------
    >>> pantk.to_zarr(pantk.open_coco("data/baseline.json"), "baseline.zarr")
    >>> pantk.open_zarr("baseline.zarr").sizes["image"]
    12
    """
    maps = read_labels(dataset)
    if is_xarray(dataset, "Dataset"):
        maps = attach_user_variables(maps, dataset)
    settings = {"overwrite": overwrite, "is_truth": is_truth, "storage_options": storage_options}
    ZARR.load().write(maps, store, Execution(workers, progress), **settings)
