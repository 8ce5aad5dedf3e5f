"""What the pages and the API keep from their readers: whatever stands under a name that sounds secret."""

import contextlib
import functools
import json
from collections.abc import Mapping
from typing import Any

from orchestrator.model import values
from orchestrator.model.masking import MASK, is_sensitive, secrets_within
from orchestrator.web.access import can, current_db


def is_secret(name: str) -> bool:
    return is_sensitive(name, _extra_words())


def unless_secret(key: str, value: str) -> str | None:
    """A variable's value, or None if its key sounds secret or it is JSON with a field that does."""
    with contextlib.suppress(ValueError, RecursionError):
        if any(secrets_within(json.loads(value), _extra_words())):
            return None
    return None if is_secret(key) else value


def for_page(encoded: str, name: str = "") -> Any:
    """A value of `model.values`, masked."""
    sounds_secret = functools.cache(is_secret)  # A large value has the same few names over and over.

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: MASK if sounds_secret(key) else masked(item) for key, item in value.items()}
        return list(map(masked, value)) if isinstance(value, list) else value

    return MASK if is_secret(name) else masked(values.plain(encoded))


def for_api(encoded: str, name: str = "") -> Any:
    """Masked for a viewer. An operator's programs get the true value, as they do from Airflow."""
    if encoded == "{}" and not name:  # As most runs of a list have.
        return {}
    return values.plain(encoded) if can("operator") else for_page(encoded, name)


def as_python_for_api(encoded: str, name: str) -> str:
    """As Python prints it. What is masked loses the types that JSON lacks."""
    if not can("operator") and (shown := for_page(encoded, name)) != values.plain(encoded):
        return str(shown)
    return str(values.loads(encoded))


def web_links(links: Mapping[str, str] | None) -> dict[str, str]:
    """Only those that cannot run a script."""
    return {name: href for name, href in (links or {}).items() if href.lower().startswith(("http://", "https://"))}


def _extra_words() -> str:
    return current_db().settings.core.sensitive_var_conn_names
