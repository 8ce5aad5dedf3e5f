"""Which files of a dags folder may define DAGs."""

import contextlib
import errno
import functools
import hashlib
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from orchestrator.config import Settings
from orchestrator.files.confined import check_inside, read_inside
from orchestrator.files.freshness import stamp

IGNORE_FILE = ".airflowignore"
DAG_MODULE_PREFIX = "orch_dag_"
_SUFFIXES = (".py", ".zip")

Rule = Callable[[str], bool]
"""A rule takes a path relative to the dags folder. A folder's path ends in a slash."""


def find_dag_files(folder: Path, settings: Settings) -> list[Path]:
    return [folder / name for name in find_dag_names(folder, settings)]


def find_dag_names(
    folder: Path, settings: Settings, unreadable: dict[str, OSError] | None = None, root: Path | None = None
) -> list[str]:
    """Return paths relative to the folder, as text, since the scheduler looks through thousands again and again.

    `unreadable` gets each folder whose files cannot be known, by a name that ends in a slash, or "" for the top one.
    With a `root`, the files are a team's, and nothing outside that folder is read.
    """
    if os.path.isfile(folder):
        return ["."]
    syntax, failures = settings.core.dag_ignore_file_syntax, {} if unreadable is None else unreadable
    found = _walk(str(folder), "", [], {os.path.realpath(folder)}, syntax, failures, root)
    safe_mode = settings.core.dag_discovery_safe_mode
    return sorted(name for name, path in found if not safe_mode or _mentions_dags(path, stamp(path), root))


def dag_module_name(relative: str) -> str:
    """The name is the same on every machine and for every try, since stored values name classes by their module."""
    stem = re.sub(r"\W", "_", os.path.basename(relative).removesuffix(".py"))
    return f"{DAG_MODULE_PREFIX}{hashlib.sha256(os.fsencode(relative)).hexdigest()[:12]}_{stem}"


def source_of(file: Path, root: Path | None = None) -> bytes:
    """A file that cannot be read, as for a DAG that was typed at a prompt, counts as empty."""
    try:
        return read_inside(file, root)
    except OSError:
        return b""


def _walk(
    folder: str,
    relative: str,
    rules: list[Rule],
    above: set[str],
    syntax: str,
    unreadable: dict[str, OSError],
    root: Path | None,
) -> Iterator[tuple[str, str]]:
    """Yield the relative name and the whole path of each file."""
    try:
        if root:
            check_inside(folder, root)
        entries = list(os.scandir(folder))
        if any(entry.name == IGNORE_FILE for entry in entries):
            rules = [*rules, _read_rule(Path(folder, IGNORE_FILE), relative, syntax, root)]
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        unreadable[relative] = error
        return
    for entry in entries:
        # Hidden entries are editors' drafts, .git, and the `..data` twins of a Kubernetes volume.
        if entry.name.startswith(".") or entry.name in ("__pycache__", "lost+found"):
            continue
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                continue  # It is a link to nothing.
            is_file = entry.name.endswith(_SUFFIXES)  # Reading it will tell what is wrong.
            is_folder = not is_file
        name = relative + entry.name + "/" * is_folder
        if any(ignores(name) for ignores in rules):
            continue
        if not is_folder:
            if is_file and entry.name.endswith(_SUFFIXES):
                yield name, entry.path
        elif (real := os.path.realpath(entry.path)) not in above:
            yield from _walk(entry.path, name, rules, above | {real}, syntax, unreadable, root)


def _read_rule(file: Path, below: str, syntax: str, root: Path | None) -> Rule:
    """Airflow 2 reads the lines as regular expressions and Airflow 3 as globs. `auto` ignores what either would."""
    try:
        text = read_inside(file, root).decode("utf-8-sig", errors="replace")
    except (FileNotFoundError, IsADirectoryError):
        text = ""
    lines = list(filter(None, (re.sub(r"\s*#.*", "", line).strip() for line in text.splitlines())))
    matches_glob = _glob_matcher(lines if syntax != "regexp" else [])
    expressions = [found for line in lines if syntax != "glob" and (found := _as_expression(line))]
    return lambda name: matches_glob(name.removeprefix(below)) or any(e.search(name) for e in expressions)


def _glob_matcher(lines: list[str]) -> Rule:
    from pathspec import GitIgnoreSpec  # Each try lists the plugins folder, and few folders have an ignore file.

    patterns: list[Any] = []
    for line in lines:
        with contextlib.suppress(ValueError, re.error):
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns).match_file


def _as_expression(line: str) -> re.Pattern[str] | None:
    try:
        return re.compile(line)
    except re.error:
        return None


@functools.lru_cache(maxsize=65536)
def _mentions_dags(path: str, _stamp: str, root: Path | None) -> bool:
    """This is Airflow's safe mode, which keeps helper modules and stray scripts from being run."""
    try:
        if path.endswith(".zip"):
            if root:
                return True  # It may unpack to any size, so only the team's own process opens it.
            with zipfile.ZipFile(path) as archive:
                modules = (name for name in archive.namelist() if name.endswith(".py") and "/" not in name)
                return any(looks_like_dag(archive.read(name)) for name in modules)
        return looks_like_dag(read_inside(path, root))
    except zipfile.BadZipFile as error:
        return isinstance(error.__context__, OSError)  # zipfile takes a failed read for a bad archive.
    except OSError:
        return True  # The import says what is wrong with it.


def looks_like_dag(source: bytes) -> bool:
    source = source.lower().replace(b"\0", b"")
    return (b"airflow" in source or b"orchestrator" in source) and (b"dag" in source or b"asset" in source)
