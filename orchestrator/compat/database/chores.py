"""Airflow's functions that maintenance DAGs call. Each asks the server, which audits it."""

import codecs
import logging
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from orchestrator.compat.database.sessions import create_session
from orchestrator.model.protocol import CleanRequest
from orchestrator.model.records import TryKey
from orchestrator.model.row_changes import RowChange
from orchestrator.sdk import rows
from orchestrator.sdk.arguments import as_instant, as_list
from orchestrator.sdk.exceptions import DagNotFound, InvalidArguments
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.rpc import server

log = logging.getLogger("airflow.task")


def run_cleanup(
    *,
    clean_before_timestamp: datetime,
    table_names: Iterable[str] | None = None,
    dag_ids: Iterable[str] | None = None,
    exclude_dag_ids: Iterable[str] | None = None,
    dry_run: bool = False,
    verbose: bool = False,
    confirm: bool = True,
    skip_archive: bool = False,
    session: object = None,
    batch_size: int | None = None,
) -> None:
    """Do what `orch db clean` does. There are no archive tables."""
    if confirm and not dry_run:
        raise InvalidArguments("Nobody can answer a question in a task. Call run_cleanup() with confirm=False.")
    if not (before := as_instant(clean_before_timestamp, "clean_before_timestamp")):
        raise InvalidArguments("run_cleanup() needs a clean_before_timestamp.")
    tables, only, spared = (tuple(as_list(names)) for names in (table_names, dag_ids, exclude_dag_ids))
    summary = server().clean_history(CleanRequest(before, tables, only, spared, batch_size, dry_run))
    log.info("%s %s.", "A real run would delete" if dry_run else "Deleted", summary or "nothing")


def delete_dag(dag_id: str, keep_records_in_log: bool = True, session: object = None) -> int:
    """The audit log always keeps its entries."""
    if server().get_dag(dag_id) is None:
        raise DagNotFound(f"There is no DAG {dag_id!r}.")
    rows.change([RowChange("dag", "purge", (dag_id,))])
    return 1


def merge_conn(conn: Any, session: object = None) -> None:
    """Store a connection, unless there is one with its id."""
    if server().get_connection(conn.conn_id) is None:
        with create_session() as own:
            own.add(conn)


def _marking_runs(state: str) -> Any:
    def mark(
        *,
        dag: Any,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        commit: bool = False,
        session: object = None,
    ) -> list[TaskInstance]:
        """Return the task instances that the mark changes."""
        found = DagRun.find(dag.dag_id, run_id, execution_date) if run_id or execution_date else []
        changed = [ti for run in found for ti in run.get_task_instances() if _is_changed_by(ti, state)]
        for run in found if commit else ():
            run.set_state(state)
        return changed

    return mark


def _is_changed_by(ti: TaskInstance, state: str) -> bool:
    return ti.state != state if state == "success" else state == "failed" and ti.end_date is None


set_dag_run_state_to_success = _marking_runs("success")
set_dag_run_state_to_failed = _marking_runs("failed")
set_dag_run_state_to_queued = _marking_runs("queued")


class TaskLogReader:
    """It reads what a try has logged so far, with its secrets masked, wherever the log lies."""

    supports_read = True
    supports_external_link = False

    def read_log_stream(self, ti: Any, try_number: int | None, metadata: dict[str, Any]) -> Iterator[str]:
        """Without a number, it reads every try."""
        for number in range(1, ti.try_number + 1) if try_number is None else [try_number]:
            key, offset = TryKey(ti.dag_id, ti.run_id, ti.task_id, ti.map_index, number), 0
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            piece, size = server().read_log(key, offset)
            while piece:
                yield decoder.decode(piece)
                offset += len(piece)
                # A task that logs what it reads of its own log would never reach the end.
                piece = server().read_log(key, offset)[0] if offset < size else b""

    def read_log_chunks(self, ti: Any, try_number: int | None, metadata: Any) -> tuple[Any, dict[str, Any]]:
        text = "".join(self.read_log_stream(ti, try_number, {}))
        return [[(ti.hostname or "", text)]], {"end_of_log": True, "log_pos": len(text)}
