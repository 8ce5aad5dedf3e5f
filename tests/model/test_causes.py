import pytest

from orchestrator.model.causes import first_line, signature


def key(error):
    return signature(first_line(error)).key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("No file s3://in/2024-01-31/a.csv", "No file s3://in/2024-02-01/a.csv"),
        ("Late since 2024-01-31T06:00:00+00:00", "Late since 2025-11-02 18:30:12.123456+05:30"),
        ("Job 0a1b2c3d-0000-4abc-8def-0123456789ab died", "Job ffffffff-1111-4abc-8def-aaaaaaaaaaaa died"),
        ("<Pool object at 0x7f3a2c> is full", "<Pool object at 0x10ffee> is full"),
        ("Expected 1,200 rows, got 7", "Expected 31 rows, got 0"),
        ("No route to 10.0.0.7", "No route to 10.0.3.21"),
        ("Cannot read /tmp/tmpab_xyz/out", "Cannot read /tmp/tmpqqrstu/out"),
        ("\nKeyError: 'a'\nwhile loading north", "KeyError: 'a'\nwhile loading south"),
    ],
)
def test_errors_that_differ_only_in_what_varies_have_one_cause(one, other):
    assert key(one) == key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("KeyError: 'price'", "KeyError: 'region'"),
        ("Bash command failed with exit code 1", "Bash command failed with exit code 137"),
        ("404 Client Error for url", "429 Client Error for url"),
        ("[Errno 28] write failed", "[Errno 13] write failed"),
        ("Connection to port 5432 refused", "Connection to port 6379 refused"),
        ("No route to db1", "No route to db2"),
    ],
)
def test_codes_and_names_tell_causes_apart(one, other):
    assert key(one) != key(other)


def test_a_first_line_has_no_carriage_return():
    assert first_line("HTTPError: 502\r\nServer: nginx") == "HTTPError: 502"
