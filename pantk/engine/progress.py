"""A progress bar that by default appears only in long, interactive runs."""

import sys
import time
from typing import Any

DELAY_SECONDS = 2.0


def _is_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


class Progress:
    """`show` is True for always, False for never, and None for long, interactive runs."""

    def __init__(self, label: str, total: int, show: bool | None) -> None:
        self.label, self.total, self.completed = label, total, 0
        is_notebook = _is_notebook()
        # Jupyter shows stderr in red, and a command's stdout is reserved for its result.
        self.stream = sys.stdout if is_notebook else sys.stderr
        self.enabled = is_notebook or self.stream.isatty() if show is None else show
        self.show_time = time.monotonic() + (0 if show else DELAY_SECONDS)
        self.bar: Any = None

    def advance(self) -> None:
        self.completed += 1
        if self.bar is not None:
            self.bar.update()
        elif self.enabled and time.monotonic() >= self.show_time:
            from tqdm import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # the monitor is a thread that would outlive the run

            self.bar = Bar(
                desc=self.label,
                total=self.total,
                initial=self.completed,
                file=self.stream,
                leave=False,
                bar_format="{desc} {percentage:3.0f}% |{bar:30}| {remaining} left",
            )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
