"""How rules are read, and what their messages say."""

from datetime import UTC, datetime, timedelta

import apprise
import pytest
from apprise.plugins.slack import NotifySlack

from orchestrator import config
from orchestrator.actions import connections
from orchestrator.alerting import process, receivers
from orchestrator.errors import UserError
from orchestrator.forkserver.isolation import inheritance
from orchestrator.forkserver.isolation.tenants import Tenant
from orchestrator.model.alert_text import Dated, Message, compose
from orchestrator.model.alerts import Alert, DagLabels, Event, Receiver, Rule
from orchestrator.model.records import ConnectionRecord, TryKey
from orchestrator.worker.backend import handed
from tests.support.hooks import add_rule
from tests.support.principals import admin

NOW = datetime(2026, 3, 1, tzinfo=UTC)
HOSTILE = "<!channel> @here <@U1> <b>x</b> [pay](http://evil.example) \x1b[31mred"


def loaded(tmp_path, text):
    (tmp_path / "orchestrator.cfg").write_text(text, newline="")
    return config.load(tmp_path, {})


def failure(number=0, cause="ValueError: no", **fields):
    alert = Alert(Event.TASK_FAILED, f"d.t[{number}]", "/dags/d", "", "d", "t", cause, TryKey("d", "r", "t", number, 1))
    return Dated(NOW, alert._replace(**fields))


def test_a_rule_reads_as_people_write_it(tmp_path):
    text = (
        "\ufeff[Alert.Night]\r\n  On = Run_Failed,run_late  # Both.\r\nto = slack://a/b/c/#ops?to=x,y, a@b.c;d@e.f,\r\n"
        "   conn:pager,json://h/p%40\r\n[alerts]\r\nto = the DAGs' own option\r\n"
    )
    rule = loaded(tmp_path, text).alerts["night"]
    assert rule.events == {Event.RUN_FAILED, Event.RUN_LATE}
    assert rule.receivers == [
        ("slack", "slack://a/b/c/#ops?to=x,y"),
        ("mail #1", "a@b.c"),
        ("mail #2", "d@e.f"),
        ("conn:pager", "conn:pager"),
        ("json", "json://h/p%40"),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[alert.a]\non = run_faild\nto = a@b.c", "Did you mean 'run_failed'"),
        ("[alert.a]\non = all\nto = a@b.c hooks.slack.com/hush", "Entry 2 of an alert rule's `to`"),
        ("[alert.a]\non = all\nto = slack://hush/b/c,a@b.c", "may be one URL, or a URL and a mail address"),
        ("[alert.a]\non = all\nto = a@b.c\ndags = ^sales", "'.sales', which no DAG id can fit"),
        ("[alert.a]\non = all\nto = a@b.c\ndags = ['a', 'b']", "which no DAG id can fit"),
        ("[alert.a]\non = all", "needs the option `to`"),
        ("[alert.a]\nto = a@b.c", "needs the option `on`"),
        ("[alert.a]\non = all\nto = a@b.c\nteams = sale\n[team.sales]", "Did you mean 'sales'"),
        ("[alert.a]\non = all\nto = a@b.c\ndag = x", r"no option \[alert.a\] dag"),
        ("[alerts]\non = all\nto = a@b.c", r"Write it like \[alert.NAME\]"),
        ("[alert.a]\non = all\nto = a@b.c\n[email]\nemail_backend = my.send", "cannot mail through"),
        ("[scheduler]\nheartbeat_url = hush.example", "must begin with https://"),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, text, said):
    with pytest.raises(UserError, match=said) as error:
        process.check(loaded(tmp_path, text))
    assert "hush" not in str(error.value)


def test_a_dag_must_fit_each_option_that_is_set():
    rule = Rule(dags="sales_* crm", tags="tier 1, gold", teams="Sales")
    assert rule.chooses(DagLabels("sales_eu", "sales", ("tier 1",)))
    assert not rule.chooses(DagLabels("presales_eu", "sales", ("gold",)))
    assert not rule.chooses(DagLabels("crm", "sales", ("tier",)))
    assert not rule.chooses(DagLabels("crm", "", ("gold",)))


def test_entries_may_be_quoted_and_tags_have_any_letter_case(tmp_path):
    text = """[alert.a]
on = run_failed;run_late
dags = "sales_*", 'crm';shard[0-3]
tags = "Tier 1", "gold"
to = CONN:pager,a@b.c,"json://h/a", "json://h/b"
"""
    rule = loaded(tmp_path, text).alerts["a"]
    assert [each.service for each in rule.receivers] == ["conn:pager", "mail", "json #1", "json #2"]
    dags = [DagLabels(dag_id, "", ("TIER 1",)) for dag_id in ("sales_eu", "shard2")]
    assert all(map(rule.chooses, dags)) and len(rule.events) == 2
    assert rule.idle_entries(dags) == ["crm", "gold"]


def test_no_address_reaches_a_team_a_remote_worker_or_the_list_of_options(sqlite_home, monkeypatch):
    home = sqlite_home
    add_rule(home, "a", on="all", to="slack://hush/b/c")
    home.configure("scheduler.heartbeat_url", "https://example.com/hush")
    home.configure("team.sales.dags", home.path / "sales")
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    for team in ("sales", ""):
        assert "hush" not in repr(inheritance.environment_for(home.settings, Tenant(team), None))
        assert "hush" not in repr(handed.options_for(home.settings, team or None, has_one_try=False))
    listed = home.cli("config", "list").stdout
    assert "alert.a" in listed and "hush" not in listed


def test_half_an_hour_of_failures_is_a_few_messages():
    rule, sent = Rule(), []
    for now in (NOW + timedelta(seconds=second) for second in range(1800)):
        if (rule.next_message(sent) or now) <= now:
            sent.append(now)
    assert [(each - NOW).seconds for each in sent] == [0, 30, 90, 210, 450, 930, 1530]


def test_a_storm_is_grouped_by_cause_and_fits_any_room():
    news = [failure(number, f"Timeout after {number} s") for number in range(498)]
    news += [failure(498, "KeyError: 'x'"), failure(499, "OSError: " + "full " * 1000)]
    message = compose(news, "https://orch/", news[0].alert, "\n".join(f"line {number}" for number in range(20)))
    assert message.title == "orch: d: Failed tasks: 500"
    assert len(message.paragraphs) == 3 and "and 493 more" in message.paragraphs[0]
    assert "The end of the log of d.t[0] in r:\nline 0" in message.body() and message.body().endswith("line 19")
    for room in (200, 500, 1000, 1500):
        assert len(body := message.body(room)) <= room and "https://orch/dags/d" in body
    assert "There is more: https://orch/alerts" in message.body(500)


def test_a_recovery_that_has_been_undone_is_not_told():
    recovery = failure(is_recovery=True, subject="d.t")
    assert "succeeded" not in compose([recovery, failure()], "").body()
    both = compose([failure(), recovery], "")
    assert "succeeded again" in both.paragraphs[1] and not both.is_good_news


def test_a_tasks_text_stays_text_in_slack_and_in_any_other_chat(sqlite_home, hooks, monkeypatch):
    assert apprise.Apprise.instantiate("slack://T1/B1/C1").__class__ is NotifySlack
    monkeypatch.setattr(NotifySlack, "webhook_url", hooks.url("slack", "http"))
    message = compose([failure(cause=HOSTILE, subject=HOSTILE)], "https://orch")
    for url in ("slack://T1/B1/C1", hooks.url("token", "mmost")):
        receivers.send(sqlite_home.db, Receiver("", url), message)
    (slack,), (mattermost,) = hooks.got["slack/T1/B1/C1"], hooks.got["hooks/token"]
    shown = slack["attachments"][0]
    assert not slack["mrkdwn"] and "<" not in shown["title"] + shown["text"]
    for text in (shown["title"], shown["text"], mattermost["text"]):
        assert not any(markup in text for markup in ("<!", "<@", "<b", "@here", "](", "\x1b"))
        assert "@here" in text.replace("\u200b", "")


def test_a_connection_holds_the_url_unless_it_is_a_teams(sqlite_home, hooks):
    sqlite_home.configure("team.sales.dags", sqlite_home.path / "sales")
    db, message = sqlite_home.db, Message("title", ["body"])
    forms = {
        "plain": {"password": hooks.url("plain")},
        "provider": {"extra": f'{{"config": {{"path": "{hooks.url("provider")}", "tag": "alert"}}}}'},
    }
    for conn_id, fields in forms.items():
        connections.set_connection(admin(db), ConnectionRecord(conn_id=conn_id, conn_type="apprise", **fields))
        receivers.send(db, Receiver("", f"conn:{conn_id}"), message)
        assert hooks.text(conn_id) == "title\nbody"
    theirs = ConnectionRecord(conn_id="theirs", conn_type="apprise", password=hooks.url("theirs"))
    connections.set_connection(admin(db), theirs, "sales")
    with pytest.raises(UserError, match="no shared Connection 'theirs'"):
        receivers.send(db, Receiver("", "conn:theirs"), message)


def test_the_test_command_tries_each_receiver_and_names_no_secret(sqlite_home, hooks):
    home = sqlite_home
    assert "no alert rule" in home.cli.error("alerts", "test")
    hooks.refusing.add("hush-hush")
    add_rule(home, "good", on="run_failed", dags="nonesuch", to=hooks.url("tried"))
    add_rule(home, "bad", on="all", to=f"{hooks.url('hush-hush')} nonesuch://hush-hush")
    home.configure("scheduler.heartbeat_url", hooks.url("tried-beat", "http"))
    rows = home.cli.json("alerts", "test", code=1)
    assert [(row["to"], row["sent"]) for row in rows] == [
        ("json", False),
        ("nonesuch", False),
        ("json", True),
        ("heartbeat", True),
    ]
    assert "500" in rows[0]["error"] and "hush" not in repr(rows)
    assert "a test of [alert.good]" in hooks.text("tried") and hooks.got["tried-beat"]
    notices = home.cli("alerts", "test", "good").stderr
    assert "chooses none of the DAGs" in notices and "names 'nonesuch', which no DAG fits" in notices
    assert "Did you mean 'good'" in home.cli.error("alerts", "test", "god")
