"""Whom a child runs as, and whether this process may arrange that."""

import functools
import os
import sys
from pathlib import Path
from typing import NamedTuple

from orchestrator.config import IS_LINUX, Settings
from orchestrator.errors import UserError
from orchestrator.files.accounts import Account, account_of, own_user, users_of
from orchestrator.model.teams import NO_TEAM

CAPABILITIES = {"CAP_SETUID": 1 << 7, "CAP_SETGID": 1 << 6, "CAP_KILL": 1 << 5, "CAP_CHOWN": 1 << 0}
CAPABILITIES["CAP_DAC_READ_SEARCH"] = 1 << 2 | 1 << 1
"""Each has its bits in /proc. A container's root has CAP_DAC_OVERRIDE instead of the last, which does as well."""


class Tenant(NamedTuple):
    """Children share a keeper only if they have one tenant."""

    team: str = NO_TEAM
    user: str = ""
    """If this is empty, the child has the user that runs orch."""

    def __str__(self) -> str:
        return f"the team {self.team}" if self.team else f"the user {self.user}"


PLAIN = Tenant()


def tenant_of(settings: Settings, team: str) -> Tenant:
    """Return who parses a team's files, and runs its callbacks and triggers."""
    return Tenant(team, own_user(settings, team)) if team else PLAIN


def tenant_of_try(settings: Settings, team: str, run_as_user: str | None) -> Tenant:
    """Outside teams only tries change their user, as in Airflow."""
    if team:
        return Tenant(team, _allowed_name(settings, team, run_as_user) if run_as_user else own_user(settings, team))
    if not (user := run_as_user or settings.core.default_impersonation):
        return PLAIN
    if run_as_user and account_of(user).uid == 0 != os.geteuid():
        raise UserError("orch does not run as root, so no task may.")
    return Tenant(team, user) if account_to_become(settings, Tenant(team, user)) else PLAIN


def account_to_become(settings: Settings, tenant: Tenant) -> Account | None:
    """Return None if this process has that user already. A team's further users get its group, to read its code."""
    if not tenant.user or (account := account_of(tenant.user)).uid == os.geteuid():
        return None
    if not IS_LINUX:
        raise UserError(
            f"orch can run code as another user, here {tenant.user}, only on Linux. Leave out a team's user and "
            "run_as_users, a task's run_as_user, and [core] default_impersonation."
        )
    if lacking := _lacking_capabilities():
        raise UserError(
            f"orch cannot run code as the user {tenant.user}, as it lacks {', '.join(lacking)}. "
            f"Run it as root, or with systemd's AmbientCapabilities={' '.join(CAPABILITIES)}."
        )
    if tenant.team and (own := own_user(settings, tenant.team)):
        return account._replace(groups=tuple({*account.groups, account_of(own).gid}))
    return account


def check_is_tenant(settings: Settings, team: str) -> None:
    """A command that runs a team's code in its own process must not lend it another user, or other libraries."""
    if team not in settings.teams:
        return
    advice = "Use `orch dags trigger`, or test the DAG in a home of your own."
    if (user := own_user(settings, team)) and _uid_of(user) != os.geteuid():
        raise UserError(f"This command would run code of the team {team} as you, and not as {user}. {advice}")
    python = settings.teams[team].python
    if python and settings.folder(python).parent != Path(sys.executable).parent:
        raise UserError(f"The team {team} has its own Python. Run this command with `{python} -m orchestrator`.")


def _allowed_name(settings: Settings, team: str, user: str) -> str:
    """Return what the config calls the user, since one user may go by a name and by a number."""
    if user in (allowed := users_of(settings, team)):
        return user
    own = own_user(settings, team)
    for name in (own, *allowed):
        if _uid_of(user) == (_uid_of(name) if name else os.geteuid()) is not None:
            return name
    raise UserError(f"The team {team} may not use it. An admin can add it to [team.{team}] run_as_users.")


def _uid_of(user: str) -> int | None:
    try:
        return account_of(user).uid
    except UserError:
        return None


@functools.cache
def _lacking_capabilities() -> list[str]:
    with open("/proc/self/status") as status:
        held = next(int(line.split()[1], 16) for line in status if line.startswith("CapEff:"))
    return [name for name, bits in CAPABILITIES.items() if not held & bits]
