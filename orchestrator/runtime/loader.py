"""Runs a DAG file and collects its DAGs. Whatever the file does wrong becomes a `FileError`."""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import io
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from orchestrator import compat
from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.files.discovery import dag_module_name, looks_like_dag
from orchestrator.files.modules import add_authors_folders, dags_folder
from orchestrator.model import cron
from orchestrator.model.parsed import FileError, Parsed
from orchestrator.runtime import spawning, tracebacks
from orchestrator.sdk import plugins, policies, providers, scope, xcom_backend
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import AirflowClusterPolicySkipDag
from orchestrator.sdk.masking import masker
from orchestrator.sdk.to_spec import parse_dag, warnings_about

MOST_PRECOMPILED = 256
_CRON_LIKE = re.compile(r"[\d*/,-]+( \S+){4}")


class _Source:
    """This holds a file's bytes and what follows from them alone, which a keeper works out once for its forks."""

    def __init__(self, path: Path, content: bytes, folder: Path) -> None:
        self.content = content
        self.hash = hashlib.sha256(content).hexdigest()
        self.is_archive = path.suffix == ".zip"
        self._path, self._folder = path, folder
        self._compiled: dict[str, tuple[CodeType, ModuleSpec]] = {}

    @functools.cached_property
    def modules(self) -> dict[str, bytes]:
        if not self.is_archive:
            return {str(self._path): self.content}
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            names = sorted(name for name in archive.namelist() if name.endswith(".py") and "/" not in name)
            modules = {str(self._path / name): archive.read(name) for name in names}
        safe_mode = settings().core.dag_discovery_safe_mode
        return {name: source for name, source in modules.items() if not safe_mode or looks_like_dag(source)}

    def compiled(self, file: str) -> tuple[CodeType, ModuleSpec]:
        if file not in self._compiled:
            name = dag_module_name(file.removeprefix(f"{self._folder}{os.sep}"))
            spec = importlib.util.spec_from_file_location(name, file)
            code = compile(self.modules[file], file, "exec", dont_inherit=True)
            self._compiled[file] = code, spec or ModuleSpec(name, None)
        return self._compiled[file]


_precompiled: dict[Path, _Source] = {}


class Unavailable(UserError):
    """The file, as it is now, does not give the DAG. It may again in a moment."""


@dataclass
class LoadedFile:
    """A fault in one DAG leaves the file's others in `dags`, beside the `error`."""

    path: Path
    dags: dict[str, DAG] = field(default_factory=dict)
    error: FileError | None = None
    source_hash: str = ""
    modules: dict[str, bytes] = field(default_factory=dict)
    """This maps a file name to its source: the file's own, or that of each module of an archive that was run."""
    emitted: list[str] = field(default_factory=list)

    @functools.cached_property
    def warnings(self) -> tuple[str, ...]:
        found = (warning for dag in self.dags.values() for warning in warnings_about(dag))
        return tuple(dict.fromkeys(map(masker.mask, (*plugins.plugin_problems(), *self.emitted, *found))))

    @functools.cached_property
    def source(self) -> str:
        if self.path.suffix != ".zip":
            return "".join(map(_decoded, self.modules.values()))
        return "\n".join(f"# {os.path.basename(name)}\n{_decoded(code)}" for name, code in self.modules.items())

    def dag(self, dag_id: str) -> DAG:
        if dag_id in self.dags:
            return self.dags[dag_id]
        if self.error:
            place = f", line {self.error.line}," if self.error.line else ""
            raise Unavailable(f"{self.path.name}{place} cannot be imported: {self.error.message}")
        raise Unavailable(f"{self.path.name} does not define the DAG {dag_id!r}.")

    @contextlib.contextmanager
    def catching(self, dag: DAG | None = None) -> Iterator[None]:
        """Keep the first error of the file. One without a line of its own gets that of the DAG."""
        try:
            yield
        except BaseException as error:
            file, line = dag.defined_at if dag else ("", None)
            self.error = self.error or FileError(
                message=tracebacks.summary(error),
                line=tracebacks.line_in(str(self.path), error) or (line if file in self.modules else None),
                traceback=tracebacks.authors_traceback(error),
            )

    def parsed(self) -> Parsed:
        """Return the file as plain data. A DAG that cannot be described is an error of the file too."""
        dags = []
        for dag in self.dags.values():
            with self.catching(dag):
                dags.append(parse_dag(dag))
        return Parsed(
            dags=tuple(dags), error=self.error, warnings=self.warnings, source=self.source, source_hash=self.source_hash
        )


def prepare_process() -> None:
    """Make this process one in which authors' code can run."""
    add_authors_folders()
    compat.install()
    compat.preload()
    spawning.prepare_children(prepare_process, load)
    for group in (providers.PLUGINS, providers.POLICIES):
        providers.declared_entry_points(group)


def precompile(folder: Path, path: Path) -> None:
    """Spare the forks of this process from compiling the file, for as long as it stays as it is."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # `load` reports what is wrong.
        if (source := _read(path, folder)) is _precompiled.get(path):
            return
        if len(_precompiled) >= MOST_PRECOMPILED:
            del _precompiled[next(iter(_precompiled))]
        _precompiled[path] = source
        for file in source.modules:
            _check_schedules(source.compiled(file)[0])


def load(path: Path) -> LoadedFile:
    loaded = LoadedFile(path.absolute())
    found: list[DAG] = []
    with _noting_warnings(loaded.emitted):
        with loaded.catching():
            source = _read(loaded.path)
            loaded.source_hash = source.hash
            loaded.modules = source.modules
            plugins.load_plugins()
            xcom_backend.backend()  # A fault shows before any task depends on it, and its libraries are kept warm.
            if source.is_archive:
                sys.path.insert(0, str(loaded.path))
                importlib.invalidate_caches()
        for file in loaded.modules:
            with loaded.catching():
                found += _run_module(file, *source.compiled(file))
        for dag in found:
            with loaded.catching(dag), contextlib.suppress(AirflowClusterPolicySkipDag):
                _admit(dag, loaded)
    return loaded


def _read(path: Path, folder: Path | None = None) -> _Source:
    with open(path, "rb", buffering=0) as file:
        content = file.read()
    known = _precompiled.get(path)
    return known if known and known.content == content else _Source(path, content, folder or dags_folder())


def _check_schedules(code: CodeType) -> None:
    """Checking a cron expression takes as long as the rest of a small file, and a passed check is remembered."""
    for constant in code.co_consts:
        if isinstance(constant, str) and _CRON_LIKE.fullmatch(constant):
            with contextlib.suppress(UserError):
                cron.validate(constant)


def _run_module(file: str, code: CodeType, spec: ModuleSpec) -> list[DAG]:
    module = ModuleType(spec.name)
    module.__file__, module.__spec__, module.__loader__ = file, spec, spec.loader
    sys.modules[module.__name__] = module
    with scope.fresh() as registered:
        exec(code, vars(module))
    # This asks `type`, since `isinstance` would wake every lazy proxy among the globals.
    named = [value for value in vars(module).values() if issubclass(type(value), DAG)]
    dags = [dag for dag in dict.fromkeys([*registered, *named]) if not dag.is_subdag]
    for dag in dags:
        dag.fileloc = file
    return dags


def _admit(dag: DAG, loaded: LoadedFile) -> None:
    policies.apply_policies(dag)
    dag.validate()
    if dag.dag_id in loaded.dags:
        loaded.emitted.append(f"The file defines the DAG {dag.dag_id!r} more than once. The last one counts.")
    loaded.dags[dag.dag_id] = dag


@contextlib.contextmanager
def _noting_warnings(noted: list[str]) -> Iterator[None]:
    """Unlike `catch_warnings`, this leaves in force the filters that the file sets for its tasks."""

    def note(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        noted.append(f"{os.path.basename(filename)}:{lineno}: {category.__name__}: {message}")

    show, warnings.showwarning = warnings.showwarning, note  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show


def _decoded(source: bytes) -> str:
    try:
        return importlib.util.decode_source(source)
    except (SyntaxError, UnicodeError):
        return source.decode(errors="replace")
