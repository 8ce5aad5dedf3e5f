"""gunicorn, on a port that `server.listen` has opened."""

import gc
import sys
from typing import Any
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]
from gunicorn.glogging import Logger  # type: ignore[import-untyped]
from gunicorn.sock import create_sockets  # type: ignore[import-untyped]

from orchestrator.config import settings
from orchestrator.forkserver.processes import die_with_parent, raise_file_limit
from orchestrator.forkserver.service import stderr_handler
from orchestrator.web import server

THREADS = 128
"""Each starts only when it is needed, and a connection that is merely kept open holds none."""
CONNECTIONS = 10_000
"""Each worker on HTTP keeps one or two open."""


class _ServiceLog(Logger):  # type: ignore[misc]
    """gunicorn's own messages take the form of ours."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers = [stderr_handler()]


class Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, descriptor: int, workers: int) -> None:
        workers = workers or settings().webserver.workers
        self._options: dict[str, Any] = {
            "bind": f"fd://{descriptor}",
            "workers": workers,
            "worker_class": "gthread",
            "threads": THREADS,
            "worker_connections": CONNECTIONS,
            "proc_name": "orch",
            "preload_app": workers > 1,  # A single worker has nobody to share the app with.
            "keepalive": 75,  # Longer than common proxies keep theirs, so that they are the ones to close.
            "graceful_timeout": server.STOP_SECONDS,
            "control_socket_disable": True,
            "forwarded_allow_ips": "",  # [webserver] enable_proxy_fix alone decides whom to believe.
            "limit_request_line": 8190,
            "loglevel": "warning",
            "pre_fork": lambda arbiter, worker: gc.freeze(),
            "post_fork": lambda arbiter, worker: die_with_parent(worker.ppid),
            **server.certificate(settings()),
            **({"logger_class": _ServiceLog} if settings().logging.json_logs else {}),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        """The app opens no connection, so it may be made before the workers are forked."""
        from orchestrator.queries.principal import Database
        from orchestrator.web.app import create_app

        sys.setswitchinterval(0.0005)  # Or each query of a request waits 5 ms for a thread that is rendering.
        raise_file_limit()
        app = create_app(Database(settings()))
        gc.freeze()
        return app

    def run_under(self, parent: int) -> None:
        """A parent that replaces this process if it dies does the job of gunicorn's master, for a single worker.

        Where gunicorn's forks are unsafe, this also serves with no parent.
        """
        if self.cfg.workers > 1:
            self.run()
        log = self.cfg.logger_class(self.cfg)
        listeners = create_sockets(self.cfg, log)
        worker = self.cfg.worker_class(1, parent, listeners, self, self.cfg.timeout / 2, self.cfg, log)
        if not parent:
            worker.is_parent_alive = lambda: True
        worker.init_process()
