"""Routes each ticket to its executor, so that the scheduler deals with all of them as one."""

import contextlib
import logging
from collections.abc import Mapping, Sequence

from orchestrator.errors import UserError
from orchestrator.executors.base import Dispatch, Executor
from orchestrator.executors.choice import choose
from orchestrator.executors.local import LocalExecutor
from orchestrator.store import waits
from orchestrator.store.database import Database
from orchestrator.store.lost_tries import refuse
from orchestrator.worker import loop  # noqa: F401  # The worker is a fork, so it shares the memory of these modules.
from orchestrator.worker.process import WorkerOptions, WorkerProcess

log = logging.getLogger(__name__)


class Executors:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._choice = choose(db.settings)
        self.any_is_remote = any(kind.is_remote for kind in self._choice.kinds)
        sends_logs = self.any_is_remote or db.settings.logging.remote_logging
        self.local_worker = WorkerProcess(db.settings, WorkerOptions(sends_logs=sends_logs, relays=not sends_logs))
        self._executors = {kind: kind(db, self.local_worker) for kind in self._choice.kinds}
        self._holdups: dict[str, str] | None = None

    def is_local(self, dispatch: Dispatch) -> bool:
        """Return whether its executor would do nothing but pass it to the local worker."""
        with contextlib.suppress(UserError):
            return self._choice.route(dispatch.task).submit is LocalExecutor.submit
        return False

    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        for executor, its_own in self._by_executor(dispatches).items():
            if its_own:
                executor.submit(its_own)

    def resubmit(self, unclaimed: Sequence[Dispatch]) -> None:
        for executor, its_own in self._by_executor(unclaimed).items():
            executor.resubmit(its_own)

    def publish_holdups(self, unclaimed: Sequence[Dispatch], of_dags: Mapping[str, str]) -> None:
        causes = {waits.dag_token(dag_id): cause for dag_id, cause in of_dags.items()} | {
            dispatch.ticket.token: cause
            for executor, its_own in self._by_executor(unclaimed).items()
            for dispatch in its_own
            if (cause := executor.holdup(dispatch))
        }
        if causes != self._holdups:
            with self._db.write() as tx:
                waits.set_holdups(tx, causes)
            for cause in set(causes.values()).difference((self._holdups or {}).values()):
                log.warning("Tasks are waiting. %s", cause)
            self._holdups = causes

    def tend(self) -> None:
        for executor in self._executors.values():
            executor.tend()

    def close(self) -> None:
        for executor in self._executors.values():
            executor.close()

    def _by_executor(self, dispatches: Sequence[Dispatch]) -> dict[Executor, list[Dispatch]]:
        """A task that asks for an executor that is not there fails."""
        lists: dict[Executor, list[Dispatch]] = {executor: [] for executor in self._executors.values()}
        for dispatch in dispatches:
            try:
                lists[self._executors[self._choice.route(dispatch.task)]].append(dispatch)
            except UserError as error:
                refuse(self._db, dispatch.ticket, str(error), is_final=True)
        return lists
