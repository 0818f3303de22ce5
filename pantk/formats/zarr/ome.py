"""OME-Zarr 0.4 to 0.6: locating the label array and reading its grid."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pantk.core.grid import CHANNEL, SPACE, TIME, Grid
from pantk.errors import InputError, format_truncated_list


def _get_ome_metadata(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _find_label_group(group: Any, url: str, level: int | str | None) -> Any:
    metadata = _get_ome_metadata(group)
    if "image-label" in metadata or url.replace("\\", "/").split("/")[-2:-1] == ["labels"]:
        return group
    for key, kind in (("plate", "plate"), ("well", "well"), ("bioformats2raw.layout", "series")):
        if key in metadata:
            raise InputError(
                f"{url} is an OME-Zarr {kind} of several images. Pass the path of one image "
                "within it."
            )
    if "multiscales" in metadata and level is not None and "labels" not in group:
        return group
    if "labels" not in metadata:
        group, url = group.get("labels"), f"{url}/labels"
    names = [] if group is None else _get_ome_metadata(group).get("labels", [])
    if not names:
        raise InputError(
            f"{url.removesuffix('/labels')} has neither pantk's marker nor OME-Zarr labels. "
            + (
                "If this image itself contains the labels, pass level=0."
                if "multiscales" in metadata
                else "To read one of its arrays, pass that array's path."
            ),
            options=["level"],
        )
    if len(names) > 1:
        urls = (f"{url}/{name}" for name in names)
        raise InputError(
            f"There are several label images; open one: {format_truncated_list(urls)}."
        )
    return group[names[0]]


def _iter_transforms(transforms: Iterable[Any] | None) -> Iterator[dict[str, Any]]:
    for transform in transforms or ():
        if transform.get("type") == "sequence":
            yield from _iter_transforms(transform["transformations"])
        elif transform.get("type") != "identity":
            yield transform


def _read_coordinate_system(pyramid: Any, level_entry: Any) -> tuple[list[Any], list[Any]]:
    """Return the axes, and the transformations from a level's indices to them."""
    transforms = level_entry.get("coordinateTransformations") or []
    if "coordinateSystems" not in pyramid:
        return pyramid.get("axes", []), [
            *transforms,
            *(pyramid.get("coordinateTransformations") or ()),
        ]

    def get_name(reference: Any) -> str | None:
        is_local = isinstance(reference, dict) and not reference.get("path")
        return reference.get("name") if is_local else reference

    # From 0.6, a level maps to a named system, which the pyramid may map to one further system.
    systems = {system["name"]: system["axes"] for system in pyramid["coordinateSystems"]}
    name = get_name(transforms[0].get("output")) if transforms else None
    name = name if isinstance(name, str) and name in systems else next(iter(systems))
    further = [
        transform
        for transform in pyramid.get("coordinateTransformations") or ()
        if get_name(transform.get("input")) == name
        and get_name(transform.get("output")) in list(systems)
    ]
    if len(further) != 1:
        return systems[name], transforms
    return systems[get_name(further[0]["output"])], [*transforms, *further]


def open_ome(group: Any, url: str, level: int | str | None) -> tuple[Any, Grid]:
    """Return the array of pyramid level `level`, and its grid."""
    group = _find_label_group(group, url, level)
    pyramid = _get_ome_metadata(group)["multiscales"][0]
    levels = dict(enumerate(pyramid["datasets"]))
    level_entry = (levels | {str(entry["path"]): entry for entry in levels.values()}).get(
        level or 0
    )
    if level_entry is None:
        raise InputError(f"{url} has the levels 0 to {len(levels) - 1}, and no level {level!r}.")
    axes, transforms = _read_coordinate_system(pyramid, level_entry)
    if not axes or not all(isinstance(axis, dict) for axis in axes):
        raise InputError(
            f"{url} has an OME-Zarr version other than 0.4 to 0.6, which pantk reads. Pass the "
            "path of one of its arrays, with dims=.",
            options=["dims"],
        )
    spacing, origin = np.ones(len(axes)), np.zeros(len(axes))
    for transform in _iter_transforms(transforms):
        if (kind := transform.get("type")) not in ("scale", "translation") or kind not in transform:
            raise InputError(
                f"{url} has a coordinate transformation that pantk cannot apply: {transform}. "
                "To compare pixels by position, pass the path of one of its arrays."
            )
        scale = np.array(transform.get("scale", 1))
        spacing, origin = spacing * scale, origin * scale + transform.get("translation", 0)
    names = tuple(axis["name"] for axis in axes)
    roles = tuple(
        {"space": SPACE, "time": TIME, None: role}.get(axis.get("type"), CHANNEL)
        for axis, role in zip(axes, Grid.from_names(names).roles, strict=True)
    )
    units = tuple(axis.get("unit") for axis in axes)
    grid = Grid(names, roles, tuple(spacing.tolist()), units, tuple(origin.tolist()))
    return group[str(level_entry["path"])], grid
