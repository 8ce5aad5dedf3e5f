"""Files to import that are well formed, and cannot be stored."""

import pytest

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("kind", "name", "text", "cause"),
    [
        ("variables", "v.yaml", ALIASES, "With its aliases written out, the file is larger than 64 MB"),
        ("variables", "v.yaml", "a: &a [*a]", "nested too deeply"),
        ("pools", "p.json", r'{"p": {"slots": 1, "description": "\ud83d"}}', "description of pool 'p' holds half"),
        ("connections", "c.json", r'{"c": {"conn_type": "ht\u0000tp"}}', "needs a conn_type"),
        ("connections", "c.yaml", f"c: {{conn_type: http, port: '{'9' * 5000}'}}", "a number up to 65535"),
    ],
    ids=["aliases", "cycle", "surrogate", "NUL", "port"],
)
def test_the_cause_is_named(sqlite_module_home, kind, name, text, cause):
    assert cause in sqlite_module_home.cli.error(kind, "import", sqlite_module_home.write(name, text))
