"""panopticapi's and hotcoco's interface. Import it in their place, or call `install()`."""

from .colors import IdGenerator, id2rgb, rgb2id
from .evaluation import PanopticEval, pq_compute
from .installed import install
from .reports import METRIC_NAMES
from .stats import OFFSET, VOID, PQStat, PQStatCat, pq_compute_multi_core, pq_compute_single_core

__all__ = [
    "METRIC_NAMES",
    "OFFSET",
    "VOID",
    "IdGenerator",
    "PQStat",
    "PQStatCat",
    "PanopticEval",
    "id2rgb",
    "install",
    "pq_compute",
    "pq_compute_multi_core",
    "pq_compute_single_core",
    "rgb2id",
]
