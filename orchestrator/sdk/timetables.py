"""Timetables as authors write them. The built-in ones wrap the model's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple, Self

import pendulum
from dateutil.relativedelta import relativedelta

from orchestrator.errors import UserError
from orchestrator.model import cron as cron_expressions
from orchestrator.model import timetables as model
from orchestrator.model.cron import Cron
from orchestrator.model.deltas import Delta, Relative, Stride
from orchestrator.model.ticks import INSTANT, Tick, Window
from orchestrator.model.zones import on_wall_clock, zone, zone_name
from orchestrator.sdk.arguments import as_list, as_utc, plain_utc
from orchestrator.sdk.assets import AssetAll, BaseAsset
from orchestrator.sdk.exceptions import AirflowTimetableInvalid, InvalidArguments
from orchestrator.sdk.timezone import convert_to_utc, default_timezone, parse_timezone, utcnow

OWN_MODULES = (__name__, f"{__package__}.partitions")


class DataInterval(NamedTuple):
    start: pendulum.DateTime
    end: pendulum.DateTime

    @classmethod
    def exact(cls, at: pendulum.DateTime) -> DataInterval:
        return cls(at, at)


class TimeRestriction(NamedTuple):
    """This holds the DAG's start and end dates, both inclusive, and whether it makes up for missed runs."""

    earliest: pendulum.DateTime | None
    latest: pendulum.DateTime | None
    catchup: bool


class DagRunInfo(NamedTuple):
    run_after: pendulum.DateTime
    data_interval: DataInterval | None
    partition_date: pendulum.DateTime | None = None
    partition_key: str | None = None

    @classmethod
    def exact(cls, at: pendulum.DateTime) -> DagRunInfo:
        return cls(at, DataInterval.exact(at))

    @classmethod
    def interval(cls, start: pendulum.DateTime, end: pendulum.DateTime) -> DagRunInfo:
        """Return a run that starts when its interval ends."""
        return cls(end, DataInterval(start, end))

    @classmethod
    def of(cls, tick: Tick) -> DagRunInfo:
        interval = _interval(tick.start, tick.end) if tick.is_dated else None
        date = convert_to_utc(tick.partition_date) if tick.partition_date else None
        return cls(convert_to_utc(tick.run_after), interval, date, tick.partition_key)

    @property
    def logical_date(self) -> pendulum.DateTime | None:
        return self.data_interval.start if self.data_interval else None


class Timetable:
    """Subclass it and write `next_dagrun_info`. It needs no plugin, and orch never calls `serialize`."""

    description = ""
    periodic = True
    can_be_scheduled = True
    run_ordering: Sequence[str] = ("data_interval_end", "logical_date")
    active_runs_limit: int | None = None
    asset_condition: BaseAsset | None = None
    partitioned = False
    partitioned_at_runtime = False

    @property
    def type_name(self) -> str:
        cls = type(self)
        return cls.__name__ if cls.__module__.startswith(f"{__package__}.") else f"{cls.__module__}.{cls.__qualname__}"

    @property
    def summary(self) -> str:
        return type(self).__name__

    @property
    def dataset_condition(self) -> BaseAsset | None:
        return self.asset_condition

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """Return the run that follows the last scheduled one, or None if there is none."""
        raise AirflowTimetableInvalid(f"The timetable {type(self).__name__} has no next_dagrun_info() method.")

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """Write this in place of `next_dagrun_info` to be told all about the last run, such as its `run_after`."""
        interval = last_dagrun_info.data_interval if last_dagrun_info else None
        return self.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction)

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def get_partition_mapper(self, *, name: str = "", uri: str = "") -> Any:
        """A timetable that is `partitioned`, and has assets, returns the mapper for one of them."""
        raise AirflowTimetableInvalid(f"The timetable {type(self).__name__} has no get_partition_mapper() method.")

    def iter_partition_dagrun_infos(self, *, earliest: datetime, latest: datetime) -> Iterable[DagRunInfo]:
        """A timetable that is `partitioned` yields a backfill's runs, by partition date and with both ends."""
        raise AirflowTimetableInvalid(f"The timetable {type(self).__name__} has no iter_partition_dagrun_infos().")

    def localize_partition_datetime(self, dt: datetime) -> pendulum.DateTime:
        return convert_to_utc(on_wall_clock(dt, getattr(self, "_zone_name", "UTC")))

    def resolve_partition_date(self, partition_key: str | None) -> datetime | None:
        """Return the partition date of a run that is triggered with this key."""
        if partition_key is None or not self.partitioned or self.partitioned_at_runtime:
            return None
        return self._decode_partition_date(partition_key)

    def _decode_partition_date(self, partition_key: str) -> datetime | None:
        return None

    def validate(self) -> None:
        """Raise `AirflowTimetableInvalid` to make the DAG's file an import error."""

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls()

    def generate_run_id(self, *, run_type: Any, **dates: Any) -> str:
        moment = dates.get("logical_date") or dates["run_after"]
        return f"{getattr(run_type, 'value', run_type)}__{moment.isoformat()}"


class BuiltInTimetable(Timetable):
    _spec: model.AnyTimetable
    _serialized: tuple[str, ...] = ()
    """These are Airflow's keys for the arguments, each of which is kept in the private attribute of that name."""

    def serialize(self) -> dict[str, Any]:
        return {name: _encoded(getattr(self, f"_{name}")) for name in self._serialized}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        named = {name: _decoded(name, data[name]) for name in cls._serialized if name in data}
        return cls(*as_list(named.pop(cls._serialized[0])), **named) if named else cls()

    @property
    def summary(self) -> str:
        return self._spec.summary

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltInTimetable) and type(self) is type(other) and self._spec == other._spec

    def __hash__(self) -> int:
        return hash(self._spec)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.summary})"

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = None
        if last_automated_data_interval:
            start, end = map(plain_utc, last_automated_data_interval)
            last = Tick(end, start, end)
        earliest, latest = (plain_utc(bound) if bound else None for bound in (restriction.earliest, restriction.latest))
        tick = self._spec.next_tick(last, Window(earliest, latest, restriction.catchup), plain_utc(utcnow()))
        return DagRunInfo.of(tick) if tick else None

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return _interval(*self._spec.manual_interval(plain_utc(run_after)))


class _DefaultDescription:
    """A timetable's default `description` is worked out only when read, and an author may still assign another."""

    def __get__(self, timetable: BuiltInTimetable | None, owner: type) -> str:
        spec = timetable._spec if timetable else None
        if isinstance(spec, model.CronIntervals | model.CronTriggers):
            return spec.in_words.removesuffix(f" ({spec.timezone})")
        return spec.in_words if spec else ""


BuiltInTimetable.description = _DefaultDescription()  # type: ignore[assignment]


class NullTimetable(BuiltInTimetable):
    """This timetable stands for `schedule=None`, and makes no runs."""

    periodic = can_be_scheduled = False
    _spec = model.Never()


class OnceTimetable(BuiltInTimetable):
    periodic = False
    _spec = model.Once()


class ContinuousTimetable(BuiltInTimetable):
    periodic = False
    active_runs_limit = 1
    _spec = model.Continuous()


class CronMixin:
    """This mixin has the steps of a cron schedule, under the names by which authors' own timetables call them."""

    def __init__(self, cron: str, timezone: str | tzinfo | None) -> None:
        self._expression = cron_expressions.spelled_out(_checked_cron(cron))
        self._zone_name = zone_name(timezone or default_timezone())
        self._timezone = _pendulum_zone(self._zone_name)

    @property
    def summary(self) -> str:
        return self._expression

    def _get_next(self, current: datetime) -> pendulum.DateTime:
        return _found(Cron(self._expression, self._zone_name).after(plain_utc(current)))

    def _get_prev(self, current: datetime) -> pendulum.DateTime:
        return _found(Cron(self._expression, self._zone_name).before(plain_utc(current)))

    def _align_to_next(self, current: datetime) -> pendulum.DateTime:
        return self._get_next(plain_utc(current) - INSTANT)

    def _align_to_prev(self, current: datetime) -> pendulum.DateTime:
        return self._get_prev(plain_utc(current) + INSTANT)


class DeltaMixin:
    def __init__(self, delta: timedelta | relativedelta) -> None:
        self._delta = delta
        self._stride = Stride(_as_delta("The schedule", delta))
        if not self._stride.after(plain_utc(utcnow())):
            raise AirflowTimetableInvalid(f"The schedule must be a positive length of time, not {delta!r}.")

    def _get_next(self, current: datetime) -> pendulum.DateTime:
        return _found(self._stride.after(plain_utc(current)))

    def _get_prev(self, current: datetime) -> pendulum.DateTime:
        return _found(self._stride.before(plain_utc(current)))

    def _align_to_next(self, current: datetime) -> pendulum.DateTime:
        return convert_to_utc(current)

    _align_to_prev = _align_to_next


class CronDataIntervalTimetable(CronMixin, BuiltInTimetable):
    """This makes a run for each interval between two firings, which starts when the interval ends."""

    _serialized = ("expression", "timezone")

    def __init__(self, cron: str, timezone: str | tzinfo) -> None:
        super().__init__(cron, timezone)
        self._spec = model.CronIntervals(cron.strip(), self._zone_name)


class DeltaDataIntervalTimetable(DeltaMixin, BuiltInTimetable):
    _serialized = ("delta",)

    def __init__(self, delta: timedelta | relativedelta) -> None:
        super().__init__(delta)
        self._spec = model.DeltaIntervals(_as_delta("The schedule", delta))


class MultipleCronTriggerTimetable(BuiltInTimetable):
    """This makes a run whenever any of the expressions fires. Its data interval is the `interval` up to then."""

    _serialized: tuple[str, ...] = ("expressions", "timezone", "interval", "run_immediately")

    def __init__(
        self,
        *crons: str,
        timezone: str | tzinfo,
        interval: timedelta | relativedelta = timedelta(),
        run_immediately: bool | timedelta = False,
    ) -> None:
        if not crons:
            raise InvalidArguments("MultipleCronTriggerTimetable needs at least one cron expression.")
        self._spec = spec = model.CronTriggers(
            tuple(map(_checked_cron, crons)),
            zone_name(timezone or default_timezone()),
            _plain_length(run_immediately) if isinstance(run_immediately, timedelta) else bool(run_immediately),
            interval=_as_delta("interval", interval),
        )
        self._expressions = list(map(cron_expressions.spelled_out, crons))
        self._timezone, self._interval = _pendulum_zone(spec.timezone), interval
        self._run_immediately = spec.run_immediately


class CronTriggerTimetable(CronMixin, MultipleCronTriggerTimetable):
    """This makes a run at each firing, as with the system's cron."""

    _serialized: tuple[str, ...] = ("expression", "timezone", "interval", "run_immediately")

    def __init__(
        self,
        cron: str,
        *,
        timezone: str | tzinfo,
        interval: timedelta | relativedelta = timedelta(),
        run_immediately: bool | timedelta = False,
    ) -> None:
        CronMixin.__init__(self, cron, timezone)
        MultipleCronTriggerTimetable.__init__(
            self, cron, timezone=timezone, interval=interval, run_immediately=run_immediately
        )


class DeltaTriggerTimetable(DeltaMixin, BuiltInTimetable):
    _serialized = ("delta", "interval")

    def __init__(self, delta: timedelta | relativedelta, *, interval: timedelta | relativedelta = timedelta()) -> None:
        super().__init__(delta)
        self._interval = interval
        self._spec = model.DeltaTriggers(_as_delta("The schedule", delta), interval=_as_delta("interval", interval))


class EventsTimetable(BuiltInTimetable):
    """This makes a run at each listed time. With `restrict_to_events`, a manual run's interval is the latest one."""

    _spec: model.Events

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = sorted({moment for given in event_dates if (moment := as_utc("An event date", given))})
        self.restrict_to_events = restrict_to_events
        self._spec = model.Events(tuple(map(plain_utc, self.event_dates)), restrict_to_events, description or "")

    def serialize(self) -> dict[str, Any]:
        dates, description = [moment.isoformat() for moment in self.event_dates], self._spec.description or None
        return {"event_dates": dates, "restrict_to_events": self.restrict_to_events, "description": description}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(data["event_dates"], data["restrict_to_events"], description=data.get("description"))


class AssetTriggeredTimetable(NullTimetable):
    """This makes a run whenever the assets have been updated. A list means all of them."""

    def __init__(self, assets: Any = None, *, datasets: Any = None) -> None:
        given = datasets if assets is None else assets
        self.asset_condition = given if isinstance(given, BaseAsset) else AssetAll(*given)

    @property
    def summary(self) -> str:
        return "Asset"


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    """This makes runs by a timetable, and also whenever the assets have been updated."""

    def __init__(self, *, timetable: Timetable, assets: Any = None, datasets: Any = None) -> None:
        if not isinstance(timetable, Timetable) or isinstance(timetable, AssetTriggeredTimetable):
            raise AirflowTimetableInvalid(f"timetable must be one like CronTriggerTimetable(...), not {timetable!r}.")
        super().__init__(assets, datasets=datasets)
        self.timetable = timetable
        self.periodic, self.can_be_scheduled = timetable.periodic, timetable.can_be_scheduled
        self.active_runs_limit = timetable.active_runs_limit

    @property
    def summary(self) -> str:
        return f"Asset or {self.timetable.summary}"

    def validate(self) -> None:
        self.timetable.validate()

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_automated_data_interval
        return self.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if is_overridden(self, "next_dagrun_info"):
            return super().next_dagrun_info_v2(last_dagrun_info=last_dagrun_info, restriction=restriction)
        return self.timetable.next_dagrun_info_v2(last_dagrun_info=last_dagrun_info, restriction=restriction)

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return self.timetable.infer_manual_data_interval(run_after=run_after)

    def generate_run_id(self, *, run_type: Any, **dates: Any) -> str:
        return self.timetable.generate_run_id(run_type=run_type, **dates)


DatasetTriggeredTimetable = AssetTriggeredTimetable
DatasetOrTimeSchedule = AssetOrTimeSchedule


def is_overridden(timetable: Timetable, method: str) -> bool:
    owner = next((base for base in type(timetable).__mro__ if method in vars(base)), None)
    return owner is not None and owner.__module__ not in OWN_MODULES


def _checked_cron(expression: object) -> str:
    if not isinstance(expression, str):
        raise InvalidArguments(f"A cron expression is a string, not {expression!r}.")
    try:
        cron_expressions.validate(expression)
    except UserError as error:
        raise AirflowTimetableInvalid(str(error)) from None
    return expression.strip()


def _as_delta(name: str, given: object) -> Delta:
    if isinstance(given, relativedelta):
        return Relative.of(given)
    if isinstance(given, timedelta):
        return _plain_length(given)
    raise InvalidArguments(f"{name} must be a timedelta or a relativedelta, not {given!r}.")


def _encoded(argument: Any) -> Any:
    match argument:
        case timedelta():
            return argument.total_seconds()
        case relativedelta():
            delta = Relative.of(argument)
            weekday = [part for part in delta.weekday or () if part is not None]
            return dict(delta.fields) | ({"weekday": weekday} if weekday else {})
        case pendulum.FixedTimezone():
            return argument.offset or "UTC"
        case tzinfo():
            return zone_name(argument)
    return argument


def _decoded(name: str, stored: Any) -> Any:
    if name == "timezone":
        return parse_timezone(stored)
    if isinstance(stored, dict):
        return Relative(tuple(stored.items()), stored.get("weekday")).revive()
    is_length = name in ("delta", "interval", "run_immediately") and not isinstance(stored, bool)
    return timedelta(seconds=stored) if is_length else stored


def _pendulum_zone(name: str) -> tzinfo | None:
    return pendulum.instance(datetime(2000, 1, 1, tzinfo=zone(name))).tzinfo


def _plain_length(length: timedelta) -> timedelta:
    return timedelta(seconds=length.total_seconds())


def _found(moment: datetime | None) -> pendulum.DateTime:
    if moment is None:
        raise AirflowTimetableInvalid("The schedule does not fire again in that direction.")
    return convert_to_utc(moment)


def _interval(start: datetime, end: datetime) -> DataInterval:
    return DataInterval(convert_to_utc(start), convert_to_utc(end))
