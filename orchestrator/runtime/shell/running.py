"""The rest of a planned Bash try, inside its keeper: the command, its output, its outcome and what it leaves behind."""

import contextlib
import functools
import io
import logging
import math
import os
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from orchestrator.forkserver.client import encode_call
from orchestrator.forkserver.commands import Command, Steps
from orchestrator.forkserver.wire import Reply
from orchestrator.model.masking import Masker
from orchestrator.model.outcomes import Outcome
from orchestrator.operators.bash import LOGGER_NAME, check_exit_code
from orchestrator.operators.output_log import OutputLog
from orchestrator.operators.processes import TEMPORARY_PREFIX, SubprocessHook, cleanup_seconds, start_process
from orchestrator.runtime import ending, interrupts, results
from orchestrator.runtime.shell.plan import Plan
from orchestrator.sdk import masking
from orchestrator.sdk.serialization import encode_named

_ANY_LINE = "\0"
_EXITING_SECONDS = 0.1
"""The output of a process ends a moment before the process does."""
_PLAN = msgspec.json.Decoder(Plan)


@contextlib.contextmanager
def as_try(secrets: Masker, authors_secrets: Masker) -> Iterator[io.StringIO]:
    """Let the keeper run a try's code: it knows that try's secrets, and what it logs is collected."""
    [handler] = logging.root.handlers
    assert isinstance(handler, logging.StreamHandler)
    stream, handler.stream = handler.stream, io.StringIO()
    try:
        with masking.knowing(secrets, authors_secrets), contextlib.redirect_stdout(handler.stream):
            yield handler.stream
    finally:
        handler.stream = stream


class _QuickOutputLog(OutputLog):
    """A keeper relays for many commands, so the lines that it reads together share the work of one log record."""

    _around: list[str]
    _logged: io.StringIO

    def feed_into(self, logged: io.StringIO, printed: bytes) -> None:
        super().say(_ANY_LINE)
        self._around, self._logged = logged.getvalue().split(_ANY_LINE), logged
        logged.truncate(logged.seek(0))
        start, end = printed.find(b"\n") + 1, printed.rfind(b"\n", 0, -1) + 1
        if start < end and len(self._around) == 2 and b"://" not in printed:
            # The lines between the first and the last are whole, and none of them is the result.
            before, after = self._around
            self.feed(printed[:start])
            lines = printed[start : end - 1].decode(self.encoding, "backslashreplace").split("\n")
            logged.write(before + (after + before).join(map(str.rstrip, lines)) + after)
            printed = printed[end:]
        self.feed(printed)

    def say(self, line: str) -> None:
        if "://" in line:  # The formatter masks the passwords of URLs. All other secrets are masked in the output.
            super().say(line)
        else:
            self._logged.write(line.join(self._around))


class Shell(Command):
    @classmethod
    def of(cls, plan: bytes) -> "Shell":
        return cls(_PLAN.decode(plan))

    def __init__(self, plan: Plan, logged: bytes = b"") -> None:
        """`logged` is what the try has logged so far, unless that is in its log already."""
        self._plan, self._logged = plan, logged
        self._authors_secrets = Masker(plan.secrets)
        self._lines = _QuickOutputLog(plan.invocation.encoding, SubprocessHook(logger_name=LOGGER_NAME).log)
        self._folder: str | None = None

    def live(self) -> Steps:
        self.output.write(self._logged)
        error = None
        try:
            yield from self._run()
        except GeneratorExit:
            raise
        except BaseException as raised:  # As in Airflow, a timeout is no `Exception`.
            error = raised
        yield from self.clean_up()
        with self._as_try():
            outcome = self._outcome(error)
        yield from self._report(outcome)

    def hear(self, printed: bytes) -> None:
        with self._as_try() as logged:
            self._lines.feed_into(logged, printed)

    def clean_up(self) -> Steps:
        folder, self._folder = self._folder, None
        try:
            if folder:
                os.rmdir(folder)
        except OSError:
            remove = tempfile.TemporaryDirectory._rmtree  # type: ignore[attr-defined]  # It minds read-only folders.
            with contextlib.suppress(OSError):
                yield from self.in_a_fork(partial(remove, folder, ignore_errors=True))

    def _run(self) -> Steps:
        deadline = self._plan.deadline
        seconds = (deadline - datetime.now(UTC)).total_seconds() if deadline else math.inf
        if not self.is_stopping and seconds > 0:
            self.spawn(self._start)
            yield from self.until(lambda: self.is_stopping or self._is_over(), seconds)
        if not self._is_over():
            error = interrupts.stop_error() if self.is_stopping else interrupts.timeout_error()
            self.terminate()
            yield from self.until(lambda: not self.output.is_open, cleanup_seconds())
            yield from self.until(lambda: self.code is not None or not self.pid, _EXITING_SECONDS)
            raise error

    def _start(self, output: int) -> int:
        invocation = self._plan.invocation
        if not invocation.cwd:
            self._folder = tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=_temporary_folder())
        process = start_process(invocation.command, invocation.env, invocation.cwd or self._folder, output)
        process.returncode = 0  # The keeper reaps it, so `subprocess` must not.
        return process.pid

    def _is_over(self) -> bool:
        return self.code is not None and not self.output.is_open

    def _outcome(self, error: BaseException | None) -> Outcome:
        success = self._plan.success
        if error is None:
            try:
                check_exit_code(self.code or 0, self._plan.invocation.skip_on_exit_code)
                with results.storing_return_value():
                    return replace(
                        success, xcoms={key: encode_named(self._lines.last_line, key) for key in success.xcoms}
                    )
            except Exception as raised:
                error = raised
        told = results.outcome_of(error)
        return replace(success, kind=told.kind, error=told.error, xcoms={}, output_length=None, asset_updates=())

    def _report(self, outcome: Outcome) -> Steps:
        """This treats what the command has left running as `runtime/ending.py` treats what a try's process has."""
        self.keeper.settle_nameless_orphans(has_failed=outcome.error is not None)
        left = self.tree()
        if left and outcome.error is not None:
            yield from self.kill(self._tell_killed)
        elif left:
            yield from self.until(lambda: not self.tree(), ending.SETTLING_SECONDS, pause=0.01)
        if not left or outcome.error is not None or not self.tree():
            self.send(encode_call(0, "finish_try", (outcome, self.usage)))
            return
        self.kill_at = math.inf
        self.send(encode_call(1, "finish_try", (outcome, self.usage)))
        yield from self.until(lambda: self.reply)
        if ending.is_failure(msgspec.json.decode(msgspec.json.decode(self.reply or b"", type=Reply).value)):
            yield from self.kill()
        elif released := self.release():
            with self._as_try():
                ending.tell_released(released)

    def _tell_killed(self, count: int) -> None:
        with self._as_try():
            ending.tell_killed(count)

    @contextlib.contextmanager
    def _as_try(self) -> Iterator[io.StringIO]:
        with as_try(self.output.masker, self._authors_secrets) as logged:
            yield logged
        self.output.write(logged.getvalue().encode(errors="backslashreplace"))


@functools.cache
def _temporary_folder() -> str:
    """The keeper's forks must not inherit the answer, since their tasks may choose another folder."""
    before, folder = tempfile.tempdir, tempfile.gettempdir()
    tempfile.tempdir = before
    return folder
