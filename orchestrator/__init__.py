"""orch, a workflow orchestrator."""

__version__ = "0.1.0"
