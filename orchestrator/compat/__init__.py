"""The only place that knows the `airflow.*` names."""

from orchestrator.compat.hook import install, preload

__all__ = ["install", "preload"]
