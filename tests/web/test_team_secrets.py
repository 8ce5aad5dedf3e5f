"""A team's Variables, Connections and pools, as commands, pages and both APIs manage them."""

import pytest

from orchestrator.model.roles import Role
from orchestrator.queries import audit, owners
from orchestrator.queries.paging import Slice
from orchestrator.store import cipher
from orchestrator.store.named import variables
from orchestrator.store.schema import connection, pool, team_role, variable, web_user
from orchestrator.web.app import create_app
from tests.support.principals import admin
from tests.support.web import PASSWORD, add_user

OWNERS = {"": "for-all", "sales": "for-sales", "people": "for-people"}


@pytest.fixture
def home(sqlite_home):
    sqlite_home.write("orchestrator.cfg", "[team.sales]\ndags = sales\n[team.people]\ndags = people\n")
    for team, text in OWNERS.items():
        sqlite_home.cli("variables", "set", "region", text, "--team", team)
        sqlite_home.cli("connections", "add", "db", "--conn-uri", f"http://me:pw-{text}@{text}", "--team", team)
        sqlite_home.cli("pools", "set", "slow", 1, text, "--team", team)
    return sqlite_home


@pytest.fixture
def ann(home):
    """She is an operator in the team sales, and nothing elsewhere."""
    user = add_user(home, "viewer", "ann")
    with home.db.write() as tx:
        tx.execute(web_user.update().values(role=Role.NONE))
        tx.execute(team_role.insert().values(user_pk=user.id, team="sales", role=Role.OPERATOR))
    client = create_app(home.db).test_client()
    assert client.post("/login", data={"username": "ann", "password": PASSWORD}).status_code == 303
    return client


def regions(home):
    with home.db.read() as tx:
        return [variables.get(tx, home.db.cipher, "region", team) for team in OWNERS]


@pytest.mark.parametrize(("noun", "name"), [("variables", "region"), ("connections", "db"), ("pools", "slow")])
def test_commands_touch_only_the_row_of_the_team_that_they_name(home, noun, name):
    orch, file = home.cli, home.path / "export.json"

    def shown(team):
        return orch(noun, "get", name, "--team", team, *([] if noun == "variables" else ["-o", "json"])).stdout

    assert all(text in shown(team) for team, text in OWNERS.items())
    assert [row["team"] for row in orch.json(noun, "list", "--team", "sales")] == ["sales"]
    assert "with --team: people, sales" in orch(noun, "export", file).stderr
    assert "for-sales" not in file.read_text()
    orch(noun, "export", file, "--team", "sales")
    orch(noun, "delete", name, "--team", "people")
    assert "There is no people" in orch.error(noun, "get", name, "--team", "people")
    orch(noun, "import", file, "--team", "people")
    assert "for-sales" in shown("people") and "for-all" in shown("")
    assert "Did you mean 'sales'?" in orch.error(noun, "import", file, "--team", "sale")


def test_a_new_key_encrypts_each_teams_rows_and_mixes_none_up(home):
    assert "Encrypted 6 secrets anew" in home.cli("rotate-fernet-key").stdout
    cipher.write_keys(home.path, cipher.read_keys(home.settings)[:1])
    for team, text in OWNERS.items():
        assert home.cli("variables", "get", "region", "--team", team).stdout == f"{text}\n"
        assert home.cli.json("connections", "get", "db", "--team", team)[0]["password"] == f"pw-{text}"


@pytest.mark.parametrize("root", ["/api/v1", "/api/v2"])
def test_a_teams_operator_manages_its_own_over_the_api(home, ann, root):
    one = f"{root}/variables/region"
    assert ann.get(one).json["value"] == "for-sales"
    for path in ("variables", "connections", "pools", "connections/db", "pools/slow"):
        text = ann.get(f"{root}/{path}").text
        assert "for-sales" in text and "for-people" not in text and "pw-" not in text
    assert "for-all" not in ann.get(f"{root}/variables").text + ann.get(f"{one}?team_name=").text

    for team in ("", "people"):
        body = {"key": "region", "value": "spoilt", "team_name": team}
        for answer in (
            ann.patch(one, json=body),
            ann.post(f"{root}/variables", json=body),
            ann.delete(f"{one}?team_name={team}"),
            ann.delete(f"{root}/connections/db?team_name={team}"),
            ann.delete(f"{root}/pools/slow?team_name={team}"),
        ):
            assert answer.status_code in (403, 404), answer.text
    assert ann.patch(one, json={"key": "region", "value": "south"}).status_code == 200
    assert ann.post(f"{root}/variables", json={"key": "new", "value": "1"}).json["team_name"] == "sales"
    assert regions(home) == ["for-all", "south", "for-people"]
    assert ann.delete(one).status_code == 204
    assert ann.delete(one).status_code == 403
    assert regions(home) == ["for-all", None, "for-people"]


def test_a_bulk_call_writes_the_teams_own(home, ann):
    create = {"action": "create", "action_on_existence": "overwrite", "entities": [{"key": "region", "value": "x"}]}
    assert ann.patch("/api/v2/variables", json={"actions": [create]}).json["create"]["success"] == ["region"]
    ann.patch(
        "/api/v2/variables",
        json={"actions": [create | {"entities": [{"key": "region", "value": "y", "team_name": "people"}]}]},
    )
    assert regions(home) == ["for-all", "x", "for-people"]


def test_the_pages_show_and_change_only_the_teams_own(home, ann):
    for path in ("/variables", "/connections", "/pools"):
        text = ann.get(path, follow_redirects=True).text
        assert "for-sales" in text and "for-people" not in text
    assert "for-all" not in ann.get("/variables", follow_redirects=True).text
    for team in ("", "people"):
        assert ann.get(f"/variables/edit?key=region&team={team}").status_code == 403
        assert ann.post("/variables/new", data={"key": "new", "value": "1", "team": team}).status_code == 403
    assert ann.post("/variables/new", data={"key": "new", "value": "1"}).status_code == 303
    assert home.cli("variables", "get", "new", "--team", "sales").stdout == "1\n"


@pytest.mark.parametrize("root", ["/api/v1", "/api/v2"])
def test_a_patch_keeps_what_someone_else_changes_just_before_it(home, ann, root, monkeypatch):
    def patched(path, body, other_change):
        def meanwhile(who, team):
            with home.db.write() as tx:
                tx.execute(other_change)

        monkeypatch.setattr(owners, "check_may_set", meanwhile)
        return ann.patch(f"{root}/{path}", json=body | {"description": "mine"})

    found = patched("pools/slow", {}, pool.update().values(slots=7)).json
    assert (found["slots"], found["description"]) == (7, "mine")
    found = patched("connections/db", {}, connection.update().values(port=7)).json
    assert (found["port"], found["description"]) == (7, "mine")
    assert patched("variables/region", {"key": "region"}, variable.delete()).status_code == 404
    assert regions(home) == [None] * 3


def test_showing_one_teams_values_counts_as_an_export_of_no_other(home):
    assert [row["val"] for row in home.cli.json("variables", "list", "--show-values", "--team", "sales")] == [
        "for-sales"
    ]
    entries = audit.page(admin(home.db), audit.AuditFilter(words="variable.export"), Slice(9)).rows
    assert len(entries) == 1


def test_a_teams_member_is_not_sent_to_the_homes_dags_folder(ann):
    for path in ("/", "/dags"):
        assert "Your team's DAGs appear here." in ann.get(path).text
