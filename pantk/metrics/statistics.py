"""A metric applied to an evaluation: its terms, and its scores for the whole data or for parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .evaluation import Evaluation
from .metric import Metric, Score
from .terms import ScoreArrays, Sums, Term, get_group_masks

MAX_CELLS = 1 << 20
"""The maximum number of sums of one term in memory while parts are scored."""


@dataclass(frozen=True)
class MetricStatistics:
    metric: Metric
    evaluation: Evaluation
    """What `metric.derive` returned."""
    terms: dict[str, Term]

    @classmethod
    def from_evaluation(cls, metric: Metric, evaluation: Evaluation) -> MetricStatistics:
        """Raises InputError if the metric cannot be computed for this data."""
        if metric not in evaluation.term_cache:
            derived = metric.derive(evaluation)
            # Holding `evaluation` in its own cache would be a reference cycle.
            cached = None if derived is evaluation else derived
            evaluation.term_cache[metric] = cached, metric.compute_terms(derived)
        cached, terms = evaluation.term_cache[metric]
        return cls(metric, evaluation if cached is None else cached, terms)

    @cached_property
    def definitions(self) -> dict[str, Score]:
        return {score.key: score.resolve(self.evaluation) for score in self.metric.scores}

    @cached_property
    def estimates(self) -> dict[str, np.ndarray]:
        """For the whole data: each `<key>` over group, and each `class_<key>` over category."""
        scores = self.compute_scores({name: term.sum_all() for name, term in self.terms.items()})
        return {name: values[:, 0] for name, values in scores.items()}

    def compute_scores(self, sums: Sums) -> ScoreArrays:
        """The metric's scores, each with three groups.

        A score without groups is also that of a group which has every category, and otherwise NaN.
        """
        scores = self.metric.compute_scores(self.evaluation, sums)
        has_all_categories = get_group_masks(self.evaluation.categories).all(axis=1, keepdims=True)
        return scores | {
            score.key: np.where(has_all_categories, scores[score.key][:1], np.nan)
            for score in self.metric.scores
            if not score.has_groups
        }

    def iter_part_scores(self, part_of_image: np.ndarray, part_count: int) -> Iterator[ScoreArrays]:
        """The scores of consecutive batches of parts. An image whose part is -1 is excluded."""
        step = max(MAX_CELLS // max(term.size for term in self.terms.values()), 1)
        for start in range(0, max(part_count, 1), step):
            count = min(step, part_count - start)
            parts = part_of_image - start
            parts[(parts < 0) | (parts >= count)] = -1
            yield self.compute_scores({k: v.sum_parts(parts, count) for k, v in self.terms.items()})

    def compute_part_scores(self, part_of_image: np.ndarray, part_count: int) -> ScoreArrays:
        """Each `<key>` over (group, part)."""
        batches = [
            {name: values for name, values in scores.items() if name in self.group_names}
            for scores in self.iter_part_scores(part_of_image, part_count)
        ]
        return {name: np.hstack([batch[name] for batch in batches]) for name in batches[0]}

    @cached_property
    def group_names(self) -> set[str]:
        names = self.estimates.keys()
        return set(names - {f"class_{name}" for name in names})
