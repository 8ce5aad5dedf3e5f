"""A worker's connections to the web server. Threads may share them."""

import contextlib
import http.client
import io
import ipaddress
import select
import socket
import ssl
import time
from collections import deque
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

import msgspec

from orchestrator.config import Settings, __version__
from orchestrator.errors import UserError
from orchestrator.forkserver.processes import notice_silence
from orchestrator.worker.backend.messages import LARGEST_REQUEST, METHODS, PATH, VERSION_HEADER, Request

CONNECT_SECONDS = 10
IDLE_SECONDS = 50
"""A connection is not used again after this long, since servers and proxies drop theirs after a minute or so."""
_PIECE = 1 << 16
_LASTING = (HTTPStatus.UNAUTHORIZED, HTTPStatus.CONFLICT)


class Unavailable(Exception):
    """The request may or may not have had its effect, and should be made again later."""


class Refused(Unavailable):
    """The two sides do not fit: by token, version, certificate or address. Only a change on one of them can help."""


class TooLarge(UserError):
    pass


class TryIsOver(UserError):
    """The token was for one try, which has ended or has been given up."""


class ServerFailure(UserError):
    """The request has reached the server, and has had no effect."""


def server_address(settings: Settings) -> SplitResult:
    options = settings.workers
    try:
        url = urlsplit(options.server_url)
        is_whole = url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc
        (url.hostname or "").encode("idna")
    except ValueError:
        is_whole = False
    if not is_whole or url.query or url.fragment or " " in options.server_url:
        raise UserError("[workers] server_url must be the web server's address, such as https://example.com/orch.")
    if url.scheme == "http" and not options.allow_plain_http and not _is_loopback(str(url.hostname)):
        raise UserError(
            "[workers] server_url is plain HTTP, which would send tokens and secrets unencrypted. "
            "Use https://, or set [workers] allow_plain_http = True on a network that you trust."
        )
    return url


class Transport:
    def __init__(self, settings: Settings, worker_id: str = "") -> None:
        self._url = server_address(settings)
        self._name = f"The server at {self._url.geturl()}"
        self._path = quote(self._url.path.rstrip("/"), safe="/%") + PATH
        self._tls = _trusting(settings) if self._url.scheme == "https" else None
        self._sender = worker_id, socket.gethostname()
        self._headers = {
            "Authorization": f"Bearer {_token(settings)}",
            "Content-Type": "application/json",
            VERSION_HEADER: __version__,
        }
        self._idle: deque[tuple[http.client.HTTPConnection, float]] = deque()

    def ask(self, method: str, arguments: tuple[Any, ...], patience: float) -> Any:
        """A request is never repeated here, since its caller may have to undo what an unanswered one has done."""
        body = msgspec.json.encode(Request(*self._sender, msgspec.Raw(msgspec.json.encode(arguments))))
        if len(body) > LARGEST_REQUEST:
            raise TooLarge(f"{self._name} takes no request of {len(body):,} bytes.")
        connection = self._take()
        try:
            response, data = self._exchange(connection, method, body, patience)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise self._unreached(error) from None
        if response.status == HTTPStatus.OK and response.getheader(VERSION_HEADER):
            self._idle.append((connection, time.monotonic()))
            return METHODS[method].result.decode(data)
        connection.close()
        raise self._error(response, data.decode(errors="replace"), len(body))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def _take(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() < since + IDLE_SECONDS and connection.sock and not _has_hung_up(connection.sock):
                    return connection
                connection.close()
        options: dict[str, Any] = {"timeout": CONNECT_SECONDS, "blocksize": _PIECE}
        if self._tls:
            return http.client.HTTPSConnection(self._url.netloc, context=self._tls, **options)
        return http.client.HTTPConnection(self._url.netloc, **options)

    def _exchange(
        self, connection: http.client.HTTPConnection, method: str, body: bytes, patience: float
    ) -> tuple[http.client.HTTPResponse, bytes]:
        is_new = connection.sock is None
        if is_new:
            connection.timeout = min(patience, CONNECT_SECONDS)
            connection.connect()
            notice_silence(connection.sock)  # A child's call may rightly take minutes.
        connection.sock.settimeout(patience)
        headers = self._headers | {"Content-Length": str(len(body))}
        # A server that refuses a long request may hang up before its end, and its answer says why.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            connection.request("POST", self._path + method, io.BytesIO(body), headers)
        response = connection.getresponse()
        return response, response.read()

    def _unreached(self, error: Exception) -> Unavailable:
        if isinstance(error, ssl.SSLCertVerificationError):
            return Refused(
                f"{self._name} has a certificate that this machine does not trust: {error.verify_message.rstrip('.')}. "
                "[workers] ca_file names an authority of your own."
            )
        return Unavailable(f"{self._name} cannot be reached: {str(error) or type(error).__name__}.")

    def _error(self, response: http.client.HTTPResponse, text: str, size: int) -> Exception:
        status = response.status
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return TooLarge(f"{self._name} takes no request of {size:,} bytes. Raise the limit of the proxy before it.")
        if not response.getheader(VERSION_HEADER):
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
                return Unavailable(f"{self._name} answers {status} {response.reason}.")
            return Refused(
                f"{self._name} answers {status} {response.reason}, and not as orch does. [workers] server_url must "
                f"lead to a web server of this version, and a proxy before it must let {self._path} pass."
            )
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
            return Unavailable(f"{self._name} cannot answer just now: {text}")
        if status in _LASTING:
            return Refused(f"{self._name} refuses this worker: {text}")
        return TryIsOver(text) if status == HTTPStatus.GONE else ServerFailure(text)


def _token(settings: Settings) -> str:
    if not (token := settings.workers.token):
        raise UserError("Set [workers] token. `orch workers create-token` makes one, on the server.")
    if not (token.isascii() and token.isprintable()):
        raise UserError("[workers] token holds a character that no token has.")
    return token


def _trusting(settings: Settings) -> ssl.SSLContext:
    """With `ca_file`, that authority alone is trusted."""
    path = settings.workers.ca_file and settings.folder(settings.workers.ca_file)
    try:
        return ssl.create_default_context(cafile=path or None)
    except OSError as error:
        raise UserError(f"[workers] ca_file, {path}, cannot be used: {error.strerror}.") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _has_hung_up(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))
