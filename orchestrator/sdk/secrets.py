"""The secrets backend: an outside store that is asked for Variables and Connections before any other place."""

import functools
import json
import logging
import os
from typing import Any

from orchestrator.config import settings
from orchestrator.files import modules
from orchestrator.model.signatures import signature_of
from orchestrator.sdk.exceptions import AirflowConfigException, AirflowSecretsBackendAccessDenied
from orchestrator.sdk.providers import import_string

log = logging.getLogger(__name__)
added_by_test: list[Any] = []
"""These backends are asked before the one that the settings name."""


def ask_backend(method: str, name: str) -> Any:
    """Return what the secrets backend has, or None. As in Airflow, a backend that fails is logged and passed over."""
    for added in added_by_test:
        if (found := getattr(added, method)(name)) is not None:
            return found
    if not settings().secrets.backend:
        return None
    look_up, team = getattr(_backend(), method), modules.own_team()
    takes_team = team and "team_name" in signature_of(look_up).parameters
    try:
        return look_up(name, team_name=team) if takes_team else look_up(name)
    except AirflowSecretsBackendAccessDenied:
        raise
    except Exception as error:
        log.error("The secrets backend failed to look up %r: %s: %s", name, type(error).__name__, error)
        return None


@functools.cache
def _backend() -> Any:
    options = settings().secrets
    try:
        arguments = json.loads(options.backend_kwargs or "{}")
    except ValueError as error:
        raise AirflowConfigException(f"[secrets] backend_kwargs is not JSON: {error}") from None
    try:
        return import_string(options.backend)(**arguments)
    except (ImportError, TypeError) as error:
        raise AirflowConfigException(f"[secrets] backend cannot be used: {error}") from None


os.register_at_fork(after_in_child=_backend.cache_clear)  # Its client may hold connections.
