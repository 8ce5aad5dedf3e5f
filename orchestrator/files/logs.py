"""Where a try's log file lies, and how it is written. Logs are read through `store.logs`, which knows of others."""

import contextlib
import hashlib
import os
import time
from pathlib import Path
from urllib.parse import quote

from orchestrator.config import Settings
from orchestrator.model.records import TryKey, instance_name

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%z"
_ESCAPES = str.maketrans({"/": "%2F", "%": "%25", "\0": "%00"})


def path_of(settings: Settings, key: TryKey) -> Path:
    return settings.logs_folder / relative_path(key)


def relative_path(key: TryKey) -> str:
    task = instance_name(key.task_id, key.map_index)
    return f"{_name(key.dag_id)}/{_name(key.run_id)}/{_name(task)}.{key.try_number}.log"


def folder_of(settings: Settings, *ids: str) -> Path:
    """`ids` name a DAG, or a DAG and a run."""
    return settings.logs_folder.joinpath(*map(_name, ids))


def size_of(path: str | Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def note_line(text: str) -> bytes:
    """Format a line that orch itself adds to a try's log."""
    return f"[{time.strftime(TIME_FORMAT)}] orch - {text}\n".encode()


def append_note(path: str, text: str) -> None:
    with contextlib.suppress(OSError), open(open_for_append(path), "wb") as log:
        log.write(note_line(text))


def open_for_append(path: str) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


def log_url(settings: Settings, key: TryKey) -> str:
    return settings.webserver.base_url.rstrip("/") + page_of(*key[:4])


def page_of(dag_id: str, run_id: str | None = None, task_id: str | None = None, map_index: int = -1) -> str:
    """Return the path of a DAG's, a run's or a task's page on the web server."""
    parts = (("dags", dag_id), ("runs", run_id), ("tasks", task_id))
    path = "".join(f"/{noun}/{quote(name, safe='')}" for noun, name in parts if name is not None)
    return path + (f"?map_index={map_index}" if map_index >= 0 else "")


def _name(identifier: str) -> str:
    """Turn an id into one path component: never `..`, never too long, and the same only for the same id."""
    name = identifier.translate(_ESCAPES)
    if len(name.encode()) > 200 or not name.strip("."):
        return f"{name[:40]}%{hashlib.sha256(identifier.encode()).hexdigest()[:32]}"
    return name
