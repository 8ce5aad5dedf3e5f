"""Who may use the web server."""

from sqlalchemy import Column, Table, UniqueConstraint

from orchestrator.model.roles import Role
from orchestrator.store.schema.columns import id_column, metadata, owned_by, team_column
from orchestrator.store.types import Choice, LongText, Name, UtcTime

web_user = Table(
    "web_user",
    metadata,
    id_column(),
    Column("username", Name(), nullable=False, unique=True),  # In lower case.
    Column("role", Choice(Role), nullable=False),  # In all teams.
    Column("password_hash", LongText, nullable=False),
    Column("first_name", LongText, nullable=False),
    Column("last_name", LongText, nullable=False),
    Column("email", LongText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("last_login", UtcTime),
    Column("issuer", LongText),  # Of single sign-on. It is null for a user with a password.
    Column("subject", LongText),  # It is null until a linked user first signs on.
    sqlite_autoincrement=True,
)

team_role = Table(
    "team_role",
    metadata,
    owned_by("user_pk", "web_user.id", primary_key=True),
    team_column(primary_key=True),
    Column("role", Choice(Role), nullable=False),
)

web_session = Table(
    "web_session",
    metadata,
    Column("digest", Name(64), primary_key=True),  # Of the secret, which is not kept.
    owned_by("user_pk", "web_user.id", nullable=True),  # Null for the link that makes the first user.
    Column("expires_at", UtcTime, nullable=False),
)

api_token = Table(
    "api_token",
    metadata,
    Column("digest", Name(64), primary_key=True),
    owned_by("user_pk", "web_user.id"),
    Column("name", Name(), nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("expires_at", UtcTime),
    team_column(),  # If there is one, the token has only its user's role there.
    UniqueConstraint("user_pk", "name"),
)

submission = Table(
    "submission",
    metadata,
    Column("key", Name(64), primary_key=True),  # A digest of the form's random number, its sender and its address.
    Column("content", Name(64), nullable=False),
    Column("sent_at", UtcTime, nullable=False, index=True),
    Column("answer", LongText),  # Null until the action has ended.
)
