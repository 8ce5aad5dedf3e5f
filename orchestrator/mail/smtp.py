"""Hands a mail to the server of the [smtp] options."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from orchestrator.config import Settings
from orchestrator.mail.message import MailError
from orchestrator.model.connections import extra_of
from orchestrator.model.options import Smtp
from orchestrator.model.records import ConnectionRecord

if TYPE_CHECKING:
    from email.message import Message
    from smtplib import SMTP

log = logging.getLogger(__name__)

_IMPLICIT_TLS_PORT = 465
_NEEDS_LOGIN = (530, 534, 535, 538)
"""These replies are about orch's settings, so the same mail may pass once those are mended."""


class MailRefused(MailError):
    """The server would refuse the mail again."""


class MailDeferred(MailError):
    """The server wants the mail for these addresses later. Nobody else is owed it."""

    def __init__(self, message: str, addresses: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.addresses = tuple(addresses)


class _Reply(NamedTuple):
    code: int
    text: str

    @classmethod
    def of(cls, code: int, text: bytes | str) -> "_Reply":
        return cls(code, f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}")

    @property
    def is_final(self) -> bool:
        return self.code >= 500 and self.code not in _NEEDS_LOGIN


def options_with(settings: Settings, connection: ConnectionRecord | None) -> Smtp:
    """Return the [smtp] options with the connection's credentials, and with its server if [smtp] names none."""
    options = settings.smtp
    if connection and connection.login:
        options = replace(options, smtp_user=connection.login, smtp_password=connection.password or "")
    if connection and connection.host and "smtp_host" not in settings.written.get("smtp", {}):
        options = _with_server_of(connection, options)
    return options


def _with_server_of(connection: ConnectionRecord, options: Smtp) -> Smtp:
    extra = extra_of(connection.extra)

    def is_set(flag: str) -> bool:
        return str(extra.get(flag)).lower() in ("true", "1")

    port = connection.port or options.smtp_port
    return replace(
        options,
        smtp_host=connection.host,
        smtp_port=port,
        smtp_ssl=(options.smtp_ssl or port == _IMPLICIT_TLS_PORT) and not is_set("disable_ssl"),
        smtp_starttls=options.smtp_starttls and not is_set("disable_tls"),
        smtp_mail_from=extra.get("from_email") or options.smtp_mail_from,
    )


def deliver(
    settings: Settings,
    options: Smtp,
    sender: str,
    recipients: list[str],
    message: "Message",
    *,
    is_logged: bool = False,
) -> None:
    """The log names the recipients only if asked to, since those of an alert are secret."""
    if not recipients:
        raise MailError("The mail has no recipient.")
    where = f"{options.smtp_host}:{options.smtp_port}"
    try:
        with _open_session(settings, options) as session:
            if options.smtp_user and options.smtp_password:
                session.login(options.smtp_user, options.smtp_password)
            refused = _send(session, sender, recipients, message)
    except OSError as error:
        raise MailError(f"The mail could not be sent through {where} (see the [smtp] options): {error}") from None
    reached = [address for address in recipients if address not in refused]
    if reached and is_logged:
        log.info("Sent a mail to %s", ", ".join(reached))
    if not refused:
        return
    text = f"{where} refused the mail for " + "; ".join(f"{who}: {reply.text}" for who, reply in refused.items())
    if deferred := [address for address, reply in refused.items() if not reply.is_final]:
        raise MailDeferred(text, deferred)
    if not reached:
        raise MailRefused(text)
    log.warning("%s", text)  # The others have their copy, and a retry would only send them a second one.


def _send(session: "SMTP", sender: str, recipients: list[str], message: "Message") -> dict[str, _Reply]:
    """Return the replies to the recipients that have not got the mail."""
    import smtplib
    from email.utils import parseaddr

    def bare(address: str) -> str:
        """With the name, a letter outside ASCII would make smtplib insist on SMTPUTF8."""
        return parseaddr(address)[1] or address

    session.ehlo_or_helo_if_needed()
    owed = list(dict.fromkeys(map(bare, recipients)))
    unspeakable = [] if session.has_extn("smtputf8") else [each for each in owed if not each.isascii()]
    replies = dict.fromkeys(unspeakable, _Reply(553, "It takes only ASCII addresses."))
    owed = [each for each in owed if each not in replies]
    while owed:
        try:
            refused = session.send_message(message, bare(sender), owed)
        except smtplib.SMTPRecipientsRefused as error:  # After a 421, smtplib names only those that it has come to.
            refused = {each: error.recipients.get(each, (421, b"It has closed the session.")) for each in owed}
        except smtplib.SMTPResponseException as error:
            refused = dict.fromkeys(owed, (error.smtp_code, error.smtp_error))  # type: ignore[arg-type]
        replies = {each: reply for each, reply in replies.items() if each not in owed}
        replies |= {each: _Reply.of(*reply) for each, reply in refused.items()}
        # A server that limits the recipients of one message answers 452 for the rest, and takes them in the next.
        owed = [each for each in refused if replies[each].code == 452] if len(refused) < len(owed) else []
    return {address: replies[bare(address)] for address in recipients if bare(address) in replies}


def _open_session(settings: Settings, options: Smtp) -> "SMTP":
    import smtplib
    import ssl

    tls = None if settings.email.ssl_context == "none" else ssl.create_default_context()
    if options.smtp_ssl:
        return smtplib.SMTP_SSL(options.smtp_host, options.smtp_port, timeout=options.smtp_timeout, context=tls)
    session = smtplib.SMTP(options.smtp_host, options.smtp_port, timeout=options.smtp_timeout)
    if options.smtp_starttls:
        try:
            session.starttls(context=tls)
        except smtplib.SMTPNotSupportedError:
            session.close()
            raise OSError("it offers no STARTTLS; set smtp_starttls = False to send unencrypted") from None
    return session
