"""A process that runs one try after another, for tasks with `executor_config={"reuse_process": True}`.

Its keeper treats each try as a child of its own. A process that is in any doubt ends as that of an ordinary try does.
"""

import contextlib
import contextvars
import logging
import os
import time
from datetime import UTC, datetime
from typing import NoReturn, cast

import msgspec

from orchestrator.errors import UserError
from orchestrator.files import modules
from orchestrator.forkserver import processes
from orchestrator.forkserver.client import Client
from orchestrator.forkserver.wire import Op, Start
from orchestrator.model.orders import RunTry
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.parsed import Reads
from orchestrator.model.protocol import Server
from orchestrator.model.states import TaskState
from orchestrator.runtime import ending, imports, loader
from orchestrator.runtime.leftovers import Leftovers
from orchestrator.runtime.shared import SharedImport
from orchestrator.runtime.try_process import TryProcess
from orchestrator.sdk import rpc, scope

log = logging.getLogger("airflow.task")

OLDEST = 300.0
"""This bounds the age of what an import has read unwatched, such as the clock."""

_START = msgspec.json.Decoder(Start)
_ORDER = msgspec.json.Decoder(RunTry)


class ReusedProcess(TryProcess):
    def __init__(self, client: Client, shared: SharedImport, memory_limit: int | None) -> None:
        super().__init__(client, shared)
        self._memory_limit = memory_limit
        self._own = SharedImport(Reads())
        """This holds the file, and what this process has read for itself. The keeper checks the rest."""
        self._expires = time.monotonic() + OLDEST
        self._cpu_before = 0.0
        self._is_handed_back = False

    def serve(self, order: RunTry) -> NoReturn:
        scope.is_reused = True
        with contextlib.suppress(KeyboardInterrupt):
            self._load(order)
            leftovers = Leftovers(self._memory_limit)
            while True:
                contextvars.copy_context().run(self._run, order)
                if not self._tidy_up(leftovers):
                    break
                order = self._next_order()
        self._exit()

    def _load(self, order: RunTry) -> loader.LoadedFile:
        if loaded := self._shared.loaded_for(order.run.dag_id) or self._own.loaded:
            return loaded
        file = modules.enter(order.code)
        loaded, watch = imports.load(file, self._client, self._shared.watching(file), (order.run.dag_id, None))
        self._own = SharedImport(watch.reads, loaded=loaded)
        return loaded

    def _finish(self, outcome: Outcome) -> TaskState | None:
        self._is_handed_back = outcome.kind == "handed_back"
        return super()._finish(outcome)

    def _finish_unanswered(self, outcome: Outcome) -> None:
        self._client.tell("finish_try", outcome, self._usage())

    def _usage(self) -> ResourceUsage:
        usage = processes.own_usage()
        return ResourceUsage(usage.cpu_seconds - self._cpu_before, usage.peak_memory)

    def _tidy_up(self, leftovers: Leftovers) -> bool:
        """Undo what the try has changed, and return whether the process is fit for another."""
        deadline = self._order.deadline
        # A time-out strikes anywhere, even inside a lock, and the task may have caught it.
        if self._is_handed_back or time.monotonic() > self._expires or (deadline and deadline <= datetime.now(UTC)):
            return False
        try:
            for reset in scope.after_try.values():
                reset()
            reason = leftovers.clear()
        except Exception as error:
            reason = f"it cannot be put back as it was ({error})"
        if reason:
            log.info("This process is not reused, as %s.", reason)
            return False
        if stamps := leftovers.new_modules():
            self._own = self._own.having_read(Reads(paths=stamps))
        ending.flush_output()
        self._cpu_before = processes.own_usage().cpu_seconds
        return True

    def _next_order(self) -> RunTry:
        frame = self._client.wait_idle()
        if frame.op == Op.START and not (
            self._own.files_are_fresh() and self._own.secrets_are_fresh(self._client.host)
        ):
            self._client.send(Op.DECLINED)
            frame = self._client.wait_idle()
        if frame.op == Op.LEAVE:
            self._leave()
        return _ORDER.decode(_START.decode(frame.payload).order)

    def _leave(self) -> NoReturn:
        """Run the exit handlers, which by now have neither a log nor a try to make calls for."""
        rpc.connect(cast(Server, _NoTry()))
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        self._has_failed = False
        self._exit()


class _NoTry:
    def __getattr__(self, method: str) -> NoReturn:
        raise UserError(f"{method} works only inside a task.")
