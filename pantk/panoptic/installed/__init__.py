"""Make pantk importable as `panopticapi`. This directory holds a package of that name."""

import os
import sys
import warnings

_PACKAGE_NAME = "panopticapi"
_DIRECTORY = os.path.dirname(os.path.abspath(__file__))


def install() -> None:
    """Make `panopticapi.evaluation` and `panopticapi.utils` resolve to pantk.

    Call it before importing detectron2, mmdetection or DETR, which then run unedited. It applies
    to this process and to those that `multiprocessing` starts from it, whether or not the real
    panopticapi is installed. Nothing is written to disk.

    Examples
    --------
    >>> import subprocess, sys
    >>> script = '''
    ... import pantk.panoptic
    ... pantk.panoptic.install()
    ... from panopticapi.evaluation import PQStat
    ... print(PQStat is pantk.panoptic.PQStat)'''
    >>> subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    'True'
    """
    # A spawned process inherits sys.path, but neither sys.modules nor an import hook.
    sys.path[:] = [_DIRECTORY, *(entry for entry in sys.path if entry != _DIRECTORY)]
    module = sys.modules.get(_PACKAGE_NAME)
    if module is not None and str(getattr(module, "__file__", "")).startswith(_DIRECTORY):
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE_NAME]:
        del sys.modules[name]
    if module is not None:
        warnings.warn(
            "panopticapi was imported before pantk.panoptic.install(), so code that has imported "
            "it still uses the original. Call install() first.",
            stacklevel=2,
        )
