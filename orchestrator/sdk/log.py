"""A `log` attribute for hooks, triggers and authors' own classes."""

import logging
from typing import Any


class LoggingMixin:
    _log: logging.Logger | None = None
    _logger_name: str | None = None

    def __init__(self, context: Any = None) -> None:
        super().__init__()

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger(f"airflow.task.{cls.__name__}")

    @property
    def log(self) -> logging.Logger:
        return self._log or logging.getLogger(f"airflow.task.{self._logger_name or type(self).__name__}")
