"""The exporter's own process: `python -m orchestrator.telemetry SOCKET_FD`."""

import sys

from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.forkserver.service import log_to_stderr
from orchestrator.store import workers
from orchestrator.store.database import Database
from orchestrator.telemetry.exporter import Exporter

try:
    log_to_stderr(settings().logging.logging_level)
    db = Database(settings(), pool_size=1)
    workers.limit_idling(db.engine, settings().scheduler.task_instance_heartbeat_timeout)
    Exporter(db).serve(int(sys.argv[1]))
except UserError as error:
    sys.exit(f"The exporter cannot go on: {error}")
