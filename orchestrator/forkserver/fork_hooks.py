"""Spares a keeper's forks the hooks with which `threading` and `logging` recover from the loss of other threads.

A keeper has no other thread, so those hooks have nothing to mend. Every other hook runs as usual, and so do these
when a task forks.
"""

import os
from collections.abc import Callable

is_alone = False
"""A keeper sets this while it forks."""


def import_threading_and_logging() -> None:
    """Python cannot take a hook back, so this must be the first import of the two. Later, it changes nothing."""
    register = os.register_at_fork
    os.register_at_fork = lambda **hooks: register(**{moment: _unless_alone(hooks[moment]) for moment in hooks})
    try:
        import logging  # noqa: F401
    finally:
        os.register_at_fork = register


def _unless_alone(hook: Callable[[], object]) -> Callable[[], object]:
    return (lambda: is_alone or hook()) if hook.__module__ in ("threading", "logging") else hook
