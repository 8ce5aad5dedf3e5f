"""The home folder and its settings: defaults, then orchestrator.cfg, then `ORCH__SECTION__KEY`."""

import configparser
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from orchestrator.errors import UserError, closest

CONFIG_NAME = "orchestrator.cfg"
ENV_PREFIX = "ORCH__"
Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


class Core(Struct, frozen=True):
    executor: str = "LocalExecutor"
    parallelism: Annotated[int, Meta(ge=0)] = 32
    dags_folder: str = "dags"
    plugins_folder: str = "plugins"
    default_timezone: str = "utc"
    dags_are_paused_at_creation: bool = True
    dag_dialect: Literal["auto", "2", "3"] = "auto"
    max_active_tasks_per_dag: Positive = 16
    max_active_runs_per_dag: Positive = 16
    default_task_retries: Annotated[int, Meta(ge=0)] = 0
    max_map_length: Positive = 100_000
    dagbag_import_timeout: Seconds = 30.0
    dag_discovery_safe_mode: bool = True
    dag_ignore_file_syntax: Literal["auto", "regexp", "glob"] = "auto"
    killed_task_cleanup_time: Seconds = 10.0
    broken_file_timeout: Seconds = 300.0
    fernet_key: str = ""
    sensitive_var_conn_names: str = ""


class DatabaseOptions(Struct, frozen=True):
    sql_alchemy_conn: str = ""


class SchedulerOptions(Struct, frozen=True):
    catchup_by_default: bool | None = None


class Logging(Struct, frozen=True):
    base_log_folder: str = "logs"
    logging_level: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] = "INFO"
    max_log_megabytes: Positive = 2048


class Smtp(Struct, frozen=True):
    smtp_host: str = "localhost"
    smtp_port: Annotated[int, Meta(ge=1, le=65535)] = 25
    smtp_starttls: bool = True
    smtp_ssl: bool = False
    smtp_user: str = ""
    smtp_password: str = ""
    smtp_mail_from: str = "orch@localhost"
    smtp_timeout: Seconds = 30.0


class Webserver(Struct, frozen=True):
    base_url: str = "http://localhost:8080"


class Settings(Struct, frozen=True):
    home: Path
    written: Mapping[str, Mapping[str, str]]
    """Every option as it was written, with the sections that only DAG code reads."""
    core: Core
    database: DatabaseOptions
    scheduler: SchedulerOptions
    logging: Logging
    smtp: Smtp
    webserver: Webserver

    @property
    def dags_folder(self) -> Path:
        return self._folder(self.core.dags_folder)

    @property
    def plugins_folder(self) -> Path:
        return self._folder(self.core.plugins_folder)

    @property
    def logs_folder(self) -> Path:
        return self._folder(self.logging.base_log_folder)

    @property
    def run_folder(self) -> Path:
        """Lock files of the processes on this machine."""
        return self.home / "run"

    @property
    def database_url(self) -> str:
        return self.database.sql_alchemy_conn or f"sqlite:///{self.home / 'orchestrator.db'}"

    def _folder(self, written: str) -> Path:
        return Path(os.path.normpath(self.home / os.path.expanduser(written)))


SECTIONS: dict[str, Any] = {
    field.name: field.type for field in msgspec.structs.fields(Settings) if field.name not in ("home", "written")
}


def find_home(environ: Mapping[str, str] = os.environ) -> Path:
    if chosen := environ.get("ORCH_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path.cwd() if Path(CONFIG_NAME).is_file() else Path.home() / "orchestrator"


@functools.cache
def settings() -> Settings:
    """This process's settings, read once."""
    return load(find_home())


def load(home: Path, environ: Mapping[str, str] = os.environ) -> Settings:
    written = _read_file(home / CONFIG_NAME)
    for name, value in environ.items():
        section, _, key = name.removeprefix(ENV_PREFIX).lower().partition("__")
        if name.startswith(ENV_PREFIX) and key:
            written.setdefault(section, {})[key] = value
    sections = {name: _section(name, written.get(name, {})) for name in SECTIONS}
    return Settings(home=home, written=written, **sections)


def _read_file(path: Path) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise UserError(f"{path} cannot be read: {error}") from None
    # Airflow's files double each percent sign; a single one, as in `%40`, means itself.
    return {
        section.strip().lower(): {key: value.replace("%%", "%") for key, value in parser[section].items()}
        for section in parser.sections()
    }


def _section(name: str, written: Mapping[str, str]) -> Any:
    kinds = {field.name: field.type for field in msgspec.structs.fields(SECTIONS[name])}
    values = {}
    for key, text in written.items():
        if key not in kinds:
            if meant := closest(key, kinds, cutoff=0.85):
                raise UserError(f"There is no option [{name}] {key}. Did you mean {meant!r}?")
            continue
        try:
            values[key] = msgspec.convert(text, kinds[key], strict=False)
        except msgspec.ValidationError as error:
            raise UserError(f"[{name}] {key} = {text}: {error}") from None
    return SECTIONS[name](**values)
