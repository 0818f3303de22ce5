"""Units of length and time, as OME-Zarr, OME-TIFF, ImageJ, NIfTI and GDAL spell them."""

import numpy as np

_PREFIXES = {
    "yocto": -24, "zepto": -21, "atto": -18, "femto": -15, "pico": -12, "nano": -9, "micro": -6,
    "milli": -3, "centi": -2, "deci": -1, "": 0, "deca": 1, "hecto": 2, "kilo": 3, "mega": 6,
    "giga": 9, "tera": 12, "peta": 15, "exa": 18, "zetta": 21, "yotta": 24,
}  # fmt: skip
_SYMBOLS = {
    "y": -24, "z": -21, "a": -18, "f": -15, "p": -12, "n": -9, "µ": -6, "μ": -6, "u": -6, "m": -3,
    "c": -2, "d": -1, "": 0, "da": 1, "h": 2, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18,
    "Z": 21, "Y": 24,
}  # fmt: skip


def _build_prefixed_units(names: tuple[str, ...], symbol: str) -> dict[str, float]:
    full_names = {prefix + name: power for prefix, power in _PREFIXES.items() for name in names}
    symbols = {prefix + symbol: power for prefix, power in _SYMBOLS.items()}
    return {unit: 10.0**power for unit, power in (full_names | symbols).items()}


METRES = _build_prefixed_units(("meter", "metre"), "m") | {
    "angstrom": 1e-10, "micron": 1e-6, "inch": 0.0254, "foot": 0.3048, "yard": 0.9144,
    "mile": 1609.344, "parsec": 3.085677581491367e16, "US survey foot": 1200 / 3937,
    "\u00c5": 1e-10, "\u212b": 1e-10, "microns": 1e-6, "in": 0.0254, "inches": 0.0254, "ft": 0.3048,
    "yd": 0.9144, "mi": 1609.344, "thou": 2.54e-5, "li": 0.0254 / 12, "pt": 0.0254 / 72,
}  # fmt: skip
SECONDS = _build_prefixed_units(("second",), "s") | {"minute": 60.0, "hour": 3600.0, "day": 86400.0}


def to_seconds(times: np.ndarray, unit: str | None) -> np.ndarray:
    """Convert `times` to seconds. They are unchanged if `unit` is unknown."""
    return times * SECONDS.get(unit or "", 1.0)


def get_unit_symbol(meters: float) -> str:
    """Return the conventional symbol of the unit whose length is `meters`."""
    return next(name for name in ("mm", "µm", "nm", "cm", "m", *METRES) if METRES[name] == meters)
