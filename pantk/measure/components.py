"""Exact connected-component labeling of one side's segments, tile by tile.

Each tile labels its components locally. Only the spans on its faces enter the reduction, where they
link the components of adjacent tiles. A span is dropped once all adjacent tiles are combined.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pantk.core.categories import STUFF
from pantk.core.findings import Side, raise_for_errors
from pantk.core.keys import (
    combine_by,
    compute_offsets,
    factorize_pairs,
    find_pairs,
    take_with_default,
)
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.segments import ComponentTable, SegmentTable
from pantk.core.source import TileReader, get_window_shape
from pantk.core.spans import Spans
from pantk.engine.reduce import Execution, reduce_batches
from pantk.engine.tiles import Batch
from pantk.errors import InputError
from pantk.kernels.components import label_sets, merge_linked_nodes
from pantk.transforms.components import (
    ComponentNumbering,
    ComponentSource,
    TileComponents,
    label_spans,
)
from pantk.validation.labels import report_unreadable_images

LABEL, COMPONENT, FIRST_TILE, LAST_TILE = range(4)
"""Value columns of a face span. FIRST_TILE and LAST_TILE bound the tiles that it may touch."""
TILE_BITS = 32
"""A provisional component id is `tile_id << TILE_BITS` plus the index within the tile."""


@dataclass(frozen=True)
class ConnectedComponents:
    """The connected components of all images, sorted by image and then by first pixel."""

    image: np.ndarray
    label: np.ndarray
    """The id of the segment that contains each component."""
    tile_components: np.ndarray
    """The global component index of each tile-local component."""
    tile_offsets: np.ndarray
    errors: dict[int, InputError]


@dataclass(frozen=True)
class _TileRangeResult:
    """The partial result for a range of consecutive tiles."""

    tiles: range
    components: list[np.ndarray]
    """For each tile, one (label, first pixel) row per component."""
    links: list[np.ndarray]
    faces: dict[int, Spans]
    """Pending face spans by image index."""
    errors: dict[int, InputError]


def find_components(
    maps: LabelMaps, connectivity: int, batches: Sequence[Batch], execution: Execution
) -> ConnectedComponents:
    shapes, image_tile_shapes = maps.source.shapes, get_tile_shapes(batches)
    batch_offsets = compute_offsets([len(batch.images) for batch in batches]).tolist()
    jobs = [
        partial(
            _label_batch,
            batch,
            first_tile,
            maps.get_decoder(batch.images),
            shapes[batch.images].tolist(),
            [image_tile_shapes[image] for image in batch.images.tolist()],
            connectivity,
        )
        for batch, first_tile in zip(batches, batch_offsets, strict=False)
    ]
    combine = partial(_combine_tile_ranges, connectivity)
    result = reduce_batches(
        [maps.source], batches, jobs, combine, execution, "Labelling", bulky=True
    )

    offsets = compute_offsets([len(components) for components in result.components])
    label, pixel = np.concatenate(result.components).T
    result.components.clear()  # with thin tiles, these far outnumber the global components
    group = np.arange(len(label))
    while result.links:
        link_ends = result.links.pop()
        merge_linked_nodes(
            group, *(offsets[link_ends >> TILE_BITS] + (link_ends & (1 << TILE_BITS) - 1))
        )
    group, first_indices = label_sets(group)
    images = np.concatenate([batch.images for batch in batches])
    image = images[offsets.searchsorted(first_indices, side="right") - 1]
    order = np.lexsort((combine_by(group, first_indices, pixel, np.minimum), image))
    return ConnectedComponents(
        image[order], label[first_indices[order]], np.argsort(order)[group], offsets, result.errors
    )


def get_tile_shapes(batches: Sequence[Batch]) -> dict[int, tuple[int, ...] | None]:
    """Return the shape of each image's first tile, or None if the image is not tiled."""
    shapes: dict[int, tuple[int, ...] | None] = {}
    for batch in batches:
        for image, window in zip(batch.images.tolist(), batch.windows, strict=True):
            shapes.setdefault(image, None if window is None else get_window_shape(window))
    return shapes


def _label_batch(
    batch: Batch,
    first_tile: int,
    decoder: LabelDecoder,
    shapes: Sequence[Sequence[int]],
    batch_tile_shapes: Sequence[tuple[int, ...] | None],
    connectivity: int,
    reader: TileReader,
) -> _TileRangeResult:
    def label_tile(tile: int) -> _TileRangeResult:
        image, window, tile_id = int(batch.images[tile]), batch.windows[tile], first_tile + tile
        tile_range, faces = range(tile_id, tile_id + 1), {}
        try:
            runs = reader.read_runs(tile)
            components = TileComponents.from_runs(
                runs, decoder.decode_ids(tile, runs.values), connectivity
            )
        except InputError as error:
            return _TileRangeResult(
                tile_range, [np.empty((0, 2), np.int64)], [], {}, {image: error}
            )
        first_spans = components.spans.take(components.first_spans)
        pixels = np.arange(len(components.first_spans))
        if window is not None:
            pixels = first_spans.get_global_starts(
                [axis_slice.start for axis_slice in window], shapes[tile]
            )
            faces[image] = _select_face_spans(
                components, tile_id, window, shapes[tile], batch_tile_shapes[tile] or ()
            )
        return _TileRangeResult(
            tile_range, [np.column_stack([first_spans.values, pixels])], [], faces, {}
        )

    def label_tile_range(start: int, stop: int) -> _TileRangeResult:
        """Recurse on halves to limit memory: every span of a single-slice tile is on a face."""
        if stop - start == 1:
            return label_tile(start)
        middle = (start + stop) // 2
        return _combine_tile_ranges(
            connectivity, label_tile_range(start, middle), label_tile_range(middle, stop)
        )

    return label_tile_range(0, len(batch.images))


def _select_face_spans(
    components: TileComponents,
    tile_id: int,
    window: tuple[slice, ...],
    shape: Sequence[int],
    tile_shape: Sequence[int],
) -> Spans:
    """Return the spans that touch another tile. Tile ids are in row-major order."""
    tile_counts = [-(-length // size) for length, size in zip(shape, tile_shape, strict=True)]
    strides = np.cumprod([1, *tile_counts[:0:-1]])[::-1].tolist()
    steps = [
        (-stride * (axis_slice.start > 0), stride * (axis_slice.stop < length))
        for stride, axis_slice, length in zip(strides, window, shape, strict=True)
    ]
    face_steps = components.spans.as_stored(steps).ravel().tolist()
    span_indices = np.flatnonzero(
        components.faces & sum(1 << bit for bit, step in enumerate(face_steps) if step)
    )
    spans, faces = components.spans.take(span_indices), components.faces[span_indices]
    values = np.full((len(span_indices), 4), tile_id)
    values[:, LABEL] = spans.values
    values[:, COMPONENT] = (tile_id << TILE_BITS) + components.component_of_span[span_indices]
    for bit, step in enumerate(face_steps):
        values[:, LAST_TILE if step > 0 else FIRST_TILE] += step * (faces >> bit & 1)
    return replace(spans, values=values).translate(
        [axis_slice.start for axis_slice in window], shape
    )


def _combine_tile_ranges(connectivity: int, *parts: _TileRangeResult) -> _TileRangeResult:
    tiles = range(parts[0].tiles.start, parts[-1].tiles.stop)
    links, faces = [link for part in parts for link in part.links], {}
    by_image: dict[int, list[Spans]] = defaultdict(list)
    for part in parts:
        for image, spans in part.faces.items():
            by_image[image].append(spans)
    for image, face_spans in by_image.items():
        spans = Spans.concat(face_spans)
        if len(face_spans) > 1:
            spans = spans.take(np.argsort(spans.starts, kind="stable"))
            links.append(_find_links(spans, connectivity))
        neighbor_range = spans.values[:, FIRST_TILE], spans.values[:, LAST_TILE]
        if (
            is_pending := (neighbor_range[0] < tiles.start) | (neighbor_range[1] >= tiles.stop)
        ).any():
            faces[image] = spans.take(is_pending)
    components = [tile_components for part in parts for tile_components in part.components]
    errors = {image: error for part in parts for image, error in part.errors.items()}
    return _TileRangeResult(tiles, components, links, faces, errors)


def _find_links(spans: Spans, connectivity: int) -> np.ndarray:
    """Return a (2, n) array of the component pairs that are connected."""
    labeled_spans = replace(spans, values=spans.values[:, LABEL].copy())
    group, first_indices = label_spans(labeled_spans, spans.get_face_flags(), connectivity)
    component = spans.values[:, COMPONENT]
    link_ends = np.stack([component, component[first_indices][group]])
    link_ends = link_ends[:, link_ends[0] != link_ends[1]]
    return np.ascontiguousarray(link_ends[:, factorize_pairs(*link_ends)[1]])


def find_readable_components(
    maps: LabelMaps, batches: Sequence[Batch], execution: Execution, side: Side | None
) -> ConnectedComponents:
    components = find_components(maps, maps.connectivity, batches, execution)
    raise_for_errors(
        report_unreadable_images(
            maps.image_ids, {image: (side, error) for image, error in components.errors.items()}
        )
    )
    return components


def split_components(
    maps: LabelMaps, batches: Sequence[Batch], execution: Execution, side: Side | None
) -> LabelMaps:
    components = find_readable_components(maps, batches, execution, side)
    segments = (
        maps.get_decoder()
        .build_segment_table(components.image, components.label)
        .drop_duplicates()[0]
    )
    parent = find_pairs(segments.image, segments.id, components.image, components.label)
    is_thing = ~segments.iscrowd
    if maps.categories is not None:
        is_thing &= maps.categories.get_kinds(segments.category) != STUFF
    segment_codes, first_indices = factorize_pairs(components.image, components.label)
    # All components of an unsplit segment are represented by its first component.
    representative = np.where(
        take_with_default(is_thing, parent, False),
        np.arange(len(parent)),
        first_indices[segment_codes],
    )
    is_representative = representative == np.arange(len(representative))
    if maps.segments is None:
        ids = _rank_within_images(components.image, is_representative)
        component_table = _build_component_table(
            segments.take(parent[is_representative]), ids[is_representative]
        )
    else:
        is_added = is_representative & (representative != first_indices[segment_codes])
        ids = components.label.copy()
        ids[is_added] = _allocate_unused_ids(
            maps, components.label, _rank_within_images(components.image, is_added)[is_added]
        )
        component_table = _build_component_table(segments.take(parent[is_added]), ids[is_added])
        maps = replace(maps, segments=_append_components(maps.segments, component_table))

    values, numberings = ids[representative][components.tile_components], []
    image_tile_offsets = compute_offsets(
        np.bincount(np.concatenate([batch.images for batch in batches]))
    ).tolist()
    for image_index, tile_shape in get_tile_shapes(batches).items():
        offsets = components.tile_offsets[
            image_tile_offsets[image_index] : image_tile_offsets[image_index + 1] + 1
        ]
        image_values = values[offsets[0] : offsets[-1]]
        decoder = maps.get_decoder(np.array([image_index]))
        numberings.append(
            ComponentNumbering(decoder, tile_shape, offsets - offsets[0], image_values)
        )
    source = ComponentSource(maps.source, numberings, maps.connectivity)
    originals = source if maps.originals is maps.source else maps.originals
    return replace(maps, source=source, originals=originals, components=component_table)


def _rank_within_images(image: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """Number the rows where `is_counted` is true from 1 within each image."""
    cumulative_counts = compute_offsets(is_counted)
    return cumulative_counts[1:] - cumulative_counts[np.searchsorted(image, image)]


def _build_component_table(parents: SegmentTable, ids: np.ndarray) -> ComponentTable:
    unknown_areas = np.full(len(ids), -1)
    return ComponentTable(
        **vars(replace(parents, id=ids, stated_area=unknown_areas)), label=parents.id
    )


def _allocate_unused_ids(maps: LabelMaps, present_ids: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the n-th smallest unused positive id for each n in `ranks`."""
    assert maps.segments is not None
    reserved_ids = np.array([*(maps.encoding.void or ()), *maps.encoding.background], np.int64)
    used_ids = np.unique(np.concatenate([maps.segments.id, present_ids, reserved_ids]))
    return np.setdiff1d(np.arange(1, len(used_ids) + ranks.max(initial=0) + 1), used_ids)[ranks - 1]


def _append_components(segments: SegmentTable, added: ComponentTable) -> SegmentTable:
    """Append `added` to each image's segments. A split segment keeps its first component."""
    was_split = find_pairs(added.image, added.label, segments.image, segments.id) >= 0
    segments = replace(segments, stated_area=np.where(was_split, -1, segments.stated_area))
    combined = SegmentTable(
        **{name: np.append(column, getattr(added, name)) for name, column in vars(segments).items()}
    )
    return combined.take(np.argsort(combined.image, kind="stable"))
