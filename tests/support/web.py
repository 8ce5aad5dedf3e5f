"""A real web server for a scratch home, and a plain HTTP client for it."""

import json
import re
from functools import cached_property
from unittest import mock
from urllib.parse import urlencode

import pytest
import urllib3

from orchestrator.actions import passwords, users
from tests.support.principals import admin

PASSWORD = "correct horse battery"
ROLES = ("viewer", "user", "operator", "admin")


def add_user(home, role, name=None, password=PASSWORD):
    """A hash names its own cost, so a cheap one here makes each sign-in of this user cheap too."""
    with mock.patch.object(passwords, "_COST", (2**4, 8, 1)):
        return users.create_user(admin(home.db, "test"), users.NewUser(name or role, password, role))


def bearer(home, username, name="tests"):
    return {"Authorization": f"Bearer {users.create_token(admin(home.db, 'test'), username, name)}"}


class Site:
    def __init__(self, home, command="webserver", root="/api/v1"):
        self.home, self.root = home, root
        before = len(home.service_log)
        self.process = home.start(command, "-p", 0)
        self.url = home.wait_for(lambda: re.search(r"Web: +(\S+)\n", home.service_log[before:]))[1]
        self.port = int(self.url.rpartition(":")[2])
        self.http = urllib3.PoolManager(retries=False, timeout=60)

    @cached_property
    def as_admin(self):
        return bearer(self.home, "admin")

    def request(self, method, path, **options):
        return self.http.request(method, self.url + path, redirect=False, **options)

    def api(self, method, path, body=None, *, status=200, **query):
        """The parsed answer, as an admin."""
        sent = {"body": body} if isinstance(body, str | bytes) else {"json": body}
        if query:
            path += "?" + urlencode(query, doseq=True)
        answer = self.request(method, self.root + path, headers=self.as_admin | {"Accept": "application/json"}, **sent)
        assert answer.status == status, f"{method} {path}: {answer.status} {answer.data[:500]}"
        return json.loads(answer.data or "null", parse_constant=pytest.fail)
