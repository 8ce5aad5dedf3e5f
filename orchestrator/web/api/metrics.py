"""/metrics for Prometheus. Each scrape reads the database, so every web server gives the same answer."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from flask import Flask, Response

from orchestrator.model.states import RunState, TaskState
from orchestrator.queries import alerts, files, health, pools, totals
from orchestrator.queries.principal import Principal
from orchestrator.web.access import principal, requires
from orchestrator.web.api import histograms

Gauge = tuple[str, str, str | None, Mapping[Any, float]]
"""Its name, its meaning, the name of its label if it has one, and its value for each label."""


def register(app: Flask) -> None:
    app.add_url_rule("/metrics", "api.metrics", metrics)


@requires("viewer")
def metrics() -> Response:
    from prometheus_client import generate_latest  # A server that nobody scrapes saves the memory.

    who = principal()
    with who.one_connection():
        text = generate_latest(_Scrape(_gauges(who))).decode()
        if backlog := totals.backlog(who):
            text += generate_latest(_Scrape(_of_backlog(backlog))).decode()
            text += "".join(histograms.lines(totals.by_dag(who)))
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


class _Scrape:
    def __init__(self, gauges: Iterable[Gauge]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily

        for name, meaning, label, samples in self._gauges:
            family = GaugeMetricFamily(f"orch_{name}", meaning, labels=[label] if label else [])
            for key, value in samples.items():
                family.add_metric([str(key)] if label else [], value)
            yield family


def _gauges(who: Principal) -> Iterator[Gauge]:
    yield "dag_runs", "Runs in the database.", "state", health.run_counts(who)
    yield "task_instances", "Task instances under way.", "state", health.instance_counts(who)
    waited = health.longest_wait(who)
    yield "oldest_queued_task_seconds", "The longest that a task has waited for a worker.", None, {None: waited}
    dags = health.dag_counts(who)
    yield "dags", "DAGs that a file defines.", "state", {name: dags[name] for name in ("active", "paused", "broken")}
    yield "import_errors", "Files that fail to import.", None, {None: files.count_broken(who)}
    failing = sum(each.alerts for each in alerts.blockages(who))
    yield "failing_alerts", "Alerts that their receiver has not taken.", None, {None: failing}
    for word, state in (("success", RunState.SUCCESS), ("failure", RunState.FAILED)):
        ends = {dag_id: end.timestamp() for dag_id, end in health.latest_ends(who, state).items()}
        yield f"dag_last_{word}_timestamp_seconds", f"When the latest run that ended in {word} did so.", "dag_id", ends
    has_leader = health.leader(who) is not None
    yield "scheduler_up", "1 while a scheduler leads.", None, {None: has_leader}
    yield (
        "scheduler_stalled",
        "1 while it leads, but work cannot move.",
        None,
        {None: has_leader and bool(health.stall(who))},
    )
    uses = pools.use(who)
    yield "pool_slots", "A pool's size, or -1 for no limit.", "pool", {use.label: use.pool.slots for use in uses}
    yield "pool_occupied_slots", "Slots in use.", "pool", {use.label: use.occupied for use in uses}
    wanted = {use.label: use.slots[TaskState.SCHEDULED] for use in uses}
    yield "pool_scheduled_slots", "Slots that tasks are waiting for.", "pool", wanted


def _of_backlog(backlog: totals.Backlog) -> Iterator[Gauge]:
    yield "export_lag_seconds", "The age of the oldest result that is yet to be counted.", None, {None: backlog.seconds}
    yield "unsent_spans", "Spans that wait for their collector.", None, {None: backlog.spans}
    yield "statsd_unconfirmed", "Measurements that may not have been sent.", None, {None: backlog.unconfirmed}
