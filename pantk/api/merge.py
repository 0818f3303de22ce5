"""`merge`: one panoptic prediction from a detector's instances and a semantic prediction."""

from pantk.formats.options import ReadOptions
from pantk.formats.registry import read_labels
from pantk.formats.types import Arrays, CategoryList, CategoryMapping, CocoData, ImageIds, Labels
from pantk.pipeline.merging import merge_maps
from pantk.transforms.painting import MergeRule

from .types import Dataset


def merge(
    instances: CocoData | Arrays,
    semantic: Labels | None = None,
    *,
    like: Labels | None = None,
    order: str = "score",
    min_score: float = 0.0,
    max_overlap: float = 1.0,
    min_stuff_area: int = 0,
    image_ids: ImageIds | None = None,
    categories: CategoryList | None = None,
    category_map: CategoryMapping | None = None,
    semantic_map: CategoryMapping | None = None,
    void: int | None = None,
) -> Dataset:
    """Resolve overlapping instances by a stated rule, and fill the remaining pixels with stuff.

    The result is lazy. The rule is its `merge_rule` attribute, and `contested_pixels` counts, for
    each image, the pixels that several instances cover. The defaults drop nothing; panopticapi
    and detectron2 use `min_score=0.5, max_overlap=0.5, min_stuff_area=4096`.

    Parameters
    ----------
    instances : path, list or COCO
        COCO results (a path, a list or a COCO object), or for each image a dict of `masks`
        (N × height × width), `labels` and `scores`.
    semantic : path, list, array or xarray.Dataset, optional
        COCO results, or class maps: arrays, files or a Dataset. Only its stuff is used.
    like : xarray.Dataset or path, optional
        The truth, for categories, image ids and sizes.
    order : str
        Which instance keeps a contested pixel: "score", "larger", "smaller", "first" or "last".
    min_score : float
        Instances with a lower score are dropped.
    max_overlap : float
        An instance is dropped if more than this fraction of it is already assigned to others.
    min_stuff_area : int
        A stuff class with fewer pixels left becomes void.
    image_ids : list of int or str, optional
        For arrays; by default those of `like`, in order.
    categories, category_map, void : optional
        As for `open_coco`. `void` applies to class maps.
    semantic_map : dict, list or str, optional
        A category map for `semantic`, if its class indices differ from those of `instances`.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> masks = [[[1, 1, 0, 0]], [[0, 1, 1, 0]]]
    >>> instances = [{"masks": masks, "labels": [1, 1], "scores": [0.6, 0.9]}]
    >>> classes = [{"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}]
    >>> merged = pantk.merge(instances, [[[2, 2, 2, 2]]], categories=classes)
    >>> merged.labels.values.tolist(), int(merged.contested_pixels.sum())
    ([[[1, 2, 2, 3]]], 1)
    """
    from pantk.formats.dataset.build import build_dataset

    rule = MergeRule(order, float(min_score), float(max_overlap), int(min_stuff_area))
    truth = None if like is None else read_labels(like)
    options = ReadOptions(truth, categories, category_map, void=void)
    return build_dataset(merge_maps(instances, semantic, rule, options, image_ids, semantic_map))
