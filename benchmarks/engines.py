"""How each engine is set up and started, and how it is made to run a DAG file."""

import http.client
import secrets
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import ClassVar

from benchmarks import peers
from benchmarks.home import Home, Mark
from tests.support import postgres
from tests.support.waiting import free_port

SLOTS = 4
LOOPBACK = "127.0.0.1"


@dataclass
class Lab:
    """What all the measurements of one run share."""

    programs: dict[str, Path]
    postgres: postgres.Server | None
    window: float
    """The seconds for which a slow engine's rate, or an idle engine's cost, is watched."""
    peers: Path
    cache: Path
    templates: dict[str, str] = field(default_factory=dict)
    """Migrated databases, by engine."""

    def new_database(self, template: str = "template1") -> str:
        assert self.postgres
        return str(self.postgres.new_database(template)).replace("postgresql:", "postgresql+psycopg2:", 1)


class Engine:
    """One throwaway installation."""

    name: ClassVar[str]
    title: ClassVar[str]
    environment: ClassVar[str]
    needs_postgres: ClassVar[bool] = False

    def __init__(self, lab: Lab, folder: Path, size: int) -> None:
        self.lab = lab
        self.size = size
        self.home = Home(folder, lab.programs[self.environment], size)

    def work_through(self, dag_file: str) -> list[Mark]:
        """Run a file that starts `size` tasks."""
        raise NotImplementedError


class Luigi(Engine):
    name, title, environment = "luigi", "Luigi 3.8", "luigi"

    def work_through(self, dag_file: str) -> list[Mark]:
        self.home.add("luigi_flows")
        self.home.run("python", "dags/luigi_flows.py", dag_file, str(SLOTS))
        return self.home.checked_marks(self.size)


class Dbos(Engine):
    name, title, environment = "dbos", "DBOS 3.9", "dbos"

    def work_through(self, dag_file: str) -> list[Mark]:
        self.home.add("dbos_flows")
        self.home.run("python", "dags/dbos_flows.py", str(SLOTS))
        return self.home.checked_marks(self.size)


class Server(Engine):
    """orch or Airflow, which share their DAG files, commands and options."""

    program: ClassVar[str]
    is_slow: ClassVar[bool] = False

    def __init__(self, lab: Lab, folder: Path, size: int) -> None:
        super().__init__(lab, folder, size)
        self.port = free_port()
        self.home.env[f"{self.program.upper()}_HOME"] = str(folder)
        self.configure("core", parallelism=SLOTS, dags_are_paused_at_creation=False)
        self.use_database(lab.new_database() if self.needs_postgres else f"sqlite:///{folder}/orchestrator.db")

    def configure(self, section: str, **options: object) -> None:
        self.home.env |= {f"{self.program}__{section}__{key}".upper(): str(value) for key, value in options.items()}

    def use_database(self, url: str) -> None:
        self.home.database_url = url
        self.configure("database", sql_alchemy_conn=url)

    def command(self, *words: str) -> float:
        return self.home.run(self.program, *words)

    def usual_seconds(self, *words: str) -> float:
        return median(self.command(*words) for _ in range(1 if self.is_slow else 3))

    def service(self, *words: str) -> None:
        self.home.start(self.program, *words)

    def prepare(self) -> None:
        """Make the tables, untimed."""
        self.command("db", "migrate")

    def parse(self) -> None:
        """Load the DAG files into the database, with no scheduler up."""
        raise NotImplementedError

    def start(self) -> None:
        self.service("scheduler", "--skip-serve-logs")

    def start_from_nothing(self) -> None:
        self.start()

    def start_with_web_server(self) -> None:
        self.start()
        self.service("webserver", "--hostname", LOOPBACK, "--port", str(self.port))
        self.wait_for_web_server()

    def start_celery_worker(self) -> None:
        self.service("celery", "worker", "-c", str(SLOTS))

    def start_with_celery(self) -> None:
        port = free_port()
        self.home.start("redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", "")
        self.home.wait_for("Redis", lambda: _listens(port))
        self.configure("core", executor="CeleryExecutor", parallelism=32)  # The worker has the slots; a queue helps.
        self.configure("celery", broker_url=f"redis://{LOOPBACK}:{port}/0")
        self.start_celery_worker()
        self.start()

    def wait_for_web_server(self) -> None:
        self.home.wait_for("the web server", lambda: _answers(self.port))

    def work_through(self, dag_file: str) -> list[Mark]:
        self.home.add(dag_file)
        self.prepare()
        self.start()
        return self.finish(self.size)

    def finish(self, tasks: int) -> list[Mark]:
        """Wait until that many tasks have started and their runs have succeeded, or a slow engine's time is up."""
        if self.is_slow:
            self.wait_for_marks(2 * SLOTS)
            end = self.home.marks()[0].time + self.lab.window
            self.home.wait_for("the window", lambda: time.time() > end or len(self.home.marks()) >= tasks)
            self._refuse_failures()
            return self.home.checked_marks()
        self.wait_for_marks(tasks)
        self.home.wait_for("the runs to end", lambda: not self.home.count("dag_run", "state in ('queued', 'running')"))
        self._refuse_failures()
        return self.home.checked_marks(tasks)

    def wait_for_marks(self, count: int) -> None:
        def reached() -> bool:
            seen = len(self.home.marks())
            if seen == progress[-1] > 0:  # The database is left alone while tasks are being timed.
                self._refuse_failures()
            progress.append(seen)
            return seen >= count

        progress = [0]
        self.home.wait_for(f"{count} tasks to start", reached, pause=0.25)

    def _refuse_failures(self) -> None:
        if failed := self.home.count("task_instance", "state = 'failed'"):
            raise self.home.invalid(f"{failed} tasks failed")


class Orch(Server):
    name, title, environment, program = "orch", "orch, SQLite", peers.ORCH, "orch"

    def parse(self) -> None:
        self.command("dags", "list")

    def start_standalone(self) -> None:
        self.service("standalone", "--hostname", LOOPBACK, "--port", str(self.port))
        self.wait_for_web_server()


class OrchOnPostgres(Orch):
    name, title, needs_postgres = "orch-postgres", "orch, PostgreSQL", True


class OrchOverHttps(OrchOnPostgres):
    """Its Celery worker has only the web server's address, its certificate and a token."""

    name, title = "orch-https", "orch, PostgreSQL, worker on HTTPS"

    def start_celery_worker(self) -> None:
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem")
        names = ("-subj", "/CN=orch", "-addext", f"subjectAltName=IP:{LOOPBACK}", "-out", "cert.pem")
        self.home.run("openssl", "req", "-x509", *key, *names)
        token = secrets.token_hex(24)
        self.configure("webserver", web_server_ssl_cert="cert.pem", web_server_ssl_key="key.pem", worker_token=token)
        self.service("webserver", "--hostname", LOOPBACK, "--port", str(self.port))
        servers = self.home.env
        self.home.env = {name: value for name, value in servers.items() if not name.startswith("ORCH__")}
        self.configure("workers", server_url=f"https://{LOOPBACK}:{self.port}", ca_file="cert.pem", token=token)
        super().start_celery_worker()
        self.home.env = servers


class Airflow(Server):
    program, needs_postgres, is_slow = "airflow", True, True
    tuning: ClassVar[dict[str, object]]

    def __init__(self, lab: Lab, folder: Path, size: int) -> None:
        super().__init__(lab, folder, size)
        self.configure("core", executor="LocalExecutor", load_examples=False)

    def prepare(self) -> None:
        if self.name not in self.lab.templates:
            super().prepare()
            self.lab.templates[self.name] = str(self.home.database_url).rpartition("/")[2]
        self.use_database(self.lab.new_database(self.lab.templates[self.name]))

    def parse(self) -> None:
        self.command("dags", "reserialize")

    def start(self) -> None:
        self.configure("scheduler", **self.tuning)
        super().start()

    def start_from_nothing(self) -> None:
        super().prepare()
        self.start()


class Airflow2(Airflow):
    name, title, environment = "airflow2", "Airflow 2.11", "af2"
    tuning = {"scheduler_idle_sleep_time": 0.05, "schedule_after_task_execution": False, "max_tis_per_query": SLOTS}

    def start_with_web_server(self) -> None:
        """Untuned, because the tuning buys speed with idle CPU."""
        self.home.env = {key: value for key, value in self.home.env.items() if "__SCHEDULER__" not in key}
        super().start_with_web_server()

    def start_celery_worker(self) -> None:
        self.service("celery", "worker", "-c", str(SLOTS), "--skip-serve-logs", "--without-mingle", "--without-gossip")


class Airflow3(Airflow):
    name, title, environment = "airflow3", "Airflow 3.3", "af3"
    tuning = {"scheduler_idle_sleep_time": 0.1}

    def start(self) -> None:
        self.configure("core", execution_api_server_url=f"http://{LOOPBACK}:{self.port}/execution/")
        self.configure("api_auth", jwt_secret=secrets.token_hex(64))
        self.service("api-server", "--host", LOOPBACK, "--port", str(self.port))
        self.service("dag-processor")
        self.wait_for_web_server()  # A task that cannot reach it fails.
        super().start()


ENGINES: dict[str, type[Engine]] = {
    each.name: each for each in (Orch, OrchOnPostgres, OrchOverHttps, Airflow2, Airflow3, Luigi, Dbos)
}


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _answers(port: int) -> bool:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status < 500
    except OSError:
        return False
    finally:
        connection.close()
