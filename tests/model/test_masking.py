import json
import shlex
import time
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import UserError
from orchestrator.model import connections, values
from orchestrator.model.masking import Masker, mask_address, mask_urls, passwords_of_address, secrets_within
from orchestrator.model.redaction import redact, shown_value, unmask


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("abc", min_size=4, max_size=6), max_size=3), st.lists(st.text("abc\n", max_size=7)))
def test_how_a_stream_is_cut_makes_no_difference(secrets, chunks):
    masker = Masker(secrets)
    streamed = b"".join(masker.feed(chunk.encode()) for chunk in chunks) + masker.flush()
    assert streamed.decode() == masker.mask("".join(chunks))


def test_a_secret_is_masked_as_urls_and_json_spell_it():
    assert Masker(['p@ss "wörd']).mask('x://u:p%40ss%20%22w%C3%B6rd@h "p@ss \\"w\\u00f6rd"') == 'x://u:***@h "***"'


ESCAPES = [str, repr, json.dumps, lambda text: json.dumps(text, ensure_ascii=False), lambda text: repr(f'"{text}"')]


@pytest.mark.parametrize("secret", ["HEAD it's/ö TAIL", 'HEAD\\ "a" +TAIL', "HEAD-1\r\nTAIL-2\n"])
def test_a_secret_is_masked_in_one_spelling_within_another(secret):
    masker = Masker([secret])
    for inner in ESCAPES:
        for outer in (*ESCAPES, quote, quote_plus, shlex.quote, lambda text: repr(text.encode())):
            shown = masker.mask(outer(inner(secret)))
            assert "HEAD" not in shown
            assert "TAIL" not in shown


def test_each_line_of_a_secret_is_masked():
    assert Masker(["KEY-1\nKEY-2"]).mask("out: KEY-1\nout: KEY-2") == "out: ***\nout: ***"


@pytest.mark.parametrize(
    "shown",
    [
        "postgresql://me:***@db:5432/sales",
        "postgresql://me@db/sales?sslmode=require&password=***&sslpassword=***",
        "redis://:***@a:6379/0;redis://:***@b:6379/0",
        "jdbc:sqlserver://db;user=me;PWD=***;encrypt=true",
        "https://[::1]:8443/hook?access_token=***",
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "p@ss:w%2Frd"])
def test_a_password_is_masked_wherever_it_stands_in_a_url(shown, password):
    url = shown.replace("***", password)
    assert mask_address(url) == shown
    assert password in passwords_of_address(url)
    assert mask_urls(f"Cannot reach {url} for me@example.com") == f"Cannot reach {shown} for me@example.com"


def test_what_only_looks_like_a_password_stays():
    text = "http://h:8080/users/a@b.c ['http://h:80','a@b.c'] docker://app:v1@sha256:12 abfss://box@account/x?a=1"
    assert mask_urls(text) == text


def test_a_long_list_of_urls_is_searched_in_linear_time():
    start = time.process_time()
    for text in ("s3://bucket:key," * 20_000, "://a:" + "@" * 50_000):
        mask_urls(text)
    assert time.process_time() - start < 2


def test_only_secrets_are_redacted():
    plain = {"max_tokens": 4096, "use_token": True, "password": None, "rows": [(1, "a")]}
    assert redact(plain) is plain
    assert redact({"db": [{"Password": 1234, "pin": "x"}]}, "pin") == {"db": [{"Password": "***", "pin": "***"}]}


def test_a_value_carries_its_secrets_into_each_item_that_holds_them():
    text = values.with_secrets(values.dumps(["use hunter2", ("plain",)]), ["hunter2", "absent"])
    assert values.loads(text) == ["use hunter2", ("plain",)]
    assert shown_value(text) == ["use ***", ["plain"]]
    assert [values.secrets_of(item) for item in values.items_of(text)] == [["hunter2"], []]


def test_masks_that_are_sent_back_stand_for_the_secrets():
    real = {"host": "a", "password": "old!", "url": "x://u:pw@a"}
    shown = redact(real)
    assert unmask(shown | {"host": "b"}, shown, real, "db") == real | {"host": "b"}
    assert unmask(shown | {"password": "new***"}, shown, real, "db") == real | {"password": "new***"}
    with pytest.raises(UserError, match="'url' was changed"):
        unmask(shown | {"url": "x://u:***@b"}, shown, real, "db")


def test_secrets_are_found_under_headers_and_in_connection_strings():
    value = {
        "headers": {"X-Api-Key": "first"},
        "access_key": "second",
        "target": "host=h password=third user=u",
        "odbc": "Server=s;PWD=fourth;",
    }
    assert set(secrets_within(value)) == {"first", "second", "third", "fourth"}


@pytest.mark.parametrize(
    ("host", "secrets"),
    [
        ("https://me:hunter2@example.com", {"hunter2"}),
        ("me:hunter2@example.com:8080", {"hunter2"}),
        ("password=hunter2 host=db", {"hunter2"}),
        ("example.com:8080", set()),
        ("jdbc:oracle:thin:@db:1521", set()),
    ],
)
def test_a_password_in_a_host_is_a_secret_of_its_connection(host, secrets):
    assert set(connections.secrets_of(connections.from_fields("db", {"conn_type": "http", "host": host}))) == secrets
