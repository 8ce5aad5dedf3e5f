"""What waits for a person, and the runs that have stood still for longer than the grace."""

import contextlib
import threading
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.errors import NotFound
from orchestrator.model.lateness import GRACE
from orchestrator.model.states import LIVE, SLEEPING, RunState
from orchestrator.queries import changes, explain, questions
from orchestrator.queries.explain import Cause, Subject
from orchestrator.queries.overview import running
from orchestrator.queries.overview.period import Period
from orchestrator.queries.paging import Page, Slice, fetch, unindexed
from orchestrator.queries.principal import Principal
from orchestrator.store.batches import chunks
from orchestrator.store.change_log import Position
from orchestrator.store.schema import dag_run, question, task_instance

run, ti = dag_run.c, task_instance.c
_NO_REASONS = {Cause.RUNNING, Cause.MORE, Cause.DEADLINE_DUE, Cause.DEADLINE_MET, Cause.DEADLINE_MISSED}
_CUTOFF = sa.bindparam("cutoff", type_=run.start_date.type)
_PKS: sa.BindParameter[list[int]] = sa.bindparam("pks", expanding=True)
_UNDER_WAY = sa.select(ti.id).where(ti.state.in_(sorted(LIVE | SLEEPING)))
_RUNS_OF = sa.select(ti.id, ti.run_pk).where(ti.id.in_(_PKS), ti.handed_back_at.is_(None))
_HAS_MOVED = sa.exists().where(
    ti.run_pk == run.id, ti.handed_back_at.is_(None), (ti.end_date > _CUTOFF) | (ti.queued_at > _CUTOFF)
)
_BY_DAG = sa.select(run.dag_id, sa.func.count(), sa.func.min(run.id)).where(~run.is_test).group_by(run.dag_id)
_STANDING = _BY_DAG.where(
    run.id.in_(_PKS), unindexed(run.state) == RunState.RUNNING, run.start_date < _CUTOFF, ~_HAS_MOVED
)
# A backfill's runs are meant to wait their turn.
_UNSTARTED = _BY_DAG.where(
    run.state == RunState.QUEUED, run.backfill_id.is_(None), run.queued_at < _CUTOFF, run.run_after < _CUTOFF
)
_LAST_END = sa.select(sa.func.max(ti.end_date)).where(ti.run_pk == run.id).scalar_subquery()
_ONE = sa.select(run.run_id, run.state, _LAST_END, run.start_date, run.queued_at, run.run_after)
_ASKING = questions.WAITING.with_only_columns(
    run.dag_id, run.run_id, *ti["task_id", "map_index", "state", "map_label"], *question.c["subject", "asked_at"]
)


class Wait(NamedTuple):
    subject: Subject
    since: datetime
    text: str
    is_question: bool = False
    runs: int = 1
    """Its DAG has this many runs that stand still, and this one is the oldest."""


class Waits(NamedTuple):
    page: Page[Wait]
    """The questions come first."""
    questions: int
    stuck_runs: int


class KeptWork:
    """It knows the run of each task that is under way, so that only the tasks that have started since are looked up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._position: Position | None = None
        self._runs: dict[int, int] = {}

    def idle_runs(self, everyone: Principal) -> set[int]:
        """Return the running runs with no task under way. One that has been handed back does not count."""
        with self._lock:
            position, changed = changes.in_history(everyone, self._position)
            keys = set(everyone.column(_UNDER_WAY))
            if changed.is_everything:
                self._runs.clear()
            for pk in (self._runs.keys() - keys) | changed.instances:
                self._runs.pop(pk, None)
            for chunk in chunks(keys - self._runs.keys()):
                self._runs.update(everyone.rows(_RUNS_OF, {"pks": chunk}))
            self._position = position
            return set(everyone.column(running.KEYS)).difference(self._runs.values())


def read(
    who: Principal, period: Period, place: Slice, kept: KeptWork | None = None, *, by_state: bool = False
) -> Waits:
    """A DAG has one row for its stuck runs, or `by_state` one for the running and one for the queued."""
    end = place.offset + place.limit
    asking = fetch(who, _ASKING, Slice(end, is_counted=True), [question.c.asked_at, ti.id])
    stuck: dict[tuple[str, bool], tuple[int, int]] = {}
    idle = (kept or KeptWork()).idle_runs(who.seeing_all())
    for select, chosen in (*((_STANDING, {"pks": chunk}) for chunk in chunks(idle)), (_UNSTARTED, {})):
        for dag_id, count, run_pk in who.rows(select, {"cutoff": period.now - GRACE, **chosen}):
            key = dag_id, by_state and select is _UNSTARTED
            oldest, before = stuck.get(key, (run_pk, 0))
            stuck[key] = (oldest, before + count)
    rows = [Wait(Subject(*row[:6]), row.asked_at, row.subject, True) for row in asking.rows]
    rows = rows[place.offset :]
    first = max(0, place.offset - asking.total)
    for key in sorted(stuck, key=stuck.__getitem__)[first : first + place.limit - len(rows)]:
        with contextlib.suppress(NotFound):  # It has been deleted meanwhile.
            rows.append(_stuck(who, period, key[0], *stuck[key]))
    total = asking.total + len(stuck)
    return Waits(Page(rows, place, total > end, total), asking.total, sum(count for _, count in stuck.values()))


def _stuck(who: Principal, period: Period, dag_id: str, run_pk: int, count: int) -> Wait:
    row = who.first(_ONE.where(run.id == run_pk))
    if row is None:
        raise NotFound("run of", dag_id)
    run_id, state, *moves = row
    answers = explain.explain_run(who, dag_id, run_id, zone=period.zone)
    why = next((each for each in answers if each.cause not in _NO_REASONS), answers[0])
    text = f"{why.subject.name}: {why.text}" if why.subject.task_id else why.text
    return Wait(Subject(dag_id, run_id, state=state), max(filter(None, moves)), text, runs=count)
