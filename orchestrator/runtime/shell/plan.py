"""Plans a Bash try whose task has no code to run after its command.

The try takes its ordinary course, with a hook that notes the command and says that it has succeeded. That yields the
log up to the command, and the outcome of a success but for its last line.
"""

import logging
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from orchestrator.config import PACKAGE_FOLDER, settings
from orchestrator.forkserver import commands
from orchestrator.forkserver.signals import bare_signal
from orchestrator.model.orders import RunTry
from orchestrator.model.outcomes import Outcome
from orchestrator.operators.bash import LOGGER_NAME, BashOperator
from orchestrator.operators.processes import SubprocessHook, SubprocessResult
from orchestrator.runtime import ending
from orchestrator.runtime.loader import LoadedFile
from orchestrator.sdk import masking, plugins, scope, xcom_backend
from orchestrator.sdk.operator import BaseOperator

TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP")
_ENCODINGS = ("utf-8", "utf8", "ascii", "latin-1", "latin1", "iso-8859-1")
_LOGGERS = ("root", "airflow", "airflow.task", "airflow.task.hooks", f"airflow.task.hooks.{LOGGER_NAME}")
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
_SIGNALS = sorted(set(range(1, 32)) - {signal.SIGALRM, signal.SIGCHLD, signal.SIGTERM})
_OWN_DESCRIPTORS = 5
"""A try has its three streams and its channel, and needs one more to list them."""
_NEEDS_OWN_PARENT = re.compile(r"PPID|(?<![\w.-])(?:su|sudo|runuser)\s")
"""A script must not take the keeper for its task. A change of user may reset the limit that tags a shell's orphans."""

_first_state: object = None


class Invocation(msgspec.Struct, array_like=True):
    command: list[str]
    env: dict[str, str]
    encoding: str
    cwd: str | None
    skip_on_exit_code: list[int]


class Plan(msgspec.Struct, array_like=True):
    invocation: Invocation
    success: Outcome
    deadline: datetime | None
    secrets: list[str]
    """The authors' secrets that the try has met, which its XCom must carry along."""


def note_first_state() -> None:
    """This is called before any author's code has run."""
    global _first_state
    # The keeper puts many lines of a command into one formatted record, so the format must leave messages as they are.
    has_plain_lines = "%(message)s" in settings().logging.log_format
    _first_state = _state() if commands.are_possible() and has_plain_lines else None


def may_plan_for(loaded: LoadedFile) -> bool:
    """The keeper of a file asks this once, so that other files' tries cost it nothing."""
    tasks = (task for dag in loaded.dags.values() for task in dag.task_dict.values())
    return (
        BashOperator in map(type, tasks) and _is_as_at_first() and not (scope.before_success or ending.has_work_left())
    )


def _is_as_at_first() -> bool:
    """Return whether a command of the keeper would inherit the same as one of this process, and log in the same way."""
    return _first_state is not None and _state() == _first_state


def _state() -> object:
    os.umask(umask := os.umask(0o077))
    loggers = list(map(logging.getLogger, _LOGGERS))
    return (
        (umask, os.getresuid(), os.getresgid(), os.getgroups(), os.getcwd(), os.nice(0), os.sched_getaffinity(0)),
        (list(map(resource.getrlimit, _LIMITS)), list(map(bare_signal.getsignal, _SIGNALS))),
        (tempfile.tempdir, list(map(os.environ.get, TEMPORARY_VARIABLES)), time.tzname, subprocess.Popen),
        [(each.level, each.disabled, each.propagate, each.handlers[:], each.filters[:]) for each in loggers],
        [(each.level, each.formatter, each.filters[:]) for each in logging.root.handlers],
        (logging.root.manager.disable, logging.getLogRecordFactory(), sys.stdout),
    )


def has_nothing_after_command(task: BaseOperator, order: RunTry) -> bool:
    if not isinstance(task, BashOperator) or order.callbacks or order.resume or order.test_mode:
        return False
    methods = task.execute, task.on_kill, task.post_execute, SubprocessHook.run_command, SubprocessHook.send_sigterm
    return (
        all(map(_is_ours, methods))
        and type(task).subprocess_hook is BashOperator.subprocess_hook
        and "subprocess_hook" not in vars(task)
        and task.output_processor is str
        and type(task.skip_on_exit_code) in (list, tuple, set, frozenset, range)
        and 0 not in task.skip_on_exit_code
        and str(task.output_encoding).lower() in _ENCODINGS
        and not (task._post_execute_hook or task.retry_policy or task.map_index_template)
        and not (task.multiple_outputs or task.is_mapped_over)
        and not (xcom_backend.backend() or settings().state_store.clear_on_success or plugins.extra_links_for(task))
    )


def _is_ours(function: Any) -> bool:
    return hasattr(function, "__code__") and function.__code__.co_filename.startswith(PACKAGE_FOLDER)


class Planner(SubprocessHook):
    """A planner takes the place of the task's hook. It runs for itself a command that the keeper could not."""

    def __init__(self, order: RunTry) -> None:
        super().__init__(logger_name=LOGGER_NAME)
        self._order = order
        self._task: Any = None
        self._invocation: Invocation | None = None

    def attach(self, task: BaseOperator) -> None:
        if has_nothing_after_command(task, self._order):
            self._task, vars(task)["subprocess_hook"] = task, self

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        # A function under `@task.bash` has run since `attach`, and may be calling this hook itself.
        is_the_tasks = list(command[1:]) == ["-c", self._task.bash_command]
        del vars(self._task)["subprocess_hook"]
        is_wanted = is_the_tasks and has_nothing_after_command(self._task, self._order)
        vars(self._task)["subprocess_hook"] = self
        if is_wanted and env is not None and not _NEEDS_OWN_PARENT.search(command[-1]) and self.may_leave():
            skips = [code for code in range(-signal.NSIG, 256) if code in self._task.skip_on_exit_code]
            folder = None if cwd is None else os.fspath(cwd)
            if _is_text(*command, *env, *env.values(), folder or "", *masking.author_secrets):
                self._invocation = Invocation(list(command), dict(env), output_encoding, folder, skips)
                return SubprocessResult(0, "")
        return self.run_here(command, env, output_encoding, cwd)

    def may_leave(self) -> bool:
        """Return whether nothing that the command or the try may count on would end with this process."""
        return (
            threading.active_count() == 1
            and not (scope.before_success or ending.has_work_left())
            and _is_as_at_first()
            and len(os.listdir("/proc/self/fd")) <= _OWN_DESCRIPTORS
        )

    def run_here(self, *arguments: Any) -> SubprocessResult:
        return super().run_command(*arguments)

    def plan(self, outcome: Outcome) -> Plan | None:
        """Return None if the outcome is real: the command has run here, or the try has ended without it."""
        if self._invocation is None or outcome.kind != "success":
            return None
        return Plan(self._invocation, outcome, self._order.deadline, list(masking.author_secrets))


def _is_text(*values: Any) -> bool:
    """JSON cannot hold the surrogates that stand for bytes of another encoding."""
    try:
        "".join(values).encode()
    except (TypeError, UnicodeError):
        return False
    return True
