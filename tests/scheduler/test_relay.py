"""One commit stores a success, steps and claims. Whatever goes wrong on the way, each try starts once."""

import contextlib
from datetime import timedelta

import pytest

from orchestrator.clock import utcnow
from orchestrator.model.code import CodeRef
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.parsed import Parsed, ParsedDag
from orchestrator.model.records import AssetUpdate
from orchestrator.model.spec import AssetRef, DagDates, DagSpec
from orchestrator.model.states import TaskState
from orchestrator.model.timetables import DeltaIntervals
from orchestrator.model.work import Recorded
from orchestrator.scheduler.core import Scheduler
from orchestrator.scheduler.relay import Offers, ResultRefused
from orchestrator.store import files
from orchestrator.store.instances import Conflict
from orchestrator.worker.backend.database import DatabaseBackend
from orchestrator.worker.backend.stored import ReadsCache
from orchestrator.worker.backend.values import TryResult
from orchestrator.worker.process import WorkerOptions
from orchestrator.worker.relay import LARGEST_VALUES, PATIENCE, Relay
from tests.support.round_trips import round_trips
from tests.support.script import task

LATE = 2 * PATIENCE
CHAIN = task("a", "b"), task("b")


class Pair:
    """A scheduler and its worker, which has claimed the first tries."""

    def __init__(self, home, tasks, runs=1, slots=8):
        self.db, self.offers, self.answers = home.db, [], []
        day, start = timedelta(days=1), utcnow() - timedelta(days=runs, hours=1)
        spec = DagSpec(dag_id="dag", tasks=tasks, timetable=DeltaIntervals(day), catchup=True, max_active_runs=slots)
        with self.db.write() as tx:
            parsed = Parsed(dags=(ParsedDag(spec, DagDates(start=start)),))
            files.save(tx, CodeRef(path="dag.py"), parsed, utcnow(), pause_new=False)
        self.backend = DatabaseBackend(self.db, self.db, WorkerOptions())
        self.backend.heartbeat()
        self.relay = Relay(self.backend.presence.identity, self.offers.append, self.backend.held_tickets)
        self.scheduler = Scheduler(home.settings, slots)
        self.first = self.backend.record_and_claim([], {each.ticket for each in self.step()})[1]

    def step(self):
        """Returns the dispatches that it has left to the executors."""
        offers = Offers(self.db, ReadsCache(), self.offers, self.answers.append)
        self.offers.clear()
        with offers, self.db.write() as tx, round_trips(tx) as self.sent:
            effects = self.scheduler.step(tx, utcnow(), offers.record(tx))
            return offers.claim(tx, effects.dispatches, lambda _: True)

    def hear(self, now=0):
        while self.answers:
            self.relay.hear(self.answers.pop(0))
        return self.relay.take_answers(now)

    def claim_missed(self):
        claims = self.backend.record_and_claim([], self.relay.missed_tickets())[1]
        self.relay.is_in_doubt = False
        return [(each.live.instance.task_id, each.live.instance.try_number) for each in claims]

    def rows(self, sql="select state from task_instance order by task_id"):
        with self.db.read() as tx:
            return tx.exec_driver_sql(sql).scalars().all()


def result(claim, kind="success", **outcome):
    return TryResult(claim.live, Outcome(kind=kind, **outcome), ResourceUsage(0.5, 1000))


@pytest.fixture
def pair_of(home):
    with contextlib.ExitStack() as stack:

        def make(*arguments, **options):
            pair = Pair(home, *arguments, **options)
            stack.callback(pair.backend.presence.close)
            return pair

        yield make


def test_one_commit_leads_from_a_task_to_the_next(pair_of):
    pair = pair_of(CHAIN)
    pair.relay.offer([result(pair.first[0], xcoms={"return_value": "1"})], 0)
    assert pair.step() == []
    stored, [claim] = pair.hear()
    assert stored == [pair.first[0].live.ticket] and claim.order.instance.task_id == "b"
    assert pair.rows() == pair.rows("select state from task_try order by instance_pk") == ["success", "running"]
    assert pair.rows("select value from xcom") == ["1"]
    assert not pair.relay.is_in_doubt and not pair.rows("select id from inbox")


def test_only_plain_successes_are_offered(pair_of):
    pair = pair_of((task("a"), task("b", callbacks=("success",))))
    plain, with_callback = sorted(pair.first, key=lambda each: each.live.instance.task_id)
    others = [
        result(with_callback),
        result(plain, "failed"),
        result(plain, xcoms={"large": "x" * (LARGEST_VALUES + 1)}),
        result(plain, asset_updates=(AssetUpdate(asset=AssetRef(name="table", uri="table")),)),
        result(plain)._replace(is_first=False),
    ]
    pair.relay.offer(others, 0)
    assert not pair.offers


def test_a_scheduler_that_dies_before_its_answer_loses_no_claim(pair_of):
    pair = pair_of(CHAIN)
    pair.relay.offer([ended := result(pair.first[0])], 0)
    pair.step()
    pair.answers.clear()
    pair.relay.end()
    assert pair.hear() == ([], [])
    assert pair.backend.record_and_claim([ended], ())[0] == [Recorded(TaskState.SUCCESS, None)]
    assert pair.claim_missed() == [("b", 1)]
    assert pair.hear(now=LATE) == ([], []) and not pair.relay.is_in_doubt


def test_a_frozen_schedulers_claim_is_found_and_its_late_answer_starts_nothing(pair_of):
    pair = pair_of(CHAIN)
    pair.relay.offer([result(pair.first[0])], 0)
    pair.relay.take_answers(LATE)
    assert pair.relay.missed_tickets() == [pair.first[0].live.ticket]
    pair.relay.is_in_doubt = False
    pair.step()
    pair.relay.take_answers(2 * LATE)
    assert pair.claim_missed() == [("b", 1)]
    assert pair.hear(2 * LATE) == ([], [])


def test_an_offer_that_the_worker_has_stored_meanwhile_is_refused(pair_of):
    pair = pair_of(CHAIN)
    pair.relay.offer([ended := result(pair.first[0])], 0)
    pair.backend.record_and_claim([ended], ())
    with pytest.raises(ResultRefused):
        pair.step()
    assert [each.task.task_id for each in pair.step()] == ["b"]
    assert pair.rows("select cpu_seconds from task_try") == [0.5]


def test_a_step_that_loses_a_race_forgets_the_results_too(pair_of):
    pair = pair_of(CHAIN)
    with pair.db.write() as tx:  # An action has touched the run, and its note comes too late for the step.
        tx.exec_driver_sql("update dag_run set revision = revision + 1")
    pair.relay.offer([ended := result(pair.first[0])], 0)
    with pytest.raises(Conflict):
        pair.step()
    assert pair.hear() == ([], []) and not pair.relay.holds(ended.live.ticket)
    assert pair.step() == [] and pair.rows() == ["running", "none"]
    pair.backend.record_and_claim([ended], ())
    assert [each.task.task_id for each in pair.step()] == ["b"]


def test_nothing_is_claimed_for_a_worker_that_has_no_row(pair_of):
    pair = pair_of(CHAIN)
    pair.relay.offer([result(pair.first[0])], 0)
    with pair.db.write() as tx:
        tx.exec_driver_sql("delete from worker")
    assert [each.task.task_id for each in pair.step()] == ["b"]
    assert pair.rows() == ["success", "queued"]


@pytest.mark.parametrize("home", ["postgres"], indirect=True)
def test_a_catchup_makes_as_many_round_trips_for_seven_runs_as_for_one(pair_of):
    pair = pair_of((task("only"),), runs=30)
    counts = []
    for ended in (pair.first[:1], pair.first[1:]):
        pair.relay.offer([result(each, xcoms={"return_value": "1"}) for each in ended], 0)
        pair.step()
        assert len(pair.hear()[1]) == len(ended)
        counts.append(len(pair.sent))
    assert counts[0] == counts[1] <= 21
