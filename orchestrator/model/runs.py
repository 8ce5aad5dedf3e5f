"""A DAG's standing, and the rules for the runs that it gets. The scheduler, `unpause` and `orch why` share them."""

import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from orchestrator.errors import UserError
from orchestrator.model.code import CodeRef
from orchestrator.model.edits import tick_after
from orchestrator.model.spec import MAX_ID_LENGTH, DagDates, DagSpec, Dialect
from orchestrator.model.states import RunType
from orchestrator.model.teams import NO_TEAM
from orchestrator.model.ticks import Tick, Window
from orchestrator.model.timetables import Custom
from orchestrator.model.zones import on_wall_clock

_SAFE_RUN_ID = re.compile(r"[\w.~:+-]+")
_UNSAFE_IN_RUN_ID = re.compile(r"[^\w.~:+-]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MOST_KEY_IN_RUN_ID = 150


class DagStatus(Struct):
    dag_id: str
    file: str
    version_id: int
    dates: DagDates
    start_moves: bool
    is_paused: bool
    is_active: bool
    is_broken: bool
    last_tick: Tick | None
    partition_rules: str | None = None
    team: str = NO_TEAM
    awaited_since: datetime | None = None
    code_revision: str = ""

    @property
    def code(self) -> CodeRef:
        return CodeRef(self.team, self.code_revision, self.file)

    @property
    def gets_new_runs(self) -> bool:
        return self.is_active and not self.is_paused and not self.is_broken

    def lets_run(self, *, is_backfill: bool, revision: str | None = None) -> bool:
        """A running run that has a `revision` goes on after a commit has deleted its DAG."""
        has_code = self.is_active or bool(revision and self.code_revision)
        return has_code and (is_backfill or not self.is_paused)


def next_tick(spec: DagSpec, dates: DagDates, last: Tick | None, now: datetime) -> Tick | None:
    if not spec.allows(RunType.SCHEDULED):
        return None
    if isinstance(spec.timetable, Custom):
        return next((tick for tick in dates.upcoming if last is None or tick.start > last.start), None)
    return tick_after(spec.timetable, last, Window(dates.start, dates.end, spec.catchup), now)


def ticks_after(spec: DagSpec, dates: DagDates, last: Tick | None, now: datetime) -> Iterator[Tick]:
    """Yield the ticks that are due, and then those to come. There may be no end to them."""
    while (tick := next_tick(spec, dates, last, now)) and tick != last:
        yield tick
        last = tick


def run_id_for(run_type: RunType, dialect: Dialect, logical_date: datetime | None, run_after: datetime) -> str:
    named_for = logical_date if dialect == 2 and logical_date else run_after
    return f"{run_type}__{named_for.isoformat()}"


def check_run_type(spec: DagSpec, run_type: RunType) -> None:
    if not spec.allows(run_type):
        allowed = ", ".join(spec.allowed_run_types)
        raise UserError(f"{spec.dag_id} does not allow {run_type} runs: its allowed_run_types are {allowed}.")


def run_id_for_tick(run_type: RunType, dialect: Dialect, tick: Tick) -> str:
    run_id = run_id_for(run_type, dialect, tick.logical_date if tick.is_dated else None, tick.run_after)
    if tick.partition_key is None:
        return run_id
    # A key that had to be respelt or cut gets a checksum, so that two such keys never share an id.
    name = _UNSAFE_IN_RUN_ID.sub("-", tick.partition_key)[:_MOST_KEY_IN_RUN_ID]
    checksum = "" if name == tick.partition_key else f"__{zlib.crc32(tick.partition_key.encode()):08x}"
    return f"{run_id}__{name}{checksum}"


def check_partition_key(key: object) -> str:
    if not isinstance(key, str) or not key.strip() or len(key) > MAX_ID_LENGTH or _UNSTORABLE.search(key):
        raise UserError(f"{key!r:.80} cannot be a partition key: use a text of 1 to {MAX_ID_LENGTH} characters.")
    return str.__str__(key)


def partition_bound(spec: DagSpec, reading: datetime) -> datetime:
    """As in Airflow, the end of a range of partition dates is read on the timetable's clock, whatever its own zone."""
    if not 1000 <= reading.year < 9000:
        raise UserError(f"{reading.isoformat()} cannot be a partition date: use a year from 1000 to 8999.")
    return on_wall_clock(reading, spec.partitioning.timezone if spec.partitioning else "UTC").astimezone(UTC)


def check_run_id(run_id: str) -> None:
    """Run ids reach shell commands and paths through templates, so their alphabet is small."""
    if not _SAFE_RUN_ID.fullmatch(run_id) or len(run_id) > MAX_ID_LENGTH or not run_id.strip("."):
        raise UserError(
            f"{run_id!r} cannot be a run id: use up to {MAX_ID_LENGTH} letters, digits and the signs _ . ~ : + -"
        )
