"""Type stubs for the `airflow` names, so that editors and type checkers resolve unchanged DAG files."""

from pathlib import Path

from orchestrator.compat.aliases import ALIASES, ROOT, Alias
from orchestrator.errors import UserError

_HEADER = "# Written by `orch stubs`.\n"


def write_stubs(folder: Path) -> Path:
    """Write the package `airflow` into `folder`, in place of stubs that were written there before, and return it."""
    package = Path(folder, ROOT)
    old = [path for path in package.rglob("*") if path.is_file()]
    for path in old:
        if path.suffix != ".pyi" or not path.read_bytes().startswith(_HEADER.encode()):
            raise UserError(
                f"{package} holds files that orch did not write, such as {path.name}. Choose another folder."
            )
    for path in old:
        path.unlink()
    for module, alias in ALIASES.items():
        path = Path(folder, *module.split("."), "__init__.pyi")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_stub(alias), encoding="utf-8")
    return package


def _stub(alias: Alias) -> str:
    lines = [f"from . import {child} as {child}" for child in sorted(alias.children)]
    for name, source, ours in alias.entries:
        lines.append(f"from {source} import *" if name == "*" else f"from {source} import {ours} as {name}")
    # A stub passes on a name that it has renamed only if `__all__` lists it.
    exported = {*alias.names(), *alias.children, *(name for name, _, _ in alias.entries if name != "*")}
    return _HEADER + "\n".join([*lines, f"__all__ = {sorted(exported)}", ""])
