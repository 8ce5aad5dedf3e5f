"""A process that runs one try after another, for tasks with `executor_config={"reuse_process": True}`.

Its keeper treats each try as a child of its own. A process that is in any doubt ends as that of an ordinary try does.
"""

import contextlib
import contextvars
import logging
import os
import resource
import time
from datetime import UTC, datetime
from typing import NamedTuple, NoReturn, cast

import msgspec

from orchestrator.errors import UserError
from orchestrator.files import modules
from orchestrator.forkserver import processes
from orchestrator.forkserver.client import Client
from orchestrator.forkserver.wire import BRIEF, Op, Orders, Start
from orchestrator.model.orders import RunTry
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.parsed import Reads
from orchestrator.model.protocol import Server
from orchestrator.model.states import TaskState
from orchestrator.runtime import ending, imports, loader
from orchestrator.runtime.leftovers import Leftovers
from orchestrator.runtime.shared import SharedImport
from orchestrator.runtime.try_process import TryProcess
from orchestrator.sdk import rpc, scope, templating

log = logging.getLogger("airflow.task")

OLDEST = 300.0
"""This bounds the age of what an import has read unwatched, such as the clock."""
BRIEF_SECONDS, STREAK = 0.003, 16
"""A try is brief if it takes less CPU time and waits for nothing. After so many in a row, the process takes batches."""
MARGIN = 0.005
"""So near the end of a batch's time, the process leaves the rest to others."""

_START = msgspec.json.Decoder(Start)
_ORDER = msgspec.json.Decoder(RunTry)
_ORDERS = msgspec.json.Decoder(Orders)
_clock = time.monotonic
"""A task that fakes the time must not reach this."""


class _Counts(NamedTuple):
    own: ResourceUsage = ResourceUsage()
    of_children: ResourceUsage = ResourceUsage()
    waits: int = 0

    @classmethod
    def now(cls) -> "_Counts":
        own, of_children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return cls(processes.usage_of(own), processes.usage_of(of_children), own.ru_nvcsw)

    def since(self, before: "_Counts") -> ResourceUsage:
        """The peak of the children is never reset, so it counts only for a try that has had some."""
        of_children = self.of_children.cpu_seconds - before.of_children.cpu_seconds
        peak = max(self.own.peak_memory or 0, (self.of_children.peak_memory or 0) if of_children else 0)
        return ResourceUsage(self.own.cpu_seconds - before.own.cpu_seconds + of_children, peak)


class ReusedProcess(TryProcess):
    def __init__(self, client: Client, shared: SharedImport, memory_limit: int | None) -> None:
        super().__init__(client, shared)
        self._memory_limit = memory_limit
        self._own = SharedImport(Reads())
        """This holds the file, and what this process has read for itself. The keeper checks the rest."""
        self._expires = time.monotonic() + OLDEST
        self._before = _Counts()
        self._brief_tries = 0
        self._batch: Orders | None = None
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
        self._client.tell_soon("finish_try", outcome, self._usage())

    def _usage(self) -> ResourceUsage:
        """Return what this try has used, and note whether it was brief."""
        usage = (counts := _Counts.now()).since(self._before)
        has_waited, self._client.has_asked = counts.waits != self._before.waits or self._client.has_asked, False
        self._brief_tries = 0 if has_waited or usage.cpu_seconds > BRIEF_SECONDS else self._brief_tries + 1
        return usage

    def _tidy_up(self, leftovers: Leftovers) -> bool:
        """Undo what the try has changed, and return whether the process is fit for another."""
        deadline = self._order.deadline
        # A time-out strikes anywhere, even inside a lock, and the task may have caught it.
        if self._is_handed_back or time.monotonic() > self._expires or (deadline and deadline <= datetime.now(UTC)):
            return False
        try:
            templating.put_back_templates()
            for reset in scope.after_try.values():
                reset()
            reason = leftovers.clear() or (None if self._batch and self._batch.followers else leftovers.excess())
        except Exception as error:
            reason = f"it cannot be put back as it was ({error})"
        if reason:
            log.info("This process is not reused, as %s.", reason)
            return False
        if stamps := leftovers.new_modules():
            self._own = self._own.having_read(Reads(paths=stamps))
        ending.flush_output()
        return True

    def _next_order(self) -> RunTry:
        if order := self._next_of_batch():
            return order
        frame = self._client.wait_idle(BRIEF * (self._brief_tries >= STREAK), rings=self._batch is not None)
        self._batch = _ORDERS.decode(frame.payload) if frame.op == Op.BATCH else None
        if frame.op != Op.LEAVE and not self._is_fresh():
            self._client.send(Op.DECLINED)
            frame = self._client.wait_idle(rings=True)
        if frame.op == Op.LEAVE:
            self._leave()
        self._before = _Counts.now()
        return _ORDER.decode(_START.decode(self._batch.start if self._batch else frame.payload).order)

    def _next_of_batch(self) -> RunTry | None:
        batch = self._batch
        if not (batch and batch.followers and _clock() < batch.until - MARGIN and _print(batch.boundary)):
            return None
        self._client.send(Op.NEXT)
        self._client.id, order = batch.followers.pop(0)
        if _clock() >= batch.until:  # The keeper may have given the order to another process.
            self._client.send(Op.DECLINED)
            self._leave()
        self._before = _Counts.now()
        return _ORDER.decode(order)

    def _is_fresh(self) -> bool:
        return self._own.files_are_fresh() and self._own.secrets_are_fresh(self._client.host)

    def _exit(self) -> NoReturn:
        self._client.flush()
        super()._exit()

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


def _print(boundary: bytes) -> bool:
    with contextlib.suppress(OSError):  # A task may have left the pipe unblocked, and full.
        return bool(os.write(1, boundary))
    return False
