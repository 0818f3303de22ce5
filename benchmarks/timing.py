"""Time pantk against a peer library, and format the rows of the results table."""

import contextlib
import gc
import io
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROUNDS = 3
PEER_HEADER = ("Job", "pantk", "Peer", "Peer's time", "Ratio")


def format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{1000 * seconds:.2g} ms" if seconds < 0.01 else f"{1000 * seconds:.0f} ms"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"


def time_call(job: Callable[[], Any]) -> tuple[float, Any]:
    gc.collect()
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        value = job()
        return time.perf_counter() - start, value


def measure_median_time(job: Callable[[], Any], rounds: int = ROUNDS) -> float:
    return statistics.median(time_call(job)[0] for _ in range(rounds))


def compare_with_peer(
    name: str,
    pantk_job: Callable[[], Any],
    peer_name: str,
    peer_job: Callable[[], Any],
    *,
    rounds: int = ROUNDS,
    tolerance: float | None = 1e-9,
) -> Sequence[str]:
    """Alternate the two jobs, check that their scores agree, and return a row of median times."""
    time_call(pantk_job)  # loads the compiled kernels, and the files into the page cache for both
    times = []
    for _ in range(rounds):
        (pantk_time, pantk_score), (peer_time, peer_score) = (
            time_call(pantk_job),
            time_call(peer_job),
        )
        if tolerance is not None and not math.isclose(pantk_score, peer_score, abs_tol=tolerance):
            raise AssertionError(f"{name}: pantk gives {pantk_score}, {peer_name} {peer_score}")
        times.append((pantk_time, peer_time))
    pantk_median, peer_median = map(statistics.median, zip(*times, strict=True))
    return (
        name,
        format_duration(pantk_median),
        peer_name,
        format_duration(peer_median),
        f"{peer_median / pantk_median:.1f}×",
    )


class CommandResult(NamedTuple):
    output: str
    peak_megabytes: int


# On Linux, ru_maxrss includes the forking process, so launch from a small intermediate process.
_PEAK_RSS_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run_command(
    program: str, *arguments: object, measure: bool = False, **environment: str
) -> CommandResult:
    """Run `program` from the current environment. With `measure`, also record its peak RSS."""
    command_line = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    output = subprocess.run(
        [sys.executable, "-c", _PEAK_RSS_SCRIPT, *command_line] if measure else command_line,
        env=os.environ | environment,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    if not measure:
        return CommandResult(output, 0)
    output, _, peak = output.rstrip().rpartition("\n")
    return CommandResult(output, int(peak) // (10**6 if sys.platform == "darwin" else 1000))
