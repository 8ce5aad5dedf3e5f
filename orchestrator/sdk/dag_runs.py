"""What a DAG can tell of its schedule, and of its runs so far."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import pendulum

from orchestrator.model.timetables import CronIntervals, DeltaIntervals
from orchestrator.sdk import rows
from orchestrator.sdk.arguments import as_utc, plain_utc
from orchestrator.sdk.exceptions import InvalidArguments
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.rpc import server
from orchestrator.sdk.schedule import timetable_spec
from orchestrator.sdk.ticks import iter_ticks
from orchestrator.sdk.timetables import DagRunInfo, DataInterval, TimeRestriction

_FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC)


class DagRuns:
    dag_id: str
    timetable: Any

    @property
    def time_restriction(self) -> TimeRestriction:
        raise NotImplementedError

    def iter_dagrun_infos_between(self, earliest: datetime | None, latest: datetime) -> Iterator[DagRunInfo]:
        """Yield the runs with logical dates from `earliest`, or else the start date, to `latest`."""
        first = earliest or self.time_restriction.earliest
        if first is None:
            raise InvalidArguments(f"The DAG {self.dag_id!r} has no start_date, so `earliest` must be given.")
        if self.timetable.partitioned:
            return (info for info in self.timetable.iter_partition_dagrun_infos(earliest=first, latest=latest))
        return map(DagRunInfo.of, iter_ticks(self.timetable, first, latest, first))

    def following_schedule(self, dttm: datetime) -> pendulum.DateTime | None:
        after = plain_utc(dttm)
        ticks = iter_ticks(self.timetable, after, _FAR_FUTURE, after)
        return next((pendulum.instance(tick.logical_date) for tick in ticks if tick.logical_date > after), None)

    def previous_schedule(self, dttm: datetime) -> pendulum.DateTime | None:
        spec, before = timetable_spec(self.timetable), plain_utc(dttm)
        if not isinstance(spec, CronIntervals | DeltaIntervals):
            return None
        start, end = spec.manual_interval(before)
        return pendulum.instance(end if end < before else start)

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> list[pendulum.DateTime]:
        infos = self.iter_dagrun_infos_between(start_date, end_date or datetime.now(UTC))
        return [info.logical_date or info.run_after for info in infos]

    date_range = get_run_dates

    def get_run_data_interval(self, run: DagRun) -> DataInterval:
        return DataInterval._make(as_utc("date", each) for each in (run.data_interval_start, run.data_interval_end))

    def get_is_paused(self, session: object = None) -> bool | None:
        record = server().get_dag(self.dag_id)
        return record.is_paused if record else None

    def get_is_active(self, session: object = None) -> bool | None:
        record = server().get_dag(self.dag_id)
        return record.is_active if record else None

    is_paused = property(get_is_paused)

    def get_dagrun(
        self, execution_date: datetime | None = None, run_id: str | None = None, session: object = None
    ) -> DagRun | None:
        return next(iter(DagRun.find(self.dag_id, run_id, execution_date)), None)

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return DagRun.latest(self.dag_id, external_trigger=None if include_externally_triggered else False)

    def get_latest_execution_date(self, session: object = None) -> datetime | None:
        run = DagRun.latest(self.dag_id)
        return run.logical_date if run else None

    latest_execution_date = property(get_latest_execution_date)

    def get_dagruns_between(self, start_date: datetime, end_date: datetime, session: object = None) -> list[DagRun]:
        return DagRun.find(self.dag_id, execution_start_date=start_date, execution_end_date=end_date)

    def clear(
        self,
        task_ids: Collection[str | tuple[str, int]] | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        only_failed: bool = False,
        only_running: bool = False,
        *,
        run_id: str | None = None,
        dag_run_state: object = None,
        include_subdags: bool = True,
        session: object = None,
    ) -> int:
        """Clear the task instances that match, and count them. Their runs are queued again."""
        return rows.clear(self.dag_id, task_ids, start_date, end_date, only_failed, only_running, run_id=run_id)

    def get_active_runs(self) -> list[datetime | None]:
        return [run.logical_date for run in DagRun.find(self.dag_id, state="running")]

    def get_num_active_runs(self, external_trigger: bool | None = None, session: object = None) -> int:
        return len(DagRun.find(self.dag_id, state="running", external_trigger=external_trigger))

    def get_task_instances(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        state: str | Iterable[str | None] | None = None,
        session: object = None,
    ) -> list[TaskInstance]:
        """Return the DAG's task instances since `start_date`, or else of the last 30 days."""
        since = start_date or datetime.now(UTC) - timedelta(days=30)
        runs = DagRun.find(self.dag_id, execution_start_date=since, execution_end_date=end_date)
        return [ti for run in runs for ti in run.get_task_instances(state)]
