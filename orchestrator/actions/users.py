"""Adding, changing and removing users of the web server, and their API tokens."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from orchestrator.actions.passwords import DECOY, hash_password
from orchestrator.clock import utcnow
from orchestrator.errors import AlreadyExists, NotFound, UserError
from orchestrator.model import sign_on
from orchestrator.model.roles import Rights, Role, greatest
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries.principal import Principal
from orchestrator.queries.users import as_seen_by, get_within, normal_name, require_over, teams_of, tokens_within
from orchestrator.store import audit, users
from orchestrator.store.named import check_name
from orchestrator.store.users import User

MAX_PASSWORD_LENGTH = 1024
MAX_TOKEN_DAYS = 36_500
_ROLES = {role.value: role for role in Role} | {role.airflow_name.lower(): role for role in Role}


class NewUser(NamedTuple):
    username: str
    password: str
    """It is empty where passwords are turned off."""
    role: str
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    teams: Mapping[str, str] = {}


def role_named(name: str) -> Role:
    """It takes one of our roles or Airflow's name for it, in any letter case."""
    if role := _ROLES.get(name.strip().lower()):
        return role
    raise UserError(f"There is no role {name!r}, and none can be added. Choose viewer, user, operator or admin.")


def greatest_role(names: Iterable[str]) -> Role:
    """An admin's other roles add nothing, so they need not exist here."""
    given = [name.strip().lower() for name in names]
    return Role.ADMIN if Role.ADMIN in given else greatest(map(role_named, given))


def checked_name(written: str) -> str:
    username = normal_name(written)
    check_name("user", username)
    if ":" in username:
        raise UserError("A user name cannot hold a colon, because basic authentication ends the name there.")
    return username


def create_user(who: Principal, new: NewUser, *, first_link: str | None = None) -> User:
    """The admin of a team may not: they would know a password that others might give further rights to."""
    who.require(Role.ADMIN)
    username, role, in_teams = checked_name(new.username), role_named(new.role), roles_in(who, new.teams)
    about = {"first_name": new.first_name, "last_name": new.last_name, "email": new.email}
    password_hash = _hashed(who, new.password) if new.password or who.settings.sign_in.passwords else DECOY
    with who.write(Role.ADMIN) as tx:
        users.lock(tx)
        if first_link is not None and not users.is_first_link(tx, first_link):
            raise UserError("This link has been used or has expired.")
        if users.with_password_hash(tx, username):
            raise AlreadyExists(f"There is already a user {username!r}.").at("username")
        users.insert(tx, username=username, role=role, password_hash=password_hash, **about)
        audit.record(tx, who.name, "user.create", detail=f"{username}: {role}")
        _set_rights(who, tx, get_within(tx, username), Rights.of(role, in_teams))
        return get_within(tx, username)


def change_user(
    who: Principal,
    username: str,
    *,
    role: str | None = None,
    teams: Mapping[str, str] | None = None,
    password: str | None = None,
    check: Callable[[User], object] | None = None,
    **about: str,
) -> User:
    """`about` may hold first_name, last_name and email. A new password ends every session of the user.

    `teams` has the new role in each team that is to change, and is all that the admin of a team may give.
    `check` sees the user while they are locked. If it raises, nothing has changed.
    """
    changes, in_teams = dict(about), roles_in(who, teams or {})
    if role is not None or about:
        who.require(Role.ADMIN)
    if password is None:
        who.require_somewhere(Role.ADMIN)
    else:
        require_over(who, username)
        changes["password_hash"] = _hashed(who, password)
    with who.db.write() as tx:
        users.lock(tx)
        user = _found(who, tx, username, in_teams) if password is None else _account(who, tx, username)
        if check:
            check(as_seen_by(who, user))
        if user.issuer and password is not None:
            raise UserError(f"{user.username} signs on through {user.issuer}, and has no password here.").at("password")
        rights = Rights.of(user.role if role is None else role_named(role), {**user.teams, **in_teams})
        if rights != user.rights:
            refuse_if_groups_decide(who, user)
            if rights.role is not Role.ADMIN:
                _keep_an_admin(tx, user)
            _set_rights(who, tx, user, rights)
        if password is not None:
            users.end_sessions(tx, user)
        if changes:
            users.update(tx, user, **changes)
            what = ", ".join(name.removesuffix("_hash").replace("_", " ") for name in changes)
            audit.record(tx, who.name, "user.change", detail=f"{user.username}: {what}")
        return as_seen_by(who, get_within(tx, username))


def delete_user(who: Principal, username: str, *, even_last_admin: bool = False) -> None:
    with who.write(Role.ADMIN) as tx:
        users.lock(tx)
        user = get_within(tx, username)
        if not even_last_admin:
            _keep_an_admin(tx, user)
        users.delete(tx, user)
        audit.record(tx, who.name, "user.delete", detail=f"{user.username}: {user.rights}")


def create_token(who: Principal, username: str, name: str, days: int | None = None, team: str = NO_TEAM) -> str:
    """Returns the secret, which cannot be read again. With a team, it has only the user's role there."""
    require_over(who, username)
    check_name("token", name := name.strip())
    expires_at = token_expiry(days)
    with who.db.write() as tx:
        users.lock(tx)
        user = _account(who, tx, username)
        if team and team not in (theirs := teams_of(who, user)):
            raise NotFound(f"team of {user.username} called", team, theirs).at("team")
        if any(token.name == name for token in tokens_within(tx, user)):
            raise AlreadyExists(f"{user.username} already has a token {name!r}.").at("name")
        audit.record(tx, who.name, "token.create", detail=f"{user.username}: {name}", team=team)
        return users.insert_token(tx, user, name, expires_at, team)


def token_expiry(days: int | None) -> datetime | None:
    if days is not None and not 1 <= days <= MAX_TOKEN_DAYS:
        raise UserError(f"A token lasts from 1 to {MAX_TOKEN_DAYS:,} days, not {days}.")
    return utcnow() + timedelta(days) if days else None


def delete_token(who: Principal, username: str, name: str) -> None:
    require_over(who, username)
    with who.db.write() as tx:
        user = _account(who, tx, username)
        if not users.delete_token(tx, user, name):
            raise NotFound("token", name, (token.name for token in tokens_within(tx, user)))
        audit.record(tx, who.name, "token.delete", detail=f"{user.username}: {name}")


def refuse_if_groups_decide(who: Principal, user: User) -> None:
    """Their next sign-on would undo a change of their roles."""
    if user.issuer and sign_on.groups_decide(who.settings.sign_in, who.settings.teams):
        raise UserError(f"The roles of {user.username} follow their groups at {user.issuer}. Change those instead.")


def roles_in(who: Principal, teams: Mapping[str, str]) -> dict[str, Role]:
    """A role in a team that is no longer configured can only be taken away."""
    roles = {team: role_named(name) for team, name in teams.items()}
    for team, role in roles.items():
        who.require(Role.ADMIN, team=team)
        if team not in who.settings.teams and (role is not Role.NONE or not team):
            known = [each for each in who.settings.teams if who.may(Role.ADMIN, team=each)]
            raise NotFound("team", team, known, f" A team needs a section [team.{team}] in the config.")
    return roles


def _set_rights(who: Principal, tx: Connection, user: User, rights: Rights) -> None:
    users.set_rights(tx, user, rights)
    record_roles(tx, who.name, user, rights)


def record_roles(tx: Connection, actor: str, user: User, rights: Rights, cause: str = "") -> None:
    """Each change from the roles that `user` holds is recorded for the admins of its team."""
    before, after = ({NO_TEAM: each.role, **dict(each.teams)} for each in (user.rights, rights))
    for team in sorted(before.keys() | after.keys()):
        if (old := before.get(team, Role.NONE)) is not (new := after.get(team, Role.NONE)):
            detail = f"{user.username}: role {old} to {new}" + (f" in {team}" if team else "")
            audit.record(tx, actor, "user.change", detail=detail + cause, team=team)


def _found(who: Principal, tx: Connection, username: str, in_teams: Mapping[str, Role]) -> User:
    """The admin of a team finds its members and one who is joining it, and is offered no other names."""
    if who.may(Role.ADMIN):
        return get_within(tx, username)
    found = users.with_password_hash(tx, normal_name(username))
    if found and (as_seen_by(who, found[0]).teams or greatest(in_teams.values()) is not Role.NONE):
        return found[0]
    raise NotFound("user", username).at("username")


def _account(who: Principal, tx: Connection, username: str) -> User:
    """One who has only a part of a user's rights, by a token of one team, must not get at the rest."""
    if (user := get_within(tx, username)).rights != who.rights:
        who.require(Role.ADMIN)
    return user


def _keep_an_admin(tx: Connection, leaving: User) -> None:
    if [user.id for user in users.load(tx) if user.role is Role.ADMIN] == [leaving.id]:
        raise UserError(f"{leaving.username} is the only admin. Make another one first.").at("role")


def _hashed(who: Principal, password: str) -> str:
    if not who.settings.sign_in.passwords:
        raise UserError("Passwords are turned off here, by [sign_in] passwords.").at("password")
    if not 0 < len(password) <= MAX_PASSWORD_LENGTH:
        raise UserError(f"A password must be 1 to {MAX_PASSWORD_LENGTH:,} characters.")
    return hash_password(password)
