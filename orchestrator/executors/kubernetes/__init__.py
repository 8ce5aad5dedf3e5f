"""A pod for each try."""

from orchestrator.executors.kubernetes.executor import KubernetesExecutor

__all__ = ["KubernetesExecutor"]
