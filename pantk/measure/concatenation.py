"""Joining the tables of several batches or processes, so that each image counts once."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pantk.core.categories import Categories, as_categories
from pantk.core.findings import SIDES, create_finding
from pantk.core.keys import find_duplicate_ids, find_images
from pantk.core.sequences import FRAME, SEQUENCE, unify_sequence_names
from pantk.core.source import PixelSource
from pantk.core.tables import ORIGIN, OverlapTables, join_tables
from pantk.engine.tiles import MAX_TILE_PIXELS
from pantk.errors import InputError, format_count, format_truncated_list

STREAMED = "streamed"
"""An image column: 1 for an image passed to an Evaluator, which a sampler may have repeated."""
CHECKSUM = "truth_checksum"
"""An image column that detects a changed truth even if its areas and overlaps are unchanged."""
_RESET_HINT = "Call reset() between epochs, or pass unique image_ids."


def join_batches(
    parts: Sequence[Sequence[OverlapTables]], required_coords: Iterable[str | None] = ()
) -> OverlapTables:
    """Concatenate and deduplicate the images. A part is one process's batches, or one result."""
    batches = [batch for part in parts for batch in part]
    if not batches:
        raise InputError("Nothing could be scored: there are no images yet.")
    validate_joinable(batches, required_coords)
    tables, categories = join_tables(batches), join_categories([b.categories for b in batches])
    tables = replace(tables, categories=categories, coords=unify_sequence_names(tables.coords))
    tables = drop_duplicate_images(tables, [sum(map(len, part)) for part in parts])
    if len(find_duplicate_ids(tables.image_ids)):  # equal positions in different evaluations
        tables = with_persistent_ids(tables)
    # A deferred error applies only if its batch has all of the images.
    applicable = {
        item
        for batch in batches
        for item in batch.findings
        if item.is_deferred and set(tables.image_ids.tolist()) <= set(batch.image_ids.tolist())
    }
    findings = [
        item
        for item in tables.findings
        if item.code != "partly_scored" and (item in applicable or not item.is_deferred)
    ]
    expected = max(batch.metadata["truth"].get("images", 0) for batch in batches)
    if len(tables) < expected:
        findings.append(create_finding("partly_scored", count=len(tables), total=expected))
    return replace(tables, findings=tuple(findings))


def validate_joinable(
    batches: Sequence[OverlapTables], required_coords: Iterable[str | None] = ()
) -> None:
    """Raise if joining would drop a measurement, or mix inputs that were read differently.

    `required_coords` are per-image coordinates that decide a score, besides sequence and frame.
    """
    for side, key in (("truth", "zero"), *product(SIDES, ("merge_rule", "connectivity"))):
        if len(values := {str(batch.metadata[side].get(key)) for batch in batches}) > 1:
            raise InputError(
                f"The joined results differ in the {side}'s {key!r}: "
                f"{format_truncated_list(sorted(values))}."
            )
    for name in (SEQUENCE, FRAME, *required_coords):
        if len({name in batch.coords for batch in batches}) > 1:
            raise InputError(
                f"Only some of the joined images have the coordinate {name!r}, on which scores "
                "depend. Give it to all of them or to none."
            )
    for name in dict.fromkeys(name for batch in batches for name in batch.measurements):
        if not all(name in batch.measurements for batch in batches):
            raise InputError(
                f"Only some of the joined images have the measurement {name!r}. Evaluate all "
                "with the same options, or add boxes and distances with result.measure()."
            )
        first = batches[0].measurements[name]
        for other in (batch.measurements[name] for batch in batches):
            if other.settings != first.settings or other.columns.keys() != first.columns.keys():
                variants = (m.settings or list(m.columns) for m in (first, other))
                raise InputError(
                    f"The measurement {name!r} differs between the joined images: "
                    f"{' and '.join(map(str, variants))}. Measure all with the same settings."
                )


def _get_persistent_ids(tables: OverlapTables) -> np.ndarray:
    if ORIGIN not in tables.image_columns:
        return tables.image_ids
    pairs = zip(tables.image_columns[ORIGIN].tolist(), tables.image_ids.tolist(), strict=True)
    return np.array([f"{origin:016x}-{id_}" if origin else id_ for origin, id_ in pairs], object)


def with_persistent_ids(tables: OverlapTables) -> OverlapTables:
    """Replace automatic ids with ids that are unique across batches and processes."""
    if ORIGIN not in tables.image_columns:
        return tables
    return replace(
        tables,
        image_ids=_get_persistent_ids(tables).astype(str).astype(object),
        metadata=tables.metadata | {"truth": tables.metadata["truth"] | {"automatic_ids": False}},
        image_columns={
            name: column for name, column in tables.image_columns.items() if name != ORIGIN
        },
    )


def as_streamed(tables: OverlapTables, truth: PixelSource | None) -> OverlapTables:
    """Flag an Evaluator's batch as streamed. Pass `truth` if later batches may repeat images."""
    columns = {STREAMED: np.ones(len(tables), np.int64)}
    if truth is not None:
        columns[CHECKSUM] = np.array(
            [compute_truth_checksum(truth, index) for index in range(len(tables))], np.int64
        )
    return with_persistent_ids(replace(tables, image_columns=tables.image_columns | columns))


def compute_truth_checksum(source: PixelSource, image_index: int, min_runs: int = 1) -> int:
    """Return the CRC of an image's runs plus 1, or 0 if it is too large or has under `min_runs`."""
    if source.shapes[image_index].prod() > MAX_TILE_PIXELS:
        return 0
    runs = source.read_runs(image_index).to_row_major()
    if len(runs.values) < min_runs:
        return 0
    return 1 + zlib.crc32(np.concatenate([runs.starts, runs.values], dtype=np.int64).tobytes())


def join_categories(category_lists: Sequence[Categories]) -> Categories:
    """Return the common category list, or the union of lists inferred from the data."""
    lists = list({id(categories): categories for categories in category_lists}.values())
    if all(categories == lists[0] for categories in lists):
        joined = lists[0].with_coords_of(lists[1:])
    elif all(categories == as_categories(categories.ids.tolist()) for categories in lists):
        joined = as_categories(np.unique(np.concatenate([c.ids for c in lists])).tolist())
    else:
        raise InputError("The joined results have different lists of categories.")
    if conflicts := {name for c in lists for name in c.coords} - joined.coords.keys():
        raise InputError(
            "The joined results disagree on the category coordinate "
            f"{format_truncated_list(map(repr, sorted(conflicts)))}. Give every truth the same "
            "values for it."
        )
    return joined


def drop_duplicate_images(
    tables: OverlapTables, part_sizes: Sequence[int] | None = None
) -> OverlapTables:
    """Keep the first occurrence of each image. `part_sizes` has the image count of each part.

    A duplicate must be identical, unless it may be a distributed sampler's padding. Padding has
    fewer duplicates than parts, each in a different part, whose GPU may predict it differently.
    """
    ids = _get_persistent_ids(tables)
    first_indices = find_images(ids, ids)
    duplicates = np.flatnonzero(first_indices != np.arange(len(tables)))
    if not len(duplicates):
        return tables
    part_sizes = part_sizes or [len(tables)]
    part_indices, is_streamed = (
        np.repeat(np.arange(len(part_sizes)), part_sizes),
        tables.get_image_column(STREAMED),
    )
    cross_part_count = int(
        (part_indices[duplicates] != part_indices[first_indices[duplicates]]).sum()
    )
    is_changed = np.zeros(len(tables), bool)
    for first, duplicate in zip(first_indices[duplicates], duplicates, strict=True):
        first_tables, duplicate_tables = (
            tables.select_images(np.array([image])) for image in (first, duplicate)
        )
        prefix = f"Duplicate image id {tables.image_ids[duplicate]} with"
        if all(
            _are_tables_equal(first_tables, duplicate_tables, table)
            for table in ("truth", "pred", "pairs")
        ):
            continue
        if not _has_equal_truth(first_tables, duplicate_tables):
            raise InputError(f"{prefix} different truth labels. {_RESET_HINT}")
        if part_indices[first] == part_indices[duplicate]:
            raise InputError(f"{prefix} a different prediction. {_RESET_HINT}")
        if not (is_streamed[first] and is_streamed[duplicate]):
            raise InputError(
                f"{prefix} a different prediction. Leave it out of one result with sel(image=...), "
                "or, if these are two models, use pantk.compare."
            )
        if cross_part_count >= len(part_sizes):
            raise InputError(
                f"{prefix} a different prediction. A sampler's padding repeats fewer images than "
                f"there are processes, but these {len(part_sizes)} processes have "
                f"{format_count(cross_part_count, 'repeat')}. Give each process a disjoint subset "
                "of the images, pass unique image_ids, and call reset() between epochs."
            )
        is_changed[duplicate] = True
    notes = [
        create_finding(code, None, images, count=len(images))
        for code, mask in (
            ("counted_once", ~is_changed[duplicates]),
            ("first_kept", is_changed[duplicates]),
        )
        if len(images := np.unique(tables.image_ids[duplicates[mask]]))
    ]
    deduplicated = tables.select_images(np.delete(np.arange(len(tables)), duplicates))
    return replace(deduplicated, findings=tuple(dict.fromkeys((*deduplicated.findings, *notes))))


def _are_tables_equal(first: OverlapTables, second: OverlapTables, table: str) -> bool:
    return all(
        np.array_equal(column, getattr(getattr(second, table), name))
        for name, column in vars(getattr(first, table)).items()
        if name != "score"
    )


def _has_equal_truth(first: OverlapTables, second: OverlapTables) -> bool:
    checksums = {int(tables.get_image_column(CHECKSUM)[0]) for tables in (first, second)} - {0}
    pixel_counts = {int(tables.pairs.pixels.sum()) for tables in (first, second)}
    return (
        len(checksums) <= 1 and len(pixel_counts) == 1 and _are_tables_equal(first, second, "truth")
    )
