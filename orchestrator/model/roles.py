"""What a user of the web server, or a task, may do."""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    """Each may do all that the one before it may."""

    NONE = "none"
    VIEWER = "viewer"
    USER = "user"
    OPERATOR = "operator"
    ADMIN = "admin"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    def covers(self, needed: str) -> bool:
        return self.rank >= Role(needed).rank

    @property
    def airflow_name(self) -> str:
        return {Role.NONE: "Public", Role.OPERATOR: "Op"}.get(self, self.value.title())

    @property
    def rights(self) -> str:
        return {
            Role.NONE: "do only what their roles in teams allow",
            Role.VIEWER: "see DAGs, runs and logs",
            Role.USER: "also trigger, clear, mark, pause and backfill",
            Role.OPERATOR: "also delete DAGs and runs, and manage Variables, Connections and pools",
            Role.ADMIN: "also manage users, and read the audit log",
        }[self]


_RANKS = {role: rank for rank, role in enumerate(Role)}
BY_AIRFLOW_NAME = {role.airflow_name: role for role in Role}
GRANTABLE = tuple(role for role in Role if role is not Role.NONE)


def greatest(roles: Iterable[Role]) -> Role:
    return max(roles, key=_RANKS.__getitem__, default=Role.NONE)


def least(roles: Iterable[Role]) -> Role:
    return min(roles, key=_RANKS.__getitem__)


def team_for(written: str) -> str:
    """Return the name of the team that stands for a role, a bundle or a team of Airflow's, such as `Sales Team`."""
    name = re.sub(r"[^a-z0-9_-]+", "-", written.lower()).strip("-")
    return (name if name[:1].isalpha() else f"team-{name}")[:50]


class Rights(NamedTuple):
    """Somebody's role in all teams, and their roles in single teams. Where both apply, the greater counts."""

    role: Role
    teams: tuple[tuple[str, Role], ...] = ()

    @classmethod
    def of(cls, role: Role, teams: Mapping[str, Role]) -> "Rights":
        return cls(role, tuple(sorted((team, held) for team, held in teams.items() if held is not Role.NONE)))

    @property
    def is_limited(self) -> bool:
        """Return whether what they may do differs from team to team."""
        return self.role is Role.NONE or self.highest is not self.role

    @property
    def highest(self) -> Role:
        return greatest((self.role, *(held for _, held in self.teams)))

    def in_team(self, team: str) -> Role:
        return greatest((self.role, dict(self.teams).get(team, Role.NONE)))

    def teams_with(self, role: Role) -> list[str]:
        """Return the single teams in which they have been given at least this role."""
        return [team for team, held in self.teams if held.covers(role)]

    def only_in(self, team: str) -> "Rights":
        return Rights.of(Role.NONE, {team: self.in_team(team)})

    def __str__(self) -> str:
        if not self.teams:
            return self.role
        everywhere = [] if self.role is Role.NONE else [f"{self.role} in all teams"]
        return ", ".join([*everywhere, *(f"{held} in {team}" for team, held in self.teams)])
