"""`evaluate`: score a prediction against the truth."""

from collections.abc import Iterable
from typing import Any

from pantk.engine.reduce import Execution
from pantk.formats.types import Labels
from pantk.pipeline.options import PipelineOptions, validate_read_keywords
from pantk.pipeline.steps import evaluate_inputs, open_inputs

from .result import Result


def evaluate(
    truth: Labels,
    pred: Labels,
    *,
    threshold: float = 0.5,
    protocol: str | None = None,
    metric: str = "pq",
    boundary: float | None = None,
    average: str = "dataset",
    min_points: int | None = None,
    min_score: float | None = None,
    min_area: int | None = None,
    exclude_border: bool = False,
    unmatched: str = "count",
    measure: str | Iterable[str] = (),
    tolerance: float | None = None,
    images: str = "all",
    pair_by: str | None = None,
    align: str | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    **read_options: Any,
) -> Result:
    """Score a prediction against the truth.

    For each category, PQ = ΣIoU / (TP + FP/2 + FN/2), from 0 to 1; the result's PQ is the mean
    over the categories that have any of these (Kirillov et al., 2019).

    Parameters
    ----------
    truth, pred : xarray.Dataset, path or arrays
        Datasets, or anything that a reader takes: paths, COCO data, arrays or model output.
        The prediction is read with `like=truth`.
    threshold : float
        A pair matches if its IoU is above this.
    protocol : str, optional
        "default"; "panopticapi", which keeps the reference's quirks so as to reproduce published
        numbers; "stardist", for IoU ≥ threshold and an optimal assignment; or "pannuke", for that
        dataset's means over true classes, images and tissues. For video and LiDAR there are
        "vipseg", "semantickitti" and "nuscenes". By default, a preset such as
        `encoding="semantickitti"` selects its own.
    metric : {"pq", "pq_dagger"}
        "pq", or "pq_dagger" for PQ†, which scores stuff without the threshold.
    boundary : float, optional
        For Boundary PQ, the band's width as a fraction of the image diagonal: 0.02 for COCO.
    average : {"dataset", "image"}
        "dataset" pools counts over all images; "image" scores each alone and takes the mean.
    min_points : int, optional
        An unmatched segment counts only from this size on. It replaces a LiDAR protocol's minimum.
    min_score : float, optional
        Drop the predicted segments whose `score` is lower, as `Result.rescore` does.
    min_area : int, optional
        Leave out objects of fewer pixels. They are matched first, and then neither a left-out
        truth nor its partner counts, nor an unmatched prediction that is itself too small.
    exclude_border : bool
        Likewise leave out the objects that touch the image's edge.
    unmatched : {"count", "ignore"}
        "ignore" is for sparsely annotated truth: a predicted object that touches no true object is
        no FP. Outlines are scored as usual.
    measure : str or list of str
        "boxes" adds each segment's extent and centre to `segments`. "distances" takes a second
        pass, and gives each match three scores as panoptica defines them (Kofler et al., 2023).
        A surface is the voxels with a face neighbour outside the segment, and distances run from
        each to the other surface, in the unit of the spacing. `assd` is the mean of the two
        directions' means and `hd95` the 95th percentile of both pooled, each from 0 up. `nsd`, from
        0 to 1, is the mean of the two directions' fractions within `tolerance`. With no match,
        their means are NaN.
    tolerance : float, optional
        In the unit of the spacing. By default, each image's smallest spacing.
    images : {"all", "shared"}
        "all" needs a prediction for every truth image; "shared" scores those that have one.
    pair_by : {"id", "file_name", "frame", "order"}, optional
        How images are paired. It is needed only if these methods disagree.
    align : {"coordinate", "position"}, optional
        How pixels are paired: by equal coordinates, or by equal indices in the two arrays. It is
        needed only if the two differ.
    workers : int, optional
        The number of threads; by default, one per core. An active `distributed.Client` is used
        instead.
    progress : bool, optional
        By default a bar appears on long runs in a terminal or a notebook.
    **read_options
        Any option of the readers, such as `encoding=`, `void=` or `components=`. It applies to
        both inputs, except that `category_map`, `fuse_stuff` and `offset` are the prediction's.
        With the prefix `truth_` or `pred_` it applies to one, as in `truth_encoding=`. `folder`,
        `semantic`, `segments`, `image_ids`, `sequence` and `frame` need that prefix.

    Returns
    -------
    Result

    Examples
    --------
    >>> result = pantk.evaluate([[1, 1, 1, 0, 2, 2]], [[5, 5, 0, 0, 0, 0]])
    >>> round(result.sq, 3), round(result.rq, 3)
    (0.667, 0.667)
    >>> pantk.evaluate([[1, 1, 2, 2]], [[2, 2, 1, 1]], encoding="semantic").pq
    0.0
    """
    arguments = locals() | read_options
    validate_read_keywords("evaluate", read_options)
    execution, options = Execution(workers, progress), PipelineOptions.from_arguments(arguments)
    return Result(*evaluate_inputs(open_inputs(truth, pred, options), execution))
