"""Opens the port, and starts the process that serves it. Imports little, as the scheduler's process does this too."""

import contextlib
import errno
import os
import signal
import socket
import sys
from collections.abc import Iterator
from typing import NoReturn
from urllib.parse import urlsplit

from orchestrator import launcher
from orchestrator.config import Settings, Webserver
from orchestrator.errors import UserError

MODULE = "orchestrator.web"
STOP_SECONDS = 2


def listen(settings: Settings, host: str | None, port: int | None) -> socket.socket:
    """Opened before the server starts, so that a busy port is known at once and an early request waits."""
    host = host or settings.webserver.web_server_host
    port = settings.webserver.web_server_port if port is None else port
    path_prefix(settings)
    _check_certificate(settings)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except (OSError, TypeError) as error:  # The latter for a name that cannot be encoded.
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is in use. Stop what listens there, or choose another with --port.") from None
        raise UserError(f"The web server cannot listen on {host}, port {port}: {error}") from None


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
    """Replace this process, so that the one which only watches the workers holds none of what we have imported."""
    listener.set_inheritable(True)
    os.execv(sys.executable, launcher.command(MODULE, listener.fileno(), workers or 0, 0))


@contextlib.contextmanager
def running(settings: Settings, listener: socket.socket) -> Iterator[None]:
    """Serve from a child, which never outlives this process."""
    with listener:
        child = launcher.start(settings, MODULE, listener.fileno(), 0, os.getpid(), keep=[listener.fileno()])
    try:
        yield
    finally:
        # Each request is a transaction, so there is nothing to wind up.
        os.kill(child.pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _check_certificate(settings: Settings) -> None:
    if files := certificate(settings):
        import ssl

        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(files.get("certfile", ""), files.get("keyfile"))
        except OSError as error:
            raise UserError(f"[webserver] web_server_ssl_cert and web_server_ssl_key cannot be used: {error}") from None
