"""Turns an author's DAG into the plain data that the server works from."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from orchestrator.config import settings
from orchestrator.errors import did_you_mean
from orchestrator.files.modules import own_revision
from orchestrator.model.lazy import call_lazily
from orchestrator.model.params import check_params
from orchestrator.model.parsed import ParsedDag
from orchestrator.model.sizes import parse_size
from orchestrator.model.spec import (
    LINEAGE,
    REUSE_PROCESS,
    AssetNote,
    DagDates,
    DagLink,
    DagSpec,
    GroupSpec,
    ParamSpec,
    Partitioning,
    TaskSpec,
    TriggerSpec,
    WatcherSpec,
)
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.model.timetables import Custom
from orchestrator.model.values import Unstorable
from orchestrator.model.zones import zone_name
from orchestrator.sdk.arguments import (
    NOTSET,
    accepted_by,
    as_count,
    as_duration,
    as_instant,
    as_list,
    trigger_rule_of,
    within_a_century,
)
from orchestrator.sdk.asset_events import asset_keys
from orchestrator.sdk.assets import Asset, AssetAlias, access_of
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import InvalidArguments, InvalidDefinition
from orchestrator.sdk.groups import MappedTaskGroup, TaskGroup
from orchestrator.sdk.masked_spec import without_secrets
from orchestrator.sdk.operator import DOC_FIELDS, BaseOperator, has_own_memory_limit
from orchestrator.sdk.params import ParamsDict
from orchestrator.sdk.plugins import has_listeners, sends_lineage
from orchestrator.sdk.rpc import server
from orchestrator.sdk.schedule import (
    asset_condition_of,
    run_types_allowed,
    scheduled_assets,
    timetable_spec,
)
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.ticks import upcoming_ticks
from orchestrator.sdk.timetables import AssetOrTimeSchedule

TASK_EVENTS = {
    TaskState.SUCCESS: ("on_success_callback", "on_task_instance_success"),
    TaskState.FAILED: ("on_failure_callback", "on_task_instance_failed"),
    TaskState.UP_FOR_RETRY: ("on_retry_callback", "on_task_instance_failed"),
    TaskState.SKIPPED: ("on_skipped_callback", "on_task_instance_skipped"),
}
RUN_EVENTS = {
    RunState.RUNNING: ("", "on_dag_run_running"),
    RunState.SUCCESS: ("on_success_callback", "on_dag_run_success"),
    RunState.FAILED: ("on_failure_callback", "on_dag_run_failed"),
}
"""Each state has the attribute that holds its callbacks, and the hook of its listeners."""

_WEIGHT_RULES = ("downstream", "upstream", "absolute")
_FLAGS = (
    *("catchup", "is_paused_upon_creation", "fail_fast", "render_template_as_native_obj", "depends_on_past"),
    *("wait_for_downstream", "email_on_failure", "email_on_retry", "do_xcom_push", "soft_fail", "deferrable"),
)
_FALSE_WORDS = ("false", "no", "off", "none", "0")
# A keeper loads this module, and most files have no deadlines.
_with_deadlines = call_lazily("orchestrator.sdk.deadline_spec", "with_deadlines")
_deadline_warnings = call_lazily("orchestrator.sdk.deadline_spec", "deadline_warnings")
_grants = call_lazily("orchestrator.sdk.access_control", "grants")
_access_warnings = call_lazily("orchestrator.sdk.access_control", "access_warnings")


def parse_dag(dag: DAG) -> ParsedDag:
    dag.validate()
    spec = _dag_spec(dag)
    if dag.timetable.can_be_scheduled:
        _check_schedulable(dag, spec)
    parsed = ParsedDag(without_secrets(spec), _dates(dag, spec))
    return _with_deadlines(parsed, dag) if dag.deadline else parsed


def warnings_about(dag: DAG) -> Iterator[str]:
    """Yield a warning for each thing in the DAG that has no effect, or not the one that it seems to have."""
    classes: set[type] = {BaseOperator, *(task.operator_class for task in dag.tasks)}
    known = frozenset().union(*map(accepted_by, classes))
    for name in sorted(map(str, dag.default_args.keys() - known)):
        hint = " It is an argument of DAG itself." if name in accepted_by(DAG) else did_you_mean(name, known)
        yield f"No task of the DAG {dag.dag_id!r} takes the default_args key {name!r}.{hint}"
    texts = {
        name: given
        for owner in (dag, *dag.tasks)
        for name in _FLAGS
        if isinstance(given := vars(owner).get(name), str) and given.strip().lower() in _FALSE_WORDS
    }
    for name, given in texts.items():
        yield f"The DAG {dag.dag_id!r} gives {name} the text {given!r}, which counts as True. Write {name}=False."
    if dag.rerun_with_latest_version is False and not own_revision():
        yield f"The DAG {dag.dag_id!r} sets rerun_with_latest_version=False, but only code from git has revisions."
    if dag.deadline:
        yield from _deadline_warnings(dag)
    if isinstance(dag.timetable, AssetOrTimeSchedule) and dag.timetable.timetable.partitioned:
        yield f"The DAG {dag.dag_id!r} has an AssetOrTimeSchedule, whose runs get no partition keys."
    for mistake in getattr(dag.timetable, "mapper_mistakes", ()):
        yield f"The DAG {dag.dag_id!r} {mistake}"
    if dag.access_control:
        yield from _access_warnings(dag)
    if custom := [task.task_id for task in dag.tasks if _is_custom_rule(task.weight_rule)]:
        yield f"The task {custom[0]!r} has a custom weight_rule, which orch lacks: its own priority_weight counts."
    configs = (task.executor_config for task in dag.tasks if isinstance(task.executor_config, Mapping))
    for key in sorted({str(key) for config in configs for key in config} - {REUSE_PROCESS}):
        if hint := did_you_mean(key, [REUSE_PROCESS]):
            yield f"The executor_config key {key!r} has no effect in the DAG {dag.dag_id!r}.{hint}"


def trigger_spec(trigger: Any) -> TriggerSpec:
    match trigger.serialize() if hasattr(trigger, "serialize") else None:
        case str(classpath), kwargs:
            return TriggerSpec(classpath, encode(kwargs))
    raise InvalidArguments(
        f"A trigger's serialize() must return its import path and its arguments, and {trigger!r} has none that does."
    )


def _dag_spec(dag: DAG) -> DagSpec:
    listened_to = {state for state, (_, hook) in TASK_EVENTS.items() if has_listeners(hook)}
    callbacks = [
        str(state) for state, (name, hook) in RUN_EVENTS.items() if getattr(dag, name, None) or has_listeners(hook)
    ]
    callbacks += [LINEAGE] if sends_lineage() else []
    max_active_runs = as_count("max_active_runs", dag.max_active_runs)
    paused = dag.is_paused_upon_creation
    return DagSpec(
        dag_id=dag.dag_id,
        tasks=tuple(_task_spec(task, listened_to) for task in dag.topological_sort()),
        timetable=timetable_spec(dag.timetable),
        dialect=dag.dialect,
        timezone=zone_name(dag.timezone),
        catchup=bool(dag.catchup),
        assets=asset_condition_of(dag.timetable),
        allowed_run_types=tuple(map(RunType, sorted(run_types_allowed(dag.allowed_run_types, dag.timetable) or ()))),
        grants=_grants(dag) if dag.access_control else {},
        partitioning=_partitioning(dag),
        watchers=tuple(_watchers(dag)),
        asset_notes=tuple(dict.fromkeys(_asset_notes(dag))),
        asset_access=tuple((each.key, said) for each in scheduled_assets(dag.timetable) if (said := access_of(each))),
        params=dict(param_specs(dag.params)),
        max_active_runs=min(max_active_runs, dag.timetable.active_runs_limit or max_active_runs),
        max_active_tasks=as_count("max_active_tasks", dag.max_active_tasks),
        max_consecutive_failed_dag_runs=as_count(
            "max_consecutive_failed_dag_runs", dag.max_consecutive_failed_dag_runs
        ),
        dagrun_timeout=_duration(dag, "dagrun_timeout"),
        fail_fast=bool(dag.fail_fast),
        is_paused_upon_creation=None if paused is None else bool(paused),
        callbacks=(*callbacks, *(["sla_miss"] if dag.sla_miss_callback else [])),
        groups=tuple(map(_group_spec, dag.task_group_dict.values())),
        edge_labels=tuple(
            (before, after, _text(info["label"]))
            for before, edges in dag.edge_info.items()
            for after, info in edges.items()
            if info.get("label")
        ),
        display_name=None if dag.dag_display_name == dag.dag_id else _text(dag.dag_display_name),
        description=_text(dag.description) if dag.description else None,
        doc_md=_markdown(dag),
        tags=tuple(sorted({_text(tag) for tag in as_list(dag.tags)})),
        disable_bundle_versioning=bool(dag.disable_bundle_versioning and own_revision()),
        rerun_with_latest_version=dag.rerun_with_latest_version is not False or not own_revision(),
        render_template_as_native_obj=bool(dag.render_template_as_native_obj),
        owner_links={_text(owner): _text(url) for owner, url in dag.owner_links.items()},
    )


def _partitioning(dag: DAG) -> Partitioning | None:
    if not (dag.timetable.partitioned or dag.timetable.partitioned_at_runtime):
        return None
    from orchestrator.sdk.partitions import partitioning_of  # Only a partitioned DAG pays for this import.

    return partitioning_of(dag.timetable)


def skip_counts_as_success(task: Any) -> bool:
    """Airflow 2 calls `on_success_callback` for a task that skips itself, too."""
    return bool(task.on_success_callback) and task.dag.dialect == 2


def _task_spec(task: BaseOperator, listened_to: set[TaskState]) -> TaskSpec:
    own = {state for state, (name, _) in TASK_EVENTS.items() if getattr(task, name)}
    own |= {TaskState.SKIPPED} if skip_counts_as_success(task) else set()
    outlets = asset_keys(task.outlets)
    has_work = TaskState.SUCCESS in own or task.on_execute_callback or outlets or task.is_mapped_over
    has_work = has_work or (task.inlets and sends_lineage() and settings().core.dag_dialect != "2")
    is_noop = bool(task.inherits_from_empty_operator) and not has_work
    mapped_group = task.get_closest_mapped_task_group()
    backoff = task.retry_exponential_backoff
    return TaskSpec(
        task_id=task.task_id,
        operator=task.operator_name,
        downstream=tuple(sorted(task.downstream_task_ids)),
        group=task.task_group.group_id if task.task_group else None,
        trigger_rule=trigger_rule_of(task.trigger_rule),
        is_noop=is_noop,
        is_result=bool(task.returns_dag_result),
        is_setup=bool(task.is_setup),
        is_teardown=bool(task.is_teardown),
        on_failure_fail_dagrun=bool(task.on_failure_fail_dagrun),
        expansion=task.expansion(),
        mapped_group=mapped_group.group_id if mapped_group else None,
        retries=max(0, as_count("retries", task.retries or 0, None)),
        retry_delay=_duration(task, "retry_delay") or timedelta(),
        retry_backoff=2.0 if backoff is True else float(backoff or 0),
        max_retry_delay=_longest_retry_delay(task),
        execution_timeout=_duration(task, "execution_timeout") or None,
        sla=_duration(task, "sla") if settings().core.check_slas else None,
        depends_on_past=bool(task.depends_on_past),
        wait_for_downstream=bool(task.wait_for_downstream),
        ignore_first_depends_on_past=bool(task.ignore_first_depends_on_past),
        wait_for_past_depends_before_skipping=bool(task.wait_for_past_depends_before_skipping),
        pool=_text(task.pool),
        pool_slots=as_count("pool_slots", task.pool_slots, 1),
        priority_weight=as_count("priority_weight", task.priority_weight, None),
        weight_rule=_weight_rule(task.weight_rule),
        max_active_tis_per_dag=_limit(task, "max_active_tis_per_dag"),
        max_active_tis_per_dagrun=_limit(task, "max_active_tis_per_dagrun"),
        queue=_text(task.queue or "default"),
        executor=_text(task.executor) if task.executor else None,
        executor_config=_json(task.executor_config) if task.executor_config else None,
        reuses_process=_reuses_process(task),
        run_as_user=_text(task.run_as_user) if task.run_as_user else None,
        memory_limit=_memory_limit(task),
        callbacks=() if is_noop else tuple(str(state) for state in TASK_EVENTS if state in own or state in listened_to),
        email=_addresses(task.email),
        email_on_failure=bool(task.email_on_failure),
        email_on_retry=bool(task.email_on_retry),
        inlets=asset_keys(task.inlets),
        outlets=outlets,
        marks=getattr(task, "marks", None),
        link=_link(task),
        owner=_text(task.owner or "airflow"),
        display_name=None if task.task_display_name == task.task_id else _text(task.task_display_name),
        color=None if task.ui_color == BaseOperator.ui_color else _text(task.ui_color),
        docs={name: _text(text) for name in DOC_FIELDS if (text := getattr(task, name))},
    )


def _reuses_process(task: BaseOperator) -> bool:
    given = task.executor_config.get(REUSE_PROCESS, False) if isinstance(task.executor_config, Mapping) else False
    if not isinstance(given, bool):
        raise InvalidArguments(f"The {REUSE_PROCESS} of {task.task_id!r} must be True or False, not {given!r:.100}.")
    return given


def _memory_limit(task: BaseOperator) -> int | None:
    if (given := task._try_memory_limit) is None or has_own_memory_limit(task.operator_class):
        return None
    return parse_size(given, f"The memory_limit of {task.task_id!r}")


def _link(task: BaseOperator) -> DagLink | None:
    """Only what the file spells out counts, and not what another task returns or a map fills in."""
    kind = getattr(task.operator_class, "_links_dags_as", None)
    if kind is None:
        return None
    given = getattr(task, "partial_kwargs", None) or vars(task)
    dag_id = given.get("trigger_dag_id" if kind == "trigger" else "external_dag_id")
    named = given.get("external_task_id") or given.get("external_task_ids")
    task_ids = tuple(sorted(_text(each) for each in as_list(named) if isinstance(each, str)))
    return DagLink(kind, _text(dag_id), task_ids) if isinstance(dag_id, str) else None


def _longest_retry_delay(task: BaseOperator) -> timedelta | None:
    own = _duration(task, "max_retry_delay")
    if not task.retry_exponential_backoff:
        return own
    limit = timedelta(seconds=settings().core.max_task_retry_delay)
    return min(own or limit, limit)


def _group_spec(group: TaskGroup) -> GroupSpec:
    return GroupSpec(
        group_id=group.node_id,
        label=_text(group.group_display_name or group.label),
        parent=group.parent_group.group_id if group.parent_group else None,
        tooltip=_text(group.tooltip or ""),
        is_mapped=isinstance(group, MappedTaskGroup),
    )


def _dates(dag: DAG, spec: DagSpec) -> DagDates:
    start, end = map(as_instant, dag.time_restriction[:2])
    windows = {}
    for task in dag.tasks:
        first, last = task.start_date, task.end_date
        window = (as_instant(first) if first != start else None, as_instant(last) if last != end else None)
        if any(window):
            windows[task.task_id] = window
    record = server().get_dag(dag.dag_id) if isinstance(spec.timetable, Custom) else None
    upcoming = upcoming_ticks(dag, record.last_tick if record else None)
    return DagDates(start=start, end=end, task_windows=windows, upcoming=upcoming)


def _check_schedulable(dag: DAG, spec: DagSpec) -> None:
    if dag.has_default_schedule and dag.time_restriction.earliest is None:
        return  # With neither a schedule nor a start, it runs only when it is triggered.
    if dag.catchup and dag.time_restriction.earliest is None:
        raise InvalidDefinition(f"The DAG {dag.dag_id!r} has a schedule to catch up on, so it needs a start_date.")
    try:
        check_params(spec.params, {})
    except ValueError as error:
        raise InvalidDefinition(
            f"The DAG {dag.dag_id!r} has a schedule, so each of its params needs a valid default. {error}"
        ) from None


def param_specs(params: Mapping[str, Any]) -> Iterator[tuple[str, ParamSpec]]:
    for name, param in ParamsDict(params).items():
        # An object that only templates use, such as a function, is nothing that a run's conf could set.
        with contextlib.suppress(Unstorable):
            default = None if param.value is NOTSET else encode(param.value)
            description = _text(param.description) if param.description else None
            yield str(name), ParamSpec(default=default, description=description, schema=_json(param.schema))


def _asset_notes(dag: DAG) -> Iterator[AssetNote]:
    outlets = (outlet for task in dag.tasks for outlet in task.outlets)
    for asset in (*scheduled_assets(dag.timetable), *outlets):
        if isinstance(asset, Asset | AssetAlias):
            extra = encode(json.loads(_json(getattr(asset, "extra", {}))))
            if (note := AssetNote(asset.key, str(asset.group), extra)) != AssetNote(asset.key):
                yield note


def _watchers(dag: DAG) -> Iterator[WatcherSpec]:
    for asset in scheduled_assets(dag.timetable):
        for watcher in getattr(asset, "watchers", ()):
            yield WatcherSpec(asset.key, trigger_spec(watcher.trigger), access_of(asset))


def _markdown(dag: DAG) -> str | None:
    text = _text(dag.doc_md or "")
    if text.endswith(".md") and "\n" not in text:
        with contextlib.suppress(OSError):
            return Path(dag.folder, text).read_text("utf-8-sig", errors="replace")
    return text or None


def _is_custom_rule(rule: Any) -> bool:
    return not isinstance(rule, str) or "." in _text(rule)


def _weight_rule(rule: Any) -> Any:
    name = "absolute" if _is_custom_rule(rule) else _text(rule)
    if name not in _WEIGHT_RULES:
        raise InvalidDefinition(f"There is no weight_rule {name!r}. The rules are {', '.join(_WEIGHT_RULES)}.")
    return name


def _addresses(given: Any) -> tuple[str, ...]:
    parts = (part for each in as_list(given) if each for part in _text(each).replace(";", ",").split(","))
    return tuple(filter(None, map(str.strip, parts)))


def _limit(task: BaseOperator, name: str) -> int | None:
    return None if (limit := getattr(task, name)) is None else as_count(name, limit)


def _duration(owner: object, name: str) -> timedelta | None:
    length = as_duration(name, getattr(owner, name))
    return None if length is None else within_a_century(length)


def _text(given: Any) -> str:
    """Return a value as valid UTF-8 text. A member of an author's enum gives its value."""
    return str(getattr(given, "value", given)).encode(errors="replace").decode()


def _json(value: Any) -> str:
    def simplify(item: Any) -> Any:
        if type(item).__module__.startswith("kubernetes."):  # Its `to_dict` does not use the API's field names.
            return sys.modules["kubernetes.client"].ApiClient().sanitize_for_serialization(item)
        return item.to_dict() if hasattr(item, "to_dict") else sorted(item) if isinstance(item, set) else str(item)

    return json.dumps(value, default=simplify)
