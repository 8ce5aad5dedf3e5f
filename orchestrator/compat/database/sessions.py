"""The ways to get a session. Nothing is loaded until one is opened."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from orchestrator.model.signatures import signature_of
from orchestrator.sdk.exceptions import InvalidArguments

R = TypeVar("R")
NEW_SESSION: Any = None
store_for_test: Callable[[Any], None] | None = None
"""Under pytest, this stores the runs and task instances that a test adds to a session."""


def _registry() -> Any:
    return importlib.import_module(f"{__package__}.session").registry()


class _Registry:
    """Call it for the thread's session, or use it as that session."""

    def __call__(self, **options: Any) -> Any:
        return _registry()(**options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(_registry(), name)


Session = _Registry()


def __getattr__(name: str) -> Any:
    if name == "engine":
        return importlib.import_module(f"{__package__}.connection").database().engine
    raise AttributeError(name)


@contextlib.contextmanager
def create_session(scoped: bool = True) -> Iterator[Any]:
    with Session.session_factory() as session:
        yield session
        session.commit()


def provide_session(func: Callable[..., R]) -> Callable[..., R]:
    """Give the function a `session`, unless its caller does."""
    signature = signature_of(func)
    if "session" not in signature.parameters:
        raise InvalidArguments(f"@provide_session needs {func.__qualname__} to have an argument named `session`.")

    @functools.wraps(func)
    def with_session(*args: Any, **kwargs: Any) -> R:
        if "session" in signature.bind_partial(*args, **kwargs).arguments:
            return func(*args, **kwargs)
        with create_session() as session:
            return func(*args, **kwargs, session=session)

    return with_session
