"""New runs, from ticks and from asset events."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from orchestrator.model import lateness
from orchestrator.model.edits import with_period
from orchestrator.model.plan import Plan
from orchestrator.model.runs import next_tick, run_id_for
from orchestrator.model.states import RunType
from orchestrator.model.ticks import INSTANT, Tick
from orchestrator.model.timetables import Continuous, Custom
from orchestrator.scheduler.active import ActiveDag
from orchestrator.store import assets, dags, runs, undo

TICKS_PER_STEP = 200
TIMETABLE_PATIENCE = timedelta(seconds=3)
STALE_TICK = timedelta(minutes=1)


class Creation:
    """One DAG's runs are made only as there is room for them, so a catch-up of any length costs no memory."""

    def __init__(self, tx: Connection, dag: ActiveDag, plan: Plan, active: int, now: datetime) -> None:
        self.created = 0
        self.known: list[runs.RunStatus] = []
        """Those of the new runs that were made together are here, so they need not be looked up."""
        self.next_time: datetime | None = None
        self.needs_more_ticks = False
        self._tx, self._dag, self._plan, self._spec = tx, dag, plan, plan.spec
        self._active, self._now = active, now
        self._follow_ticks()
        if self._spec.assets and not dag.status.partition_rules and self._has_room:
            self._follow_assets()

    @property
    def _has_room(self) -> bool:
        most = 1 if isinstance(self._spec.timetable, Continuous) else self._spec.max_active_runs
        return self._active + self.created < most

    def _follow_ticks(self) -> None:
        status, before = self._dag.status, self._dag.status.last_tick
        tick, awaited = next_tick(self._spec, status.dates, before, self._now), status.awaited_since
        due: list[runs.DueTick] = []
        for _ in range(TICKS_PER_STEP):
            if not self._has_room:
                self._create(due)  # A date that turns out to have a run leaves room for one more.
            self.next_time = self._due_at(tick) if tick else None
            if tick is None or self.next_time is None or self.next_time > self._now:
                break
            self.created += 1
            due.append((tick, lateness.overdue_since(self._spec, awaited, tick, self._now)))
            status.last_tick, tick = tick, next_tick(self._spec, status.dates, tick, self._now)
            awaited = lateness.awaited_after(awaited, status.last_tick, tick)
        self._create(due)
        if status.last_tick and status.last_tick != before:
            status.last_tick = with_period(self._spec.timetable, status.last_tick)
            dags.set_last_tick(self._tx, status.dag_id, status.last_tick)
        awaited = lateness.awaited_next(self._spec, awaited, tick, self._now)
        if awaited != status.awaited_since:
            status.awaited_since = awaited
            dags.set_awaited(self._tx, status.dag_id, awaited)
        if isinstance(self._spec.timetable, Custom) and status.dates.upcoming:
            self.needs_more_ticks |= tick is None

    def _due_at(self, tick: Tick) -> datetime | None:
        if not self._has_room:
            # A run that is kept out still misses its SLA, so by then it joins the line at the gate.
            sla = self._plan.shortest_sla
            is_first_in_line = not self.created and self._active <= len(self._dag.runs)
            is_clocked = not isinstance(self._spec.timetable, Continuous)
            return tick.run_after + sla if sla is not None and is_first_in_line and is_clocked else None
        may_be_outdated = isinstance(self._spec.timetable, Custom) and not self._spec.catchup
        if may_be_outdated and tick.run_after + STALE_TICK < self._now and self._dag.doubted_tick != tick:
            self._dag.doubted_tick, self.needs_more_ticks = tick, True
            return self._now + TIMETABLE_PATIENCE
        return tick.run_after

    def _create(self, due: list[runs.DueTick]) -> None:
        """Empty the list, whose ticks have been counted as created."""
        if due and (made := runs.create_together(self._tx, self._dag.status, due, self._now)):
            self.known += made
        else:
            for each in due:
                self._create_for(*each)
        due.clear()

    def _create_for(self, tick: Tick, overdue_since: datetime | None) -> None:
        """A date that has a run already is stepped past."""
        key = self._spec, RunType.SCHEDULED, tick
        if run_pk := runs.standing_for(self._tx, *key):
            undo.owe_tick(self._tx, run_pk, tick)
        # A backfill that was cancelled just before that write may have taken the run away.
        if run_pk is None or runs.standing_for(self._tx, *key) is None:
            runs.create_for_tick(
                self._tx, self._dag.status, RunType.SCHEDULED, tick, self._now, overdue_since=overdue_since
            )
        else:
            self.created -= 1

    def _follow_assets(self) -> None:
        assert self._spec.assets
        dag_id = self._spec.dag_id
        if not self._spec.assets.is_met(assets.updated(self._tx, dag_id, self._spec.assets)):
            return
        events = assets.waiting(self._tx, dag_id)
        is_dated = self._spec.dialect == 2
        run_type = RunType.DATASET_TRIGGERED if is_dated else RunType.ASSET_TRIGGERED
        moment = max(event.timestamp for event in events)
        while runs.existing(self._tx, dag_id, run_id_for(run_type, 2, None, moment), moment if is_dated else None):
            moment += INSTANT
        sources = [event.source_run for event in events if event.source_run]
        start = min(filter(None, (run.data_interval_start for run in sources)), default=moment)
        end = max(filter(None, (run.data_interval_end for run in sources)), default=moment)
        date, interval = (moment, (start, end)) if is_dated else (None, None)
        run_pk = runs.create(
            self._tx, self._dag.status, run_type, self._now, run_after=moment, logical_date=date, interval=interval
        )
        self.created += 1
        assets.consume(self._tx, dag_id, (event.id for event in events), run_pk)
