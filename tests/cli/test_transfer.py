"""Variables, Connections and pools."""

import json

import pytest
import sqlalchemy as sa

from orchestrator.store import inbox, schema
from tests.support.driver import Driver

AWKWARD = {
    "object": '{"value": 1}',
    "wrapper": '{"value": "x", "description": "y"}',
    "quoted": '"a string"',
    "number": "1.10",
    "spaced": '{ "a" :1 }\r\n',
    "empty": "",
    "ключ": "нуль\0\x1b[1m",
}


@pytest.fixture
def orch(home):
    return Driver(home)


@pytest.fixture
def lite(sqlite_home):
    return Driver(sqlite_home)


def import_file(orch, kind, name, content, *flags, code=0):
    path = orch.home.path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return orch(kind, "import", path, *flags, code=code)


def exported(orch, kind):
    return json.loads(orch(kind, "export", "-").stdout)


def test_a_negative_number_is_a_value_and_a_misspelt_flag_is_not(lite):
    lite("variables", "set", "offset", "-5", "--description", "Hours")
    assert lite("variables", "get", "offset").stdout == "-5\n"
    assert "--jsn" in lite.error("variables", "set", "offset", "--jsn", code=2)


def test_variables_come_back_from_an_export_exactly(orch, tmp_path):
    for key, value in AWKWARD.items():
        orch("variables", "set", key, value)
    orch("variables", "set", "object", "old", "--description", "kept")
    orch("variables", "set", "object", AWKWARD["object"])
    orch("variables", "export", tmp_path / "all.json")
    assert (tmp_path / "all.json").stat().st_mode & 0o077 == 0

    orch("db", "reset", "-y")
    assert orch.json("variables", "list") == []
    orch("variables", "import", tmp_path / "all.json")
    assert {key: orch("variables", "get", key).stdout_bytes.decode()[:-1] for key in AWKWARD} == AWKWARD
    assert {"key": "object", "description": "kept"} in orch.json("variables", "list")


def test_airflows_exports_of_variables(lite):
    written = {"two": {"value": 1}, "three": {"description": None, "value": {"a": 1}}, " flag ": True}
    import_file(lite, "variables", "v.JSON", json.dumps(written).encode("utf-16"))
    assert exported(lite, "variables") == {"two": '{\n  "value": 1\n}', "three": '{\n  "a": 1\n}', "flag": "true"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.yml", "\ufeffpin: 012345\r\nversion: 1.10\r\ncountry: NO\r\ncolour: '#fff'\r\n"),
        (".env", "\ufeff# note\r\nexport pin=012345\r\n\r\nversion = 1.10 # note\r\ncountry='NO'\r\ncolour=#fff"),
    ],
)
def test_values_stay_as_written(lite, name, content):
    import_file(lite, "variables", name, content)
    assert exported(lite, "variables") == {"pin": "012345", "version": "1.10", "country": "NO", "colour": "#fff"}


def test_what_an_import_does_to_existing_variables(lite):
    lite("variables", "--set", "a", "old")
    content = '{"a": "new", "b": "new"}'
    assert "exist: a" in import_file(lite, "variables", "v.json", content, "-a", "fail", code=1).stderr
    assert exported(lite, "variables") == {"a": "old"}
    import_file(lite, "variables", "v.json", content, "-a", "skip")
    assert exported(lite, "variables") == {"a": "old", "b": "new"}
    import_file(lite, "variables", "v.json", content)
    assert lite("variables", "-g", "a").stdout == "new\n"
    assert lite("variables", "get", "c", "-d", "fallback").stdout == "fallback\n"


@pytest.mark.parametrize("name", ["c.json", "c.yaml", "c.env"])
def test_connections_come_back_from_an_export_exactly(lite, tmp_path, name):
    lite("connections", "add", "uri", "--conn-uri", "postgres://u:p%40ss@db:5433/sales?sslmode=require")
    lite("connections", "-a", "--conn_id", "json", "--conn-json", '{"conn_type": "aws", "extra": {"n": [1]}}')
    fields = ["--conn-type", "http", "--conn-host", "https://API.example/v1", "--conn-password", "012 #'\"\n"]
    lite("connections", "add", "fields", *fields, "--conn-description", "Zürich")
    before = [lite.json("connections", "get", conn_id) for conn_id in ("uri", "json", "fields")]
    assert (before[0][0]["password"], before[0][0]["port"], before[1][0]["extra_dejson"]) == ("p@ss", 5433, {"n": [1]})

    lite("connections", "export", tmp_path / name)
    lite("connections", "delete", "uri")
    assert "2 existing connections" in lite("connections", "import", tmp_path / name).stderr
    lite("connections", "import", tmp_path / name, "--overwrite")
    assert [lite.json("connections", "get", conn_id) for conn_id in ("uri", "json", "fields")] == before


def test_secrets_are_encrypted_hidden_and_announced(orch):
    orch("variables", "set", "v", "hunter2")
    added = orch("connections", "add", "c", "--conn-uri", "http://u:hunter2@h?token=hunter2").output
    assert "hunter2" not in added + orch("connections", "list", "-o", "yaml").output
    assert "already a connection" in orch.error("connections", "add", "c", "--conn-type", "http")
    with orch.home.db.write() as tx:
        stored = [
            tx.execute(sa.select(table)).all() for table in (schema.variable, schema.connection, schema.audit_log)
        ]
        assert [note.kind for note in inbox.take(tx)] == ["secrets", "secrets"]
    assert [len(rows) for rows in stored] == [1, 1, 2]
    assert "hunter2" not in repr([[tuple(row) for row in rows] for rows in stored])


def test_pools(orch):
    orch("pools", "set", "open", "-1", "No limit")
    import_file(orch, "pools", "p.json", '{"db ": {"Slots": " 4", "description": null, "include_deferred": "True"}}')
    before = exported(orch, "pools")
    assert before["db"] == {"slots": 4, "description": None, "include_deferred": True}
    assert orch.json("pools", "set", "open", "2")[0]["description"] == "No limit"
    orch("pool", "-x", "db")
    orch("pools", "import", "-", input=json.dumps(before))
    assert exported(orch, "pools") == before
    assert orch.json("pools", "get", "open")[0]["slots"] == -1
    assert "cannot be deleted" in orch.error("pools", "delete", "default_pool")
    assert "Did you mean 'open'" in orch.error("pools", "get", "opne")


BAD_FILES = [
    ("variables", "v.json", '{"good": 1, "a": 1, "a": 2}', "'a' twice"),
    ("variables", "v.yaml", "good: 1\na: 1\na: 2", "'a' twice"),
    ("variables", "v.json", '{"good": 1, "": 2}', "cannot name a variable"),
    ("variables", "v.json", '{"good": "hunter2",\n}', "line 2"),
    ("variables", "v.json", "[" * 100_000, "nested too deeply"),
    ("variables", "v.json", "[1]", "one object"),
    ("variables", "v.json", "", "empty"),
    ("variables", "v.env", b"good=caf\xe9", "UTF-8"),
    ("connections", "c.env", "good=http://h\nhttp://u:hunter2@h?a=b", "Line 2"),
    ("connections", "c.yaml", "good: http://h\nc:\n\tpassword: hunter2", "line 3"),
    ("connections", "c.json", '{"good": "http://h", "c": {"conn_type": "a", "pasword": "hunter2"}}', "'password'"),
    ("connections", "c.json", '{"good": "http://h", "c": {"host": "h"}}', "needs a conn_type"),
    ("connections", "c.json", '{"c": {"conn_type": "a", "extra": "{hunter2"}}', "not valid JSON"),
    ("pools", "p.json", '{"good": {"slots": 1}, "p": {"slots": 1.5}}', "whole number"),
    ("pools", "p.json", '{"good": {"slots": 1}, "p": {"slots": 9999999999}}', "cannot have"),
    ("pools", "p.json", '{"p": {"slot": 1}}', "Did you mean 'slots'"),
]


def test_a_bad_file_is_refused_whole_with_its_cause(lite):
    for kind, name, content, cause in BAD_FILES:
        message = import_file(lite, kind, name, content, code=1).stderr
        assert cause in message and "hunter2" not in message and message.count("\n") == 1, message
        assert "good" not in exported(lite, kind)
    assert "No such file" in lite.error("pools", "import", "missing.json")
