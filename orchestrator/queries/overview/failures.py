"""The failures of a period, grouped by cause, with what has become of each since.

A lookup in the long tables costs more than all else that is done with a failure, so each is looked up once. Failed
instances and runs are listed from an index, and only those that no failed try explains are read. `KeptFailures` does
so once, and from then on reads only the runs that have changed.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.clock import utcnow
from orchestrator.errors import NotFound
from orchestrator.model import causes
from orchestrator.model.history import Changes
from orchestrator.model.roles import Role
from orchestrator.model.states import FINISHED, TaskState
from orchestrator.model.wording import counted
from orchestrator.queries import changes, dags
from orchestrator.queries.overview.period import Period
from orchestrator.queries.paging import Page, Select, Slice, unindexed
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.batches import chunks
from orchestrator.store.change_log import Position
from orchestrator.store.schema import dag_run, failed_try, is_failed_run, task_instance

MOST_READ = 20_000
"""Of each kind of failure, only the latest so many in a period are read."""
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_NO_REASON = "It failed, and no error was recorded."
_NO_TASK = "The run failed with no failed task: it timed out, or was marked."

run, ti = dag_run.c, task_instance.c
_FAILED = sa.literal_column("'failed'", sa.String)  # A partial index is chosen only for a value that is spelt out.


class Standing(StrEnum):
    FAILED = "still failed"
    RETRYING = "trying again"
    RECOVERED = "recovered"
    OTHER = "ended otherwise"
    """It has since been skipped or removed, or has failed for another cause."""


_STANDINGS = {state.value: Standing.OTHER if state in FINISHED else Standing.RETRYING for state in TaskState}
_STANDINGS[TaskState.SUCCESS] = Standing.RECOVERED


def _latest(select: Select, ended: sa.Column[datetime]) -> Select:
    in_period = ended.between(sa.bindparam("since"), sa.bindparam("until"))
    return select.where(in_period).order_by(ended.desc()).limit(MOST_READ)


_ANY_TRIES = (
    sa.select(ti.id, ti.run_pk, *failed_try.c["dag_id", "try_number", "end_date", "error"])
    .add_columns(sa.type_coerce(ti.state, sa.String), ti.try_number)
    .join_from(failed_try, task_instance)
)
_TRIES = _latest(_ANY_TRIES, failed_try.c.end_date)
_FAILED_INSTANCES = _latest(sa.select(ti.id).where(ti.state == _FAILED), ti.end_date)
_HAS_ERROR = sa.exists().where(failed_try.c.instance_pk == ti.id, failed_try.c.try_number == ti.try_number)
_WITHOUT_TRY = (
    sa.select(ti.id, ti.run_pk, run.dag_id, ti.try_number, ti.end_date, sa.func.coalesce(ti.reason, _NO_REASON))
    .join_from(task_instance, dag_run)
    .where(unindexed(ti.state) == _FAILED, ti.end_date.is_not(None), ~_HAS_ERROR, ~run.is_test)
)
_FAILED_RUNS = _latest(sa.select(run.id).where(is_failed_run), run.end_date)
_WITHOUT_TASK = sa.select(run.id, run.dag_id, run.end_date).where(
    unindexed(run.state) == _FAILED,
    run.end_date.is_not(None),
    ~run.is_test,
    ~sa.exists().where(ti.run_pk == run.id, unindexed(ti.state) == _FAILED),
)
_RUN_OF = sa.select(ti.run_pk)
_RUN_OF_FINISHED = _RUN_OF.where(unindexed(ti.state).in_(sorted(FINISHED)))


class Failure(NamedTuple):
    """The last failure of one task instance for one cause. Without an instance, it is the failure of a run."""

    instance_pk: int | None
    run_pk: int
    dag_id: str
    try_number: int
    at: datetime
    error: str
    standing: Standing


class Named(NamedTuple):
    failure: Failure
    run_id: str
    instance: Row | None
    """It has `task_id`, `map_index` and `map_label`."""


class Group:
    """The failures that have one cause. They stand latest first. A group never changes, so threads can share it."""

    def __init__(self, signature: causes.Signature, every: list[Failure], may_clear: Callable[[str], bool]) -> None:
        self.signature, self.key = signature, signature.key
        self.every = every = sorted(every, key=attrgetter("at", "run_pk", "try_number", "instance_pk"), reverse=True)
        self.since, self.latest = every[-1].at, every[0].at
        line = causes.first_line(every[0].error)
        is_uniform = all(causes.first_line(error) == line for error in {each.error for each in every})
        self.cause = line if is_uniform else signature.pattern
        last: dict[tuple[int | None, int], Failure] = {}
        for each in every:
            last.setdefault(each[:2], each)
        self.failures = list(last.values())
        self.run_pks = {each.run_pk for each in every}
        self.dag_ids = list(dict.fromkeys(each.dag_id for each in every))
        self.by_standing: dict[Standing, list[int]] = {standing: [] for standing in Standing}
        """It has the key of each instance, or else of each run."""
        self.to_clear: list[int] = []
        """These are still failed, and the reader can clear them. One that they cannot must not hold the others back."""
        allowed = set(filter(may_clear, self.dag_ids))
        for each in self.failures:
            self.by_standing[each.standing].append(pk := each.instance_pk or each.run_pk)
            if each.standing is Standing.FAILED and each.dag_id in allowed:
                self.to_clear.append(pk)

    @property
    def noun(self) -> str:
        return "task" if self.failures[0].instance_pk else "run"

    @property
    def extent(self) -> str:
        return f"{counted(len(self.failures), self.noun)} in {counted(len(self.dag_ids), 'DAG')}"

    @property
    def tally(self) -> list[tuple[Standing, int]]:
        return [(standing, len(own)) for standing, own in self.by_standing.items() if own]


class Failures:
    def __init__(self, groups: Iterable[Group], is_cut_short: bool) -> None:
        latest_first = sorted(groups, key=attrgetter("latest", "key"), reverse=True)
        self.groups = sorted(latest_first, key=lambda each: [-len(own) for own in each.by_standing.values()])
        """Those with the most that is still failed come first."""
        self.is_cut_short = is_cut_short

    @cached_property
    def still_failed(self) -> int:
        return sum(len(group.by_standing[Standing.FAILED]) for group in self.groups)

    @cached_property
    def recovered(self) -> int:
        """A task that has failed for two causes counts once."""
        return len(self._instances(Standing.RECOVERED))

    @cached_property
    def retrying(self) -> set[int]:
        return self._instances(Standing.RETRYING)

    @cached_property
    def oldest(self) -> datetime:
        return min((group.since for group in self.groups), default=_NEVER)

    def group(self, key: str) -> Group:
        if found := next((group for group in self.groups if group.key == key), None):
            return found
        raise NotFound("cause of failures in this period with the key", key)

    def _instances(self, standing: Standing) -> set[int]:
        return set[int]().union(*(group.by_standing[standing] for group in self.groups))


class KeptFailures:
    """It serves one set of rights, and either one past period or those of one length that end now."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._position: Position | None = None
        self._until = _NEVER
        self._failures = Failures([], False)
        self._removed_dags: set[str] = set()
        self._ahead: set[int] = set()
        """These runs have a failure that is dated later than this process's clock."""

    def read(self, who: Principal, period: Period) -> Failures:
        with self._lock:
            position, changed = changes.in_history(who.seeing_all(), self._position)
            # Requests do not get the lock in the order of their times, and the period must not move back with them.
            until = utcnow() if period.is_current else period.until
            since, last = until - period.length, _NEVER if period.is_current else until
            if changed.is_everything or until < self._until:
                self._start_over(who, since, until, last)
            elif (run_pks := self._changed_runs(who, changed)) or self._failures.oldest < since:
                if self._failures.is_cut_short or sum(len(each.every) for each in self._failures.groups) > MOST_READ:
                    self._start_over(who, since, until, last)
                else:
                    found = [each for each in _of_runs(who, run_pks) if since <= each.at <= last]
                    self._replace(who, run_pks, found, since, until)
            self._position, self._until = position, until
            return self._failures

    def _changed_runs(self, who: Principal, changed: Changes) -> set[int]:
        """A retry that ends well writes nothing to the log, so those that are under way are looked at."""
        found = (
            *_look_up(who, _RUN_OF, ti.id, changed.instances),
            *_look_up(who.seeing_all(), _RUN_OF_FINISHED, ti.id, self._failures.retrying),
        )
        return changed.runs | self._ahead | {run_pk for (run_pk,) in found}

    def _start_over(self, who: Principal, since: datetime, until: datetime, last: datetime) -> None:
        self._position = None
        found, is_cut_short = _in_period(who, since, last)
        self._failures, self._removed_dags = Failures([], is_cut_short), dags.removed_ids(who)
        self._replace(who, set(), found, since, until)

    def _replace(
        self, who: Principal, run_pks: set[int], found: list[Failure], since: datetime, until: datetime
    ) -> None:
        """`found` takes the place of these runs' failures. Only the groups that this concerns are made anew."""
        by_cause = _by_cause(each for each in found if each.at <= until)
        groups = []
        for group in self._failures.groups:
            if group.signature in by_cause or group.since < since or not group.run_pks.isdisjoint(run_pks):
                staying = (each for each in group.every if each.at >= since and each.run_pk not in run_pks)
                by_cause[group.signature] += staying
            else:
                groups.append(group)
        groups += _grouped(who, by_cause, self._removed_dags)
        self._failures = Failures(groups, self._failures.is_cut_short)
        self._ahead = {each.run_pk for each in found if each.at > until}


def read(who: Principal, period: Period) -> Failures:
    found, is_cut_short = _in_period(who, period.since, period.until)
    return Failures(_grouped(who, _by_cause(found), dags.removed_ids(who)), is_cut_short)


def page(who: Principal, group: Group, place: Slice) -> Page[Named]:
    """Only the failures on the page are given their names. One that has been deleted meanwhile is left out."""
    shown = place.of(group.failures)
    run_ids = dict(_look_up(who, sa.select(run.id, run.run_id), run.id, {each.run_pk for each in shown.rows}))
    pks = {each.instance_pk for each in shown.rows if each.instance_pk}
    names = sa.select(*ti["id", "task_id", "map_index", "map_label"])
    instances = {None: None} | {row.id: row for row in _look_up(who, names, ti.id, pks)}
    kept = (each for each in shown.rows if each.run_pk in run_ids and each.instance_pk in instances)
    return Page([Named(each, run_ids[each.run_pk], instances[each.instance_pk]) for each in kept], *shown[1:])


def _in_period(who: Principal, since: datetime, until: datetime) -> tuple[list[Failure], bool]:
    """Return the failures, and whether there are too many to read."""
    bounds = {"since": since, "until": until}
    tries, instances, runs = (who.rows(select, bounds) for select in (_TRIES, _FAILED_INSTANCES, _FAILED_RUNS))
    found = _with_try(tries)
    unexplained = {pk for (pk,) in instances} - {each.instance_pk for each in found if each.standing is Standing.FAILED}
    found += _without_try(who, ti.id, unexplained)
    unexplained = {pk for (pk,) in runs} - {each.run_pk for each in found if each.standing is Standing.FAILED}
    return found + _without_task(who, unexplained), MOST_READ in map(len, (tries, instances, runs))


def _of_runs(who: Principal, pks: Collection[int]) -> list[Failure]:
    tries = _look_up(who, _ANY_TRIES, ti.run_pk, pks)
    return _with_try(tries) + _without_try(who, ti.run_pk, pks) + _without_task(who, pks)


def _with_try(rows: Iterable[Row]) -> list[Failure]:
    return [
        Failure(pk, run_pk, dag_id, number, at, error, _standing(state, number == latest_number))
        for pk, run_pk, dag_id, number, at, error, state, latest_number in rows
    ]


def _without_try(who: Principal, key: sa.Column[int], pks: Collection[int]) -> list[Failure]:
    return [Failure._make((*row, Standing.FAILED)) for row in _look_up(who, _WITHOUT_TRY, key, pks)]


def _without_task(who: Principal, pks: Collection[int]) -> list[Failure]:
    rows = _look_up(who, _WITHOUT_TASK, run.id, pks)
    return [Failure(None, pk, dag_id, 0, at, _NO_TASK, Standing.FAILED) for pk, dag_id, at in rows]


def _standing(state: str, is_latest_try: bool) -> Standing:
    return Standing.FAILED if is_latest_try and state == "failed" else _STANDINGS[state]


def _look_up(who: Principal, select: Select, key: sa.Column[int], pks: Collection[int]) -> Iterator[Row]:
    for chunk in chunks(pks):
        yield from who.rows(select.where(key.in_(chunk)))


def _by_cause(failures: Iterable[Failure]) -> defaultdict[causes.Signature, list[Failure]]:
    by_error = defaultdict(list)
    for each in failures:
        by_error[each.error].append(each)
    by_cause = defaultdict[causes.Signature, list[Failure]](list)
    for error, own in by_error.items():
        by_cause[causes.signature(causes.first_line(error))] += own
    return by_cause


def _grouped(who: Principal, by_cause: dict[causes.Signature, list[Failure]], removed_dags: set[str]) -> list[Group]:
    may_clear_all = who.may(Role.USER)

    def may_clear(dag_id: str) -> bool:
        return dag_id not in removed_dags and (may_clear_all or who.may(Role.USER, dag_id=dag_id))

    return [Group(signature, own, may_clear) for signature, own in by_cause.items() if own]
