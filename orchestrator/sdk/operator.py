"""BaseOperator: the base of every task."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn, Self

import jinja2

from orchestrator.config import settings
from orchestrator.model.rules import TriggerRule
from orchestrator.model.spec import DEFAULT_POOL
from orchestrator.sdk import rows, scope
from orchestrator.sdk.arguments import (
    NOTSET,
    accepted_by,
    as_count,
    as_duration,
    as_list,
    as_utc,
    check_id,
    given_or,
    parameters_of,
    refuse_unknown,
    trigger_rule_of,
    unsupported,
)
from orchestrator.sdk.context import Context
from orchestrator.sdk.default_args import with_defaults
from orchestrator.sdk.dependencies import add_edge
from orchestrator.sdk.exceptions import (
    AirflowException,
    TaskDeferralError,
    TaskDeferralTimeout,
    TaskDeferred,
)
from orchestrator.sdk.log import LoggingMixin
from orchestrator.sdk.own_copies import own_copy
from orchestrator.sdk.params import ParamsDict
from orchestrator.sdk.task_node import TaskNode
from orchestrator.sdk.templating import AnyContext, Templater, references_in
from orchestrator.sdk.xcom import XCOM_RETURN_KEY
from orchestrator.sdk.xcom_arg import PlainXComArg

_CALLBACKS = tuple(f"on_{event}_callback" for event in ("execute", "failure", "success", "retry", "skipped"))

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG
    from orchestrator.sdk.groups import TaskGroup
    from orchestrator.sdk.mapped import MappedOperator, OperatorPartial
    from orchestrator.sdk.retry_policy import RetryPolicy

Callback = Callable[["Context"], Any]
Callbacks = Callback | Sequence[Callback] | None

DOC_FIELDS = ("doc", "doc_md", "doc_rst", "doc_json", "doc_yaml")
TRIGGER_TIMEOUT = "The trigger did not fire in time"


def _refuse_nested_call(*args: Any, **kwargs: Any) -> NoReturn:
    raise AirflowException(
        "execute() was called outside the operator's own task, which allow_nested_operators forbids."
    )


class BaseOperator(TaskNode, Templater, LoggingMixin):
    """Subclass it, take your own arguments beside `**kwargs`, and write `execute`."""

    template_fields_renderers: dict[str, str] = {}
    _log_config_logger_name = "airflow.task.operators"
    ui_color = "#fff"
    ui_fgcolor = "#000"
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Sequence[str] = ()
    """A deep copy of the task shares these attributes with it."""
    inherits_from_empty_operator = False
    """When this is true there is nothing to execute, so the scheduler starts no process for the task."""
    supports_lineage = False
    overwrite_rtif_after_execution = False
    """When this is true, the rendered fields are stored as they are after `execute`, which may have set them."""
    is_async: Any = False
    returns_dag_result = False
    start_from_trigger = False
    start_trigger_args: Any = None
    mapped_from: MappedOperator | None = None
    """In an instance of a mapped task, this is the operator that stands for it in the DAG."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.__init__, "fills_defaults"):
            cls.__init__ = with_defaults(cls.__init__)  # type: ignore[method-assign]
        if isinstance(cls.template_fields, str):  # The author wrote `("sql")` and forgot the comma.
            cls.template_fields = (cls.template_fields,)
        if isinstance(cls.template_ext, str):
            cls.template_ext = (cls.template_ext,)

    def __init__(
        self,
        task_id: str,
        owner: str | None = None,
        email: str | Iterable[str] | None = None,
        email_on_retry: bool = NOTSET,
        email_on_failure: bool = NOTSET,
        retries: int | None = None,
        retry_delay: timedelta | float = NOTSET,
        retry_exponential_backoff: bool | float = False,
        max_retry_delay: timedelta | float | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        depends_on_past: bool = False,
        ignore_first_depends_on_past: bool = NOTSET,
        wait_for_past_depends_before_skipping: bool = False,
        wait_for_downstream: bool = False,
        dag: DAG | None = None,
        params: Mapping[str, Any] | None = None,
        default_args: Mapping[str, Any] | None = None,
        priority_weight: int = 1,
        weight_rule: Any = NOTSET,
        queue: str | None = None,
        pool: str | None = None,
        pool_slots: int = 1,
        sla: timedelta | None = None,
        execution_timeout: timedelta | None = NOTSET,
        on_execute_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        on_success_callback: Callbacks = None,
        on_retry_callback: Callbacks = None,
        on_skipped_callback: Callbacks = None,
        pre_execute: Callback | None = None,
        post_execute: Callable[[Context, Any], Any] | None = None,
        trigger_rule: str = TriggerRule.ALL_SUCCESS,
        resources: Mapping[str, Any] | None = None,
        run_as_user: str | None = None,
        map_index_template: str | None = None,
        max_active_tis_per_dag: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        executor: str | None = None,
        executor_config: Mapping[str, Any] | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        task_group: TaskGroup | None = None,
        doc: str | None = None,
        doc_md: str | None = None,
        doc_json: str | None = None,
        doc_yaml: str | None = None,
        doc_rst: str | None = None,
        task_display_name: str | None = None,
        logger_name: str | None = None,
        allow_nested_operators: bool = True,
        retry_policy: RetryPolicy | None = None,
        render_template_as_native_obj: bool | None = None,
        memory_limit: str | None = None,
        # These three are Airflow 1.10's spellings.
        task_concurrency: int | None = None,
        provide_context: bool = True,
        xcom_push: bool = False,
        **kwargs: Any,
    ) -> None:
        if kwargs:
            refuse_unknown(f"{type(self).__name__} {task_id!r}", kwargs, accepted_by(type(self)) - kwargs.keys())
        super().__init__()
        options = settings()
        core = options.core
        self.owner = owner or options.operators.default_owner
        self.email = email
        self.email_on_retry = given_or(email_on_retry, options.email.default_email_on_retry)
        self.email_on_failure = given_or(email_on_failure, options.email.default_email_on_failure)
        self.retries = core.default_task_retries if retries is None else as_count("retries", retries, None)
        self.retry_delay = (
            as_duration("retry_delay", given_or(retry_delay, core.default_task_retry_delay)) or timedelta()
        )
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = as_duration("max_retry_delay", max_retry_delay)
        self.retry_policy = retry_policy
        self.start_date = as_utc("start_date", start_date)
        self.end_date = as_utc("end_date", end_date)
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.ignore_first_depends_on_past = given_or(
            ignore_first_depends_on_past, options.scheduler.ignore_first_depends_on_past_by_default
        )
        self.wait_for_past_depends_before_skipping = wait_for_past_depends_before_skipping
        self.wait_for_downstream = wait_for_downstream
        self.priority_weight = as_count("priority_weight", priority_weight, None)
        self.weight_rule = given_or(weight_rule, core.default_task_weight_rule)
        self.queue = queue or options.operators.default_queue
        self.pool = pool or DEFAULT_POOL
        self.pool_slots = as_count("pool_slots", pool_slots, 1)
        self.sla = as_duration("sla", sla)
        self.execution_timeout = as_duration(
            "execution_timeout", given_or(execution_timeout, core.default_task_execution_timeout or None)
        )
        self.on_execute_callback = on_execute_callback
        self.on_failure_callback = on_failure_callback
        self.on_success_callback = on_success_callback
        self.on_retry_callback = on_retry_callback
        self.on_skipped_callback = on_skipped_callback
        self._pre_execute_hook = pre_execute
        self._post_execute_hook = post_execute
        self.trigger_rule = trigger_rule_of(trigger_rule)
        self.resources = resources
        self.run_as_user = run_as_user
        self._try_memory_limit = memory_limit  # A subclass may have its own use for the plain name.
        self.map_index_template = map_index_template
        self.max_active_tis_per_dag = task_concurrency if max_active_tis_per_dag is None else max_active_tis_per_dag
        self.max_active_tis_per_dagrun = max_active_tis_per_dagrun
        self.executor = executor
        self.executor_config = executor_config or {}
        self.do_xcom_push = do_xcom_push or xcom_push
        self.multiple_outputs = multiple_outputs
        self.inlets = as_list(inlets)
        self.outlets = as_list(outlets)
        self.doc = doc
        self.doc_md = doc_md
        self.doc_json = doc_json
        self.doc_yaml = doc_yaml
        self.doc_rst = doc_rst
        self._task_display_name = task_display_name
        self._logger_name = logger_name
        if render_template_as_native_obj is not None:
            self.render_template_as_native_obj = render_template_as_native_obj
        self.allow_nested_operators = allow_nested_operators
        if not allow_nested_operators and not self.mapped_from:
            vars(self)["execute"] = _refuse_nested_call

        if self.mapped_from:
            self._stand_in_for(self.mapped_from)
        else:
            self._join(check_id("task id", task_id), dag, task_group)
        if self._dag and self._dag.dialect == 3:  # Airflow 3 keeps callbacks in lists, and authors append to those.
            vars(self).update({name: as_list(getattr(self, name)) for name in _CALLBACKS})
        self.params: Any = ParamsDict(self._dag.params if self._dag else None)
        for source in ((default_args or {}).get("params"), params):
            if source:
                self.params.declare(source)

    def _join(self, name: str, dag: DAG | None, group: TaskGroup | None) -> None:
        self.task_group = group = group or scope.current_group(dag)
        self.task_id = name if group is None or group.is_root else check_id("task id", group.child_id(name))
        self.upstream_task_ids = set()
        self.downstream_task_ids = set()
        if group:
            (dag or group.dag).add_task(self)
        if scope.setup_blocks:
            scope.setup_blocks[-1].add_task(self)

    def _stand_in_for(self, mapped: MappedOperator) -> None:
        for name in (
            *("task_id", "_dag", "task_group", "upstream_task_ids", "downstream_task_ids", "start_date", "end_date"),
            *("is_setup", "is_teardown", "on_failure_fail_dagrun", "is_mapped", "subdag_id", "outlets", "inlets"),
            "returns_dag_result",
        ):
            setattr(self, name, getattr(mapped, name))

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {getattr(self, 'task_id', '?')}>"

    def __lt__(self, other: BaseOperator) -> bool:
        return self.task_id < other.task_id

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy by itself stays in the same DAG; as part of a DAG's copy, it is in that copy."""
        clone = memo[id(self)] = copy.copy(self)
        shared = {*self.shallow_copy_attrs, "_log", "python_callable", "mapped_from"}
        if id(self._dag) not in memo:
            shared |= {"_dag", "task_group"}
        vars(clone).update(
            {name: copy.deepcopy(value, memo) for name, value in vars(self).items() if name not in shared}
        )
        return clone

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """Fix the arguments that all instances of a mapped task share. `expand()` gives the others."""
        from orchestrator.sdk.mapped import OperatorPartial  # It makes a subclass of this class.

        return OperatorPartial(cls, kwargs)

    @property
    def operator_class(self) -> type[BaseOperator]:
        return type(self)

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    @property
    def operator_name(self) -> str:
        names = (getattr(owner, "custom_operator_name", None) for owner in (self, self.operator_class))
        return next((name for name in names if isinstance(name, str)), self.task_type)

    @property
    def task_display_name(self) -> str:
        return self._task_display_name or self.task_id

    @task_display_name.setter
    def task_display_name(self, name: str | None) -> None:
        self._task_display_name = name

    @property
    def label(self) -> str:
        prefix = self.task_group.child_id("") if self.task_group else ""
        return self._task_display_name or self.task_id.removeprefix(prefix)

    @property
    def has_retry_policy(self) -> bool:
        return self.retry_policy is not None

    @property
    def priority_weight_total(self) -> int:
        if self.weight_rule not in ("downstream", "upstream"):
            return self.priority_weight
        relatives = self.get_flat_relatives(upstream=self.weight_rule == "upstream")
        return self.priority_weight + sum(task.priority_weight for task in relatives)

    @property
    def output(self) -> PlainXComArg:
        """Return a stand-in for the task's result, for passing to other tasks."""
        return PlainXComArg(self)

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets.extend(inlets)

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets.extend(outlets)

    def set_xcomargs_dependencies(self) -> None:
        """Wait for every task whose output stands in a template field."""
        for name in self.template_fields:
            value = getattr(self, name, None)
            if value is not None and not isinstance(value, str):
                for task, _ in references_in(value):
                    add_edge(task, self)

    def prepare_for_execution(self) -> Self:
        clone = copy.copy(self)
        if not self.allow_nested_operators:
            vars(clone).pop("execute", None)
        return clone

    def unmap(self, context: AnyContext) -> BaseOperator:
        """Return the operator that one try renders and runs, so that the DAG's own stays as it is."""
        clone = self.prepare_for_execution()
        if scope.is_reused:
            vars(clone).update(own_copy(vars(clone)))
        return clone

    def render_template_fields(self, context: Context, jinja_env: jinja2.Environment | None = None) -> None:
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, set())

    def dry_run(self) -> None:
        for name in self.template_fields:
            self.log.info("%s: %s", name, getattr(self, name))

    def pre_execute(self, context: Context) -> Any:
        return self._pre_execute_hook(context) if self._pre_execute_hook else None

    def execute(self, context: Context) -> Any:
        """Do the work. What it returns is stored as the XCom `return_value`."""
        raise NotImplementedError(f"{self.task_type} has no execute() method.")

    def post_execute(self, context: Context, result: Any = None) -> Any:
        return self._post_execute_hook(context, result) if self._post_execute_hook else None

    def on_kill(self) -> None:
        """Stop whatever `execute` has started elsewhere. This is called when the task times out or is stopped."""

    def defer(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        """End this process, and call `method_name(context, event=..., **kwargs)` in another once `trigger` fires."""
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """`next_method` is `__fail__` if the trigger gave no event."""
        kwargs = next_kwargs or {}
        if next_method == "__fail__":
            error = kwargs.get("error")
            raise (TaskDeferralTimeout if error == TRIGGER_TIMEOUT else TaskDeferralError)(error)
        return getattr(self, next_method)(context, **kwargs)

    def execute_again(self, context: Context, event: Any, xcom_key: str) -> Any:
        """Resume from the start, with the event kept where the task's own code will find it."""
        self.xcom_push(context, xcom_key, event)
        return self.execute(context)

    run: Any = unsupported("task.run() outside pytest", "dag.test() or `orch tasks test`")

    def clear(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        upstream: bool = False,
        downstream: bool = False,
        session: object = None,
    ) -> int:
        above = self.get_flat_relative_ids(upstream=True) if upstream else ()
        below = self.get_flat_relative_ids() if downstream else ()
        return rows.clear(self.dag_id, {self.task_id, *above, *below}, start_date, end_date)

    @staticmethod
    def xcom_push(context: AnyContext, key: str, value: Any, execution_date: datetime | None = None) -> None:
        context["ti"].xcom_push(key=key, value=value)

    @staticmethod
    def xcom_pull(
        context: AnyContext,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = XCOM_RETURN_KEY,
        include_prior_dates: bool = False,
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, include_prior_dates)


BaseOperator.__init__ = with_defaults(BaseOperator.__init__)  # type: ignore[method-assign]


def has_own_memory_limit(cls: type) -> bool:
    """Airflow has no such argument, so an operator that names one means something of its own, such as a container's."""
    inits = (vars(base).get("__init__") for base in cls.__mro__[:-1] if base is not BaseOperator)
    return any("memory_limit" in parameters_of(init).names for init in inits if init)
