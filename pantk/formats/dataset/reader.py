"""Dataset inputs: returned by a pantk reader, or opened by xarray from a pantk store."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.core.maps import LabelMaps
from pantk.engine.graphs import use_reachable_scheduler
from pantk.errors import InputError
from pantk.formats.label_decoders import apply_decoding_options
from pantk.formats.options import ReadOptions
from pantk.formats.png.file import PngSource

OPTIONS = ("fuse_stuff", "crowds", "category_map")


def is_self_describing(dataset: Any, options: ReadOptions) -> bool:
    return True


def read(dataset: Any, options: ReadOptions) -> LabelMaps:
    maps = dataset if isinstance(dataset, LabelMaps) else _unpack(dataset)
    if maps.categories is None and options.categories is not None:
        maps = replace(maps, categories=options.categories)
    if options.category_map is not None and not options.pairs_categories:
        raise InputError(
            "The option category_map does not apply to a Dataset. Pass it to the reader."
        )
    if options.crowds is False and maps.segments is not None:
        no_crowds = np.zeros(len(maps.segments), bool)
        maps = replace(maps, segments=replace(maps.segments, iscrowd=no_crowds))
    if options.get_explicit_options().keys() & OPTIONS:
        maps = replace(maps, encoding=apply_decoding_options(maps.encoding, options))
    return maps


def _unpack(dataset: Any) -> LabelMaps:
    from pantk.formats.zarr.upgrade import upgrade_dataset

    from .unpack import unpack_dataset

    with use_reachable_scheduler():
        maps = unpack_dataset(upgrade_dataset(dataset))
    if source_path := dataset.encoding.get("source"):
        maps = replace(maps, paths=(*maps.paths, source_path))
    if maps.png_directory is None or "file_name" not in maps.coords:
        return maps
    if isinstance(maps.source, PngSource) and maps.pixel_coords is None:
        return replace(maps, originals=maps.source)
    paths = [os.path.join(maps.png_directory, str(name)) for name in maps.coords["file_name"]]
    shapes = np.zeros((len(maps), 2), np.int64)
    return replace(maps, originals=PngSource(np.array(paths, object), shapes, any_alpha=True))


def attach_user_variables(maps: LabelMaps, dataset: Any) -> LabelMaps:
    """Attach the user-defined variables of `dataset`, which only zarr stores preserve."""
    from pantk.formats.zarr.upgrade import upgrade_dataset

    from .user_variables import extract_user_variables

    return replace(maps, user_variables=extract_user_variables(upgrade_dataset(dataset), maps))
