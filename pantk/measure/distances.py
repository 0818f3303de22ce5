"""Options and stored columns of `measure="distances"`. `surfaces` computes the distances."""

import math
from dataclasses import dataclass

import numpy as np

from pantk.core.findings import Finding, report_images
from pantk.core.tables import OverlapTables
from pantk.errors import InputError, is_real

from .spacing import PIXEL_SIZE, UNIT

DISTANCES = ("assd", "hd95", "nsd")


@dataclass(frozen=True)
class Distances:
    """Unlike a `Measurement`, distances are computed after matching."""

    tolerance: float | None = None
    name = "distances"

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            if not (is_real(self.tolerance) and 0 <= self.tolerance < math.inf):
                raise InputError(f"tolerance must be a finite number >= 0, got {self.tolerance!r}.")
            object.__setattr__(self, "tolerance", float(self.tolerance))

    @property
    def settings(self) -> dict[str, float | None]:
        return {"tolerance": self.tolerance}

    def get_stored_scores(self, tables: OverlapTables) -> np.ndarray:
        """Return scores stored with these settings, or NaN, with shape (score, overlap row)."""
        measured = tables.measurements.get(self.name)
        if measured is None or measured.settings != self.settings:
            return np.full((len(DISTANCES), len(tables.pairs)), np.nan)
        return np.stack([measured.columns[name] for name in DISTANCES])


def check_mixed_units(tables: OverlapTables, tolerance: float | None) -> list[Finding]:
    """Report images whose distances cannot be averaged, such as pixels with physical units."""
    units = tables.get_image_column(UNIT)
    unit_levels = (tables.get_image_column(PIXEL_SIZE) > 0).astype(int) + (units > 0)
    if tolerance and (unit_levels == unit_levels[0]).all():
        return report_images(
            "mixed_tolerance", None, tables.image_ids, np.flatnonzero(units != units[0])
        )
    return report_images(
        "mixed_spacing", None, tables.image_ids, np.flatnonzero(unit_levels < unit_levels.max())
    )
