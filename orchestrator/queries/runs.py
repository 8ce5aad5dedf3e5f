"""Runs. Each is a `RunRecord`, the same that a task or an action gets."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import RunRecord
from orchestrator.model.roles import Role
from orchestrator.model.states import RunState
from orchestrator.queries import long_lists, matching, versions, visibility
from orchestrator.queries.long_lists import Path, Search
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Condition, Page, Slice, among, equal
from orchestrator.queries.principal import Principal, Row
from orchestrator.store import runs
from orchestrator.store.schema import asset_delivery, asset_event, dag, dag_run
from orchestrator.store.vendors import SecondsBetween

RECENT_RUNS = 12
run, event = dag_run.c, asset_event.c
_CONSUMERS = sa.select(asset_delivery.c.run_pk).join(asset_event)
_FIELDS = {
    "id": run.id,
    "dag_id": run.dag_id,
    "dag_run_id": run.run_id,
    "run_id": run.run_id,
    "state": run.state,
    "run_type": run.run_type,
    "execution_date": run.sort_date,
    "logical_date": run.sort_date,
    "data_interval_start": run.data_interval_start,
    "data_interval_end": run.data_interval_end,
    "start_date": run.start_date,
    "end_date": run.end_date,
    "partition_date": run.partition_date,
    "updated_at": sa.func.coalesce(run.end_date, run.start_date, run.queued_at),
    "run_after": run.run_after,
    "duration": SecondsBetween(run.start_date, run.end_date) + run.earlier_seconds,
    "conf": sa.func.substr(run.conf, 1, 200, type_=sa.String),
}
FILTERS: dict[str, Any] = _FIELDS | {
    "conf": run.conf,
    "partition_key": run.partition_key,
    "triggering_user": run.triggering_user,
    "has_logical_date": run.logical_date.is_not(None),
    "team": lambda match: run.dag_id.in_(sa.select(dag.c.dag_id).where(match.on(dag.c.team))),
    "commit": functools.partial(versions.has_commit, run.code_revision),
    "version_number": functools.partial(versions.has_number, run.version_id),
    "consumed_asset": lambda match: run.id.in_(_CONSUMERS.where(match.on(event.name) | match.on(event.uri))),
}
_INDEXED = {name: _FIELDS[name] for name in ("logical_date", "run_after", "start_date", "end_date")}
_PATHS = {run.id: Path(None)} | {column: Path(column) for column in (*_INDEXED.values(), run.state, run.dag_id)}
_UNLOGGED = {"commit", "version_number", "consumed_asset", "rendered_map_index", "label_or_index"}
_KEYS = sa.select(run.id)
_WHOLE = sa.select(*runs.RECORD_COLUMNS)
_WITHOUT_CONF = sa.select(*(sa.literal("{}") if column is run.conf else column for column in runs.RECORD_COLUMNS))


class RunFilter(RunQuery, frozen=True, kw_only=True):
    """A `RunQuery`, with what only people narrow a list by."""

    backfill_id: int | None = None
    matches: Sequence[Match] = ()


def get(who: Principal, dag_id: str, run_id: str) -> RunRecord:
    with who.read() as tx:
        return runs.get(tx, dag_id, run_id)


def find(who: Principal, query: RunQuery) -> list[RunRecord]:
    with who.read() as tx:
        return runs.find(tx, query)


def page(who: Principal, chosen: RunFilter, place: Slice, *, with_conf: bool = False) -> Page[RunRecord]:
    """A conf may take a megabyte, so each run has an empty one unless they are asked for."""
    if "conf" in (*(match.field for match in chosen.matches), *dict(place.order_among(_FIELDS))):
        # Or a viewer could find out, letter by letter, what is masked for them.
        for dag_id in chosen.dag_ids or [None]:
            who.require(Role.OPERATOR, dag_id=dag_id)
    whole = _WHOLE if with_conf else _WITHOUT_CONF
    if chosen.dag_ids:
        reader, search = who, Search(run.id, {}, conditions(chosen), {}, lambda *_: _KEYS, is_short=True)
    else:
        reader, search = _across_dags(who, chosen)
    return long_lists.fetch(who, reader, search, place, _FIELDS, whole).map(record_of)


def as_one_filter(who: Principal, dag_ids: Sequence[str] | None = None) -> tuple[Principal, list[Condition]]:
    """Return who can read for them, and the condition on runs that then stands for their rights.

    An index applies that condition, whereas their own connection would check each of millions of rows.
    """
    if who.may(Role.VIEWER):
        return who.seeing_all(), []
    who.require_somewhere(Role.VIEWER)
    return who.seeing_all(), [run.dag_id.in_(visibility.seen_dags(who.rights, dag_ids))]


def name_of_list(who: Principal, chosen: object, matches: Sequence[Match]) -> str | None:
    """A list has no name if one of its filters can change its verdict on a settled run, unseen by the change log."""
    if any(match.field in _UNLOGGED for match in matches):
        return None
    return repr((chosen, None if who.may(Role.VIEWER) else who.rights))


def _across_dags(who: Principal, chosen: RunFilter) -> tuple[Principal, Search]:
    reader, theirs = as_one_filter(who)
    dated, others = matching.split(chosen.matches, _INDEXED)
    by_index: dict[Any, list[Condition]] = {
        run.sort_date: runs.matching(RunQuery(since=chosen.since, until=chosen.until))
    }
    for field, column in _INDEXED.items():
        by_index.setdefault(column, []).extend(matching.on_field(field, column, dated))
    by_index |= {run.state: among(run.state, chosen.states), run.dag_id: theirs}
    rest = conditions(replace(chosen, states=None, since=None, until=None, matches=others))
    name = name_of_list(who, chosen, chosen.matches)
    return reader, Search(run.id, by_index, rest, _PATHS, lambda *_: _KEYS, {}, run.dag_id, name=name)


def conditions(chosen: RunFilter) -> list[Condition]:
    own = [*equal(run.backfill_id, chosen.backfill_id), *matching.conditions(FILTERS, chosen.matches)]
    return [*runs.matching(chosen), *own]


def several(who: Principal, keys: Sequence[int]) -> list[RunRecord]:
    """They stand in the order given, without their confs."""
    found = {row.id: record_of(row) for row in who.rows(_WITHOUT_CONF.where(run.id.in_(keys)))}
    return [found[key] for key in keys if key in found]


def current_ids(who: Principal, dag_id: str) -> tuple[str, ...]:
    """Return the runs whose tasks the list of DAGs counts: the latest, and all that are running."""
    running = sa.select(run.run_id).where(run.dag_id == dag_id, run.state == RunState.RUNNING)
    return (*who.column(running), *(row.run_id for row in recent_states(who, [dag_id])[dag_id][-1:]))


def stream(who: Principal, query: RunQuery, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Only these fields are read. The newest run comes first."""
    select = _WHOLE.where(*runs.matching(query)).order_by(run.sort_date.desc(), run.id.desc())
    return who.stream(select.limit(query.limit), fields)


def record_of(row: Sequence[Any]) -> RunRecord:
    return RunRecord(**dict(zip(RunRecord.__struct_fields__, row, strict=True)))


def latest(who: Principal, dag_id: str, count: int, until: datetime | None = None) -> Page[RunRecord]:
    """The newest comes first."""
    return page(who, RunFilter(dag_ids=(dag_id,), until=until), Slice(count, order_by="-logical_date"))


def recent_states(who: Principal, dag_ids: Sequence[str]) -> dict[str, list[Row]]:
    """Return each DAG's latest runs, oldest first, as rows of key, DAG, id, state and date."""
    found: dict[str, list[Row]] = {dag_id: [] for dag_id in dag_ids}
    if dag_ids:
        for row in who.rows(_recent(len(dag_ids)), {f"dag_{at}": dag_id for at, dag_id in enumerate(dag_ids)}):
            found[row.dag_id].append(row)
    return found


def dates_after(who: Principal, of: RunRecord, most: int) -> list[datetime]:
    """Return the dates of the DAG's next runs, oldest first."""
    select = sa.select(run.sort_date).where(run.dag_id == of.dag_id, run.sort_date > of.sort_date)
    return who.column(select.order_by(run.sort_date).limit(most))


def neighbours(who: Principal, of: RunRecord) -> tuple[str | None, str | None]:
    """Return the ids of the run before and the run after."""
    select = sa.select(run.run_id).where(run.dag_id == of.dag_id).limit(1)
    before = select.where(run.sort_date < of.sort_date).order_by(run.sort_date.desc())
    after = select.where(run.sort_date > of.sort_date).order_by(run.sort_date)
    (row,) = who.rows(sa.select(before.scalar_subquery(), after.scalar_subquery()))
    return row[0], row[1]


def state_counts(who: Principal, dag_ids: Sequence[str]) -> Counter[tuple[str, RunState]]:
    select = sa.select(run.dag_id, run.state, sa.func.count()).where(run.dag_id.in_(dag_ids))
    return Counter({(dag_id, state): n for dag_id, state, n in who.rows(select.group_by(run.dag_id, run.state))})


def find_preferring_real(who: Principal, query: RunQuery) -> list[RunRecord]:
    """A person who gives a date, or no run at all, means a test's run only if there is no other."""
    return find(who, replace(query, with_tests=False)) or find(who, query)


@functools.cache
def _recent(dag_count: int) -> sa.Executable:
    """Walk the index briefly for each DAG. A window function would read every run that they have ever had."""
    newest = sa.select(run.id).order_by(run.sort_date.desc()).limit(sa.literal_column(str(RECENT_RUNS)))
    each = (newest.where(run.dag_id == sa.bindparam(f"dag_{at}")).subquery().select() for at in range(dag_count))
    columns = (run.id, run.dag_id, run.run_id, run.state, run.sort_date)
    return sa.select(*columns).where(run.id.in_(sa.union_all(*each).subquery().select())).order_by(run.sort_date)
