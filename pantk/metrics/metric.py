"""The interface that every metric implements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pantk.measure.distances import Distances
from pantk.measure.measurement import Measurement
from pantk.measure.spacing import get_length_unit

from .evaluation import Evaluation
from .terms import ScoreArrays, Sums, Term, divide


@dataclass(frozen=True)
class Score:
    """One number that a metric reports."""

    key: str
    title: str
    description: str
    unit: str = "fraction"
    """"fraction", which is shown in percent; "length", in the unit of the spacing; or "bits"."""
    direction: Literal["higher", "lower", "zero"] = "higher"
    """Which values are better. "zero" is for a signed score."""
    value_range: tuple[float, float] = (0, 1)
    has_classes: bool = False
    """Whether `class_<key>` exists."""
    has_groups: bool = True
    """Whether it is defined for things and for stuff, and not only for all categories."""
    is_class_mean: bool = False
    """Whether it is a mean over pooled classes, which rare classes bias."""
    min_units: int = 2
    """The minimum number of images or sequences for its interval to reach nominal coverage."""
    follows_variant: bool = False
    """Whether the rules' `metric`, `boundary` and `average` define it, as they do PQ."""
    variable: str | None = None
    """Its name in `summary` and in the default `to_dict`, if that is not `key`."""

    @property
    def scale(self) -> int:
        """The factor from its value to the number that is shown."""
        return 100 if self.unit == "fraction" else 1

    def to_merit(self, values: np.ndarray) -> np.ndarray:
        """`values`, transformed so that higher is better."""
        return {"higher": values, "lower": -values, "zero": -np.abs(values)}[self.direction]

    def resolve(self, evaluation: Evaluation) -> Score:
        """This score as `evaluation` defines it, with a title such as "PQ†" or a unit of "mm"."""
        rules = evaluation.rules
        if self.unit == "length":
            return replace(self, unit=get_length_unit(evaluation.tables) or "")
        if not self.follows_variant:
            return self
        is_quality = self.title in ("PQ", "SQ", "RQ")
        title = rules.name.replace("PQ", self.title) if is_quality else self.title
        return replace(self, title=title, is_class_mean=not rules.by_image)


@dataclass(frozen=True, eq=False)
class Metric:
    """Scores that come from the same additive statistics.

    A breakdown sums the statistics of each part, and a bootstrap weighs them by each resample. So
    the two functions here are all that intervals, comparisons, tables and plots need.
    """

    scores: Sequence[Score]
    compute_terms: Callable[[Evaluation], dict[str, Term]]
    """The first term has a row wherever an image has something to score. Its index is the
    category, for a metric that has classes."""
    compute_scores: Callable[[Evaluation, Sums], ScoreArrays]
    """A score without `has_groups` has one row in place of the three groups."""
    unit: Literal["segment", "image", "sequence"] = "image"
    """The smallest part of the data that has statistics of its own. With "segment", they come
    from `Evaluation.scored` alone."""
    derive: Callable[[Evaluation], Evaluation] = lambda evaluation: evaluation
    """The evaluation that the other functions receive, such as one with other rules."""
    requirements: str = ""
    """The data requirements, as text for `list_scores`."""
    get_measurements: Callable[[Evaluation], Sequence[Measurement | Distances]] = lambda _: ()
    """What a pass over the pixels must have measured, besides overlaps."""
    applies: Callable[[Evaluation], bool] = lambda _: True
    """Whether it is applicable to this data, so that the report lists it."""
    get_default_keys: Callable[[Evaluation], Sequence[str]] = lambda _: ()
    """Those of its scores that are printed and logged for this data without being requested."""
    is_primary: Callable[[Evaluation], bool] = lambda _: False
    """Whether its default scores come before PQ."""
    prints_groups: bool = False
    """Whether its default scores are printed and logged for things and stuff too."""
    describe_scope: Callable[[Evaluation], str] = lambda _: ""
    """What the printed scores cover, such as "over 3 sequences"."""


def to_mean_terms(image_values: dict[str, np.ndarray]) -> dict[str, Term]:
    """The terms of scores that are means over images. An image whose value is NaN is omitted."""
    terms = {key: Term.from_images(values) for key, values in image_values.items()}
    return terms | {f"{key}_count": term.to_counts() for key, term in terms.items()}


def compute_means(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
    """`Metric.compute_scores` for the terms of `to_mean_terms`."""
    return {key: divide(sums[key], sums[f"{key}_count"]) for key in sums if f"{key}_count" in sums}
