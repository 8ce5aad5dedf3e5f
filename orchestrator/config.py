"""The home folder and its settings: defaults, `AIRFLOW__` variables, orchestrator.cfg, then `ORCH__` variables."""

import configparser
import contextlib
import functools
import json
import os
import re
import resource
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct

from orchestrator.errors import UserError, closest
from orchestrator.model import options as sections
from orchestrator.model import ports, teams
from orchestrator.model.alerts import Rule
from orchestrator.model.teams import Team

__version__ = "0.1.0"
PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
IS_LINUX = hasattr(resource, "prlimit")
"""Only Linux has that call. Without it, orch keeps to what macOS has, and runs no author's code in a fork."""
CONFIG_NAME = "orchestrator.cfg"
ENV_PREFIX, AIRFLOW_PREFIX = "ORCH__", "AIRFLOW__"
HANDED_OPTIONS = "ORCH_OPTIONS"
"""In a process that may not read the config, this variable holds what stands in for it: JSON, by the home's path."""
MARK_VARIABLE = "ORCH_MARK"
"""On macOS, this tells a worker's keepers where to record their children."""
NO_DATABASE = "withheld://"
Written = Mapping[str, Mapping[str, str]]
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
BY_DIALECT = ("catchup_by_default", "create_cron_data_intervals", "create_delta_data_intervals")
"""Unless they are set, these options of [scheduler] are true in dialect 2 and false in dialect 3."""
READ_BY_EXECUTORS = ("celery_broker_transport_options", "celery_kubernetes_executor", "local_kubernetes_executor")
"""These sections have no fields, since an executor reads them as they were written."""

_QUOTED = r""""[^"]*"|'[^']*'|“.*”|‘.*’"""
_INDENTED_OPTION = r"(?i)\s+(?!(cn|ou)=)[\w-]+\s*(=|: )"
"""An LDAP name in a list of groups only looks like one."""
MOVED = {
    ("core", "sql_alchemy_conn"): ("database", "sql_alchemy_conn"),
    ("core", "base_log_folder"): ("logging", "base_log_folder"),
    ("core", "logging_level"): ("logging", "logging_level"),
    ("core", "log_format"): ("logging", "log_format"),
    ("core", "non_pooled_task_slot_count"): ("core", "default_pool_task_slot_count"),
    ("admin", "sensitive_variable_fields"): ("core", "sensitive_var_conn_names"),
    ("core", "dag_concurrency"): ("core", "max_active_tasks_per_dag"),
    ("core", "remote_logging"): ("logging", "remote_logging"),
    ("core", "remote_base_log_folder"): ("logging", "remote_base_log_folder"),
    ("scheduler", "scheduler_zombie_task_threshold"): ("scheduler", "task_instance_heartbeat_timeout"),
    ("celery", "default_queue"): ("operators", "default_queue"),
    ("api", "base_url"): ("webserver", "base_url"),
    ("api", "port"): ("webserver", "web_server_port"),
    ("api", "ssl_cert"): ("webserver", "web_server_ssl_cert"),
    ("api", "ssl_key"): ("webserver", "web_server_ssl_key"),
    ("api", "workers"): ("webserver", "workers"),
    ("api_auth", "jwt_expiration_time"): ("webserver", "token_lifetime_seconds"),
    ("fab", "enable_proxy_fix"): ("webserver", "enable_proxy_fix"),
    ("fab", "session_lifetime_minutes"): ("webserver", "session_lifetime_minutes"),
}
"""Other versions of Airflow keep these options elsewhere. Within one source, our own spelling wins."""
MOVED |= {("kubernetes", key): ("kubernetes_executor", key) for key in sections.Kubernetes.__struct_fields__}
MOVED |= {
    ("scheduler", f"statsd_{key}"): ("metrics", f"statsd_{key}")
    for key in ("on", "host", "port", "prefix", "datadog_enabled", "datadog_tags", "datadog_metrics_tags")
}
MOVED |= {
    (section, f"statsd_{kind}_list"): ("metrics", f"metrics_{kind}_list")
    for section in ("metrics", "scheduler")
    for kind in ("allow", "block")
}
_NOT_MISSPELT = {
    "celery.json_logs",
    "config_file",
    "fab_logging_level",
    "state_store.backend",
    "task_instance_heartbeat_sec",
}
"""These options of Airflow mean nothing here, and look like one of ours."""
_INSTALLATION = {
    "core": ("dags_folder", "executor", "fernet_key", "plugins_folder"),
    "logging": ("base_log_folder", "remote_base_log_folder", "remote_logging"),
    "webserver": ("web_server_host", "web_server_port", "workers"),
    "celery": ("broker_url",),
}
"""With [database], these say where an installation is, so Airflow's variables for them are about Airflow's."""


class Settings(Struct, frozen=True):
    home: Path
    written: Written
    """This holds every option as it was written, with the sections that only DAG code reads."""
    core: sections.Core
    database: sections.DatabaseOptions
    scheduler: sections.SchedulerOptions
    operators: sections.Operators
    sensors: sections.Sensors
    state_store: sections.StateStore
    workers: sections.Workers
    callbacks: sections.Callbacks
    logging: sections.Logging
    metrics: sections.Metrics
    traces: sections.Otlp
    secrets: sections.SecretsOptions
    providers: sections.Providers
    email: sections.Email
    smtp: sections.Smtp
    webserver: sections.Webserver
    sign_in: sections.SignIn
    celery: sections.Celery
    dask: sections.Dask
    kubernetes_executor: sections.Kubernetes
    teams: Mapping[str, Team]
    alerts: Mapping[str, Rule]

    @property
    def dags_folder(self) -> Path:
        return self.folder(self.core.dags_folder)

    @property
    def plugins_folder(self) -> Path:
        return self.folder(self.core.plugins_folder)

    @property
    def logs_folder(self) -> Path:
        return self.folder(self.logging.base_log_folder)

    @property
    def run_folder(self) -> Path:
        """The processes on this machine keep their lock files here."""
        return self.home / "run"

    @property
    def database_url(self) -> str:
        return os.path.expandvars(self.database.sql_alchemy_conn) or f"sqlite:///{self.home / 'orchestrator.db'}"

    @property
    def is_confined(self) -> bool:
        """This is true in a process that was handed some of the options, and has no way to the database."""
        return self.database.sql_alchemy_conn == NO_DATABASE

    @property
    def needs_exporter(self) -> bool:
        return self.metrics.is_pushed or self.metrics.prometheus_on or self.traces.otel_on

    def folder(self, written: str) -> Path:
        return _folder_in(self.home, os.path.expanduser(os.path.expandvars(written)))


@functools.cache
def _folder_in(home: Path, folder: str) -> Path:
    return Path(os.path.normpath(home / folder))


SECTIONS: dict[str, Any] = {
    field.name: field.type
    for field in msgspec.structs.fields(Settings)
    if isinstance(field.type, type) and issubclass(field.type, Struct)
}
NAMED_SECTIONS: dict[str, Any] = {"team": Team, "alert": Rule}
"""There may be any number of these, such as [team.sales] and [team.finance]."""


def _kind_of(section: str) -> Any:
    """Return the class of one of our sections, or None if the section is not ours."""
    family, dot, _ = section.partition(".")
    return NAMED_SECTIONS.get(family) if dot else SECTIONS.get(section)


def find_home(environ: Mapping[str, str] = os.environ) -> Path:
    if chosen := environ.get("ORCH_HOME"):
        return Path(os.path.expanduser(chosen)).absolute()
    return Path.cwd() if Path(CONFIG_NAME).is_file() else Path.home() / "orchestrator"


@functools.cache
def settings() -> Settings:
    """Return this process's settings, which are read once."""
    found: Settings = ports.test_settings() if ports.test_settings else load(find_home())
    return found


def load(home: Path, environ: Mapping[str, str] = os.environ) -> Settings:
    in_file = json.loads(environ.get(HANDED_OPTIONS, "{}")).get(str(home)) or read_file(home / CONFIG_NAME)
    written = merged(in_file, read_environment(environ))
    for section, key, text in _inherited(environ):
        if not written.setdefault(section, {}).get(key):
            written[section][key] = text
    for section in written:
        if not _kind_of(section):
            _check_section(section, written[section])
    fixed = {name: typed(name, written.get(name, {})) for name in SECTIONS}
    loaded = Settings(
        home=home, written=written, teams=_named("team", written), alerts=_named("alert", written), **fixed
    )
    _check_time_zone(loaded.core.default_timezone)
    return loaded


def merged(under: Written, over: Written) -> dict[str, dict[str, str]]:
    return {section: {**under.get(section, {}), **over.get(section, {})} for section in (*under, *over)}


def _named(family: str, written: Written) -> dict[str, Any]:
    found = {}
    for section in sorted(name for name in written if name.startswith(f"{family}.")):
        name = section.partition(".")[2]
        if not re.fullmatch(teams.NAME, name):
            raise UserError(f"The name in [{section}] must be a letter, then up to 49 letters, digits, - or _.")
        found[name] = typed(section, written[section])
    return found


def in_force(now: Settings, dialect: int | None = None) -> dict[str, dict[str, Any]]:
    """Return each option, with paths and unset ones worked out. `dialect` counts unless [core] dag_dialect is set."""
    values = {name: msgspec.structs.asdict(getattr(now, name)) for name in SECTIONS}
    values["core"] |= {"dags_folder": str(now.dags_folder), "plugins_folder": str(now.plugins_folder)}
    values["logging"]["base_log_folder"] = str(now.logs_folder)
    values["database"]["sql_alchemy_conn"] = now.database_url
    if dialect := dialect if now.core.dag_dialect == "auto" else int(now.core.dag_dialect):
        values["scheduler"] |= {key: dialect == 2 for key in BY_DIALECT if values["scheduler"][key] is None}
    return values


def as_text(value: Any) -> str:
    """A whole number of seconds has no decimals, so that it can be read as an integer."""
    return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")


def read_file(path: Path) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_file(lines := list(_dedented(path.read_text(encoding="utf-8-sig"))))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise UserError(f"{path} is not text in UTF-8. Save it again in that encoding.") from None
    except configparser.MissingSectionHeaderError as error:
        raise UserError(f"Line {error.lineno} of {path} stands before any section, such as [core].") from None
    except configparser.ParsingError as error:  # Its own message repeats the line, which may hold a password.
        raise UserError(f"Line {error.errors[0][0]} of {path} is not `option = value` or `[section]`.") from None
    _refuse_second_source(path, lines)
    # A team of people only may have no option, so its header alone counts.
    named = (name.strip().lower() for name in parser.sections() if "." in name and _kind_of(name.strip().lower()))
    # Airflow's files double each percent sign; a single one, as in `%40`, means itself.
    return {name: dict[str, str]() for name in named} | _by_section(
        [(name, key, value.replace("%%", "%")) for name in parser.sections() for key, value in parser[name].items()]
    )


def _refuse_second_source(path: Path, lines: list[str]) -> None:
    """A section that was copied and not renamed would give one team's code the secrets of another."""
    section, first = "", dict[str, int]()
    for number, line in enumerate(map(str.lower, lines), 1):
        if header := configparser.ConfigParser.SECTCRE.match(line):
            section = header["header"].strip()
        elif section.startswith("team.") and re.match(r"(git|dags)\s*[=:]\s*\S", line):
            earlier = first.setdefault(section, number)
            if earlier != number:
                raise UserError(f"Lines {earlier} and {number} of {path} both give [{section}] its code. It takes one.")


def read_environment(environ: Mapping[str, str]) -> dict[str, dict[str, str]]:
    found = []
    for name in (name for name in environ if name.startswith(ENV_PREFIX)):
        section, _, key = name.removeprefix(ENV_PREFIX).partition("__")
        if section.lower() in NAMED_SECTIONS:  # A shell allows no dot in a name: ORCH__TEAM__SALES__GIT.
            own_name, _, key = key.rpartition("__") if "__" in key else (key, "", "")
            section = f"{section}.{own_name}"
        if not key:
            raise UserError(f"{name} names no option. Write it like {ENV_PREFIX}CORE__DAGS_FOLDER.")
        found.append((section, key, environ[name]))
    return _by_section(found)


def read_airflow_environment(environ: Mapping[str, str]) -> dict[str, dict[str, str]]:
    names = (name for name in environ if name.startswith(AIRFLOW_PREFIX))
    parts = ((name.removeprefix(AIRFLOW_PREFIX).partition("__"), environ[name]) for name in names)
    return _by_section([(section, key, text) for (section, _, key), text in parts if key])


def ours_called(section: str, key: str) -> tuple[str, str] | None:
    """Return orch's own name for an option, if orch has it."""
    is_ours = section in SECTIONS and key in SECTIONS[section].__struct_fields__
    return (section, key) if is_ours else MOVED.get((section, key))


def variable_for(section: str, key: str, prefix: str = ENV_PREFIX) -> str:
    return f"{prefix}{section}__{key}".upper()


def without_indirection(key: str) -> str:
    """Airflow fetches `KEY_cmd` from a command, and `KEY_secret` from its secrets backend."""
    return re.sub("_(cmd|secret)$", "", key)


def is_about_installation(section: str, key: str) -> bool:
    section, key = ours_called(section, without_indirection(key)) or (section, key)
    return section == "database" or key in _INSTALLATION.get(section, ())


def _inherited(environ: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """A value that orch does not take is left out, and `airflow_options.review` refuses it."""
    for section, options in read_airflow_environment(environ).items():
        for key, text in options.items():
            if section in READ_BY_EXECUTORS:
                yield section, key, text
            elif ours_called(section, key) == (section, key) and not is_about_installation(section, key):
                with contextlib.suppress(UserError):
                    typed(section, {key: text})
                    yield section, key, text


def bare(text: str, comment: str = r"(^|\s)[#;].*") -> str:
    """Strip the spaces or quotes around a value, and a comment after it."""
    quoted = re.fullmatch(rf"\s*({_QUOTED})\s*({comment})?", text)
    return quoted[1][1:-1] if quoted else re.sub(comment, "", text).strip()


def _dedented(text: str) -> Iterator[str]:
    """An indented line continues a value, but in our own sections one that looks like an option is one."""
    is_ours = True
    for line in text.split("\n"):
        header = re.fullmatch(r"\s*\[([\w .-]+)\]\s*([#;].*)?", line)
        name = header[1].strip().lower() if header else ""
        if _kind_of(name) or (is_ours and (header or re.match(_INDENTED_OPTION, line))):
            line = line.lstrip()
        if header:
            is_ours = bool(_kind_of(name))
        yield line


def _by_section(options: list[tuple[str, str, str]]) -> dict[str, dict[str, str]]:
    written: dict[str, dict[str, str]] = {}
    for section, key, value in options:
        section, key = section.strip().lower(), key.lower()
        key = re.sub(r"[\s-]+", "_", key) if _kind_of(section) else key
        written.setdefault(section, {})[key] = value
    for (old_section, old_key), (section, key) in MOVED.items():
        if old_key in written.get(old_section, {}) and not written.get(section, {}).get(key):
            written.setdefault(section, {})[key] = written[old_section][old_key]
    return written


def _check_section(name: str, options: Mapping[str, str]) -> None:
    """Any section may be the user's own, so only one that holds our options counts as misspelt."""
    for family, kind in NAMED_SECTIONS.items():
        is_like_ours = options.keys() - {"to"} and options.keys() <= {*kind.__struct_fields__}  # `to` is too common.
        if is_like_ours and closest(re.split(r"[\W_]", name)[0], [family]):
            raise UserError(f"There is no section [{name}]. Write it like [{family}.NAME].")
    for ours, kind in SECTIONS.items():
        holds_ours = not options.keys().isdisjoint(kind.__struct_fields__)
        if holds_ours and ours not in re.split(r"[\W_]", name) and closest(name, [ours]):
            raise UserError(f"There is no section [{name}]. Did you mean [{ours}]?")


def typed(name: str, written: Mapping[str, str]) -> Any:
    """Build one of our sections from its options as they were written."""
    kinds = {field.name: field.type for field in msgspec.structs.fields(_kind_of(name))}
    values = {}
    for key, text in written.items():
        if key not in kinds:
            _check_unknown(name, key, text)
        elif key.endswith("password"):  # It may hold quotes, or what looks like a comment.
            values[key] = text
        elif plain := bare(text):
            values[key] = _convert(f"[{name}] {key}", plain, kinds[key])
    if "log_format" in values:
        _check_log_format(values["log_format"])
    try:
        return _kind_of(name)(**values)
    except UserError as error:
        raise (error if name in SECTIONS else UserError(f"[{name}]: {error}")) from None


def _check_unknown(section: str, key: str, text: str) -> None:
    """Airflow's other options are let be here. `airflow_options.review` refuses those that ask for something."""
    if (section, key) in MOVED or {key, f"{section}.{key}"} & _NOT_MISSPELT or not text:
        return
    known = _kind_of(section).__struct_fields__
    if section not in SECTIONS or section == "sign_in":  # Airflow has no such section, so all its options are ours.
        raise UserError(f"There is no option [{section}] {key}. The options are {', '.join(known)}.")
    if plain := ours_called(section, without_indirection(key)):
        raise UserError(f"[{section}] {key} is not supported. Set {variable_for(*plain)}.")
    for other, kind in SECTIONS.items():
        if key in kind.__struct_fields__:
            raise UserError(f"There is no option [{section}] {key}. It belongs in [{other}].")
    if meant := closest(key, known, cutoff=0.85):
        raise UserError(f"There is no option [{section}] {key}. Did you mean {meant!r}?")


def _convert(option: str, text: str, kind: Any) -> Any:
    if kind in (bool, bool | None):
        if text.lower() not in BOOLEANS:
            raise UserError(f"{option} must be True or False, not {text!r}.")
        return BOOLEANS[text.lower()]
    if get_origin(kind) is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(kind)}
        if text.lower() not in choices:
            raise UserError(f"{option} must be one of {', '.join(map(str, choices.values()))}, not {text!r}.")
        return choices[text.lower()]
    try:
        return msgspec.convert(text, kind, strict=False)
    except msgspec.ValidationError as error:
        wanted = str(error).removeprefix("Expected ").partition(", got")[0]
        wanted = wanted.replace(" | null", "").replace("`int`", "a whole number").replace("`float`", "a number")
        raise UserError(f"{option} must be {wanted}, not {text!r}.") from None


def _check_log_format(text: str) -> None:
    with contextlib.suppress(TypeError, ValueError):
        if "%(message)" in text and text % dict.fromkeys(re.findall(r"%\((.*?)\)", text), 0):
            return
    raise UserError("[logging] log_format must be a format of Python's logging that holds %(message)s.")


def _check_time_zone(name: str) -> None:
    if name.lower() != "utc":
        from orchestrator.model.zones import zone  # Every task process reads its settings, and most are in UTC.

        try:
            zone(name)
        except UserError as error:
            raise UserError(f"[core] default_timezone: {error}") from None
