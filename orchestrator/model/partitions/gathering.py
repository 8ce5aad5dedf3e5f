"""Which partitions an event is for, and what a partition still lacks, for the scheduler, a child and `orch why`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple, cast

from orchestrator.errors import UserError
from orchestrator.model.orders import Arrival, Need, Needs, Route, Routes
from orchestrator.model.partitions import recipes
from orchestrator.model.partitions.mappers import PartitionMapper, RollupMapper, keys_from
from orchestrator.model.records import AssetUpdate
from orchestrator.model.runs import check_partition_key
from orchestrator.model.spec import AssetCondition, AssetRef, Partitioning

EVENTS_AT_ONCE = 1000
_KEYS_AT_ONCE = 2000


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


class Mappers:
    """A DAG's mappers, one for each of its assets. What one raises becomes the error of that event or partition."""

    def __init__(
        self, mappers: Sequence[PartitionMapper], most_keys: int, describe: Callable[[BaseException], str] = _describe
    ) -> None:
        self._mappers, self._most_keys, self._describe = mappers, most_keys, describe

    @classmethod
    def built_in(cls, partitioning: Partitioning) -> "Mappers":
        return cls([recipes.read(recipe) for recipe in partitioning.mappers], partitioning.most_keys)

    def route_some(self, arrivals: Sequence[Arrival], goes_on: Callable[[Route], bool] = lambda _: True) -> Routes:
        """It stops early once events have fanned out to many keys, so that no transaction is long."""
        routes, keys = [], 0
        for arrival in arrivals:
            routes.append(route := self._route(arrival))
            keys += len(route.keys)
            if not goes_on(route) or keys >= _KEYS_AT_ONCE:
                break
        return Routes(tuple(routes), is_partial=len(routes) < len(arrivals) or len(arrivals) >= EVENTS_AT_ONCE)

    def needs(self, key: str) -> Needs:
        return tuple(self._need(mapper, key) for mapper in self._mappers)

    def _route(self, arrival: Arrival) -> Route:
        if not arrival.assets:
            return Route(arrival.event_id, error="The DAG's schedule no longer has this asset.")
        if arrival.key is None:
            return Route(arrival.event_id, error="It has no partition key.")
        mapper = self._mappers[arrival.assets[0]]
        most = mapper.max_downstream_keys or self._most_keys
        try:
            keys = [check_partition_key(key) for key in islice(keys_from(mapper, arrival.key), most + 1)]
            date = _as_date(mapper.carry_partition_date(arrival.date))
        except (Exception, SystemExit) as error:
            return Route(arrival.event_id, error=f"{type(mapper).__name__} failed with {self._describe(error)}")
        if len(keys) > most:
            limit = "[scheduler] partition_mapper_" * (not mapper.max_downstream_keys) + "max_downstream_keys"
            return Route(arrival.event_id, error=f"{type(mapper).__name__} gave more than {most:,} keys ({limit}).")
        return Route(arrival.event_id, tuple(dict.fromkeys(keys)), date, arrival.assets)

    def _need(self, mapper: PartitionMapper, key: str) -> Need:
        try:
            date, date_error = _as_date(mapper.to_partition_date(key)), None
        except (Exception, SystemExit) as error:
            date, date_error = None, self._describe(error)
        if not mapper.is_rollup:
            return Need(date=date, date_error=date_error)
        try:
            rollup = cast(RollupMapper, mapper)
            keys = tuple(sorted(set(map(check_partition_key, rollup.to_upstream(key)))))
            return Need(keys, rollup.wait_policy.required(len(keys)), date=date, date_error=date_error)
        except (Exception, SystemExit) as error:
            return Need((), error=self._describe(error), date=date, date_error=date_error)


def positions_of(update: AssetUpdate, partitioning: Partitioning) -> tuple[int, ...]:
    return tuple(at for at, asset in enumerate(partitioning.assets) if update.concerns(asset))


class Lack(NamedTuple):
    asset: AssetRef
    need: Need
    events: int
    """It takes at least this many more to meet the need."""
    keys: list[str]
    """These keys of the window have not arrived."""


class Gathered:
    """One partition, with the events that have arrived for it. Each event has the date that it passes on."""

    def __init__(self, partitioning: Partitioning, needs: Needs, events: Collection[AssetUpdate]) -> None:
        self._events = events
        self._assets = [
            (asset, need, {event.partition_key for event in events if event.concerns(asset)})
            for asset, need in zip(partitioning.assets, needs, strict=True)
        ]

    def lacks(self) -> Iterator[Lack]:
        for asset, need, arrived in self._assets:
            missing = [key for key in need.keys or () if key not in arrived]
            matched = len(arrived) if need.keys is None else len(need.keys) - len(missing)
            # Even a policy that asks for none of its window's keys waits for one event.
            if (events := max(need.count - matched, 0 if arrived else 1)) > 0:
                yield Lack(asset, need, events, missing)

    def events_lacking(self, condition: AssetCondition) -> int:
        """It is ready at 0. Otherwise it cannot be ready before this many more events have arrived."""
        return _lacking(condition, {lack.asset: lack.events for lack in self.lacks()})

    @property
    def date(self) -> datetime | None:
        """Return the date in its key, or else the one that its events pass on. It has none if they disagree."""
        needs = [need for _, need, arrived in self._assets if arrived]
        if any(need.date_error for need in needs):
            return None
        has_own = any(need.date for need in needs)
        return _agreed([need.date for need in needs] if has_own else [event.partition_date for event in self._events])


def date_of_key(key: str, needs: Needs) -> datetime | None:
    """Return the date of a run that is triggered by hand, whose key every mapper must be able to read."""
    for need in needs:
        if need.date_error:
            raise UserError(f"The DAG's mappers cannot read the partition key {key!r}: {need.date_error}")
    return _agreed(need.date for need in needs)


def _lacking(condition: AssetCondition, of_asset: Mapping[AssetRef, int]) -> int:
    """One event can count for several assets, so their numbers do not add up."""
    each = [of_asset.get(asset, 0) for asset in condition.assets]
    each += [_lacking(part, of_asset) for part in condition.parts]
    return (max if condition.kind == "all" else min)(each, default=1)


def _agreed(dates: Iterable[datetime | None]) -> datetime | None:
    found = set(filter(None, dates))
    return found.pop() if len(found) == 1 else None


def _as_date(given: object) -> datetime | None:
    if given is None:
        return None
    if not isinstance(given, datetime):
        raise TypeError(f"A partition date is a datetime, not {given!r:.80}.")
    return datetime(*given.utctimetuple()[:6], given.microsecond, tzinfo=UTC)
