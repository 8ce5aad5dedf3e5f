"""An Airflow home: its airflow.cfg, under the `AIRFLOW__SECTION__KEY` variables of this environment."""

import os
from pathlib import Path

from orchestrator import config
from orchestrator.airflow_options.review import refusals_in_airflow
from orchestrator.errors import UserError

CONFIG_NAME = "airflow.cfg"


class AirflowHome:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        if not self.path.is_dir():
            raise UserError(f"{self.path} is not a folder. Name Airflow's home, which holds {CONFIG_NAME}.")
        # Airflow 3's Compose file keeps it in config/.
        in_file = config.read_file(self.find(CONFIG_NAME, f"config/{CONFIG_NAME}"))
        self.options = config.merged(in_file, config.read_airflow_environment(os.environ))
        self.refusals = refusals_in_airflow(self.options)

    def asks_for(self, section: str, key: str) -> bool:
        """Return whether Airflow has a feature switched on that orch lacks."""
        return any(each[:2] == (section, key) for each in self.refusals)

    def get(self, section: str, key: str) -> str:
        return self._expanded(self.options.get(section, {}).get(key, ""))

    def secret(self, section: str, key: str) -> str:
        """Airflow can also fetch these from a command or a secrets backend, neither of which is run here."""
        indirect = [name for name in (f"{key}_cmd", f"{key}_secret") if self.get(section, name)]
        if indirect and not self.get(section, key):
            variable = config.variable_for(section, key, config.AIRFLOW_PREFIX)
            raise UserError(f"Airflow gets [{section}] {key} through {indirect[0]}. Put its value in {variable}.")
        return self.get(section, key)

    def folder(self, section: str, key: str, usual_name: str) -> Path:
        return self.find(self.get(section, key) or usual_name, usual_name)

    def find(self, written: str, usual_name: str) -> Path:
        """A home that was copied, or that a container mounts, has a config with the paths of another place."""
        path, at_home = self.path / os.path.expanduser(written), self.path / usual_name
        return at_home if at_home.exists() and not path.exists() else path

    def _expanded(self, text: str) -> str:
        for spelling in ("${AIRFLOW_HOME}", "$AIRFLOW_HOME", "{AIRFLOW_HOME}"):
            text = text.replace(spelling, str(self.path))
        return os.path.expandvars(text).strip()
