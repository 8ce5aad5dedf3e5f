"""Airflow's flags for running a service in the background: `--daemon`, `--pid` and the files for its output."""

import fcntl
import functools
import os
import sys
from pathlib import Path
from typing import Any

import click

from orchestrator.cli.options import Command, combined
from orchestrator.cli.output import notice, writing
from orchestrator.config import IS_LINUX, settings
from orchestrator.errors import UserError

_DETACHED = "ORCH_IS_DETACHED"
_FILE = click.Path(dir_okay=False, path_type=Path)
_options = combined(
    click.option("-D", "--daemon", is_flag=True, help="Go into the background, with a pid file and a log in the home."),
    click.option("--pid", type=_FILE, help="Write the process id to this file."),
    click.option("-l", "--log-file", type=_FILE, help="Append the log to this file."),
    click.option("--stdout", type=_FILE, hidden=True),
    click.option("--stderr", type=_FILE, hidden=True),
)


def may_be_daemon(command: Command) -> Command:
    @_options
    @functools.wraps(command)
    def run(
        daemon: bool, pid: Path | None, log_file: Path | None, stdout: Path | None, stderr: Path | None, **rest: Any
    ) -> Any:
        if os.environ.pop(_DETACHED, None):
            return command(**rest)
        if daemon:
            stem = settings().home / f"orch-{command.__name__.replace('_', '-')}"
            stem.parent.mkdir(0o700, parents=True, exist_ok=True)
            pid, log_file = pid or stem.with_suffix(".pid"), log_file or stderr or stem.with_suffix(".log")
        log_file = log_file or stderr
        streams = {0: daemon and Path(os.devnull), 1: stdout or (daemon and log_file), 2: log_file}
        opened = {stream: _open(path, os.O_APPEND, 0o640) for stream, path in streams.items() if path}
        if daemon:
            _detach(pid, log_file)
        elif pid:
            _write_pid(pid)
        for stream, descriptor in opened.items():
            os.dup2(descriptor, stream)
            os.close(descriptor)
        if daemon and not IS_LINUX:  # The libraries of macOS may crash in a fork.
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_DETACHED: "1"})
        return command(**rest)

    return run


def _detach(pid_file: Path | None, log_file: Path | None) -> None:
    """The command returns once the pid file is there, or with the reason why it is not."""
    is_ready, ready = os.pipe()
    if child := os.fork():
        os.close(ready)
        if not os.read(is_ready, 1):
            sys.exit(1)
        notice(f"Started as process {child}. Its log is {log_file}.")
        sys.exit(0)
    os.setsid()
    if pid_file:
        _write_pid(pid_file)
    os.write(ready, b"!")
    os.close(ready)
    os.close(is_ready)


def _write_pid(path: Path) -> None:
    """The lock lasts as long as this process, across an exec too, so a file that is left behind stops nothing."""
    descriptor = _open(path, 0, 0o644)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        raise UserError(f"It is running already, as the process that {path} names.") from None
    os.ftruncate(descriptor, 0)
    os.write(descriptor, b"%d\n" % os.getpid())
    os.set_inheritable(descriptor, True)


def _open(path: Path, flags: int, mode: int) -> int:
    with writing(path):
        return os.open(path, os.O_RDWR | os.O_CREAT | flags, mode)
