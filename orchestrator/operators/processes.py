"""Running a command with its output in the task's log."""

import codecs
import contextlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Container, Mapping, Sequence
from typing import IO, Any, NamedTuple

from orchestrator.config import IS_LINUX, settings
from orchestrator.model.values import MAX_BYTES
from orchestrator.sdk.hooks import BaseHook
from orchestrator.sdk.policies import CONTEXT_PREFIX
from orchestrator.sdk.subprocesses import airflow_variables

_LONGEST_LOG_RECORD = 2**20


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
            folder = cwd or stack.enter_context(tempfile.TemporaryDirectory(prefix="orch", ignore_cleanup_errors=True))
            # It gets its own group, so a script's `kill 0` spares the task, and we can stop all that it starts.
            process = self.sub_process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=env,
                start_new_session=IS_LINUX,  # On macOS, the try's session is how its processes are found.
                process_group=None if IS_LINUX else 0,
            )
            assert process.stdout
            output = stack.enter_context(process.stdout)
            try:
                last_line = _relay(output, output_encoding, self.log)
                return SubprocessResult(process.wait(), last_line)
            except BaseException:
                self.send_sigterm()
                self._await_cleanup(output, output_encoding)
                raise
            finally:
                self.sub_process = None

    def _await_cleanup(self, output: IO[bytes], encoding: str) -> None:
        """A script may trap SIGTERM. It gets most of the try's grace, and the rest is for reporting the result."""
        relay = threading.Thread(target=_relay, args=(os.fdopen(os.dup(output.fileno()), "rb"), encoding, self.log))
        relay.daemon = True
        relay.start()
        relay.join(0.8 * settings().core.killed_task_cleanup_time)

    def send_sigterm(self) -> None:
        if self.sub_process and self.sub_process is not self._terminated:  # A second signal would run a trap twice.
            self._terminated = self.sub_process
            with contextlib.suppress(OSError):
                os.killpg(self.sub_process.pid, signal.SIGTERM)


def environment(given: Mapping[str, Any] | None, inherit: bool) -> dict[str, str]:
    """The variables that name the task are passed on even when no others are, and `airflow` is on any PATH."""
    kept = {name: value for name, value in os.environ.items() if inherit or name.startswith(CONTEXT_PREFIX)}
    chosen = kept | {name: str(value) for name, value in (given or {}).items()}
    return chosen | airflow_variables(chosen) if "PATH" in chosen else chosen


def exit_codes(given: int | Container[int] | None) -> Container[int]:
    return [given] if isinstance(given, int) else given or []


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"returned a non-zero exit code {code}"


def _relay(output: IO[bytes], encoding: str, log: logging.Logger) -> str:
    """Log each line and return the last, in bounded memory."""
    decoder = codecs.getincrementaldecoder(encoding)(errors="backslashreplace")
    line: list[str] = []
    is_cut = False
    while piece := output.readline(_LONGEST_LOG_RECORD):
        if not is_cut:
            line.clear()
        is_long = is_cut or len(piece) == _LONGEST_LOG_RECORD
        is_cut = is_long and not piece.endswith(b"\n")
        text = decoder.decode(piece, final=not is_cut)
        if is_long:
            # With no prefix between the pieces, a secret that straddles two is still masked.
            print(text, end="", file=sys.stdout, flush=True)
        else:
            log.info("%s", text.rstrip())
        if len(line) * _LONGEST_LOG_RECORD <= MAX_BYTES:
            line.append(text)
    return "".join(line).rstrip()
