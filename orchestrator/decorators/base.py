"""What every kind of `@task` is made of, a provider package's too: the decorated function, and its operator."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import textwrap
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, ParamSpec, Self, TypeVar

from orchestrator.errors import did_you_mean
from orchestrator.model.signatures import named_parameters, signature_of, takes_any_keyword
from orchestrator.operators.callables import check_callable
from orchestrator.sdk import scope
from orchestrator.sdk.arguments import accepted_by, refuse_unknown
from orchestrator.sdk.assets import Asset
from orchestrator.sdk.context import CONTEXT_NAMES
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import InvalidArguments, InvalidDefinition
from orchestrator.sdk.expansion import ExpandInput, KeywordList, KeywordProduct, refuse_repeats
from orchestrator.sdk.groups import TaskGroup
from orchestrator.sdk.mapped import MappedOperator
from orchestrator.sdk.operator import DOC_FIELDS, BaseOperator
from orchestrator.sdk.xcom_arg import PlainXComArg, XComArg

P = ParamSpec("P")
R = TypeVar("R")

_NOT_IN_DIALECT_3 = re.compile(r"conf|.*execution_date.*|(next|prev|yesterday|tomorrow)_ds.*")


def get_unique_task_id(task_id: str, dag: DAG | None = None, task_group: TaskGroup | None = None) -> str:
    """Return `task_id`, or if its group has that already, the next of `task_id__1`, `task_id__2` and so on."""
    group = task_group or scope.current_group(dag)
    return group.unused_name(task_id) if group else task_id


class DecoratedOperator(BaseOperator):
    """This base goes before the one that does the work: `class Mine(DecoratedOperator, PythonOperator)`."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs")
    template_fields_renderers = {"op_args": "py", "op_kwargs": "py"}
    shallow_copy_attrs: Sequence[str] = ("python_callable",)
    passes_function_on: ClassVar[bool] = False
    """When this is true, the other base takes `python_callable`, `op_args` and `op_kwargs` itself."""

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        task_id: str,
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        kwargs_to_upstream: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not self.mapped_from:
            task_id = get_unique_task_id(task_id, kwargs.get("dag"), kwargs.get("task_group"))
        self.python_callable = python_callable
        self.op_args: Any = op_args or ()
        self.op_kwargs: Any = dict(op_kwargs or {})
        dag = self.mapped_from.get_dag() if self.mapped_from else kwargs.get("dag") or scope.current_dag()
        self._check_arguments(task_id, is_dialect_3=dag is not None and dag.dialect == 3)
        if self.passes_function_on:
            kwargs.update(python_callable=python_callable, op_args=self.op_args, op_kwargs=self.op_kwargs)
        super().__init__(task_id=task_id, **{**kwargs, **(kwargs_to_upstream or {})})
        if passed := [given for given in (*self.op_args, *self.op_kwargs.values()) if isinstance(given, Asset)]:
            self.inlets = [*self.inlets, *passed]

    def _check_arguments(self, task_id: str, is_dialect_3: bool) -> None:
        """A call that cannot work is an error now, while the DAG is defined. The context fills what it can."""
        signature = _signature(self.python_callable)
        refuse_unknown_names(f"The task {task_id!r}", self.python_callable, self.op_kwargs)
        try:
            given = signature.bind_partial(*self.op_args, **self.op_kwargs).arguments
        except TypeError as error:
            raise InvalidArguments(f"The task {task_id!r} cannot be called like that: {error}.") from None
        for parameter in named_parameters(signature):
            if (name := parameter.name) in given:
                continue
            if name not in CONTEXT_NAMES:
                if parameter.default is parameter.empty:
                    hint = did_you_mean(name, CONTEXT_NAMES)
                    raise InvalidArguments(f"The task {task_id!r} is missing a required argument: {name!r}.{hint}")
            elif parameter.default is not None and parameter.default is not parameter.empty:
                if not (is_dialect_3 and _NOT_IN_DIALECT_3.fullmatch(name)):
                    raise InvalidDefinition(
                        f"The argument {name!r} of {task_id!r} is filled from the context, so its default would "
                        "never be used. Give it another name, or the default None."
                    )
                self.op_kwargs[name] = parameter.default

    def get_python_source(self) -> str:
        """Return the function's source, for an operator that sends it elsewhere and has no way of its own."""
        if inherited := getattr(super(), "get_python_source", None):
            return str(inherited())
        source = textwrap.dedent(inspect.getsource(self.python_callable))
        return source[definition.start() :] if (definition := re.search(r"^(async )?def ", source, re.M)) else source


class Expandable(Generic[P, R]):
    """This holds a decorated function, the options of what it will make, and the arguments fixed by `partial`."""

    def __init__(self, function: Callable[P, R], kwargs: Mapping[str, Any]) -> None:
        check_callable("What is decorated", function)
        functools.update_wrapper(typing.cast(Any, self), function, updated=())
        self.function = function
        """A unit test can call the plain function through this."""
        self.kwargs = dict(kwargs)
        self.partial_kwargs: dict[str, Any] = {}

    def override(self, **kwargs: Any) -> Self:
        """Return the same function with other options, such as another id."""
        clone = copy.copy(self)
        clone.kwargs = {**self.kwargs, **kwargs}
        return clone

    def partial(self, **kwargs: Any) -> Self:
        """Fix the arguments that all instances share. `expand()` gives the others."""
        refuse_unknown_names(f"{self._name}()", self.function, kwargs)
        clone = copy.copy(self)
        clone.partial_kwargs = {**self.partial_kwargs, **kwargs}
        return clone

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _product(self, mapped: Mapping[str, Any]) -> KeywordProduct:
        refuse_unknown_names(f"{self._name}()", self.function, mapped)
        refuse_repeats(self.partial_kwargs, mapped)
        return KeywordProduct(mapped)


class Task(Expandable[P, R]):
    """Calling a function under `@task` adds a task to the DAG, and returns a stand-in for its result."""

    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    returns_dag_result = False
    _airflow_is_task_decorator = True

    def __init__(self, function: Callable[P, R], operator_class: type[BaseOperator], kwargs: Mapping[str, Any]) -> None:
        super().__init__(function, kwargs)
        self.operator_class = operator_class
        if next(iter(_signature(function).parameters), None) == "self":
            raise InvalidArguments(f"@task does not support methods, and {self._name}() takes `self`.")
        self.kwargs.setdefault("task_id", self._name)
        if self.kwargs.get("multiple_outputs") is None:
            self.kwargs["multiple_outputs"] = _returns_mapping(function)

    def __repr__(self) -> str:
        return f"<@task {self._name}>"

    @property
    def multiple_outputs(self) -> bool:
        return bool(self.kwargs["multiple_outputs"])

    def __call__(self, *args: Any, **kwargs: Any) -> PlainXComArg:
        options = self._options()
        operator = self.operator_class(**options, op_args=args, op_kwargs={**self.partial_kwargs, **kwargs})
        return self._output_of(operator)

    def expand(self, **mapped: Any) -> PlainXComArg:
        """Add a task with an instance for each item, or with several keywords, for each combination."""
        return self._expand(self._product(mapped), strict=False)

    def expand_kwargs(
        self, kwargs: XComArg | Sequence[XComArg | Mapping[str, Any]], *, strict: bool = True
    ) -> PlainXComArg:
        """Add a task with an instance for each dict of arguments."""
        return self._expand(KeywordList(kwargs), strict)

    def _expand(self, expand_input: ExpandInput, strict: bool) -> PlainXComArg:
        options = {**self._options(), "op_kwargs": self.partial_kwargs}
        refuse_unknown(f"The task {options['task_id']!r}", options, accepted_by(self.operator_class))
        options["task_id"] = get_unique_task_id(options["task_id"], options.get("dag"), options.get("task_group"))
        operator = MappedOperator(self.operator_class, options, expand_input, strict=strict, expand_into="op_kwargs")
        vars(operator)["python_callable"] = self.function
        return self._output_of(operator)

    def _options(self) -> dict[str, Any]:
        if misplaced := sorted(self.kwargs.keys() & {"op_args", "op_kwargs", "python_callable"}):
            raise InvalidArguments(f"@task takes no {misplaced[0]}. Pass arguments by calling {self._name}(...).")
        if self.is_teardown and "trigger_rule" in self.kwargs:
            raise InvalidDefinition(f"The teardown {self._name!r} cannot have a trigger rule of its own.")
        return {**self.kwargs, "python_callable": self.function}

    def _output_of(self, operator: BaseOperator) -> PlainXComArg:
        if self.is_setup:
            operator.as_setup()
        if self.is_teardown:
            operator.as_teardown(on_failure_fail_dagrun=self.on_failure_fail_dagrun)
        if self.returns_dag_result:
            operator.returns_dag_result = True
        if self.function.__doc__ and not any(getattr(operator, name) for name in DOC_FIELDS):
            operator.doc_md = self.function.__doc__
        return operator.output


def is_decorated_task(given: object) -> bool:
    return isinstance(given, Task)


def task_decorator_factory(
    python_callable: Callable[..., Any] | None = None, *, decorated_operator_class: type[BaseOperator], **kwargs: Any
) -> Any:
    """Return the `Task` for a function, or with no function, the decorator that makes it."""
    if python_callable is None:
        return lambda function: Task(function, decorated_operator_class, kwargs)
    if not callable(python_callable):
        raise InvalidArguments(f"@task takes only keyword arguments, as in @task(task_id={python_callable!r}).")
    return Task(python_callable, decorated_operator_class, kwargs)


def refuse_unknown_names(what: str, function: Callable[..., Any], names: Iterable[str]) -> None:
    if not takes_any_keyword(signature := _signature(function)):
        refuse_unknown(what, names, signature.parameters)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    # Only functions are sure to be hashable, and a loop may call one of them thousands of times.
    return (_cached_signature if inspect.isfunction(function) else signature_of)(function)


_cached_signature = functools.lru_cache(maxsize=1024)(signature_of)


def _returns_mapping(function: Callable[..., Any]) -> bool:
    """Tell whether the function is annotated to return a dict, whose keys then become XComs of their own."""
    annotation = _signature(function).return_annotation
    if isinstance(annotation, str):
        # The other annotations may name what is imported only for type checkers, so this one is read alone.
        holder = type("Holder", (), {"__annotations__": {"return": annotation}})
        try:
            annotation = typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["return"]
        except (NameError, AttributeError, SyntaxError, TypeError):
            return False
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)
