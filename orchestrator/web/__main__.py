"""The web server's own process: `python -m orchestrator.web SOCKET_FD WORKERS PARENT_PID`."""

import logging
import sys

from orchestrator.config import IS_LINUX
from orchestrator.forkserver.launcher import rename
from orchestrator.forkserver.processes import die_with_parent
from orchestrator.forkserver.service import stderr_handler

if __name__ == "__main__":
    descriptor, workers, parent = map(int, sys.argv[1:])
    if parent:
        die_with_parent(parent)
    logging.basicConfig(handlers=[stderr_handler()])
    rename("orchestrator.web")  # Before gunicorn does as it loads, which would overwrite the environment.

    from orchestrator.web.serving import Application

    application = Application(descriptor, workers)
    if parent or not IS_LINUX:
        application.run_under(parent)
    else:
        application.run()
