"""Physical pixel sizes: read from both sides' axes, and stored in the tables."""

from dataclasses import dataclass

import numpy as np

from pantk.core.findings import Finding, report_images
from pantk.core.maps import LabelMaps
from pantk.core.tables import OverlapTables
from pantk.core.units import get_unit_symbol

PIXEL_SIZE, UNIT, VOLUME = "pixel_size", "unit_in_metres", "is_volume"
"""Image columns: the pixel area or volume and its length unit, each 0 if unknown; and a 3D flag."""


@dataclass(frozen=True)
class Spacing:
    steps: np.ndarray
    """Shape (image, axis), in the image's unit. NaN where unknown."""
    units: np.ndarray
    """Each image's unit in metres, or 0 if it has no unit."""
    priority: np.ndarray
    """For each image: 3 for `spacing=`, 2 for a file, 1 for a file's unitless ones, else 0."""

    @classmethod
    def from_maps(cls, maps: LabelMaps) -> Spacing:
        steps = np.full((len(maps), len(maps.dims)), np.nan)
        units, priority = np.zeros(len(maps)), np.zeros(len(maps), int)
        cache = {}
        for image_index, grid in enumerate(() if maps.grids is None else maps.grids):
            if grid is not None and (grid.spacing or grid.explicit_spacing):
                if grid not in cache:
                    sizes, unit = grid.get_pixel_size(maps.dims, maps.pixel_coords)
                    is_informative = bool(unit or (sizes != 1).any())
                    cache[grid] = (
                        sizes,
                        unit,
                        3 if grid.explicit_spacing else 1 + is_informative,
                    )
                steps[image_index], units[image_index], priority[image_index] = cache[grid]
        return cls(steps, units, priority)

    @classmethod
    def from_pair(cls, truth: LabelMaps, pred: LabelMaps) -> Spacing:
        """Return the truth's spacing, except where the prediction's has a higher priority."""
        truth_spacing, pred_spacing = cls.from_maps(truth), cls.from_maps(pred)
        prefer_pred = pred_spacing.priority > truth_spacing.priority
        for name, column in vars(truth_spacing).items():
            column[prefer_pred] = getattr(pred_spacing, name)[prefer_pred]
        return truth_spacing


def build_spacing_columns(truth: LabelMaps, pred: LabelMaps) -> dict[str, np.ndarray]:
    image_columns = {VOLUME: np.ones(len(truth), np.int64)} if len(truth.dims) > 2 else {}
    if truth.grids is None and pred.grids is None:
        return image_columns
    spacing = Spacing.from_pair(truth, pred)
    return image_columns | {
        PIXEL_SIZE: np.nan_to_num(spacing.steps.prod(axis=1)),
        UNIT: spacing.units,
    }


def check_spacing(truth: LabelMaps, pred: LabelMaps) -> list[Finding]:
    """Report the images whose truth and prediction declare different spacings."""
    if truth.grids is None or pred.grids is None:
        return []
    truth_spacing, pred_spacing = Spacing.from_maps(truth), Spacing.from_maps(pred)
    has_units = (truth_spacing.units > 0) & (pred_spacing.units > 0)
    truth_steps, pred_steps = (
        side.steps * np.where(has_units, side.units, 1)[:, None]
        for side in (truth_spacing, pred_spacing)
    )
    differs = (np.abs(truth_steps - pred_steps) > 1e-3 * truth_steps).any(axis=1) & (
        truth_spacing.priority == pred_spacing.priority
    )
    return report_images("other_spacing", "pred", truth.image_ids, np.flatnonzero(differs))


def compute_unit_factors(units: np.ndarray) -> np.ndarray:
    """Return the factors that convert each image's lengths to the first defined unit."""
    defined_units = units[units > 0]
    return (
        np.where(units > 0, units / defined_units[0], 1)
        if len(defined_units)
        else np.ones(len(units))
    )


def get_length_unit(tables: OverlapTables) -> str | None:
    """Return a result's length unit, such as "mm" or "pixels", or None if it is unnamed."""
    units = tables.get_image_column(UNIT)[tables.get_image_column(PIXEL_SIZE) > 0]
    if not len(units):
        return "voxels" if tables.get_image_column(VOLUME).any() else "pixels"
    return get_unit_symbol(units[0]) if units.all() else None


def compute_pixel_sizes(tables: OverlapTables) -> np.ndarray | None:
    """Return each image's pixel area or volume in the result's unit, or NaN. None if all NaN."""
    sizes = tables.get_image_column(PIXEL_SIZE)
    if not sizes.any():
        return None
    factors = compute_unit_factors(tables.get_image_column(UNIT) * (sizes > 0))
    return np.where(sizes > 0, sizes * factors ** (2 + tables.get_image_column(VOLUME)), np.nan)
