"""Score and explain panoptic segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name is imported on first use, which keeps `import pantk` fast.
_MODULE_BY_NAME = {
    "COCO": "formats.coco.document",
    "Comparison": "api.comparison",
    "DataWarning": "errors",
    "Evaluator": "api.evaluator",
    "Finding": "core.findings",
    "InputError": "errors",
    "Result": "api.result",
    "check": "api.check",
    "compare": "api.comparison",
    "concat": "api.evaluator",
    "evaluate": "api.evaluate",
    "from_arrays": "api.readers",
    "list_scores": "api.result",
    "merge": "api.merge",
    "open_coco": "api.readers",
    "open_labels": "api.readers",
    "open_result": "api.result",
    "open_zarr": "api.readers",
    "preview": "api.preview",
    "to_coco": "api.writers",
    "to_zarr": "api.writers",
}
_SUBMODULES = ("datasets", "panoptic")
_OPTIONAL_SUBMODULES = ("torch",)  # not in __all__ or dir(), which must work without extras
__all__ = [*_MODULE_BY_NAME, *_SUBMODULES]

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import panoptic as panoptic
    from . import torch as torch
    from .api.check import check as check
    from .api.comparison import Comparison as Comparison
    from .api.comparison import compare as compare
    from .api.evaluate import evaluate as evaluate
    from .api.evaluator import Evaluator as Evaluator
    from .api.evaluator import concat as concat
    from .api.merge import merge as merge
    from .api.preview import preview as preview
    from .api.readers import from_arrays as from_arrays
    from .api.readers import open_coco as open_coco
    from .api.readers import open_labels as open_labels
    from .api.readers import open_zarr as open_zarr
    from .api.result import Result as Result
    from .api.result import list_scores as list_scores
    from .api.result import open_result as open_result
    from .api.writers import to_coco as to_coco
    from .api.writers import to_zarr as to_zarr
    from .core.findings import Finding as Finding
    from .errors import DataWarning as DataWarning
    from .errors import InputError as InputError
    from .formats.coco.document import COCO as COCO


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES + _OPTIONAL_SUBMODULES:
        return import_module(f".{name}", __name__)
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'pantk' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULE_BY_NAME[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
