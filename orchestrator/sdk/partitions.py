"""The timetables of partitioned DAGs. Their mappers and windows are those of `model.partitions`."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import pendulum

from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.model import timetables as model
from orchestrator.model.partitions import recipes
from orchestrator.model.partitions.gathering import Mappers, date_of_key
from orchestrator.model.partitions.mappers import IdentityMapper, PartitionMapper, checked
from orchestrator.model.partitions.windows import MapperPart
from orchestrator.model.runs import check_partition_key
from orchestrator.model.spec import AssetRef, Partitioning
from orchestrator.sdk.assets import BaseAsset
from orchestrator.sdk.exceptions import AirflowTimetableInvalid, InvalidArguments, InvalidPartitionKeyError
from orchestrator.sdk.timetables import (
    AssetTriggeredTimetable,
    CronTriggerTimetable,
    DagRunInfo,
    DataInterval,
    NullTimetable,
    TimeRestriction,
    Timetable,
)
from orchestrator.sdk.timezone import convert_to_utc

_MOST_OFFSET = 1000


class PartitionMapperInfo(TypedDict):
    is_rollup: bool
    name: NotRequired[str]
    uri: NotRequired[str]


class PartitionedAtRuntime(NullTimetable):
    """This makes no runs. A run's key comes with its trigger, and its tasks may give their events other keys."""

    partitioned_at_runtime = True


class CronPartitionTimetable(CronTriggerTimetable):
    """This makes a run at each firing, for the partition that lies `run_offset` firings later."""

    partitioned = True
    _spec: model.CronPartitions
    _serialized = ("expression", "timezone", "run_immediately", "run_offset", "key_format")

    def __init__(
        self,
        cron: str,
        *,
        timezone: str | tzinfo,
        run_offset: int | None = None,
        run_immediately: bool | timedelta = False,
        key_format: str = model.KEY_FORMAT,
    ) -> None:
        super().__init__(cron, timezone=timezone, run_immediately=run_immediately)
        if not isinstance(run_offset, int | None) or abs(run_offset or 0) > _MOST_OFFSET:
            raise InvalidArguments(f"run_offset counts up to {_MOST_OFFSET:,} firings either way, not {run_offset!r}.")
        if not isinstance(key_format, str):
            raise InvalidArguments(f"key_format is a format such as {model.KEY_FORMAT!r}, not {key_format!r}.")
        self.run_offset = self._run_offset = int(run_offset or 0)
        self.key_format = self._key_format = key_format
        firings = self._spec.expressions, self._spec.timezone, self._spec.run_immediately
        self._spec = model.CronPartitions(*firings, offset=self.run_offset, key_format=key_format)
        try:
            check_partition_key(datetime(2000, 9, 27, tzinfo=UTC).strftime(key_format))
        except (UserError, ValueError) as error:
            raise InvalidArguments(f"The key_format {key_format!r:.80} gives no usable key. {error}") from None

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = DataInterval.exact(last_dagrun_info.run_after) if last_dagrun_info else None
        return self.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)

    def iter_partition_dagrun_infos(self, *, earliest: datetime, latest: datetime) -> Iterator[DagRunInfo]:
        return map(
            DagRunInfo.of, self._spec.partitions_between(*map(self.localize_partition_datetime, (earliest, latest)))
        )

    def _decode_partition_date(self, partition_key: str) -> pendulum.DateTime:
        try:
            return convert_to_utc(self._spec.date_of(partition_key))
        except UserError as error:
            raise InvalidPartitionKeyError(str(error)) from None


class PartitionedAssetTimetable(AssetTriggeredTimetable):
    """This makes a run for each key for which the assets have been updated, once their mappers have lined them up."""

    partitioned = True

    def __init__(
        self,
        assets: BaseAsset | Collection[BaseAsset],
        partition_mapper_config: Mapping[BaseAsset, PartitionMapper] | None = None,
        default_partition_mapper: PartitionMapper | None = None,
    ) -> None:
        super().__init__(assets)
        self.partition_mapper_config = dict(partition_mapper_config or {})
        self.default_partition_mapper = checked(default_partition_mapper or IdentityMapper(), PartitionMapper)
        for asset, mapper in self.partition_mapper_config.items():
            if not isinstance(asset, BaseAsset):
                raise InvalidArguments(f"The keys of partition_mapper_config are assets, not {asset!r}.")
            checked(mapper, PartitionMapper)

    @property
    def summary(self) -> str:
        return "Partitioned Asset"

    @property
    def mapper_mistakes(self) -> Iterator[str]:
        """Each is a warning's end, after the name of the DAG."""
        for asset, _ in _configured(self):
            if not any(
                (asset.name or None) == each.name or (asset.uri or None) == each.uri for each in _assets_of(self)
            ):
                yield f"has a mapper for {asset} in partition_mapper_config, but its schedule names no such asset."
        for mapper in mappers_of(self):
            if not mapper.is_rollup and any(getattr(part, "is_rollup", False) for part in recipes.parts_of(mapper)):
                yield f"has a rollup inside a {type(mapper).__name__}, where it does not wait for its window."

    def get_partition_mapper(self, *, name: str = "", uri: str = "") -> PartitionMapper:
        named = _configured(self)
        by_name = (mapper for asset, mapper in reversed(named) if name and asset.name == name)
        by_uri = (mapper for asset, mapper in reversed(named) if uri and asset.uri == uri)
        return next(by_name, None) or next(by_uri, self.default_partition_mapper)

    def _decode_partition_date(self, partition_key: str) -> datetime | None:
        try:
            return date_of_key(partition_key, Mappers(mappers_of(self), 1).needs(partition_key))
        except UserError as error:
            raise InvalidPartitionKeyError(str(error)) from None


def partitioning_of(timetable: Timetable) -> Partitioning:
    """A mapper of an author's own stands in the spec as a digest, which changes with its code and its attributes."""
    zone = getattr(timetable, "_zone_name", "UTC")
    if not (timetable.partitioned and (assets := _assets_of(timetable))):
        return Partitioning(at_runtime=timetable.partitioned_at_runtime, timezone=zone)
    mappers = mappers_of(timetable)
    is_custom = not all(recipes.is_built_in(type(part)) for part in recipes.parts_of(mappers))
    return Partitioning(
        assets=assets,
        mappers=tuple(map(_digest if is_custom else recipes.write, mappers)),
        is_custom=is_custom,
        most_keys=settings().scheduler.partition_mapper_max_downstream_keys,
        timezone=zone,
    )


def mappers_of(timetable: Timetable) -> list[PartitionMapper]:
    found = [timetable.get_partition_mapper(name=asset.name, uri=asset.uri) for asset in _assets_of(timetable)]
    for mapper in found:
        if type(checked(mapper, PartitionMapper)).to_downstream is PartitionMapper.to_downstream:
            raise AirflowTimetableInvalid(f"The mapper {type(mapper).__name__} has no to_downstream() method.")
    return found


def _configured(timetable: PartitionedAssetTimetable) -> list[tuple[AssetRef, PartitionMapper]]:
    config = timetable.partition_mapper_config
    return [(asset.key, mapper) for assets, mapper in config.items() for asset in assets.iter_members()]


def _assets_of(timetable: Timetable) -> tuple[AssetRef, ...]:
    """Aliases stand last, so that an asset which the schedule also names itself has its own mapper."""
    condition = timetable.asset_condition
    assets = dict.fromkeys(condition.condition().every_asset()) if condition else {}
    return tuple(sorted(assets, key=lambda asset: asset.is_alias))


def _digest(mapper: PartitionMapper) -> str:
    def plain(value: Any) -> Any:
        """The text of any other object may hold its address, which would make a new version at each parse."""
        if isinstance(value, MapperPart):
            return [type(value).__name__, vars(value)]
        return sorted(map(str, value)) if isinstance(value, set | frozenset) else type(value).__name__

    digest = hashlib.sha256(json.dumps(mapper, default=plain, skipkeys=True).encode())
    kinds = (kind for part in recipes.parts_of(mapper) for kind in type(part).__mro__ if not recipes.is_built_in(kind))
    methods = (each for kind in kinds for each in vars(kind).values() if inspect.isfunction(each))
    for path in sorted({Path(method.__code__.co_filename) for method in methods}):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return f"{type(mapper).__name__} {digest.hexdigest()[:16]}"
