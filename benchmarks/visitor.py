"""An admin at the web server of orch or Airflow."""

import json
import re
import secrets
import urllib.error
import urllib.request
from http.cookiejar import CookieJar
from typing import Any, NamedTuple
from urllib.parse import urlencode

from benchmarks.engines import LOOPBACK, Server
from benchmarks.home import PATIENCE


class Call(NamedTuple):
    """A request that is more than a GET."""

    method: str
    path: str
    json: object = None
    form: dict[str, Any] | None = None


class Visitor:
    """Starts the server with one worker, whose caches thus stay warm, and signs in as a browser does."""

    def __init__(self, server: Server) -> None:
        self.url = f"http://{LOOPBACK}:{server.port}"
        self.cookies = CookieJar()
        self._server, self._home = server, server.home
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self.cookies)
        )
        self._headers: dict[str, str] = {}
        password = self._create_user("admin", "-r", "Admin")
        server.service("webserver", "--hostname", LOOPBACK, "--port", str(server.port), "--workers", "1")
        server.wait_for_web_server()
        self._sign_in("admin", password)

    def become_member_of(self, team: str) -> None:
        self.cookies.clear()
        self._sign_in("member", self._create_user("member", "-r", "User", "--team", team))

    def ask(self, request: str | Call, headers: dict[str, str] | None = None) -> bytes:
        call = Call("GET", request) if isinstance(request, str) else request
        headers, body = self._headers | (headers or {}), None
        if call.json is not None:
            headers["Content-Type"], body = "application/json", json.dumps(call.json).encode()
        elif call.form is not None:
            body = urlencode(call.form, doseq=True).encode()
        sent = urllib.request.Request(self.url + call.path, body, headers, method=call.method)
        try:
            with self._opener.open(sent, timeout=PATIENCE) as answer:
                if call.method == "GET" and answer.url != sent.full_url:
                    raise self._home.invalid(f"{call.path} led to {answer.url}")
                return bytes(answer.read())
        except urllib.error.HTTPError as error:
            raise self._home.invalid(f"{call.method} {call.path}: {error.code} {error.read()[:300]!r}") from None

    def _create_user(self, name: str, *options: str) -> str:
        password = secrets.token_hex()
        self._server.command(*f"users create -u {name} -p {password} -f A -l B -e {name}@example.com".split(), *options)
        return password

    def _sign_in(self, name: str, password: str) -> None:
        login = "/login/" if self._server.program == "airflow" else "/login"
        self._take_token(self.ask(login))
        self._take_token(self.ask(Call("POST", login, form={"username": name, "password": password} | self._token)))

    def _take_token(self, page: bytes) -> None:
        """Airflow's forms need one against forgery."""
        found = re.search(rb'name="csrf_token"[^>]* (?:value|content)="([^"]+)"', page)
        self._token = {"csrf_token": found[1].decode()} if found else {}
        self._headers = {"X-CSRFToken": found[1].decode()} if found else {}
