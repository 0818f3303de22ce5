"""Additive statistics, and the reductions over categories that metrics share."""

from dataclasses import dataclass

import numpy as np

from pantk.core.categories import STUFF, THING, Categories

GROUPS = ("all", "things", "stuff")

type Sums = dict[str, np.ndarray]
"""Each term's sums over (index, replicate). A replicate is the whole data, a part or a resample."""
type ScoreArrays = dict[str, np.ndarray]
"""`<key>` over (group, replicate), and any `class_<key>` over (category, replicate)."""


@dataclass(frozen=True)
class Term:
    """A sparse additive statistic: row n adds `values[n]` to entry `index[n]` of `image[n]`.

    A statistic of a whole sequence is attributed to any of its images.
    """

    image: np.ndarray
    values: np.ndarray
    index: np.ndarray
    size: int

    @classmethod
    def from_images(cls, values: np.ndarray) -> Term:
        """One value for each image, or for each (entry, image). NaN values are omitted."""
        values = np.atleast_2d(values)
        index, image = np.nonzero(~np.isnan(values))
        return cls(image, values[index, image], index, len(values))

    def with_values(self, values: np.ndarray) -> Term:
        return Term(self.image, values, self.index, self.size)

    def to_counts(self) -> Term:
        """The term that counts these rows."""
        return self.with_values(np.ones(len(self.image)))

    def sum_all(self) -> np.ndarray:
        return np.bincount(self.index, self.values, self.size).astype(float)[:, None]

    def sum_parts(self, part_of_image: np.ndarray, part_count: int) -> np.ndarray:
        """The sums over (index, part). An image whose part is -1 is excluded."""
        cells = self.index * (part_count + 1) + part_of_image[self.image] % (part_count + 1)
        sums = np.bincount(cells, self.values, self.size * (part_count + 1))
        return sums.astype(float).reshape(self.size, part_count + 1)[:, :-1]


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where `denominator` is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def mean_by(groups: np.ndarray, values: np.ndarray, group_count: int) -> np.ndarray:
    """The mean of each group's values, or of each row of them; NaN for a group that has none."""
    sums = [np.bincount(groups, row, group_count) for row in np.atleast_2d(values)]
    return divide(
        np.array(sums if values.ndim > 1 else sums[0]), np.bincount(groups, None, group_count)
    )


def get_group_masks(categories: Categories) -> np.ndarray:
    """Over (group, category): whether the category is a member."""
    kinds = categories.isthing
    return np.array([np.ones(len(kinds), bool), kinds == THING, kinds == STUFF])


def sum_classes(values: np.ndarray, categories: Categories) -> np.ndarray:
    """From (category, replicate) to (group, replicate)."""
    # cumsum adds in order, so a sum does not depend on how many replicates there are.
    members = (values[mask] for mask in get_group_masks(categories))
    return np.array([v.cumsum(axis=0)[-1] if len(v) else v.sum(axis=0) for v in members])


def average_classes(values: np.ndarray, categories: Categories) -> np.ndarray:
    """From (category, replicate) to (group, replicate), as the mean of the non-NaN values."""
    exists = ~np.isnan(values)
    return divide(*(sum_classes(v, categories) for v in (np.where(exists, values, 0), exists)))


def average_existing(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis of the values that are not NaN; NaN if there are none."""
    return divide(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))
