"""Where a try's log lies, and how it is read: by try and offset, never whole."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from orchestrator.config import Settings
from orchestrator.model.records import TryKey

CHUNK = 1 << 20


def path_of(settings: Settings, key: TryKey) -> Path:
    task = key.task_id if key.map_index < 0 else f"{key.task_id}[{key.map_index}]"
    return settings.logs_folder.joinpath(_name(key.dag_id), _name(key.run_id), f"{_name(task)}.{key.try_number}.log")


def size(settings: Settings, key: TryKey) -> int:
    try:
        return path_of(settings, key).stat().st_size
    except FileNotFoundError:
        return 0


def read(settings: Settings, key: TryKey, offset: int, most: int = CHUNK) -> bytes:
    """Empty at the end, and for a try that has written nothing."""
    try:
        with path_of(settings, key).open("rb") as file:
            return os.pread(file.fileno(), most, offset)
    except FileNotFoundError:
        return b""


def tail(settings: Settings, key: TryKey, most: int) -> str:
    return read(settings, key, max(0, size(settings, key) - most), most).decode(errors="replace")


def _name(identifier: str) -> str:
    """An id as one path component: never `..`, never too long, and the same only for the same id."""
    name = "".join(quote(char, safe="") if char in "/%\0" else char for char in identifier)
    if len(name.encode()) > 200 or not name.strip("."):
        return f"{name[:40]}%{hashlib.sha256(identifier.encode()).hexdigest()[:32]}"
    return name
