"""The home's database and DAGs, for authors' code that no server has started."""

import atexit
import contextlib
import functools
import pdb
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO, cast

from orchestrator.actions.trigger import trigger
from orchestrator.airflow_options.review import refuse_lacking
from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.files import modules
from orchestrator.files.checkouts import Checkouts
from orchestrator.forkserver.isolation.tenants import check_is_tenant
from orchestrator.model.code import CodeRef
from orchestrator.model.protocol import NewRun, Server
from orchestrator.model.records import RunRecord
from orchestrator.parsing import ownership
from orchestrator.parsing.refresh import other_folder
from orchestrator.queries.principal import Principal
from orchestrator.runtime import loader
from orchestrator.runtime.log import log_to_stdout
from orchestrator.sdk import masking, rpc
from orchestrator.sdk.dag import DAG
from orchestrator.store import dags, revisions
from orchestrator.store.database import Database
from orchestrator.store.setup import open_database
from orchestrator.worker.backend.maintenance import MaintenanceCalls
from orchestrator.worker.backend.state import StateCalls


class LocalCalls(StateCalls, MaintenanceCalls):
    sees_tests = True

    def __init__(self, db: Database) -> None:
        super().__init__(db, modules.own_team())
        self._who = Principal.of_code(db, "script", self.team)

    def trigger_run(self, run: NewRun) -> RunRecord:
        ownership.check_may_write(self.db)
        return trigger(self._who, run)

    def __getattr__(self, method: str) -> Any:
        raise UserError(f"{method} works only inside a task.")


class _Masked:
    """This stream keeps secrets out of what is printed, as a try's keeper would."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(masking.masker.mask(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@functools.cache
def real_database() -> Database:
    return open_database(settings())


@functools.cache
def database() -> Database:
    """Return the database for test runs. It is a throwaway one if the dags folder is not the scheduler's."""
    refuse_lacking(settings())
    real = real_database()
    if ownership.is_own(real):
        return real
    print(ownership.NOTHING_IS_STORED.format(real.settings.dags_folder), file=sys.stderr)
    until_exit = contextlib.ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(other_folder(real))


def local_server() -> Server:
    return cast(Server, LocalCalls(real_database()))


def load_dag(db: Database, dag_id: str) -> DAG:
    with db.read() as tx:
        code = dags.get(tx, dag_id).code
    return loader.load(enter(db, code)).dag(dag_id)


def enter(db: Database, code: CodeRef) -> Path:
    """Make this a process for `code`, and return its file. A checkout is held until the process ends."""
    check_is_tenant(db.settings, code.team)
    Checkouts(db.settings, functools.partial(revisions.read_page, db)).hold(code)
    loader.prepare_process()
    file = modules.enter(code)
    rpc.connect(None)  # A plugin may have made a call before the team was known.
    return file


@contextlib.contextmanager
def serving(calls: object) -> Iterator[None]:
    log_to_stdout()
    rpc.connect(cast(Server, calls))
    try:
        with contextlib.redirect_stdout(_Masked(sys.stdout)), contextlib.redirect_stderr(_Masked(sys.stderr)):
            yield
    finally:
        rpc.connect(None)


def debug(error: BaseException) -> None:
    pdb.post_mortem(error.__traceback__)
