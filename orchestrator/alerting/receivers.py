"""Hands one message to one receiver, by mail or through Apprise. No error repeats a receiver's address."""

import logging
import os
import re
from collections.abc import Callable
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from orchestrator.errors import UserError
from orchestrator.mail import message as mails
from orchestrator.mail import smtp
from orchestrator.model import connections
from orchestrator.model.alert_text import Message, defused
from orchestrator.model.alerts import CONNECTION_PREFIX, Receiver
from orchestrator.model.masking import Masker
from orchestrator.model.records import ConnectionRecord
from orchestrator.store.calls import StoreCalls
from orchestrator.store.database import Database

if TYPE_CHECKING:
    from apprise import NotifyBase

PATIENCE = 60.0
_ROOM_FOR_ESCAPES = 0.8
_SHORTEST_TOKEN = 6
Outlet = Callable[[Message], None]


def send(db: Database, receiver: Receiver, message: Message) -> None:
    """Raises `UserError` unless the receiver has taken it."""
    with_each_outlet(db, receiver, lambda _, outlet: outlet(message))


def with_each_outlet(db: Database, receiver: Receiver, use: Callable[[str, Outlet], object]) -> None:
    """A Connection may hold several URLs. The `UserError` of one is raised after the others have had their turn."""
    if receiver.is_mail:
        use(receiver.address, partial(_mail, db, receiver.address))
        return
    conn_id = receiver.address.removeprefix(CONNECTION_PREFIX)
    urls = [receiver.address] if conn_id == receiver.address else _urls_in(db, conn_id)
    errors = []
    for number, url in enumerate(urls, 1):
        try:
            use(url, partial(_notify, url, _service_at(url)))
        except UserError as error:
            errors.append(f"Its URL {number}: {error}" if len(urls) > 1 else str(error))
    if errors:
        raise UserError(" ".join(errors))


def _service_at(url: str) -> "NotifyBase":
    import apprise  # It takes a second to load, which only those who use it should pay.

    asset = apprise.AppriseAsset(app_id="orch", app_desc="orch", app_url="", image_url_mask="", image_url_logo="")
    if (service := apprise.Apprise.instantiate(url, asset=asset)) is None:
        raise UserError("Apprise does not take its URL. Check its scheme and its parts against Apprise's manual.")
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # A service would refuse a long message for ever.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    return service


def _notify(url: str, service: "NotifyBase", message: Message) -> None:
    import apprise

    room = min(int(service.body_maxlen * _ROOM_FOR_ESCAPES) - len(message.title), 20_000)
    with apprise.Apprise(service).notify(
        title=defused(message.title),
        body=defused(Masker([url]).mask(message.body(max(room, 100)))),
        notify_type=apprise.NotifyType.SUCCESS if message.is_good_news else apprise.NotifyType.FAILURE,
        body_format=apprise.NotifyFormat.TEXT,  # Apprise then escapes it for a service that reads HTML or Markdown.
        timeout=PATIENCE,
        log_level=logging.WARNING,
    ) as result:
        if not result:
            why = " ".join(dict.fromkeys(entry.message for entry in result.logs())) or "It has not taken the message."
            raise UserError(_without_parts_of(url, why)[:500])


def _without_parts_of(url: str, text: str) -> str:
    """Any part of a URL may be its secret: Slack's stands in the place of the host."""
    parts = re.split(r"[/:@?&=]", url.partition("://")[2])
    return Masker([url, *(unquote(part) for part in parts if len(part) >= _SHORTEST_TOKEN)]).mask_with_urls(text)


def _mail(db: Database, address: str, message: Message) -> None:
    settings = db.settings
    options = smtp.options_with(settings, _connection(db, settings.email.email_conn_id))
    sender = settings.email.from_email or options.smtp_mail_from
    text = re.sub(
        rf"(?m)^{re.escape(escape(settings.webserver.base_url.rstrip('/')))}/[\w/%.~?=-]*$",
        r'<a href="\g<0>">\g<0></a>',
        escape(message.body()),
    )
    html = f'<pre style="white-space: pre-wrap">{text}</pre>'
    mail, recipients = mails.build_mime_message(sender, address, message.title, html)
    try:
        smtp.deliver(settings, options, sender, recipients, mail)
    except (mails.MailError, ValueError) as error:
        kind = smtp.MailRefused if isinstance(error, smtp.MailRefused) else UserError
        raise kind(Masker([*recipients, options.smtp_password]).mask(str(error))[:500]) from None


def _connection(db: Database, conn_id: str) -> ConnectionRecord | None:
    """Only a shared one counts, since a team must not choose what the scheduler's machine connects to."""
    if text := os.environ.get(connections.ENV_PREFIX + conn_id.upper()):
        return connections.from_text(conn_id, text)
    return StoreCalls(db).get_connection(conn_id)


def _urls_in(db: Database, conn_id: str) -> list[str]:
    """Besides a URL as the password, this reads the Connections of Airflow's Apprise and Slack providers."""
    if (found := _connection(db, conn_id)) is None:
        raise UserError(f"There is no shared Connection {conn_id!r} in the database or the environment.")
    password = (found.password or "").strip()
    if "://" in password:
        return [password]
    if password and found.conn_type == "slackwebhook":
        return [f"slack://{password.strip('/')}"]
    config: Any = connections.extra_of(found.extra).get("config")
    config = connections.extra_of(f'{{"config": {config}}}').get("config") if isinstance(config, str) else config
    entries = config if isinstance(config, list) else [config]
    if urls := [str(each["path"]) for each in entries if isinstance(each, dict) and each.get("path")]:
        return urls
    raise UserError(f"The Connection {conn_id!r} holds no URL. Put it in the password.")
