"""Video panoptic quality (Kim et al., 2020): PQ, with each window of frames as one image."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pantk.core.categories import STUFF
from pantk.core.findings import SIDES, Side
from pantk.core.keys import factorize_pairs, sum_by, take_with_default
from pantk.core.sequences import factorize_sequences
from pantk.core.tables import OverlapTables
from pantk.errors import InputError, is_integer, to_bounded_list
from pantk.presets import vipseg

from .candidates import Candidates, compute_iou, find_ignored_predictions, find_last_crowds
from .counts import SUM_KEYS, compute_ratios
from .evaluation import Evaluation
from .matching import FN, FP, choose_matches, compute_unmatched_outcomes
from .metric import Metric, Score
from .protocols import PROTOCOLS
from .terms import ScoreArrays, Sums, Term, average_classes, average_existing
from .tubes import get_tracked_sequences, is_video
from .windows import FrameIntervals, SlidingWindow, Timeline, find_keys_in_ranges, merge_sorted_keys

MAX_WINDOWS = 10_000


class _TubeTimelines:
    """Each side's tubes along time, and the links: pairs of tubes that overlap."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.tables, self.protocol = (
            evaluation,
            evaluation.tables,
            evaluation.rules.protocol_definition,
        )
        self.sequences = get_tracked_sequences(evaluation)
        truth, pairs, steps = self.tables.truth, self.tables.pairs, self.sequences.steps
        (truth_tubes, self.truth), (pred_tubes, self.pred) = map(self._build_timeline, SIDES)

        rows = np.flatnonzero((pairs.truth >= 0) & (pairs.pred >= 0))
        truth_of_pair, pred_of_pair = truth_tubes[pairs.truth[rows]], pred_tubes[pairs.pred[rows]]
        links, first_indices = factorize_pairs(truth_of_pair, pred_of_pair)
        self.links = Timeline(links, steps[pairs.image[rows]], len(steps))
        self.link_truth, self.link_pred = truth_of_pair[first_indices], pred_of_pair[first_indices]
        self.crowd_links = np.flatnonzero(np.isin(self.link_truth, truth_tubes[truth.iscrowd]))

        self.intersection = self.links.compute_prefix_sums(pairs.pixels[rows])
        self.truth_area = self.truth.compute_prefix_sums(truth.area)
        self.pred_area = self.pred.compute_prefix_sums(self.tables.pred.area)
        self.non_void_area = self.pred.compute_prefix_sums(evaluation.candidates.non_void_area)

    def _build_timeline(self, side: Side) -> tuple[np.ndarray, Timeline]:
        """A tube is an id. Fused stuff is keyed by class, as its id may differ between frames."""
        tables, segments = self.tables, getattr(self.tables, side)
        is_fused = tables.get_image_column(f"{side}_fused")[segments.image] > 0
        is_fused &= (tables.categories.get_kinds(segments.category) == STUFF) & ~segments.iscrowd
        sequence = self.sequences.sequence_of_image[segments.image]
        tube_ids = np.where(is_fused, segments.category, segments.id)
        tubes = factorize_pairs(2 * sequence + is_fused, tube_ids)[0]
        return tubes, Timeline(tubes, self.sequences.steps[segments.image], len(tables))


class _WindowMatcher:
    """Matching for one window length. `tables` has a segment for each interval of each tube."""

    def __init__(self, tubes: _TubeTimelines, window: SlidingWindow) -> None:
        self.tubes, self.window = tubes, window
        self.truth, self.truth_rows = window.find_intervals(tubes.truth)
        crowds, categories = self._find_crowd_intervals()
        self.pred, self.pred_rows = window.find_intervals(
            tubes.pred, self._find_crowd_breakpoints(crowds, categories)
        )

        # A tube's first segment in a window determines its category and iscrowd in that window.
        truth_windows = self.truth.owner, self.truth.start
        pred_windows = self.pred.owner, self.pred.start
        truth, pred = (
            tubes.tables.truth.take(self.truth_rows),
            tubes.tables.pred.take(self.pred_rows),
        )
        self.tables = replace(
            tubes.tables,
            truth=replace(truth, area=window.sum_windows(tubes.truth_area, *truth_windows)),
            pred=replace(pred, area=window.sum_windows(tubes.pred_area, *pred_windows)),
        )
        self.non_void_area = window.sum_windows(tubes.non_void_area, *pred_windows)
        crowd_overlap = self._compute_crowd_overlap(crowds, categories)
        self.is_ignored = find_ignored_predictions(
            tubes.protocol, self.tables.pred.area, self.non_void_area, crowd_overlap
        )

    def _find_crowd_intervals(self) -> tuple[FrameIntervals, np.ndarray]:
        """The intervals in which a crowd can cause ignored predictions, and their categories."""
        truth = self.tubes.tables.truth
        rows = np.flatnonzero(truth.iscrowd[self.truth_rows])
        crowds, segment_indices = self.truth.take(rows), self.truth_rows[rows]
        if self.tubes.protocol.last_crowd_only:
            rows, crowds = crowds.split_windows()
            segment_indices = segment_indices[rows]
            order = np.lexsort(
                (segment_indices, self.tubes.sequences.steps[truth.image[segment_indices]])
            )
            by_window = replace(truth.take(segment_indices[order]), image=crowds.start[order])
            last_indices = np.sort(
                order[find_last_crowds(replace(self.tubes.tables, truth=by_window))]
            )
            crowds, segment_indices = crowds.take(last_indices), segment_indices[last_indices]
        return crowds, truth.category[segment_indices]

    def _find_keys_near_crowds(
        self, keys: np.ndarray, tube_of_link: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find `keys` in the windows with a link to a crowd. Return the links and key indices."""
        links, timeline = self.tubes.crowd_links, self.tubes.links
        first = timeline.step[timeline.owner.searchsorted(links)]
        last = timeline.step[timeline.owner.searchsorted(links, side="right") - 1]
        span = self.window.find_containing(first)[0], self.window.find_containing(last)[1]
        query_indices, rows = find_keys_in_ranges(keys, timeline.stride, tube_of_link[links], *span)
        return links[query_indices], rows

    def _find_crowd_breakpoints(self, crowds: FrameIntervals, categories: np.ndarray) -> np.ndarray:
        """The keys of predicted tubes at which an overlapping crowd starts or stops applying."""
        starts, stops = crowds.keys, crowds.keys + crowds.length
        continued = np.flatnonzero((stops[:-1] == starts[1:]) & (categories[:-1] == categories[1:]))
        breakpoints = merge_sorted_keys(
            np.delete(starts, continued + 1), np.delete(stops, continued)
        )
        links, rows = self._find_keys_near_crowds(breakpoints, self.tubes.link_truth)
        return self.tubes.link_pred[links] * crowds.stride + breakpoints[rows] % crowds.stride

    def _compute_crowd_overlap(self, crowds: FrameIntervals, categories: np.ndarray) -> np.ndarray:
        links, rows = self._find_keys_near_crowds(self.pred.keys, self.tubes.link_pred)
        start = self.pred.start[rows]
        crowd = crowds.find_containing(self.tubes.link_truth[links], start)
        same_category = (crowd >= 0) & (
            take_with_default(categories, crowd, 0) == self.tables.pred.category[rows]
        )
        pixels = self.window.sum_windows(self.tubes.intersection, links, start)
        return sum_by(rows, pixels * same_category, len(self.pred_rows))

    def find_candidates(self, threshold: float) -> tuple[FrameIntervals, Candidates]:
        """The intervals of the links that pass `threshold` within a category."""
        tubes, window, stride = self.tubes, self.window, self.truth.stride
        sides = (self.truth, tubes.link_truth), (self.pred, tubes.link_pred)
        blocks = np.intersect1d(
            window.find_candidate_blocks(
                tubes.intersection, tubes.truth_area, tubes.link_truth, threshold
            ),
            window.find_candidate_blocks(
                tubes.intersection, tubes.non_void_area, tubes.link_pred, threshold
            ),
            assume_unique=True,
        )
        link, start = blocks // stride, blocks % stride * window.length
        keys = [link * stride + start]
        for intervals, tube_of_link in sides:
            query_indices, rows = find_keys_in_ranges(
                intervals.keys, stride, tube_of_link[link], start, start + window.length
            )
            keys.append(link[query_indices] * stride + intervals.start[rows])
        link, start = np.divmod(merge_sorted_keys(*keys), stride)

        truth_index, pred_index = (
            intervals.find_containing(tube_of_link[link], start)
            for intervals, tube_of_link in sides
        )
        link, start, truth_index, pred_index = (
            column[(truth_index >= 0) & (pred_index >= 0)]
            for column in (link, start, truth_index, pred_index)
        )
        ends = [
            (intervals.start + intervals.length)[indices]
            for intervals, indices in ((self.truth, truth_index), (self.pred, pred_index))
        ]
        stop = np.minimum(np.minimum(*ends), (start // window.length + 1) * window.length)

        truth, pixels = self.tables.truth, window.sum_windows(tubes.intersection, link, start)
        iou = compute_iou(pixels, truth.area[truth_index], self.non_void_area[pred_index])
        same_category = (
            truth.category[truth_index] == self.tables.pred.category[pred_index]
        ) & ~truth.iscrowd[truth_index]
        rows = np.flatnonzero(same_category & tubes.protocol.is_match(iou, threshold))
        columns = (
            column[rows]
            for column in (link, truth_index, pred_index, pixels, iou, iou, same_category)
        )
        candidates = Candidates(
            *columns, is_ignored=self.is_ignored, non_void_area=self.non_void_area
        )  # type: ignore[misc]
        return FrameIntervals(link, start, stop - start, stride).take(rows), candidates

    def match_candidates(
        self, intervals: FrameIntervals, candidates: Candidates, threshold: float
    ) -> tuple[np.ndarray, ...]:
        """Each match's truth interval, predicted interval, IoU and number of windows."""
        if not self.tubes.protocol.is_match(np.array(0.5), threshold):  # matches cannot conflict
            return candidates.truth, candidates.pred, candidates.iou, intervals.length
        rows, unit_intervals = intervals.split_windows()
        (truth_index, truth_first), (pred_index, pred_first) = (
            factorize_pairs(side[rows], unit_intervals.start)
            for side in (candidates.truth, candidates.pred)
        )
        truth_rows, pred_rows = (
            candidates.truth[rows[truth_first]],
            candidates.pred[rows[pred_first]],
        )
        iou = candidates.iou[rows]
        tables = _take_segments(self.tables, truth_rows, pred_rows)
        window_candidates = replace(
            candidates, truth=truth_index, pred=pred_index, pixels=candidates.pixels[rows], iou=iou
        )
        truth_index, pred_index, iou = choose_matches(
            tables, window_candidates, iou > 0, self.tubes.protocol, threshold
        )
        return truth_rows[truth_index], pred_rows[pred_index], iou, np.ones_like(truth_index)

    def compute_terms(self) -> dict[str, Term]:
        """TP, FP, FN and the IoU sum of each category, over all the windows."""
        evaluation, tables = self.tubes.evaluation, self.tables
        intervals, candidates = self.find_candidates(evaluation.rules.threshold)
        truth_index, pred_index, iou, window_counts = self.match_candidates(
            intervals, candidates, evaluation.rules.threshold
        )
        truth_outcomes, pred_outcomes = compute_unmatched_outcomes(
            tables, candidates, self.tubes.protocol
        )
        truth_classes = evaluation.category_indices[0][self.truth_rows]
        pred_classes = evaluation.category_indices[1][self.pred_rows]

        def create_term(image_indices: np.ndarray, classes: np.ndarray, values: np.ndarray) -> Term:
            rows = np.flatnonzero((classes >= 0) & (values > 0))
            return Term(
                image_indices[rows], values[rows], classes[rows], len(evaluation.categories)
            )

        unmatched_truth = self.truth.length - sum_by(
            truth_index, window_counts, len(truth_outcomes)
        )
        unmatched_pred = self.pred.length - sum_by(pred_index, window_counts, len(pred_outcomes))
        return {
            "tp": create_term(
                tables.truth.image[truth_index], truth_classes[truth_index], window_counts
            ),
            "fp": create_term(
                tables.pred.image, pred_classes, unmatched_pred * (pred_outcomes == FP)
            ),
            "fn": create_term(
                tables.truth.image, truth_classes, unmatched_truth * (truth_outcomes == FN)
            ),
            "iou_sum": create_term(
                tables.truth.image[truth_index], truth_classes[truth_index], iou * window_counts
            ),
        }


def _take_segments(tables: OverlapTables, truth: np.ndarray, pred: np.ndarray) -> OverlapTables:
    return replace(tables, truth=tables.truth.take(truth), pred=tables.pred.take(pred))


def parse_window_lengths(evaluation: Evaluation, windows: Iterable[int] | int | None) -> list[int]:
    """Default to the protocol's lengths, or to VIPSeg's for its classes under any protocol."""
    if windows is None:
        is_vipseg = evaluation.tables.categories.names.tolist() == vipseg.NAMES
        windows = (
            PROTOCOLS["vipseg"] if is_vipseg else evaluation.rules.protocol_definition
        ).windows
    lengths = to_bounded_list("windows", windows, MAX_WINDOWS)
    are_valid = all(is_integer(length) and int(length) > 0 for length in lengths)
    if not (lengths and are_valid and len(set(lengths)) == len(lengths)):
        raise InputError(
            "windows must be distinct numbers of annotated frames >= 1, such as (1, 2, 3, 4), "
            f"which Cityscapes-VPS labels 0, 5, 10 and 15; got {windows!r}."
        )
    return list(map(int, lengths))


def compute_window_terms(evaluation: Evaluation, lengths: Sequence[int]) -> dict[str, Term]:
    """`<count>_<n>` for the n-th of `lengths`, and `clips`, the number of windows of each."""
    tubes, truth, classes = (
        _TubeTimelines(evaluation),
        evaluation.tables.truth,
        evaluation.category_indices[0],
    )
    sequences, rows = tubes.sequences, np.flatnonzero(classes >= 0)
    size = len(evaluation.categories)
    terms = {"segments": Term(truth.image[rows], np.ones(len(rows)), classes[rows], size)}
    windows = [SlidingWindow(sequences, length) for length in lengths]
    for index, window in enumerate(windows):
        counts = _WindowMatcher(tubes, window).compute_terms()
        terms |= {f"{key}_{index}": term for key, term in counts.items()}
    # Each window is attributed to its first frame.
    remaining_frames = sequences.bounds[1:][sequences.sequence_of_image] - sequences.steps
    starts_window = np.array([remaining_frames >= window.length for window in windows], float)
    return terms | {"clips": Term.from_images(starts_window)}


def compute_window_scores(evaluation: Evaluation, sums: Sums) -> list[dict[str, np.ndarray]]:
    """For each length of window, the ratios and counts over (category, replicate)."""
    scores = []
    for index, clip_count in enumerate(sums["clips"]):
        counts = {key: sums[f"{key}_{index}"] for key in SUM_KEYS}
        absent_is_zero = (
            clip_count > 0
        ) & evaluation.rules.protocol_definition.averages_all_classes
        scores.append(compute_ratios(**counts, absent=np.where(absent_is_zero, 0, np.nan)) | counts)
    return scores


def _compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
    by_class = [scores["pq"] for scores in compute_window_scores(evaluation, sums)]
    by_group = [average_classes(values, evaluation.categories) for values in by_class]
    return {
        "vpq": average_existing(np.array(by_group)),
        "class_vpq": average_existing(np.array(by_class)),
    }


def _describe_windows(evaluation: Evaluation) -> str:
    longest = np.bincount(factorize_sequences(evaluation.tables.coords)[1]).max()
    lengths = [length for length in parse_window_lengths(evaluation, None) if length <= longest]
    return f"as a mean over windows of {', '.join(map(str, lengths))} frames"


VPQ = Metric(
    [
        Score(
            "vpq",
            "VPQ",
            "Video PQ: PQ over a few frames at a time, so an object must keep its id to match.",
            has_classes=True,
            is_class_mean=True,
        )
    ],
    lambda evaluation: compute_window_terms(evaluation, parse_window_lengths(evaluation, None)),
    _compute_scores,
    unit="sequence",
    requirements="sequences, with ids that last from frame to frame",
    applies=is_video,
    get_default_keys=lambda evaluation: ["vpq"] if is_video(evaluation) else [],
    prints_groups=True,
    describe_scope=_describe_windows,
)
