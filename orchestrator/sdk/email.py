"""Sending mail from a task."""

import logging
import pkgutil
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from orchestrator.config import settings
from orchestrator.mail import smtp
from orchestrator.mail.message import Addresses as Addresses
from orchestrator.mail.message import MailError as MailError
from orchestrator.mail.message import build_mime_message as build_mime_message
from orchestrator.mail.message import get_email_address_list as get_email_address_list
from orchestrator.mail.smtp import MailDeferred as MailDeferred
from orchestrator.mail.smtp import MailRefused as MailRefused
from orchestrator.model.options import Smtp
from orchestrator.sdk import masking
from orchestrator.sdk.connection import find_connection

if TYPE_CHECKING:
    from email.message import Message

log = logging.getLogger(__name__)

DEFAULT_CONN_ID = "smtp_default"


def send_email(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> None:
    """Send through `[email] email_backend`, the import path of a function like `send_email_smtp`, the default."""
    backend = settings().email.email_backend
    send = send_email_smtp if backend.endswith(".send_email_smtp") else pkgutil.resolve_name(backend)
    send(
        ", ".join(get_email_address_list(to)),
        subject,
        html_content,
        files=files,
        dryrun=dryrun,
        cc=cc,
        bcc=bcc,
        mime_subtype=mime_subtype,
        mime_charset=mime_charset,
        conn_id=conn_id or settings().email.email_conn_id,
        custom_headers=custom_headers,
        from_email=kwargs.pop("from_email", None) or settings().email.from_email or None,
        **kwargs,
    )


def send_email_smtp(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = DEFAULT_CONN_ID,
    from_email: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> None:
    options = _smtp_options(conn_id)
    sender = from_email or options.smtp_mail_from
    message, recipients = build_mime_message(
        sender, to, subject, html_content, files, cc, bcc, mime_subtype, mime_charset, custom_headers
    )
    if not dryrun:
        smtp.deliver(settings(), options, sender, recipients, message, is_logged=True)


def send_mime_email(
    e_from: str, e_to: Addresses, mime_msg: "Message", conn_id: str = DEFAULT_CONN_ID, dryrun: bool = False
) -> None:
    """Send a message that the caller has built."""
    if not dryrun:
        recipients = get_email_address_list(e_to)
        smtp.deliver(settings(), _smtp_options(conn_id), e_from, recipients, mime_msg, is_logged=True)


def _smtp_options(conn_id: str | None) -> Smtp:
    masking.hide(settings().smtp.smtp_password)
    connection = find_connection(conn_id) if conn_id else None
    if connection is None and conn_id not in (None, DEFAULT_CONN_ID):
        log.warning("There is no connection %r, so the mail is sent with the [smtp] options alone.", conn_id)
    return smtp.options_with(settings(), connection._record() if connection else None)
