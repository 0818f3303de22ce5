"""Text formatting shared by the plain-text output, the HTML pages and the plots."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pantk.analysis.causes import CAUSES, WRONG_CLASS
from pantk.analysis.overview import Overview
from pantk.core.categories import Categories
from pantk.core.encodings import BACKGROUND
from pantk.errors import escape_control_characters, format_count
from pantk.metrics.counts import DETECTION_KEYS
from pantk.metrics.matching import OUTCOMES, TP
from pantk.metrics.rules import Rules
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

if TYPE_CHECKING:
    from pantk.analysis.outcomes import SegmentOutcomes

NO_TRUTH = "no truth"


def format_percent(score: float, missing: str = "–") -> str:
    return missing if np.isnan(score) else f"{100 * score:.1f}"


def truncate_text(text: object, limit: int = 28) -> str:
    """Return one line of at most `limit` characters. Keep the end, where similar names differ."""
    line = escape_control_characters(text).replace("\n", " ")
    end = min(8, (limit - 1) // 2)
    return line if len(line) <= limit else f"{line[: limit - end - 1]}…{line[-end:]}"


def shorten_names(names: Iterable[str], limit: int = 28) -> dict[str, str]:
    """Map each name to a truncated form, exceeding `limit` where needed to keep them unique."""
    labels = {name: truncate_text(name, limit) for name in names}
    while limit < max(map(len, map(escape_control_characters, labels)), default=0):
        label_counts, limit = Counter(labels.values()), limit + 4
        if len(label_counts) == len(labels):
            break
        labels = {
            name: label if label_counts[label] == 1 else truncate_text(name, limit)
            for name, label in labels.items()
        }
    return labels


def get_class_name(categories: Categories, id: int) -> str:
    """Return the name of the class, or its id if it is not in `categories`."""
    return next(iter(categories.names[categories.ids == id]), str(id))


def describe_outcome(segments: SegmentOutcomes, index: int) -> str:
    """Describe a segment's merge or split, or else its cause of loss, or else its outcome."""
    cause, outcome = segments.cause[index], segments.outcome[index]
    if (part_count := segments.parts[index]) and cause != WRONG_CLASS:
        event = (
            f"merged from {part_count:,}" if segments.is_pred[index] else f"split in {part_count:,}"
        )
        return f"{event}, matched" if outcome == TP else event
    return OUTCOMES[outcome] if cause < 0 else CAUSES[cause].replace("_", " ")


def describe_counterpart(
    categories: Categories, segments: SegmentOutcomes, index: int
) -> tuple[str, str]:
    """Return the name of the segment's counterpart on the other side, and their overlap."""
    counterpart, iou = (
        segments.counterpart[index],
        max(segments.iou[index], segments.nearest_iou[index]),
    )
    if coverage := segments.covered[index]:
        unlabeled_name = "background" if counterpart == BACKGROUND else "void"
        name = (
            get_class_name(categories, segments.category[counterpart])
            if counterpart >= 0
            else unlabeled_name
        )
        return name, f", covers {coverage:.0%}"
    if not iou:
        return "not scored", ""
    # PQ† matches stuff by class, so there is no single counterpart.
    category = segments.category[index if counterpart < 0 else counterpart]
    return get_class_name(categories, category), f", IoU {iou:.2f}"


def list_distinct_groups(scores: ScoreTable) -> list[str]:
    """Return "all" and the groups that are neither empty nor identical to it."""
    sizes = scores.by_group["n"]
    return ["all", *(group for group, n in zip(GROUPS, sizes, strict=True) if 0 < n < sizes[0])]


def has_one_class(scores: ScoreTable) -> bool:
    """Whether there is one class, so that detection scores replace the Things and Stuff rows."""
    return len(scores.categories) == 1


def get_extra_score_keys(scores: ScoreTable) -> Sequence[str]:
    """Return the keys of the scores that a table shows in addition to PQ, SQ and RQ."""
    return (
        DETECTION_KEYS if has_one_class(scores) else scores.rules.protocol_definition.also_reports
    )


def describe_inputs(inputs: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Describe the read options of the truth and the prediction that affect the score."""
    lines = []
    for side, prefix in (("truth", "Truth"), ("pred", "Predicted")):
        metadata = inputs[side]
        if (
            metadata.get("fuse_stuff")
            and metadata["encoding"] == "table"
            and not metadata["merge_rule"]
        ):
            lines.append(f"{prefix} segments of one stuff class were joined.")
        if connectivity := metadata.get("connectivity"):
            lines.append(
                f"{prefix} things were split into connected components, with connectivity "
                f"{connectivity}."
            )
        if rule := metadata["merge_rule"]:
            settings = ", ".join(f"{name}={value}" for name, value in rule.items())
            contested = format_count(metadata["contested_pixels"], "contested pixel")
            lines.append(f"{prefix} masks were merged with {settings}: {contested}.")
    return lines


def describe_scope(scores: ScoreTable) -> str:
    """Return "12 images", or after a class selection "12 images, 3 of 16 classes"."""
    image_count, selected_count, total_count = (
        scores.image_count,
        len(scores.categories),
        scores.total_category_count,
    )
    selection = (
        f", {selected_count:,} of {total_count:,} classes" if selected_count < total_count else ""
    )
    crowds = f", {format_count(scores.crowd_count, 'crowd')} left out" if scores.crowd_count else ""
    return format_count(image_count, "image") + selection + crowds


def get_shared_rules(models: Iterable[ScoreTable]) -> Rules:
    """Return the rules of the compared models, with `min_score=None` if theirs differ."""
    first, *others = (scores.rules for scores in models)
    return first if all(first == rules for rules in others) else replace(first, min_score=None)


def describe_min_scores(models: Mapping[str, ScoreTable]) -> list[str]:
    """Return a line for each model whose `min_score` differs from the shared one."""
    shared = get_shared_rules(models.values())
    return [
        f"{name}: only predictions of confidence ≥ {min_score:g} were scored."
        for name, scores in models.items()
        if (min_score := scores.rules.min_score) != shared.min_score
    ]


def format_run_count(models: Iterable[ScoreTable]) -> str:
    """Return "3 runs" or "2 to 5 runs", counting only the models with more than one run."""
    counts = sorted({scores.run_count for scores in models} - {1})
    return " to ".join(map(str, sorted({counts[0], counts[-1]}))) + " runs" if counts else ""


def describe_runs(models: Mapping[str, ScoreTable]) -> list[str]:
    """Return the line that explains ±, if any model has more than one run."""
    counts = {name: scores.run_count for name, scores in models.items()}
    if max(counts.values()) == 1:
        return []
    per_model = ", ".join(f"{name}: {count}" for name, count in counts.items())
    runs = (
        format_run_count(models.values())
        if len(set(counts.values())) == 1
        else f"runs ({per_model})"
    )
    return [f"Mean ± standard deviation over {runs}."]


def describe_reading(overview: Overview) -> list[str]:
    """The line on how the values were read, and then those on merging, fusing and splitting."""
    lines = describe_inputs(overview.inputs)
    return lines if overview.as_reference else [overview.reading, *lines]
