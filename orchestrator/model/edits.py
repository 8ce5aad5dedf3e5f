"""How a schedule carries on from a run that another schedule made, before an edit.

A delta counts from the last tick, so it joins by itself. Cron has its own times, which the last tick may lie between.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

from msgspec.structs import replace

from orchestrator.model import deltas
from orchestrator.model.cron import Cron
from orchestrator.model.ticks import INSTANT, Tick, Window
from orchestrator.model.timetables import CronIntervals, CronTriggers, DeltaIntervals, DeltaTriggers, Timetable
from orchestrator.model.zones import zone

_HOUR, _DAY, _WEEK, _MONTH = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1), timedelta(days=30.4)
_SUNDAY = datetime(1970, 1, 4)


class _Firings:
    def __init__(self, timetable: CronIntervals | CronTriggers) -> None:
        expressions = timetable.expressions if isinstance(timetable, CronTriggers) else (timetable.expression,)
        self._crons = [Cron(expression, timetable.timezone) for expression in expressions]

    def after(self, moment: datetime) -> datetime | None:
        return min(filter(None, (times.after(moment) for times in self._crons)), default=None)

    def before(self, moment: datetime) -> datetime | None:
        return max(filter(None, (times.before(moment) for times in self._crons)), default=None)

    def period_at(self, firing: datetime) -> timedelta:
        """The period is the way to the nearer neighbour, so that a schedule for weekdays is daily on a Friday too."""
        around = filter(None, (self.before(firing), firing, self.after(firing)))
        return min((later - earlier for earlier, later in pairwise(around)), default=timedelta())


def with_period(timetable: Timetable, tick: Tick) -> Tick:
    """A DAG's last tick is stored with the period of its schedule, which an edit may replace."""
    if isinstance(timetable, CronIntervals | CronTriggers):
        return replace(tick, period=_Firings(timetable).period_at(tick.end))
    if isinstance(timetable, DeltaIntervals | DeltaTriggers):
        return replace(tick, period=deltas.rough_length(timetable.delta))
    return replace(tick, period=timedelta())


def tick_after(timetable: Timetable, last: Tick | None, window: Window, now: datetime) -> Tick | None:
    """The next tick repeats nothing that `last` has covered, whichever schedule made that."""
    if last and isinstance(timetable, CronIntervals | CronTriggers):
        firing = _firing_served_by(last, timetable)
        if firing and firing != last.end:
            return _joined(timetable, last, firing, window, now)
    return timetable.next_tick(last, window, now)


def _firing_served_by(last: Tick, timetable: CronIntervals | CronTriggers) -> datetime | None:
    """This is the schedule's latest firing that needs no run, because `last` has taken its place."""
    firings = _Firings(timetable)
    previous = firings.before(last.end + INSTANT)
    if previous == last.end or not (following := firings.after(last.end)):
        return previous
    period = firings.period_at(following)
    if last.period is not None:
        period = min(period, last.period)
    # People count days by the DAG's clock, and `ds` counts them in UTC. Neither may see one twice.
    zones = (zone(timetable.timezone), UTC)
    is_moved = period and any(_slot(last.end, period, each) == _slot(following, period, each) for each in zones)
    return following if is_moved else previous


def _slot(moment: datetime, period: timedelta, clock: tzinfo) -> int:
    """The calendar is cut into months, weeks, days or parts of a day, as suits the period, and these are numbered."""
    wall = moment.astimezone(clock).replace(tzinfo=None)
    longest = period + _HOUR  # A clock change may have shortened it.
    if longest >= 4 * _WEEK:
        return (12 * wall.year + wall.month - 1) // round(period / _MONTH)
    return (wall - _SUNDAY) // (_WEEK if longest >= _WEEK else _DAY if longest >= _DAY else period)


def _joined(timetable: Timetable, last: Tick, firing: datetime, window: Window, now: datetime) -> Tick | None:
    """An interval that would start at the served firing starts where `last` ended."""
    if last.start == last.end:
        return timetable.next_tick(Tick(firing, firing, firing), window, now)
    # The DAG's dates could lie between the firing and the joining interval's start, and only the start counts.
    earliest = window.earliest if window.earliest and window.earliest > last.end else None
    served = Tick(firing, *timetable.manual_interval(firing))
    tick = timetable.next_tick(served, Window(earliest, None, window.catchup), now)
    if tick and tick.start == firing:
        tick = replace(tick, start=last.end)
    return None if tick and window.latest and tick.start > window.latest else tick
