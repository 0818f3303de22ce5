"""An evaluation's scores as labeled xarray and pandas objects."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.encodings import BACKGROUND
from pantk.core.keys import take_with_default
from pantk.core.runs import VOID
from pantk.core.tables import UNLISTED
from pantk.metrics.agreement import compute_agreement_scores
from pantk.metrics.covering import COVERING, compute_covering_terms
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.events import KINDS, build_event_columns
from pantk.metrics.lstq import get_min_points
from pantk.metrics.match_scores import compute_match_scores, get_distance_settings
from pantk.metrics.matching import OUTCOMES
from pantk.metrics.registry import (
    METRICS,
    compute_estimates,
    get_statistics,
    get_variable_name,
    list_summary_keys,
)
from pantk.metrics.semantic import SEMANTIC, compute_pixel_confusion
from pantk.metrics.sequence_scores import compute_sequence_scores, compute_vpq_by_window
from pantk.metrics.statistics import MetricStatistics
from pantk.metrics.terms import GROUPS, mean_by, sum_classes


def get_rule_attrs(evaluation: Evaluation) -> dict[Any, Any]:
    """The rules, as the `attrs` of a table of scores."""
    rules = evaluation.rules.as_dict() | ({"average": "image"} if evaluation.rules.by_image else {})
    # netCDF has no boolean attributes.
    return {
        name: 1 if value is True else value for name, value in rules.items() if value is not None
    }


def build_category_coords(evaluation: Evaluation) -> dict[str, Any]:
    categories = evaluation.categories
    return {
        "category": categories.ids.copy(),
        "name": ("category", categories.names.copy()),
        "isthing": ("category", categories.isthing.copy()),
        "supercategory": ("category", categories.supercategories.copy()),
    }


def with_class_coords[Table: (xr.Dataset, xr.DataArray)](
    table: Table, evaluation: Evaluation
) -> Table:
    """Add the user's coordinates on `category`. A conflicting name becomes `category_<name>`."""
    used_names = {*table.coords, *getattr(table, "data_vars", ()), "model", "runs"}
    coords = {
        f"category_{name}" if name in used_names else name: ("category", values.copy())
        for name, values in evaluation.categories.coords.items()
    }
    return table.assign_coords(coords) if coords else table


def _build_dataset(
    evaluation: Evaluation, dim: str, columns: dict[str, np.ndarray], coords: dict
) -> xr.Dataset:
    variables = {name: (dim, values.copy()) for name, values in columns.items()}
    return xr.Dataset(
        variables, coords, get_rule_attrs(evaluation) | get_distance_settings(evaluation)
    )


def to_score_dataset(
    evaluation: Evaluation,
    keys: Sequence[str],
    arrays: Mapping[str, np.ndarray],
    before: Mapping[str, Any] = {},
    after: Mapping[str, Any] = {},
) -> xr.Dataset:
    """Label each `<key>` and `class_<key>` in `arrays`.

    `before` and `after` are the coordinates of the dimensions around `group` or `category`.
    """
    variables = {}
    for prefix, dim in (("", "group"), ("class_", "category")):
        for key in keys:
            if prefix + key in arrays:
                attrs = describe_variable(evaluation, key)
                variables[prefix + key] = ((*before, dim, *after), arrays[prefix + key], attrs)
    coords = {**before, "group": list(GROUPS), **after, **build_category_coords(evaluation)}
    dataset = xr.Dataset(
        variables, coords, get_rule_attrs(evaluation) | get_distance_settings(evaluation)
    )
    return with_class_coords(dataset, evaluation)


def describe_variable(evaluation: Evaluation, key: str) -> dict[str, str]:
    """The attributes by which xarray labels a plot of the score."""
    score = get_statistics(evaluation, key).definitions[key]
    has_unit = score.unit not in ("fraction", "")
    return {"long_name": score.title} | ({"units": score.unit} if has_unit else {})


def build_score_dataset(evaluation: Evaluation, keys: Sequence[str]) -> xr.Dataset:
    return to_score_dataset(evaluation, keys, compute_estimates(evaluation, keys))


def build_score_catalog() -> pd.DataFrame:
    rows = {
        score.key: (
            score.title,
            score.unit,
            score.direction,
            score.has_classes,
            metric.requirements,
            score.description,
        )
        for metric in METRICS
        for score in metric.scores
    }
    columns = ["title", "unit", "direction", "per_class", "needs", "description"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("key")


def _get_summary_columns(
    evaluation: Evaluation, keys: Sequence[str], prefix: str
) -> dict[str, np.ndarray]:
    """The scores of `keys`, and then the documented variables of `summary` or `per_class`."""
    names = {key: key for key in keys}
    names |= {get_variable_name(key): key for key in list_summary_keys(evaluation)}
    estimates = compute_estimates(evaluation, list(names.values()))
    return {name: estimates[prefix + k] for name, k in names.items() if prefix + k in estimates}


def build_summary(evaluation: Evaluation, keys: Sequence[str] = ()) -> xr.Dataset:
    columns = _get_summary_columns(evaluation, keys, "")
    return _build_dataset(evaluation, "group", columns, {"group": list(GROUPS)})


def build_class_dataset(evaluation: Evaluation, keys: Sequence[str] = ()) -> xr.Dataset:
    columns = _get_summary_columns(evaluation, keys, "class_")
    return _build_dataset(evaluation, "category", columns, build_category_coords(evaluation))


def build_image_dataset(evaluation: Evaluation) -> xr.Dataset:
    tables, (truth_rows, match_scores) = evaluation.tables, compute_match_scores(evaluation)
    columns = evaluation.image_counts.compute_image_scores(len(tables))
    for name, values in match_scores.items():
        columns[name] = mean_by(tables.truth.image[truth_rows], values, len(tables))
    return _build_dataset(evaluation, "image", columns, _build_image_coords(evaluation, columns))


def _build_image_coords(evaluation: Evaluation, used_names: Container[str]) -> dict[str, Any]:
    user_coords = {
        name: ("image", v.copy())
        for name, v in evaluation.tables.coords.items()
        if name not in used_names
    }
    return {"image": evaluation.image_ids, **user_coords}


def build_agreement_dataset(evaluation: Evaluation) -> xr.Dataset:
    columns = {get_variable_name(k): v for k, v in compute_agreement_scores(evaluation).items()}
    variables = {name: ("image", values) for name, values in columns.items()}
    return xr.Dataset(variables, _build_image_coords(evaluation, columns))


def build_events_table(evaluation: Evaluation) -> pd.DataFrame:
    table = pd.DataFrame(build_event_columns(evaluation))
    table["kind"] = pd.Categorical(table["kind"], KINDS)
    table["outcome"] = pd.Categorical(table["outcome"], OUTCOMES)
    return table


def build_semantic_dataset(evaluation: Evaluation) -> xr.Dataset:
    confusion = compute_pixel_confusion(evaluation)
    estimates = MetricStatistics.from_evaluation(SEMANTIC, evaluation).estimates
    dataset = xr.Dataset(
        {
            **{score.title: estimates[score.key][0] for score in SEMANTIC.scores},
            "IoU": ("category", estimates["class_miou"]),
            "Acc": ("category", estimates["class_macc"]),
            "confusion": (("category", "predicted"), confusion[:-1, :-1]),
            "unpredicted": ("category", confusion[:-1, -1]),
        },
        {**build_category_coords(evaluation), "predicted": evaluation.categories.ids.copy()},
    )
    return with_class_coords(dataset, evaluation)


def build_covering_dataset(evaluation: Evaluation, normalize: bool) -> xr.Dataset:
    terms = compute_covering_terms(evaluation, normalize=normalize)
    estimates = MetricStatistics(COVERING, evaluation, terms).estimates
    return xr.Dataset(
        {
            "pc": ("group", np.nan_to_num(estimates["pc"])),
            "n": ("group", sum_classes(~np.isnan(estimates["class_pc"]), evaluation.categories)),
            "class_pc": ("category", estimates["class_pc"]),
        },
        {"group": list(GROUPS), **build_category_coords(evaluation)},
        {"normalize": int(normalize)},  # netCDF has no boolean attributes
    )


def build_tube_dataset(evaluation: Evaluation, key: str) -> xr.Dataset:
    """For `key` "stq" or "lstq"."""
    variables, coords = compute_sequence_scores(evaluation, key)
    attrs = {"min_points": get_min_points(evaluation)} if key == "lstq" else {}
    return xr.Dataset(
        variables,
        coords | build_category_coords(evaluation),
        {"protocol": evaluation.rules.protocol} | attrs,
    )


def build_vpq_dataset(evaluation: Evaluation, windows: Iterable[int] | int | None) -> xr.Dataset:
    variables, coords = compute_vpq_by_window(evaluation, windows)
    attrs = {"threshold": evaluation.rules.threshold, "protocol": evaluation.rules.protocol}
    return xr.Dataset(
        variables, {**coords, "group": list(GROUPS), **build_category_coords(evaluation)}, attrs
    )


def take_nullable_ids(ids: np.ndarray, rows: np.ndarray) -> Any:
    """`ids[rows]` as nullable integers, missing where a row is negative."""
    return pd.arrays.IntegerArray(take_with_default(ids, rows, 0), rows < 0)


def build_overlaps_table(evaluation: Evaluation) -> pd.DataFrame:
    tables, pairs = evaluation.tables, evaluation.tables.pairs
    kinds = {0: "segment", VOID: "void", BACKGROUND: "background", UNLISTED: "unlisted"}
    columns: dict[str, Any] = {"image": tables.image_ids[pairs.image]}
    sides = {"truth": (tables.truth, pairs.truth), "pred": (tables.pred, pairs.pred)}
    columns |= {
        f"{side}_id": take_nullable_ids(table.id, rows) for side, (table, rows) in sides.items()
    }
    columns["pixels"] = pairs.pixels
    for side, (_, rows) in sides.items():
        labels = pd.Index([kinds[-code] for code in range(len(kinds))])
        columns[f"{side}_kind"] = pd.Categorical.from_codes(np.maximum(-rows, 0), labels)
    for measured in tables.measurements.values():
        columns |= measured.columns
    return pd.DataFrame(columns)
