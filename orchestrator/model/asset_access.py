"""Which teams' DAGs hear of an asset's event. It takes the consent of both the sender and the receiver."""

from typing import NamedTuple

from msgspec import Struct


class AssetAccess(Struct, frozen=True, omit_defaults=True):
    """This is an asset's `access_control`."""

    producer_teams: tuple[str, ...] = ()
    """A DAG that waits for the asset takes events from these teams, besides its own."""
    consumer_teams: tuple[str, ...] | None = None
    """A task that updates the asset sends the event to these teams, besides its own. None means all that ask."""
    allow_global: bool = True
    """This says whether events come from, and go to, the DAGs of no team."""


class Party(NamedTuple):
    """A sender or a receiver, with what it says in the asset's `access_control`."""

    team: str | None
    """None stands for a person whose role holds in all teams, and from whom every DAG takes events."""
    access: AssetAccess | None = None

    def sends_to(self, team: str) -> bool:
        if team == self.team or self.access is None:
            return True
        wanted = self.access.consumer_teams
        return (wanted is None or team in wanted) if team else self.access.allow_global

    def takes_from(self, team: str | None) -> bool:
        if not self.team or team in (None, self.team):
            return True
        access = self.access or AssetAccess()
        return team in access.producer_teams if team else access.allow_global


def passes(sender: Party, receiver: Party) -> bool:
    return sender.sends_to(receiver.team or "") and receiver.takes_from(sender.team)


def why_withheld(sender: Party, receiver: Party, how_to_ask: str) -> str | None:
    """Return the rest of a sentence about an event, or None if the event passes."""
    team = receiver.team or ""
    if not sender.sends_to(team):
        remedy = f"add {team!r} to consumer_teams" if team else "set allow_global=True"
        return f"is not for this DAG. Its sender would have to {remedy} in the asset's access_control."
    if receiver.takes_from(sender.team):
        return None
    if not sender.team:
        return "came from a DAG of no team, and this DAG's access_control has allow_global=False."
    return (
        f"came from the team {sender.team}. To hear of such events, {how_to_ask} an Asset with "
        f"access_control=AssetAccessControl(producer_teams=[{sender.team!r}])."
    )
