"""Answering Ctrl-C and SIGTERM: once training has saved, and elsewhere once temporary files are removed."""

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


@contextmanager
def termination_as_exit() -> Iterator[None]:
    """By default SIGTERM ends Python without running any `finally`. A program's own handler is left alone."""

    def handle(number: int, frame: FrameType | None) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        # A generator may be closed late: by another thread, or once training has put in a handler of its own.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
