"""The asset events in a task's context: those it will send, those of its inlets, and those that started its run."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec import to_builtins
from msgspec.structs import replace

from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.model.asset_access import AssetAccess
from orchestrator.model.protocol import EventQuery
from orchestrator.model.records import AssetEventRecord, AssetUpdate
from orchestrator.model.runs import check_partition_key
from orchestrator.model.spec import MAX_KEYS_PER_OUTLET, AssetRef
from orchestrator.model.states import RunType
from orchestrator.sdk import untrusted
from orchestrator.sdk.arguments import as_count, as_instant
from orchestrator.sdk.assets import Asset, AssetAlias, Metadata, NamedAsset, access_of
from orchestrator.sdk.exceptions import InvalidArguments, InvalidPartitionKeyError
from orchestrator.sdk.rpc import server
from orchestrator.sdk.schedule import scheduled_assets
from orchestrator.sdk.serialization import decode, encode
from orchestrator.sdk.xcom import LazySequence

if TYPE_CHECKING:
    from orchestrator.sdk.instances import DagRun

log = logging.getLogger("airflow.task")

Found = TypeVar("Found")
_OF_EVENT = ("id", "timestamp", "extra", "source_dag_id", "source_run_id", "source_task_id", "source_map_index")
_OF_RUN = ("dag_id", "run_id", "state", "logical_date", "start_date", "end_date")
_OF_CREATED_RUN = (*_OF_RUN, "data_interval_start", "data_interval_end", "partition_key")


def asset_keys(lineage: Iterable[Any]) -> tuple[AssetRef, ...]:
    """Return the assets and aliases among a task's inlets or outlets. The rest is lineage for other tools."""
    found = (getattr(each, "key", None) for each in lineage)
    return tuple(dict.fromkeys(key for key in found if isinstance(key, AssetRef)))


def noted_key(key: str | None) -> str | None:
    """A partition key may come from outside, so it is never taken for a template."""
    if key is not None:
        untrusted.current().note(encode(key))
    return key


def find_asset(wanted: Any, known: Iterable[AssetRef]) -> AssetRef | None:
    """An asset can be named by itself, by a reference, or by its name or URI as a string."""
    if isinstance(wanted, str):
        return next((key for key in known if wanted in (key.name, key.uri)), None)
    ref = getattr(wanted, "key", None)
    if not isinstance(ref, AssetRef):
        return None
    same_kind = (key for key in known if key.is_alias == ref.is_alias)
    return next((key for key in same_kind if _refers_to(ref, key) or _refers_to(key, ref)), None)


def _refers_to(ref: AssetRef, asset: AssetRef) -> bool:
    return ref.name in ("", asset.name) and ref.uri in ("", asset.uri)


def _named(key: AssetRef) -> NamedAsset:
    return AssetAlias(key.name) if key.is_alias else Asset(key.name or None, key.uri or None)


class AssetEvent:
    def __init__(self, record: AssetEventRecord, run_class: type[DagRun], known: Any = None) -> None:
        """`known` is the author's own object for the asset, which has its group and its extra."""
        run = record.source_run
        self.id = record.id
        self.timestamp = record.timestamp
        self.extra = decode(record.update.extra)
        self.asset = self.dataset = known if isinstance(known, Asset) else _named(record.update.asset)
        self.created_dagruns = [run_class(created) for created in record.created_runs]
        self.uri = self.asset.uri
        self.partition_key = noted_key(record.update.partition_key)
        self.source_aliases = [AssetAlias(name) for name in record.update.aliases]
        self.source_dag_run = run_class(run) if run else None
        if self.source_dag_run:  # The receiver may not ask about the sender's DAG.
            self.source_dag_run.team_name = record.source_team
        self.source_dag_id = run.dag_id if run else None
        self.source_run_id = run.run_id if run else None
        self.source_task_id = record.source_task_id
        self.source_map_index = record.source_map_index

    @property
    def source_task_instance(self) -> Any:
        run, task_id = self.source_dag_run, self.source_task_id
        return run.get_task_instance(task_id, map_index=self.source_map_index) if run and task_id else None

    def model_dump(self, *, mode: str = "python") -> dict[str, Any]:
        """Return the event as a dict, as Airflow 3's pydantic model does."""

        def fields(owner: object, names: Iterable[str]) -> dict[str, Any]:
            return {name: getattr(owner, name, None) for name in names}

        dumped = fields(self, (*_OF_EVENT, "partition_key")) | {
            "asset": fields(self.asset, ("name", "uri", "group", "extra")),
            "created_dagruns": [fields(run, _OF_CREATED_RUN) for run in self.created_dagruns],
        }
        return dict(to_builtins(dumped, enc_hook=str)) if mode == "json" else dumped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AssetEvent) and other.id == self.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"AssetEvent(uri={self.uri!r}, extra={self.extra!r}, source_run_id={self.source_run_id!r})"


class EventList(LazySequence):
    """This lists an asset's events, oldest first. As in Airflow, each query method narrows the list itself."""

    def __init__(self, asset: Any, run_class: type[DagRun]) -> None:
        self._asset, self._run_class = asset, run_class
        self._query = EventQuery(asset=asset.key, access=access_of(asset))
        self._loaded: list[AssetEvent] | None = None

    def after(self, after: datetime | str) -> Self:
        return self._narrow(since=as_instant(after))

    def before(self, before: datetime | str) -> Self:
        return self._narrow(until=as_instant(before))

    def ascending(self, ascending: bool = True) -> Self:
        return self._narrow(newest_first=not ascending)

    def limit(self, limit: int) -> Self:
        return self._narrow(limit=as_count("limit", limit) or None)

    def __getitem__(self, index: Any) -> Any:
        if index in (0, -1) and self._loaded is None and self._query.limit is None:
            # The latest event is what most tasks want, and an asset can have millions.
            return self._fetch(replace(self._query, newest_first=self._query.newest_first != bool(index), limit=1))[0]
        return self._events()[index]

    def __iter__(self) -> Iterator[AssetEvent]:
        return iter(self._events())

    def __len__(self) -> int:
        return len(self._events())

    def __bool__(self) -> bool:
        return bool(self._fetch(replace(self._query, limit=1)) if self._loaded is None else self._loaded)

    def _narrow(self, **changes: Any) -> Self:
        self._query, self._loaded = replace(self._query, **changes), None
        return self

    def _events(self) -> list[AssetEvent]:
        if self._loaded is None:
            self._loaded = self._fetch(self._query)
        return self._loaded

    def _fetch(self, query: EventQuery) -> list[AssetEvent]:
        return [AssetEvent(record, self._run_class, self._asset) for record in server().find_asset_events(query)]


def events_that_started(run: DagRun) -> list[AssetEvent]:
    if run.run_type not in (RunType.DATASET_TRIGGERED, RunType.ASSET_TRIGGERED):
        return []
    known = {asset.key: asset for asset in scheduled_assets(run.dag.timetable)} if run.dag else {}
    records = server().triggering_asset_events(run.id)
    return [AssetEvent(record, type(run), known.get(record.update.asset)) for record in records]


@dataclass
class OutletEvent:
    key: AssetRef
    extra: dict[str, Any] = field(default_factory=dict)
    attached: list[tuple[AssetRef, dict[str, Any]]] = field(default_factory=list)
    partition_keys: set[str] = field(default_factory=set)
    access: dict[AssetRef, AssetAccess] = field(default_factory=dict, repr=False)
    """This holds what the outlet, or each asset that is attached to it, says about teams."""

    def add_partitions(self, keys: str | Iterable[str]) -> None:
        """Send an event for each of these keys, in place of the one with the run's key."""
        if self.key.is_alias:
            raise InvalidArguments(f"add_partitions() is for assets, but {self.key} is an alias.")
        self.partition_keys.update(
            self._checked(keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys])
        )
        self._check_count(len(self.partition_keys))

    def _checked(self, keys: Iterable[str]) -> list[str]:
        try:
            checked = list(map(check_partition_key, islice(keys, MAX_KEYS_PER_OUTLET + 1)))
        except UserError as error:
            raise InvalidPartitionKeyError(str(error)) from None
        self._check_count(len(checked))
        return checked

    def _check_count(self, count: int) -> None:
        if count > MAX_KEYS_PER_OUTLET:
            raise InvalidPartitionKeyError(f"A task may give {self.key} up to {MAX_KEYS_PER_OUTLET:,} partition keys.")

    def add(self, asset: Asset | str, extra: dict[str, Any] | None = None) -> None:
        """Update `asset` through this alias."""
        if not self.key.is_alias:
            raise InvalidArguments(f"add() attaches an asset to an alias, but {self.key} is an asset.")
        if not isinstance(asset, Asset | str):
            raise InvalidArguments(f"add() takes an asset, not {asset!r}.")
        self.attached.append(((Asset(asset) if isinstance(asset, str) else asset).key, extra or {}))
        if access := access_of(asset):
            self.access[self.attached[-1][0]] = access


class _ByAsset(Mapping[Any, Found]):
    """These methods are for templates, which cannot build an `Asset` to use as the key."""

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> Found:
        return self[Asset(name, uri) if name and uri else Asset.ref(name=name or "", uri=uri or "")]

    def for_asset_alias(self, *, name: str) -> Found:
        return self[AssetAlias(name)]


class OutletEvents(_ByAsset[OutletEvent]):
    """A task sets `outlet_events[asset].extra`. Only the task's outlets are updated, and only if it succeeds."""

    def __init__(self, outlets: Iterable[Any]) -> None:
        outlets = list(outlets)
        self._events = {key: OutletEvent(key) for key in asset_keys(outlets)}
        for outlet in outlets:
            if access := access_of(outlet):
                self._events[outlet.key].access[outlet.key] = access

    def __getitem__(self, wanted: Any) -> OutletEvent:
        if key := find_asset(wanted, self._events):
            return self._events[key]
        other = getattr(wanted, "key", AssetRef(str(wanted), is_alias=True))
        log.warning("%s is not among the task's outlets, so what is set on its event is dropped.", other)
        return OutletEvent(other)

    def __contains__(self, wanted: object) -> bool:
        return find_asset(wanted, self._events) is not None

    def __iter__(self) -> Iterator[NamedAsset]:
        return map(_named, self._events)

    def __len__(self) -> int:
        return len(self._events)

    def record(self, metadata: Metadata) -> None:
        if metadata.asset in self or not metadata.alias:
            self[metadata.asset].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(metadata.asset, metadata.extra)

    def updates(self) -> tuple[AssetUpdate, ...]:
        """One asset with one `extra` is one event, through however many aliases it goes."""
        aliases: dict[tuple[AssetRef, str], list[str]] = {}
        keyed: list[AssetUpdate] = []
        access = {asset: said for event in self._events.values() for asset, said in event.access.items()}
        for key, event in self._events.items():
            if event.partition_keys and not key.is_alias:
                text, keys = encode(event.extra), sorted(event._checked(event.partition_keys))
                keyed += (
                    AssetUpdate(asset=key, extra=text, partition_key=each, access=access.get(key)) for each in keys
                )
            elif not key.is_alias:
                aliases.setdefault((key, encode(event.extra)), [])
            for asset, extra in event.attached:
                aliases.setdefault((asset, encode(extra)), []).append(key.name)
        return tuple(keyed) + tuple(
            AssetUpdate(asset=asset, extra=extra, aliases=tuple(dict.fromkeys(names)), access=access.get(asset))
            for (asset, extra), names in aliases.items()
        )


class InletEvents(_ByAsset[EventList]):
    """`inlet_events[asset][-1]` is the latest event of one of the task's inlets."""

    def __init__(self, inlets: Iterable[Any], run: DagRun) -> None:
        self._inlets = list(inlets)
        self._run = run
        self._explained: set[AssetRef] = set()

    def __getitem__(self, wanted: Any) -> EventList:
        key = find_asset(self._inlets[wanted] if isinstance(wanted, int) else wanted, asset_keys(self._inlets))
        if key is None:
            raise KeyError(f"{wanted!r} is not among the task's inlets")
        inlet = next(each for each in self if each.key == key)
        if settings().teams and key not in self._explained:
            self._explained.add(key)
            for reason in server().explain_withheld_events(EventQuery(asset=key, access=access_of(inlet))):
                log.warning("The inlet leaves events out. %s", reason)
        return EventList(inlet, type(self._run))

    def __iter__(self) -> Iterator[Any]:
        return (each for each in self._inlets if asset_keys([each]))

    def __len__(self) -> int:
        return len(list(iter(self)))


class TriggeringEvents(_ByAsset[list[AssetEvent]]):
    """These events started a run. The keys are URIs under Airflow 2's name, and assets and aliases under 3's."""

    def __init__(self, run: DagRun, by_uri: bool) -> None:
        self._run = run
        self._by_uri = by_uri

    @functools.cached_property
    def _events(self) -> dict[AssetRef, list[AssetEvent]]:
        events: dict[AssetRef, list[AssetEvent]] = {}
        for event in self._run.consumed_asset_events:
            for asset in (event.asset, *(() if self._by_uri else event.source_aliases)):
                events.setdefault(asset.key, []).append(event)
        return events

    def __getitem__(self, wanted: Any) -> list[AssetEvent]:
        key = find_asset(wanted, self._events)
        return self._events[key] if key else []

    def __contains__(self, wanted: object) -> bool:
        return bool(self[wanted])

    def get(self, wanted: Any, default: Any = None) -> Any:
        return self[wanted] or default

    def __iter__(self) -> Iterator[Any]:
        return (key.uri if self._by_uri else _named(key) for key in self._events)

    def __len__(self) -> int:
        return len(self._events)

    def __repr__(self) -> str:
        return repr(dict(self))
