"""Counts what is sent to a database server."""

import contextlib

import psycopg2.extensions
import sqlalchemy as sa


@contextlib.contextmanager
def round_trips(tx):
    """Yields a list that gets a text for each one. Prepared statements pass by SQLAlchemy's events."""
    sent = []

    class Cursor(psycopg2.extensions.cursor):
        def execute(self, statement, values=None):
            sent.append(self.mogrify(statement, values).decode())
            super().execute(statement, values)

        def executemany(self, statement, rows):
            for values in rows:
                self.execute(statement, values)

    def note(statement, parameters, executemany, **_):
        sent.extend([statement] * (len(parameters) if executemany and statement.startswith("UPDATE") else 1))

    if tx.dialect.name != "postgresql":
        sa.event.listen(tx, "before_cursor_execute", note, named=True)
        yield sent
        return
    driver = tx.connection.driver_connection
    driver.cursor_factory = Cursor
    try:
        yield sent
    finally:
        driver.cursor_factory = None
