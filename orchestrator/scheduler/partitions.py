"""Runs for the partitions of assets: map the events that have arrived, then make a run for each key that is ready."""

from typing import Any

from orchestrator.model.events import EventsRejected
from orchestrator.model.orders import Arrival, MapKeys, Routes
from orchestrator.model.partitions.gathering import EVENTS_AT_ONCE, Gathered, Mappers, positions_of
from orchestrator.model.plan import Plan
from orchestrator.model.runs import DagStatus, run_id_for
from orchestrator.model.spec import AssetCondition, Partitioning
from orchestrator.model.states import RunType
from orchestrator.model.ticks import INSTANT
from orchestrator.scheduler.active import ActiveDag
from orchestrator.scheduler.memory import Memory
from orchestrator.scheduler.step import Step
from orchestrator.store import jobs, partitions, runs

PARTITIONS_PER_STEP = 200
INSTANCES_PER_STEP = 2000


def tend(memory: Memory, step: Step, dag: ActiveDag, plan: Plan) -> int:
    """Returns how many runs it has made. After an edit of the mappers, the waiting events are mapped again."""
    status, spec = dag.status, plan.spec
    if (rules := plan.partition_rules(status.version_id)) != status.partition_rules:
        jobs.drop_mapping(step.tx, status.dag_id)
        partitions.start_over(step.tx, status.dag_id, rules)
        status.partition_rules = rules
    if not (rules and spec.partitioning and spec.assets):
        return 0
    turn = _Turn(step, status, plan, spec.partitioning, spec.assets)
    if turn.has_more:
        memory.dags_to_tend[dag] = None
    return turn.created


class _Turn:
    """As in Airflow, a ready key gets its run at once, which then waits for room like any other."""

    def __init__(self, step: Step, dag: DagStatus, plan: Plan, rules: Partitioning, condition: AssetCondition) -> None:
        self.created = 0
        self.has_more = False
        self._step, self._tx, self._dag, self._rules, self._condition = step, step.tx, dag, rules, condition
        self._run_after = step.now
        self._most_runs = 1 + INSTANCES_PER_STEP // (len(plan.tasks) + 1)
        # Events that were committed together count together, so no key is judged while some of them are unmapped.
        if self._map_in_child() if rules.is_custom else self._map_here():
            self._make_runs()

    def _map_here(self) -> bool:
        if arrivals := self._arrivals():
            mapped = Mappers.built_in(self._rules).route_some(arrivals)
            self._apply(mapped)
            self.has_more = mapped.is_partial
        return not self.has_more

    def _map_in_child(self) -> bool:
        if answer := partitions.take_answer(self._tx, self._dag.dag_id):
            self._apply(answer)
        is_asked = jobs.is_mapping(self._tx, self._dag.dag_id)
        if not is_asked and (arrivals := self._arrivals()):
            order = MapKeys(dag_id=self._dag.dag_id, rules=self._rules, arrivals=tuple(arrivals))
            jobs.add(self._tx, self._dag.dag_id, order, self._step.now)
            is_asked = self._step.effects.has_new_jobs = True
        return not is_asked or bool(answer and not answer.is_partial)

    def _arrivals(self) -> list[Arrival]:
        return [
            Arrival(event_id, positions_of(update, self._rules), update.partition_key, update.partition_date)
            for event_id, update in partitions.unmapped(self._tx, self._dag.dag_id, EVENTS_AT_ONCE).items()
        ]

    def _apply(self, mapped: Routes) -> None:
        if rejected := partitions.apply(self._tx, self._dag.dag_id, mapped):
            self._step.effects.events.append(EventsRejected(self._dag.dag_id, len(rejected), str(rejected[0].error)))

    def _make_runs(self) -> None:
        dag_id = self._dag.dag_id
        if not (due := partitions.nearest(self._tx, dag_id, PARTITIONS_PER_STEP, only_due=True)):
            return
        events = partitions.gathered(self._tx, dag_id, [each.partition_key for each in due])
        judged, waiting = [], []
        run_pks: dict[str, int] = {}
        for each in due:
            if len(run_pks) == self._most_runs:
                break
            judged.append(key := each.partition_key)
            gathered = Gathered(self._rules, each.needs or Mappers.built_in(self._rules).needs(key), events[key])
            if not (lacking := gathered.events_lacking(self._condition)):
                run_pks[key] = self._create(key, gathered)
            elif events[key]:
                awaited = tuple(self._rules.assets.index(lack.asset) for lack in gathered.lacks())
                waiting.append(each._replace(lacking=lacking, awaited=awaited))
        partitions.consume(self._tx, dag_id, run_pks)
        partitions.replace(self._tx, dag_id, judged, waiting)
        self.created = len(run_pks)
        self.has_more = len(judged) < len(due) or len(due) == PARTITIONS_PER_STEP

    def _create(self, key: str, gathered: Gathered) -> int:
        """Each run is a microsecond after the last, which gives it an id and a place in the line of its own."""
        kind = RunType.ASSET_TRIGGERED
        while runs.existing(self._tx, self._dag.dag_id, run_id_for(kind, 3, None, self._run_after), None):
            self._run_after += INSTANT
        run_after, self._run_after = self._run_after, self._run_after + INSTANT
        partition: dict[str, Any] = {"partition_key": key, "partition_date": gathered.date}
        return runs.create(
            self._tx,
            self._dag,
            kind,
            self._step.now,
            run_after=run_after,
            logical_date=None,
            interval=None,
            **partition,
        )
