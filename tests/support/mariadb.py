"""A throwaway MariaDB server, from the programs on this machine."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pymysql
import pytest

from tests.support.waiting import free_port, wait_for


def find_program():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


class Server:
    """Its defaults are left as wrong for orch as they come: Latin-1, blind to case, REPEATABLE READ, not in UTC."""

    def __init__(self, durable=False):
        self.program = find_program() or pytest.skip("MariaDB's mariadbd is not installed")
        self.port = free_port()
        self._durable = durable
        self._numbers = itertools.count()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="orch-mariadb-"))
        self._options = ["--no-defaults", f"--datadir={self.folder / 'data'}", f"--tmpdir={self.folder}"]
        self._options += ["--innodb-log-file-size=16M", "--innodb-file-per-table=off"]
        self._options += [] if self._durable else ["--innodb-flush-log-at-trx-commit=2", "--debug-no-sync"]
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self._options.append("--user=nobody")
        install = ["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, cwd=self.folder, check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        options = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        options += ["--max-connections=300", "--default-time-zone=-07:00"]
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen([self.program, *self._options, *options], stdout=log, stderr=log)
        wait_for(self._answers, explain=(self.folder / "log").read_text)

    def stop(self, mode="fast"):
        self.process.kill() if mode == "immediate" else self.process.terminate()
        self.process.wait()

    def url(self, database):
        return f"mysql://root@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self._execute(f"create database {name}")
        return self.url(name)

    def _execute(self, statement):
        with pymysql.connect(host="127.0.0.1", port=self.port, user="root") as connection:
            connection.cursor().execute(statement)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self._execute("select 1")
        except pymysql.OperationalError:
            return False
        return True
