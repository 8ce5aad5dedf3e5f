"""Airflow 2's stable REST API, with /health and /metrics."""

from flask import Flask

from orchestrator.web.api import (
    connections,
    dags,
    datasets,
    files,
    instances,
    interventions,
    metrics,
    openapi,
    outputs,
    pools,
    routing,
    runs,
    status,
    tasks,
    users,
    variables,
)

_PARTS = (dags, tasks, files, runs, instances, interventions, outputs, variables, connections, pools, datasets, users)
OPERATIONS = [operation for part in (*_PARTS, status) for operation in part.api.operations]


def register(app: Flask) -> None:
    routing.register(app, OPERATIONS)
    openapi.register(app, OPERATIONS)
    status.register(app)
    metrics.register(app)
