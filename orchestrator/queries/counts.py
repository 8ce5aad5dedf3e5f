"""Exact lengths of long lists, of which only the part that can have changed is counted again.

A run is *settled* once it has ended and none of its tasks is under way. From then on only what writes to the change
log can alter it. So the count over the settled runs holds until that log names one of them.
"""

import hashlib
import threading
import time
from collections import OrderedDict
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.model.history import Changes
from orchestrator.model.states import UNDER_WAY, UNFINISHED_RUN
from orchestrator.queries.paging import Select, counting
from orchestrator.queries.principal import Principal
from orchestrator.store import change_log
from orchestrator.store.schema import dag_run, task_instance

LONGEST_KEPT = 600
"""Seconds. It bounds how many new runs each request must count."""
MOST_OPEN = 2000
_MOST_LISTS = 256

run, ti = dag_run.c, task_instance.c
_OPEN = sa.union(
    sa.select(run.id).where(run.state.in_(UNFINISHED_RUN)), sa.select(ti.run_pk).where(ti.state.in_(UNDER_WAY))
).subquery()


class Counted(NamedTuple):
    """A list whose conditions depend only on what a settled run keeps."""

    name: str
    """It tells the list from every other one."""
    by_run: Select
    """It selects the list's keys, and is quick once the runs' keys have been narrowed."""


class _Kept(NamedTuple):
    newest: int
    open: frozenset[int]
    """All runs up to `newest` are settled, but for these."""
    known_runs: int
    position: change_log.Position
    good_until: float
    settled_count: int = 0

    def count_of_others(self, counted: Counted) -> sa.ColumnElement[int]:
        parts = (counted.by_run.where(each) for each in (run.id > self.newest, run.id.in_(sorted(self.open))))
        newer, still_open = (counting(each).scalar_subquery() for each in parts)
        return newer + still_open


_kept: OrderedDict[tuple[sa.Engine, bytes], _Kept] = OrderedDict()
_lock = threading.Lock()


def count(reader: Principal, counted: Counted, keys: Select) -> int:
    """Count all of `keys`, and keep what `recall` needs. The reader must see every row."""
    with reader.read() as tx:
        position, _ = change_log.since(tx, None)
        newest = tx.scalar(sa.select(sa.func.max(run.id))) or 0
        known = _known_runs(tx, newest)
        open_pks = tx.scalars(sa.select(_OPEN).where(_OPEN.c.id <= newest).order_by(_OPEN.c.id).limit(MOST_OPEN)).all()
        if len(open_pks) == MOST_OPEN:
            return int(tx.execute(counting(keys)).scalar_one())
        kept = _Kept(newest, frozenset(open_pks), known, position, time.monotonic() + LONGEST_KEPT)
        # Only within one statement are the two counts of the same moment.
        total, others = tx.execute(sa.select(counting(keys).scalar_subquery(), kept.count_of_others(counted))).one()
    _keep(reader, counted, kept._replace(settled_count=total - others))
    return int(total)


def recall(reader: Principal, counted: Counted) -> int | None:
    """Return the list's length now, or None if all of it has to be counted."""
    kept = _kept.get(_key(reader, counted))
    if kept is None or kept.good_until < time.monotonic():
        return None
    with reader.read() as tx:
        others = tx.execute(sa.select(kept.count_of_others(counted))).scalar_one()
        position, changes = change_log.since(tx, kept.position)
        if _concern_settled(tx, changes, kept) or _known_runs(tx, kept.newest) != kept.known_runs:
            return None
    _keep(reader, counted, kept._replace(position=position))
    return kept.settled_count + int(others)


def _concern_settled(tx: sa.Connection, changes: Changes, kept: _Kept) -> bool:
    of_instances = tx.scalars(sa.select(ti.run_pk).where(ti.id.in_(changes.instances))) if changes.instances else ()
    return changes.is_everything or any(pk <= kept.newest for pk in {*changes.runs, *of_instances} - kept.open)


def _known_runs(tx: sa.Connection, newest: int) -> int:
    """On a server a run may be committed after one with a higher key, and then this grows."""
    if tx.dialect.name == "sqlite":
        return 0
    return tx.execute(sa.select(sa.func.count()).where(run.id <= newest)).scalar_one()


def _keep(reader: Principal, counted: Counted, kept: _Kept) -> None:
    with _lock:
        _kept[key := _key(reader, counted)] = kept
        _kept.move_to_end(key)
        if len(_kept) > _MOST_LISTS:
            _kept.popitem(last=False)


def _key(reader: Principal, counted: Counted) -> Any:
    return reader.db.engine, hashlib.sha256(counted.name.encode()).digest()
