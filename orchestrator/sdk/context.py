"""The context: all that a task and its templates know of their run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import pendulum

from orchestrator.config import settings
from orchestrator.model.states import RunState, RunType
from orchestrator.sdk import macros
from orchestrator.sdk.arguments import NOTSET
from orchestrator.sdk.asset_events import InletEvents, OutletEvents, TriggeringEvents, asset_keys
from orchestrator.sdk.configuration import conf
from orchestrator.sdk.connection import Connection
from orchestrator.sdk.exceptions import AirflowException, AirflowNotFoundException
from orchestrator.sdk.params import params_of_try
from orchestrator.sdk.rpc import server
from orchestrator.sdk.scope import running_contexts
from orchestrator.sdk.state import AssetStateStoreAccessors, TaskStateStoreAccessor
from orchestrator.sdk.untrusted import UntrustedText
from orchestrator.sdk.variable import Variable

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG
    from orchestrator.sdk.instances import DagRun, TaskInstance

    _Dict = dict[str, Any]
else:

    class _Dict(MutableMapping, dict):
        """This is a real dict, whose `get`, `items` and the like go by way of `[]`, and so of `__missing__`."""

        __getitem__, __setitem__, update = dict.__getitem__, dict.__setitem__, dict.update


class Context(_Dict):
    """A context's values are worked out when they are first read, as some take a request to the server."""

    _getters: Mapping[str, _Getter] = {}
    _sources: Any = None
    untrusted = UntrustedText()

    def __init__(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        if values is not None and isinstance(values, Context):
            vars(self).update(vars(values))
            values = values._known()
        self.update(values or (), **more)

    @classmethod
    def of(cls, ti: TaskInstance) -> Context:
        context = cls(ti=ti)  # If it were empty, the C code of `json` would look no further.
        context._getters = _GETTERS if ti.dag_run.logical_date is None else _ALL_GETTERS
        if ti.task and (ti.task.inlets or ti.task.outlets) and asset_keys([*ti.task.inlets, *ti.task.outlets]):
            context._getters = {**context._getters, "asset_state_store": _Sources.asset_state}
        context._sources = _Sources(ti)
        context.untrusted = UntrustedText(ti)
        return context

    def __missing__(self, name: str) -> Any:
        value = self[name] = self._getters[name](self._sources)
        return value

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        dict.pop(self, name, None)
        self._getters = {other: getter for other, getter in self._getters.items() if other != name}

    def __contains__(self, name: object) -> bool:
        return name in self._getters or dict.__contains__(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter({**self._getters, **self._known()})

    def __len__(self) -> int:
        return len({**self._getters, **self._known()})

    def _known(self) -> dict[str, Any]:
        return dict(dict.items(self))

    def __repr__(self) -> str:
        return repr(dict(self))

    def __or__(self, other: Mapping[str, Any]) -> Context:  # type: ignore[override]
        return Context(self, **other)

    def copy(self) -> Context:
        return Context(self)

    __copy__ = copy


def get_current_context() -> Context:
    if not running_contexts:
        raise AirflowException("get_current_context() works only inside a running task.")
    return running_contexts[-1]


@contextmanager
def set_current_context(context: Context) -> Iterator[Context]:
    running_contexts.append(context)
    try:
        yield context
    finally:
        running_contexts.pop()


class _Lookup:
    """This serves `var.value.name`, `var.json["name"]` and `conn.get("name", default)` in templates."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self.__find = find

    def __getattr__(self, name: str) -> Any:
        # Rendering asks every argument of a task for `template_fields`, and a context may be among them.
        if name.startswith(("__", "_Lookup")) or name == "template_fields":
            raise AttributeError(name)
        return self.__find(name)

    def __getitem__(self, name: str) -> Any:
        return self.__find(name)

    def get(self, key: str, default: Any = NOTSET, default_conn: Any = NOTSET) -> Any:
        default = default_conn if default is NOTSET else default
        try:
            return self.__find(key)
        except (KeyError, AirflowNotFoundException):
            if default is NOTSET:
                raise
            return default

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("Variables and connections can be read by name, but not listed.")


def _moment(given: datetime | None) -> pendulum.DateTime | None:
    if given is None:
        return None
    return pendulum.DateTime(*given.utctimetuple()[:6], given.microsecond, tzinfo=pendulum.UTC)


class _Sources:
    """The values of one context are made from these, so that each is worked out only once."""

    def __init__(self, ti: TaskInstance) -> None:
        self.ti = ti
        self.run: DagRun = ti.dag_run
        self.dag: DAG = self.run.get_dag()

    @functools.cached_property
    def date(self) -> pendulum.DateTime:
        moment = _moment(self.run.logical_date or self.run.run_after)
        assert moment
        return moment

    @functools.cached_property
    def next_date(self) -> pendulum.DateTime | None:
        if self.run.external_trigger:
            return self.date
        if self.run.run_type not in (RunType.SCHEDULED, RunType.BACKFILL):
            return None
        return self.dag.following_schedule(self.date)

    @functools.cached_property
    def previous_date(self) -> pendulum.DateTime | None:
        return self.date if self.run.external_trigger else self.dag.previous_schedule(self.date)

    @functools.cached_property
    def last_success(self) -> DagRun | None:
        return self.run.get_previous_dagrun(RunState.SUCCESS)

    def params(self) -> dict[str, Any]:
        declared = getattr(self.ti.task, "params", None)
        if not declared and not self.dag.params and self.run.record.conf == "{}":
            return {}
        overrides = self.run.conf if settings().core.dag_run_conf_overrides_params else {}
        return params_of_try(self.dag.params, declared or {}, overrides)

    @functools.cached_property
    def outlet_events(self) -> OutletEvents:
        return OutletEvents(self.lineage("outlets"))

    def task_state(self) -> TaskStateStoreAccessor:
        return TaskStateStoreAccessor((self.ti.dag_id, self.ti.run_id, self.ti.task_id, self.ti.map_index))

    def asset_state(self) -> AssetStateStoreAccessors:
        return AssetStateStoreAccessors(self.lineage("inlets"), self.lineage("outlets"))

    def lineage(self, name: str) -> list[Any]:
        return getattr(self.ti.task, name, [])

    def instance_count(self) -> int | None:
        length = self.dag.task_dict[self.ti.task_id].expansion() if self.ti.map_index >= 0 else None
        return length.resolve(server().count_map_items) if length else None

    def key(self) -> str:
        last = self.date.strftime("%Y%m%d") if self.run.logical_date else self.run.run_id
        return f"{self.dag.dag_id}__{self.ti.task_id}__{last}"


_Getter = Callable[[_Sources], Any]


def _formatted(style: str, date_of: _Getter) -> _Getter:
    return lambda sources: macros.FILTERS[style](date_of(sources))


def _of_last_success(name: str) -> _Getter:
    return lambda sources: _moment(getattr(sources.last_success, name, None))


_VARIABLES = {
    "value": _Lookup(lambda key: Variable.get(key, deserialize_json=False)),
    "json": _Lookup(lambda key: Variable.get(key, deserialize_json=True)),
}
"""`Variable.get` is looked up at each call, since a test may have patched it."""
_GETTERS: dict[str, _Getter] = {
    "conf": lambda sources: conf,
    "conn": lambda sources: _Lookup(Connection.get_connection_from_secrets),
    "dag": lambda sources: sources.dag,
    "dag_run": lambda sources: sources.run,
    "expanded_ti_count": _Sources.instance_count,
    "inlets": lambda sources: sources.lineage("inlets"),
    "inlet_events": lambda sources: InletEvents(sources.lineage("inlets"), sources.run),
    "macros": lambda sources: macros,
    "map_index_template": lambda sources: getattr(sources.ti.task, "map_index_template", None),
    "outlets": lambda sources: sources.lineage("outlets"),
    "outlet_events": lambda sources: sources.outlet_events,
    "params": _Sources.params,
    "partition_date": lambda sources: _moment(sources.run.partition_date),
    "partition_key": lambda sources: sources.run.partition_key,
    "prev_data_interval_start_success": _of_last_success("data_interval_start"),
    "prev_data_interval_end_success": _of_last_success("data_interval_end"),
    "prev_execution_date_success": _of_last_success("logical_date"),
    "prev_start_date_success": _of_last_success("start_date"),
    "prev_end_date_success": _of_last_success("end_date"),
    "run_id": lambda sources: sources.run.run_id,
    "task": lambda sources: sources.ti.task,
    "task_instance": lambda sources: sources.ti,
    "task_instance_key_str": _Sources.key,
    "task_reschedule_count": lambda sources: sources.ti.reschedules,
    "task_state_store": _Sources.task_state,
    "test_mode": lambda sources: sources.ti.test_mode,
    "ti": lambda sources: sources.ti,
    "triggering_asset_events": lambda sources: TriggeringEvents(sources.run, by_uri=False),
    "triggering_dataset_events": lambda sources: TriggeringEvents(sources.run, by_uri=True),
    "var": lambda sources: dict(_VARIABLES),
}
_DAYS: dict[str, _Getter] = {
    "": lambda sources: sources.date,
    "next_": lambda sources: sources.next_date,
    "prev_": lambda sources: sources.previous_date,
    "yesterday_": lambda sources: sources.date.date() - timedelta(days=1),
    "tomorrow_": lambda sources: sources.date.date() + timedelta(days=1),
}
_DATED_GETTERS: dict[str, _Getter] = {
    "logical_date": _DAYS[""],
    "data_interval_start": lambda sources: _moment(sources.run.data_interval_start),
    "data_interval_end": lambda sources: _moment(sources.run.data_interval_end),
    **{f"{day}execution_date": _DAYS[day] for day in ("", "next_", "prev_")},
    **{day + style: _formatted(style, _DAYS[day]) for day in _DAYS for style in ("ds", "ds_nodash")},
    **{style: _formatted(style, _DAYS[""]) for style in ("ts", "ts_nodash", "ts_nodash_with_tz")},
}
"""These values are absent from a run that has no logical date, as in Airflow 3."""
_ALL_GETTERS = _GETTERS | _DATED_GETTERS
CONTEXT_NAMES = frozenset({*_ALL_GETTERS, "asset_state_store", "templates_dict"})
"""A task's function may ask for any of these by name."""
