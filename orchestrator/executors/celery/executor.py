"""The scheduler's side: it sends tickets, and says why one is not taken."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.config import Settings
from orchestrator.errors import did_you_mean
from orchestrator.executors.base import Dispatch
from orchestrator.executors.celery.app import TASK, is_amqp, make_app
from orchestrator.executors.remote import RemoteExecutor
from orchestrator.model.masking import mask_address
from orchestrator.model.teams import NO_TEAM
from orchestrator.store import workers
from orchestrator.store.database import Database
from orchestrator.worker.process import WorkerProcess

_OF_OTHERS = (
    "The queue {queue!r} has a worker whose token is for another team, and which drops this task's ticket. "
    "Give that team's workers a queue of their own."
)
_BLOCKED = "{service} takes no messages, since it has a memory or disk alarm. `rabbitmq-diagnostics alarms` names it."


class CeleryExecutor(RemoteExecutor):
    def __init__(self, db: Database, local_worker: WorkerProcess) -> None:
        super().__init__(db, local_worker)
        self._app = make_app(db.settings)
        self._is_amqp = is_amqp(self._app)
        self._producer: Any = None
        self._alarm: str | None = None
        self._served: set[tuple[str, str]] | None = None
        """Each pair is a queue, and the team to which one of its workers is limited."""
        self._teams: dict[int, str] = {}
        self.service = f"The Celery broker at {mask_address(self._app.connection_for_write().as_uri())}"

    @classmethod
    def check(cls, settings: Settings) -> None:
        make_app(settings)

    def send(self, dispatch: Dispatch) -> None:
        arguments = dispatch.ticket.instance_pk, dispatch.ticket.token
        options = {"queue": dispatch.task.queue, "ignore_result": True, "retry": False}
        self._app.send_task(TASK, arguments, producer=self._connect(), **options)

    def missing(self, unclaimed: Sequence[Dispatch]) -> Iterator[Dispatch]:
        """A queue is first in, first out, so what it holds are the newest. It never grows past its waiting tasks."""
        channel, by_queue = self._connect().channel, defaultdict(list)
        for dispatch in unclaimed:
            by_queue[dispatch.task.queue].append(dispatch)
        for name, waiting in by_queue.items():
            held = self._app.amqp.queues[name].bind(channel).queue_declare().message_count
            yield from waiting[: max(0, len(waiting) - held)]

    def look(self) -> None:
        """RabbitMQ tells of an alarm by a frame of its own, after the first message that it holds back."""
        if self._producer and self._is_amqp:
            with contextlib.suppress(TimeoutError):
                while True:
                    self._producer.connection.drain_events(timeout=0)

    def disconnect(self) -> None:
        producer, self._producer, self._alarm = self._producer, None, None
        if producer:
            producer.connection.collect()

    def tend(self) -> None:
        with self.db.read() as tx:
            self._served = {(queue, worker.team) for worker in workers.everyone(tx) for queue in worker.queues}
            self._teams = workers.teams_of_tries(tx) if any(team for _, team in self._served) else {}

    def holdup(self, dispatch: Dispatch) -> str | None:
        queue = dispatch.task.queue
        if (error := super().holdup(dispatch) or self._alarm) or self._served is None:
            return error
        if teams := {team for served, team in self._served if served == queue}:
            own = self._teams.get(dispatch.ticket.instance_pk)
            others = () if own is None else teams - {NO_TEAM, own}
            return _OF_OTHERS.format(queue=queue) if others else None
        hint = did_you_mean(queue, {served for served, _ in self._served})
        return f"No worker serves the queue {queue!r}.{hint} Start one with `orch celery worker -q {queue}`."

    def _connect(self) -> Any:
        if self._producer is None:
            alarms = {"on_blocked": self._note_alarm, "on_unblocked": self._note_alarm} if self._is_amqp else {}
            connection = self._app.connection_for_write(transport_options=alarms).ensure_connection(max_retries=0)
            self._producer = self._app.amqp.Producer(connection, auto_declare=False)
        return self._producer

    def _note_alarm(self, reason: str | None = None) -> None:
        self._alarm = _BLOCKED.format(service=self.service) if reason else None
