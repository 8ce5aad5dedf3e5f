"""The Celery app, which the scheduler and the workers set up alike."""

import json
import os
from typing import Any

from celery import Celery

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.executors.celery.tls import FailoverConnection, split_tls

TASK = "orch.run_try"
_REDIS_OPTIONS = {"socket_connect_timeout": 10, "socket_timeout": 30, "socket_keepalive": True}


def make_app(settings: Settings) -> Celery:
    url = os.path.expandvars(settings.celery.broker_url)
    if "://" not in url:
        raise UserError("Set [celery] broker_url to the URL of a broker, such as redis://localhost:6379/0.")
    written = settings.written.get("celery_broker_transport_options", {})
    app = Celery("orch", set_as_current=False)
    app.conf.update(
        broker_transport_options=(_REDIS_OPTIONS if url.startswith("redis") else {})
        | {key: _typed(text) for key, text in written.items()},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        accept_content=["json"],
        task_default_queue=settings.operators.default_queue,
        task_ignore_result=True,
        # Together, these keep a worker from taking a ticket that it has no slot for.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    try:
        app.conf.broker_url, app.conf.broker_use_ssl = split_tls(url)
        app.amqp.Connection = FailoverConnection
        if is_amqp(app):  # The worker's consumer takes the place of late acknowledgements.
            app.conf.update(task_acks_late=False, worker_enable_prefetch_count_reduction=False)
    except ValueError:  # Its text would repeat a part of the password.
        raise UserError(
            "[celery] broker_url cannot be used. Percent-encode any / ? # [ or ] in its password."
        ) from None
    except (KeyError, ImportError) as error:
        raise UserError(f"[celery] broker_url cannot be used: {error}") from None
    return app


def is_amqp(app: Celery) -> bool:
    return bool(app.connection_for_write().get_transport_cls().driver_type == "amqp")


def _typed(text: str) -> Any:
    """Transport options are numbers, booleans and tables as well as text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
