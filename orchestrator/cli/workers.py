"""The commands that run tries away from the scheduler."""

import logging
import sys

import click

from orchestrator.cli.daemon import may_be_daemon
from orchestrator.cli.output import notice
from orchestrator.config import settings
from orchestrator.errors import require_extra
from orchestrator.forkserver.service import log_to_stderr, stderr_handler
from orchestrator.worker.backend.transport import TryIsOver
from orchestrator.worker.backend.values import Ticket
from orchestrator.worker.joining import join
from orchestrator.worker.remote import OneTryWorker


@click.command()
@click.option("-q", "--queues", help="The queues to serve, with commas between; else [operators] default_queue.")
@click.option("-c", "--concurrency", type=click.IntRange(1), help="How many tries run at once; 16 by default.")
@click.option("-H", "-cn", "--celery-hostname", "name", help="Its name to Celery, if a machine has several workers.")
@may_be_daemon
def celery_worker(queues: str | None, concurrency: int | None, name: str | None) -> None:
    """Run the tasks that CeleryExecutor sends.

    After SIGTERM or Ctrl-C it takes no more, and exits when its tries have finished. SIGQUIT, or a second Ctrl-C,
    stops them.
    """
    require_extra("celery", "celery", "`orch celery worker`")
    from orchestrator.executors.celery.app import make_app
    from orchestrator.executors.celery.worker import serve

    served = list(filter(None, map(str.strip, (queues or "").split(","))))
    if queues is not None and not served:
        raise click.BadParameter("it names no queue.", param_hint="--queues")
    if not settings().workers.server_url:  # Otherwise the server may name the broker.
        make_app(settings())
    make_app(join())
    served = served or [settings().operators.default_queue]
    logging.basicConfig(handlers=[stderr_handler()], level=logging.WARNING, force=True)
    slots = concurrency or settings().celery.worker_concurrency
    notice(f"Home: {settings().home}\nDAGs: {settings().dags_folder}\nQueues: {', '.join(served)}\nSlots: {slots}")
    sys.exit(serve(settings(), served, slots, name))


@click.command()
@click.argument("instance_pk", metavar="INSTANCE", type=click.IntRange(1, (1 << 63) - 1))
@click.argument("token")
@click.argument("worker_id", metavar="[WORKER]", required=False)
def run_try(instance_pk: int, token: str, worker_id: str | None) -> None:
    """Run the try of one ticket, and exit. This is the command of each of KubernetesExecutor's pods."""
    log_to_stderr(settings().logging.logging_level)
    try:
        OneTryWorker(join(), Ticket(instance_pk, token), worker_id).serve()
    except TryIsOver as reason:
        notice(str(reason))
