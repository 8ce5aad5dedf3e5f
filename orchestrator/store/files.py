"""What the parser has learned of each file, and the DAGs and versions that follow from it."""

import hashlib
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.code import CodeRef
from orchestrator.model.parsed import FileError, Parsed, ParsedDag, Reads
from orchestrator.model.spec import DagSpec
from orchestrator.model.teams import NO_TEAM
from orchestrator.store import assets, change_log, grants, inbox, links, sealing, vendors
from orchestrator.store.batches import chunks
from orchestrator.store.schema import dag, dag_file, dag_grant, dag_run, dag_version, deleted_paused_dag, source

Parser = Literal["scheduler", "command"]


class KnownFile(NamedTuple):
    path: str
    source_hash: str
    reads: Reads
    error: FileError | None
    dag_ids: tuple[str, ...]
    parsed_at: datetime
    folder: str | None
    parsed_by: Parser | None

    def is_confirmed_for(self, folder: str) -> bool:
        """An import can depend on more than any watch sees, so a scheduler takes no command's word for it."""
        return self.parsed_by == "scheduler" and self.folder == folder


_OF_TEAM = dag_file.c.team == sa.bindparam("team")
_FILES = sa.select(*(dag_file.c[name] for name in KnownFile._fields)).where(_OF_TEAM)
_FILE = _FILES.where(dag_file.c.path == sa.bindparam("path"))
_DAG = sa.select(dag).where(dag.c.dag_id == sa.bindparam("dag_id"))
_VERSION = sa.select(dag_version.c.id).where(
    dag_version.c.dag_id == sa.bindparam("dag_id"), dag_version.c.hash == sa.bindparam("hash")
)
FILE_OF_DAG = (dag_file.c.team == dag.c.team) & (dag_file.c.path == dag.c.file)
_SOURCE = sa.select(source.c.hash).where(source.c.hash == sa.bindparam("hash"))
_HASH = _FILE.with_only_columns(dag_file.c.source_hash)


def known(tx: Connection, paths: Collection[str] | None = None, team: str = NO_TEAM) -> dict[str, KnownFile]:
    query = _FILES if paths is None else _FILES.where(dag_file.c.path.in_(paths))
    return {row.path: KnownFile(*row) for row in tx.execute(query, {"team": team})}


def parsed_hash(tx: Connection, code: CodeRef) -> str | None:
    return tx.execute(_HASH, {"team": code.team, "path": code.path}).scalar()


def teams(tx: Connection) -> set[str]:
    return set(tx.scalars(sa.select(dag_file.c.team).distinct()))


def lock(tx: Connection) -> None:
    """Whoever adds or deletes versions takes turns with the parser."""
    vendors.of(tx).take_turn(tx, "files")


def save(
    tx: Connection,
    code: CodeRef,
    parsed: Parsed,
    now: datetime,
    *,
    pause_new: bool,
    folder: str | None = None,
    parsed_by: Parser | None = None,
) -> None:
    """A file that fails keeps the DAGs that it had. A DAG id stays with the file, and the team, that had it first."""
    before = tx.execute(_FILE, {"path": code.path, "team": code.team}).first()
    error, dag_ids = parsed.error, tuple(each.spec.dag_id for each in parsed.dags)
    if error:
        dag_ids = tuple(dict.fromkeys((*dag_ids, *(before.dag_ids if before else ()))))
    same_source = before is not None and before.source_hash == parsed.source_hash
    saved = []
    for each in parsed.dags:
        stored = tx.execute(_DAG, {"dag_id": each.spec.dag_id}).first()
        if stored and (clash := _clash(code, stored)):
            error = error or FileError(message=clash)
            continue
        columns = _columns(code, each, save_version(tx, each.spec, parsed.source_hash, parsed.source, now))
        start = each.dates.start
        has_moved = same_source and stored is not None and (stored.start_moves or stored.dates.start != start)
        # Nobody types microseconds: they come from a clock.
        columns["start_moves"] = has_moved or bool(start and start.microsecond)
        _save_dag(tx, each.spec, stored, columns, parsed_by, pause_new)
        saved.append(each.spec.dag_id)
    if before:
        others = (*_active_in(code), dag.c.dag_id.not_in(saved))
        if parsed.error:
            _change_dags(tx, (*others, ~dag.c.is_broken), is_broken=True)
        else:
            _deactivate(tx, others)
    row = {
        "source_hash": parsed.source_hash,
        "reads": parsed.reads,
        "error": error,
        "warnings": parsed.warnings,
        "dag_ids": dag_ids,
        "parsed_at": now,
        "folder": folder,
        "parsed_by": parsed_by,
    }
    if before:
        tx.execute(sa.update(dag_file).where(_is_file(code)), row)
    else:
        tx.execute(sa.insert(dag_file), row | {"team": code.team, "path": code.path})


def _is_file(code: CodeRef) -> sa.ColumnElement[bool]:
    return (dag_file.c.team == code.team) & (dag_file.c.path == code.path)


def remove(tx: Connection, code: CodeRef) -> None:
    tx.execute(sa.delete(dag_file).where(_is_file(code)))
    _deactivate(tx, _active_in(code))


def remove_teams(tx: Connection, names: Collection[str]) -> None:
    """The DAGs keep their team and their history, and come back if it does."""
    tx.execute(sa.delete(dag_file).where(dag_file.c.team.in_(names)))
    _change_dags(tx, (dag.c.team.in_(names),), is_active=False, is_broken=False, code_revision="")


def of_working_dags(tx: Connection, team: str) -> set[str]:
    return set(tx.scalars(sa.select(dag.c.file).where(dag.c.team == team, dag.c.is_active, ~dag.c.is_broken)))


def release_dag_ids(tx: Connection, team: str, defined: Mapping[str, Collection[str]]) -> None:
    """Deactivate the DAGs that these files no longer define, so that files may trade DAGs in any order."""
    active = tx.execute(sa.select(dag.c.dag_id, dag.c.file).where(dag.c.team == team, dag.c.is_active))
    for chunk in chunks(dag_id for dag_id, file in active if file in defined and dag_id not in defined[file]):
        _deactivate(tx, (dag.c.dag_id.in_(chunk),))


def set_revision(tx: Connection, code: CodeRef) -> None:
    """The DAGs of a file that still fails to import move to the new revision too."""
    left_behind = dag.c.team == code.team, dag.c.is_active, dag.c.code_revision != code.revision
    _change_dags(tx, left_behind, code_revision=code.revision)


def hand_over(tx: Connection, dag_id: str, team: str) -> None:
    """The new team gets the DAG's history, but neither the old team's revisions nor the rights that it had granted."""
    _change_dags(tx, (dag.c.dag_id == dag_id,), team=team, code_revision="")
    from_git = sa.update(dag_run).where(dag_run.c.dag_id == dag_id, dag_run.c.code_revision.is_not(None))
    tx.execute(from_git.values(code_revision=None, code_file=None))
    tx.execute(sa.delete(dag_grant).where(dag_grant.c.dag_id == dag_id))


def naming(tx: Connection, team: str, dag_ids: Collection[str]) -> list[str]:
    """Return the names of what to parse again, now that the team may have these DAG ids."""
    paths = (path for path, file in known(tx, team=team).items() if not set(dag_ids).isdisjoint(file.dag_ids))
    return [CodeRef(team, path=path).name for path in (*paths, "")]


def mark_unreachable(tx: Connection, team: str, message: str) -> None:
    """The whole folder is away. Every DAG stays, and waits as it would for a broken file."""
    tx.execute(sa.update(dag_file).where(dag_file.c.team == team).values(error=FileError(message=message)))
    _change_dags(tx, (dag.c.team == team, dag.c.is_active, ~dag.c.is_broken), is_broken=True)


def describe_source(content: bytes) -> tuple[str, str]:
    """The hash and the text of a file that no child has described."""
    return hashlib.sha256(content).hexdigest(), content.decode("utf-8-sig", errors="replace")


def save_version(tx: Connection, spec: DagSpec, source_hash: str, text: str, now: datetime) -> int:
    encoded = msgspec.json.encode(spec).decode()
    version_hash = hashlib.sha256((source_hash + sealing.replace_tokens(lambda _: "", encoded)).encode()).hexdigest()
    if (version_id := tx.scalar(_VERSION, {"dag_id": spec.dag_id, "hash": version_hash})) is not None:
        return int(version_id)
    if tx.scalar(_SOURCE, {"hash": source_hash}) is None:
        tx.execute(sa.insert(source), {"hash": source_hash, "text": text})
    row = {"dag_id": spec.dag_id, "hash": version_hash, "source_hash": source_hash, "spec": encoded}
    return int(tx.execute(sa.insert(dag_version), row | {"created_at": now}).inserted_primary_key[0])  # type: ignore[index]


def add_unlisted(
    tx: Connection, path: str, parsed: ParsedDag, version_id: int, *, pause_new: bool, team: str = NO_TEAM
) -> None:
    """A DAG that `dag.test()` runs before any parser has seen it, perhaps from outside the dags folder."""
    columns = _columns(CodeRef(team, path=path), parsed, version_id) | {"is_active": False}
    _insert_dag(tx, parsed.spec, columns, "command", pause_new)


def put_dag(tx: Connection, path: str, parsed: ParsedDag, version_id: int, *, pause_new: bool) -> None:
    """Store a DAG of an author's test as it is now, whichever file had its id before."""
    before = tx.execute(_DAG, {"dag_id": parsed.spec.dag_id}).first()
    _save_dag(tx, parsed.spec, before, _columns(CodeRef(path=path), parsed, version_id), "command", pause_new)


def _clash(code: CodeRef, stored: Any) -> str | None:
    """Say why a file may not have this stored DAG. One team is not told where, or whose, another's files are."""
    taken = f"The DAG id {stored.dag_id!r}"
    if stored.team != code.team and stored.is_active:
        return f"{taken} is in use {'outside this team' if code.team else 'in a team'}. Choose another."
    if stored.team != code.team:
        # Otherwise a team would get another's logs and XComs by naming its DAG while that is away.
        target = f"--to {code.team}" if code.team else "--to-no-team"
        return (
            f"{taken} has a history {'outside this team' if code.team else 'in a team'}. Choose another, "
            f"or have an admin run `orch teams move {stored.dag_id} {target}`."
        )
    if stored.is_active and stored.file != code.path:
        return f"{taken} is defined in both {stored.file} and {code.path}. The one in {stored.file} is used."
    return None


def _active_in(code: CodeRef) -> tuple[sa.ColumnElement[bool], ...]:
    return dag.c.team == code.team, dag.c.file == code.path, dag.c.is_active


def _save_dag(
    tx: Connection, spec: DagSpec, before: Any, columns: dict[str, object], by: Parser | None, pause_new: bool
) -> None:
    if before and before.pause_is_provisional and by == "scheduler":
        undecided = sa.update(dag).where(dag.c.dag_id == spec.dag_id, dag.c.pause_is_provisional)
        tx.execute(undecided.values(is_paused=_starts_paused(spec, pause_new), pause_is_provisional=False))
        inbox.post(tx, "dag", [spec.dag_id])
    if before is None:
        _insert_dag(tx, spec, columns, by, pause_new)
    elif any(getattr(before, name) != value for name, value in columns.items()):
        tx.execute(sa.update(dag).where(dag.c.dag_id == spec.dag_id), columns)
    else:
        return
    if before is None or before.version_id != columns["version_id"] or not before.is_active:
        assets.index(tx, spec)
        links.index(tx, spec)
        has_grants = grants.replace(tx, spec.dag_id, spec.grants)
        if before and (has_grants or not before.is_active or before.team != columns["team"]):
            change_log.note_everything(tx)
    inbox.post(tx, "dag", [spec.dag_id])


def _columns(code: CodeRef, parsed: ParsedDag, version_id: int) -> dict[str, object]:
    spec = parsed.spec
    on_time = spec.timetable.summary
    on_assets = f"{spec.assets}" if on_time == "None" else f"{spec.assets}, or {on_time}"
    return {
        "team": code.team,
        "code_revision": code.revision,
        "file": code.path,
        "version_id": version_id,
        "dates": parsed.dates,
        "is_active": True,
        "is_broken": False,
        "dialect": spec.dialect,
        "schedule": on_assets if spec.assets else on_time,
        "description": spec.description,
        "owners": tuple(sorted({task.owner for task in spec.tasks})),
        "tags": spec.tags,
    }


def _insert_dag(tx: Connection, spec: DagSpec, columns: dict[str, object], by: Parser | None, pause_new: bool) -> None:
    if tx.execute(sa.delete(deleted_paused_dag).where(deleted_paused_dag.c.dag_id == spec.dag_id)).rowcount:
        pause = {"is_paused": True}
    else:
        pause = {"is_paused": _starts_paused(spec, pause_new), "pause_is_provisional": by == "command"}
    tx.execute(sa.insert(dag), columns | pause | {"dag_id": spec.dag_id})


def _starts_paused(spec: DagSpec, pause_new: bool) -> bool:
    return pause_new if spec.is_paused_upon_creation is None else spec.is_paused_upon_creation


def _deactivate(tx: Connection, conditions: tuple[sa.ColumnElement[bool], ...]) -> None:
    _change_dags(tx, conditions, is_active=False, is_broken=False)


def _change_dags(tx: Connection, conditions: tuple[sa.ColumnElement[bool], ...], **columns: bool | str) -> None:
    if dag_ids := list(tx.scalars(sa.select(dag.c.dag_id).where(*conditions))):
        tx.execute(sa.update(dag).where(*conditions).values(**columns))
        inbox.post(tx, "dag", dag_ids)
        if columns.keys() & {"team", "is_active"}:
            change_log.note_everything(tx)
