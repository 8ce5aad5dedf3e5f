"""Turns a try's deadline, and a request to stop it, into exceptions inside the task."""

import functools
import os
import signal
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

from orchestrator.forkserver.signals import bare_signal
from orchestrator.sdk import scope
from orchestrator.sdk.exceptions import AirflowTaskTerminated, AirflowTaskTimeout


def timeout_error() -> BaseException:
    return AirflowTaskTimeout("The task ran past its execution_timeout.")


def stop_error() -> BaseException:
    return AirflowTaskTerminated("The task was told to stop.")


class Interruptible:
    def __init__(self, deadline: datetime | None, on_kill: Callable[[], None]) -> None:
        self._deadline = deadline
        self._on_kill = on_kill
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> None:
        seconds = (self._deadline - datetime.now(UTC)).total_seconds() if self._deadline else None
        if seconds is not None and seconds <= 0:
            self._time_out()
        try:
            self._handle(bare_signal.SIGTERM, self._terminate)
        except ValueError:
            return  # Only the main thread hears signals, and `dag.test()` may be called from another.
        if not scope.is_warmup:  # Otherwise a keeper would run the hooks at each fork of a spare.
            _reset_sigterm_in_forks()
        if seconds:
            self._handle(bare_signal.SIGALRM, self._time_out)
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if bare_signal.SIGALRM in self._replaced:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number in self._replaced:
            bare_signal.signal(number, self._replaced[number])
        if isinstance(error, AirflowTaskTimeout):
            self._on_kill()

    def _handle(self, number: int, handler: Callable[..., None]) -> None:
        self._replaced[number] = bare_signal.signal(number, handler)

    def _time_out(self, *signal_and_frame: object) -> NoReturn:
        raise timeout_error()

    def _terminate(self, *signal_and_frame: object) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *again: None)
        self._on_kill()  # This comes first, since the code that the exception unwinds may wait for what it stops.
        raise stop_error()


@functools.cache
def _reset_sigterm_in_forks() -> None:
    """What a task forks, such as a worker of its pool, must simply die of SIGTERM.

    Python forgets a handled signal that reaches a fork in its first moments, and the pool would then wait for ever.
    """
    masks: dict[int, Any] = {}

    def hold() -> None:
        masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.pop(threading.get_ident()))

    def release_in_fork() -> None:
        if isinstance(getattr(signal.getsignal(signal.SIGTERM), "__self__", None), Interruptible):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release_in_fork)
