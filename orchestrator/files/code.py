"""Where on this machine the code of a `CodeRef` lies."""

from pathlib import Path

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.model.code import CodeRef


def checkouts_folder(settings: Settings) -> Path:
    return settings.home / "checkouts"


def checkout_of(settings: Settings, code: CodeRef) -> Path:
    return checkouts_folder(settings) / code.team / code.commit / "tree"


def folder_of(settings: Settings, code: CodeRef) -> Path:
    """Return the dags folder that `code.path` is relative to."""
    if code.revision:
        return checkout_of(settings, code) / code.subdir
    if not code.team:
        return settings.dags_folder
    if not (team := settings.teams.get(code.team)) or not team.dags:
        raise UserError(f"[team.{code.team}] dags is not set in {settings.home}.")
    return settings.folder(team.dags)


def root_of(settings: Settings, code: CodeRef) -> Path | None:
    """Return the folder that a team's links must stay in. The home's dags folder is trusted, and has none."""
    if code.revision:
        return checkout_of(settings, code)
    return folder_of(settings, code) if code.team else None


def code_at(settings: Settings, path: Path) -> CodeRef | None:
    """Return whose plain dags folder holds a path, and where."""
    for team in ("", *(name for name, each in settings.teams.items() if each.dags)):
        if path.resolve().is_relative_to(folder := folder_of(settings, CodeRef(team)).resolve()):
            return CodeRef(team, path=str(path.resolve().relative_to(folder)))
    return None


def location_of(settings: Settings, code: CodeRef) -> str:
    """Return the file's path for people to read, even if its team has gone."""
    try:
        return str(file_of(settings, code)) + "/" * code.path.endswith("/")  # That marks a folder.
    except UserError:
        return code.name


def file_of(settings: Settings, code: CodeRef) -> Path:
    return folder_of(settings, code) / code.path
