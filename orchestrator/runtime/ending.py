"""The end of a process that has run authors' code: its buffered logs, threads, exit handlers and child processes.

A fork leaves by `os._exit`, which skips all that Python does when a program ends. This module does it instead.
"""

import atexit
import contextlib
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from orchestrator.config import settings
from orchestrator.forkserver import processes
from orchestrator.forkserver.client import Client
from orchestrator.forkserver.wire import Op
from orchestrator.model.states import TaskState

log = logging.getLogger("airflow.task")

SETTLING_SECONDS = 1.0
"""Airflow takes about this long to start the next task, and DAGs have come to rely on that for work such as
`> >(gzip > file)`, which ends a moment after its shell."""

_own_exit_handlers = 0


class _OutOfTime(BaseException):
    pass


def note_own_exit_handlers() -> None:
    """Most tries add no handler to those that the first keeper has, and can skip them."""
    global _own_exit_handlers
    _own_exit_handlers = atexit._ncallbacks()


def settle(*, has_failed: bool) -> None:
    """Before a result is reported, kill what a failure has left running, or give other work a moment to end."""
    if has_failed:
        if processes.has_children():
            tell_killed(processes.kill_strays())
    elif _threads() or processes.has_children():
        give_up = time.monotonic() + SETTLING_SECONDS
        while (_threads() or processes.has_live_children()) and time.monotonic() < give_up:
            time.sleep(0.005)
    for handler in _buffering_handlers():
        with _time_limit(SETTLING_SECONDS), contextlib.suppress(Exception):
            handler.flush()
    flush_output()


def has_work_left() -> bool:
    has_handlers = atexit._ncallbacks() != _own_exit_handlers or _buffering_handlers()
    return bool(has_handlers or _threads() or processes.has_children())


def wind_up(client: Client, *, has_failed: bool) -> None:
    """After the result is reported, end as a program would. Unless it has failed, its child processes go on."""
    if not has_work_left():
        return
    seconds = settings().core.killed_task_cleanup_time
    client.send(Op.LIMIT, b"%f" % (3 * seconds))  # The two limits below cannot interrupt C code.
    if not has_failed:
        with _time_limit(seconds):
            threading._shutdown()  # type: ignore[attr-defined]
        if names := [thread.name for thread in _threads()]:
            log.warning("These threads are ended after %g s ([core] killed_task_cleanup_time): %s.", seconds, names)
    with _time_limit(seconds):
        atexit._run_exitfuncs()
    if not has_failed and processes.has_live_children():
        tell_released(processes.release_descendants())
        client.send(Op.RELEASE)


def is_failure(state: str | None) -> bool:
    """Judge the server's answer to an outcome, which is None if it has refused that."""
    return state in (None, TaskState.FAILED, TaskState.UP_FOR_RETRY)


def tell_killed(count: int) -> None:
    if count:
        log.warning("Processes that the task had left running were killed: %d.", count)


def tell_released(names: list[str]) -> None:
    log.info("These processes go on in the background: %s.", ", ".join(names))


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # A task may have closed or replaced it.


def _threads() -> list[threading.Thread]:
    """Return the threads that Python would wait for at its exit."""
    return [each for each in threading.enumerate() if not each.daemon and each is not threading.current_thread()]


def _buffering_handlers() -> list[logging.Handler]:
    handlers = (reference() for reference in logging._handlerList)  # type: ignore[attr-defined]
    return [each for each in handlers if each and not isinstance(each, (logging.StreamHandler, logging.NullHandler))]


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> NoReturn:
        raise _OutOfTime

    before = signal.signal(signal.SIGALRM, interrupt)
    with contextlib.suppress(_OutOfTime):
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # It repeats, since `atexit` goes on after an error.
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)
