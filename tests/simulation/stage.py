"""A real SQLite database whose commits can fail, and a clock that is set by hand. One stage serves many seeds."""

import contextlib
import itertools
import os
import sqlite3
import tempfile
from pathlib import Path
from unittest import mock

import sqlalchemy as sa

from orchestrator import clock, config
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.store.setup import open_database
from tests.simulation.dags import EPOCH

_KEPT = ("key_check", "leader")


class Crash(Exception):
    """The writer cannot tell whether its transaction was committed."""


class Clock:
    time = EPOCH

    def now(self, zone):
        return self.time


def connect(path):
    """Only this process opens the file, so SQLite's connections can do without the kernel's locks."""
    options = {"isolation_level": None, "check_same_thread": False, "cached_statements": 2000}
    return sqlite3.connect(f"file:{path}?vfs=unix-excl", uri=True, **options)


class Reader:
    """The oracle's own connection. It reads a whole table again only after SQLite has told of a write to it."""

    def __init__(self, path):
        self.connection = connect(path)
        self._tables = {}

    def query(self, statement):
        return self.connection.execute(statement).fetchall()

    def rows(self, shape):
        """`shape` is a named tuple, with the names of a table and its columns."""
        if (table := shape.__name__) not in self._tables:
            rows = self.query(f"select {', '.join(shape._fields)} from {table} order by 1")
            self._tables[table] = tuple(map(shape._make, rows))
        return self._tables[table]

    def watch(self, writer):
        writer.create_function("wrote", 1, self._forget)
        for table, change in itertools.product(schema.metadata.tables, ("insert", "update", "delete")):
            writer.execute(
                f"create temp trigger {change}_{table} after {change} on {table} begin select wrote('{table}'); end"
            )
        return writer

    def _forget(self, table):
        self._tables.pop(table, None)


class Stage(Database):
    def __init__(self, settings):
        super().__init__(settings)
        self.reader = Reader(self.engine.url.database)
        sa.event.listen(self.engine, "do_connect", lambda *_: self.reader.watch(connect(self.engine.url.database)))
        sa.event.listen(self.engine, "connect", lambda driver, _: driver.execute("pragma synchronous = off"))
        self.clock = Clock()
        self.clear_hooks()

    def close(self):
        self.reader.connection.close()
        super().close()

    def clear_hooks(self):
        self.fate, self.on_commit = lambda: None, lambda: None

    @contextlib.contextmanager
    def write(self, *arguments, **options):
        fate, self._checks = self.fate(), []
        with super().write(*arguments, **options) as tx:
            yield tx
            if fate == "rolled back":
                raise Crash(fate)
        for check in (self.on_commit, *self._checks):
            check()
        if fate == "answer lost":
            raise Crash(fate)

    def on_next_commit(self, check):
        """Only if the transaction under way goes through, whether or not its writer hears so."""
        self._checks.append(check)

    def reset(self):
        """Version ids go on counting, since plans are cached by them."""
        self.clear_hooks()
        self.clock.time = EPOCH
        with self.write() as tx:
            for table in reversed(schema.metadata.sorted_tables):
                if table.name not in _KEPT:
                    tx.exec_driver_sql(f"delete from {table.name}")
            tx.exec_driver_sql("delete from sqlite_sequence where name <> 'dag_version'")


@contextlib.contextmanager
def stage():
    in_memory = "/dev/shm" if os.path.isdir("/dev/shm") else None
    with tempfile.TemporaryDirectory(prefix="orch-simulation-", dir=in_memory) as folder:
        settings = config.load(Path(folder), {})
        open_database(settings).close()
        with contextlib.closing(Stage(settings)) as db, mock.patch.object(clock, "datetime", db.clock):
            yield db
