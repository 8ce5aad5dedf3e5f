"""Turns a DAG's deadline alerts into plain data, and finds the mistakes that would show only once a run is late."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from orchestrator.model.parsed import ParsedDag
from orchestrator.model.signatures import signature_of
from orchestrator.model.spec import DeadlineSpec
from orchestrator.model.values import Unstorable
from orchestrator.sdk import masking
from orchestrator.sdk.arguments import as_list, within_a_century
from orchestrator.sdk.callbacks import AsyncCallback, Callback, find, path_of
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.deadlines import (
    AverageRuntimeDeadline,
    BaseDeadlineReference,
    DagRunLogicalDateDeadline,
    DagRunQueuedAtDeadline,
    DeadlineAlert,
    FixedDatetimeDeadline,
    VariableInterval,
)
from orchestrator.sdk.exceptions import InvalidArguments, InvalidDefinition
from orchestrator.sdk.serialization import decode, encode

MOST_ALERTS, MOST_ARGUMENT_BYTES, MOST_AVERAGED_RUNS = 100, 65_536, 1000
"""Each run keeps a copy of each alert, and reads the averaged runs as it is made."""


def with_deadlines(parsed: ParsedDag, dag: DAG) -> ParsedDag:
    alerts = as_list(dag.deadline)
    if wrong := [each for each in alerts if not isinstance(each, DeadlineAlert)]:
        raise InvalidArguments(f"deadline must be a DeadlineAlert or a list of them, not {wrong[0]!r}.")
    try:
        if len(alerts) > MOST_ALERTS:
            raise InvalidDefinition(f"it is one of {len(alerts):,}, and the limit is {MOST_ALERTS}")
        specs = tuple(_with_reference(_spec(alert), alert.reference) for alert in alerts)
    except (InvalidDefinition, Unstorable) as error:
        raise InvalidDefinition(f"A deadline of the DAG {dag.dag_id!r} cannot be used: {error}.") from None
    fixed = {
        position: moment
        for position, alert in enumerate(alerts)
        if specs[position].reference == "fixed" and (moment := alert.reference._evaluate_with(session=None))
    }
    return ParsedDag(replace(parsed.spec, deadlines=specs), replace(parsed.dates, fixed_deadlines=fixed))


def deadline_warnings(dag: DAG) -> Iterator[str]:
    for alert in as_list(dag.deadline):
        for problem in _problems(alert) if isinstance(alert, DeadlineAlert) else ():
            yield f"A deadline of the DAG {dag.dag_id!r} {problem}"


def _spec(alert: DeadlineAlert) -> DeadlineSpec:
    interval = alert.interval
    if interval is None:
        raise InvalidDefinition("it has no interval")
    return DeadlineSpec(
        name=masking.author_secrets.mask(str(alert.name)) if alert.name else None,
        reference="custom",
        interval=timedelta() if isinstance(interval, VariableInterval) else within_a_century(interval),
        interval_variable=str(interval.key) if isinstance(interval, VariableInterval) else None,
        callback=alert.callback.path,
        is_async=isinstance(alert.callback, AsyncCallback),
        kwargs=_encoded(alert.callback.kwargs),
    )


def _with_reference(spec: DeadlineSpec, reference: Any) -> DeadlineSpec:
    if not isinstance(reference, BaseDeadlineReference):
        raise InvalidDefinition(
            f"its reference is {reference!r}. Give one such as DeadlineReference.DAGRUN_QUEUED_AT, "
            "or an instance of a subclass of BaseDeadlineReference"
        )
    evaluate = type(reference)._evaluate_with
    if type(reference) is FixedDatetimeDeadline:
        return replace(spec, reference="fixed")
    if evaluate is not BaseDeadlineReference._evaluate_with:
        if unknown := set(reference.required_kwargs) - {"dag_id", "run_id"}:
            raise InvalidDefinition(f"its reference requires {min(unknown)}, but can get only dag_id and run_id")
        data = _encoded(reference.serialize_reference())
        type(reference).deserialize_reference(decode(data))
        return replace(spec, reference_class=path_of(type(reference)), reference_data=data)
    match reference:
        case DagRunLogicalDateDeadline():
            return replace(spec, reference="logical_date")
        case DagRunQueuedAtDeadline():
            return replace(spec, reference="queued_at")
        case AverageRuntimeDeadline(max_runs=most) if most > MOST_AVERAGED_RUNS:
            raise InvalidDefinition(f"its max_runs is {most:,}, and the limit is {MOST_AVERAGED_RUNS:,}")
        case AverageRuntimeDeadline(max_runs=most, min_runs=least):
            return replace(spec, reference="average_runtime", max_runs=most, min_runs=least)
    raise InvalidDefinition(f"its reference {reference.reference_name} has no _evaluate_with() method")


def _encoded(arguments: Any) -> str:
    if len(text := encode(arguments)) > MOST_ARGUMENT_BYTES:
        raise InvalidDefinition(f"its arguments take {len(text):,} bytes, and the limit is {MOST_ARGUMENT_BYTES:,}")
    return text


def _problems(alert: DeadlineAlert) -> Iterator[str]:
    """Airflow runs a DAG that has any of these, so they are not errors."""
    reference = alert.reference
    if isinstance(reference, AverageRuntimeDeadline) and reference.min_runs > reference.max_runs:
        yield "has a min_runs above its max_runs, so it never applies."
    if lost := _lost_fields(reference):
        name = type(reference).__name__
        yield f"has a reference that is not kept whole: {name} loses its {lost[0]} in serialize_reference()."
    if executor := getattr(alert.callback, "executor", None):
        yield f"names the executor {executor!r}. Its callback runs where other callbacks do, and not on an executor."
    if problem := _problem_of_call(alert.callback):
        yield f"has a callback that will fail: {problem}."


def _lost_fields(reference: Any) -> list[str]:
    if not isinstance(reference, BaseDeadlineReference) or type(reference) is FixedDatetimeDeadline:
        return []
    try:
        rebuilt = vars(type(reference).deserialize_reference(reference.serialize_reference()))
        return [name for name, value in vars(reference).items() if rebuilt.get(name) != value]
    except Exception:
        return []  # Making the spec raises this as the DAG's error.


def _problem_of_call(callback: Callback) -> str | None:
    try:
        signature = signature_of(callback.target or find(callback.path))
        signature.bind(**callback.kwargs, **({"context": {}} if "context" in signature.parameters else {}))
    except ImportError as error:
        return str(error)
    except (TypeError, ValueError) as error:
        return f"{callback.path.rpartition('.')[2]} cannot be called with its kwargs: {error}"
    return None
