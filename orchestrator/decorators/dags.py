"""`@dag`: a function that builds a DAG, and whose arguments become its params."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, ParamSpec, overload

from orchestrator.model.signatures import named_parameters, signature_of
from orchestrator.sdk.dag import DAG, SdkDAG
from orchestrator.sdk.exceptions import InvalidArguments
from orchestrator.sdk.xcom_arg import is_return_value

P = ParamSpec("P")


class DagDecorator:
    """`@dag` is used bare or with any argument of `DAG`. The file must call the function, which returns the DAG.

    If the function itself returns a task's output, that is the result of each run.
    """

    def __init__(self, dag_class: type[DAG]) -> None:
        self._dag_class = dag_class

    @overload
    def __call__(self, dag_id: Callable[P, object], **kwargs: Any) -> Callable[P, DAG]: ...
    @overload
    def __call__(
        self,
        dag_id: str = ...,
        description: str | None = ...,
        *,
        schedule: Any = ...,
        start_date: datetime | None = ...,
        end_date: datetime | None = ...,
        catchup: bool | None = ...,
        default_args: Mapping[str, Any] | None = ...,
        params: Mapping[str, Any] | None = ...,
        max_active_runs: int | None = ...,
        tags: Collection[str] | None = ...,
        **kwargs: Any,
    ) -> Callable[[Callable[P, object]], Callable[P, DAG]]: ...
    def __call__(self, dag_id: Any = "", *options: Any, **named_options: Any) -> Any:
        if callable(dag_id):
            return self("", *options, **named_options)(dag_id)

        def decorate(function: Callable[..., object]) -> Callable[..., DAG]:
            @functools.wraps(function)
            def build(*args: Any, **kwargs: Any) -> DAG:
                with self._dag_class(dag_id or function.__name__, *options, **named_options) as built:
                    built.doc_md = built.doc_md or function.__doc__
                    call = _with_params(built, function, args, kwargs)
                    if is_return_value(returned := function(*call.args, **call.kwargs)):
                        built.add_result(returned)
                return built

            return build

        return decorate


def _with_params(
    built: DAG, function: Callable[..., object], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> inspect.BoundArguments:
    """Return the call, with each named argument declared as a param and replaced by its stand-in."""
    signature = signature_of(function)
    try:
        call = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidArguments(f"The DAG function {function.__name__}() cannot be called like that: {error}.") from None
    call.apply_defaults()
    for each in named_parameters(signature):
        call.arguments[each.name] = built.param(each.name, call.arguments[each.name])
    return call


dag = DagDecorator(DAG)
sdk_dag = DagDecorator(SdkDAG)
"""`from airflow.sdk import dag` gives this, whose DAGs have Airflow 3's defaults."""
