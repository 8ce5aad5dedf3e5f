"""A command's output on its way into the task's log."""

import codecs
import logging
import sys

from orchestrator.model.values import MAX_BYTES

_LONGEST_LOG_RECORD = 2**20


class OutputLog:
    """This logs each line and keeps the last, in bounded memory."""

    def __init__(self, encoding: str, log: logging.Logger) -> None:
        self._decoder = codecs.getincrementaldecoder(encoding)(errors="backslashreplace")
        self.encoding, self._log = encoding, log
        self._unsaid = bytearray()
        self._line: list[str] = []
        self._is_cut = False

    @property
    def last_line(self) -> str:
        return "".join(self._line).rstrip()

    def feed(self, printed: bytes) -> None:
        """Nothing printed means that the output has ended."""
        unsaid = self._unsaid
        unsaid += printed
        while unsaid:
            end = unsaid.find(b"\n", 0, _LONGEST_LOG_RECORD) + 1
            if not end and printed and len(unsaid) < _LONGEST_LOG_RECORD:
                return
            piece = unsaid[: end or _LONGEST_LOG_RECORD]
            del unsaid[: len(piece)]
            self._take(piece)

    def say(self, line: str) -> None:
        self._log.info("%s", line)

    def _take(self, piece: bytearray) -> None:
        if not self._is_cut:
            self._line.clear()
        is_long = self._is_cut or len(piece) == _LONGEST_LOG_RECORD
        self._is_cut = is_long and not piece.endswith(b"\n")
        text = self._decoder.decode(piece, final=not self._is_cut)
        if is_long:
            # With no prefix between the pieces, a secret that straddles two is still masked.
            print(text, end="", file=sys.stdout, flush=True)
        else:
            self.say(text.rstrip())
        if len(self._line) * _LONGEST_LOG_RECORD <= MAX_BYTES:
            self._line.append(text)
