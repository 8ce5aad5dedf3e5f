"""Makes and revokes the tokens with which workers reach the server."""

from orchestrator.actions.races import retries_lost_races
from orchestrator.actions.users import token_expiry
from orchestrator.clock import utcnow
from orchestrator.errors import AlreadyExists, NotFound
from orchestrator.model.roles import Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries.principal import Principal
from orchestrator.store import audit, worker_tokens
from orchestrator.store.named import check_name
from orchestrator.store.worker_tokens import WorkerToken


@retries_lost_races
def create_token(who: Principal, name: str, team: str | None = None, days: int | None = None) -> str:
    """Returns the secret, which cannot be read again. Without a team, its workers run the tasks of all."""
    check_name("token", name := name.strip())
    if team is not None and (team := team.strip().lower()) not in who.settings.teams:
        raise NotFound("team", team, who.settings.teams)
    token = WorkerToken(name, team or NO_TEAM, utcnow(), token_expiry(days))
    with who.write(Role.ADMIN) as tx:
        if any(each.name == name for each in worker_tokens.load(tx)):
            raise AlreadyExists(f"There is a worker token {name!r} already.")
        audit.record(tx, who.name, "worker_token.create", detail=name, team=token.team)
        return worker_tokens.insert(tx, token)


def delete_token(who: Principal, name: str) -> None:
    with who.write(Role.ADMIN) as tx:
        known = {token.name: token for token in worker_tokens.load(tx)}
        if name not in known:
            raise NotFound("worker token", name, known)
        worker_tokens.delete(tx, name)
        audit.record(tx, who.name, "worker_token.delete", detail=name, team=known[name].team)
