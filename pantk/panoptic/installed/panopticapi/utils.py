"""pantk under the name `panopticapi.utils`."""

import json
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from pantk.api.types import FilePath
from pantk.formats.safe_write import write_text
from pantk.panoptic import IdGenerator, id2rgb, rgb2id

__all__ = ["IdGenerator", "get_traceback", "id2rgb", "rgb2id", "save_json"]


def get_traceback(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` to print its exception, which a pool discards unless the result is retrieved."""

    @wraps(f)
    def call_with_traceback(*args: Any, **kwargs: Any) -> Any:
        try:
            return f(*args, **kwargs)
        except Exception:
            traceback.print_exc()
            raise

    return call_with_traceback


def save_json(d: Any, file: FilePath) -> None:
    """Write `d` as JSON, overwriting any existing `file`, as the calling scripts expect."""
    write_text(file, json.dumps(d), overwrite=True, is_pantk_output=Path.is_file)
