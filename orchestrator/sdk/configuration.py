"""The settings as DAG code reads them: `conf.get("section", "key")`."""

import json
import os
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from orchestrator.config import SECTIONS, settings
from orchestrator.errors import did_you_mean
from orchestrator.model.masking import is_sensitive
from orchestrator.sdk import link
from orchestrator.sdk.arguments import NOTSET
from orchestrator.sdk.exceptions import AirflowConfigException
from orchestrator.sdk.providers import import_string

_AIRFLOW_DEFAULTS = {
    "core": {"enable_xcom_pickling": "False", "load_examples": "False", "security": "", "unit_test_mode": "False"},
    "operators": {"default_deferrable": "False"},
    "email": {"email_conn_id": "smtp_default", "ssl_context": "default"},
    "kerberos": {"ccache": "/tmp/airflow_krb5_ccache", "kinit_path": "kinit"},
    "kubernetes_executor": {"logs_task_metadata": "False"},
}
"""Options that orch lacks and that code written for Airflow reads with no fallback."""
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Configuration:
    """A section of the author's own may stand in orchestrator.cfg, or in `ORCH__` or `AIRFLOW__` variables."""

    def getsection(self, section: str) -> dict[str, str] | None:
        section, known = section.lower(), settings()
        prefix = f"AIRFLOW__{section.upper()}__"
        options = dict(_AIRFLOW_DEFAULTS.get(section, {}))
        options |= {name[len(prefix) :].lower(): text for name, text in os.environ.items() if name.startswith(prefix)}
        options |= known.written.get(section, {})
        if section in SECTIONS:
            options |= {key: str(value) for key, value in asdict(getattr(known, section)).items() if value is not None}
        return options | _worked_out().get(section, {}) or None

    def sections(self) -> list[str]:
        return sorted({*SECTIONS, *settings().written})

    def has_section(self, section: str) -> bool:
        return self.getsection(section) is not None

    def has_option(self, section: str, option: str) -> bool:
        return option.lower() in (self.getsection(section) or {})

    def __getitem__(self, section: str) -> dict[str, str]:
        if (options := self.getsection(section)) is None:
            raise KeyError(section)
        return options

    def get(self, section: str, key: str, fallback: Any = NOTSET, **ignored: Any) -> Any:
        return self._read(section, key, fallback, str, "text")

    get_mandatory_value = get

    def getint(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self._read(section, key, fallback, int, "a whole number")

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self._read(section, key, fallback, float, "a number")

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self._read(section, key, fallback, lambda text: _BOOLEANS[text.strip().lower()], "True or False")

    def getjson(self, section: str, key: str, fallback: Any = None) -> Any:
        return self._read(section, key, fallback, json.loads, "JSON")

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = NOTSET) -> Any:
        return self._read(section, key, fallback, lambda text: [*map(str.strip, text.split(delimiter))], "a list")

    def getimport(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        path = self.get(section, key, fallback)
        return import_string(path) if path else None

    def _read(self, section: str, key: str, fallback: Any, convert: Callable[[str], Any], kind: str) -> Any:
        options = self.getsection(section) or {}
        if (text := options.get(key.lower())) is None:
            if fallback is NOTSET:
                raise AirflowConfigException(f"There is no option [{section}] {key}.{did_you_mean(key, options)}")
            return fallback
        if is_sensitive(key, "fernet_key,sql_alchemy_conn"):
            link.hide(text)
        try:
            return convert(text)
        except (KeyError, ValueError):
            raise AirflowConfigException(f"[{section}] {key} must be {kind}, not {text!r}.") from None


def _worked_out() -> dict[str, dict[str, str]]:
    """Folders as whole paths, and options under the sections that other versions of Airflow keep them in."""
    known = settings()
    logs, database = {"base_log_folder": str(known.logs_folder)}, {"sql_alchemy_conn": known.database_url}
    folders = {"dags_folder": known.dags_folder, "plugins_folder": known.plugins_folder, "airflow_home": known.home}
    return {
        "core": {key: str(folder) for key, folder in folders.items()} | logs | database,
        "logging": logs,
        "database": database,
        "api": {"base_url": known.webserver.base_url},
    }


conf = Configuration()
