"""A worker that takes its tickets from a socket: `python -m orchestrator.worker SOCKET_FD`."""

import socket
import sys

from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.service import log_to_stderr
from orchestrator.store.database import Database
from orchestrator.wire import Channel
from orchestrator.worker.loop import Worker

try:
    log_to_stderr(settings().logging.logging_level)
    Worker(Database(settings()), Channel(socket.socket(fileno=int(sys.argv[1])))).serve()
except UserError as error:
    sys.exit(f"The worker cannot go on: {error}")
