"""What becomes of alerts that a receiver does not take."""

import json

from orchestrator.actions import connections
from orchestrator.alerting.outbox import Outbox
from orchestrator.clock import utcnow
from orchestrator.model.alerts import Alert, Event
from orchestrator.model.records import ConnectionRecord
from orchestrator.queries import alerts as queries
from orchestrator.queries.paging import Slice
from orchestrator.store import alerts
from tests.support import web
from tests.support.hooks import add_rule
from tests.support.mail import Mailbox
from tests.support.principals import admin


def fail(home, subject):
    with home.db.write() as tx:
        alerts.add(tx, "a", home.db.settings.alerts["a"], [Alert(Event.RUN_FAILED, subject, "/", "")], utcnow())


def send_to(home, *urls):
    """A new outbox stands for a restart."""
    add_rule(home, "a", on="all", to=" ".join(urls))
    home.db.settings = home.settings
    return Outbox(home.db)


def titles(hooks, name):
    return [each["title"] for each in hooks.got[name]]


def test_pending_alerts_follow_their_receiver_when_the_rule_is_edited(home, hooks):
    hooks.got.clear()
    hooks.refusing |= {"away", "typo", "retired"}
    first, away, typo, mended, retired = map(hooks.url, ("first", "away", "typo", "mended", "retired"))
    outbox = send_to(home, first, away, typo)
    fail(home, "One")
    outbox.send_rest(30)
    assert [(each.service, each.alerts) for each in queries.blockages(admin(home.db))] == [
        ("json #2", 1),
        ("json #3", 1),
    ]

    hooks.refusing.remove("away")
    outbox = send_to(home, away, mended, first)
    outbox.send_rest(30)
    assert [titles(hooks, name) for name in ("first", "away", "mended")] == [["orch: One has failed"]] * 3

    outbox = send_to(home, first, retired)
    fail(home, "Two")
    outbox.send_rest(30)
    send_to(home, first).send_rest(30)
    assert titles(hooks, "first") == ["orch: One has failed", "orch: Two has failed"]
    (dropped,) = queries.page(admin(home.db), Slice(9), "given up").rows
    assert (dropped.alert.subject, dropped.error) == ("Two", "Its receiver has been removed.")


def test_an_alert_behind_one_that_fails_is_failing_before_its_own_first_try(home, hooks):
    hooks.refusing.add("closed")
    outbox, who = send_to(home, hooks.url("closed"), hooks.url("open")), admin(home.db)
    fail(home, "One")
    outbox.send_rest(30)
    fail(home, "Two")
    standings = {(each.alert.subject, each.service): each.standing for each in queries.page(who, Slice(9)).rows}
    assert (standings["Two", "json #1"], standings["Two", "json #2"]) == ("failing", "waiting")
    assert [len(queries.page(who, Slice(9), standing).rows) for standing in ("failing", "waiting")] == [2, 1]
    assert [(each.service, each.alerts) for each in queries.blockages(who)] == [("json #1", 2)]


def test_a_url_that_fails_neither_starves_nor_floods_the_others_of_its_connection(sqlite_home, hooks):
    home, names = sqlite_home, ("before", "down", "after")
    hooks.refusing.add("down")
    outbox = send_to(home, "conn:all")
    extra = json.dumps({"config": [{"path": hooks.url(name)} for name in names]})
    connections.set_connection(admin(home.db), ConnectionRecord(conn_id="all", conn_type="apprise", extra=extra))
    for subject in ("One", "Two"):
        fail(home, subject)
        outbox.send_rest(30)
    assert queries.blockages(admin(home.db))[0].error.startswith("Its URL 2: ")
    web.add_user(home, "viewer")
    scraped = web.Site(home).request("GET", "/metrics", headers=web.bearer(home, "viewer"))
    assert b"orch_failing_alerts 2.0" in scraped.data

    hooks.refusing.remove("down")
    outbox.send_rest(30)
    assert titles(hooks, "before") == titles(hooks, "after") == ["orch: One has failed", "orch: Two has failed"]
    assert titles(hooks, "down") == ["orch: Failed runs: 2"]


def test_a_mail_is_sent_again_only_if_the_server_may_yet_take_it(sqlite_home):
    home, mailbox = sqlite_home, Mailbox()
    home.env |= mailbox.settings
    outbox = send_to(home, "a@nowhere.example", "b@greylist.example")
    fail(home, "One")
    mailbox.controller.start()
    try:
        outbox.send_rest(30)
    finally:
        mailbox.controller.stop()
    assert [recipients for recipients, _ in mailbox.mails] == [["b@greylist.example"]]
    (refused,) = queries.page(admin(home.db), Slice(9), "given up").rows
    assert "550 No such user" in refused.error
