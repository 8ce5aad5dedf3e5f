"""Airflow 2's stable REST API, with /health and /metrics."""

from flask import Flask


def register(app: Flask) -> None:
    pass
