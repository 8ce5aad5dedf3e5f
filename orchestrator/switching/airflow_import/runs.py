"""One DAG's runs, a batch to a transaction, so that each run is there whole or not at all."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.model.plan import Plan
from orchestrator.model.runs import DagStatus
from orchestrator.model.spec import DagSpec, TaskSpec
from orchestrator.model.states import UNFINISHED_RUN, RunState, RunType
from orchestrator.store import change_log, dags, removal, schema
from orchestrator.store.database import Database
from orchestrator.store.upkeep import bulk, imported
from orchestrator.switching.airflow_import import serde
from orchestrator.switching.airflow_import.deadlines import Deadlines
from orchestrator.switching.airflow_import.instances import Instances, Run
from orchestrator.switching.airflow_import.logs import Logs
from orchestrator.switching.airflow_import.report import Report
from orchestrator.switching.airflow_import.source import Source

INSTANCES_AT_ONCE, RUNS_AT_ONCE = 5000, 500

_RUN_TYPES = {kind.value: kind for kind in RunType}
_RUN_STATES = {RunState.SUCCESS: RunState.SUCCESS} | dict.fromkeys(UNFINISHED_RUN, RunState.QUEUED)
_DATES = ("logical_date", "data_interval_start", "data_interval_end", "start_date", "end_date")
_COLUMNS = (
    "id",
    "run_id",
    "run_type",
    "state",
    "conf",
    "run_after",
    "queued_at",
    "log_template_id",
    *_DATES,
    "partition_key",
    "partition_date",
)


class Runs:
    def __init__(
        self, db: Database, source: Source, logs: Logs, report: Report, dag: DagStatus, *, has_xcom_backend: bool
    ) -> None:
        self._db, self._source, self._report, self._dag = db, source, report, dag
        spec, self._instance_count = self._spec_with_former_tasks()
        with db.write() as tx:
            self._version_id = imported.save_version(tx, spec, utcnow())
        self._deadlines = Deadlines(source, report, dag, db.cipher)
        self.instances = Instances(source, logs, report, Plan(spec), dag.file, has_xcom_backend)

    def bring_over(self, advance: Callable[[int], None]) -> None:
        for batch in self._batches():
            with self._db.write() as tx:
                if runs := self._add(tx, batch):
                    self.instances.bring_over(tx, runs)
            advance(len(batch))

    def _spec_with_former_tasks(self) -> tuple[DagSpec, int]:
        """Return the spec with the tasks that only its history has, and the number of the DAG's instances."""
        with self._db.read() as tx:
            plan = dags.plan(tx, self._dag.version_id)
        ti = self._source.table("task_instance")
        query = sa.select(ti["task_id"], sa.func.max(ti["operator"]), sa.func.count()).group_by(ti["task_id"])
        found = sorted(self._source.rows(query.where(ti["dag_id"] == self._dag.dag_id)))
        former = [
            TaskSpec(task_id=name, operator=operator or "") for name, operator, _ in found if name not in plan.tasks
        ]
        return replace(plan.spec, tasks=(*plan.spec.tasks, *former)), sum(count for _, _, count in found)

    def _batches(self) -> Iterator[Sequence[Any]]:
        run = self._source.table("dag_run")
        pks = sorted(row.id for row in self._source.rows(run.select("id").where(run["dag_id"] == self._dag.dag_id)))
        size = max(1, min(RUNS_AT_ONCE, INSTANCES_AT_ONCE * len(pks) // max(1, self._instance_count)))
        query = run.select(*_COLUMNS).order_by(run["id"])
        if "dag_run_note" in self._source:
            note = self._source.table("dag_run_note")
            query = query.add_columns(note["content"]).outerjoin(note.clause, note["dag_run_id"] == run["id"])
        for start in range(0, len(pks), size):
            yield self._source.rows(query.where(run["id"].in_(pks[start : start + size])))

    def _add(self, tx: Connection, batch: Sequence[Any]) -> dict[int, Run]:
        """Store and return the runs that are new, or that Airflow has changed since the last import."""
        dates = [row.logical_date for row in batch if row.logical_date]
        known = imported.runs_like(tx, self._dag.dag_id, [row.run_id for row in batch], dates)
        removal.delete_runs(tx, [run.id for run in known if run.is_test])
        by_id = {run.run_id: run for run in known if not run.is_test}
        by_date = {run.logical_date: run for run in by_id.values() if run.logical_date}
        written: dict[int, tuple[Any, dict[str, Any]]] = {}
        new, unchanged = [], {}
        for row in batch:
            own = by_id.get(row.run_id) or by_date.get(row.logical_date)
            if own and own.state not in UNFINISHED_RUN and (own.state, own.end_date) == (row.state, row.end_date):
                if own.is_untouched:
                    unchanged[row.id] = own.id, row  # Airflow may have fired its deadlines since.
                continue
            if own and not own.is_untouched:
                self._report.leave(
                    "Runs that orch has made or changed itself, and keeps as it has them", self._name(row)
                )
                continue
            written[row.id] = row, self._run(row)
            if own:
                imported.replace_run(tx, own.id, written[row.id][1])
            else:
                new.append(written[row.id][1])
        bulk.insert(tx, schema.dag_run, new)
        if written:
            change_log.note_everything(tx)
        self._report.brought["run"] += len(written)
        pks = imported.run_keys(tx, self._dag.dag_id, [row.run_id for row, _ in written.values()])
        self._deadlines.bring_over(tx, unchanged | {pk: (pks[row.run_id], row) for pk, (row, _) in written.items()})
        return {pk: Run(pks[row.run_id], row, ours["state"] is RunState.QUEUED) for pk, (row, ours) in written.items()}

    def _run(self, row: Any) -> dict[str, Any]:
        """An unfinished run is queued again: it passes the gate like any other, and its time-out starts anew."""
        state = _RUN_STATES.get(row.state, RunState.FAILED)
        obstacle = "A backfill that its command had not finished" if self._is_stray_backfill(row) else None
        try:
            conf = serde.convert(row.conf, self._dag.file)
        except serde.Unreadable as what:
            self._report.leave(f"The conf of runs where it is {what}", self._name(row))
            conf, obstacle = "{}", "A run that cannot go on without its conf"
        if obstacle and state is RunState.QUEUED:
            self._report.flag(f"{obstacle} is marked failed. Clear it to run it", self._name(row))
            state = RunState.FAILED
        run_type = _RUN_TYPES.get(row.run_type, RunType.MANUAL)
        interval_end = row.data_interval_end if run_type in (RunType.SCHEDULED, RunType.BACKFILL) else None
        run_after = row.run_after or interval_end or row.logical_date
        goes_on = state is RunState.QUEUED
        start, end = row.data_interval_start, row.data_interval_end
        if row.logical_date and not end:
            start, end = self._interval(row.logical_date, run_type)
        return {
            "dag_id": self._dag.dag_id,
            "run_id": row.run_id,
            "run_type": run_type,
            "state": state,
            "logical_date": row.logical_date,
            "data_interval_start": start,
            "data_interval_end": end,
            "run_after": run_after,
            "sort_date": row.logical_date or run_after,
            "conf": conf if conf.startswith("{") else "{}",
            "version_id": self._version_id,
            "queued_at": row.queued_at or row.start_date or run_after,
            "start_date": None if goes_on else row.start_date,
            "end_date": None if goes_on else row.end_date or row.start_date or run_after,
            "partition_key": row.partition_key,
            "partition_date": row.partition_date,
            "note": getattr(row, "content", None),
        }

    def _interval(self, logical_date: Any, run_type: RunType) -> tuple[Any, Any]:
        """Runs from before Airflow 2.2 have no data interval, so it is worked out from the timetable."""
        timetable = self.instances.plan.spec.timetable
        if run_type is RunType.MANUAL:
            return timetable.manual_interval(logical_date)
        tick = next(timetable.between(logical_date, logical_date, logical_date), None)
        return (tick.start, tick.end) if tick else (logical_date, logical_date)

    def _is_stray_backfill(self, row: Any) -> bool:
        """Airflow 2's scheduler never takes up a backfill's run, however long ago it was abandoned."""
        return bool(self._source.generation == 2 and row.run_type == RunType.BACKFILL)

    def _name(self, row: Any) -> str:
        return f"{self._dag.dag_id} {row.run_id}"
