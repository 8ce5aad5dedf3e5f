"""Which of Airflow's options go into orchestrator.cfg."""

import shutil
from collections.abc import Iterator
from itertools import groupby

from orchestrator import config
from orchestrator.airflow_import.home import CONFIG_NAME, AirflowHome
from orchestrator.airflow_import.report import Report
from orchestrator.config import SECTIONS, Settings
from orchestrator.discovery import find_dag_files
from orchestrator.errors import UserError

Option = tuple[str, str]

_NOT_CARRIED = {
    "core": "executor dags_folder plugins_folder fernet_key max_map_length",
    "database": "sql_alchemy_conn",
    "logging": "base_log_folder remote_logging remote_base_log_folder",
    "webserver": "web_server_host workers",
}
"""Options that orch has too, but that need care, or whose value in Airflow would be a poor one here."""
_MACHINERY = """
    api api_auth atlas callbacks celery_broker_transport_options celery_result_backend_transport_options cli common.io
    connection_test dag_processor debug elasticsearch elasticsearch_configs execution_api fab kerberos kubernetes
    lineage metrics opensearch opensearch_configs profiling sdk sentry state_store traces triggerer
    usage_data_collection workers email sensors standard
"""
"""Sections about Airflow's own processes. Any other may be read by a DAG or a provider."""
_READ_BY_PROVIDERS = {("operators", "default_deferrable"): "false", ("email", "email_conn_id"): "smtp_default"}
"""Options that orch lacks and that are carried all the same, unless they have this value."""
_EXECUTOR_OF = {
    "celery": "Celery",
    "dask": "Dask",
    "kubernetes_executor": "Kubernetes",
    "celery_kubernetes_executor": "CeleryKubernetes",
    "local_kubernetes_executor": "LocalKubernetes",
}
_WITHOUT_EFFECT = {
    ("core", "xcom_backend"): "BaseXCom",
    ("core", "enable_xcom_pickling"): "False",
    ("core", "default_impersonation"): "",
    ("core", "default_task_execution_timeout"): "",
    ("core", "default_task_retry_delay"): "300",
    ("core", "default_task_weight_rule"): "downstream",
    ("core", "dag_run_conf_overrides_params"): "True",
    ("core", "max_consecutive_failed_dag_runs_per_dag"): "0",
    ("core", "security"): "",
    ("email", "default_email_on_failure"): "True",
    ("email", "default_email_on_retry"): "True",
    ("email", "email_backend"): "send_email_smtp",
    ("email", "html_content_template"): "",
    ("email", "subject_template"): "",
    ("logging", "logging_config_class"): "",
    ("metrics", "statsd_on"): "False",
    ("metrics", "otel_on"): "False",
    ("scheduler", "use_job_schedule"): "True",
    ("sensors", "default_timeout"): "604800",
    ("sentry", "sentry_on"): "False",
    ("smtp", "smtp_password_cmd"): "",
    ("smtp", "smtp_password_secret"): "",
}
"""Options that someone will miss, each with the last word of the value that it has unless they have changed it."""
_BY_DIALECT = ("catchup_by_default", "create_cron_data_intervals", "create_delta_data_intervals")


def choose_options(airflow: AirflowHome, generation: int, ours: Settings, report: Report) -> dict[Option, str]:
    """An option that the home already sets keeps its value."""
    wanted = {("core", "dag_dialect"): str(generation), **dict(_folders(airflow, ours, report))}
    executor = _executor(airflow, ours, report)
    if executor:
        wanted["core", "executor"] = executor
    for section, options in airflow.options.items():
        if section not in _MACHINERY.split() and _EXECUTOR_OF.get(section, "") in executor:
            carried = (
                key for key, text in options.items() if text and _is_carried(section, key, text, generation, report)
            )
            wanted |= {(section, key): options[key] for key in carried}
    for option, usual in _READ_BY_PROVIDERS.items():
        if airflow.get(*option).lower() not in ("", usual):
            wanted[option] = airflow.get(*option)
    _report_the_rest(airflow, report)
    chosen = {}
    for (section, key), text in wanted.items():
        if key not in ours.written.get(section, {}):
            chosen[section, key] = text
        elif config.bare(ours.written[section][key]).lower() != config.bare(text).lower():
            report.leave("Options that orch's own config sets to another value", f"[{section}] {key}")
    report.brought["option"] += len(chosen)
    return chosen


def write_options(airflow: AirflowHome, ours: Settings, options: dict[Option, str]) -> None:
    """After what the file holds, which stays as it was written. Cluster policies come along."""
    path = ours.home / config.CONFIG_NAME
    lines = ["", f"# From Airflow's {CONFIG_NAME}"]
    for section, keys in groupby(sorted(options), key=lambda option: option[0]):
        lines += [f"[{section}]", *(f"{key} = {_as_written(options[section, key])}" for _, key in keys), ""]
    try:
        if options:
            path.touch(0o600)
            path.chmod(path.stat().st_mode & 0o700)  # Any option of the user's own may be a secret.
            with path.open("a", encoding="utf-8") as file:
                file.write("\n".join(lines))
        if (airflow.path / "config" / "airflow_local_settings.py").exists() and not (ours.home / "config").exists():
            shutil.copytree(airflow.path / "config", ours.home / "config", ignore=shutil.ignore_patterns("*.cfg"))
    except OSError as error:
        raise UserError(f"Airflow's settings cannot be written into {ours.home}: {error}") from None


def _as_written(text: str) -> str:
    return text.replace("%", "%%").replace("\n", "\n    ")


def _is_carried(section: str, key: str, text: str, generation: int, report: Report) -> bool:
    if section not in SECTIONS:
        return True
    if key not in SECTIONS[section].__struct_fields__ or key in _NOT_CARRIED.get(section, "").split():
        return False
    try:
        value = getattr(config.typed(section, {key: text}), key)
    except UserError:
        report.leave("Options with a value that orch does not take", f"[{section}] {key}")
        return False
    default = generation == 2 if key in _BY_DIALECT else getattr(SECTIONS[section](), key)
    return bool(value != default)


def _folders(airflow: AirflowHome, ours: Settings, report: Report) -> Iterator[tuple[Option, str]]:
    """Airflow's are used where they lie, unless the home has files of its own."""
    own_dags = [path for path in find_dag_files(ours.dags_folder, ours) if path.name != "tutorial.py"]
    own_plugins = list(ours.plugins_folder.glob("[!._]*"))
    for name, own, has_files in (("dags", ours.dags_folder, own_dags), ("plugins", ours.plugins_folder, own_plugins)):
        theirs = airflow.folder("core", f"{name}_folder", name)
        if theirs.is_dir() and theirs != own and has_files:
            report.leave("Folders in whose place orch uses its own, which has files", str(theirs))
        elif theirs.is_dir() and theirs != own:
            yield ("core", f"{name}_folder"), str(theirs)


def _executor(airflow: AirflowHome, ours: Settings, report: Report) -> str:
    """Empty for orch's default."""
    executor = airflow.get("core", "executor")
    if executor in ("", "LocalExecutor"):
        return ""
    is_known = all(
        name.strip().removesuffix("Executor") in (*_EXECUTOR_OF.values(), "Local") for name in executor.split(",")
    )
    if is_known and not ours.database_url.startswith("sqlite"):
        return executor
    needs = ", which needs a database server in [database] sql_alchemy_conn" * is_known
    report.leave(f"Airflow's executor{needs}. Tasks run side by side on this machine, by LocalExecutor", executor)
    return ""


def _report_the_rest(airflow: AirflowHome, report: Report) -> None:
    for (section, key), usual in _WITHOUT_EFFECT.items():
        if airflow.get(section, key).rpartition(".")[2].lower() not in ("", usual.lower()):
            report.leave("Options that have no effect in orch", f"[{section}] {key}")
    if config.BOOLEANS.get(airflow.get("logging", "remote_logging").lower()):
        report.leave(
            "Remote logging, and the logs that lie only there", airflow.get("logging", "remote_base_log_folder")
        )
    bundles = airflow.get("dag_processor", "dag_bundle_config_list")
    if bundles.count('"classpath"') > 1 or (bundles and "LocalDagBundle" not in bundles):
        report.leave("DAG bundles other than the dags folder. Put their files into it")
