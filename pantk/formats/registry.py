"""The formats that pantk reads and writes: detecting an input's, and passing it its options."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from pantk.core.categories import STUFF
from pantk.core.grid import Grid
from pantk.core.maps import LabelMaps
from pantk.errors import InputError, format_truncated_list

from .coco.document import get_coco_input
from .options import PACKING_OPTIONS, VALUE_OPTIONS, ReadOptions, inherit_encoding

_import_cached = cache(import_module)


@dataclass(frozen=True)
class Format:
    """A format's module is imported on first use, and has one of two interfaces.

    For array files, the module has `open_arrays(path, options)`, which returns `StoredArray`s, and
    `OPTIONS`, its format-specific options. `files` then handles directories, patterns, axes and
    tiles. Any other module has `OPTIONS`, `read(source, options)`, and optionally `write` and
    `is_self_describing`.
    """

    name: str
    module: str
    suffixes: tuple[str, ...] = ()
    matches: Callable[[Any], object] | None = None
    """Detects inputs that a suffix cannot identify. None for array file formats."""

    def load(self) -> Any:
        return _import_cached(f"{__package__}.{self.module}")


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_xarray(value: Any, class_name: str) -> bool:
    """Test for a "Dataset" or a "DataArray" without importing xarray."""
    return isinstance(value, getattr(sys.modules.get("xarray"), class_name, ()))


def _is_dataset(source: Any) -> bool:
    return isinstance(source, LabelMaps) or is_xarray(source, "Dataset")


def is_store(source: Any) -> bool:
    path = os.fspath(source).rstrip("/") if is_path(source) else ""
    metadata_paths = (
        f"{path}/{name}" for name in ("zarr.json", ".zarray", ".zgroup", "attributes.json")
    )
    return bool(path) and (
        "://" in path or path.endswith(".zarr") or any(map(os.path.exists, metadata_paths))
    )


def _is_store_input(source: Any) -> bool:
    """Whether `source` is a store, a list of them, or a directory of stores and no label files."""
    if isinstance(source, list | tuple):
        return bool(source) and is_store(source[0])
    if is_store(source) or not is_path(source):
        return is_store(source)
    has_store = False
    with suppress(OSError), os.scandir(os.path.expanduser(source)) as entries:
        for entry in entries:
            if detect_file_format(entry.name):
                return False
            has_store = has_store or (
                entry.name[0] != "." and entry.is_dir() and is_store(entry.path)
            )
    return has_store


def _is_file_input(source: Any) -> bool:
    return is_path(source[0] if isinstance(source, list | tuple) and source else source)


DATASET = Format("a Dataset", "dataset.reader", matches=_is_dataset)
COCO = Format(
    "COCO data", "coco.reader", (".json",), lambda source: get_coco_input(source) is not None
)
ZARR = Format("a zarr store", "zarr.reader", (".zarr",), _is_store_input)
FILES = Format("label files", "files.reader", matches=_is_file_input)
ARRAYS = Format("arrays", "arrays", matches=lambda source: True)
FORMATS = (
    DATASET,
    COCO,
    ZARR,
    FILES,
    Format("PNG", "png.file", (".png",)),
    Format("TIFF", "tiff", (".tif", ".tiff")),
    Format("NIfTI", "nifti", (".nii", ".nii.gz")),
    Format("NRRD", "nrrd", (".nrrd", ".nhdr")),
    Format("MetaImage", "metaimage", (".mha", ".mhd")),
    Format("MATLAB", "matlab", (".mat",)),
    Format("NumPy", "npy", (".npy",)),
    Format("LiDAR labels", "label", (".label",)),
    Format("HDF5 and NumPy archives", "keyed", (".h5", ".hdf5", ".hdf", ".npz")),
    ARRAYS,
)


def detect_format(source: Any) -> Format:
    return next(format for format in FORMATS if format.matches and format.matches(source))


def detect_file_format(path: str) -> Format | None:
    """Return the array file format for the suffix of `path`, or None."""
    name = path.lower()
    return next(
        (format for format in FORMATS if not format.matches and name.endswith(format.suffixes)),
        None,
    )


def describe_file_formats() -> str:
    return ", ".join(
        f"{format.name} ({', '.join(format.suffixes)})" for format in FORMATS if format.suffixes
    )


def get_supported_options(format: Format) -> frozenset[str]:
    """Return the names of the options that `format` supports."""
    return frozenset({"like", "categories", *GEOMETRY_OPTIONS, *format.load().OPTIONS})


def read_labels(
    source: Any, options: ReadOptions | None = None, format: Format | None = None
) -> LabelMaps:
    """Read `source` with `format`, detected by default. An unsupported option is an error."""
    options = options or ReadOptions()
    if isinstance(source, Iterator):  # such as Path.glob's
        source = list(source)
    if format is None:
        is_coco_file = options.folder is not None and is_path(source) and os.path.isfile(source)
        format = COCO if is_coco_file else detect_format(source)
    if unused := sorted(options.get_explicit_options().keys() - get_supported_options(format)):
        raise InputError(
            f"The option {format_truncated_list(unused)} does not apply to {format.name}."
        )
    module = format.load()
    if "encoding" in module.OPTIONS and (inherited := inherit_encoding(options)) is not options:
        is_self_describing = getattr(module, "is_self_describing", lambda *_: False)
        options = options if is_self_describing(source, inherited) else inherited
    maps = module.read(source, options)
    _validate_options_have_effect(maps, options)
    # A Dataset already inherited from its own `like` when it was first read.
    return with_geometry(maps, options, inherit=format is not DATASET)


def _validate_options_have_effect(maps: LabelMaps, options: ReadOptions) -> None:
    categories, kind = maps.categories, maps.encoding.kind
    has_stuff = categories is None or (categories.isthing == STUFF).any()
    has_crowds = kind == "table" or maps.encoding.crowd_instance is not None or maps.encoding.preset
    causes = {
        "fuse_stuff": options.fuse_stuff and not has_stuff and "no category has isthing=0",
        "crowds": options.crowds
        and not has_crowds
        and "nothing marks crowds. Pass crowd_instance=",
    }
    for name, cause in causes.items():
        if cause and name not in options.shared_names:
            raise InputError(f"{name}=True has no effect, since {cause}.")


def write_labels(maps: LabelMaps, target: Any, **settings: Any) -> None:
    """Write `maps` in the format detected from `target`."""
    module = detect_format(target).load()
    if not hasattr(module, "write"):
        raise InputError(f"The output path must end in .json or .zarr, got {target}.")
    module.write(maps, target, **settings)


GEOMETRY_OPTIONS = frozenset({"components", "connectivity", "spacing"})


def with_geometry(maps: LabelMaps, options: ReadOptions, *, inherit: bool) -> LabelMaps:
    """Apply `GEOMETRY_OPTIONS`. With `inherit`, unset component options default to `like`'s."""
    components, connectivity = options.components, options.connectivity
    if connectivity is not None and not 1 <= connectivity <= len(maps.dims):
        raise InputError(
            f"connectivity must be from 1 (faces touch) to {len(maps.dims)} (corners touch) for "
            f"the axes {maps.dims}, got {connectivity}."
        )
    for side in (maps, options.like) if inherit and options.like else (maps,):
        components = side.encoding.components if components is None else components
        if components:
            connectivity = connectivity or side.encoding.connectivity
    if connectivity and not components:
        raise InputError(
            f"connectivity={connectivity} requires components=True.",
            options=["components", "connectivity"],
        )
    if components is not None:
        encoding = replace(maps.encoding, components=components, connectivity=connectivity)
        maps = replace(maps, encoding=encoding)
    return maps if options.spacing is None else _apply_spacing(maps, options.spacing)


def _apply_spacing(maps: LabelMaps, spacing: Any) -> LabelMaps:
    order = maps.stored_dims or maps.dims
    error = InputError(
        f"spacing must have a positive number for each of the axes {order}, in that order or as "
        f"a dict, or one such row for each image, got {spacing!r}."
    )
    try:
        is_mapping = isinstance(spacing, Mapping) and spacing.keys() == set(order)
        steps = np.asarray([spacing[dim] for dim in order] if is_mapping else spacing, float)
    except TypeError, ValueError:
        raise error from None
    has_valid_shape = steps.shape in ((), (len(order),), (len(maps), len(order)))
    if not (has_valid_shape and np.isfinite(steps).all() and (steps > 0).all()):
        raise error
    grids = np.empty(len(maps), object)
    for image_index, sizes in enumerate(np.broadcast_to(steps, (len(maps), len(order))).tolist()):
        grid = None if maps.grids is None else maps.grids[image_index]
        if grid is None or set(grid.names) != set(order):
            grid = Grid.from_names(maps.dims, maps.dims)
        if grid.spacing and not is_mapping:
            _validate_spacing_order(
                sizes, [grid.spacing[grid.names.index(d)] for d in order], order
            )
        explicit_spacing = tuple(sizes[order.index(name)] for name in grid.names)
        grids[image_index] = replace(grid, explicit_spacing=explicit_spacing)
    return replace(maps, grids=grids)


def _validate_spacing_order(
    sizes: list[float], header_sizes: list[float], dims: tuple[str, ...]
) -> None:
    is_close = partial(np.allclose, rtol=1e-2, atol=0)
    if is_close(sorted(sizes), sorted(header_sizes)) and not is_close(sizes, header_sizes):
        header_text = ", ".join(f"{d}={size:g}" for d, size in zip(dims, header_sizes, strict=True))
        option = ", ".join(f'"{d}": {size:g}' for d, size in zip(dims, sizes, strict=True))
        raise InputError(
            f"spacing={tuple(sizes)} is the file's own spacing ({header_text}) in another order. "
            "Omit it to use the file's. If the file is wrong, name the axes: "
            f"spacing={{{option}}}.",
            options=["spacing"],
        )


NO_OPTIONS = ReadOptions()


def distribute_read_options(
    sides: list[tuple[Any, ReadOptions]], shared: ReadOptions, *, must_apply: bool
) -> list[ReadOptions]:
    """Return each side's options. `VALUE_OPTIONS` go to the sides that are not self-describing."""
    shared_values = shared.get_explicit_options()
    formats = [detect_format(side) for side, _ in sides]
    supported_names = [get_supported_options(format) for format in formats]
    needs_value_options = [
        not (shared_values.keys() & VALUE_OPTIONS)
        or not _is_self_describing(format.load(), side, side_options, shared)
        for format, (side, side_options) in zip(formats, sides, strict=True)
    ]
    options: list[dict[str, Any]] = [{} for _ in sides]
    for name, value in shared_values.items():
        target_sides = [side for side in range(len(sides)) if name in supported_names[side]]
        if name in VALUE_OPTIONS and (
            any(needs_value_options) or shared_values.keys() & PACKING_OPTIONS
        ):
            target_sides = [side for side in target_sides if needs_value_options[side]]
        if must_apply and not target_sides:
            target_sides = list(range(len(sides)))
        for side in target_sides:
            options[side][name] = value
    return [
        ReadOptions(
            **(distributed | side_options.get_explicit_options()),
            reference=shared.reference,
            explicit_pairing=shared.explicit_pairing,
            shared_names=frozenset(distributed.keys() - side_options.get_explicit_options().keys()),
            category_preset=(
                shared if side_options.categories is None else side_options
            ).category_preset,
        )
        for distributed, (_, side_options) in zip(options, sides, strict=True)
    ]


def _is_self_describing(
    module: Any, side: Any, side_options: ReadOptions, shared: ReadOptions
) -> bool:
    predicate = getattr(module, "is_self_describing", None)
    return bool(
        predicate and predicate(side, replace(shared, **side_options.get_explicit_options()))
    )
