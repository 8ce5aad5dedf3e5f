"""Backfills: a run for each tick in a range of dates, on the scheduler's normal path, even if the DAG is paused."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.actions import revisions
from orchestrator.actions.races import retries_lost_races
from orchestrator.actions.selection import check_range, is_among, place_of, with_setups
from orchestrator.actions.trigger import check_conf, check_logical_date, runnable_dag
from orchestrator.clock import utcnow
from orchestrator.errors import Clash, UserError, blaming
from orchestrator.model.plan import Plan
from orchestrator.model.roles import Role
from orchestrator.model.runs import DagStatus, check_run_type, next_tick, partition_bound
from orchestrator.model.spec import DagSpec, Value
from orchestrator.model.states import FAILURES, Reprocess, RunState, RunType, TaskState
from orchestrator.model.ticks import Tick
from orchestrator.model.timetables import Continuous, CronPartitions, Custom, DeltaIntervals, DeltaTriggers, Never
from orchestrator.model.wording import counted
from orchestrator.model.zones import zone
from orchestrator.parsing.timetables import list_ticks
from orchestrator.queries.backfills import Progress, progress
from orchestrator.queries.principal import Principal
from orchestrator.store import audit, backfills, dags, inbox, interventions, runs, targets, undo
from orchestrator.store.database import Database
from orchestrator.store.runs import RunStatus
from orchestrator.store.targets import Target

MAX_RUNS = 100_000
_RECORDED = ("reset", "newest_first", "max_active_runs", "reprocess", "conf")
_AUDITED = ("reset", "mark_success", "include_unfinished")
_INSTANCES_AT_ONCE = 5000
"""Keeps each transaction short, since on SQLite everyone else waits for it."""
_REPROCESSED = {
    Reprocess.NONE: (),
    Reprocess.FAILED: (RunState.FAILED,),
    Reprocess.COMPLETED: (RunState.FAILED, RunState.SUCCESS),
}


class BackfillRequest(Value, frozen=True, kw_only=True):
    dag_id: str
    first: datetime
    last: datetime
    """Both ends are inclusive, and refer to the logical date, or to the partition date on the timetable's clock."""
    reset: bool = False
    newest_first: bool = False
    mark_success: bool = False
    include_unfinished: bool = False
    """An interval that is not over runs now, on the data so far, and the schedule then steps past it."""
    conf: str | None = None
    """It is encoded by `model.values`. Without one, a run that exists keeps its own."""
    reprocess: Reprocess | None = None
    """Airflow 3's choice takes the place of `reset`: those runs start over, and all others that exist are kept."""
    max_active_runs: int | None = None
    """The DAG's own limit holds as well."""
    keep_revision: bool | None = None
    """This is for the runs that exist, as in a clear."""


class Treatment(StrEnum):
    CREATE = "create"
    RESUME = "resume"
    """What has succeeded stays, and the rest runs."""
    RESET = "reset"
    KEEP = "keep"
    LEAVE = "leave"
    """The interval is not over, so it is left to the schedule."""


_WORK = (Treatment.CREATE, Treatment.RESUME, Treatment.RESET)


class PlannedRun(NamedTuple):
    tick: Tick
    treatment: Treatment
    existing: RunStatus | None


class BackfillPlan(NamedTuple):
    request: BackfillRequest
    runs: list[PlannedRun]
    """The runs stand in the order in which they start. Dates that lie in the future have none."""

    @property
    def work(self) -> list[PlannedRun]:
        return [run for run in self.runs if run.treatment in _WORK]

    @property
    def counts(self) -> Counter[Treatment]:
        return Counter(run.treatment for run in self.runs)


def preview_backfill(who: Principal, request: BackfillRequest) -> BackfillPlan:
    with who.read(Role.USER, dag_id=request.dag_id) as tx:
        dag, spec = runnable_dag(tx, request.dag_id)
        check_run_type(spec, RunType.BACKFILL)
        if request.newest_first and dags.plan(tx, dag.version_id).looks_back:
            raise UserError(f"{dag.dag_id} cannot run backwards, because some of its tasks depend on their past.")
    if request.max_active_runs is not None and not 0 < request.max_active_runs < 2**31:
        raise UserError(f"A backfill's max_active_runs cannot be {request.max_active_runs}. Give 1 or more.")
    if not request.mark_success:
        with blaming("conf"):
            check_conf(spec, request.conf or "{}")
    if spec.partitioning and not spec.partitioning.at_runtime and not isinstance(spec.timetable, Never):
        ticks = _partitions(who, dag, spec, request)
        request = replace(request, first=partition_bound(spec, request.first), last=partition_bound(spec, request.last))
    else:
        request = replace(request, first=request.first.astimezone(UTC), last=request.last.astimezone(UTC))
        ticks = _ticks(who, dag, spec, request)
    with who.read(Role.USER, dag_id=request.dag_id) as tx:
        plan = BackfillPlan(
            request, _plan_runs(tx, spec, request, ticks[::-1] if request.newest_first else ticks, lock=False)
        )
        if request.keep_revision:
            revisions.check_can_keep(tx, dag.dag_id, (run.existing for run in plan.work if run.existing))
        return plan


def start_backfill(who: Principal, plan: BackfillPlan) -> int:
    """Returns the backfill's id. Each date is looked at afresh, so a plan that has aged does no harm."""
    request = plan.request
    with who.write(Role.USER, dag_id=request.dag_id) as tx:
        dag, spec = runnable_dag(tx, request.dag_id)
        options = {name: getattr(request, name) for name in _RECORDED} | {"created_by": who.name}
        check_run_type(spec, RunType.BACKFILL)
        backfill_id = backfills.create(tx, dag.dag_id, request.first, request.last, utcnow(), **options)
        flags = "".join(f", {name.replace('_', ' ')}" for name in _AUDITED if getattr(request, name))
        dates = " to ".join(end.isoformat(" ", "seconds") for end in (request.first, request.last))
        audit.record(tx, who.name, "backfill", dag.dag_id, f"Backfill {backfill_id}: {dates}{flags}")
    _queue(who, backfill_id, plan, spec)
    return backfill_id


def preview_resume(who: Principal, backfill_id: int) -> BackfillPlan:
    """Plan the dates that a cancelled backfill has not run, with the options that it was started with."""
    found = progress(who, backfill_id)
    with who.read(Role.USER, dag_id=found.dag_id) as tx:
        dates, (_, spec) = backfills.dropped_dates(tx, backfill_id), runnable_dag(tx, found.dag_id)
    if not (found.cancelled_at and dates):
        raise Clash(f"Backfill {backfill_id} of {found.dag_id} is {found.state}, and has no cancelled run to resume.")
    clock = zone(spec.partitioning.timezone) if spec.partitioning else UTC
    request = BackfillRequest(
        dag_id=found.dag_id,
        first=found.first_date.astimezone(clock),
        last=found.last_date.astimezone(clock),
        include_unfinished=True,  # Such an interval is among the dates only if it was asked for.
        **{name: value for name in _RECORDED if (value := getattr(found, name)) is not None},
    )
    plan = preview_backfill(who, request)
    return plan._replace(runs=[run for run in plan.runs if _date_of(run.tick) in dates])


def resume_backfill(who: Principal, backfill_id: int, plan: BackfillPlan | None = None) -> Progress:
    """Let a paused backfill go on, or give a cancelled one the runs of `preview_resume`."""
    if plan is None and not progress(who, backfill_id).cancelled_at:
        return pause_backfill(who, backfill_id, paused=False)
    plan = plan or preview_resume(who, backfill_id)
    dag_id = plan.request.dag_id
    if not plan.work:
        raise Clash(f"Backfill {backfill_id} of {dag_id} has nothing left to run: its dates have runs, or no tick.")
    with who.write(Role.USER, dag_id=dag_id) as tx:
        _, spec = runnable_dag(tx, dag_id)
        if not backfills.revive(tx, backfill_id):
            raise Clash(f"Someone else has just resumed backfill {backfill_id} of {dag_id}.")
        detail = f"Backfill {backfill_id}: {counted(len(plan.work), 'run')}"
        audit.record(tx, who.name, "resume_backfill", dag_id, detail)
    _queue(who, backfill_id, plan, spec)
    return progress(who, backfill_id)


def _queue(who: Principal, backfill_id: int, plan: BackfillPlan, spec: DagSpec) -> None:
    ticks, at_once = (run.tick for run in plan.work), 1 + _INSTANCES_AT_ONCE // (len(spec.tasks) + 10)
    try:
        while batch := list(islice(ticks, at_once)):
            _add_runs(who, plan.request, backfill_id, batch)
    except KeyboardInterrupt:
        cancel_backfill(who, backfill_id)
        raise


def _date_of(tick: Tick) -> datetime:
    return tick.partition_date or tick.start


def pause_backfill(who: Principal, backfill_id: int, *, paused: bool) -> Progress:
    """No run of a paused backfill starts. Those that have started go on."""
    found = progress(who, backfill_id)
    if found.cancelled_at:
        raise Clash(f"Backfill {backfill_id} of {found.dag_id} is cancelled. To carry on, resume it.")
    if found.is_over:
        raise Clash(f"Backfill {backfill_id} of {found.dag_id} has ended.")
    with who.write(Role.USER, dag_id=found.dag_id) as tx:
        if paused != found.is_paused:
            backfills.set_paused_at(tx, backfill_id, utcnow() if paused else None)
            inbox.post(tx, "dag", [found.dag_id])
            event = "pause_backfill" if paused else "unpause_backfill"
            audit.record(tx, who.name, event, found.dag_id, f"Backfill {backfill_id}")
    return progress(who, backfill_id)


@retries_lost_races
def cancel_backfill(who: Principal, backfill_id: int, *, finish_started: bool = True) -> int:
    """Make the runs that have not started as they were before the backfill, and return their number.

    One that someone has cleared or marked since becomes an ordinary run, which waits while the DAG is paused.
    """
    found = progress(who, backfill_id)
    dag_id = found.dag_id
    with who.write(Role.USER, dag_id=dag_id) as tx:
        if found.finished < found.total:
            backfills.set_cancelled(tx, backfill_id, who.name, utcnow())
        backfills.record_departures(tx, backfills.unfinished(tx, backfill_id))
        undone, owed = undo.apply(tx, backfill_id)
        dag, now = dags.get(tx, dag_id), utcnow()
        for tick in owed:
            runs.create_for_tick(tx, dag, RunType.SCHEDULED, tick, now)
        left = backfills.unfinished(tx, backfill_id)
        released = [pk for pk, state in left.items() if state is RunState.QUEUED or not finish_started]
        interventions.touch(tx, released, backfill_id=None)
        inbox.post(tx, "dag", [dag_id])
        detail = f"Backfill {backfill_id}: {counted(undone, 'run')} had not started"
        audit.record(tx, who.name, "cancel_backfill", dag_id, detail)
    return undone


def _ticks(who: Principal, dag: DagStatus, spec: DagSpec, request: BackfillRequest) -> list[Tick]:
    first, last, now = request.first, request.last, utcnow()
    if isinstance(spec.timetable, Never | Continuous):
        one, option = ("partition", "--partition-key KEY") if spec.partitioning else ("date", "-e DATE")
        raise UserError(
            f"{dag.dag_id} has no schedule of dates to fill. "
            f"For a single {one}: orch dags trigger {dag.dag_id} {option}"
        )
    check_logical_date(first)
    check_range(first, last)
    if first > now:
        raise UserError(f"The range starts at {first.isoformat()}, which is in the future.")
    ticks = list(islice(ticks_between(who.db, dag, spec, first, min(last, now), _anchor(dag, spec, now)), MAX_RUNS + 1))
    if not ticks:
        raise UserError(
            f"{dag.dag_id} has no run with a logical date from {first.isoformat()} to {min(last, now).isoformat()}. "
            f"Its schedule is: {spec.timetable.in_words}."
        )
    _check_size(ticks)
    # After an edit, the schedule's next interval may start between two firings. Its date must not get two runs.
    upcoming = next_tick(spec, dag.dates, dag.last_tick, now)
    starts = {upcoming.run_after: upcoming.start} if upcoming else {}
    return [replace(tick, start=starts.get(tick.run_after, tick.start)) for tick in ticks]


def _partitions(who: Principal, dag: DagStatus, spec: DagSpec, request: BackfillRequest) -> list[Tick]:
    """A partition counts once its date or its firing has come."""
    first, last, now = partition_bound(spec, request.first), partition_bound(spec, request.last), utcnow()
    check_range(first, last)
    if isinstance(spec.timetable, CronPartitions):
        found = spec.timetable.partitions_between(first, last)
    else:
        readings = (end.replace(tzinfo=UTC) for end in (request.first, request.last))
        found = iter(list_ticks(who.db, dag, *readings, by_partition=True))
    begun = takewhile(lambda tick: min(tick.run_after, tick.partition_date or tick.run_after) <= now, found)
    if not (ticks := list(islice(begun, MAX_RUNS + 1))):
        raise UserError(
            f"{dag.dag_id} has had no partition with a date from {first.isoformat()} to {last.isoformat()}. "
            f"Its schedule is: {spec.timetable.in_words}."
        )
    _check_size(ticks)
    return ticks


def _check_size(ticks: Sequence[Tick]) -> None:
    if len(ticks) > MAX_RUNS:
        raise UserError(
            f"A backfill may have {MAX_RUNS:,} runs, and this one reaches that at {ticks[-2].start.isoformat()}. "
            "Fill the range in parts."
        )


def _anchor(dag: DagStatus, spec: DagSpec, now: datetime) -> datetime | None:
    """A delta's own runs need not be in step with its start date, and a backfill beside them would double them."""
    if not isinstance(spec.timetable, DeltaIntervals | DeltaTriggers):
        return dag.dates.start
    if spec.catchup and not isinstance(spec.timetable.delta, timedelta):
        return dag.dates.start  # Months cannot be counted backwards: both 29 and 31 January lead to 29 February.
    tick = dag.last_tick or next_tick(spec, dag.dates, None, now)
    return tick.run_after if tick else dag.dates.start


def _plan_runs(
    tx: Connection, spec: DagSpec, request: BackfillRequest, ticks: Sequence[Tick], *, lock: bool
) -> list[PlannedRun]:
    existing, now = targets.runs_of_ticks(tx, spec, ticks, lock=lock), utcnow()

    def treatment_of(tick: Tick, run: RunStatus | None) -> Treatment:
        if run is None:
            return Treatment.CREATE if tick.run_after <= now or request.include_unfinished else Treatment.LEAVE
        if request.reprocess:
            return Treatment.RESET if run.state in _REPROCESSED[request.reprocess] else Treatment.KEEP
        return (
            Treatment.RESET if request.reset else Treatment.KEEP if run.state is RunState.SUCCESS else Treatment.RESUME
        )

    return [PlannedRun(tick, treatment_of(tick, run), run) for tick, run in zip(ticks, existing, strict=True)]


@retries_lost_races
def _add_runs(who: Principal, request: BackfillRequest, backfill_id: int, ticks: Sequence[Tick]) -> None:
    with who.write(Role.USER, dag_id=request.dag_id) as tx:
        dag, now = dags.get(tx, request.dag_id), utcnow()
        plan = dags.plan(tx, dag.version_id)
        planned = _plan_runs(tx, plan.spec, request, ticks, lock=True)
        reused = [run.existing for run in planned if run.existing and run.treatment is not Treatment.KEEP]
        backfills.forget_dropped(tx, backfill_id, [_date_of(run.tick) for run in planned if run.treatment in _WORK])
        _take_over(tx, request, backfill_id, plan, reused, now)
        new = (tick for tick, treatment, _ in planned if treatment is Treatment.CREATE)
        made = [_create(tx, dag, plan.spec, tick, request.conf or "{}", backfill_id, now) for tick in new]
        if request.mark_success:
            _succeed(tx, plan.spec, request, ticks, f"It was marked success by {who.name}, in a backfill.", now)
        else:
            undo.save_absence(tx, backfill_id, list(filter(None, made)))
        inbox.post(tx, "dag", [dag.dag_id])


def _take_over(
    tx: Connection, request: BackfillRequest, backfill_id: int, plan: Plan, reused: list[RunStatus], now: datetime
) -> None:
    run_pks = [run.id for run in reused]
    conf = {} if request.conf is None else {"conf": request.conf}
    if request.mark_success:
        interventions.touch(tx, run_pks, backfill_id=backfill_id, **conf)  # Reopening them would wipe their times.
        return
    instances = list(targets.find_instances(tx, reused))
    cleared = [each.pk for each in (instances if request.reset or request.reprocess else _to_redo(plan, instances))]
    undo.save(tx, backfill_id, run_pks, cleared)
    interventions.reopen(tx, run_pks, now, backfill_id=backfill_id, **conf)
    revisions.renew(tx, reused, request.keep_revision)
    interventions.clear(tx, cleared, now)


def _create(
    tx: Connection, dag: DagStatus, spec: DagSpec, tick: Tick, conf: str, backfill_id: int, now: datetime
) -> int | None:
    if runs.standing_for(tx, spec, RunType.BACKFILL, tick):
        return None
    run_after = min(tick.run_after, now)  # An unfinished interval that was asked for runs at once.
    return runs.create_for_tick(
        tx, dag, RunType.BACKFILL, tick, now, run_after=run_after, conf=conf, backfill_id=backfill_id
    )


def _succeed(
    tx: Connection, spec: DagSpec, request: BackfillRequest, ticks: Sequence[Tick], reason: str, now: datetime
) -> None:
    planned = _plan_runs(tx, spec, request, ticks, lock=True)
    marked = [run.existing for run in planned if run.existing and run.treatment is not Treatment.KEEP]
    instance_pks = [each.pk for each in targets.find_instances(tx, marked) if each.state is not TaskState.SUCCESS]
    interventions.end(tx, [run.id for run in marked], RunState.SUCCESS, now)
    interventions.mark(tx, instance_pks, TaskState.SUCCESS, reason, now)


def _to_redo(plan: Plan, instances: Collection[Target]) -> Iterator[Target]:
    """Yield the failures, what a failed run skipped (perhaps for a time-out), and any retry that Ctrl-C caused."""
    by_run = defaultdict(list)
    for each in instances:
        if each.task_id in plan.tasks:
            by_run[each.run.id].append(each)
    for of_run in by_run.values():
        undone = FAILURES | {TaskState.SKIPPED if of_run[0].run.state is RunState.FAILED else TaskState.UP_FOR_RETRY}
        places = with_setups(plan, {place_of(each) for each in of_run if each.state in undone})
        task_ids = {task_id for task_id, _ in places}
        yield from (each for each in of_run if each.task_id in task_ids and is_among(each, places))


def ticks_between(
    db: Database, dag: DagStatus, spec: DagSpec, first: datetime, last: datetime, anchor: datetime | None
) -> Iterator[Tick]:
    """Yield the ticks whose logical date is in the range, ends included, whatever the DAG's own start and end."""
    if isinstance(spec.timetable, Custom):
        return iter(list_ticks(db, dag, first, last))
    return spec.timetable.between(first, last, anchor)
