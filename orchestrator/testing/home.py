"""The settings of a test session: the project's folders and options, around a database that is thrown away."""

import configparser
import os
from pathlib import Path

from msgspec.structs import replace

from orchestrator import config
from orchestrator.airflow_options.review import Kind, kind_of, refusals_in_airflow
from orchestrator.config import Settings, Written, merged

_FOLDERS = ("dags_folder", "plugins_folder")
_MARKS = ("dags", "plugins", "airflow.cfg", config.CONFIG_NAME)


def project_folder(roots: list[Path]) -> Path:
    """AIRFLOW_HOME counts if the project is there, and not if it is only a place for Airflow's database."""
    candidates = [*filter(None, [_airflow_home()]), *roots]
    return next((each for each in candidates if any((each / mark).exists() for mark in _MARKS)), candidates[0])


def set_up(home: Path, roots: list[Path]) -> tuple[Settings, list[str]]:
    """Fill the home, so that a command which a test starts has these settings too. Also return what does not count."""
    project = project_folder(roots)
    airflow_cfg = os.environ.get("AIRFLOW_CONFIG") or (_airflow_home() or home) / "airflow.cfg"
    in_file, in_variables = config.read_file(Path(airflow_cfg)), config.read_airflow_environment(os.environ)
    theirs = merged(in_file, in_variables)
    ours = merged(config.read_file(project / config.CONFIG_NAME), config.read_environment(os.environ))
    core = merged(theirs, ours).get("core", {})
    folders = {key: _path(project, core.get(key) or key.removesuffix("_folder")) for key in _FOLDERS}
    _write(home / config.CONFIG_NAME, merged(_portable(ours), {"core": folders}))
    if (project / "config").is_dir() and not (home / "config").exists():
        (home / "config").symlink_to(project / "config")
    # As variables, Airflow's options are read with the forgiveness that they get in production.
    variables = {
        config.variable_for(section, key, config.AIRFLOW_PREFIX): text
        for section, options in theirs.items()
        for key, text in options.items()
    }
    settings = config.load(home, variables)
    for_dag_code = {
        section: {key: text for key, text in options.items() if kind_of(section, key) not in (Kind.OURS, Kind.LACKING)}
        for section, options in _portable(in_file).items()
    }
    for section, options in in_variables.items():  # `conf` reads these as they are now, and they beat the file.
        for key in options:
            for_dag_code.get(section, {}).pop(key, None)
    remarks = [f"{refusal} The tests ran without it." for refusal in refusals_in_airflow(theirs)]
    return replace(settings, written=merged(for_dag_code, settings.written)), remarks


def _airflow_home() -> Path | None:
    return Path(_path(Path.cwd(), named)) if (named := os.environ.get("AIRFLOW_HOME")) else None


def _path(start: Path, written: str) -> str:
    return os.path.normpath(start / os.path.expanduser(os.path.expandvars(config.bare(written))))


def _portable(options: Written) -> Written:
    """Leave out all that says where an installation is."""
    return {
        section: {key: text for key, text in keys.items() if not config.is_about_installation(section, key)}
        for section, keys in options.items()
    }


def _write(path: Path, options: Written) -> None:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(
        {name: {key: text.replace("%", "%%") for key, text in keys.items()} for name, keys in options.items()}
    )
    with path.open("w", encoding="utf-8") as file:
        parser.write(file)
