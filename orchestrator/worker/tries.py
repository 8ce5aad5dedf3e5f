"""A worker's tries. Results and claims that arrive together are committed together."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.files import logs
from orchestrator.files.checkouts import Checkouts
from orchestrator.forkserver.isolation.tenants import tenant_of_try
from orchestrator.forkserver.service import report
from orchestrator.forkserver.tree import LATER, Child, ProcessTree
from orchestrator.forkserver.warm.keepers import WarmKeepers
from orchestrator.forkserver.wire import Exit
from orchestrator.model.code import CodeRef, short
from orchestrator.model.events import TryEnded
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.masking import Masker
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.states import TaskState
from orchestrator.worker.backend.base import Backend
from orchestrator.worker.backend.values import LiveTry, Recorded, Ticket, TryClaim, TryResult
from orchestrator.worker.copies import fault_of_copy
from orchestrator.worker.logs import LogFiles
from orchestrator.worker.relay import Relay

TRIES_OF_A_MAP = 100
"""This guess at the length of a map weighs whether its file's import is worth sharing."""
IMPORTS_WITH_REUSE = 4
"""Reused processes import a file only once each, and a keeper more on the way costs each of their tries."""


class _Try:
    child: Child | None = None
    outcome: Outcome | None = None
    usage = ResourceUsage()
    ending: Exit | None = None
    is_decided = False
    """Its result has been offered to the database."""
    recorded: Recorded | None = None
    is_stopping = False
    rendered: str | None = None
    map_label: str | None = None
    has_unsaved_fields = False

    def __init__(self, backend: Backend, live: LiveTry, log: str, on_news: Callable[["_Try"], None]) -> None:
        self.live, self.log = live, log
        self.server = backend.calls_of_try(live, log)
        self._on_news = on_news
        self._masker = Masker()

    def set_rendered(self, rendered: str | None, map_label: str | None) -> None:
        """Most tries end before this would be worth a commit of its own."""
        self.rendered, self.map_label, self.has_unsaved_fields = rendered, map_label, True

    def hide(self, secret: str) -> None:
        self._masker.add(secret)

    def finish_try(self, outcome: Outcome, usage: ResourceUsage) -> Any:
        if self.outcome is None:
            shown = {name: text for name in ("error", "rendered", "map_label") if (text := getattr(outcome, name))}
            outcome = replace(outcome, **{name: self._masker.mask(text) for name, text in shown.items()})
            self.outcome, self.usage = outcome, usage
            self._on_news(self)
        return LATER

    def refuse(self, outcome: Outcome) -> None:
        """End the try without a process."""
        logs.append_note(self.log, str(outcome.error))
        self.outcome = outcome
        self.exited(Exit(1))

    def exited(self, ending: Exit) -> None:
        self.ending = ending
        if not ending.has_started:
            self.outcome = Outcome(kind="handed_back", error=f"Its process {ending.cause}.")
        self._on_news(self)

    def result(self) -> TryResult:
        outcome, usage, ending = self.outcome, self.usage, self.ending
        if outcome is None:
            assert ending
            outcome = Outcome(
                kind="failed", error=f"The process {ending.cause}.", rendered=self.rendered, map_label=self.map_label
            )
            usage = ending.usage
        return TryResult(self.live, outcome, usage, ending, bool(self.outcome), not self.is_decided, self.recorded)


class Tries:
    def __init__(
        self,
        backend: Backend,
        tree: ProcessTree,
        keepers: WarmKeepers,
        log_files: LogFiles,
        checkouts: Checkouts,
        on_new_job: Callable[[], None],
    ) -> None:
        self.relay: Relay | None = None
        self._backend = backend
        self._tree = tree
        self._keepers = keepers
        self._logs = log_files
        self._on_new_job = on_new_job
        self._unclaimed: set[Ticket] = set()
        self._tries: dict[Ticket, _Try] = {}
        self._news: set[_Try] = set()
        self._checkouts = checkouts
        self._awaiting_checkout: dict[_Try, TryClaim] = {}

    def __bool__(self) -> bool:
        return bool(self._tries or self._unclaimed or (self.relay and self.relay.is_in_doubt))

    @property
    def job_ids(self) -> Iterator[int]:
        return filter(None, (each.recorded and each.recorded.callback_job for each in self._tries.values()))

    @property
    def codes(self) -> Iterator[CodeRef]:
        return (each.live.code for each in self._tries.values())

    @property
    def awaits_checkout(self) -> bool:
        return bool(self._awaiting_checkout)

    def holds(self, ticket: Ticket) -> bool:
        return ticket in self._tries or ticket in self._unclaimed

    def accept(self, tickets: Iterable[Ticket]) -> None:
        self._unclaimed.update(ticket for ticket in tickets if ticket not in self._tries)

    def drop_unclaimed(self) -> None:
        """The tickets stay queued in the database, and the next scheduler sends them again."""
        self._unclaimed.clear()
        if self.relay:
            self.relay.is_open = False

    def stop_all(self, reason: str) -> None:
        self.drop_unclaimed()
        self.relay = None  # What the scheduler has claimed meanwhile is handed back as the worker leaves.
        self.stop_started(reason)

    def stop_started(self, reason: str) -> None:
        for each in list(self._tries.values()):
            self._stop(each, reason)

    def commit(self) -> None:
        if self.relay:
            self._exchange(self.relay)
        if self._awaiting_checkout:
            self._check_out()
        for each in [each for each in self._news if each.ending and each.recorded and not each.recorded.callback_job]:
            self._news.remove(each)
            self._forget(each)
        news = self._own_news()
        try:
            if news or self._unclaimed:
                self._commit(sorted(news, key=lambda each: each.live.ticket.instance_pk))
        except self._backend.unavailable:
            raise
        except Exception:
            # A result that the database refuses fails its own try, and not the worker with everyone else's.
            for each, refusal in zip(news, self._backend.find_refusals([each.result() for each in news]), strict=True):
                if refusal:
                    each.outcome = Outcome(kind="failed", error=f"Its result cannot be stored: {refusal}")
            self._commit([each for each in news if each in self._news])
        if self.relay:
            self.relay.is_in_doubt = False

    def tend(self) -> None:
        if not self._tries:
            self._backend.map_items.forget()
            return
        to_stop = self._backend.tries_to_stop()
        for each in list(self._tries.values()):
            if each.live.ticket.instance_pk in to_stop and not each.recorded:
                self._stop(each, "The task has been cleared, marked or timed out, so this try is stopped.")
        if unsaved := [each for each in self._tries.values() if each.has_unsaved_fields and not each.outcome]:
            self._backend.save_rendered([(each.live, each.rendered, each.map_label) for each in unsaved])
            for each in unsaved:
                each.has_unsaved_fields = False

    def _exchange(self, relay: Relay) -> None:
        stored, claims = relay.take_answers(time.monotonic())
        self._start_all(claims)
        for each in (self._tries[ticket] for ticket in stored):
            self._news.remove(each)
            report(TryEnded(each.live.instance, TaskState.SUCCESS, None))
            self._after_recording(each, Recorded(TaskState.SUCCESS, None))
        relay.offer((each.result() for each in self._own_news()), time.monotonic())
        self.accept(relay.missed_tickets())

    def _own_news(self) -> list[_Try]:
        return [each for each in self._news if not (self.relay and self.relay.holds(each.live.ticket))]

    def _commit(self, news: list[_Try]) -> None:
        """Nothing in memory changes until the backend has answered, so that the call can simply be made again."""
        results = [each.result() for each in news]
        with self._logs.sending(each.log for each in news) as chunks:
            answers, claims = self._backend.record_and_claim(results, self._unclaimed, chunks)
        self._news.difference_update(news)
        self._unclaimed.clear()
        self._start_all(claims)
        for each, result, recorded in zip(news, results, answers, strict=True):
            if recorded and result.is_first:
                report(TryEnded(each.live.instance, recorded.state, result.outcome.error))
            self._after_recording(each, recorded)

    def _after_recording(self, each: _Try, recorded: Recorded | None) -> None:
        task = each.live.task
        if task.email or task.callbacks or (recorded and recorded.state is TaskState.DEFERRED):
            self._on_new_job()
        each.is_decided, each.recorded = True, recorded
        if each.ending:
            self._forget(each)
        elif each.child:
            each.server.ended = replace(each.live.instance, state=recorded.state) if recorded else None
            # If a job of its own runs the callbacks, the try's process must not run them too.
            is_told = recorded and (recorded.callback_job or recorded.state not in task.callbacks)
            self._tree.reply(each.child, recorded.state if recorded and is_told else None)

    def _forget(self, each: _Try) -> None:
        del self._tries[each.live.ticket]
        self._logs.end(each.log)

    def _start_all(self, claims: list[TryClaim]) -> None:
        if claims:
            with self._tree.gathering_starts():
                for claim in claims:
                    self._start(claim)

    def _start(self, claim: TryClaim) -> None:
        live = claim.live
        log = self._logs.begin(live.run.id, live.instance.key, live.permit)
        each = self._tries[live.ticket] = _Try(self._backend, live, log, self._news.add)
        if live.code.revision:
            self._awaiting_checkout[each] = claim
        else:
            self._fork(each, claim)

    def _check_out(self) -> None:
        """A checkout grows by one page in a turn, so a large one holds up neither other tries nor the heartbeat."""
        for code in {each.live.code.at("") for each in self._awaiting_checkout}:
            fault = None
            try:
                if not self._checkouts.advance(code):
                    continue
            except UserError as error:
                fault = str(error)
            for each in [each for each in self._awaiting_checkout if each.live.code.at("") == code]:
                claim = self._awaiting_checkout.pop(each)
                self._fork(each, claim._replace(order=fault) if fault else claim)

    def _fork(self, each: _Try, claim: TryClaim) -> None:
        live, order, reads, parsed_hash = claim
        if self._backend.is_remote and not live.code.revision:
            hostname = self._backend.presence.hostname
            order = fault_of_copy(self._backend.settings, live.code, parsed_hash, hostname) or order
        if isinstance(order, str):
            each.refuse(Outcome(kind="handed_back", error=order))
            return
        try:
            tenant = tenant_of_try(self._backend.settings, live.code.team, live.task.run_as_user)
        except UserError as error:
            user = f"run_as_user={live.task.run_as_user!r}" if live.task.run_as_user else "default_impersonation"
            each.refuse(Outcome(kind="fatal", error=f"It cannot have {user}. {error}"))
            return
        if item := self._backend.map_items.at_hand(live):
            order = replace(order, map_item=item)
        grace = self._backend.settings.core.killed_task_cleanup_time
        verb = "resumes" if live.resume or live.reschedules or live.handed_back_at else "starts"
        revision = f", with the revision {short(live.code.revision)}" if live.code.revision else ""
        tries_of_file = live.task_count + (0 if live.instance.map_index == UNMAPPED else TRIES_OF_A_MAP)
        if live.task.reuses_process:
            tries_of_file = min(tries_of_file, IMPORTS_WITH_REUSE)
        each.child = self._tree.start(
            order,
            each.exited,
            handler=each,
            server=each.server,
            keeper=self._keepers.with_file(live.code, reads, tries_of_file, tenant, is_steady=live.task.reuses_process),
            tenant=tenant,
            memory_limit=live.task.memory_limit,
            reuse_key=_reuse_key(live) if live.task.reuses_process else "",
            log=each.log,
            banner=f"{live.instance.try_name} {verb} on {self._backend.presence.hostname}{revision}.",
            time_limit=order.deadline and max(0, (order.deadline - utcnow()).total_seconds()) + grace,
        )

    def _stop(self, each: _Try, reason: str) -> None:
        if self._awaiting_checkout.pop(each, None):
            each.refuse(Outcome(kind="handed_back", error=reason))
        elif each.child and not each.is_stopping and not each.ending:
            each.is_stopping = True
            self._tree.stop(each.child, reason)


def _reuse_key(live: LiveTry) -> str:
    """Tries with one key may share a process. Each team and user has keepers of its own, so the key names neither."""
    return f"{live.run.version_id} {live.task.memory_limit} {live.code.revision} {live.code.path}"
