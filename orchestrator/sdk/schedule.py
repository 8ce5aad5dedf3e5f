"""The timetable that a DAG's `schedule` stands for, and what the scheduler is told of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta, tzinfo
from enum import StrEnum
from typing import Any

from dateutil.relativedelta import relativedelta

from orchestrator.config import settings
from orchestrator.model import timetables as model
from orchestrator.model.spec import AssetCondition, Dialect
from orchestrator.sdk.arguments import as_list
from orchestrator.sdk.assets import BaseAsset, NamedAsset
from orchestrator.sdk.exceptions import AirflowTimetableInvalid, InvalidArguments, InvalidDefinition
from orchestrator.sdk.timetables import (
    OWN_MODULES,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    BuiltInTimetable,
    ContinuousTimetable,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    DeltaTriggerTimetable,
    NullTimetable,
    OnceTimetable,
    Timetable,
    is_overridden,
)

_PUBLIC_HOOKS = (
    *("next_dagrun_info", "next_dagrun_info_v2", "infer_manual_data_interval", "generate_run_id"),
    *("summary", "description", "iter_partition_dagrun_infos", "resolve_partition_date", "_decode_partition_date"),
)
_UNCALLED_HOOKS = ("next_run_info_from_dag_model", "run_info_from_dag_run", "localize_partition_datetime")
_PRIVATE_HOOKS = ("_get_next", "_get_prev", "_align_to_next", "_align_to_prev", "_skip_to_latest")
_PARTITION_HOOKS = ("_format_key", "_get_partition_date", "_get_partition_info")


class DagRunType(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL_JOB = "backfill"
    DATASET_TRIGGERED = "dataset_triggered"
    ASSET_TRIGGERED = "asset_triggered"
    OPERATOR_TRIGGERED = "operator_triggered"
    ASSET_MATERIALIZATION = "asset_materialization"

    @classmethod
    def from_run_id(cls, run_id: str) -> DagRunType:
        return next((kind for kind in cls if run_id.startswith(f"{kind}__")), cls.MANUAL)

    def generate_run_id(self, logical_date: datetime | None = None, *, suffix: str = "") -> str:
        return f"{self}__{logical_date.isoformat() if logical_date else suffix}"


def run_types_allowed(given: Any, timetable: Timetable) -> frozenset[DagRunType] | None:
    """Return a DAG's `allowed_run_types`, which must leave it the runs that its schedule makes."""
    if not given:
        return None
    for name in as_list(given):
        if name not in list(DagRunType):
            raise InvalidDefinition(f"There is no run type {name!r}. The types are {', '.join(DagRunType)}.")
    allowed = frozenset(map(DagRunType, as_list(given)))
    if asset_condition_of(timetable):
        needed, reason = (DagRunType.ASSET_TRIGGERED, DagRunType.DATASET_TRIGGERED), "is scheduled on assets"
    elif timetable.can_be_scheduled:
        needed, reason = (DagRunType.SCHEDULED,) * 2, "has a schedule"
    else:
        needed, reason = (DagRunType.MANUAL,) * 2, "has no schedule"
    if allowed.isdisjoint(needed):
        raise InvalidDefinition(f"allowed_run_types must include {needed[0].name}, because the DAG {reason}.")
    return allowed


def create_timetable(schedule: Any, timezone: str | tzinfo, dialect: Dialect) -> Timetable:
    """Return the timetable that a DAG's `schedule` argument means."""
    match schedule:
        case None:
            return NullTimetable()
        case Timetable():
            return schedule
        case str() if schedule.strip().lower() == "@once":
            return OnceTimetable()
        case str() if schedule.strip().lower() == "@continuous":
            return ContinuousTimetable()
        case str():
            has_intervals = _has_intervals(settings().scheduler.create_cron_data_intervals, dialect)
            return (CronDataIntervalTimetable if has_intervals else CronTriggerTimetable)(schedule, timezone=timezone)
        case timedelta() | relativedelta():
            has_intervals = _has_intervals(settings().scheduler.create_delta_data_intervals, dialect)
            return (DeltaDataIntervalTimetable if has_intervals else DeltaTriggerTimetable)(schedule)
        case BaseAsset():
            return AssetTriggeredTimetable(schedule)
        case Collection() if all(isinstance(item, BaseAsset) for item in schedule):
            return AssetTriggeredTimetable(schedule) if schedule else NullTimetable()
    raise InvalidArguments(
        f"A schedule is a cron expression, a preset, a timedelta, assets, a timetable or None, not {schedule!r}."
    )


def _has_intervals(option: bool | None, dialect: Dialect) -> bool:
    return dialect == 2 if option is None else option


def timetable_spec(timetable: Timetable) -> model.AnyTimetable:
    """Return the model's timetable, or `Custom` if only the author's code can tell the ticks."""
    timetable.validate()
    if type(timetable).__module__ not in OWN_MODULES:
        _refuse_uncalled(timetable)
    if not isinstance(timetable, BuiltInTimetable) or any(is_overridden(timetable, name) for name in _PUBLIC_HOOKS):
        if isinstance(timetable, BuiltInTimetable) and not is_overridden(timetable, "next_dagrun_info"):
            _refuse_private_hooks(timetable)
        return model.Custom(str(timetable.summary), str(timetable.description or ""), names_runs(timetable))
    _refuse_private_hooks(timetable)
    if not isinstance(timetable, AssetOrTimeSchedule):
        return timetable._spec
    inner = timetable_spec(timetable.timetable)
    if isinstance(inner, model.CronPartitions):  # As in Airflow, the whole is not partitioned.
        return model.CronTriggers(inner.expressions, inner.timezone, inner.run_immediately)
    return inner


def names_runs(timetable: Timetable) -> bool:
    inner = timetable.timetable if isinstance(timetable, AssetOrTimeSchedule) else timetable
    return is_overridden(timetable, "generate_run_id") or is_overridden(inner, "generate_run_id")


def _refuse_uncalled(timetable: Timetable) -> None:
    name = type(timetable).__name__
    for hook in _UNCALLED_HOOKS:
        if is_overridden(timetable, hook):
            raise AirflowTimetableInvalid(f"{name} has {hook}(), which orch never calls. Use next_dagrun_info().")


def _refuse_private_hooks(timetable: Timetable) -> None:
    if overridden := [name for name in (*_PRIVATE_HOOKS, *_PARTITION_HOOKS) if is_overridden(timetable, name)]:
        raise AirflowTimetableInvalid(
            f"{type(timetable).__name__} overrides {overridden[0]}(), which the built-in timetables never call. "
            "Override next_dagrun_info() instead."
        )


def scheduled_assets(timetable: Timetable) -> Iterable[NamedAsset]:
    return timetable.asset_condition.iter_members() if timetable.asset_condition else ()


def asset_condition_of(timetable: Timetable) -> AssetCondition | None:
    condition = timetable.asset_condition or timetable.dataset_condition
    return condition.condition() if condition else None
