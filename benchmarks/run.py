"""Run the benchmarks. Sections go into docs/benchmarks.md, and grids are only printed."""

import argparse
import compileall
import os
import platform
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pantk

SECTIONS = {
    "coco": ("COCO panoptic files", "coco", "run"),
    "masks": ("Masks, arrays, Boundary PQ and merging", "masks_and_arrays", "run"),
    "training": ("Training loops", "training", "run"),
    "large": ("Volumes and stores", "large", "run"),
    "explaining": ("The report and the explorer", "explaining", "run"),
    "cells": ("Cells and lesions", "cells", "run"),
    "sequences": ("Video and LiDAR", "sequences", "run"),
}
GRIDS = {
    "windows": ("Long sequences and long windows", "sequences", "run_scale"),
    "analysis": ("Analysis at scale", "evenness", "run_analysis"),
    "evenness": ("Every job, on inputs of other shapes", "evenness", "run"),
}
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
PACKAGES = (
    "numpy",
    "numba",
    "dask",
    "xarray",
    "zarr",
    "hotcoco",
    "vernier",
    "stardist",
    "torchmetrics",
    "scikit-image",
)


def describe_machine() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    model_match = (
        re.search(r"model name\s*: (.*)", cpuinfo_path.read_text())
        if cpuinfo_path.exists()
        else None
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"{os.cpu_count()} cores of {model_match[1] if model_match else platform.processor()}, "
        f"{memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}; {packages}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="where the generated inputs are kept")
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS | GRIDS))
    options = parser.parse_args()
    compileall.compile_dir(Path(pantk.__file__).parent, quiet=1)
    page = re.sub(r"(?<=\*\*Machine\.\*\* ).*", f"{describe_machine()}.", PAGE.read_text("utf-8"))
    parts = {part.partition("\n")[0]: part for part in page.split("\n## ")}
    for title, module, function in map(
        (SECTIONS | GRIDS).__getitem__, options.sections or SECTIONS
    ):
        lines = [title, ""]
        for row_index, row in enumerate(getattr(import_module(module), function)(options.data)):
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
            if row_index == 0:
                lines.append("|---" * len(row) + "|")
        if title in parts:
            parts[title] = "\n".join([*lines, ""])
            PAGE.write_text("\n## ".join(parts.values()), "utf-8")


if __name__ == "__main__":
    main()
