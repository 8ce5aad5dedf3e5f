"""`orch celery worker`: it takes a ticket from the broker whenever it has a slot."""

import os
import signal
from collections.abc import Callable, Sequence
from typing import Any

from celery import signals
from celery.bootsteps import RUN
from celery.concurrency.thread import TaskPool
from celery.worker.consumer import Consumer
from celery.worker.request import Request

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.executors.celery.app import TASK, is_amqp, make_app
from orchestrator.forkserver.service import Bell
from orchestrator.store.tries import Ticket
from orchestrator.worker.feeder import Feeder


def serve(settings: Settings, queues: Sequence[str], concurrency: int, name: str | None) -> int:
    """Run a Celery worker whose slots all feed one warm worker of ours. Returns the exit code."""
    app, feeder = make_app(settings), Feeder(settings, tuple(queues), lambda: os.kill(os.getpid(), signal.SIGTERM))

    def run_try(instance_pk: object, token: object) -> None:
        if not (isinstance(instance_pk, int) and 0 < instance_pk < 1 << 63 and str(token).isalnum()):
            raise UserError("The message is not a ticket.")
        feeder.run(Ticket(instance_pk, str(token)))

    class Stoppable(Request):  # type: ignore[misc]
        def cancel(self, *_: object, **__: object) -> None:
            """Celery calls this in a cold shutdown. A thread cannot be killed, but it ends when its try does."""
            feeder.drain()
            feeder.stop_tries("Its worker was shut down at once, so this try is stopped.")

    app.task(run_try, name=TASK, Request=Stoppable)
    signals.worker_shutting_down.connect(lambda **_: feeder.drain(), weak=False)
    worker = app.Worker(
        hostname=name,
        consumer_cls=_AmqpConsumer if is_amqp(app) else _Consumer,
        pool_cls=_Slots,
        concurrency=concurrency,
        queues=list(queues),
        quiet=True,
        without_mingle=True,
        without_gossip=True,
    )
    try:
        worker.start()
    finally:
        feeder.drain()
        feeder.join()
    if feeder.refusal:
        raise UserError(feeder.refusal)
    return int(worker.exitcode or 0)


class _Consumer(Consumer):  # type: ignore[misc]
    def on_connection_error_after_connected(self, error: Exception) -> None:
        """Celery would acknowledge messages, or give them back, through the lost connection, and crash in the attempt.

        The scheduler sends again whichever of them are still wanted.
        """
        for channel in getattr(self.connection.transport, "channels", ()):
            channel.do_restore = False
            channel.basic_ack = channel.basic_reject = lambda *_, **__: None
        super().on_connection_error_after_connected(error)


class _AmqpConsumer(Consumer):  # type: ignore[misc]
    """RabbitMQ throws out a consumer that leaves a message unacknowledged for `consumer_timeout`, half an hour.

    So this one takes one message at a time, acknowledges it as the try starts, and subscribes only while it has a slot.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"initial_prefetch_count": 1})

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        hub.on_tick.add(self._follow_slots)

    def create_task_handler(self) -> Callable[[Any], None]:
        handle = super().create_task_handler()
        return lambda message: message.requeue() if self.pool.is_full else handle(message)

    def _follow_slots(self) -> None:
        if self.blueprint.state != RUN or not (consumer := self.task_consumer):
            return
        queues = consumer.queues
        is_full, is_subscribed = self.pool.is_full, any(map(consumer.consuming_from, queues))
        if is_full != is_subscribed:
            return
        if is_full:
            consumer.cancel()
        else:
            consumer.queues = queues[1:] + queues[:1]  # The first queue gets the free slot, so they take turns.
            consumer.consume()
        # TLS may have read ahead of the broker's answer, and the socket would not tell of that.
        self.connection.transport.on_readable(self.connection.connection, self.hub)


class _Slots(TaskPool):  # type: ignore[misc]
    """Celery's loop does not wake when a thread's task ends, so the slot would stand empty for up to a second."""

    def on_start(self) -> None:
        self._bell = Bell()
        self._taken: set[object] = set()

    @property
    def is_full(self) -> bool:
        return bool(len(self._taken) >= self.limit)

    def register_with_event_loop(self, loop: Any) -> None:
        loop.add_reader(self._bell.descriptor, self._bell.clear)

    def on_apply(self, *arguments: Any, accept_callback: Callable[..., None], **options: Any) -> Any:
        def accept(*details: object) -> None:
            accept_callback(*details)
            if not self.app.conf.task_acks_late:  # The loop sends the acknowledgement.
                self._bell.ring()

        result = super().on_apply(*arguments, accept_callback=accept, **options)
        self._taken.add(result.f)
        result.f.add_done_callback(self._free)
        return result

    def _free(self, future: object) -> None:
        self._taken.discard(future)
        self._bell.ring()
