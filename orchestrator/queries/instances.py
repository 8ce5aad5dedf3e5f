"""Task instances and their tries."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.clock import utcnow
from orchestrator.model import timing
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import TryKey
from orchestrator.model.states import FINISHED, UNFINISHED_RUN, RunState, TaskState
from orchestrator.model.timing import Phase, Spent
from orchestrator.queries import long_lists, matching, paging, task_settings
from orchestrator.queries.long_lists import Path, Search
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Condition, Page, Select, Slice, among, equal
from orchestrator.queries.principal import Principal, Row
from orchestrator.queries.runs import FILTERS as RUN_FILTERS
from orchestrator.queries.runs import as_one_filter, name_of_list
from orchestrator.store import runs
from orchestrator.store.batches import chunks
from orchestrator.store.schema import dag_run, is_failed_instance, is_latest_try, task_instance, task_try
from orchestrator.store.vendors import Unindexed

run, ti, attempt = dag_run.c, task_instance.c, task_try.c
STATE = paging.unindexed(ti.state)
STARTED = sa.func.coalesce(ti.first_start_date, ti.start_date)
TIMING_COLUMNS = ti[("state", "first_start_date", "start_date", "end_date", "phase_since", *(p.column for p in Phase))]
LABEL_OR_INDEX = sa.func.coalesce(ti.map_label, sa.case((ti.map_index >= 0, sa.cast(ti.map_index, sa.String))))

Place = tuple[str, str, str, int]
"""The DAG id, the run id, the task id and the map index."""


class Instance(NamedTuple):
    """Each field is the column of that name in the instance, or else in its run or its latest try."""

    id: int
    dag_id: str
    run_id: str
    logical_date: datetime | None
    sort_date: datetime
    run_after: datetime
    version_id: int
    task_id: str
    map_index: int
    map_label: str | None
    state: TaskState
    stop_as: TaskState | None
    reason: str | None
    try_number: int
    tries_before_clear: int
    try_is_open: bool
    handed_back_at: datetime | None
    queued_at: datetime | None
    ready_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    hostname: str | None
    note: str | None
    first_start_date: datetime | None
    phase_since: float | None
    upstream_seconds: float
    slot_seconds: float
    running_seconds: float
    retrying_seconds: float
    sleeping_seconds: float
    run_started: datetime | None
    """It is None unless the run is under way."""
    links: dict[str, str] | None = None
    rendered: str | None = None
    """The last two can be large, so a list has them only `in_full`."""

    @property
    def key(self) -> TryKey:
        return TryKey(self.dag_id, self.run_id, self.task_id, self.map_index, self.try_number)

    @property
    def duration(self) -> float | None:
        return timing.duration_of(self, utcnow())

    @property
    def spent(self) -> Spent:
        return timing.spent_by(self, utcnow())

    @property
    def awaits_answer(self) -> bool:
        """Only a deferral that asks a person has a reason, which is its question."""
        return self.state is TaskState.DEFERRED and self.reason is not None


class InstanceFilter(NamedTuple):
    """What is empty narrows nothing."""

    runs: RunQuery = RunQuery()
    task_ids: Sequence[str] = ()
    states: Sequence[str] = ()
    matches: Sequence[Match] = ()
    """On fields of the instance, of its run, or of its task such as the pool."""


_UNFINISHED = sorted(set(TaskState) - FINISHED)
_UPDATED = sa.func.coalesce(ti.end_date, ti.start_date, sa.case((STATE.in_(_UNFINISHED), ti.queued_at)))
_INDEXED = ("start_date", "end_date", "duration")
_REACH_IN_RUNS = 10
# SQLite can read each of these joins from only one side.
FROM_RUNS = dag_run.join(task_instance, ti.run_pk == Unindexed(run.id))
_TO_RUNS = task_instance.join(dag_run, run.id == Unindexed(ti.run_pk))
_DERIVED = {"run_started": sa.case((run.state == RunState.RUNNING, run.start_date)).label("run_started")}
_COLUMNS = [next(each[name] for each in (ti, run, attempt, _DERIVED) if name in each) for name in Instance._fields]
_IN_FULL = sa.select(*_COLUMNS).select_from(dag_run.join(task_instance).outerjoin(task_try, is_latest_try))
_BRIEF = _IN_FULL.with_only_columns(*_COLUMNS[: -len(Instance._field_defaults)])
_FIELDS: dict[str, Any] = {
    **{name: ti[name] for name in ("id", "task_id", "map_index", "state", "try_number", "start_date", "end_date")},
    "rendered_map_index": ti.map_label,
    "duration": ti.duration,
    "updated_at": _UPDATED,
    "label_or_index": LABEL_OR_INDEX,
}
_FILTERS: dict[str, Any] = _FIELDS | {
    "deferral_asks": lambda match: (STATE != TaskState.DEFERRED) | match.on(ti.reason.is_not(None)),
}
_ORDERS_OF_RUN = {
    **{name: run[name] for name in ("run_after", "data_interval_start", "data_interval_end")},
    "logical_date": run.sort_date,
}


def find(who: Principal, dag_id: str, run_id: str, task_id: str, map_index: int) -> Instance | None:
    """If the run itself is missing, that is an error."""
    of_run = _IN_FULL.where(run.dag_id == dag_id, run.run_id == run_id)
    if row := who.first(of_run.where(ti.task_id == task_id, ti.map_index == map_index)):
        return Instance(*row)
    with who.read() as tx:
        runs.get(tx, dag_id, run_id)
    return None


def labels(who: Principal, places: Iterable[Place]) -> dict[Place, str]:
    """Return the map labels of the instances on one page, for those that have one."""
    if not (mapped := {each for each in places if each[0] and each[2] and each[3] >= 0}):
        return {}
    place = (run.dag_id, run.run_id, ti.task_id, ti.map_index)
    select = sa.select(*place, ti.map_label).join_from(task_instance, dag_run).where(ti.map_label.is_not(None))
    select = select.where(*(column.in_({each[at] for each in mapped}) for at, column in enumerate(place)))
    return {(dag_id, run_id, task_id, index): label for dag_id, run_id, task_id, index, label in who.rows(select)}


def oldest_run_awaiting(who: Principal, dag_id: str, task_id: str) -> str | None:
    unfinished = sa.exists().where(ti.run_pk == run.id, ti.task_id == task_id, ti.state.not_in(FINISHED))
    select = sa.select(run.run_id).where(run.dag_id == dag_id, run.state.in_(UNFINISHED_RUN), unfinished)
    return next(iter(who.column(select.order_by(run.sort_date).limit(1))), None)


def of_run(who: Principal, run_pk: int) -> list[Instance]:
    return [Instance(*row) for row in who.rows(_BRIEF.where(ti.run_pk == run_pk))]


def page(who: Principal, chosen: InstanceFilter, place: Slice, *, in_full: bool = False) -> Page[Instance]:
    is_short = bool(chosen.runs.dag_ids and chosen.runs.run_ids)
    reader, theirs = (who, []) if is_short else as_one_filter(who, chosen.runs.dag_ids)
    of_runs = [*_of_runs(chosen), *theirs]
    fields = _FIELDS | _ORDERS_OF_RUN | task_settings.orders(reader, of_runs, place)
    search = _search(reader, chosen, of_runs, any(name not in _FIELDS for name, _ in place.order_among(fields)))
    search = search._replace(is_short=is_short, name=None if is_short else name_of_list(who, chosen, chosen.matches))
    return long_lists.fetch(who, reader, search, place, fields, _IN_FULL if in_full else _BRIEF).map(_instance)


def several(who: Principal, keys: Sequence[int], *, in_full: bool = True) -> list[Instance]:
    """They stand in the order given."""
    whole = _IN_FULL if in_full else _BRIEF
    found = {row.id: _instance(row) for chunk in chunks(keys) for row in who.rows(whole.where(ti.id.in_(chunk)))}
    return [found[key] for key in keys if key in found]


def stream(who: Principal, chosen: InstanceFilter, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Only these fields are read. The newest run comes first: by date within one DAG, and else as they were made."""
    by_date = [run.sort_date.desc()] if chosen.runs.dag_ids else []
    select = _IN_FULL.where(*_of_runs(chosen), *_conditions(who, chosen, ti.state))
    select = select.order_by(*by_date, run.id.desc(), ti.task_id, ti.map_index).limit(chosen.runs.limit)
    return who.stream(select, fields)


def stream_timed(who: Principal, chosen: InstanceFilter, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Like `stream`, and each also has its duration and the seconds of each phase."""
    now, read = utcnow(), dict.fromkeys([*fields, *(column.name for column in TIMING_COLUMNS), *_DERIVED])
    for row in stream(who, chosen, list(read)):
        times = SimpleNamespace(**row)
        spent = {phase.column: seconds for phase, seconds in zip(Phase, timing.spent_by(times, now), strict=True)}
        yield {name: row[name] for name in fields} | {"duration": timing.duration_of(times, now)} | spent


def tries(who: Principal, instance: Instance, place: Slice, try_number: int | None = None) -> Page[Row]:
    select = sa.select(task_try).where(attempt.instance_pk == instance.id, *equal(attempt.try_number, try_number))
    fields = {name: attempt[name] for name in ("try_number", "state", "start_date", "end_date")}
    return paging.fetch(who, select, place, paging.ordering(place, fields))


def tasks_by_state(who: Principal, run_pks: Collection[int]) -> dict[int, dict[TaskState, list[str]]]:
    """Return task ids by run and state, once for each instance. The database joins them: a tree has 25,000 cells."""
    select = sa.select(ti.run_pk, STATE, sa.func.aggregate_strings(ti.task_id, "\n"))
    found: dict[int, dict[TaskState, list[str]]] = {run_pk: {} for run_pk in run_pks}
    for run_pk, state, names in who.rows(select.where(ti.run_pk.in_(run_pks)).group_by(ti.run_pk, STATE)):
        found[run_pk][TaskState(state)] = names.split("\n")
    return found


def state_counts(who: Principal, run_pk: int, task_ids: Sequence[str] = ()) -> Counter[TaskState]:
    select = sa.select(STATE, sa.func.count()).where(ti.run_pk == run_pk, *among(ti.task_id, task_ids))
    return Counter({TaskState(state): count for state, count in who.rows(select.group_by(STATE))})


def current_counts(who: Principal, dag_ids: Sequence[str], latest_pks: Sequence[int]) -> dict[str, Counter[TaskState]]:
    """Count each DAG's instances by state, over its latest run and all of its running runs."""
    running = who.column(sa.select(run.id).where(run.state == RunState.RUNNING, run.dag_id.in_(dag_ids)))
    select = sa.select(run.dag_id, ti.state, sa.func.count()).join_from(dag_run, task_instance)
    counts: dict[str, Counter[TaskState]] = defaultdict(Counter)
    chosen = select.where(ti.run_pk.in_({*running, *latest_pks}))
    for dag_id, state, count in who.rows(chosen.group_by(run.dag_id, ti.state)):
        counts[dag_id][state] = count
    return counts


def conditions(who: Principal, chosen: InstanceFilter) -> list[Condition]:
    """For a query that joins instances and their runs."""
    return [*_of_runs(chosen), *_conditions(who, chosen, STATE)]


def _instance(row: Row) -> Instance:
    return Instance(*row)


def _of_runs(chosen: InstanceFilter) -> list[Condition]:
    _, others = matching.split(chosen.matches, _FILTERS | task_settings.FIELDS)
    return [*runs.matching(chosen.runs), *matching.conditions(RUN_FILTERS, others)]


def _conditions(who: Principal, chosen: InstanceFilter, state: sa.ColumnElement[Any]) -> list[Condition]:
    own, _ = matching.split(chosen.matches, _FILTERS)
    of_tasks, _ = matching.split(chosen.matches, task_settings.FIELDS)
    of_versions, of_places = task_settings.conditions(who, _of_runs(chosen), of_tasks)
    in_state = _in_states_of_few_runs(chosen) if state is STATE else among(state, chosen.states)
    found = [*among(ti.task_id, chosen.task_ids), *in_state]
    return [*found, *matching.conditions(_FILTERS, own), *of_versions, *of_places]


def _in_states_of_few_runs(chosen: InstanceFilter) -> list[Condition]:
    return [is_failed_instance] if list(chosen.states) == [TaskState.FAILED] else among(STATE, chosen.states)


def _search(reader: Principal, chosen: InstanceFilter, of_runs: list[Condition], sorts_by_run: bool) -> Search:
    own, _ = matching.split(chosen.matches, _FILTERS)
    of_tasks, _ = matching.split(chosen.matches, task_settings.FIELDS)
    of_versions, of_places = task_settings.conditions(reader, of_runs, of_tasks)
    of_runs = [*of_runs, *of_versions]
    indexed, others = matching.split(own, dict.fromkeys((*_INDEXED, "updated_at")))
    by_index: dict[Any, list[Condition]] = {ti.run_pk: of_runs} if chosen.runs.dag_ids else {}
    by_index |= {ti[name]: matching.on_field(name, ti[name], indexed) for name in _INDEXED}
    by_index |= {ti.state: among(ti.state, chosen.states), _UPDATED: _updated(indexed), ti.run_pk: of_runs}
    rest = [*among(ti.task_id, chosen.task_ids), *matching.conditions(_FILTERS, others), *of_places]
    if chosen.runs.dag_ids and list(chosen.states) == [TaskState.FAILED]:
        by_index[ti.state], rest = [], [*rest, is_failed_instance]
    paths = {column: Path(column) for column in (*ti[_INDEXED], ti.state)}
    paths[ti.id] = Path(ti.state if len(chosen.states) == 1 and by_index[ti.state] else None)
    paths |= dict.fromkeys(_ORDERS_OF_RUN.values(), Path(ti.run_pk, _REACH_IN_RUNS))

    def source(index: Any, is_sorted: bool) -> Select:
        tables = _TO_RUNS if of_runs or of_places or (is_sorted and sorts_by_run) else task_instance
        return sa.select(ti.id).select_from(FROM_RUNS if index is ti.run_pk else tables)

    return Search(ti.id, by_index, rest, paths, source, {ti.map_index: UNMAPPED}, ti.run_pk)


def _updated(matches: Sequence[Match]) -> list[Condition]:
    """It says of each column of `_UPDATED` when that one decides, so that an index can find each part."""
    if not (ended := matching.on_field("updated_at", ti.end_date, matches)):
        return []
    started, queued = (matching.on_field("updated_at", each, matches) for each in (ti.start_date, ti.queued_at))
    no_end, no_start = ti.end_date.is_(None), ti.start_date.is_(None)
    waits = sa.and_(ti.state.in_(_UNFINISHED), no_end, no_start, *queued)
    return [sa.or_(sa.and_(*ended), sa.and_(no_end, *started), waits)]
