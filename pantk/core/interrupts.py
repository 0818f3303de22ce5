"""Critical sections that Ctrl-C and SIGTERM cannot split."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM after the block, to the handlers that were installed before it.

    Python runs signal handlers only in the main thread, so other threads need no deferral.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pending: set[int] = set()

    def deliver_pending() -> None:
        for signal_number in sorted(pending, reverse=True):
            signal.raise_signal(signal_number)

    # SIGINT is replaced first and restored last, so its exception cannot skip a restoration.
    with ExitStack() as stack:
        stack.callback(deliver_pending)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            # None is a handler that was installed from C, which Python could not restore.
            if (handler := signal.getsignal(signal_number)) is not None:
                stack.callback(signal.signal, signal_number, handler)
                signal.signal(signal_number, lambda received, _: pending.add(received))
        yield
