"""The grid of a stored array: the roles of its axes, and where its pixels lie in the world.

A reader only fills it in. `formats.axis_inference` applies `dims=`, `pairing.grids` aligns two
grids, and `measure.spacing` gives physical sizes.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from pantk.errors import InputError

from .keys import convert_lists_to_tuples
from .pixel_coords import PixelCoords
from .stored_keys import from_stored, to_stored
from .units import METRES

SPACE, TIME, CHANNEL = "space", "time", "channel"
"""Each index along a TIME axis is a separate image, whether or not the axis represents time."""

TIME_NAMES = ("t", "time", "frame")
_ROLES = dict.fromkeys(("image", "sequence", *TIME_NAMES), TIME)
_ROLES |= dict.fromkeys(("channel", "c", "band"), CHANNEL)
_CANONICAL_NAMES = ("z", "y", "x")
NIFTI_DIMS = ("i", "j", "k")
"""The axes of a medical volume, in file order. Programs disagree on whether i is z or x."""
ITK_ORDER_HINT = " nibabel's arrays have i first. SimpleITK's arrays, and ITK's PNGs, have it last."
POINT = "point"
ANGLE = "degree"
LPS_TO_RAS = (-1, -1, 1)
"""The signs that convert ITK's coordinate system to NIfTI's, in which medical grids are stored."""
_STORED_KEYS = {
    "names": "names",
    "roles": "roles",
    "spacing": "spacing",
    "units": "units",
    "origin": "origin",
    "directions": "directions",
    "given_spacing": "explicit_spacing",
    "crs": "crs",
    "bounding_box": "is_bounding_box",
}
_PER_AXIS_FIELDS = ("names", "roles", "spacing", "units", "directions", "explicit_spacing")


def get_default_dims(ndim: int) -> tuple[str, ...]:
    return (
        _CANONICAL_NAMES[3 - ndim :] if ndim <= 3 else tuple(f"dim_{axis}" for axis in range(ndim))
    )


def is_spatial_dim(name: str) -> bool:
    return name not in _ROLES


def format_dims_option(names: Iterable[str]) -> str:
    """Format the `dims=` option as Python source, for messages."""
    return f"dims={tuple(names)}".replace("'", '"')


def sort_spatial_dims(names: Iterable[str]) -> tuple[str, ...]:
    """Sort `names` into z, y, x order if all are among those. Otherwise keep their order."""
    names = tuple(names)
    return (
        tuple(sorted(names, key=_CANONICAL_NAMES.index))
        if {*names} <= {*_CANONICAL_NAMES}
        else names
    )


@lru_cache(256)
def _find_axes(names: tuple[str, ...], roles: tuple[str, ...], role: str) -> tuple[int, ...]:
    indices = tuple(axis for axis, axis_role in enumerate(roles) if axis_role == role)
    if role != SPACE:
        return indices
    return tuple(map(names.index, sort_spatial_dims(names[axis] for axis in indices)))


@dataclass(frozen=True)
class Grid:
    """The pixel at `index` lies at origin + Σ index × spacing × direction.

    A tuple has one entry per axis, and is None if the file does not specify it.
    """

    names: tuple[str, ...]
    roles: tuple[str, ...]
    spacing: tuple[float, ...] | None = None
    units: tuple[str | None, ...] | None = None
    origin: tuple[float, ...] | None = None
    """The position of the first pixel's center: along the axes, or with `directions` in 3-D."""
    directions: tuple[tuple[float, ...], ...] | None = None
    """A unit vector for each axis, if the axes may differ from the world axes."""
    explicit_spacing: tuple[float, ...] | None = None
    """From `spacing=`. It determines sizes; the file's `spacing` still aligns truth and pred."""
    crs: str | None = None
    """The coordinate reference system of a georeferenced raster."""
    is_bounding_box: bool = False
    """Whether the array is cropped to its segments, so that all outside it is background. Without
    an `origin`, it has no segments."""

    @classmethod
    def from_names(cls, names: Iterable[str], spatial_names: Collection[str] = ()) -> Grid:
        """Infer the roles from `names`, except for `spatial_names`, which are always spatial."""
        names = tuple(names)
        roles = (SPACE if name in spatial_names else _ROLES.get(name, SPACE) for name in names)
        return cls(names, tuple(roles))

    @classmethod
    def from_roles(cls, roles: Sequence[str], location: str) -> Grid:
        """Name the axes of an ITK-style file, whose fastest spatial axis is the first."""
        if not 1 <= (ndim := roles.count(SPACE)) <= 3:
            raise InputError(f"{location} has {ndim} spatial axes, and pantk reads 1 to 3.")
        spatial_names = iter(NIFTI_DIMS if ndim == 3 else "xy")
        names = (next(spatial_names) if role == SPACE else role for role in roles)
        return cls(tuple(names), tuple(roles))

    def with_affine(self, steps: Any, origin: Any, unit: str | None) -> Grid:
        """Set the geometry from a step vector for each spatial axis, in stored order.

        If `origin` is None, only the spacing is set.
        """
        vectors = np.zeros((len(self.names), 3))
        is_spatial = np.array(self.roles) == SPACE
        vectors[is_spatial, : np.shape(steps)[1]] = steps
        spacing = np.where(is_spatial, np.linalg.norm(vectors, axis=1), 1)
        grid = replace(self, spacing=tuple(spacing.tolist()), units=(unit,) * len(spacing))
        if origin is None or not spacing.all():
            return grid
        return replace(
            grid,
            origin=tuple((np.pad(origin, (0, 3 - len(origin))) + 0.0).tolist()),
            directions=tuple(map(tuple, (vectors / spacing[:, None] + 0.0).tolist())),
        )

    def with_coordinates(self, y: np.ndarray, x: np.ndarray) -> Grid:
        """Set the geometry from the world coordinates of the rows and the columns, if regular."""
        steps = {"y": np.diff(y), "x": np.diff(x)}
        if not all(
            len(step) and np.allclose(step, step.mean(), rtol=1e-2) for step in steps.values()
        ):
            return replace(self, origin=None, directions=None)
        vectors = {"y": (0, steps["y"].mean()), "x": (steps["x"].mean(), 0)}
        return self.with_affine(
            [vectors[name] for name in self.names if name in vectors],
            (float(x[0]), float(y[0])),
            self.units[-1] if self.units else None,
        )

    @property
    def spatial_names(self) -> tuple[str, ...]:
        return tuple(self.names[axis] for axis in self.find_axes(SPACE))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Grid:
        return from_stored(
            cls, {k: convert_lists_to_tuples(v) for k, v in fields.items()}, _STORED_KEYS
        )

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in to_stored(self, _STORED_KEYS).items() if v}

    def find_axes(self, role: str) -> tuple[int, ...]:
        """Return the indices of the axes with `role`. Spatial axes are in canonical order."""
        return _find_axes(self.names, self.roles, role)

    def take(self, axes: Sequence[int]) -> Grid:
        # With `directions`, `origin` is in world coordinates, so it is not indexed by axis.
        field_names = [*_PER_AXIS_FIELDS, *([] if self.directions else ["origin"])]
        fields: Any = {name: getattr(self, name) for name in field_names}
        fields = {k: v and tuple(v[axis] for axis in axes) for k, v in fields.items()}
        return replace(self, **fields)

    def with_names_of(self, other: Grid) -> Grid:
        """Rename the axes and keep their geometry. An axis that becomes spatial has none."""
        grid = replace(self, names=other.names, roles=other.roles)
        is_new = (np.array(other.roles) == SPACE) & (np.array(self.roles) != SPACE)
        if not (is_new.any() and self.spacing):
            return grid
        spacing = tuple(np.where(is_new, 0.0, self.spacing).tolist())
        return replace(grid, spacing=spacing, origin=None, directions=None)

    def get_pixel_size(
        self, dims: Sequence[str], coords: PixelCoords | None = None
    ) -> tuple[np.ndarray, float]:
        """Return the spacing along each of `dims` (NaN if unknown) and its unit in meters (or 0).

        If `coords` are subsampled, the spacing is multiplied by their stride.
        """
        spacing = self.explicit_spacing or self.spacing
        is_angular = not self.explicit_spacing and ANGLE in (self.units or ())
        if spacing is None or is_angular or not set(dims) <= set(self.names):
            return np.full(len(dims), np.nan), 0.0
        axes = [self.names.index(dim) for dim in dims]
        steps = np.abs(np.take(spacing, axes)).astype(float)
        if coords is not None:
            steps *= [coords.get_stride(axis, step) for axis, step in enumerate(steps.tolist())]
        units = None if self.explicit_spacing else self.units
        unit_lengths = np.array(
            [METRES.get(units[axis] or "", 0.0) if units else 0.0 for axis in axes]
        )
        unit = float(unit_lengths[unit_lengths > 0][-1]) if unit_lengths.any() else 0.0
        if unit:  # if only some axes have a unit, the spacing of the others is unknown
            steps *= unit_lengths / unit
        return np.where(steps > 0, steps, np.nan), unit

    def with_strides(self, strides: dict[str, float]) -> Grid:
        """Return the grid of an array subsampled by `strides`. A stride of 0 means irregular."""

        def scale_spacing(steps: tuple[float, ...] | None) -> tuple[float, ...] | None:
            factors = (strides.get(name, 1) for name in self.names)
            return steps and tuple(a * b for a, b in zip(steps, factors, strict=True))

        return replace(
            self,
            spacing=scale_spacing(self.spacing),
            explicit_spacing=scale_spacing(self.explicit_spacing),
        )
