"""Where authors' log records go: to standard output, which is the try's log."""

import logging
import sys

from orchestrator.config import settings
from orchestrator.logs import TIME_FORMAT
from orchestrator.sdk import link

FORMAT = "[%(asctime)s] {%(filename)s:%(lineno)d} %(levelname)s - %(message)s"


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A keeper masks all output as well, but `dags test` has none.
        return link.masker.mask(super().format(record))


def formatter() -> logging.Formatter:
    return _Formatter(FORMAT, TIME_FORMAT)


def log_to_stdout() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(formatter())
    logging.basicConfig(level=settings().logging.logging_level, handlers=[handler])
