"""The built-in schedules, as pure functions of the last tick and the time."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from heapq import merge
from itertools import groupby, pairwise, takewhile

from msgspec import Struct

from orchestrator.errors import UserError
from orchestrator.model import cron, deltas
from orchestrator.model.cron import Cron
from orchestrator.model.deltas import Delta, Stride
from orchestrator.model.ticks import INSTANT, Tick, Window
from orchestrator.model.zones import on_wall_clock, zone

KEY_FORMAT = "%Y-%m-%dT%H:%M:%S"
_STILL_ON_TIME = timedelta(minutes=1)
"""Whoever waits for a tick asks again just after it, and must not be told that it has been missed."""


class Timetable(Struct, frozen=True, tag=True, omit_defaults=True):
    @property
    def summary(self) -> str:
        """Return the schedule as its author wrote it."""
        return "None"

    @property
    def in_words(self) -> str:
        return "Only when triggered"

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        """Return the tick that follows `last`, which may lie in the future; None if there will be no more."""
        return None

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        """Return the data interval of a run that was triggered with the logical date `at`."""
        return at, at

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        """Yield the ticks whose logical dates lie from `first` to `last`. `anchor` sets a delta's phase."""
        return iter(())

    def _tick_at(self, moment: datetime) -> Tick:
        return Tick(moment, *self.manual_interval(moment))


class Never(Timetable, frozen=True):
    pass


class Once(Timetable, frozen=True):
    summary = "@once"
    in_words = "Once, at its start date"

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        moment = window.earliest or now
        return self._tick_at(moment) if not last and _unless_ended(moment, window) else None

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        moment = anchor if anchor and first <= anchor <= last else first
        if moment <= last:
            yield self._tick_at(moment)


class Continuous(Timetable, frozen=True):
    """It is always due, since the scheduler asks only when no run is unfinished."""

    summary = "@continuous"
    in_words = "As soon as the previous run ends"

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        # After an empty interval, its end is a logical date that has been used.
        start = _latest(window.earliest, max(last.end, last.start + INSTANT) if last else None) or now
        end = _unless_ended(max(start, now), window)
        return Tick(end, start, end) if end else None


class Custom(Timetable, frozen=True):
    """An author's own timetable. Its ticks come from a child, in `DagDates.upcoming`."""

    name: str
    description: str = ""
    names_runs: bool = False
    """It has a `generate_run_id` of its own."""

    @property
    def summary(self) -> str:
        return self.name

    @property
    def in_words(self) -> str:
        return self.description or f"By the timetable {self.name}"


class CronIntervals(Timetable, frozen=True):
    """A run for each interval between two firings, which starts when the interval ends."""

    expression: str
    timezone: str = "UTC"

    @property
    def summary(self) -> str:
        return self.expression

    @property
    def in_words(self) -> str:
        return _cron_in_words((self.expression,), self.timezone)

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        times = Cron(self.expression, self.timezone)
        start = _latest(
            times.before(last.end + INSTANT) if last else None,
            window.earliest,
            None if window.catchup else self.manual_interval(now)[0],
        )
        return _interval_from(start and times.after(start - INSTANT), times.after, last, window)

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        times = Cron(self.expression, self.timezone)
        end = times.before(at + INSTANT) or at
        return times.before(end) or end, end

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        times = Cron(self.expression, self.timezone)
        return _intervals(_walk(times.after(first - INSTANT), times.after), first, last)


class _EveryDelta(Timetable, frozen=True):
    delta: Delta

    @property
    def summary(self) -> str:
        return str(deltas.length(self.delta))

    @property
    def in_words(self) -> str:
        return f"Every {deltas.describe(self.delta)}"

    def _moments(self, first: datetime, anchor: datetime | None) -> Iterator[datetime]:
        times = Stride(self.delta)
        return _walk(times.latest(anchor or first, first), times.after)


class DeltaIntervals(_EveryDelta, frozen=True):
    """Intervals of one length, end to end from the start date."""

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        times = Stride(self.delta)
        newest = None if window.catchup else times.before(times.round_down(now))
        start = _latest(last.end if last else None, window.earliest, newest)
        return _interval_from(start, times.after, last, window)

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        return Stride(self.delta).before(at) or at, at

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        return _intervals(self._moments(first, anchor), first, last)


class CronTriggers(Timetable, frozen=True):
    """A run at each firing, whose data interval is the `interval` up to then."""

    expressions: tuple[str, ...]
    timezone: str = "UTC"
    run_immediately: bool | timedelta = False
    """With no start date: whether to begin at the firing just missed, or how old that may be."""
    interval: Delta = timedelta()

    @property
    def summary(self) -> str:
        return ", ".join(self.expressions)

    @property
    def in_words(self) -> str:
        return _cron_in_words(self.expressions, self.timezone)

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        found = (self._next_firing(Cron(text, self.timezone), last, window, now) for text in self.expressions)
        moments = sorted(moment for moment in found if moment and _unless_ended(moment, window))
        missed = [] if window.catchup else [moment for moment in moments if moment <= now]
        return self._tick_at(missed[-1] if missed else moments[0]) if moments else None

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        return at - deltas.length(self.interval), at

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        crons = [Cron(text, self.timezone) for text in self.expressions]
        moments = merge(*(_walk(times.after(first - INSTANT), times.after) for times in crons))
        return in_range((self._tick_at(moment) for moment, _ in groupby(moments)), first, last)

    def _next_firing(self, times: Cron, last: Tick | None, window: Window, now: datetime) -> datetime | None:
        if start := _latest(last.run_after + INSTANT if last else None, window.earliest):
            newest = None if window.catchup else times.before(now + INSTANT)
            return newest if newest and newest >= start else times.after(start - INSTANT)
        missed, following = times.before(now + INSTANT), times.after(now)
        return missed if missed and self._is_recent(missed, following, now) else following

    def _is_recent(self, missed: datetime, following: datetime | None, now: datetime) -> bool:
        if isinstance(self.run_immediately, timedelta):
            return now - missed <= max(self.run_immediately, _STILL_ON_TIME)
        return self.run_immediately or now - missed <= max(((following or now) - missed) / 10, timedelta(minutes=5))


class CronPartitions(CronTriggers, frozen=True):
    """A run at each firing, for the partition whose date is `offset` firings later."""

    offset: int = 0
    key_format: str = KEY_FORMAT

    @property
    def in_words(self) -> str:
        return f"{super().in_words}, for a partition"

    def partitions_between(self, first: datetime, last: datetime) -> Iterator[Tick]:
        """Yield the ticks whose partition dates lie from `first` to `last`."""
        times = Cron(self.expressions[0], self.timezone)
        dates = takewhile(lambda date: date <= last, _walk(times.after(first - INSTANT), times.after))
        return (self._tick_for(self._shifted(date, -self.offset), date) for date in dates)

    def date_of(self, key: str) -> datetime:
        try:
            read = datetime.strptime(key, self.key_format)
            date = (read if read.tzinfo else on_wall_clock(read, self.timezone)).astimezone(UTC)
        except (ValueError, OverflowError, re.error):
            raise UserError(f"The partition key {key!r} does not match the key_format {self.key_format!r}.") from None
        # Its run would stand for the partition in a backfill, while no rollup would count its events.
        if key != (usual := read.strftime(self.key_format)) and _unpadded(key) == _unpadded(usual):
            raise UserError(f"The partition key {key!r} must be written as the schedule writes it: {usual!r}.")
        return date

    def scheduled_date_of(self, key: str) -> datetime:
        """A key such as `2024-01-10` reads as midnight, but the schedule's partition of that name may lie later."""
        date = self.date_of(key)
        firing = Cron(self.expressions[0], self.timezone).after(date - INSTANT)
        return firing if firing and self._tick_for(firing, firing).partition_key == key else date

    def _tick_at(self, moment: datetime) -> Tick:
        return self._tick_for(moment, self._shifted(moment, self.offset))

    def _tick_for(self, firing: datetime, date: datetime) -> Tick:
        key = date.astimezone(zone(self.timezone)).strftime(self.key_format)
        return Tick(firing, firing, firing, partition_key=key, partition_date=date, is_dated=False)

    def _shifted(self, firing: datetime, steps: int) -> datetime:
        """It stops at the schedule's first or last firing."""
        times = Cron(self.expressions[0], self.timezone)
        for _ in range(abs(steps)):
            firing = (times.after if steps > 0 else times.before)(firing) or firing
        return firing


class DeltaTriggers(_EveryDelta, frozen=True):
    interval: Delta = timedelta()

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        times = Stride(self.delta)
        due = times.after(last.run_after) if last else None
        if last and not due:
            return None
        moment = _latest(due, window.earliest) or now
        if moment < now and not window.catchup:
            # Counted from the last tick, not from the clock, so that asking a little late causes no drift.
            moment = times.latest(moment, now) if last else now
        return self._tick_at(moment) if _unless_ended(moment, window) else None

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        return at - deltas.length(self.interval), at

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        return in_range(map(self._tick_at, self._moments(first, anchor)), first, last)


class Events(Timetable, frozen=True):
    """A run at each of some listed moments, which stand in order."""

    moments: tuple[datetime, ...]
    restrict_to_events: bool = False
    description: str = ""

    @property
    def summary(self) -> str:
        return self.description or f"{len(self.moments)} events"

    @property
    def in_words(self) -> str:
        if self.description or not self.moments:
            return self.summary
        return f"At {len(self.moments)} listed times from {self.moments[0].date()} to {self.moments[-1].date()}"

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        newest = None if window.catchup else now - _STILL_ON_TIME
        start = _latest(last.run_after + INSTANT if last else None, window.earliest, newest)
        at = bisect_left(self.moments, start) if start else 0
        is_left = at < len(self.moments) and _unless_ended(self.moments[at], window)
        return self._tick_at(self.moments[at]) if is_left else None

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        if self.restrict_to_events and self.moments:
            at = self.moments[max(bisect_right(self.moments, at) - 1, 0)]
        return at, at

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        return in_range(map(self._tick_at, self.moments), first, last)


AnyTimetable = (
    Never | Once | Continuous | Custom | CronIntervals | DeltaIntervals | CronTriggers | DeltaTriggers | Events
) | CronPartitions
_After = Callable[[datetime], datetime | None]


def _unpadded(key: str) -> str:
    """`strptime` overlooks the letter case, and the zeros before a number."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", key).casefold()


def _latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)


def _unless_ended(moment: datetime, window: Window) -> datetime | None:
    return None if window.latest and moment > window.latest else moment


def _interval_from(start: datetime | None, after: _After, last: Tick | None, window: Window) -> Tick | None:
    if start and last and start == last.start:
        # The schedule has changed, and this logical date has had its run.
        start = after(start)
    if start and _unless_ended(start, window) and (end := after(start)):
        return Tick(end, start, end)
    return None


def _walk(moment: datetime | None, after: _After) -> Iterator[datetime]:
    while moment:
        yield moment
        moment = after(moment)


def _intervals(moments: Iterator[datetime], first: datetime, last: datetime) -> Iterator[Tick]:
    return in_range((Tick(end, start, end) for start, end in pairwise(moments)), first, last)


def in_range(ticks: Iterator[Tick], first: datetime, last: datetime) -> Iterator[Tick]:
    return (tick for tick in takewhile(lambda tick: tick.start <= last, ticks) if tick.start >= first)


def _cron_in_words(expressions: tuple[str, ...], timezone: str) -> str:
    return f"{'; '.join(map(cron.describe, expressions))} ({timezone})"
