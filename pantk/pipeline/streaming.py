"""Evaluating batch by batch, and joining the tables of several evaluations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pantk.core.categories import Categories
from pantk.core.findings import create_finding, raise_for_errors
from pantk.core.interrupts import defer_interrupts
from pantk.core.keys import find_duplicate_ids, make_unique_ids, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.sequences import SEQUENCE, normalize_name
from pantk.core.tables import OverlapTables, join_tables
from pantk.engine.reduce import Execution
from pantk.errors import InputError, format_truncated_list
from pantk.formats.frames import assign_sequences, find_frame_ids
from pantk.formats.mask_labels import has_mask_labels
from pantk.formats.options import ReadOptions
from pantk.formats.registry import distribute_read_options, read_labels
from pantk.measure.concatenation import (
    as_streamed,
    compute_truth_checksum,
    drop_duplicate_images,
    join_batches,
    join_categories,
    validate_joinable,
)
from pantk.metrics.evaluation import Evaluation
from pantk.pairing.images import build_name_columns, has_file_names

from .batches import TruthIndex, get_batch_options, is_truth, with_ids
from .buffer import ImageBuffer
from .options import PipelineOptions
from .steps import InputPair, align_inputs, build_evaluation, measure_overlaps, open_inputs

EPOCH_START_IMAGES = 8

type SourcePair = tuple[Any, Any]
"""The truth and the prediction, as the user passed them."""


class BatchStream:
    """The state of an `Evaluator`: each batch's tables, and the images that are still buffered."""

    def __init__(self, categories: Any, options: PipelineOptions) -> None:
        """`categories` is a list of categories, the full truth, or None."""
        self.truth_index: TruthIndex | None = None
        self._has_dropped_truth = False
        self._buffer: ImageBuffer | None = None
        self._dims: tuple[str, ...] = ()
        preset = None
        if is_truth(categories):
            (truth_options,) = distribute_read_options(
                [(categories, options.truth)], options.shared, must_apply=False
            )
            self.truth_index = TruthIndex(read_labels(categories, truth_options), options)
            preset = self.truth_index.maps.encoding.preset
        else:
            options = replace(options, shared=replace(options.shared, categories=categories))
        self.options = options.with_preset_protocol(preset, options.shared.encoding)
        self.reset()

    @defer_interrupts()
    def reset(self) -> None:
        if self._buffer:
            self._buffer.clear()
        self._template: OverlapTables | None = None
        """Tables with no images, whose metadata each further batch must match."""
        self._batches: list[OverlapTables] = []
        self._batch_of_id: dict[str, OverlapTables] = {}
        self._frame_counts: Counter[str] = Counter()
        self._epoch_starts: tuple[tuple[int, ...], ...] = ((),)
        """Checksums of the first truths without ids: after `reset`, and after the last result."""

    @property
    def image_count(self) -> int:
        return len(self._batch_of_id) + len(self._buffer or ())

    @property
    def categories(self) -> Categories | None:
        """The categories, if they are known before the first batch."""
        return (
            self.options.shared.categories
            if self.truth_index is None
            else self.truth_index.maps.categories
        )

    @property
    def inputs(self) -> InputPair:
        """The stored truth, if any, and the options for reading batches that are passed again."""
        truth = None if self.truth_index is None else self.truth_index.maps
        return InputPair(truth, None, self.options, dims=self._dims)

    @property
    def may_hold_credentials(self) -> bool:
        """Whether the stored truth is remote, and not known to be readable without credentials."""
        if self.truth_index is None or self.truth_index.maps.source.is_file_backed:
            return False
        return any("://" in location for location in self.truth_index.maps.get_locations())

    def update(
        self, truth: Any, pred: Any, segments: SourcePair, image_ids: Any, **frames: Any
    ) -> None:
        """`frames` has `sequence` and `frame`. If this raises, nothing was added."""
        if self._has_dropped_truth:
            raise InputError(
                "This Evaluator was pickled without its truth, which was in memory or needs "
                "credentials. result() still works; to score more images, create a new Evaluator "
                "and use pantk.concat."
            )
        if self.truth_index is not None and pred is None:
            truth, pred = None, truth
        if pred is None or (truth is None) == (self.truth_index is None):
            raise InputError(
                "update requires truth and pred, or only pred if the Evaluator was created from "
                "the truth."
            )
        if all(
            value is None or (isinstance(value, list | tuple) and not value)
            for value in (truth, pred, image_ids)
        ):
            return
        if any(value is not None for value in frames.values()):
            self._add_frames((truth, pred), segments, image_ids, **frames)
        elif self.truth_index is None:
            self._add_pair((truth, pred), segments, image_ids)
        else:
            self._add_batch(*self.truth_index.pair(pred, segments[1], image_ids))

    def _add_pair(self, sources: SourcePair, segments: SourcePair, image_ids: Any) -> None:
        ids = [] if image_ids is None else to_image_ids(image_ids).tolist()
        buffer, images = self._buffer, None
        if buffer is not None and buffer.is_full:
            self.flush_batches()
        if buffer is not None and len(ids) == (image_ids is not None):
            images = buffer.read(sources, segments, has_ids=bool(ids))
            is_new = not any(
                str(id_) in self._batch_of_id or str(id_) in buffer.entries for id_ in ids
            )
            if images and is_new and buffer.add(images, *ids):
                return
        self.flush_batches()
        sides, options = self._open_batch(sources, segments, image_ids)
        self._add_batch(sides[0], sides[1])
        if buffer is not None and images:
            buffer.accept(images)
        elif ImageBuffer.can_buffer(sides, sources):
            pairs = list(zip(sources, options, strict=True))
            self._buffer = ImageBuffer(
                sides, distribute_read_options(pairs, self.options.shared, must_apply=False)
            )

    def _open_batch(
        self, sources: SourcePair, segments: SourcePair, image_ids: Any, **frames: Any
    ) -> tuple[list[LabelMaps], list[ReadOptions]]:
        """Open both sides of a batch. Return their label maps and their per-side options."""
        truth_options = self.options.truth
        if truth_options.category_map is None and has_mask_labels(sources[0]):
            truth_options = ReadOptions(category_map=self.options.pred.category_map)
        arguments = zip(sources, (truth_options, self.options.pred), segments, strict=True)
        options = [get_batch_options(*side, image_ids, **frames) for side in arguments]
        inputs = open_inputs(
            *sources, replace(self.options, truth=options[0], pred=options[1]), is_batch=True
        )
        return [
            with_ids(*side, image_ids) for side in zip(sources, inputs.sides, strict=True)
        ], options

    def _add_frames(
        self, sources: SourcePair, segments: SourcePair, image_ids: Any, **frames: Any
    ) -> None:
        self.flush_batches()
        if self.truth_index is None:
            (truth, pred), _ = self._open_batch(sources, segments, image_ids, **frames)
        else:
            ids = (
                find_frame_ids(self.truth_index.maps, **frames) if image_ids is None else image_ids
            )
            truth, pred = self.truth_index.pair(sources[1], segments[1], ids)
        truth, pred = assign_sequences(truth, pred, before=self._frame_counts, **frames)
        self._add_batch(truth, pred, Counter(map(normalize_name, truth.coords.get(SEQUENCE, ()))))

    def flush_batches(self) -> list[OverlapTables]:
        """Measure the buffered images, and return the tables of every batch."""
        if self._buffer:
            self._add_batch(*self._buffer.to_label_maps())
        return self._batches

    def mark_result(self) -> None:
        """Raise if the truths since the previous result repeat the first ones, in their order."""
        self.flush_batches()
        first, latest = self._epoch_starts[0], self._epoch_starts[-1]
        pairs = list(zip(first, latest, strict=False))
        # A map of one value, such as an empty one, does not identify its image.
        if (
            len(self._epoch_starts) > 1
            and any(latest[: len(first)])
            and all(a == b for a, b in pairs)
        ):
            raise_for_errors([create_finding("repeated_epoch")])
        if first:
            self._epoch_starts = first, ()

    def pop_batches(self) -> list[OverlapTables]:
        """Remove and return the tables of every batch, for a caller that stores them itself."""
        batches = self.flush_batches()
        self._batches, self._batch_of_id = [], {}
        return batches

    def _add_batch(
        self, truth: LabelMaps, pred: LabelMaps, frame_counts: Counter[str] | None = None
    ) -> None:
        """Measure and validate a batch, then record it atomically and clear the buffer."""
        options = self.options.with_preset_protocol(truth.encoding.preset, pred.encoding.preset)
        tables = _measure_batch(InputPair(truth, pred, options))
        if self.truth_index is not None:
            tables.metadata["truth"] |= {
                "automatic_ids": False,
                "images": len(self.truth_index.maps),
            }
        may_differ = self.truth_index is None and not truth.has_automatic_ids
        tables = as_streamed(tables, truth.source if may_differ else None)
        template = tables.select_images(np.arange(0)) if self._template is None else self._template
        validate_joinable([template, tables], [options.rules.protocol_definition.strata])
        categories = join_categories([template.categories, tables.categories])
        ids = list(map(str, tables.image_ids.tolist()))
        earlier_batches = {id(batch): batch for id_ in ids if (batch := self._batch_of_id.get(id_))}
        if earlier_batches or len(set(ids)) < len(ids):
            drop_duplicate_images(join_tables([*earlier_batches.values(), tables]))
        *earlier_starts, checksums = self._epoch_starts
        if self.truth_index is None and truth.has_automatic_ids:
            image_indices = range(min(len(truth), EPOCH_START_IMAGES - len(checksums)))
            checksums += tuple(
                compute_truth_checksum(truth.source, n, min_runs=2) for n in image_indices
            )
        with defer_interrupts():
            self.options, self._dims = options, truth.dims
            self._epoch_starts = (*earlier_starts, checksums)
            self._template = replace(template, categories=categories)
            self._batches.append(tables)
            self._batch_of_id.update(dict.fromkeys(ids, tables))
            if frame_counts:
                self._frame_counts = self._frame_counts + frame_counts
            if self._buffer:
                self._buffer.clear()

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the tables, and the stored truth only if it is file-backed without credentials."""
        if self.truth_index is None:
            return vars(self.__copy__())
        maps = self.truth_index.maps
        if maps.source.is_file_backed:
            return vars(self) | {
                "truth_index": replace(self.truth_index, maps=replace(maps, user_variables=None))
            }
        return vars(self) | {"truth_index": None, "_has_dropped_truth": True}

    def __copy__(self) -> Self:
        """Share the truth and the tables with the copy, since neither is ever modified."""
        copy, batches = object.__new__(type(self)), list(self.flush_batches())
        vars(copy).update(
            vars(self), _batches=batches, _batch_of_id=dict(self._batch_of_id), _buffer=None
        )
        return copy


def _measure_batch(inputs: InputPair) -> OverlapTables:
    (truth, pred), execution = inputs.sides, Execution(progress=False)
    ids = truth.image_ids
    if len(find_duplicate_ids(ids)) and np.array_equal(ids, pred.image_ids):
        # A padded batch: its images pair by position, and repeats are compared afterwards.
        unique_ids = make_unique_ids(ids)
        truth, pred = replace(truth, image_ids=unique_ids), replace(pred, image_ids=unique_ids)
    inputs = align_inputs(replace(inputs, truth=truth, pred=pred), execution, is_batch=True)
    tables = measure_overlaps(inputs, execution)
    if inputs.options.pairing.pair_by is None and has_file_names(*inputs.sides):
        tables.image_columns.update(build_name_columns(*inputs.sides))
    return replace(tables, image_ids=ids)


def concat_evaluations(parts: Sequence[Evaluation | BatchStream]) -> tuple[Evaluation, InputPair]:
    batches, rules, inputs = [], set(), InputPair()
    for part in parts:
        if isinstance(part, BatchStream):
            part.mark_result()
            batches.append(part.flush_batches())
            inputs = part.inputs
            # Before its first batch, a stream may not know the protocol that a preset will select.
            if part.image_count or part.options.has_explicit_protocol:
                rules.add(part.options.rules)
        elif part.has_all_categories:
            batches.append([part.all_tables])
            rules.add(part.rules)
        else:
            raise InputError(
                "concat requires results with all their categories. Select categories after concat."
            )
    if len(rules) > 1:
        raise InputError(
            "results were scored by different rules: "
            f"{format_truncated_list(sorted(map(str, rules)))}."
        )
    tables = join_batches(batches, [part_rules.protocol_definition.strata for part_rules in rules])
    return build_evaluation(tables, rules.pop()), inputs
