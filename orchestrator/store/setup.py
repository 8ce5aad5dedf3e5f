"""Opens the home's database: creates a new one, and refuses one that this orch must not touch."""

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.files.home import create_home
from orchestrator.model.limits import Pool
from orchestrator.model.masking import describe_error
from orchestrator.model.spec import DEFAULT_POOL
from orchestrator.store import schema, vendors
from orchestrator.store.cipher import install_key
from orchestrator.store.database import Database, DatabaseUnavailable

log = logging.getLogger(__name__)

REVISION = "0005"
"""The newest migration. Revisions count up, so that a newer schema can be told from an older one."""
VERSION_TABLE = "orch_version"
FIRST_POOL = Pool(DEFAULT_POOL, 128, description="Default pool")
SETUP_PATIENCE = 30
"""A remote worker may be started together with the first scheduler, which sets the database up."""

_version = sa.Table(VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


def open_database(settings: Settings, *, may_be_older: bool = False, may_create: bool = True) -> Database:
    if settings.is_confined:
        raise UserError(
            "This process has no way to orch's database: it is a team's, another user's, or on a worker over HTTP. "
            "Use Python, such as Variable.get(), or the REST API."
        )
    create_home(settings)
    db = Database(settings)
    try:
        while not (revision := stored_revision(db)):
            if may_create:
                create(db, _insert_first_rows)
            else:
                _await_setup(db)
    except (*DatabaseUnavailable, sa.exc.DatabaseError) as error:
        raise UserError(f"The database at {db.address} cannot be opened: {describe_error(error)}") from None
    if revision > REVISION:
        raise UserError(f"This database has schema {revision}, from a newer orch; this one knows up to {REVISION}.")
    if revision < REVISION and not may_be_older:
        raise UserError(f"This database has schema {revision} and orch needs {REVISION}. Run `orch db migrate`.")
    return db


def require_server(settings: Settings, who: str) -> None:
    if settings.database_url.startswith("sqlite"):
        raise UserError(
            f"{who} needs a database that other machines can reach, and SQLite is a file. "
            "Set [database] sql_alchemy_conn to the URL of a PostgreSQL or MySQL database, "
            "or [workers] server_url to the address at which workers reach the web server."
        )


def check_remote_access(settings: Settings) -> None:
    """A remote worker needs the scheduler's database and key. It never sets a database up, as its key may differ."""
    require_server(settings, "A remote worker")
    with contextlib.closing(open_database(settings, may_create=False)) as db:
        db.cipher.check()


def stored_revision(db: Database) -> str | None:
    """Returns None for a database that holds nothing of ours yet."""
    if db.is_sqlite and not os.path.exists(str(db.engine.url.database)):
        return None
    with db.read() as tx:
        tables = set(sa.inspect(tx).get_table_names())
        if VERSION_TABLE in tables:
            return tx.scalar(sa.select(_version))
    if {"dag_run", "task_instance"} <= tables:
        raise UserError(
            f"The database at {db.address} belongs to Airflow, and orch will not change it. "
            "Point [database] sql_alchemy_conn at an empty one."
        )
    if clashes := sorted(tables & schema.metadata.tables.keys()):
        raise UserError(f"The database at {db.address} belongs to another program: it has a table {clashes[0]!r}.")
    return None


def installation_id(tx: Connection) -> str:
    """Tells what belongs to this database from what belongs to another, in a cluster that they share."""
    return str(tx.execute(sa.select(schema.key_check.c.installation)).scalar_one())


def create(db: Database, fill: Callable[[Connection, Settings], None]) -> bool:
    """Build the declared schema, which a test holds equal to the migrations, because Alembic is slow to import.

    Returns False if another process was first. MySQL commits each table and index as it is made, so a creation
    may be found half done: the table of the revision comes first, and its row last.
    """
    with _one_creator(db), db.write() as tx:
        vendors.of(tx).take_turn(tx, "setup")
        if is_begun := sa.inspect(tx).has_table(VERSION_TABLE):
            if tx.scalar(sa.select(_version)):
                return False
        else:
            _version.create(tx)
        schema.metadata.create_all(tx, checkfirst=is_begun)
        for table in schema.metadata.tables.values() if is_begun else ():
            for index in table.indexes:
                index.create(tx, checkfirst=True)
        fill(tx, db.settings)
        tx.execute(sa.insert(_version), {"version_num": REVISION})
    return True


def _await_setup(db: Database) -> None:
    log.warning("The database is empty. Waiting up to %d s for a scheduler to set it up.", SETUP_PATIENCE)
    give_up = time.monotonic() + SETUP_PATIENCE
    while stored_revision(db) is None:
        if time.monotonic() > give_up:
            raise UserError(f"The database at {db.address} is empty. Start the scheduler first.")
        time.sleep(0.2)


def _insert_first_rows(tx: Connection, settings: Settings) -> None:
    tx.execute(sa.insert(schema.leader), {"id": 1})
    tx.execute(sa.insert(schema.pool), asdict(FIRST_POOL) | {"slots": settings.core.default_pool_task_slot_count})
    install_key(tx, settings)


@contextlib.contextmanager
def _one_creator(db: Database) -> Iterator[None]:
    """SQLite does not wait for its own lock when it changes the journal mode."""
    with open(db.settings.run_folder / "setup.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if db.is_sqlite:
            with contextlib.suppress(OSError):
                os.close(os.open(str(db.engine.url.database), os.O_CREAT | os.O_EXCL, 0o600))
            with db.read() as tx:
                tx.exec_driver_sql("pragma journal_mode = wal")
        yield
