"""One seed's life: a storm of random events and crashes, then a calm in which all that can finish must."""

import contextlib
import random
from datetime import timedelta
from unittest import mock

from orchestrator.errors import UserError
from orchestrator.queries.explain import Cause, explain_run, explain_task
from orchestrator.scheduler import slots
from orchestrator.scheduler.core import Scheduler
from orchestrator.scheduler.relay import ResultRefused
from orchestrator.store import inbox, leadership
from orchestrator.store.instances import Conflict
from tests.simulation import rules
from tests.simulation.broken import require
from tests.simulation.oracle import Oracle
from tests.simulation.people import People
from tests.simulation.snapshot import FINISHED, OCCUPYING
from tests.simulation.stage import Crash
from tests.simulation.workers import Workers
from tests.support.principals import admin

EVENTS = 70
MOST_CALM_ROUNDS = 1500


class World:
    def __init__(self, db, seed):
        db.reset()
        self.trace = []
        self._db, self._chance = db, random.Random(seed)
        self.oracle = Oracle(db.reader, parallelism=self._chance.choice([1, 2, 4, 32]))
        self._people = People(db, self.oracle, self._chance)
        self._workers = Workers(db, self.oracle, self._chance, self._people.files, have_relays=seed % 4 == 3)
        self._actor, self._is_raced, self._is_calm = "person", False, False
        self._restart()

    def live(self):
        lead = leadership.candidate(self._db, self.oracle.parallelism, backfills_only=False)
        with contextlib.ExitStack() as stack:
            stack.callback(lead.release)
            lead.acquire()
            self._db.on_commit = lambda: self._judge(self._actor)
            self._people.set_up()
            self._storm()
            self._calm()

    @property
    def _now(self):
        return self._db.clock.time

    def _judge(self, actor, time=None):
        self.oracle.after_commit(actor, time or self._now, is_raced=self._is_raced)

    def _storm(self):
        chance, people, workers = self._chance, self._people, self._workers
        crashes = chance.choice([0, 0.03, 0.1])
        self._db.fate = lambda: chance.choices([None, "rolled back", "answer lost"], [1, crashes, crashes])[0]
        usual = [
            (self._step, "scheduler", 30),
            (self._work, "worker", 24),
            (self._wait, "", 7),
            (self._jobs, "worker", 4),
        ]
        unusual = [
            (people.clear, "person", 3),
            *((act, "person", 2) for act in (people.edit, people.edit_schedule, people.put_back)),
            *((act, "person", 1.5) for act in (people.mark, people.trigger, people.drop_task)),
            *((act, "person", 1) for act in (people.mark_run, people.pause, people.resize_pool, people.drop_file)),
            (people.backfill, "backfill", 2),
            (people.cancel_backfill, "cancellation", 1),
            (people.pause_backfill, "person", 2),
            (self._regret_a_backfill, "", 2),
            (self._deploy_slowly, "", 2),
            (people.delete_run, "deletion", 0.5),
            *((act, "worker", 1) for act in (workers.kill, workers.report_late, workers.receive_again)),
            *((act, "", 1) for act in (self._restart, self._jump_back)),
            (self._race, "", 4),
        ]
        # Each seed leaves some kinds of event out, and so goes deeper into the others.
        events = [*usual, (self._chores, "worker", 3), *(each for each in unusual if chance.random() < 0.7)]
        if people.has_partitions:
            events += [(people.publish_key, "person", 20), (people.edit_mappers, "person", 4)]
        if chance.random() < 0.1:
            self._regret_a_backfill()  # It takes dates that the schedule has yet to come to.
        for act, actor, _ in chance.choices(events, [weight for *_, weight in events], k=EVENTS):
            self._do(act, actor)

    def _calm(self):
        self._db.fate, self._workers.is_calm, self._is_calm = lambda: None, True, True
        self._do(self._people.put_right, "person")
        self._do(self._chores, "worker")
        for _ in range(MOST_CALM_ROUNDS):
            self._do(self._step, "scheduler")
            for worker in self._workers.alive:
                self._do(self._workers.work, "worker", worker)
            if not self._workers.are_busy and not self._has_notes:
                for worker in self._workers.alive * 2:
                    self._do(self._workers.do_jobs, "worker", worker)
                is_due = self._has_notes or self._workers.have_jobs_to_end
                wakings = [is_due and self._now, self._scheduler.next_step(self._now), self.oracle.next_job]
                if not any(wakings):
                    break
                self._db.clock.time = max(self._now, min(filter(None, wakings)))
        else:
            require(False, "the work never ends")
        self.oracle.at_the_end(self._now)
        self._ask_why(most=4)

    def _do(self, act, actor, *arguments):
        self._db.clock.time += timedelta(milliseconds=10)
        self._actor = actor
        self.trace.append([f"{self._now:%X}", act.__name__.strip("_"), "..."])
        entry = self.trace[-1]
        try:
            entry[2] = act(*arguments)
        except (Crash, UserError) as error:
            entry[2] = repr(error)

    # Events

    @property
    def _has_notes(self):
        return bool(self.oracle.seen.query("select 1 from inbox limit 1"))

    def _restart(self):
        self._workers.close_links()
        self._start_over()

    def _start_over(self):
        self._scheduler = Scheduler(self._db.settings, self.oracle.parallelism)

    def _step(self):
        due = self._scheduler.next_step(self._now)
        offering = self._workers.offering
        if not (offering or self._has_notes or (due and due <= self._now)):
            return None
        try:
            effects = self._step_with(self._chance.choice(offering)) if offering else self._step_alone()
        except Crash:
            (self._chance.choice([self._restart, self._start_over]) if offering else self._restart)()
            raise
        except ResultRefused:
            return "refused"
        except Conflict:
            require(self._is_raced, "a step conflicts with itself")
            return self._start_over()
        tickets = [each.ticket for each in effects.dispatches if self._is_calm or self._chance.random() < 0.93]
        self._workers.receive(tickets)
        due = self._scheduler.next_step(self._now)
        if not (self._is_raced or self._has_notes or (due and due <= self._now)):
            self.oracle.at_rest(self._now)
            self._ask_why(most=int(self._chance.random() < 0.15))
        return [each.ticket.instance_pk for each in effects.dispatches]

    def _step_alone(self):
        with self._db.write() as tx:
            return self._scheduler.step(tx, self._now)

    def _step_with(self, link):
        return link.step(
            self._db, self._scheduler, lambda _: self._chance.random() < 0.9, self._judge, self._workers.accept
        )

    def _race(self):
        """As on PostgreSQL: another writer commits just after the scheduler has read its inbox."""
        self._do(self._work, "worker")
        [(newest,)] = self.oracle.seen.query("select coalesce(max(id), 0) from inbox")
        with self._db.read() as tx:
            tx.exec_driver_sql("begin")
            notes = inbox.take(tx)
            tx.rollback()

        def take_as_read(tx):
            tx.exec_driver_sql(f"delete from inbox where id <= {newest}")
            return notes

        people = self._people
        self._do(*self._chance.choice([(people.clear, "person"), (people.mark, "person"), (self._work, "worker")]))
        self._is_raced = True
        with mock.patch.object(inbox, "take", take_as_read):
            self._do(self._step, "scheduler")
        self._is_raced = False

    def _regret_a_backfill(self):
        """By chance alone, a cancellation would seldom come while runs still wait."""
        self._do(self._people.backfill, "backfill")
        between = [(self._step, "scheduler"), (self._work, "worker"), (self._people.backfill, "backfill")]
        for act, actor in self._chance.choices(between, [3, 2, 1], k=self._chance.randint(0, 3)):
            self._do(act, actor)
        self._do(self._people.cancel_backfill, "cancellation")

    def _deploy_slowly(self):
        """Work goes on while a task or a file is away, and nothing else brings it back early."""
        self._do(self._chance.choice([self._people.drop_task, self._people.drop_file]), "person")
        for _ in range(self._chance.randint(1, 3)):
            self._do(self._step, "scheduler")
            self._do(self._work, "worker")
        self._do(self._people.put_back, "person")

    def _work(self):
        busy = [each for each in self._workers.alive if each.is_busy]
        return self._workers.work(self._chance.choice(busy)) if busy else None

    def _jobs(self):
        return self._workers.do_jobs(self._chance.choice(self._workers.alive))

    def _chores(self):
        self._workers.remove_dead()
        with self._db.read() as tx:
            self._workers.receive([each.ticket for each in slots.unclaimed(tx)])

    def _wait(self):
        self._db.clock.time += timedelta(seconds=self._chance.choice([1, 30, 61, 301, 600]))

    def _jump_back(self):
        self._db.clock.time -= timedelta(seconds=self._chance.choice([2, 100, 900]))

    def _ask_why(self, most):
        if not most:
            return
        seen = self.oracle.seen
        waiting = [each for each in seen.instances.values() if each.state not in FINISHED | OCCUPYING]
        for instance in self._chance.sample(waiting, min(most, len(waiting))):
            run = seen.runs[instance.run_pk]
            if run.state == "queued":
                answers = explain_run(admin(self._db), run.dag_id, run.run_id)
            else:
                answers = explain_task(admin(self._db), run.dag_id, run.run_id, instance.task_id, instance.map_index)
            causes = {answer.cause for answer in answers if not answer.cause.startswith("deadline")}
            is_excused = seen.is_held(run) and causes & {Cause.PAUSED, Cause.FILE_GONE}
            is_named = causes - {Cause.MAIL, Cause.CALLBACK, Cause.FILE_BROKEN} and not any(
                answer.cause is Cause.READY and answer.subject.task_id in (None, instance.task_id) for answer in answers
            )
            require(is_excused or is_named, "`why` names no reason", instance, run, *answers)
            if instance.state == "scheduled" and run.state == "running" and not seen.is_held(run):
                limits = rules.exceeded_limits(seen, instance, self.oracle.parallelism)
                named = {cause.value.removesuffix("_too_small") for cause in causes}
                require(limits <= named, "`why` leaves out a limit", limits, *answers)
