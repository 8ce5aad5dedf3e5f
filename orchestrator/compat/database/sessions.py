"""The ways to get a session. Nothing is loaded until one is opened."""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from orchestrator.sdk.exceptions import InvalidArguments

R = TypeVar("R")
NEW_SESSION: Any = None


def _connection() -> Any:
    return importlib.import_module(f"{__package__}.connection")


class _Registry:
    """Call it for the thread's session, or use it as that session."""

    def __call__(self, **options: Any) -> Any:
        return _connection().sessions()(**options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(_connection().sessions(), name)


Session = _Registry()


def __getattr__(name: str) -> Any:
    if name == "engine":
        return _connection().database().engine
    raise AttributeError(name)


@contextlib.contextmanager
def create_session(scoped: bool = True) -> Iterator[Any]:
    with Session.session_factory() as session:
        yield session
        session.commit()  # It refuses a row that was changed, which would otherwise be dropped in silence.


def provide_session(func: Callable[..., R]) -> Callable[..., R]:
    """Give the function a `session`, unless its caller does."""
    signature = inspect.signature(func)
    if "session" not in signature.parameters:
        raise InvalidArguments(f"@provide_session needs {func.__qualname__} to have an argument named `session`.")

    @functools.wraps(func)
    def with_session(*args: Any, **kwargs: Any) -> R:
        if "session" in signature.bind_partial(*args, **kwargs).arguments:
            return func(*args, **kwargs)
        with create_session() as session:
            return func(*args, **kwargs, session=session)

    return with_session
