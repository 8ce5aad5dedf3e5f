"""Runs a DAG file and collects its DAGs. Whatever the file does wrong becomes a `FileError`."""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import io
import os
import sys
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from orchestrator import compat
from orchestrator.config import settings
from orchestrator.discovery import dag_module_name, looks_like_dag
from orchestrator.errors import UserError
from orchestrator.model.orders import FileError, Parsed
from orchestrator.runtime import tracebacks
from orchestrator.runtime.imports import add_authors_folders
from orchestrator.sdk import plugins, providers, scope
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import AirflowClusterPolicySkipDag
from orchestrator.sdk.link import masker
from orchestrator.sdk.to_spec import parse_dag, warnings_about

_compiled: dict[str, tuple[bytes, CodeType]] = {}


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
    """The source of the file, or of each module of an archive that was run, by file name."""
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
        """The file as plain data. A DAG that cannot be described is an error of the file too."""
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
    providers.plugin_entry_points()


def precompile(path: Path) -> None:
    """Spare the forks of this process from compiling the file, for as long as it stays as it is."""
    path = path.absolute()
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # `load` reports what is wrong.
        for name, source in _modules_in(path, path.read_bytes()).items():
            _compiled[name] = source, _compile(name, source)


def load(path: Path) -> LoadedFile:
    loaded = LoadedFile(path.absolute())
    found: list[DAG] = []
    with _noting_warnings(loaded.emitted):
        with loaded.catching():
            content = loaded.path.read_bytes()
            loaded.source_hash = hashlib.sha256(content).hexdigest()
            loaded.modules = _modules_in(loaded.path, content)
            plugins.load_plugins()
            if loaded.path.suffix == ".zip":
                sys.path.insert(0, str(loaded.path))
                importlib.invalidate_caches()
        for name, source in loaded.modules.items():
            with loaded.catching():
                found += _run_module(name, source)
        for dag in found:
            with loaded.catching(dag), contextlib.suppress(AirflowClusterPolicySkipDag):
                _admit(dag, loaded)
    return loaded


def module_name(file: str) -> str:
    return dag_module_name(file.removeprefix(f"{settings().dags_folder}{os.sep}"))


def _modules_in(path: Path, content: bytes) -> dict[str, bytes]:
    if path.suffix != ".zip":
        return {str(path): content}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".py") and "/" not in name)
        modules = {str(path / name): archive.read(name) for name in names}
    safe_mode = settings().core.dag_discovery_safe_mode
    return {name: source for name, source in modules.items() if not safe_mode or looks_like_dag(source)}


def _compile(name: str, source: bytes) -> CodeType:
    known, code = _compiled.get(name, (None, None))
    return code if code and known == source else compile(source, name, "exec", dont_inherit=True)


def _run_module(file: str, source: bytes) -> list[DAG]:
    code = _compile(file, source)
    module = ModuleType(module_name(file))
    module.__file__ = file
    module.__spec__ = importlib.util.spec_from_file_location(module.__name__, file)
    module.__loader__ = module.__spec__.loader if module.__spec__ else None
    sys.modules[module.__name__] = module
    with scope.fresh() as registered:
        exec(code, vars(module))
    # By `type`, as `isinstance` would wake every lazy proxy among the globals.
    named = [value for value in vars(module).values() if issubclass(type(value), DAG)]
    dags = [dag for dag in dict.fromkeys([*registered, *named]) if not dag.is_subdag]
    for dag in dags:
        dag.fileloc = file
    return dags


def _admit(dag: DAG, loaded: LoadedFile) -> None:
    plugins.apply_policies(dag)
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
