"""Reading and writing any zarr store of labels, native or external."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
import zarr

from pantk.core.keys import compute_offsets, find_duplicate_ids, to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import PixelCoords, are_positions_equal
from pantk.core.tables import concat_coords, stack_columns
from pantk.engine.reduce import Execution
from pantk.errors import InputError, mask_credentials, wrap_read_errors
from pantk.formats.dataset.schema import parse_json_attribute
from pantk.formats.files.discovery import LabelFiles, find_stores
from pantk.formats.label_decoders import (
    apply_decoding_options,
    build_table_decoder,
    build_value_decoder,
)
from pantk.formats.options import ARRAY_OPTIONS, ReadOptions
from pantk.pairing.grids import crop_to_box
from pantk.pairing.images import find_ids_by_file_name
from pantk.transforms.concatenation import ChainedSource

from .external_store import open_node, read_external_store, validate_no_level
from .label_store import from_xarray, read_label_store
from .native_store import read_root_metadata
from .stores import Store
from .writer import write_zarr

OPTIONS = ARRAY_OPTIONS | {"level", "offset", "storage_options"}


def is_self_describing(source: Any, options: ReadOptions) -> bool:
    stores = find_stores(source)
    store = Store.from_location(stores.paths[0] if stores else source, options.storage_options)
    root = read_root_metadata(store)
    attributes = open_node(store).attrs if root is None else root["attributes"]
    if (encoding := parse_json_attribute(attributes.get("encoding"))) is None:
        return False
    kind = encoding.get("kind")
    return kind == "table" or (options.encoding, options.divisor) != (None, None)


def read(source: Any, options: ReadOptions) -> LabelMaps:
    stores = find_stores(source)
    return read_stores(stores, options, _read_store) if stores else _read_store(source, options)


def _read_store(source: Any, options: ReadOptions) -> LabelMaps:
    store = Store.from_location(source, options.storage_options)
    node = None if read_root_metadata(store) else open_node(store)
    if node is None:
        maps = _apply_options(store, read_label_store(store), options)
    elif isinstance(node, zarr.Group) and "encoding" in node.attrs:  # a Dataset that xarray saved
        with wrap_read_errors(store):
            stored = from_xarray(xr.open_zarr(store.to_zarr_store(), chunks={}))
        maps = _apply_options(store, replace(stored, paths=(store.url,)), options)
    else:
        maps = read_external_store(store, node, options)
    if options.like is None and options.offset is not None:
        raise InputError(
            f"offset={options.offset} positions the truth's box, so it requires like=truth."
        )
    if options.like is None or (options.offset is None and "align" in options.explicit_pairing):
        return maps
    return crop_to_box(maps, options.like, options.offset)


def _apply_options(store: Store, maps: LabelMaps, options: ReadOptions) -> LabelMaps:
    """Override or extend the encoding and categories in `store` with `options`."""
    validate_no_level(store, options.level)
    if options.encoding is not None or options.divisor is not None:
        decoder = build_value_decoder(options)
    elif maps.segments is not None:
        decoder = build_table_decoder(maps.segments, options, maps.categories, maps.encoding)
    elif options.category_map is None or options.pairs_categories:
        decoder = replace(
            maps.get_decoder(), encoding=apply_decoding_options(maps.encoding, options)
        )
    else:
        raise InputError(
            "category_map= requires encoding= for a store with no segment table.",
            options=["encoding", "category_map"],
        )
    categories = options.categories or decoder.categories
    user_variables = maps.user_variables
    if categories != maps.categories:
        user_variables = user_variables.drop_dims("category", errors="ignore")
    return replace(
        maps,
        encoding=replace(
            decoder.encoding,
            components=maps.encoding.components,
            connectivity=maps.encoding.connectivity,
        ),
        categories=categories,
        segments=decoder.segments,
        user_variables=user_variables,
    )


def write(
    maps: LabelMaps,
    target: Any,
    execution: Execution,
    *,
    format: str = "png",
    overwrite: bool = False,
    is_truth: bool = False,
    storage_options: Any = None,
) -> None:
    if format != "png":
        raise InputError(f"--format requires an output path that ends in .json, got {target}.")
    store = Store.from_location(target, storage_options)
    write_zarr(maps, store, execution, overwrite=overwrite, is_truth=is_truth)


def read_stores(
    stores: LabelFiles,
    options: ReadOptions,
    read_store: Callable[[Any, ReadOptions], LabelMaps],
) -> LabelMaps:
    (paths, names, pattern_coords), like = stores, options.like
    # A single store must not inherit the truth's image ids.
    like_without_ids = like and replace(like, has_automatic_ids=True)
    parts = [read_store(path, replace(options, like=like_without_ids)) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if field_name := _find_mismatch(parts[0], part):
            raise InputError(
                f"{paths[0]} and {path} differ in their {field_name}, so they cannot be combined. "
                "Score each, and join the results with pantk.concat."
            )
    store_ids = [
        f"{name}/{index}" if len(part) > 1 else name
        for name, part in zip(names, parts, strict=True)
        for index in range(len(part))
    ]
    image_ids = to_image_ids([id_ for part in parts for id_ in part.image_ids.tolist()])
    if any(part.has_automatic_ids or part.is_single for part in parts) or len(
        find_duplicate_ids(image_ids)
    ):
        match_truth_ids = like is not None and "pair_by" not in options.explicit_pairing
        image_ids = to_image_ids(
            find_ids_by_file_name(store_ids, like) if like and match_truth_ids else store_ids
        )
    file_names = np.array([os.path.basename(mask_credentials(path)) for path in paths], object)
    store_coords = {"file_name": file_names, **pattern_coords}.items()
    maps, image_counts = _concat_maps(parts, image_ids), list(map(len, parts))
    return replace(maps, coords=maps.coords | {k: v.repeat(image_counts) for k, v in store_coords})


def _find_mismatch(first: LabelMaps, other: LabelMaps) -> str | None:
    for name in ("dims", "encoding", "categories", "merge_rule"):
        if getattr(first, name) != getattr(other, name):
            return name
    first_coords, other_coords = first.pixel_coords, other.pixel_coords
    if first_coords is None or other_coords is None:
        return None if first_coords is other_coords else "coordinates"
    is_equal = all(
        map(are_positions_equal, first_coords.values, other_coords.values, strict=True)
    ) and not (first_coords.slices or other_coords.slices)
    return None if is_equal else "coordinates"


def _concat_maps(parts: Sequence[LabelMaps], image_ids: np.ndarray) -> LabelMaps:
    first, coords = parts[0], parts[0].pixel_coords
    if coords is not None:
        sizes = np.concatenate([part.pixel_coords.sizes for part in parts if part.pixel_coords])
        coords = PixelCoords(coords.values, sizes, coords.are_indices)
    tables = [part.segments for part in parts if part.segments is not None]
    grids = [np.full(len(part), None) if part.grids is None else part.grids for part in parts]
    return replace(
        first,
        source=ChainedSource.from_sources([part.source for part in parts]),
        image_ids=image_ids,
        segments=stack_columns(tables, compute_offsets(list(map(len, parts)))[:-1])
        if tables
        else None,
        coords=concat_coords([(part.coords, len(part)) for part in parts]),
        grids=None if all(part.grids is None for part in parts) else np.concatenate(grids),
        pixel_coords=coords,
        is_crop=any(part.is_crop for part in parts),
        paths=tuple(path for part in parts for path in part.paths),
        is_single=False,
        has_automatic_ids=False,
        has_ambiguous_order=False,
        user_variables=None,
    )
