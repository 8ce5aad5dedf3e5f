"""Airflow 2's stable REST API, with /health and /metrics. Airflow 3's is in `v2`, and shares their machinery."""

from flask import Flask

from orchestrator.web.api import (
    audit,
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
    roles,
    routing,
    runs,
    status,
    tasks,
    teams,
    users,
    v2,
    variables,
)

_PARTS = (dags, tasks, files, runs, instances, interventions, outputs, variables, connections, pools, datasets, users)
OPERATIONS = [operation for part in (*_PARTS, audit, roles, teams, status) for operation in part.api.operations]
EDITION = routing.Edition("/api/v1", "Compatible with Airflow 2's stable REST API.", 2, OPERATIONS, status.NOT_OFFERED)


def register(app: Flask) -> None:
    for edition in (EDITION, v2.EDITION):
        routing.register(app, edition)
        openapi.register(app, edition)
    routing.register(app, v2.AUTH)
    status.register(app)
    metrics.register(app)
