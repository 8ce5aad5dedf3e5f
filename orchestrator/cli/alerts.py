"""`orch alerts`: trying the rules, and seeing what they have sent."""

import click

from orchestrator.alerting.trial import try_rules
from orchestrator.cli.home import open_home
from orchestrator.cli.output import Row, notice, output_option, print_rows
from orchestrator.errors import NotFound
from orchestrator.queries import alerts
from orchestrator.queries.paging import Slice

_BRIEF = ("created_at", "rule", "to", "alert", "state", "error")


@click.command()
@click.argument("names", metavar="[RULE]...", nargs=-1)
@output_option
def test(names: tuple[str, ...], output: str) -> None:
    """Send a message to each receiver of these rules. Without names, try all rules and the heartbeat URL.

    Exits with 1 if any of them does not take it.
    """
    trials = try_rules(open_home(), names)
    rows = [
        {"rule": each.rule, "to": each.service, "dags": each.dags, "sent": not each.error, "error": each.error}
        for each in trials
    ]
    print_rows(rows, output)
    for name, trial in {each.rule: each for each in trials}.items():
        if trial.dags == 0:
            notice(f"[alert.{name}] chooses none of the DAGs that there are now.")
        for entry in trial.idle_entries:
            notice(f"[alert.{name}] names {entry!r}, which no DAG fits now.")
    click.get_current_context().exit(1 if any(each.error for each in trials) else 0)


@click.command()
@click.option("--rule", help="Only the alerts of this rule.")
@click.option("--state", type=click.Choice(list(alerts.STANDINGS), case_sensitive=False), help="Only in this state.")
@click.option("--limit", default=50, type=click.IntRange(1, 100_000), help="The most alerts; 50 by default.")
@output_option
def list_alerts(rule: str | None, state: str | None, limit: int, output: str) -> None:
    who = open_home()
    page = alerts.page(who, Slice(limit), state, rule)
    if rule and not page.rows and rule not in who.settings.alerts:
        raise NotFound("alert rule", rule, who.settings.alerts)
    print_rows(map(_row, page.rows), output, empty="There are no such alerts.", brief=_BRIEF)
    if page.has_more:
        notice("There are older ones, which a higher --limit shows.")


def _row(entry: alerts.Entry) -> Row:
    return {
        "created_at": entry.created_at,
        "rule": entry.rule,
        "to": entry.service,
        "event": entry.alert.event.value,
        "is_recovery": entry.alert.is_recovery,
        "dag_id": entry.alert.dag_id,
        "alert": entry.headline,
        "cause": entry.alert.cause,
        "state": entry.standing,
        "sent_at": entry.sent_at,
        "error": entry.error,
    }
