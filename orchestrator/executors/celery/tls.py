"""TLS to a Celery broker. Left to itself, Celery takes any certificate from Redis, and any host's from RabbitMQ."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from kombu.connection import Connection

from orchestrator.errors import UserError, did_you_mean

_AMQP, _REDIS = ("amqp", "amqps", "pyamqp"), ("redis", "rediss", "sentinel")
_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_CHECKS = ("ssl_cert_reqs", "ssl_check_hostname")
_REQUIREMENTS = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}


class FailoverConnection(Connection):
    """Of several brokers, each must have a certificate for its own name."""

    ssl: Any

    def switch(self, conn_str: str) -> None:
        super().switch(conn_str)  # type: ignore[no-untyped-call]
        if self.ssl and "server_hostname" in self.ssl:
            self.ssl = self.ssl | {"server_hostname": self.hostname}


def split_tls(broker_url: str) -> tuple[str, dict[str, Any] | None]:
    """Return the URL without its `ssl_*` parameters, and Celery's `broker_use_ssl`. It may list brokers with `;`."""
    urls = [urlsplit(each) for each in broker_url.split(";")]
    queries = [dict(parse_qsl(url.query)) for url in urls]
    given = {name: text for query in queries for name, text in query.items() if name.startswith("ssl")}
    is_secure = [url.scheme in ("amqps", "rediss") for url in urls]
    if urls[0].scheme not in _AMQP + _REDIS or not (given or any(is_secure)):
        return broker_url, None
    if any(is_secure) and not all(is_secure):
        raise UserError("[celery] broker_url lists brokers with and without TLS.")
    rests = [{name: text for name, text in query.items() if name not in given} for query in queries]
    bare = ";".join(url._replace(query=urlencode(rest)).geturl() for url, rest in zip(urls, rests, strict=True))
    given.pop("ssl", None)
    options = _with_checks(given)
    return bare, _for_amqp(options, urls[0].hostname) if urls[0].scheme in _AMQP else options


def _with_checks(given: dict[str, str]) -> dict[str, Any]:
    for name in given.keys() & _FILES:
        if not Path(given[name]).is_file():
            raise UserError(f"The {name} in [celery] broker_url is no file: {given[name]}")
    requirement = _REQUIREMENTS.get(given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_"))
    if requirement is None:
        raise UserError("The ssl_cert_reqs in [celery] broker_url must be required or none.")
    checks_host = requirement != ssl.CERT_NONE and given.get("ssl_check_hostname", "").lower() != "false"
    return given | {"ssl_cert_reqs": requirement, "ssl_check_hostname": checks_host}


def _for_amqp(options: dict[str, Any], host: str | None) -> dict[str, Any]:
    """The URL has the names of Redis's client. AMQP's drops their prefix, and checks the host if it is told one."""
    for name in options.keys() - {*_FILES, *_CHECKS}:
        raise UserError(f"[celery] broker_url has no parameter {name!r}.{did_you_mean(name, _FILES + _CHECKS)}")
    named = {"server_hostname": host} if options.pop("ssl_check_hostname") else {}
    return {name.removeprefix("ssl_"): value for name, value in options.items()} | named
