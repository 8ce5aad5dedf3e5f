"""The local worker passes plain successes to its scheduler, whose step stores them and claims what it queues.

So one commit leads from a task to the next, instead of three. It is only a shortcut: if the answer is late or
negative, the worker stores the results itself, and asks the database which tries have been claimed in its name.
"""

from collections import deque
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec

from orchestrator.clock import utcnow
from orchestrator.model.states import TaskState
from orchestrator.model.work import Identity, Success, Ticket
from orchestrator.worker.backend.values import TryClaim, TryResult

PATIENCE = 0.5
LARGEST_VALUES = 1 << 16
"""A result with more characters of XComs would hold up the scheduler."""


class Offer(NamedTuple):
    worker: Identity
    time: datetime
    successes: list[Success]


class Answer(NamedTuple):
    offers: int
    """It answers this many of the oldest offers."""
    claims: list[TryClaim] | None
    """None means that the step has failed, perhaps after its commit."""


OFFER = msgspec.json.Decoder(Offer)
_ANSWER = msgspec.json.Decoder(Answer)


class Relay:
    """The worker's end. Each `now` is a monotonic time."""

    def __init__(self, worker: Identity, send: Callable[[bytes], None], find_held: Callable[[], list[Ticket]]) -> None:
        self.is_open = True
        """A worker that is leaving makes no more offers, since each may bring it new tries."""
        self.is_in_doubt = False
        """The worker clears this once it has stored all its results, and claimed what `missed_tickets` returns."""
        self._worker, self._send, self._find_held = worker, send, find_held
        self._awaited: deque[tuple[float, list[Ticket]]] = deque()
        self._offered: set[Ticket] = set()
        self._answers: list[Answer] = []
        self._given_up = 0
        """The scheduler may still act on this many offers whose answers will not be believed."""
        self._next_doubt = 0.0
        self._has_ended = False

    def holds(self, ticket: Ticket) -> bool:
        return ticket in self._offered

    def offer(self, results: Iterable[TryResult], now: float) -> None:
        """Send those of the results that the scheduler can store. The relay then `holds` their tickets."""
        if not self.is_open or self.is_in_doubt or self._given_up:
            return
        if successes := [Success(each.live, each.outcome, each.usage) for each in results if _is_plain(each)]:
            tickets = [each.live.ticket for each in successes]
            self._awaited.append((now + PATIENCE, tickets))
            self._offered.update(tickets)
            self._send(msgspec.json.encode(Offer(self._worker, utcnow(), successes)))

    def hear(self, payload: bytes) -> None:
        self._answers.append(_ANSWER.decode(payload))

    def end(self) -> None:
        """The scheduler will make no further step."""
        self.is_open, self._has_ended = False, True

    def take_answers(self, now: float) -> tuple[list[Ticket], list[TryClaim]]:
        """Return the tickets whose results have been stored, and the tries to start."""
        if self._awaited and self._awaited[0][0] < now:
            self._give_up()  # Even if the answer has come: this process may have been frozen past its lease.
        stored: list[Ticket] = []
        claims: list[TryClaim] = []
        answers, self._answers = self._answers, []
        for answer in answers:
            if self._given_up or answer.claims is None:
                self._give_up()
                self._given_up -= answer.offers
            else:
                stored += (ticket for _ in range(answer.offers) for ticket in self._awaited.popleft()[1])
                claims += answer.claims
        self._offered.difference_update(stored)
        if self._has_ended and (self._awaited or self._given_up):
            self._give_up()
            self._given_up = 0
        # A scheduler that has frozen may commit at any time, and freeze again before it answers.
        if self._given_up and now >= self._next_doubt:
            self.is_in_doubt, self._next_doubt = True, now + PATIENCE
        return stored, claims

    def missed_tickets(self) -> list[Ticket]:
        """In doubt, return the tickets of all that is claimed in the worker's name. It knows which it has started."""
        return self._find_held() if self.is_in_doubt else []

    def _give_up(self) -> None:
        self._given_up += len(self._awaited)
        self._awaited.clear()
        self._offered.clear()
        self.is_in_doubt = True


def _is_plain(result: TryResult) -> bool:
    live, outcome = result.live, result.outcome
    has_sequel = outcome.asset_updates or live.resume or TaskState.SUCCESS in live.task.callbacks
    is_small = sum(map(len, outcome.xcoms.values())) <= LARGEST_VALUES
    return result.is_first and outcome.kind == "success" and is_small and not has_sequel
