"""Airflow 1.10's descriptions of the parts of a pod. Each gives the Kubernetes client's own object."""

from collections.abc import Mapping
from typing import Any

from kubernetes.client import ApiClient, models


def Volume(name: str, configs: Mapping[str, Any]) -> Any:
    """`configs` is written as in a manifest."""
    return ApiClient()._ApiClient__deserialize_model({**configs, "name": name}, models.V1Volume)


def VolumeMount(name: str, mount_path: str, sub_path: str | None = None, read_only: bool = False) -> Any:
    return models.V1VolumeMount(name=name, mount_path=mount_path, sub_path=sub_path, read_only=read_only)


def Port(name: str | None = None, container_port: int | None = None) -> Any:
    return models.V1ContainerPort(name=name, container_port=container_port)


def Resources(
    request_memory: Any = None,
    request_cpu: Any = None,
    request_ephemeral_storage: Any = None,
    limit_memory: Any = None,
    limit_cpu: Any = None,
    limit_gpu: Any = None,
    limit_ephemeral_storage: Any = None,
) -> Any:
    def amounts(*given: Any) -> dict[str, str]:
        kinds = ("memory", "cpu", "ephemeral-storage", "nvidia.com/gpu")
        return {kind: str(amount) for kind, amount in zip(kinds, given, strict=False) if amount}

    return models.V1ResourceRequirements(
        requests=amounts(request_memory, request_cpu, request_ephemeral_storage),
        limits=amounts(limit_memory, limit_cpu, limit_ephemeral_storage, limit_gpu),
    )
