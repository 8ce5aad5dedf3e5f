"""Running a command with its output in the task's log."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Container, Mapping, Sequence
from io import BufferedIOBase
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from orchestrator.config import IS_LINUX, settings
from orchestrator.operators.output_log import OutputLog
from orchestrator.sdk.hooks import BaseHook
from orchestrator.sdk.policies import CONTEXT_PREFIX
from orchestrator.sdk.subprocesses import airflow_variables

TEMPORARY_PREFIX = "orch"


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str
    """This is only the last line of the output."""


class SubprocessHook(BaseHook):
    sub_process: "subprocess.Popen[bytes] | None" = None
    _terminated: "subprocess.Popen[bytes] | None" = None

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        """Without `cwd`, the command runs in an empty folder that is deleted afterwards."""
        with contextlib.ExitStack() as stack:
            lines = OutputLog(output_encoding, self.log)
            folder = cwd or stack.enter_context(TemporaryDirectory(prefix=TEMPORARY_PREFIX, ignore_cleanup_errors=True))
            process = self.sub_process = start_process(command, env, folder, subprocess.PIPE)
            assert isinstance(process.stdout, BufferedIOBase)
            output = stack.enter_context(process.stdout)
            try:
                _relay(output, lines)
                return SubprocessResult(process.wait(), lines.last_line)
            except BaseException:
                self.send_sigterm()
                _await_cleanup(output, lines)
                raise
            finally:
                self.sub_process = None

    def send_sigterm(self) -> None:
        if self.sub_process and self.sub_process is not self._terminated:  # A second signal would run a trap twice.
            self._terminated = self.sub_process
            with contextlib.suppress(OSError):
                os.killpg(self.sub_process.pid, signal.SIGTERM)


def start_process(
    command: Sequence[str], env: Mapping[str, str] | None, folder: str | None, output: int
) -> "subprocess.Popen[bytes]":
    """It gets its own group, so a script's `kill 0` spares the task, and we can stop all that it starts."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=env,
        start_new_session=IS_LINUX,  # On macOS, the try's session is how its processes are found.
        process_group=None if IS_LINUX else 0,
    )


def cleanup_seconds() -> float:
    """A script may trap SIGTERM. It gets most of the try's grace, and the rest is for reporting the result."""
    return 0.8 * settings().core.killed_task_cleanup_time


def environment(given: Mapping[str, Any] | None, inherit: bool) -> dict[str, str]:
    """The variables that name the task are passed on even when no others are, and `airflow` is on any PATH."""
    kept = {name: value for name, value in os.environ.items() if inherit or name.startswith(CONTEXT_PREFIX)}
    chosen = kept | {name: str(value) for name, value in (given or {}).items()}
    return chosen | airflow_variables(chosen) if "PATH" in chosen else chosen


def exit_codes(given: int | Container[int] | None) -> Container[int]:
    return [given] if isinstance(given, int) else given or []


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"returned a non-zero exit code {code}"


def _await_cleanup(output: BufferedIOBase, lines: OutputLog) -> None:
    thread = threading.Thread(target=_relay, args=(os.fdopen(os.dup(output.fileno()), "rb"), lines), daemon=True)
    thread.start()
    thread.join(cleanup_seconds())


def _relay(output: BufferedIOBase, lines: OutputLog) -> None:
    while printed := output.read1():
        lines.feed(printed)
    lines.feed(b"")
