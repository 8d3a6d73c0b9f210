"""Turning Ctrl-C and SIGTERM into a request that the loop answers once it has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class TrainingInterrupted(KeyboardInterrupt):
    """The run stopped on a signal, and can be resumed."""


@contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """The event is set by the first signal. A second Ctrl-C is not deferred."""
    received = threading.Event()

    def handle(number: int, frame: FrameType | None) -> None:
        if received.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
