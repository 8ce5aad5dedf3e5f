"""A trigger that awaits a function, given by its path."""

import inspect
from collections.abc import AsyncIterator, Mapping
from typing import Any

from orchestrator.sdk import callbacks
from orchestrator.triggers.base import BaseTrigger, TriggerEvent


class CallbackTrigger(BaseTrigger):
    """Its events have the `state` running, and then success or failed, with the result or the error as `body`."""

    def __init__(self, callback_path: str, callback_kwargs: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.callback_path = callback_path
        self.callback_kwargs = dict(callback_kwargs or {})

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return self._serialized("callback_path", "callback_kwargs")

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent({"state": "running"})
        kwargs = dict(self.callback_kwargs)
        context = kwargs.pop("context", None)
        try:
            result = callbacks.call(callbacks.find(self.callback_path), kwargs, context, is_async=True)
            outcome = {"state": "success", "body": await result if inspect.isawaitable(result) else result}
        except Exception as error:
            self.log.exception("The callback %s failed", self.callback_path)
            outcome = {"state": "failed", "body": f"{type(error).__name__}: {error}"}
        yield TriggerEvent(outcome)
