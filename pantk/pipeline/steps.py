"""The four steps that `evaluate`, `Evaluator`, `check`, the command and `pantk.panoptic` share."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pantk.core.encodings import BACKGROUND
from pantk.core.findings import SIDES, Finding, create_finding, raise_for_errors, warn_of_findings
from pantk.core.maps import LabelMaps
from pantk.core.tables import OverlapTables
from pantk.engine.reduce import Execution
from pantk.formats.label_decoders import with_unknown_as_void
from pantk.formats.registry import distribute_read_options, read_labels
from pantk.measure.distances import Distances
from pantk.measure.splitting import split_sides
from pantk.measure.tabulate import tabulate_overlaps
from pantk.metrics.ambiguity import resolve_assumptions
from pantk.metrics.diagnosis import check_unmapped_classes, find_defects
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.exclusion import require_scores
from pantk.metrics.match_scores import find_rows_to_measure
from pantk.metrics.rules import Rules
from pantk.pairing.inputs import pair_inputs
from pantk.validation.labels import check_conflicting_ids

from .options import PipelineOptions


@dataclass(frozen=True)
class InputPair:
    """Both inputs with their options. A result stores one for plots and further measurements.

    An input is None if its pixels were discarded, as those of an Evaluator's batches are.
    """

    truth: LabelMaps | None = None
    pred: LabelMaps | None = None
    options: PipelineOptions = field(default_factory=PipelineOptions)
    findings: tuple[Finding, ...] = ()
    dims: tuple[str, ...] = ()
    """One image's dimensions, which distinguish a batch that is passed again from a volume."""

    @property
    def sides(self) -> tuple[LabelMaps, LabelMaps]:
        assert self.truth is not None and self.pred is not None
        return self.truth, self.pred

    def list_locations(self) -> list[str]:
        return [path for side in (self.truth, self.pred) if side for path in side.get_locations()]


def open_inputs(
    truth: Any, pred: Any, options: PipelineOptions, *, is_batch: bool = False
) -> InputPair:
    """Step 1: open both inputs lazily. The prediction is read with `like=truth`.

    A shared option that neither input can use is an error, except in a batch.
    """
    sources = [list(source) if isinstance(source, Iterator) else source for source in (truth, pred)]
    pairs = list(zip(sources, (options.truth, options.pred), strict=True))
    truth_options, pred_options = distribute_read_options(
        pairs, options.shared, must_apply=not is_batch
    )
    truth = read_labels(sources[0], truth_options)
    pred = read_labels(sources[1], replace(pred_options, like=truth))
    return InputPair(
        truth, pred, options.with_preset_protocol(truth.encoding.preset, pred.encoding.preset)
    )


def align_inputs(
    inputs: InputPair, execution: Execution | None, *, is_batch: bool = False
) -> InputPair:
    """Step 2: give both inputs the same images, pixels and categories, and split components.

    If `execution` is None, only pair them, and return errors as findings where possible.
    If `is_batch`, return deferred errors as findings, since they depend on later batches.
    """
    (truth, pred), options, protocol = (
        inputs.sides,
        inputs.options,
        inputs.options.rules.protocol_definition,
    )
    if options.unknown_as_void in ("truth", "both"):
        truth = with_unknown_as_void(truth)
    if options.unknown_as_void in ("pred", "both"):
        pred = with_unknown_as_void(replace(pred, categories=pred.categories or truth.categories))
    truth, pred, findings = pair_inputs(
        truth, pred, options.pairing, strict=protocol.refuses_ambiguity
    )
    if execution is not None:
        raise_for_errors(problem for problem in findings if not (is_batch and problem.is_deferred))
        for side, maps in zip(SIDES, (truth, pred), strict=True):
            # This fails before the pass over the pixels. Painted masks never repeat an id.
            if maps.segments is not None and not (
                maps.source.is_painted or protocol.last_listing_wins
            ):
                raise_for_errors(
                    check_conflicting_ids(
                        maps.image_ids,
                        *maps.get_decoder().get_declared_segments().drop_duplicates(),
                        side,
                    )
                )
        truth, pred = split_sides([truth, pred], execution)
    return replace(inputs, truth=truth, pred=pred, findings=(*findings, *inputs.findings))


def measure_overlaps(inputs: InputPair, execution: Execution) -> OverlapTables:
    """Step 3: the pass over the pixels, and a second one if distances were requested."""
    rules = inputs.options.rules
    measurements = {item.name: item for item in (*rules.measurements, *inputs.options.measurements)}
    tile_measurements = [item for item in measurements.values() if not isinstance(item, Distances)]
    tables = tabulate_overlaps(*inputs.sides, execution, tile_measurements)
    tables = replace(tables, findings=(*inputs.findings, *tables.findings))
    if isinstance(distances := measurements.get(Distances.name), Distances):
        return add_distances(
            Evaluation(tables, rules, tables.categories), inputs.sides, distances, execution
        )
    return tables


def add_distances(
    evaluation: Evaluation,
    sides: tuple[LabelMaps, LabelMaps],
    distances: Distances,
    execution: Execution,
) -> OverlapTables:
    from pantk.measure.surfaces import measure_distances  # lazy: only distances need its kernels

    pair_indices = find_rows_to_measure(evaluation)
    return measure_distances(evaluation.all_tables, sides, pair_indices, distances, execution)


def build_evaluation(tables: OverlapTables, rules: Rules) -> Evaluation:
    """Step 4: raise the errors that depend on all images, match segments, and warn of defects."""
    raise_for_errors(item for item in tables.findings if item.is_deferred)
    tables = resolve_assumptions(tables, rules.protocol_definition)
    if is_blank(tables):
        raise_for_errors([create_finding("nothing_to_score", "truth")])
    if rules.min_score is not None:
        require_scores(tables)
    evaluation = Evaluation(tables, rules, tables.categories)
    evaluation.matching  # noqa: B018 (a rule that does not fit the data fails here, not later)
    warn_of_findings([*find_defects(tables), *check_unmapped_classes(evaluation)])
    return evaluation


def evaluate_inputs(inputs: InputPair, execution: Execution) -> tuple[Evaluation, InputPair]:
    """Steps 2 to 4. Returns the aligned inputs too."""
    inputs = align_inputs(inputs, execution)
    return build_evaluation(measure_overlaps(inputs, execution), inputs.options.rules), inputs


def is_blank(tables: OverlapTables) -> bool:
    """Whether the truth has neither a segment nor background."""
    return not tables.truth.area.any() and not (tables.pairs.truth == BACKGROUND).any()
