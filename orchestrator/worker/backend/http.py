"""A worker's backend over HTTP. It needs the server's address and a token, and loads nothing of the store."""

import contextlib
import functools
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.files import logs
from orchestrator.forkserver.service import Every
from orchestrator.forkserver.wire import SIGNATURES, refusal_of
from orchestrator.model.code import CodeRef
from orchestrator.model.records import InstanceRecord
from orchestrator.model.revisions import Page
from orchestrator.model.work import Chunk, Identity, LiveTry, Recorded, Ticket
from orchestrator.worker.backend.base import Backend
from orchestrator.worker.backend.map_items import MapCalls, MapItems
from orchestrator.worker.backend.messages import ChildAnswer, ChildCall
from orchestrator.worker.backend.transport import Refused, TooLarge, Transport, TryIsOver, Unavailable
from orchestrator.worker.backend.values import TryClaim, TryResult
from orchestrator.worker.process import WorkerOptions

PATIENCE, CALL_PATIENCE = 30.0, 3600.0
LOG_BYTES_AT_ONCE = 1 << 19
"""With its encoding, this stays under the megabyte that nginx takes by default."""
STOP_POLL, STOP_POLL_OF_ONE_TRY = 0.5, 2.0


class HttpBackend(Backend):
    unavailable = (Unavailable,)
    other_end = "the server"

    def __init__(self, settings: Settings, options: WorkerOptions) -> None:
        super().__init__(settings, options)
        self._transport = Transport(settings, self.presence.id)
        self._patience = min(PATIENCE, self.presence.lease / 3)
        self._has_one_try = options.has_one_try
        self._stop_poll = Every(STOP_POLL_OF_ONE_TRY if options.has_one_try else STOP_POLL)
        self._refused_since: float | None = None

    def announce(self, identity: Identity) -> bool:
        return bool(self._ask("announce", identity))

    def leave(self) -> None:
        with contextlib.suppress(TryIsOver):
            self._ask("leave")

    def report_dead(self, worker_id: str) -> bool:
        return bool(self._ask("report_dead", worker_id))

    def send_logs(self, chunks: Iterable[Chunk]) -> None:
        if rest := self._send_most(chunks):
            self._send(rest)

    def record_and_claim(
        self, results: Sequence[TryResult], tickets: Collection[Ticket], chunks: Iterable[Chunk] = ()
    ) -> tuple[list[Recorded | None], list[TryClaim]]:
        rest = self._send_most(chunks)
        try:
            recorded, claims = self._ask("record_and_claim", list(map(_brief, results)), tickets, rest)
        except TooLarge:
            if any(self.find_refusals(results)):
                raise
            self._send(rest)
            recorded = [self._ask("record_and_claim", [_brief(result)], (), ())[0][0] for result in results]
            _, claims = self._ask("record_and_claim", (), tickets, ())
        return recorded, claims

    def find_refusals(self, results: Sequence[TryResult]) -> list[str | None]:
        def refusal(result: TryResult) -> str | None:
            try:
                (found,) = self._ask("find_refusals", [_brief(result)])
            except TooLarge as error:
                found = str(error)
            return str(found) if found else None

        return list(map(refusal, results))

    def tries_to_stop(self) -> set[int]:
        return set(self._ask("tries_to_stop") if self._stop_poll.is_due() else ())

    def save_rendered(self, fields: Iterable[tuple[LiveTry, str | None, str | None]]) -> None:
        for each in fields:
            with contextlib.suppress(TooLarge):  # The result brings them again, and then says what is wrong.
                self._ask("save_rendered", [each])

    def read_code(self, code: CodeRef, start: int) -> Page:
        page: Page = self._ask("read_code", code, start)
        return page

    def release_jobs(self, but: Collection[int]) -> None:
        self._ask("release_jobs", but)

    def calls_of_team(self, team: str) -> "RemoteCalls":
        return RemoteCalls(self._transport, team)

    def calls_of_try(self, live: LiveTry, log: str) -> "RemoteTryCalls":
        return RemoteTryCalls(self._transport, live, log, self.map_items, self._has_one_try)

    def _send_most(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        """Return the last batch unsent, since it can share a request with the results."""
        batch, size = list[Chunk](), 0
        for chunk in chunks:
            size += (weight := len(chunk.data) + len(chunk.permit))
            if batch and size > LOG_BYTES_AT_ONCE:
                self._send(batch)
                batch, size = [], weight
            batch.append(chunk)
        return batch

    def _send(self, chunks: list[Chunk]) -> None:
        try:
            self._ask("send_logs", chunks)
        except TooLarge as error:
            raise Unavailable(str(error)) from None

    def _ask(self, method: str, *arguments: Any) -> Any:
        """A refusal may pass, as when web servers are replaced in turn. After a lease, no result is worth a wait."""
        try:
            answer = self._transport.ask(method, arguments, self._patience)
        except Refused as refusal:
            self._refused_since = self._refused_since or time.monotonic()
            if time.monotonic() > self._refused_since + self.presence.lease:
                raise UserError(str(refusal)) from None
            raise
        self._refused_since = None
        return answer


def _brief(result: TryResult) -> TryResult:
    """The server reads the try from its permit, so a large conf need not be sent twice."""
    return result._replace(live=replace(result.live, run=replace(result.live.run, conf="{}"), resume=None))


class RemoteCalls:
    """It has every method of the protocol. The server knows which of them this caller may use."""

    def __init__(self, transport: Transport, team: str) -> None:
        self._transport, self._team = transport, team

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in SIGNATURES:
            raise AttributeError(method)
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        answer = self._send(ChildCall(method, msgspec.Raw(msgspec.json.encode(arguments)), self._team))
        if answer.refusal:
            raise refusal_of(*answer.refusal)
        return SIGNATURES[method].result.decode(answer.value)

    def _send(self, call: ChildCall) -> ChildAnswer:
        answer: ChildAnswer = self._transport.ask("answer", (call,), CALL_PATIENCE)
        return answer


class RemoteTryCalls(MapCalls, RemoteCalls):
    """A try's calls come one at a time, and one that gets no answer is the next to come."""

    ended: InstanceRecord | None = None

    def __init__(self, transport: Transport, live: LiveTry, log: str, map_items: MapItems, is_alone: bool) -> None:
        super().__init__(transport, live.code.team)
        self._live, self._log, self._map_items, self._is_alone = live, log, map_items, is_alone
        self._counted = {}
        self._has_marked = False
        self._receipt = ""

    def pull_map_item(self, task_id: str, position: int, count: int | None) -> str | None:
        """A worker with one try has no use for the other items."""
        if self._is_alone and count is None:
            item: str | None = self._call("pull_map_item", task_id, position, None)
            return item
        return super().pull_map_item(task_id, position, count)

    def _items(self, task_id: str) -> list[str]:
        return self._map_items.of(self._live, task_id, self._read_output)

    def _read_output(self, task_id: str) -> tuple[list[str], bool]:
        items, is_final = self._transport.ask("read_output", (self._live.permit, task_id), CALL_PATIENCE)
        return items, is_final

    def _send(self, call: ChildCall) -> ChildAnswer:
        self._receipt = self._receipt or secrets.token_hex(16)
        call.permit, call.receipt, call.has_marked = self._live.permit, self._receipt, self._has_marked
        call.ended_as = self.ended.state if self.ended else None
        answer = super()._send(call)
        self._receipt, self._has_marked = "", answer.has_marked
        for note in answer.notes:
            logs.append_note(self._log, note)
        return answer
