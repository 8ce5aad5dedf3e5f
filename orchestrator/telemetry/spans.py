"""The spans of runs and tries, with the names and attributes that Airflow 3 gives them."""

from datetime import datetime

from orchestrator.model.states import RunState
from orchestrator.model.telemetry import Attributes, RunMoved, Span, TryMoved, span_id_of_run, span_id_of_try

LONGEST_MESSAGE = 1000


def of_run(run: RunMoved, trace: str) -> Span:
    times = {name: getattr(run, name) for name in ("logical_date", "queued_at", "start_date", "end_date")}
    attributes: Attributes = {f"airflow.dag_run.{name}": str(time) for name, time in times.items() if time}
    attributes |= {"airflow.dag_run.run_type": run.run_type.value, "airflow.dag_run.state": run.state.value}
    return Span(
        trace_id=trace,
        span_id=span_id_of_run(trace, run.queued_at),
        name=f"dag_run.{run.dag_id}",
        start=_nanoseconds(run.queued_at),
        end=_nanoseconds(max(run.end_date or run.queued_at, run.queued_at)),
        attributes=_names(run) | attributes,
        status="OK" if run.state is RunState.SUCCESS else "ERROR",
    )


def of_try(each: TryMoved, trace: str) -> Span:
    attributes: Attributes = {
        "airflow.task_id": each.task_id,
        "airflow.task_instance.try_number": each.try_number,
        "airflow.task_instance.map_index": each.map_index,
        "airflow.task_instance.state": each.state.value,
        "airflow.task_instance.hostname": each.hostname or "",
    }
    return Span(
        trace_id=trace,
        span_id=span_id_of_try(trace, each.instance_pk, each.try_number),
        parent_id=span_id_of_run(trace, each.run_queued_at),
        name=f"task_run.{each.task_id}" + (f"[{each.map_index}]" if each.map_index >= 0 else ""),
        start=_nanoseconds(each.start_date),
        end=_nanoseconds(max(each.end_date or each.start_date, each.start_date)),
        attributes=_names(each) | attributes,
        status="ERROR" if each.has_failed else "OK",
        message=(each.error or "")[:LONGEST_MESSAGE] if each.has_failed else "",
    )


def _names(each: RunMoved | TryMoved) -> Attributes:
    names: Attributes = {"airflow.dag_id": each.dag_id, "airflow.dag_run.run_id": each.run_id}
    return names | {"airflow.team_name": each.team} if each.team else names


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000
