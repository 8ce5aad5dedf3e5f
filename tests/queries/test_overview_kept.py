"""What web servers keep of the overview is, after every event of seeded histories, what the tables say."""

import random
from collections import Counter, defaultdict
from datetime import UTC, timedelta

import pytest
import sqlalchemy as sa

from orchestrator.actions.clean import Cleaning, clean
from orchestrator.actions.clear import clear
from orchestrator.actions.selection import Selection
from orchestrator.model import causes
from orchestrator.model.roles import Role
from orchestrator.model.states import FINISHED
from orchestrator.queries.overview import failures, running
from orchestrator.queries.overview.kept import KeptPeriods
from orchestrator.queries.overview.period import Period
from orchestrator.queries.principal import Principal
from orchestrator.store import change_log, dags, files, removal, schema
from tests.simulation.dags import EPOCH, PERIOD
from tests.simulation.world import World
from tests.support.principals import admin
from tests.support.script import task

SEEDS = 12
IDLE_RUNS = """
    select id from dag_run where state = 'running' and id not in (
        select run_pk from task_instance where handed_back_at is null
        and state in ('running', 'shutdown', 'restarting', 'deferred', 'up_for_retry', 'up_for_reschedule'))"""


def by_hand(db, team, period):
    """Work out the runs' ends and the failures from whole tables, with none of the overview's queries."""
    with db.read() as tx:
        teams = {row.dag_id: row.team for row in tx.execute(sa.select(*schema.dag.c["dag_id", "team"]))}
        runs = tx.execute(sa.select(*schema.dag_run.c["id", "dag_id", "state", "end_date", "is_test"])).all()
        instances = tx.execute(sa.select(*schema.task_instance.c["id", "run_pk", "state", "try_number", "end_date"]))
        instances, tries = {each.id: each for each in instances}, tx.execute(schema.failed_try.select()).all()
    runs = {run.id: run for run in runs if team in (None, teams[run.dag_id])}
    found = defaultdict(dict)
    for each in sorted(tries, key=lambda each: (each.end_date, each.try_number)):
        instance = instances[each.instance_pk]
        if instance.run_pk in runs and period.since <= each.end_date <= period.until:
            standing = "ended otherwise" if instance.state in FINISHED else "trying again"
            if (instance.state, instance.try_number) == ("failed", each.try_number):
                standing = "still failed"
            key = causes.signature(causes.first_line(each.error)).key
            found[key][instance.id] = "recovered" if instance.state == "success" else standing
    return [(run.end_date, run.state) for run in runs.values() if run.end_date], found


def told(found):
    groups = [(each.cause, each.since, each.failures, each.dag_ids, each.to_clear) for each in found.groups]
    return groups, found.still_failed, found.recovered, found.is_cut_short


class WatchedWorld(World):
    """One server is asked after most events. The other is asked seldom, and is restarted now and then."""

    def __init__(self, db, seed, tally):
        super().__init__(db, seed)
        self._own_chance, self._tally = random.Random(seed), tally
        self._busy, self._idle = KeptPeriods(), KeptPeriods()
        self._length = self._own_chance.choice(["4m", "20m", "24h"])
        self._until = self._own_chance.choice([None, None, EPOCH + PERIOD])

    def _do(self, act, actor, *arguments):
        super()._do(act, actor, *arguments)
        if self._own_chance.random() < (0.1 if self._is_calm else 0.7):
            self._compare(self._busy)
        if self._own_chance.random() < 0.03:
            self._idle = self._own_chance.choice([self._idle, self._idle, KeptPeriods()])
            self._compare(self._idle)

    def tidy_up(self):
        """The simulation's own rules know nothing of these."""
        db, who = self._db, admin(self._db)
        db.clear_hooks()
        if not (runs := sorted(self.oracle.seen.runs.values(), key=lambda run: run.id)):
            return
        dag_id, run_id = (run := self._own_chance.choice(runs)).dag_id, run.run_id

        def move(team):
            with db.write() as tx:
                files.hand_over(tx, dag_id, team)

        def delete_dag():
            with db.write() as tx:
                removal.delete_dag(tx, dags.get(tx, dag_id))

        self._length, self._until = "24h", None
        for act in (
            lambda: None,
            lambda: move("sales"),
            lambda: clear(who, Selection(dag_id=dag_id, run_ids=(run_id,))),
            lambda: list(clean(who, Cleaning(self._now))),
            lambda: move("people"),
            delete_dag,
        ):
            act()
            for team in (None, "sales"):
                self._compare(self._busy, team)

    def _compare(self, server, team=None):
        who = Principal(self._db, "ann", Role.NONE, {team: Role.USER}) if team else admin(self._db)
        period = Period.of(self._length, self._until, UTC)
        kept = server.of(who, period)
        found, columns = kept.failures.read(who, period), kept.columns.read(who, period)
        assert told(found) == told(failures.read(who, period)), self.trace[-5:]
        fresh = running.read(who, period.until)
        assert kept.running.read(who, period.until) == fresh, self.trace[-5:]
        self._tally["slow runs"] += len(fresh.slow)
        idle = admin(self._db).rows(sa.text(IDLE_RUNS))
        assert server.work.idle_runs(admin(self._db)) == {pk for (pk,) in idle}, self.trace[-5:]
        self._tally["idle runs"] += len(idle)
        ends, with_try = by_hand(self._db, team, period)
        for key, standings in with_try.items():
            assert standings.items() <= {(each.instance_pk, each.standing) for each in found.group(key).failures}
            self._tally.update({*standings.values(), f"failures of {team}"})
        assert (columns[0].start, columns[-1].end) == period[:2]
        for column in columns:
            states = [state for end, state in ends if column.start < end <= column.end]
            assert column[2:] == (states.count("success"), states.count("failed")), self.trace[-5:]
        self._tally.update(f"failed {group.noun}" for group in found.groups)


def test_kept_figures_follow_every_change(staged_db):
    tally = Counter()
    for seed in range(SEEDS):
        try:
            (world := WatchedWorld(staged_db, seed, tally)).live()
            world.tidy_up()
        except AssertionError as error:
            error.add_note(f"For its trace: python -m tests.simulation {seed}")
            raise
    wanted = (*failures.Standing, "failed task", "failed run", "failures of sales", "slow runs", "idle runs")
    assert [kind for kind in wanted if not tally[kind]] == [], "the histories are too dull to prove anything"


@pytest.fixture
def ask(script):
    """It returns what one server says: how many tasks are still failed, and how many runs have succeeded."""
    server = KeptPeriods()

    def ask():
        who, period = admin(script.db), Period.of("24h", None, UTC)
        kept = server.of(who, period)
        return kept.failures.read(who, period).still_failed, sum(c.succeeded for c in kept.columns.read(who, period))

    return ask


def test_a_run_that_succeeds_writes_no_entry_unless_the_clock_has_been_set_back(script, ask):
    script.db.clock.time = EPOCH + PERIOD
    script.define(task("a"))
    first, second = script.start_tries()
    script.db.clock.time = later = EPOCH + PERIOD * 1.9
    assert ask() == (0, 0)
    script.end(first)
    script.start()
    assert (ask(), script.query("select * from change_log")) == ((0, 1), [])
    script.db.clock.time -= timedelta(hours=2)
    script.end(second)
    script.start()
    script.db.clock.time = later
    assert ask() == (0, 2)


def test_a_task_that_is_handed_back_is_no_longer_under_way(script):
    script.define(task("a"))
    live, work = script.start("a")["a"], KeptPeriods().work
    assert work.idle_runs(admin(script.db)) == set()
    script.end(live, "handed_back", error="The file does not have it.")
    assert work.idle_runs(admin(script.db)) == {live.run.id}


def test_a_server_that_is_behind_the_log_starts_over(script, ask, monkeypatch):
    monkeypatch.setattr(change_log, "KEPT", 0)
    script.define(task("a"), task("b"))
    started = script.start("a", "b")
    script.end(started["a"], "failed", error="OSError")
    assert ask() == (1, 0)
    script.end(started["b"], "failed", error="OSError")
    for _ in range(100):
        with script.db.write() as tx:
            change_log.note_instances(tx, [0])
    assert len(script.query("select id from change_log")) < 5
    assert ask() == (2, 0)
