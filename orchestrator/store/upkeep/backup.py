"""A backup is a small home: a SQLite file and its keys, whichever kind of database it was taken from."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator import config
from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.files.home import create_home
from orchestrator.files.private import KEY_FILE
from orchestrator.model.options import DatabaseOptions
from orchestrator.store import cipher, schema, setup, vendors
from orchestrator.store.database import Database
from orchestrator.store.upkeep import bulk

FILE = "orchestrator.db"


def write(db: Database, target: Path) -> None:
    """Copy the database as it was at one instant. `target` appears whole or not at all."""
    if os.path.lexists(target):
        raise UserError(f"{target} exists already. Name a new folder for the backup.")
    db.cipher.check()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f"{target.name}.partial-", dir=target.parent) as scratch:
            draft = Path(scratch, "backup")
            draft.mkdir(0o700)
            (draft / FILE).touch(0o600)
            _snapshot(db, draft)
            cipher.sync(draft / FILE)
            cipher.write_keys(draft, cipher.read_keys(db.settings))  # They come last, in case one was added.
            cipher.sync(draft.rename(target).parent)
    except OSError as error:
        raise UserError(f"The backup cannot be written to {target}: {error.strerror}.") from None


def restore(settings: Settings, folder: Path) -> None:
    """The database must hold nothing yet. It is filled in one transaction."""
    create_home(settings)
    with contextlib.closing(_open(folder)) as source, contextlib.closing(Database(settings)) as db:
        if setup.stored_revision(db):
            raise _in_use(db)
        with source.read() as reading:
            _adopt_keys(settings, cipher.current_key(reading, source.settings), cipher.read_keys(source.settings))
            if not setup.create(db, lambda tx, _: _copy_rows(reading, tx)):
                raise _in_use(db)


def _snapshot(db: Database, draft: Path) -> None:
    with contextlib.closing(Database(config.load(draft, {}))) as copy, db.read() as reading:
        if db.is_sqlite:
            reading.exec_driver_sql("vacuum into ?", (str(draft / FILE),))
            with copy.read() as tx:
                tx.exec_driver_sql("pragma journal_mode = wal")
        else:
            copy.settings.run_folder.mkdir()
            reading.execution_options(isolation_level="REPEATABLE READ")
            setup.create(copy, lambda tx, _: _copy_rows(reading, tx))
            shutil.rmtree(copy.settings.run_folder)


def _open(folder: Path) -> Database:
    for name in (FILE, KEY_FILE):
        if not (folder / name).is_file():
            raise UserError(f"{folder} is not a backup: it has no {name}.")
    settings = config.load(folder, {})
    source = Database(replace(settings, database=DatabaseOptions()))
    try:
        revision = setup.stored_revision(source)
    except sa.exc.DatabaseError as error:
        raise UserError(f"{folder / FILE} cannot be read: {error.orig}.") from None
    if revision != setup.REVISION:
        raise UserError(
            f"This backup has schema {revision} and orch has {setup.REVISION}. "
            "Restore it with the version of orch that wrote it, and then upgrade."
        )
    return source


def _adopt_keys(settings: Settings, current: str, theirs: list[str]) -> None:
    if not settings.core.fernet_key:
        ours = cipher.read_keys(settings) if (settings.home / KEY_FILE).exists() else []
        cipher.write_keys(settings.home, [current, *theirs, *ours])
    elif current not in cipher.read_keys(settings):
        raise UserError(f"[core] fernet_key does not open this backup. Add the keys in its {KEY_FILE} to it.")


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in schema.metadata.sorted_tables:
        given = (column for column in table.c if column.computed is None)
        with source.execute(sa.select(*given).execution_options(yield_per=100)) as rows:
            bulk.insert(target, table, (row._asdict() for row in rows))
        if table.autoincrement_column is not None:
            vendors.of(target).count_on_from(target, table.autoincrement_column)


def _in_use(db: Database) -> UserError:
    return UserError(
        f"The database at {db.address} is set up already. Restore into a new one, "
        "or empty this one with `orch db reset --skip-init`."
    )
