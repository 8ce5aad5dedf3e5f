"""Opens the port, and starts the process that serves it. Imports little, as the scheduler's process does this too."""

import contextlib
import errno
import logging
import os
import signal
import socket
import sys
from typing import NoReturn
from urllib.parse import urlsplit

from orchestrator.config import IS_LINUX, Settings
from orchestrator.errors import UserError
from orchestrator.forkserver import launcher
from orchestrator.forkserver.processes import describe_exit
from orchestrator.model import sign_on
from orchestrator.model.options import Webserver

log = logging.getLogger(__name__)

MODULE = "orchestrator.web"
STOP_SECONDS = 2


def listen(settings: Settings, host: str | None, port: int | None) -> socket.socket:
    """Open the port before the server starts, so that a busy one is known at once and an early request waits."""
    host = host or settings.webserver.web_server_host
    port = settings.webserver.web_server_port if port is None else port
    path_prefix(settings)
    check_workers(settings.webserver.workers)
    _check_certificate(settings)
    _check_sign_on(settings)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except (OSError, TypeError) as error:  # The latter for a name that cannot be encoded.
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is in use. Stop what listens there, or choose another with --port.") from None
        raise UserError(f"The web server cannot listen on {host}, port {port}: {error}") from None


def check_workers(count: int) -> None:
    if count > 1 and not IS_LINUX:
        raise UserError("Several web workers need Linux, as they are forks. Set [webserver] workers or --workers to 1.")


def path_prefix(settings: Settings) -> str:
    written = settings.webserver.base_url
    with contextlib.suppress(ValueError):
        url = urlsplit(written)
        if url.scheme in ("http", "https") and url.netloc:
            return url.path.rstrip("/")
    raise UserError(f"[webserver] base_url must be a whole address such as https://example.com/orch, not {written!r}.")


def public_url(settings: Settings, listener: socket.socket) -> str:
    if settings.webserver.base_url != Webserver().base_url:
        return settings.webserver.base_url.rstrip("/")
    host, port = listener.getsockname()[:2]
    name = "localhost" if host in ("127.0.0.1", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"{'https' if certificate(settings) else 'http'}://{name}:{port}"


def certificate(settings: Settings) -> dict[str, str]:
    files = {"certfile": settings.webserver.web_server_ssl_cert, "keyfile": settings.webserver.web_server_ssl_key}
    return {name: str(settings.home / os.path.expanduser(path)) for name, path in files.items() if path}


def become(listener: socket.socket, workers: int | None) -> NoReturn:
    """Replace this process with the server."""
    check_workers(workers or 1)
    listener.set_inheritable(True)
    os.execv(sys.executable, launcher.command(MODULE, listener.fileno(), workers or 0, 0))


class WebProcess:
    """Serves from a child, which never outlives this process. The port stays open while one replaces another."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._start()

    def revive(self) -> None:
        if (code := self._process.poll()) is not None:
            log.error("The web server %s. Starting another.", describe_exit(code))
            self._start()

    def close(self) -> None:
        """Each request is a transaction, so there is nothing to wind up."""
        self._listener.close()
        if self._process.poll() is None:
            for kill in (os.kill, os.killpg):  # It may not have a group of its own yet.
                with contextlib.suppress(OSError):
                    kill(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _start(self) -> None:
        port = self._listener.fileno()
        self._process = launcher.start(self._settings, MODULE, port, 0, os.getpid(), keep=[port])


def _check_sign_on(settings: Settings) -> None:
    sign_on.check(settings.sign_in, settings.teams)
    if settings.sign_in.ca_file and not os.access(path := settings.folder(settings.sign_in.ca_file), os.R_OK):
        raise UserError(f"[sign_in] ca_file cannot be read: {path}")


def _check_certificate(settings: Settings) -> None:
    if files := certificate(settings):
        import ssl

        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(files.get("certfile", ""), files.get("keyfile"))
        except OSError as error:
            raise UserError(f"[webserver] web_server_ssl_cert and web_server_ssl_key cannot be used: {error}") from None
