"""A host's view of its tree of keepers and children: start them, answer their calls, hear of their ends."""

import contextlib
import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.files import logs
from orchestrator.forkserver import processes
from orchestrator.forkserver.call_threads import CallThreads
from orchestrator.forkserver.isolation.tenants import PLAIN, Tenant, tenant_of
from orchestrator.forkserver.roots import BOOT_SECONDS, ConfinedRoot, Root, Roots, lost_with_parent
from orchestrator.forkserver.wire import ROOT, UNLOGGED, Call, Channel, Exit, Frame, Op, Reply, Start, make_call_on
from orchestrator.model.masking import describe_error
from orchestrator.model.orders import AnyOrder, CodeOrder, FileOrder, KeepWarm, Parse
from orchestrator.model.teams import NO_TEAM

log = logging.getLogger(__name__)

LATER: Any = object()
"""A method returns this if it will answer later, through `ProcessTree.reply`."""
LATE_SECONDS = 60
"""A confined keeper is killed once it is this late with a limit that it should have enforced."""
_CALL = msgspec.json.Decoder(Call)
_EXIT = msgspec.json.Decoder(Exit)


@dataclass(eq=False)
class Child:
    handler: object
    """This object has those methods of `Host` that need no database, which are called at once."""
    server: object
    """This object has the other methods that the child may call, which are called in a thread."""
    on_exit: Callable[[Exit], None]
    start: Start
    keeper: "Child | None"
    """The child is forked from this keeper, or from the first one if this is None."""
    tenant: Tenant = PLAIN
    is_parse: bool = False
    root: "Root[Child]" = field(init=False)
    id: int = 0
    due: float = math.inf
    """By this time its keeper must have reported its end."""
    awaited_call: int = 0
    backlog: deque[Call | Exit] = field(default_factory=deque)
    """A child's calls are answered one at a time, in order, and its exit is heard after them."""
    is_stale: bool = False
    """The child is to be started again, from another keeper."""
    is_misplaced: bool = False
    # The fields below apply only to a child that becomes a keeper.
    is_ready: bool = False
    is_retired: bool = False
    children: set["Child"] = field(default_factory=set)


def _make(call: Call, target: object) -> Any:
    return make_call_on(target, call.method, call.arguments)


def _settle(child: Child, root: Root[Child]) -> None:
    """A keeper that starts again below a new first keeper takes along the children that wait for it."""
    child.root = root
    root.children.add(child)
    for waiting in child.children:
        waiting.root.children.remove(waiting)
        _settle(waiting, root)


class ProcessTree:
    def __init__(
        self,
        settings: Settings,
        retry_on: tuple[type[Exception], ...],
        hold: Sequence[int] = (),
        *,
        owns_process: bool = False,
    ) -> None:
        """A child's call that raises one of `retry_on` is made again at the next `pump`.

        The first keeper holds the descriptors `hold` open until every child is gone.
        A host that `owns_process` has no other children, so it can clean up after a keeper that was killed.
        """
        self._settings = settings
        self._retry_on = retry_on
        self._roots: Roots[Child] = Roots(settings, hold, owns_process=owns_process)
        self._ids = itertools.count(ROOT + 1)
        self._children: dict[int, Child] = {}
        self._threads = CallThreads(retry_on)
        self._is_gathering = False
        self._unanswered: dict[Child, tuple[Call, Future[Any]]] = {}
        if owns_process:
            processes.adopt_orphans()

    @property
    def channels(self) -> list[Channel]:
        roots = [root.channel for root in self._roots]
        return [*roots, self._threads.bell] if self._unanswered else roots

    @property
    def has_unanswered(self) -> bool:
        return bool(self._unanswered)

    def boot(self) -> None:
        self._roots.current(PLAIN)

    def generation_of(self, team: str) -> int:
        """This changes when a team's children get a new first keeper, as after a change to its packages."""
        return self._roots.current(tenant_of(self._settings, team)).number

    def kill_all_at(self, moment: float) -> None:
        """Have the first keepers kill every child at `moment`, even if this process hangs. A later call moves it."""
        self._roots.set_lease(Frame(Op.LEASE, ROOT, b"%f" % moment))

    def start(
        self,
        order: AnyOrder,
        on_exit: Callable[[Exit], None],
        *,
        handler: object = None,
        server: object = None,
        keeper: Child | None = None,
        tenant: Tenant | None = None,
        **start: Any,
    ) -> Child:
        """The team of the order's code decides the child's Python and its most memory, and by default its user."""
        team = order.code.team if isinstance(order, CodeOrder) else NO_TEAM
        tenant = tenant or tenant_of(self._settings, team)
        options = self._settings.teams.get(team)
        if options and (most := options.most_memory()) and not isinstance(order, KeepWarm):
            start["memory_limit"] = min(most, start.get("memory_limit") or most)
        encoded = msgspec.Raw(msgspec.json.encode(order))
        code = order.code if isinstance(order, FileOrder) else None
        child = Child(handler, server, on_exit, Start(encoded, code, **start), keeper, tenant, isinstance(order, Parse))
        self._place(child, keeper)
        return child

    @contextlib.contextmanager
    def gathering_starts(self) -> Iterator[None]:
        """The children that are started in this block wake their keeper only once."""
        self._is_gathering = True
        try:
            yield
        finally:
            self._is_gathering = False
            for root in self._roots:
                root.channel.flush()

    def stop(self, child: Child, reason: str) -> None:
        """Raise an exception inside the child, and kill its whole tree after a grace period."""
        child.is_stale, child.is_retired = False, True
        if child.keeper and not child.keeper.is_ready:
            self._ended(child, Exit(1, "was stopped before it had started"))
        elif child.id in self._children:
            self._expect_end(child, self._settings.core.killed_task_cleanup_time)
            child.root.channel.send(Frame(Op.STOP, child.id, reason.encode(errors="replace")))

    def reply(self, child: Child, value: Any, refusal: tuple[str, str] | None = None) -> None:
        if child.awaited_call and child.id in self._children:
            reply = Reply(child.awaited_call, msgspec.Raw(msgspec.json.encode(value)), refusal)
            child.root.channel.send(Frame(Op.REPLY, child.id, msgspec.json.encode(reply)))

    def pump(self) -> None:
        """Handle the frames and the answers that have arrived, without waiting for more."""
        if self._unanswered:
            self._collect_answers()
        elif self._threads.are_idle:
            self._threads.close()
        for root in self._roots:
            root.channel.flush()
            for frame in root.channel.receive():
                # A keeper speaks only for its own children, or one team could make calls as another.
                if (child := self._children.get(frame.child)) and child.root is root:
                    self._handle_frame(child, frame)
                elif frame.op == Op.READY and frame.child == ROOT:
                    root.is_ready = True
            if root.channel.is_closed:
                self._end(root, 10 if root.tenant == PLAIN else 0.1)
        for root in self._roots.unwanted():
            self._end(root, 0)

    def close(self) -> None:
        """End every process. The next `start` begins anew."""
        if not self._unanswered:
            self._threads.close()
        roots, give_up = list(self._roots), time.monotonic() + 10
        for root in roots:
            root.channel.close()
        for root in roots:
            self._end(root, max(0, give_up - time.monotonic()))

    def _end(self, root: Root[Child], patience: float) -> None:
        lost = self._roots.end(root, patience)
        for child in sorted((child for child in root.children if child.keeper is None), key=lambda each: each.id):
            child.is_ready, child.is_stale = True, False
            self._lose(child, lost)

    def _place(self, child: Child, keeper: Child | None) -> None:
        root = self._roots.current(child.tenant)
        while keeper and (keeper.is_retired or keeper.root is not root):
            keeper.is_retired, keeper = True, keeper.keeper
        if keeper is None and root.is_stale and not child.start.afresh:
            keeper = self._successor_of(root)
        child.id, child.keeper, child.is_stale, child.is_misplaced = next(self._ids), keeper, False, False
        self._children[child.id], child.due = child, math.inf
        _settle(child, keeper.root if keeper else root)
        if keeper:
            keeper.children.add(child)
        if keeper is None or keeper.is_ready:
            self._send_start(child)

    def _successor_of(self, root: Root[Child]) -> Child:
        """Once packages have changed, a new interpreter does the first keeper's job. Running tries stay with theirs."""
        if root.successor is None or root.successor.is_retired:
            root.successor = self.start(KeepWarm(), lambda _: None, afresh=True, time_limit=BOOT_SECONDS)
        return root.successor

    def _send_start(self, child: Child) -> None:
        start, opened = child.start, None
        if isinstance(child.root, ConfinedRoot) and start.log:
            with contextlib.suppress(OSError):  # A full disk costs the log, but not the try.
                opened = logs.open_for_append(start.log)
        if child.is_parse and start.time_limit:
            self._expect_end(child, start.time_limit)
        keeper = child.keeper.id if child.keeper else ROOT
        child.root.channel.queue(Frame(Op.START, child.id, msgspec.json.encode(start), keeper, opened))
        if not self._is_gathering:
            child.root.channel.flush()

    def _expect_end(self, child: Child, seconds: float) -> None:
        child.due = min(child.due, time.monotonic() + seconds + LATE_SECONDS)

    def _handle_frame(self, child: Child, frame: Frame) -> None:
        try:
            if frame.op in (Op.STALE, Op.DECLINED) and frame.payload != UNLOGGED:
                child.start = msgspec.structs.replace(child.start, banner="")  # It must not seem to start twice.
            if frame.op in (Op.CALL, Op.EXIT):
                child.backlog.append((_CALL if frame.op == Op.CALL else _EXIT).decode(frame.payload))
                self._work_off(child)
            elif frame.op == Op.STALE and child.keeper:
                child.is_stale, child.keeper.is_retired = not child.is_retired, True
            elif frame.op == Op.STALE:
                child.is_stale, child.root.is_stale = not child.is_retired, True
            elif frame.op == Op.MISPLACED:
                child.is_stale, child.is_misplaced = not child.is_retired, True
            elif frame.op == Op.DECLINED:
                child.is_stale = not child.is_retired
            elif frame.op == Op.READY and not child.is_ready:
                child.is_ready = True
                for waiting in sorted(child.children, key=lambda each: each.id):
                    self._send_start(waiting)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.stop(child, f"It has sent its worker something unreadable: {error}")

    def _work_off(self, child: Child) -> None:
        while child.backlog and child not in self._unanswered and child.id in self._children:
            call = child.backlog.popleft()
            if isinstance(call, Exit):
                self._ended(child, call)
            elif hasattr(child.handler, call.method):
                self._answer(child, call, partial(_make, call, child.handler))
            else:
                self._unanswered[child] = call, self._threads.start(partial(_make, call, child.server))

    def _collect_answers(self) -> None:
        self._threads.clear_bell()
        for child, (call, future) in list(self._unanswered.items()):
            if future.done():
                del self._unanswered[child]
                if not isinstance(future.exception(), self._retry_on):
                    self._answer(child, call, future.result)
                elif not any(isinstance(each, Exit) for each in child.backlog):
                    child.backlog.appendleft(call)  # The child waits until the database is back.
                self._work_off(child)

    def _answer(self, child: Child, call: Call, result: Callable[[], Any]) -> None:
        child.awaited_call = call.number
        try:
            if (value := result()) is not LATER:
                self.reply(child, value)
        except Exception as error:
            if not isinstance(error, UserError):
                log.warning("A call of %s has failed: %s", call.method, describe_error(error))
            self.reply(child, None, (type(error).__name__, describe_error(error)))

    def _lose(self, child: Child, ending: Exit) -> None:
        """End a child whose keeper has died, and so cannot write the cause in its log."""
        if child.start.log:
            logs.append_note(child.start.log, f"The process {ending.cause}.")
        self._ended(child, ending)

    def _ended(self, child: Child, ending: Exit) -> None:
        if self._children.pop(child.id, None) is None:
            return
        child.root.children.remove(child)
        child.root.last_used = time.monotonic()
        if keeper := child.keeper:
            keeper.children.discard(child)
            if keeper.start.afresh and keeper.is_retired and not keeper.children and keeper.id in self._children:
                self.stop(keeper, "")
        if child.is_stale:
            self._place(child, keeper.keeper if keeper and child.is_misplaced else keeper)
            return
        child.is_retired = True
        for below in sorted(child.children, key=lambda each: each.id):
            if child.is_ready:
                below.is_stale = False
                self._lose(below, lost_with_parent(ending.cause) if ending.has_started else ending)
            elif child.start.afresh:
                self._ended(below, Exit(1, f"could not be started, as Python {ending.cause}", has_started=False))
            else:
                del self._children[below.id]
                below.root.children.remove(below)
                self._place(below, child.keeper)
        child.children.clear()
        child.on_exit(ending)
