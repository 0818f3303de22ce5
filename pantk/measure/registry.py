"""The measurements that `measure=` accepts."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from pantk.core.findings import SIDES
from pantk.core.tables import OverlapTables
from pantk.errors import InputError, validate_choice

from .boxes import Boxes
from .distances import Distances
from .measurement import Measurement
from .spacing import compute_pixel_sizes
from .splitting import RECORDS, read_original_labels


class SegmentMeasurement(Measurement, Protocol):
    """A measurement that adds columns to `Result.segments`."""

    def get_reducer(self, column: str) -> np.ufunc:
        """Return the ufunc that combines two values of `column`."""

    def compute_segment_columns(self, tables: OverlapTables) -> dict[str, np.ndarray]:
        """Return columns with a value for each truth segment, followed by each predicted one."""


MEASUREMENTS: dict[str, SegmentMeasurement] = {Boxes.name: Boxes()}


def parse_measurement_names(names: str | Iterable[str] | None) -> list[str]:
    if not isinstance(names, Iterable | None):
        raise InputError(f'measure must be a name or names, such as ["boxes"], got {names!r}.')
    name_list = [names] if isinstance(names, str) else [] if names is None else list(names)
    for name in name_list:
        validate_choice("measure", name, [*MEASUREMENTS, Distances.name])
    return list(dict.fromkeys(name_list))


def get_measurements(names: Iterable[str]) -> list[Measurement]:
    """Return the measurements in `names` that run in the pass that counts overlaps."""
    return [MEASUREMENTS[name] for name in names if name in MEASUREMENTS]


def compute_segment_columns(tables: OverlapTables) -> dict[str, np.ndarray]:
    """Return the per-segment columns of the measurements in `tables`."""
    measurements = [
        measurement for name, measurement in MEASUREMENTS.items() if name in tables.measurements
    ]
    columns = {}
    if tables.measurements.keys() & RECORDS.values():
        columns["label"] = np.concatenate([read_original_labels(tables, side) for side in SIDES])
    if (sizes := compute_pixel_sizes(tables)) is not None:
        sides = tables.truth, tables.pred
        columns["physical_size"] = np.concatenate([side.area * sizes[side.image] for side in sides])
    return columns | {
        name: values
        for measurement in measurements
        for name, values in measurement.compute_segment_columns(tables).items()
    }


def get_reducer(measurement: str, column: str) -> np.ufunc:
    """Return the reducer of a measured column. Columns that metrics measure are pixel counts."""
    if measurement in RECORDS.values():
        return np.maximum
    return MEASUREMENTS[measurement].get_reducer(column) if measurement in MEASUREMENTS else np.add
