"""The one rule for which variables the pages and the API keep from their readers."""

import contextlib
import json

from orchestrator.model.masking import is_sensitive, secrets_within
from orchestrator.web.access import current_db


def unless_secret(key: str, value: str) -> str | None:
    """The value, or None if its key sounds secret or it is JSON with a field that does."""
    extra_words = current_db().settings.core.sensitive_var_conn_names
    with contextlib.suppress(ValueError, RecursionError):
        if any(secrets_within(json.loads(value), extra_words)):
            return None
    return None if is_sensitive(key, extra_words) else value
