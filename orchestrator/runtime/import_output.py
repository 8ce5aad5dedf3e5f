"""What a shared import has printed and logged, which each try's log must show as if it had imported the file itself."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Iterator

from orchestrator.config import settings
from orchestrator.files.logs import TIME_FORMAT
from orchestrator.forkserver.temporary import unnamed_file
from orchestrator.runtime import ending

MOST_BYTES = 1 << 20
_OF_THE_MOMENT = re.compile(r"%\((created|msecs|relativeCreated|process|thread)\)")


class ImportOutput:
    def __init__(self) -> None:
        self._text = b""
        self._times: list[bytes] = []
        self._has_own_handlers = False

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """This works on descriptors, since the file may keep a reference to a stream."""
        began, handlers, formatters = int(time.time()), _handlers(), _formatters()
        with unnamed_file() as file, contextlib.ExitStack() as undo:
            for descriptor in (1, 2):
                undo.callback(os.close, real := os.dup(descriptor))
                undo.callback(os.dup2, real, descriptor)
                os.dup2(file.fileno(), descriptor)
            yield
            ending.flush_output()
            self._text = os.pread(file.fileno(), MOST_BYTES + 1, 0)
        self._times = [when for when in map(_shown, range(began, int(time.time()) + 1)) if when in self._text]
        self._has_own_handlers = bool(_handlers() - handlers) or _formatters() != formatters

    def doubts(self) -> Iterator[str]:
        if len(self._text) > MOST_BYTES:
            yield "it prints more than a megabyte"
        if self._text and (self._has_own_handlers or _OF_THE_MOMENT.search(settings().logging.log_format)):
            yield "it logs in a form that may hold the time or the process"

    def replayed(self) -> bytes:
        text = self._text
        for when in self._times:
            text = text.replace(when, _shown(time.time()))
        return text


def _shown(moment: float) -> bytes:
    return time.strftime(TIME_FORMAT, time.localtime(moment)).encode()


def _handlers() -> set[logging.Handler]:
    handlers = (reference() for reference in logging._handlerList)  # type: ignore[attr-defined]
    return {each for each in handlers if each and not isinstance(each, logging.NullHandler)}


def _formatters() -> list[logging.Formatter | None]:
    return [each.formatter for each in logging.root.handlers]
