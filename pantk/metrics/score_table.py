"""Scores as named arrays, with the metadata needed to display them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from pantk.core.categories import Categories

from .counts import PQ_KEYS, SUM_KEYS
from .evaluation import Evaluation
from .metric import Score
from .registry import compute_estimates, get_statistics
from .rules import Rules
from .terms import GROUPS


@dataclass(frozen=True)
class ScoreTable:
    """PQ's scores and counts, and any other scores that were requested."""

    rules: Rules
    categories: Categories
    definitions: dict[str, Score]
    by_group: dict[str, np.ndarray]
    by_class: dict[str, np.ndarray]
    image_count: int
    crowd_count: int
    total_category_count: int
    """How many categories there were before any were selected."""
    run_count: int = 1
    """With several runs, the numbers are means, and each has a `<key>_std` beside it."""

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation, keys: Iterable[str] = ()) -> ScoreTable:
        tables, builtin_keys = evaluation.tables, (*PQ_KEYS, *SUM_KEYS, "n")
        keys = [key for key in keys if key not in builtin_keys]
        estimates = compute_estimates(evaluation, keys)
        by_class = {key: estimates[name] for key in keys if (name := f"class_{key}") in estimates}
        return cls(
            evaluation.rules,
            evaluation.categories,
            {key: get_statistics(evaluation, key).definitions[key] for key in (*PQ_KEYS, *keys)},
            evaluation.by_group | {key: estimates[key] for key in keys},
            evaluation.by_class | by_class,
            len(tables),
            int((tables.truth.iscrowd & (evaluation.category_indices[0] >= 0)).sum()),
            len(tables.categories),
        )

    def to_flat_dict(
        self, names: Mapping[str, str], *, groups: bool = True, per_class: bool = False
    ) -> dict[str, float]:
        """`names` maps each key to its name. Groups and classes add suffixes; NaN is omitted."""
        suffixes = ["", *(f"_{group}" for group in GROUPS[1:] if groups)]
        parts = [(self.by_group, suffixes)]
        if per_class:
            parts.append(
                (self.by_class, [f"/{name}" for name in self.categories.get_unique_names()])
            )
        return {
            name + suffix: float(columns[key][row])
            for columns, suffixes in parts
            for row, suffix in enumerate(suffixes)
            for key, name in names.items()
            if key in columns and not np.isnan(columns[key][row])
        }
