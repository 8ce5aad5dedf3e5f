"""The only place that knows the `airflow.*` names."""

from orchestrator.compat.hook import install

__all__ = ["install"]
