"""Starts the alerter beside a scheduler, and wakes it."""

import os

from orchestrator.config import Settings
from orchestrator.errors import UserError, did_you_mean
from orchestrator.forkserver import launcher
from orchestrator.forkserver.companion import Companion


def check(settings: Settings) -> None:
    """Only the scheduler needs whole rules, so the others can do without the variable that holds a `to`."""
    for name, rule in settings.alerts.items():
        if not rule.events or not rule.receivers:
            raise UserError(f"[alert.{name}] needs the option `{'to' if rule.events else 'on'}`.")
        for team in rule.team_names:
            if team not in settings.teams:
                raise UserError(f"[alert.{name}] names {team!r}, which is no team.{did_you_mean(team, settings.teams)}")
        has_addresses = any(each.is_mail for each in rule.receivers)
        if has_addresses and not settings.email.email_backend.endswith(".send_email_smtp"):
            raise UserError(
                f"[alert.{name}] cannot mail through [email] email_backend, since alerts load no authors' code. "
                "Give a URL instead of addresses, such as mailtos://, ses:// or sendgrid://."
            )


def is_wanted(settings: Settings) -> bool:
    return bool(settings.alerts or settings.scheduler.heartbeat_url)


class AlerterProcess(Companion):
    def __init__(self, settings: Settings, *, watches: bool) -> None:
        """Unless it `watches`, it only sends what is committed."""
        arguments = (os.getpid(), "whole" if watches else "backfills")
        super().__init__(
            "alerter", lambda bell: launcher.start(settings, "orchestrator.alerting", bell, *arguments, keep=[bell])
        )

    def wake(self) -> None:
        self.send(b".")

    def close(self, patience: float = 2) -> None:
        super().close(patience)
