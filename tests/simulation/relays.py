"""Both real ends of a worker's relay, with a channel between them that is slow, and that a crash closes."""

from unittest import mock

from orchestrator.scheduler.relay import Offers
from orchestrator.worker.backend.stored import ReadsCache
from orchestrator.worker.relay import OFFER, PATIENCE, Relay


class Link:
    def __init__(self, backend):
        self.offers, self.answers, self.time = [], [], 0.0
        self.relay = Relay(backend.presence.identity, self.offers.append, backend.held_tickets)
        self.is_closed = False

    @property
    def is_busy(self):
        return bool(self.offers or self.answers or self.relay.is_in_doubt or self.is_closed)

    def take_answers(self, is_slow):
        """A slow scheduler is frozen, before its step or between that and its answer."""
        if is_slow:
            self.time += 2 * PATIENCE
        while self.answers and (self.is_closed or not is_slow):
            self.relay.hear(self.answers.pop(0))
        if self.is_closed:
            self.relay.end()
        return self.relay.take_answers(self.time)

    def close(self, chance):
        """The scheduler has died, perhaps before it sent its last answer."""
        self.is_closed = True
        self.offers.clear()
        del self.answers[chance.randint(0, len(self.answers)) :]

    def step(self, db, scheduler, is_local, judge, accept):
        """The oracle knows whose moves are whose, so it looks between the parts of a transaction that will commit."""
        payloads, fate = self.offers.copy(), db.fate()
        self.offers.clear()

        def show(*actor_and_time):
            if fate != "rolled back":
                tx.exec_driver_sql("commit")
                judge(*actor_and_time)
                tx.exec_driver_sql("begin immediate")

        with (
            mock.patch.multiple(db, fate=lambda: fate, on_commit=lambda: judge("worker")),
            Offers(db, ReadsCache(), payloads, self.answers.append) as offers,
            db.write() as tx,
        ):
            results = offers.record(tx)
            show("worker", OFFER.decode(payloads[-1]).time)  # A try ends when it is offered.
            for offer in map(OFFER.decode, payloads if fate != "rolled back" else ()):
                for live, outcome, _ in offer.successes:
                    accept(live, outcome, offer.time)
            effects = scheduler.step(tx, db.clock.time, results)
            show("scheduler")
            effects.dispatches = offers.claim(tx, effects.dispatches, is_local)
        return effects
