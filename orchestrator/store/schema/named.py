"""What people set, the check of its key, and the log of who did what."""

from sqlalchemy import Boolean, Column, Integer, Table

from orchestrator.store.schema.columns import id_column, metadata, team_column
from orchestrator.store.types import LongText, Name, UtcTime

variable = Table(
    "variable",
    metadata,
    Column("key", Name(), primary_key=True),
    Column("value", LongText, nullable=False),  # Encrypted.
    Column("description", LongText),
    team_column(primary_key=True),
)

connection = Table(
    "connection",
    metadata,
    Column("conn_id", Name(), primary_key=True),
    Column("conn_type", Name()),
    Column("host", LongText),
    Column("port", Integer),
    Column("schema", LongText),
    Column("login", LongText),
    Column("password", LongText),  # Encrypted.
    Column("extra", LongText),  # Encrypted.
    Column("description", LongText),
    team_column(primary_key=True),
)

pool = Table(
    "pool",
    metadata,
    Column("name", Name(), primary_key=True),
    Column("slots", Integer, nullable=False),  # -1 for no limit.
    Column("include_deferred", Boolean, nullable=False, default=False),
    Column("description", LongText),
    team_column(primary_key=True),
)

key_check = Table(
    "key_check",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("token", LongText, nullable=False),  # Opens only with the key that the other secrets were stored under.
    Column("installation", Name(16), nullable=False),  # Random, and the same through every change of key.
    Column("signing_key", LongText),  # Encrypted. It is made when a worker on HTTP first needs a signature.
)

audit_log = Table(
    "audit_log",
    metadata,
    id_column(),
    Column("at", UtcTime, nullable=False),
    Column("actor", Name(), nullable=False),
    Column("event", Name(), nullable=False),
    Column("dag_id", Name(), index=True),
    Column("detail", LongText),
    team_column(),  # Whose admins may read an entry that is about no DAG.
)
