"""The options and environment variables that a team's keeper starts with. What is not listed here is withheld."""

import glob
import json
import os

from orchestrator import config
from orchestrator.airflow_options import lineage
from orchestrator.config import Settings
from orchestrator.files.accounts import Account
from orchestrator.files.freshness import stamp
from orchestrator.files.modules import TEAM_VARIABLE
from orchestrator.forkserver.isolation import secret_variables
from orchestrator.forkserver.isolation.tenants import Tenant

VARIABLES = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONDONTWRITEBYTECODE"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
)
FOR_OWN_PYTHON = ("PYTHONPATH", "LD_LIBRARY_PATH")
FOR_OWN_USER = ("HOME", "USER", "LOGNAME", "TMPDIR")

_ALL_BUT = {
    **dict.fromkeys(("operators", "sensors", "state_store", "callbacks", "providers", "email"), ()),
    "core": ("fernet_key",),
    "scheduler": ("heartbeat_url",),
    "logging": ("remote_logging", "remote_base_log_folder"),
    "smtp": ("smtp_user", "smtp_password"),
}
_OF_TEAM = ("dags", "python", "user", "run_as_users", "memory_limit")
_LINEAGE_TARGETS = ("transport", "config_path", "config_conn_id")


def environment_for(settings: Settings, tenant: Tenant, account: Account | None) -> dict[str, str]:
    if tenant.team:
        team = settings.teams[tenant.team]
        names = (*passed_names(settings, tenant.team), *(() if account else FOR_OWN_USER))
        given = {name: os.environ[name] for name in names if name in os.environ}
        given |= secret_variables.of_team(os.environ, tenant.team, settings.teams)
        given[TEAM_VARIABLE] = tenant.team
        if team.python:
            given["PATH"] = os.path.dirname(python_of(settings, tenant)) + os.pathsep + given.get("PATH", os.defpath)
    else:
        kept = (name for name in os.environ if not (_is_option(name) or secret_variables.is_a_teams(name)))
        given = {name: os.environ[name] for name in kept if name != "TMPDIR"}
    if account:
        given |= {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
    given |= {name: os.environ[name] for name in (config.MARK_VARIABLE,) if name in os.environ}
    handed = json.dumps({str(settings.home): options_for(settings, tenant)})
    return given | {"ORCH_HOME": str(settings.home), config.HANDED_OPTIONS: handed}


def passed_names(settings: Settings, team: str) -> tuple[str, ...]:
    options = settings.teams[team]
    return (*VARIABLES, *(() if options.python else FOR_OWN_PYTHON), *options.passed_variables)


def python_of(settings: Settings, tenant: Tenant) -> str:
    """Return the team's own interpreter, or nothing if it has none."""
    written = settings.teams[tenant.team].python if tenant.team else ""
    return written and str(settings.folder(written))


def env_file_of(settings: Settings, team: str) -> str:
    written = settings.teams[team].env_file if team in settings.teams else ""
    return written and str(settings.folder(written))


def stamps_of(settings: Settings, team: str) -> dict[str, str]:
    """A team's keeper that could not be started is worth another try once any of these has changed."""
    paths = [env_file_of(settings, team)]
    if team in settings.teams and (python := python_of(settings, Tenant(team))):
        paths += [python, *glob.glob(f"{glob.escape(os.path.dirname(os.path.dirname(python)))}/lib/*/site-packages")]
    return {path: stamp(path) for path in paths if path}


def options_for(settings: Settings, tenant: Tenant) -> dict[str, dict[str, str]]:
    def only(section: str, keys: tuple[str, ...], but: tuple[str, ...] = ()) -> dict[str, str]:
        return {key: text for key, text in settings.written.get(section, {}).items() if key in keys and key not in but}

    options = {name: only(name, config.SECTIONS[name].__struct_fields__, but) for name, but in _ALL_BUT.items()}
    options["core"] |= {"dags_folder": str(settings.dags_folder), "plugins_folder": str(settings.plugins_folder)}
    options["logging"]["base_log_folder"] = str(settings.logs_folder)
    options["database"] = {"sql_alchemy_conn": config.NO_DATABASE}
    options["workers"] = only("workers", ("state_store_backend",))
    options["metrics"] = only("metrics", ("statsd_on", "statsd_datadog_enabled", "otel_on"))  # `Stats` asks no more.
    options["webserver"] = only("webserver", ("base_url",))
    options |= {f"team.{name}": {} for name in settings.teams}  # A DAG's access_control may name any of them.
    if not tenant.team:
        # The authors of the dags folder are trusted with the settings that their tasks have always had.
        ours = {*config.SECTIONS, *config.NAMED_SECTIONS, *config.READ_BY_EXECUTORS} - {"smtp", "secrets"}
        return options | {name: dict(keys) for name, keys in settings.written.items() if name.split(".")[0] not in ours}
    own = options[f"team.{tenant.team}"] = only(f"team.{tenant.team}", _OF_TEAM)
    if dags := settings.teams[tenant.team].dags:
        own["dags"] = str(settings.folder(dags))
    return options | lineage_options(settings)


def lineage_options(settings: Settings) -> dict[str, dict[str, str]]:
    """Tries only make events. The sender, which is no team's, knows the collector and its key."""
    if not lineage.is_on(settings):
        return {}
    theirs = config.read_airflow_environment(os.environ).get("openlineage", {})
    known = theirs | dict(settings.written.get("openlineage", {}))
    options = {key: text for key, text in known.items() if key not in _LINEAGE_TARGETS}
    return {"openlineage": options | {"transport": '{"type": "console"}'}}


def _is_option(name: str) -> bool:
    """Return whether a variable sets what `options_for` hands on or withholds."""
    section, _, key = name.removeprefix(config.AIRFLOW_PREFIX).lower().partition("__")
    is_airflows = name.startswith(config.AIRFLOW_PREFIX) and config.is_about_installation(section, key)
    return is_airflows or name.startswith(config.ENV_PREFIX)
