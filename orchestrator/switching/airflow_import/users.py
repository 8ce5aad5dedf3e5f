"""Airflow's users, from the tables of Flask-AppBuilder or from the simple auth manager's options.

Nobody gets a role here unless they had all that it stands for.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from orchestrator.actions import passwords
from orchestrator.actions.users import checked_name, role_named
from orchestrator.config import BOOLEANS
from orchestrator.errors import UserError
from orchestrator.model.roles import BY_AIRFLOW_NAME, Rights, Role, greatest, least, team_for
from orchestrator.store import grants, users
from orchestrator.store.database import Database
from orchestrator.switching.airflow_import.home import AirflowHome
from orchestrator.switching.airflow_import.report import Report
from orchestrator.switching.airflow_import.source import Source
from orchestrator.switching.airflow_import.teams import Teams

Permission = tuple[str, str]

_ON_ALL_DAGS = {Role.VIEWER: "can_read", Role.USER: "can_edit", Role.OPERATOR: "can_delete"}
_BESIDES: dict[Role, set[Permission]] = {
    Role.VIEWER: {("can_read", each) for each in ("DAG Runs", "Task Instances", "Task Logs", "DAG Code", "XComs")},
    Role.USER: {("can_create", "DAG Runs"), ("can_edit", "Task Instances")},
    Role.OPERATOR: {(verb, on) for verb in ("can_read", "can_edit") for on in ("Variables", "Connections", "Pools")},
}
"""Each role takes these, and all that the one before it takes."""
_ONE_DAG = "DAG:"
_WITHOUT_PASSWORD = "Users with no password, who cannot sign in until `orch users link` or `reset-password`"
_PASSWORDS_FILE = "simple_auth_manager_passwords.json.generated"


class _Person(NamedTuple):
    username: str
    rights: Rights
    password: str
    """It is a hash, unless `is_plain`."""
    is_plain: bool = False
    first_name: str = ""
    last_name: str = ""
    email: str = ""


class Users:
    def __init__(self, airflow: AirflowHome, source: Source, teams: Teams, report: Report) -> None:
        self._airflow, self._source, self._teams, self._report = airflow, source, teams, report
        self._on_dags: set[tuple[str, str]] = set()
        """Each pair is a role of Airflow's, and a DAG on which it has a permission."""
        manager = airflow.get("core", "auth_manager").rpartition(".")[2]
        manager = manager or ("FabAuthManager" if source.generation == 2 else "SimpleAuthManager")
        self._people = list(self._of_simple_manager()) if manager == "SimpleAuthManager" else []
        if manager == "FabAuthManager" and "ab_user" in source:
            self._people = list(self._of_fab())
        else:
            report.leave("Users of an auth manager that is not in use", count=source.count("ab_user"))
        teams.add(team for person in self._people for team, _ in person.rights.teams)

    def bring_over(self, db: Database) -> None:
        """Call it once the DAGs have been parsed. A user whom orch has already stays as they are."""
        with db.read() as tx:
            own = {user.username: user.rights for user in users.load(tx)}
        new = list(self._new_among(own))
        with db.write() as tx:
            users.lock(tx)
            for fields, rights in new:
                users.insert(tx, role=rights.role, **fields)
            by_name = {user.username: user for user in users.load(tx)}
            for fields, rights in new:
                users.set_rights(tx, by_name[fields["username"]], rights)
            granted = {name: grants.roles_on_dags(tx, {team_for(name): Role.VIEWER}) for name in dict(self._on_dags)}
        self._report.brought["user"] += len(new)
        if new and not any(user.role is Role.ADMIN for user in by_name.values()):
            self._report.flag("No user is an admin. Add one with `orch users create`")
        for name, dag_id in sorted(self._on_dags):
            if dag_id not in granted[name]:
                self._report.leave("Rights on a DAG that its access_control does not give", f"{name} on {dag_id}")

    def _new_among(self, own: dict[str, Rights]) -> Iterator[tuple[dict[str, Any], Rights]]:
        for person in self._people:
            try:
                username = checked_name(person.username)
            except UserError:
                self._report.leave("Users with a name that orch does not take", repr(person.username))
                continue
            if username in own:
                if own[username] != person.rights:
                    self._report.leave("Users who have another role in orch", username)
            elif person.rights.highest is Role.NONE:
                self._report.leave("Users whose roles do not add up to a viewer's", username)
            else:
                if not (stored := _hash_of(person)):
                    self._report.flag(_WITHOUT_PASSWORD, username)
                own[username] = person.rights
                about = {"first_name": person.first_name, "last_name": person.last_name, "email": person.email}
                yield {"username": username, "password_hash": stored or passwords.DECOY, **about}, person.rights

    def _of_simple_manager(self) -> Iterator[_Person]:
        """With teams, a role short of admin holds only in a user's own, and for what belongs to none."""
        listed, known = self._airflow.get("core", "simple_auth_manager_users"), self._simple_passwords()
        has_teams = BOOLEANS.get(self._airflow.get("core", "multi_team").lower())
        for entry in filter(str.strip, (listed or ("admin:admin" if known else "")).split(",")):
            name, written, teams, *_ = *entry.strip().split(":"), "", ""
            try:
                role = role_named(written)
            except UserError:
                role = Role.NONE
            rights = Rights(role)
            if has_teams and role is not Role.ADMIN:
                theirs = {*map(team_for, filter(None, teams.split("|"))), *self._teams.open_to_all}
                rights = Rights.of(Role.NONE, dict.fromkeys(theirs, role))
                if self._teams.has_plain_folder:
                    self._report.flag("Users who now see a DAG of no team only if its access_control says so", name)
            yield _Person(name, rights, str(known.get(name, "")), is_plain=True)

    def _simple_passwords(self) -> dict[str, Any]:
        path = self._airflow.folder("core", "simple_auth_manager_passwords_file", _PASSWORDS_FILE)
        try:
            return dict(json.loads(path.read_bytes().strip() or "{}")) if path.exists() else {}
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"Airflow's passwords cannot be read from {path}: {error}") from None

    def _of_fab(self) -> Iterator[_Person]:
        names, permissions = dict(self._pairs("ab_role", "id", "name")), self._permissions_by_role()
        of_user, of_group = (self._grouped(f"ab_{each}_role", f"{each}_id", "role_id") for each in ("user", "group"))
        groups = self._grouped("ab_user_group", "user_id", "group_id")
        columns = ("id", "username", "password", "first_name", "last_name", "email")
        for row in self._source.rows(self._source.table("ab_user").select(*columns, active=True)):
            if not row.active:
                self._report.leave("Users who are not active", row.username)
                continue
            held = of_user[row.id].union(*(of_group[group] for group in groups[row.id]))
            rights = self._rights_of({names[pk]: permissions[pk] for pk in held})
            if own_roles := sorted({names[pk] for pk in held} - BY_AIRFLOW_NAME.keys()):
                became = f"{row.username} ({', '.join(own_roles)}): {rights}"
                self._report.flag("Users with roles of your own, who get the nearest that gives no more", became)
            about: dict[str, Any] = {name: getattr(row, name) or "" for name in columns[2:]}
            yield _Person(row.username, rights, **about)

    def _rights_of(self, roles: dict[str, set[Permission]]) -> Rights:
        """A role with rights on single DAGs becomes a team, which their `access_control` names."""
        built_in = greatest(BY_AIRFLOW_NAME.get(name, Role.NONE) for name in roles)
        every = set[Permission]().union(*roles.values())
        most = on_all = Role.NONE
        for role, needed in _BESIDES.items():
            if not (needed <= every or built_in.covers(role)):
                break
            if on_all is most and ((_ON_ALL_DAGS[role], "DAGs") in every or built_in.covers(role)):
                on_all = role
            most = role
        everywhere, teams = greatest((built_in, on_all)), {}
        for name in roles.keys() - BY_AIRFLOW_NAME.keys():
            dag_ids = {on.removeprefix(_ONE_DAG) for _, on in roles[name] if on.startswith(_ONE_DAG)}
            # An operator of any team sees which shared secrets exist, so such a team has none.
            if not dag_ids or everywhere.covers(in_team := least((most, Role.USER))):
                continue
            if team_for(name) in self._teams.of_bundle.values():
                self._report.leave("Roles with the name of a bundle, all of whose DAGs they would get", name)
            else:
                teams[team_for(name)] = in_team
                self._on_dags |= {(name, dag_id) for dag_id in dag_ids}
        return Rights.of(everywhere, teams)

    def _permissions_by_role(self) -> dict[int, set[Permission]]:
        verbs, resources = (dict(self._pairs(table, "id", "name")) for table in ("ab_permission", "ab_view_menu"))
        verb_of = dict(self._pairs("ab_permission_view", "id", "permission_id"))
        resource_of = dict(self._pairs("ab_permission_view", "id", "view_menu_id"))
        found = defaultdict(set)
        for role, pk in self._pairs("ab_permission_view_role", "role_id", "permission_view_id"):
            found[role].add((verbs[verb_of[pk]], resources[resource_of[pk]]))
        return found

    def _grouped(self, table: str, key: str, value: str) -> dict[int, set[int]]:
        found = defaultdict(set)
        for one, other in self._pairs(table, key, value):
            found[one].add(other)
        return found

    def _pairs(self, table: str, first: str, second: str) -> list[tuple[Any, Any]]:
        """Older versions have no tables of groups, and a deletion can leave a link with one end."""
        rows = self._source.rows(self._source.table(table).select(first, second)) if table in self._source else ()
        return [(one, other) for one, other in rows if None not in (one, other)]


def _hash_of(person: _Person) -> str | None:
    if person.is_plain:
        return person.password and passwords.hash_password(person.password)
    # For one who signs in by LDAP or OAuth, Flask-AppBuilder keeps the hash of an empty password.
    is_usable = passwords.is_airflows(person.password) and not passwords.matches("", person.password)
    return person.password if is_usable else None
