"""Users of the web server, their sessions and their API tokens. Of each secret only a digest is kept."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.model.roles import Rights, Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.store import vendors
from orchestrator.store.schema import api_token, team_role, web_session, web_user
from orchestrator.store.worker_tokens import digest

TOKEN_PREFIX = "orch_"
IN_BROWSER, WITHOUT_PASSWORD, AS_TOKEN, AS_LINK = "", "sso.", "orch.", "link."
"""A session's secret begins with its kind. No other part of a secret has a dot."""


class User(NamedTuple):
    id: int
    username: str
    role: Role
    """It holds in all teams."""
    first_name: str
    last_name: str
    email: str
    created_at: datetime
    last_login: datetime | None
    issuer: str | None
    """This vouches for one who signs on without a password."""
    teams: Mapping[str, Role] = {}

    @property
    def rights(self) -> Rights:
        return Rights.of(self.role, self.teams)


class Token(NamedTuple):
    username: str
    name: str
    created_at: datetime
    expires_at: datetime | None
    team: str

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= utcnow()


_OWN_FIELDS = [name for name in User._fields if name != "teams"]
_users = sa.select(*web_user.c[tuple(_OWN_FIELDS)], team_role.c.team, team_role.c.role.label("role_in_team"))
_users = _users.select_from(web_user.outerjoin(team_role))
_by_session = _users.add_columns(sa.literal(NO_TEAM).label("only_team")).join_from(web_user, web_session)
_by_session = _by_session.where(
    web_session.c.digest == sa.bindparam("digest"), web_session.c.expires_at > sa.bindparam("now")
)
_by_token = _users.add_columns(api_token.c.team.label("only_team")).join_from(web_user, api_token)
_by_token = _by_token.where(
    api_token.c.digest == sa.bindparam("digest"),
    api_token.c.expires_at.is_(None) | (api_token.c.expires_at > sa.bindparam("now")),
)


def load(tx: Connection) -> list[User]:
    return _gathered(tx.execute(_users.order_by(web_user.c.username)))


def any_exist(tx: Connection) -> bool:
    return tx.execute(sa.select(web_user.c.id).limit(1)).first() is not None


def with_password_hash(tx: Connection, username: str) -> tuple[User, str] | None:
    rows = tx.execute(_users.add_columns(web_user.c.password_hash).where(web_user.c.username == username)).all()
    return (_gathered(rows)[0], rows[0].password_hash) if rows else None


def by_identity(tx: Connection, issuer: str, subject: str) -> User | None:
    found = _gathered(tx.execute(_users.where(web_user.c.issuer == issuer, web_user.c.subject == subject)))
    return found[0] if found else None


def take_identity(tx: Connection, user: User, issuer: str, subject: str) -> bool:
    """This succeeds only for a user that has been linked to the issuer, and is nobody's yet."""
    waiting = (web_user.c.id == user.id, web_user.c.issuer == issuer, web_user.c.subject.is_(None))
    return tx.execute(sa.update(web_user).where(*waiting).values(subject=subject)).rowcount > 0


def lock(tx: Connection) -> None:
    """Users change one at a time, so that two admins cannot each remove the other."""
    vendors.of(tx).take_turn(tx, "users")


def insert(tx: Connection, **fields: Any) -> None:
    tx.execute(sa.insert(web_user).values(created_at=utcnow(), **fields))
    end_sessions(tx, None)


def update(tx: Connection, user: User, **fields: Any) -> None:
    tx.execute(sa.update(web_user).where(web_user.c.id == user.id).values(**fields))


def set_rights(tx: Connection, user: User, rights: Rights) -> None:
    update(tx, user, role=rights.role)
    tx.execute(sa.delete(team_role).where(team_role.c.user_pk == user.id))
    for team, role in rights.teams:
        tx.execute(sa.insert(team_role), {"user_pk": user.id, "team": team, "role": role})


def delete(tx: Connection, user: User) -> None:
    tx.execute(sa.delete(web_user).where(web_user.c.id == user.id))


def start_session(tx: Connection, user: User | None, expires_at: datetime, kind: str = IN_BROWSER) -> str:
    """Returns its secret. With no user, that is the secret of a link which makes the first one."""
    secret = kind + secrets.token_urlsafe(32)
    tx.execute(sa.delete(web_session).where(web_session.c.expires_at <= utcnow()))
    tx.execute(sa.insert(web_session).values(digest=digest(secret), user_pk=user and user.id, expires_at=expires_at))
    return secret


def is_first_link(tx: Connection, secret: str) -> bool:
    link = web_session.c
    query = sa.select(link.digest).where(link.digest == digest(secret), link.user_pk.is_(None))
    return tx.execute(query.where(link.expires_at > utcnow())).first() is not None


def end_session(tx: Connection, secret: str) -> None:
    tx.execute(sa.delete(web_session).where(web_session.c.digest == digest(secret)))


def end_sessions(tx: Connection, user: User | None) -> None:
    tx.execute(sa.delete(web_session).where(web_session.c.user_pk == (user and user.id)))


def by_session(tx: Connection, secret: str, *kinds: str) -> User | None:
    return _holder(tx, _by_session, secret) if secret[: secret.find(".") + 1] in kinds else None


def by_token(tx: Connection, secret: str) -> User | None:
    return _holder(tx, _by_token, secret) if secret.startswith(TOKEN_PREFIX) else None


def tokens(tx: Connection) -> list[Token]:
    query = sa.select(web_user.c.username, *api_token.c[Token._fields[1:]])
    return [Token(*row) for row in tx.execute(query.join(api_token).order_by(web_user.c.username, api_token.c.name))]


def insert_token(tx: Connection, user: User, name: str, expires_at: datetime | None, team: str = NO_TEAM) -> str:
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    row = {"digest": digest(secret), "user_pk": user.id, "name": name, "expires_at": expires_at, "team": team}
    tx.execute(sa.insert(api_token).values(created_at=utcnow(), **row))
    return secret


def delete_token(tx: Connection, user: User, name: str) -> bool:
    return tx.execute(sa.delete(api_token).where(api_token.c.user_pk == user.id, api_token.c.name == name)).rowcount > 0


def _holder(tx: Connection, query: sa.Executable, secret: str) -> User | None:
    """A token that is limited to a team gives its user with only the role that they have there now."""
    if not (rows := tx.execute(query, {"digest": digest(secret), "now": utcnow()}).all()):
        return None
    (user,), team = _gathered(rows), rows[0].only_team
    return user._replace(role=Role.NONE, teams=dict(user.rights.only_in(team).teams)) if team else user


def _gathered(rows: Iterable[Any]) -> list[User]:
    """A user has a row for each of their teams."""
    found: dict[int, tuple[Any, dict[str, Role]]] = {}
    for row in rows:
        _, teams = found.setdefault(row.id, (row, {}))
        if row.team is not None:
            teams[row.team] = row.role_in_team
    return [User._make((*row[: len(_OWN_FIELDS)], teams)) for row, teams in found.values()]
