"""Which databases the tests run on: `ORCH_TEST_DATABASES=mariadb pytest`, or a list with commas."""

import os

CHOSEN = os.environ.get("ORCH_TEST_DATABASES", "sqlite,postgres").split(",")


def new_database(request, kind):
    """The URL of an empty one, or None for the home's own SQLite file."""
    return None if kind == "sqlite" else request.getfixturevalue(f"{kind}_server").new_database()
