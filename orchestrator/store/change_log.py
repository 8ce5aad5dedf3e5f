"""A log of what rewrites the past, by which a reader keeps figures about it without reading it all again.

Failures and actions write to it. A task that succeeds does not, and nor does the end of its run.
"""

import os
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.history import Changes
from orchestrator.store import vendors
from orchestrator.store.batches import chunks
from orchestrator.store.database import before_commit
from orchestrator.store.schema import change_log, dag_run

KEPT = 2000
"""A reader that has fallen further behind than so many entries starts over."""
_TRIM_EVERY = 100

entry, run = change_log.c, dag_run.c
_INSERT = sa.insert(change_log)
_NEWEST = sa.select(entry.id, entry.token).order_by(entry.id.desc()).limit(1)
_FROM = sa.select(entry.id, entry.token, entry.changes).where(entry.id >= sa.bindparam("first")).order_by(entry.id)


class Position(NamedTuple):
    id: int
    token: str
    """It tells the entry from one with the same id in a database that has been reset or restored."""


START = Position(0, "")


class _Pending:
    def __init__(self) -> None:
        self.changes = Changes()

    def write(self, tx: Connection) -> None:
        """Writers take turns from here to the commit, so ids commit in order. No other lock follows this one."""
        vendors.of(tx).take_turn(tx, "change log")
        row = {"token": os.urandom(8).hex(), "changes": self.changes}
        pk: int = tx.execute(_INSERT, row).inserted_primary_key[0]  # type: ignore[index]
        if pk % _TRIM_EVERY == 0:
            tx.execute(sa.delete(change_log).where(entry.id < pk - KEPT))


def note(tx: Connection, changes: Changes) -> None:
    """All that one transaction notes becomes one entry."""
    before_commit(tx, _Pending).changes.add(changes)


def note_everything(tx: Connection) -> None:
    note(tx, Changes(is_everything=True))


def note_instances(tx: Connection, pks: Iterable[int]) -> None:
    """They have failed, been blocked by a failure, been handed back, or left a finished state."""
    note(tx, Changes(instances=set(pks)))


def note_runs(tx: Connection, pks: Collection[int]) -> None:
    """Call it while the runs have the ends that they are to lose, and again once they have been given others."""
    for chunk in chunks(pks):
        earliest = tx.scalar(sa.select(sa.func.min(run.end_date)).where(run.id.in_(chunk)))
        note(tx, Changes(runs=set(chunk), ends_since=earliest))


def latest_end(tx: Connection) -> datetime | None:
    """A scheduler must note each run that it ends earlier than this."""
    latest: datetime | None = tx.scalar(sa.select(sa.func.max(run.end_date)).where(run.end_date.is_not(None)))
    return latest


def since(tx: Connection, position: Position | None) -> tuple[Position, Changes]:
    """Return the newest position, and what has changed up to there. Ask before reading what it is about."""
    if position and (entries := tx.execute(_FROM, {"first": position.id}).all()) and entries[0][:2] == position:
        changes = Changes()
        for each in entries[1:]:
            changes.add(each.changes)
        return Position(*entries[-1][:2]), changes
    newest = Position(*(tx.execute(_NEWEST).first() or START))
    return newest, Changes(is_everything=newest != position)
