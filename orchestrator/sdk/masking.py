"""The secrets that this process knows, and keeps out of all that it prints or reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from orchestrator.config import settings
from orchestrator.model.masking import Masker, secrets_in_data
from orchestrator.model.redaction import redact

masker = Masker()
author_secrets = Masker()
"""This holds only the secrets that authors' code has met, and not orch's own, such as its database's password."""
announce: Callable[[str], None] | None = None
"""This tells the keeper of a new secret, so that it masks the process's output."""


def hide(secret: str) -> None:
    """Mask `secret` in all that this process and its children print or report from now on."""
    author_secrets.add(secret)
    if masker.add(secret) and announce:
        announce(secret)


def hide_within(value: object) -> None:
    """Hide what `value` holds under names that sound secret, and in its URLs."""
    for secret in secrets_in_data(value, secret_words()):
        hide(secret)


@contextmanager
def knowing(all_secrets: Masker, of_authors: Masker) -> Iterator[None]:
    """Let these stand in for this process's own, as a keeper must while it works for one of its tries."""
    own = vars(masker), vars(author_secrets)
    masker.__dict__, author_secrets.__dict__ = vars(all_secrets), vars(of_authors)
    try:
        yield
    finally:
        masker.__dict__, author_secrets.__dict__ = own


def redacted(value: Any, name: str = "") -> Any:
    """Return the value as the server may know it, which is the same object if it holds no secret."""
    return redact(value, secret_words(), author_secrets.mask_with_urls, name)


def secret_words() -> str:
    return settings().core.sensitive_var_conn_names
