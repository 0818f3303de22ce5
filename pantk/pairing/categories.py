"""Maps the prediction's categories to the truth's."""

from dataclasses import replace

import numpy as np

from pantk.core.categories import OBJECTS, TO_VOID, UNMAPPED, Categories, map_classes
from pantk.core.findings import Finding, create_finding, raise_for_errors
from pantk.core.maps import LabelMaps
from pantk.errors import InputError, format_truncated_list
from pantk.validation.assumptions import CLASS_ZERO, DEFAULT_INSTANCES, VOLUME_INSTANCES


def pair_categories(
    truth: LabelMaps, pred: LabelMaps, *, strict: bool
) -> tuple[LabelMaps, list[Finding]]:
    findings: list[Finding] = []
    if (encoding := pred.encoding.as_predicted()) is not pred.encoding:
        pred = replace(pred, encoding=encoding)
    truth_categories, pred_categories = truth.categories, pred.categories
    is_single_class = truth.encoding.kind == pred.encoding.kind == "instances"
    if (
        truth_categories
        and pred_categories
        and truth_categories is not pred_categories
        and not is_single_class
    ):
        if pred.encoding.categories_by == "name":
            pred = _remap_by_name(truth_categories, pred_categories, pred)
        elif pred.encoding.categories_by is None and (
            renumbered := _find_renumbered_names(truth_categories, pred_categories, pred)
        ):
            findings = [
                create_finding(
                    "renumbered_categories" if strict else "compared_by_id",
                    "pred",
                    names=renumbered,
                )
            ]
            raise_for_errors(findings)
    is_truth_explicit = not any(
        item.is_assumed_by(truth.encoding) for item in (DEFAULT_INSTANCES, VOLUME_INSTANCES)
    )
    if is_truth_explicit and VOLUME_INSTANCES.is_assumed_by(pred.encoding):
        pred = replace(pred, encoding=VOLUME_INSTANCES.remove_from(pred.encoding))
    if CLASS_ZERO.is_assumed_by(pred.encoding):
        pred = _inherit_class_zero(truth, pred)
    return replace(pred, categories=_resolve_pred_categories(truth, pred)), findings


def _inherit_class_zero(truth: LabelMaps, pred: LabelMaps) -> LabelMaps:
    """Resolve the prediction's `class_zero` assumption from the truth, if the truth defines it."""
    encoding = CLASS_ZERO.remove_from(pred.encoding)
    if truth.encoding.carries_class and 0 in truth.encoding.background:
        return replace(pred, encoding=replace(encoding, background=(0,)))
    is_zero_declared = truth.categories is not None and 0 in truth.categories.ids
    if is_zero_declared or (
        truth.encoding.describe_zero() == "a class"
        and truth.categories is None
        and not CLASS_ZERO.is_assumed_by(truth.encoding)
    ):
        return replace(pred, encoding=encoding)
    return pred


def _find_renumbered_names(
    truth_categories: Categories, pred_categories: Categories, pred: LabelMaps
) -> list[str]:
    """Return the truth's category names that the prediction uses under different ids."""
    names = truth_categories.names.tolist()
    truth_entries = set(zip(names, truth_categories.ids.tolist(), strict=True))
    truth_names = set(names)
    pred_entries = zip(pred_categories.names.tolist(), pred_categories.ids.tolist(), strict=True)
    renumbered = {
        id_: name
        for name, id_ in pred_entries
        if name in truth_names and (name, id_) not in truth_entries
    }
    if renumbered and pred.segments is not None:
        return [name for id_, name in renumbered.items() if id_ in pred.segments.category]
    return list(renumbered.values())


def _remap_by_name(
    truth_categories: Categories, pred_categories: Categories, pred: LabelMaps
) -> LabelMaps:
    pred_entries = list(
        zip(pred_categories.ids.tolist(), pred_categories.names.tolist(), strict=True)
    )
    truth_names = set(truth_categories.names.tolist())
    id_pairs = (
        *(
            (id_, truth_categories.resolve(name))
            for id_, name in pred_entries
            if name in truth_names
        ),
        (TO_VOID, TO_VOID),
    )
    if pred.encoding.kind == "instances":
        return replace(
            pred,
            categories=replace(pred_categories, ids=map_classes(pred_categories.ids, id_pairs)),
        )
    if pred.segments is None:
        value_to_pred_id = pred.encoding.category_map or tuple(
            (id_, id_) for id_, _ in pred_entries
        )
        pred_to_truth_id = dict(id_pairs)
        category_map = tuple(
            (source, pred_to_truth_id[target])
            for source, target in value_to_pred_id
            if target in pred_to_truth_id
        )
        return replace(pred, encoding=replace(pred.encoding, category_map=category_map))
    category = map_classes(pred.segments.category, id_pairs)
    if len(unmapped_ids := np.unique(pred.segments.category[category == UNMAPPED])):
        names = [dict(pred_entries).get(id_, id_) for id_ in unmapped_ids.tolist()]
        raise InputError(
            f"The truth has no category named {format_truncated_list(names)}. Pass category_map= "
            "as a dict from the prediction's ids to the truth's names.",
            options=["category_map"],
        )
    return replace(pred, segments=replace(pred.segments, category=category))


def _resolve_pred_categories(truth: LabelMaps, pred: LabelMaps) -> Categories | None:
    """Return the truth's categories, unless `pred` is an instance map that names its class."""
    is_truth_instances, is_pred_instances = (
        maps.encoding.kind == "instances" for maps in (truth, pred)
    )
    if is_truth_instances and not is_pred_instances:
        if truth.categories in (None, OBJECTS) and pred.categories != OBJECTS:
            raise _create_missing_categories_error("prediction")
    elif is_pred_instances and not is_truth_instances:
        if pred.categories not in (None, OBJECTS):
            return pred.categories
        if len(truth.categories or ()) != 1:
            raise _create_missing_categories_error("truth")
    return truth.categories


def _create_missing_categories_error(side: str) -> InputError:
    return InputError(
        f"Only the {side} has categories: the other side was read as an instance map. Open it with "
        "encoding=, segments= or semantic=.",
        options=["encoding", "semantic"],
    )
