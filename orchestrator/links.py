"""Addresses in the web UI, for mails and for authors' callbacks."""

from urllib.parse import quote

from orchestrator.config import Settings
from orchestrator.model.records import TryKey


def log_url(settings: Settings, key: TryKey) -> str:
    dag, run, task = (quote(part, safe="") for part in (key.dag_id, key.run_id, key.task_id))
    index = f"?map_index={key.map_index}" if key.map_index >= 0 else ""
    return f"{settings.webserver.base_url.rstrip('/')}/dags/{dag}/runs/{run}/tasks/{task}{index}"
