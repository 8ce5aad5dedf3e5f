"""A connection as text: a URI or a JSON object. No error here repeats the text, which holds a password."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from msgspec.structs import asdict

from orchestrator.errors import UserError, did_you_mean
from orchestrator.model.masking import address_of_host, secrets_within
from orchestrator.model.records import ConnectionRecord

ENV_PREFIX = "AIRFLOW_CONN_"
RAW_EXTRA = "__extra__"
"""This is the query parameter that carries an `extra` which is not a flat object of strings."""
_PROTOCOL = re.compile(r"([^/?#]*@)?(?P<name>[\w+.:-]+)://")
"""This is a second scheme, which belongs to the host. It may stand before or after the credentials."""
_PLAIN_PROTOCOL = re.compile(r"(?P<name>[a-z][a-z\d+.-]*)://(?P<rest>.+)", re.DOTALL)
_TEXT_FIELDS = ("conn_type", "host", "schema", "login", "password", "description")
_FIELDS = (*_TEXT_FIELDS, "port", "extra", "conn_id", "uri")


def from_text(conn_id: str, text: str) -> ConnectionRecord:
    text = text.strip()
    return from_json(conn_id, text) if text.startswith("{") else from_uri(conn_id, text)


def from_uri(conn_id: str, text: str) -> ConnectionRecord:
    """Read `type://[protocol://]login:password@host:port/schema?key=value`."""
    scheme, separator, rest = text.partition("://")
    if text.startswith("//"):  # Airflow writes a connection that has no type so.
        scheme, rest = "", text[2:]
    elif not separator:
        scheme, _, rest = text.partition(":") if ":" in text else ("", "", text)
    protocol, address = "", rest
    if found := _PROTOCOL.match(rest):
        protocol, address = found["name"], rest[: found.start("name")] + rest[found.end() :]
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port
    except ValueError:
        raise UserError(
            f"The URI of connection {conn_id!r} has no valid host and port. "
            "Characters such as / ? # [ and ] in its login or password must be percent-encoded."
        ) from None
    place = parts.netloc.rpartition("@")[2]  # `hostname` would lose the letter case.
    host = unquote(place[1:].partition("]")[0] if place.startswith("[") else place.partition(":")[0])
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return ConnectionRecord(
        conn_id=conn_id,
        conn_type=_normal_type(scheme.lower()),
        host=f"{protocol}://{host}" if protocol else host,
        port=port,
        schema=unquote(parts.path[1:]),
        login=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
        extra=query.get(RAW_EXTRA, json.dumps(query)) if query else None,
    )


def from_json(conn_id: str, text: str) -> ConnectionRecord:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise UserError(f"Connection {conn_id!r} is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise UserError(f"Connection {conn_id!r} must be a JSON object.")
    return from_fields(conn_id, fields)


def from_fields(conn_id: str, fields: Mapping[str, Any]) -> ConnectionRecord:
    """Read a parsed JSON object. `extra` may be an object, `port` a string, and a `uri` gives the fields it lacks."""
    for name in fields:
        if name not in _FIELDS:
            raise UserError(f"Connection {conn_id!r} has an unknown field {name!r}.{did_you_mean(name, _FIELDS)}")
    if uri := fields.get("uri"):
        fields = asdict(from_uri(conn_id, str(uri))) | {name: value for name, value in fields.items() if value}
    texts = {name: str(fields[name]) for name in _TEXT_FIELDS if fields.get(name) is not None}
    if "conn_type" in texts:
        texts["conn_type"] = _normal_type(texts["conn_type"])
    extra = fields.get("extra")
    extra = extra if extra is None or isinstance(extra, str) else json.dumps(extra)
    return ConnectionRecord(conn_id=conn_id, port=_port(conn_id, fields.get("port")), extra=extra or None, **texts)


def to_uri(record: ConnectionRecord) -> str:
    scheme, host = (record.conn_type or "").lower().replace("_", "-"), record.host or ""
    uri = f"{scheme}://"
    # Airflow misreads any other protocol in front of the login, so that stays in the host, percent-encoded.
    if (found := _PLAIN_PROTOCOL.fullmatch(host)) and not found["name"].endswith(scheme):
        uri, host = f"{uri}{found['name']}://", found["rest"]
    if record.login is not None or record.password is not None:
        password = "" if record.password is None else f":{_quote(record.password)}"
        uri += f"{_quote(record.login or '')}{password}@"
    uri += _quote(host)
    if record.port is not None:
        uri += f":{record.port}"
    if record.schema:
        uri += f"/{_quote(record.schema)}"
    if record.extra:
        extra = extra_of(record.extra)
        is_flat = bool(extra) and RAW_EXTRA not in extra and all(isinstance(value, str) for value in extra.values())
        uri += ("?" if record.schema else "/?") + urlencode(extra if is_flat else {RAW_EXTRA: record.extra})
    return uri


def extra_of(extra: str | None) -> dict[str, Any]:
    """Return the fields of `extra`; none if it is not a JSON object."""
    try:
        fields = json.loads(extra or "{}")
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def secrets_of(record: ConnectionRecord, extra_words: str = "") -> Iterator[str]:
    """Yield the password, whatever `extra` holds under a name that sounds secret, and the passwords of URLs."""
    if record.password:
        yield record.password
    hosts = record.host, address_of_host(record.host or "")
    yield from secrets_within([*hosts, extra_of(record.extra) or record.extra], extra_words)


def _normal_type(conn_type: str) -> str:
    return "postgres" if conn_type == "postgresql" else conn_type.replace("-", "_")


def _port(conn_id: str, written: Any) -> int | None:
    if written in (None, ""):
        return None
    if not re.fullmatch(r"\d{1,9}", str(written)) or int(written) > 65535:
        raise UserError(f"The port of connection {conn_id!r} must be a number up to 65535, not {written!r:.40}.")
    return int(written)


def _quote(text: str) -> str:
    return quote(text, safe="")
