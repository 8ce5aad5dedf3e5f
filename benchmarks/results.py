"""Raw results, kept as one JSON object to a line."""

import platform
import tempfile
from pathlib import Path

import msgspec
import psutil


class Result(msgspec.Struct, frozen=True):
    scenario: str
    engine: str
    size: int
    quick: bool
    at: str
    machine: str
    load: float
    """The load average beforehand, which tells whether the machine was quiet."""
    figures: tuple[float | None, ...] = ()
    """One for each row of the scenario."""
    error: str | None = None
    seconds: float = 0
    """How long the whole measurement took."""


def append(path: Path, result: Result) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(msgspec.json.encode(result) + b"\n")


def latest(path: Path, quick: bool) -> dict[tuple[str, str, int], Result]:
    """By scenario, engine and size."""
    results = msgspec.json.Decoder(Result).decode_lines(path.read_bytes() if path.exists() else b"")
    return {(each.scenario, each.engine, each.size): each for each in results if each.quick == quick}


def describe_machine() -> str:
    """With the file system of the scratch folders, since a commit to one in memory costs nothing."""
    scratch = Path(tempfile.gettempdir()).resolve()
    mounts = [each for each in psutil.disk_partitions(all=True) if scratch.is_relative_to(each.mountpoint)]
    file_system = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype
    return (
        f"{len(psutil.Process().cpu_affinity())} {platform.machine()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {file_system}, "
        f"{platform.system()} {platform.release()}, Python {platform.python_version()}"
    )
