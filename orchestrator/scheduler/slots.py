"""Hands out slots to scheduled task instances, and keeps count of those that hold one."""

import secrets
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.executors.base import Dispatch
from orchestrator.model.graph import Instance
from orchestrator.model.limits import Admission, Claim, SlotUsage, by_limit, claims_of, urgency_of
from orchestrator.model.states import OCCUPYING, TaskState
from orchestrator.scheduler.active import ActiveRun
from orchestrator.store import dags, instances
from orchestrator.store.named import pools
from orchestrator.store.tries import Ticket

Candidate = tuple[ActiveRun, Instance]


class Slots:
    def __init__(self, parallelism: int, *, heeds_limits: bool) -> None:
        self._heeds_limits = heeds_limits
        self._usage = SlotUsage(parallelism, {})
        self.admission: Admission[Candidate] = Admission(self._usage, _still_waits)
        self._last_claims: tuple[ActiveRun, str, tuple[Claim, ...]] | None = None
        """The items of a map share one value, since the garbage collector would walk a copy for each."""

    def recount(self, tx: Connection) -> None:
        """Count from the database, since a try that is being stopped holds its slots even after its run has ended."""
        self._last_claims = None
        before, self._usage.pools = self._usage.pools, by_limit(pools.of_all_teams(tx))
        if any(team for _, (_, team) in before.keys() ^ self._usage.pools.keys()):
            # A team's own pool has come or gone, so a waiting task's pool may be another one now.
            for candidate in self.admission.withdraw_all():
                self.offer(*candidate)
        counts_deferred = any(pool.include_deferred for pool in self._usage.pools.values())
        holders = instances.in_states(tx, OCCUPYING | {TaskState.DEFERRED} if counts_deferred else OCCUPYING)
        for pk in self._usage.holders - {each.instance.pk for each in holders}:
            self.admission.release(pk)
        teams = pools.teams_that_matter(tx, self._usage.pools, (each.version_id for each in holders))
        for run_pk, version_id, instance in holders:
            self._usage.release(instance.pk)
            claims = claims_of(
                dags.plan(tx, version_id), instance.task_id, run_pk, teams[version_id], self._usage.pools
            )
            self._usage.take(instance.pk, claims, is_deferred=instance.state is TaskState.DEFERRED)
        self.admission.reconsider()

    def follow(self, instance: Instance) -> None:
        """Take in a state that a worker has written."""
        if instance.state not in OCCUPYING:
            claims = self.admission.release(instance.pk)
            if instance.state is TaskState.DEFERRED:
                self._usage.take(instance.pk, claims, is_deferred=True)

    def offer(self, run: ActiveRun, instance: Instance) -> None:
        self.admission.release(instance.pk)
        urgency = urgency_of(run.plan, instance, run.status.sort_date)
        if self._last_claims is None or self._last_claims[:2] != (run, instance.task_id):
            claims = claims_of(run.plan, instance.task_id, run.status.id, run.dag.status.team, self._usage.pools)
            self._last_claims = run, instance.task_id, claims if self._heeds_limits else ()
        self.admission.offer(instance.pk, urgency, self._last_claims[2], (run, instance))

    def admit(self, now: datetime) -> list[tuple[ActiveRun, Dispatch]]:
        admitted = []
        for run, instance in self.admission.admit(now):
            instance.token = secrets.token_hex(16)
            run.graph.move(instance, TaskState.QUEUED)
            admitted.append((run, Dispatch(Ticket(instance.pk, instance.token), run.plan.tasks[instance.task_id])))
        return admitted


def unclaimed(tx: Connection) -> list[Dispatch]:
    return [
        Dispatch(Ticket(instance.pk, str(instance.token)), dags.plan(tx, version_id).task_or_blank(instance.task_id))
        for _, version_id, instance in instances.in_states(tx, [TaskState.QUEUED], as_queued=True)
    ]


def _still_waits(candidate: Candidate) -> bool:
    run, instance = candidate
    return not run.is_dropped and instance.state is TaskState.SCHEDULED
