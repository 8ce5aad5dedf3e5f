"""What counts as failed, late, missed and stuck, with the real scheduler under a clock that is set by hand."""

from datetime import UTC, timedelta

from orchestrator.actions.mark import mark
from orchestrator.actions.pause import pause, unpause
from orchestrator.actions.selection import Selection
from orchestrator.model import lateness
from orchestrator.model.dependencies import Dependencies, Edge, Node
from orchestrator.model.roles import Role
from orchestrator.model.rules import TriggerRule
from orchestrator.model.states import TaskState
from orchestrator.queries.dag_list import DagList
from orchestrator.queries.dependencies import KeptGraph
from orchestrator.queries.overview import columns, failures, late, timeline, waiting
from orchestrator.queries.overview.late import Kind
from orchestrator.queries.overview.period import Period
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.store.schema import dag, dag_run
from tests.simulation.dags import EPOCH, PERIOD
from tests.support.principals import admin
from tests.support.script import task

MINUTE = timedelta(minutes=1)


def last_day(script, later=timedelta()):
    now = script.db.clock.time + later
    return Period(now - timedelta(1), now, now, UTC)


def delays(script, later=timedelta()):
    return late.page(admin(script.db), last_day(script, later), Slice(10)).rows


def causes(script):
    groups = failures.read(admin(script.db), last_day(script)).groups
    return {group.cause: dict(group.tally) for group in groups}


def with_one_run(script, **options):
    script.db.clock.time = EPOCH
    script.define(task("a"), **options)
    script.end(script.start("a")["a"])
    script.start()


def test_a_failure_is_followed_through_a_retry_a_clear_and_another_cause(script):
    script.db.clock.time = EPOCH
    script.define(task("a", retries=1, retry_delay=MINUTE), task("b"))
    started = script.start("a", "b")
    script.end(started["a"], "failed", error="OSError: 12 bytes short")
    script.end(started["b"], "failed", error="OSError: 7 bytes short")
    assert causes(script) == {"OSError: … bytes short": {"still failed": 1, "trying again": 1}}
    script.end(script.start("a", after=MINUTE)["a"])
    script.start()
    assert causes(script) == {"OSError: … bytes short": {"still failed": 1, "recovered": 1}}
    script.clear("b")
    script.end(script.start("b", after=MINUTE)["b"], "failed", error="KeyError: 'x'")
    assert causes(script) == {
        "KeyError: 'x'": {"still failed": 1},
        "OSError: … bytes short": {"recovered": 1, "ended otherwise": 1},
    }
    assert failures.read(admin(script.db), last_day(script, timedelta(2))).groups == []


def test_a_task_that_fails_twice_counts_once_and_only_a_page_is_named(script):
    script.db.clock.time = EPOCH
    script.define(task("a", retries=1, retry_delay=MINUTE), task("b"))
    started = script.start("a", "b")
    script.end(started["a"], "failed", error="OSError: 12 bytes short")
    script.end(started["b"], "failed", error="OSError: 7 bytes short")
    script.end(script.start("a", after=MINUTE)["a"], "failed", error="OSError: 3 bytes short")
    script.start()
    (group,) = failures.read(admin(script.db), last_day(script)).groups
    assert (group.extent, len(group.to_clear)) == ("2 tasks in 1 DAG", 2)
    pages = [failures.page(admin(script.db), group, Slice(1, offset)).rows for offset in (0, 1)]
    assert [(each.run_id, each.instance.task_id, each.failure.try_number) for (each,) in pages] == [
        (script.run_id, "a", 2),
        (script.run_id, "b", 1),
    ]


def test_a_task_that_is_marked_has_failed_without_a_try(script):
    script.db.clock.time = EPOCH
    script.define(task("a", pool="nowhere"))
    script.start()
    mark(admin(script.db), Selection(dag_id="dag", instances=(("a", -1),)), TaskState.FAILED)
    script.start()
    (group,) = failures.read(admin(script.db), last_day(script)).groups
    assert (group.extent, group.tally) == ("1 task in 1 DAG", [("still failed", 1)])


def test_a_run_that_times_out_is_a_failure_too(script):
    script.db.clock.time = EPOCH
    script.define(task("a", pool="nowhere"), dagrun_timeout=MINUTE)
    script.start()
    script.start(after=2 * MINUTE)
    assert script.state() == "failed"
    assert list(causes(script).values()) == [{"still failed": 1}]


def test_a_tick_is_late_once_its_grace_is_over_and_then_has_started_late(script):
    with_one_run(script)
    assert delays(script, PERIOD + lateness.GRACE) == []
    assert [(each.kind, each.since) for each in delays(script, PERIOD + 6 * MINUTE)] == [(Kind.OVERDUE, EPOCH + PERIOD)]
    script.start("a", after=PERIOD + 6 * MINUTE)
    (delay,) = delays(script)
    assert (delay.kind, delay.text) == (Kind.STARTED_LATE, "It was due at 00:10, and was queued 6 minutes later.")


def test_ticks_that_an_outage_passes_over_are_missed(script):
    with_one_run(script, catchup=False)
    script.restart()
    script.start("a", after=4 * PERIOD)
    (delay,) = delays(script)
    assert (delay.kind, delay.gap) == (Kind.MISSED, (EPOCH, EPOCH + 2 * PERIOD))
    assert delay.text.startswith("3 ticks got no run from 00:10 until 00:40")


def test_neither_a_pause_nor_the_past_of_a_new_dag_is_late(script):
    script.db.clock.time = EPOCH + 3 * PERIOD
    script.define(task("a"))
    for live in script.start_tries():
        script.end(live)
    script.start()
    assert delays(script) == []
    pause(admin(script.db), "dag")
    script.start(after=4 * PERIOD)
    assert delays(script) == []
    unpause(admin(script.db), "dag")
    assert len(script.start_tries()) == 4
    assert delays(script) == []


def test_a_run_is_late_when_it_takes_much_longer_than_usual(script):
    script.db.clock.time = EPOCH
    script.define(task("a"))
    live = script.start("a")["a"]
    script.db.clock.time += 2 * MINUTE
    script.end(live)
    script.start()
    script.start("a", after=PERIOD - 2 * MINUTE)
    assert delays(script, 3 * MINUTE) == []
    (delay,) = delays(script, 4 * MINUTE)
    assert (delay.kind, delay.text.endswith("usually takes 2 minutes.")) == (Kind.SLOW, True)


def test_a_run_of_a_first_catch_up_is_judged_by_those_beside_it(script):
    script.db.clock.time = EPOCH + PERIOD
    script.define(task("a"))
    quick, _ = script.start_tries()
    assert delays(script, 3 * MINUTE) == []
    script.db.clock.time += MINUTE
    script.end(quick)
    script.start()
    assert [each.kind for each in delays(script, 3 * MINUTE)] == [Kind.SLOW]


def test_a_run_is_stuck_only_while_nothing_of_it_is_under_way(script):
    def stuck(later):
        return [
            each.subject.run_id for each in waiting.read(admin(script.db), last_day(script, later), Slice(5)).page.rows
        ]

    script.db.clock.time = EPOCH
    script.define(task("a", "b"), task("b", pool="nowhere"))
    live = script.start("a")["a"]
    assert stuck(6 * MINUTE) == []
    script.end(live)
    script.start()
    assert (stuck(4 * MINUTE), stuck(6 * MINUTE)) == ([], [script.run_id])
    with script.db.write() as tx:
        tx.execute(dag.update().values(team="sales"))
    members = (Principal(script.db, "ann", Role.NONE, {team: Role.VIEWER}) for team in ("sales", "people"))
    assert [waiting.read(who, last_day(script, 6 * MINUTE), Slice(5)).stuck_runs for who in members] == [1, 0]


def test_a_dag_has_its_lane_whether_few_runs_have_ended_or_many(script):
    def lanes(later):
        period = last_day(script, later)._replace(since=EPOCH + later - MINUTE)
        return [lane.dag.id for lane in timeline.lanes(admin(script.db), period, Slice(5)).rows]

    with_one_run(script)
    assert (lanes(timedelta()), lanes(timedelta(2))) == (["dag"], [])
    with script.db.write() as tx:
        run = dict(tx.execute(dag_run.select()).mappings().one(), logical_date=None)
        del run["id"]
        tx.execute(dag_run.insert(), [run | {"run_id": f"copy {n}"} for n in range(timeline.FEW_RUNS)])
    assert (lanes(timedelta()), lanes(timedelta(2))) == (["dag"], [])


def test_another_team_sees_nothing_of_it(script):
    script.db.clock.time = EPOCH
    script.define(task("a"))
    script.end(script.start("a")["a"], "failed", error="OSError")
    script.start()
    period = last_day(script, PERIOD + 6 * MINUTE)

    def seen(who):
        ended = sum(column.failed for column in columns.read(who, period))
        lanes = timeline.lanes(who, period._replace(now=period.now + MINUTE), Slice(5)).rows
        return len(failures.read(who, period).groups), late.page(who, period, Slice(5)).total, ended, len(lanes)

    assert seen(admin(script.db)) == (1, 1, 1, 1)
    assert seen(Principal(script.db, "ann", Role.NONE, {"sales": Role.ADMIN})) == (0, 0, 0, 0)
    with script.db.write() as tx:
        tx.execute(dag.update().values(team="sales"))
    ann = Principal(script.db, "ann", Role.NONE, {"sales": Role.VIEWER})
    assert seen(ann) == (1, 1, 1, 1)
    for each in (period, last_day(script)):  # The run has ended just as the second period does.
        assert columns.read(ann, each) == columns.read(admin(script.db), each)


def test_a_failure_holds_up_what_is_behind_it_before_its_run_has_ended(script):
    own, asset, other = Node("dag", "dag"), Node("asset", "table"), Node("dag", "waits for the run")
    graph = Dependencies([Edge(own, asset, "outlet", "b", ("b",)), Edge(own, other, "sensor", "wait")], {})
    kept, listed, who = KeptGraph(), DagList(), admin(script.db)

    def held_up():
        return set(kept.holdups(who, graph, listed.read(who)).causes)

    tolerant = task("last", trigger_rule=TriggerRule.ALL_DONE)
    script.define(task("a", "b", retries=1, retry_delay=MINUTE), task("b", "last"), tolerant, task("c"), task("d"))
    started = script.start("a", "c", "d")
    script.end(started["a"], "failed", error="OSError")
    retry = script.start("a", after=MINUTE)["a"]
    assert held_up() == set()
    script.end(retry, "failed", error="OSError")
    assert held_up() == set()
    script.start("last")
    assert held_up() == {asset}
    script.end(started["c"], "failed", error="OSError")
    assert (held_up(), script.state()) == ({asset, other}, "running")
    script.clear("c")
    assert held_up() == {asset}


def test_an_asset_is_stale_after_twice_its_longest_gap():
    weekdays = [EPOCH + timedelta(day) for day in (0, 1, 2, 3, 4, 7)]
    assert lateness.stale_after(weekdays) == EPOCH + timedelta(13) + lateness.GRACE
    assert lateness.stale_after(weekdays[:3]) is None
