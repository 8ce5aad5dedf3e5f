"""Turns a try's deadline, and a request to stop it, into exceptions inside the task."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NoReturn

from orchestrator.sdk.exceptions import AirflowTaskTerminated, AirflowTaskTimeout


@contextlib.contextmanager
def interruptible(deadline: datetime | None, on_kill: Callable[[], None]) -> Iterator[None]:
    seconds = (deadline - datetime.now(UTC)).total_seconds() if deadline else 0
    pid = os.getpid()

    def time_out(*signal_and_frame: object) -> NoReturn:
        raise AirflowTaskTimeout("The task ran past its execution_timeout.")

    def terminate(*signal_and_frame: object) -> NoReturn:
        if os.getpid() != pid:
            os._exit(128 + signal.SIGTERM)  # A process that the task forked, such as a worker of its pool.
        signal.signal(signal.SIGTERM, lambda *again: None)
        on_kill()  # First, because the code that the exception unwinds may wait for what this stops.
        raise AirflowTaskTerminated("The task was told to stop.")

    try:
        with contextlib.ExitStack() as undo:
            if deadline and seconds <= 0:
                time_out()
            if threading.current_thread() is threading.main_thread():
                undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
                if deadline:
                    undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, time_out))
                    undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                    signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
    except AirflowTaskTimeout:
        on_kill()
        raise
