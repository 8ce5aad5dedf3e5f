"""Whether StatsD, an OTLP receiver and Prometheus have been told what the database holds, after the chaos run."""

import contextlib
import time
from collections import Counter

import sqlalchemy as sa

from orchestrator.store.schema import dag_run, export_state, task_try
from tests.support import collectors, web
from tests.support.waiting import free_port

PATIENCE = 60


class Figures(contextlib.ExitStack):
    """Without `with_prometheus`, only the two that orch pushes to are checked."""

    def __init__(self, home, *, with_prometheus):
        super().__init__()
        self._home, self._port, self._web, self._prometheus = home, free_port(), None, None
        self.statsd = self.enter_context(contextlib.closing(collectors.StatsdListener()))
        self.otlp = self.enter_context(contextlib.closing(collectors.OtlpReceiver()))
        collectors.configure(home, self.statsd, self.otlp)
        self.summary = ""
        if with_prometheus:
            web.add_user(home, "viewer")
            token = web.bearer(home, "viewer")["Authorization"].removeprefix("Bearer ")
            prometheus = collectors.Prometheus(home.path / "prometheus", [self._port], token)
            self._prometheus = self.enter_context(contextlib.closing(prometheus))

    def revive(self):
        """The web server dies with everything else."""
        if self._prometheus and (self._web is None or self._web.poll() is not None):
            self._web = self._home.start("webserver", "-p", self._port, "--workers", 2)

    def judge(self, keep_up):
        """The figures have a while to arrive. Then the web server is stopped."""
        give_up = time.monotonic() + PATIENCE
        while (problems := list(self.differences())) and time.monotonic() < give_up:
            keep_up()
            time.sleep(0.5)
        if self._web:
            self._web.terminate()
        return problems

    def differences(self):
        with self._home.db.read() as tx:
            tries = tx.execute(sa.select(task_try.c.state, task_try.c.start_date, task_try.c.end_date)).all()
            runs = tx.scalar(sa.select(sa.func.count()).where(dag_run.c.state == "success"))
            unconfirmed = tx.scalar(sa.select(export_state.c.unconfirmed))
        states = Counter(each.state for each in tries)
        stored = {"starts": len(tries), "successes": states["success"], "failures": states["failed"], "runs": runs}
        stored["seconds"] = sum((each.end_date - each.start_date).total_seconds() for each in tries)
        told = {"OTLP metrics": self._of_otlp(), "OTLP spans": self._of_spans(), "StatsD": self._of_statsd()}
        told |= {"Prometheus": self._of_prometheus()} if self._prometheus else {}
        self.summary = "\n".join(
            f"{who:>12}: " + ", ".join(f"{round(figures[name], 3):,} {name}" for name in stored)
            for who, figures in {"database": stored, **told}.items()
        )
        self.summary += f"\nMeasurements that orch reports as unconfirmed for StatsD: {unconfirmed}"
        for who, figures in told.items():
            for name, expected in stored.items():
                if abs(figures[name] - expected) > 0.01:
                    yield f"{who} has {figures[name]} {name}, and the database {expected}"
        spans = self.otlp.spans()
        roots = {(each.trace_id, each.span_id) for each in spans if not each.parent_span_id}
        if orphans := sum((each.trace_id, each.parent_span_id or each.span_id) not in roots for each in spans):
            yield f"{orphans} spans lack their run's"

    def _of_statsd(self):
        values = self.statsd.values()
        return {
            "starts": sum(values["airflow.ti.start"]),
            "successes": sum(values["airflow.ti_successes"]),
            "failures": sum(values["airflow.ti_failures"]),
            "runs": len(values["airflow.dagrun.duration.success.chaos"]),
            "seconds": sum(values["airflow.task.duration"]) / 1000,
        }

    def _of_otlp(self):
        return {
            "starts": self.otlp.total("airflow.ti.start"),
            "successes": self.otlp.total("airflow.ti_successes"),
            "failures": self.otlp.total("airflow.ti_failures"),
            "runs": sum(each.count for each in self.otlp.points("airflow.dagrun.duration.success")),
            "seconds": sum(each.sum for each in self.otlp.points("airflow.task.duration")) / 1000,
        }

    def _of_spans(self):
        spans = self.otlp.spans()
        tries = [each for each in spans if each.name.startswith("task_run.")]
        failures = sum(each.status.code == each.status.STATUS_CODE_ERROR for each in tries)
        return {
            "starts": len(tries),
            "successes": len(tries) - failures,
            "failures": failures,
            "runs": sum(each.name == "dag_run.chaos" for each in spans),
            "seconds": sum(each.end_time_unix_nano - each.start_time_unix_nano for each in tries) / 1e9,
        }

    def _of_prometheus(self):
        total = self._prometheus.total
        return {
            "starts": total("orch_task_wait_seconds_count"),
            "successes": total('orch_task_tries_total{state="success"}'),
            "failures": total('orch_task_tries_total{state=~"failed|up_for_retry"}'),
            "runs": total('orch_run_results_total{state="success"}'),
            "seconds": total("orch_task_duration_seconds_sum"),
        }
