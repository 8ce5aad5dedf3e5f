"""The database as the oracle sees it: plain rows, read with none of orch's queries or rules."""

from collections import defaultdict, namedtuple
from datetime import UTC, datetime
from functools import cached_property, lru_cache

FINISHED = {"success", "failed", "skipped", "upstream_failed", "removed"}
FAILURES = {"failed", "upstream_failed"}
LIVE = {"running", "shutdown", "restarting"}
OCCUPYING = LIVE | {"queued"}
SLEEPING = {"up_for_retry", "up_for_reschedule", "deferred"}

Dag = namedtuple("dag", "dag_id version_id is_paused is_active is_broken last_tick")
Backfill = namedtuple("backfill", "id paused_at max_active_runs")
Pool = namedtuple("pool", "name slots include_deferred")
Run = namedtuple(
    "dag_run",
    "id dag_id run_id run_type state logical_date sort_date run_after start_date version_id backfill_id "
    "data_interval_start data_interval_end queued_at end_date conf revision ending loss",
)
Instance = namedtuple(
    "task_instance",
    "id run_pk task_id map_index state try_number tries_before_clear due_at output_length skips reason token "
    "resume try_is_open reschedules handed_back_at worker_id stop_as queued_at first_start_date start_date end_date",
)
Job = namedtuple("job", "id kind dag_id instance_pk is_cancelled")
Try = namedtuple("task_try", "instance_pk try_number state start_date end_date")
XCom = namedtuple("xcom", "instance_pk key value created_at")


@lru_cache(maxsize=4096)
def moment(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


class Snapshot:
    def __init__(self, reader, specs):
        self.query = reader.query
        self._specs = specs
        self.dags, self.pools, self.runs, self.instances, self.jobs, self.backfills = (
            {row[0]: row for row in reader.rows(shape)} for shape in (Dag, Pool, Run, Instance, Job, Backfill)
        )
        self.tries, self.xcoms = reader.rows(Try), reader.rows(XCom)

    @property
    def triggers(self):
        return [job for job in self.jobs.values() if job.kind == "AwaitTrigger" and not job.is_cancelled]

    def spec(self, dag_or_run):
        return self._specs[dag_or_run.version_id].spec

    def dates(self, dag):
        return self._specs[dag.version_id].dates

    def task(self, instance):
        tasks = self.spec(self.runs[instance.run_pk]).tasks
        return next((task for task in tasks if task.task_id == instance.task_id), None)

    def of_run(self, run, *task_ids):
        return [each for each in self._by_run[run.id] if not task_ids or each.task_id in task_ids]

    def runs_of(self, dag_id, *states):
        return [run for run in self.runs.values() if run.dag_id == dag_id and (not states or run.state in states)]

    def is_held(self, run):
        dag = self.dags[run.dag_id]
        return not dag.is_active or (dag.is_paused and not run.backfill_id)

    def waits_for_its_backfill(self, run):
        """Others than `run` fill its backfill, or that is paused."""
        if not (own := self.backfills.get(run.backfill_id)):
            return False
        running = [each for each in self.runs_of(run.dag_id, "running") if each.backfill_id == own.id and each != run]
        return bool(own.paused_at or (own.max_active_runs and len(running) >= own.max_active_runs))

    @cached_property
    def _by_run(self):
        found = defaultdict(list)
        for instance in self.instances.values():
            found[instance.run_pk].append(instance)
        return found
