"""DAG files: their errors, their warnings and the source of each version. All of it comes from the database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.files.code import location_of
from orchestrator.model.code import CodeRef
from orchestrator.model.parsed import FileError
from orchestrator.model.records import RunRecord
from orchestrator.queries import teams
from orchestrator.queries.paging import equal
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.files import FILE_OF_DAG
from orchestrator.store.schema import dag, dag_file, dag_version, is_latest_try, source, task_instance, task_try

_BROKEN = sa.select(
    dag_file.c.path, dag_file.c.error, dag_file.c.dag_ids, dag_file.c.parsed_at, *dag_file.c["team", "folder"]
)
_BROKEN = _BROKEN.where(dag_file.c.error.is_not(None))
_COUNT_BROKEN = _BROKEN.with_only_columns(sa.func.count())


class ImportFault(NamedTuple):
    code: CodeRef
    location: str
    error: FileError
    found_at: datetime


def every(who: Principal) -> list[CodeRef]:
    return [CodeRef(team, path=path) for team, path in who.rows(sa.select(dag_file.c.team, dag_file.c.path))]


def broken(who: Principal, most: int | None = None) -> Sequence[Row]:
    return who.rows(_BROKEN.order_by(dag_file.c.team, dag_file.c.path).limit(most))


def import_faults(who: Principal) -> Iterator[ImportFault]:
    """A revision that is refused counts as one, with no path, since none of its files is stored."""
    for file in broken(who):
        code = CodeRef(file.team, path=file.path)
        location = f"{file.folder}/{file.path}" if file.team else location_of(who.settings, code)
        yield ImportFault(code, location, file.error, file.parsed_at)
    for remote in teams.in_trouble(who):
        if remote.refusal:
            error = FileError(message=remote.troubles[-1])
            yield ImportFault(CodeRef(remote.team), remote.address, error, remote.checked_at)


def count_broken(who: Principal) -> int:
    return int(who.rows(_COUNT_BROKEN)[0][0])


def warnings(who: Principal, dag_id: str | None) -> Sequence[Row]:
    select = sa.select(dag.c.dag_id, dag_file.c.warnings, dag_file.c.parsed_at)
    select = select.join(dag_file, FILE_OF_DAG).where(dag.c.is_active, dag_file.c.warnings != ())
    return who.rows(select.where(*equal(dag.c.dag_id, dag_id)).order_by(dag.c.dag_id))


def versions(who: Principal, dag_id: str) -> Sequence[Row]:
    """The oldest comes first."""
    select = sa.select(dag_version.c.id, dag_version.c.source_hash, dag_version.c.created_at)
    return who.rows(select.where(dag_version.c.dag_id == dag_id).order_by(dag_version.c.id))


def version_with(who: Principal, run: RunRecord, source_hash: str | None) -> int | None:
    """Return a version of the run's DAG that has this source: the run's own if it does, or else the newest."""
    version = dag_version.c
    found = who.column(sa.select(version.id).where(version.dag_id == run.dag_id, version.source_hash == source_hash))
    return run.version_id if run.version_id in found else max(found, default=None)


def tasks_by_source(who: Principal, run_pk: int) -> dict[str, list[str]]:
    """Return the tasks of a run by the hash of the source that their latest tries ran, unless cleared since."""
    ti, ran = task_instance.c, task_try.c.source_hash
    select = sa.select(ran, ti.task_id).join_from(task_instance, task_try, is_latest_try).distinct()
    select = select.where(ti.run_pk == run_pk, ti.try_number > ti.tries_before_clear, ran.is_not(None))
    found = defaultdict(list)
    for source_hash, task_id in who.rows(select.order_by(ti.task_id)):
        found[source_hash].append(task_id)
    return found


def source_text(who: Principal, source_hash: str) -> str:
    (text,) = who.column(sa.select(source.c.text).where(source.c.hash == source_hash))
    return str(text)


def latest_source(who: Principal, code: CodeRef) -> str | None:
    select = sa.select(source.c.text).select_from(dag.join(dag_version).join(source))
    select = select.where(dag.c.team == code.team, dag.c.file == code.path)
    return next(iter(who.column(select.order_by(dag.c.is_active.desc(), dag_version.c.id.desc()).limit(1))), None)
