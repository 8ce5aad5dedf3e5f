"""A throwaway PostgreSQL server, from the programs on this machine."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg2
import pytest

from tests.support.waiting import free_port


def find_programs():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Server:
    def __init__(self, durable=False):
        self.programs = find_programs() or pytest.skip("PostgreSQL's initdb is not installed")
        self.port = free_port()
        self._durable = durable
        self._numbers = itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="orch-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        self._create()
        self.start()
        return self

    def _create(self):
        self._run("initdb", "--username=orch", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def __exit__(self, *_):
        self.stop("immediate", check=False)
        # Hundreds of databases take a minute to delete, and nothing depends on it.
        subprocess.run(["sh", "-c", 'rm -rf "$0" >/dev/null 2>&1 &', self.folder], check=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -N 200" + ("" if self._durable else " -F")
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", options)

    def stop(self, mode="fast", check=True):
        self._run("pg_ctl", "stop", "--wait", "--mode", mode, check=check)

    def url(self, database):
        return f"postgresql://orch@127.0.0.1:{self.port}/{database}"

    def new_database(self, template="template1"):
        name = f"test_{next(self._numbers)}"
        connection = psycopg2.connect(self.url("postgres"))
        connection.autocommit = True
        connection.cursor().execute(f"create database {name} template {template}")
        connection.close()
        return self.url(name)

    def _run(self, program, *arguments, check=True):
        command = [self.programs / program, "--pgdata", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=check, stdout=subprocess.DEVNULL)
