"""How the installation stands now, under Airflow's names."""

import os
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from orchestrator.model.code import BUNDLE
from orchestrator.model.limits import UNLIMITED
from orchestrator.model.roles import Role
from orchestrator.model.states import LIVE, RunState, TaskState
from orchestrator.model.telemetry import Measurement, Tags
from orchestrator.queries import dags, files, health, pools
from orchestrator.queries.principal import Principal
from orchestrator.store.database import Database
from orchestrator.store.schema import dag, dag_file, dag_run, task_instance
from orchestrator.telemetry.measures import of_team

_WATCHED = (TaskState.SCHEDULED, TaskState.QUEUED, TaskState.RUNNING, TaskState.DEFERRED)
Level = tuple[str, Tags, float]


class Gauges:
    def __init__(self, db: Database) -> None:
        self._who = Principal(db, "exporter", Role.VIEWER)
        self._raised: set[tuple[str, Tags]] = set()
        self._parses: dict[tuple[str, str], tuple[datetime, float]] = {}

    def sample(self) -> list[Measurement]:
        """A gauge that has gone is sent once more, as zero, since StatsD keeps the last value for ever."""
        with self._who.one_connection():
            timers = self._new_parses()
            levels = {
                (name, tags): value for part in (self._dags, self._tasks, self._pools) for name, tags, value in part()
            }
        levels = dict.fromkeys(self._raised, 0.0) | levels
        self._raised = {key for key, value in levels.items() if value}
        return timers + [Measurement("gauge", name, value, tags) for (name, tags), value in levels.items()]

    def _new_parses(self) -> list[Measurement]:
        """The first look finds parses that an earlier exporter may have sent, so it sends none."""
        file, before = dag_file.c, self._parses
        times = {(team, path): at for team, path, at in self._who.rows(sa.select(file.team, file.path, file.parsed_at))}
        self._parses = {key: before[key] for key, at in times.items() if key in before and before[key][0] == at}
        timers = []
        if changed := [at for key, at in times.items() if key not in self._parses]:
            newer = sa.select(file.team, file.path, file.parsed_at, file.reads).where(file.parsed_at >= min(changed))
            for team, path, at, reads in self._who.rows(newer):
                if (team, path) not in self._parses:
                    self._parses[team, path] = at, reads.seconds
                    stem = os.path.splitext(os.path.basename(path))[0][:250]
                    tags = (("bundle_name", team or BUNDLE), ("file_name", stem))
                    timers.append(Measurement("timer", "dag_processing.last_duration", reads.seconds, tags))
        return timers if before else []

    def _dags(self) -> Iterator[Level]:
        yield "dagbag_size", (), health.dag_counts(self._who).total()
        yield "dag_processing.import_errors", (), files.count_broken(self._who)
        yield "dag_processing.total_parse_time", (), sum(seconds for _, seconds in self._parses.values())
        running = sa.select(sa.func.count()).where(dag_run.c.state == RunState.RUNNING)
        yield "scheduler.dagruns.running", (), self._who.column(running)[0]

    def _tasks(self) -> Iterator[Level]:
        key = (dag.c.dag_id, dag.c.team, dag_run.c.version_id, task_instance.c.task_id, task_instance.c.state)
        select = sa.select(*key, sa.func.count()).select_from(task_instance.join(dag_run).join(dag)).group_by(*key)
        by_task, by_state = Counter[tuple[str, Tags]](), Counter[TaskState]()
        for dag_id, team, version_id, task_id, state, number in self._who.rows(
            select.where(task_instance.c.state.in_({*_WATCHED, *LIVE}))
        ):
            state = TaskState.RUNNING if state in LIVE else state
            queue = dags.plan(self._who, version_id).task_or_blank(task_id).queue
            tags = (("queue", queue), ("dag_id", dag_id), ("task_id", task_id), *of_team(team))
            by_task[f"ti.{state}", tags] += number
            by_state[state] += number
        yield from ((name, tags, number) for (name, tags), number in by_task.items())
        queued, running = by_state[TaskState.QUEUED], by_state[TaskState.RUNNING]
        yield "executor.queued_tasks", (), queued
        yield "executor.running_tasks", (), running
        yield "scheduler.tasks.executable", (), queued
        yield "triggers.running", (), by_state[TaskState.DEFERRED]
        if leader := health.leader(self._who):
            yield "executor.open_slots", (), max(0, leader.parallelism - queued - running)

    def _pools(self) -> Iterator[Level]:
        all_starving = 0
        for use in pools.use(self._who):
            tags = (("pool_name", use.label),)
            starving = 0 if use.free else use.tasks[TaskState.SCHEDULED]
            all_starving += starving
            yield "pool.starving_tasks", tags, starving
            yield from ((f"pool.{state}_slots", tags, use.slots[state]) for state in _WATCHED)
            if use.free != UNLIMITED:
                yield "pool.open_slots", tags, use.free
        yield "scheduler.tasks.starving", (), all_starving
