"""What stands beside or before a PostgreSQL server in production: a replica, PgBouncer, and a network."""

import contextlib
import socket
import subprocess
import threading
import time

import psycopg2

from tests.support import postgres
from tests.support.waiting import free_port, wait_for


def ask(url, statement):
    with contextlib.closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Replica(postgres.Server):
    """The primary confirms no commit that this server does not have."""

    def __init__(self, primary):
        super().__init__()
        self._primary = primary.url("postgres")

    def __enter__(self):
        super().__enter__()
        ask(self._primary, "alter system set synchronous_standby_names = '*'")
        ask(self._primary, "alter system set synchronous_commit = 'remote_apply'")
        ask(self._primary, "select pg_reload_conf()")
        wait_for(lambda: ask(self._primary, "select sync_state from pg_stat_replication") == [("sync",)])
        return self

    def _create(self):
        self._run("pg_basebackup", "--dbname", self._primary, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")


@contextlib.contextmanager
def pgbouncer(server):
    """Yields its port. Its sessions take turns, so that a client seldom meets the same one twice."""
    port, config, users = free_port(), server.folder / "pgbouncer.ini", server.folder / "users"
    users.write_text('"orch" ""\n')
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\nserver_round_robin = 1\n"
        "default_pool_size = 10\n"
    )
    with subprocess.Popen(["/usr/sbin/pgbouncer", "--quiet", config], user=server.folder.owner()) as process:
        try:
            wait_for(lambda: _listens(port))
            yield port
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def distant(server, latency):
    """Yields a port at which each request reaches the server `latency` seconds late."""

    def carry(source, target, delay):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                time.sleep(delay)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client, upstream = listener.accept()[0], socket.create_connection(("127.0.0.1", server.port))
                for way in ((client, upstream, latency), (upstream, client, 0)):
                    threading.Thread(target=carry, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
