"""How provider packages are named, and what to tell someone who lacks one."""

import re

PACKAGE_PREFIX = "apache-airflow-providers-"
AIRFLOW_PACKAGES = ("apache-airflow", "apache-airflow-core", "apache-airflow-task-sdk")
NAMESPACES = ("apache", "atlassian", "cncf", "common", "dbt", "microsoft")
"""These are the first parts of names that have two, such as `cncf.kubernetes`."""

BY_CONNECTION_TYPE = {
    **{name: name for name in ("docker", "ftp", "http", "mysql", "postgres", "sftp", "slack", "smtp", "snowflake")},
    **{name: name for name in ("databricks", "imap", "jdbc", "mongo", "odbc", "oracle", "redis", "sqlite", "ssh")},
    **dict.fromkeys(("aws", "athena", "emr", "redshift"), "amazon"),
    **dict.fromkeys(("google_cloud_platform", "gcpbigquery", "gcpcloudsql", "gcpssh"), "google"),
    **dict.fromkeys(("hive_cli", "hive_metastore", "hiveserver2"), "apache.hive"),
    "kubernetes": "cncf.kubernetes",
    "mssql": "microsoft.mssql",
    "slackwebhook": "slack",
    "webhdfs": "apache.hdfs",
}
BY_TASK_DECORATOR = {
    "docker": "docker",
    "kubernetes": "cncf.kubernetes",
    "kubernetes_cmd": "cncf.kubernetes",
    "pyspark": "apache.spark",
    "sftp_sensor": "sftp",
    "snowpark": "snowflake",
    "sql": "common.sql",
}
CAME_WITH_AIRFLOW = {
    **{name: name for name in ("asgiref", "attrs", "cachetools", "deprecated", "fsspec", "httpx", "natsort")},
    **{name: name for name in ("pluggy", "pydantic", "requests", "rich", "structlog", "tabulate", "tenacity")},
    "attr": "attrs",
    "colorlog": "colorlog",
    "jwt": "pyjwt",
    "lazy_object_proxy": "lazy-object-proxy",
    "methodtools": "methodtools",
    "requests_toolbelt": "requests-toolbelt",
    "setproctitle": "setproctitle",
    "slugify": "python-slugify",
    "termcolor": "termcolor",
    "urllib3": "urllib3",
}
"""DAG files take these modules for granted. Each comes with the package that has it."""


def canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def package_of(provider: str) -> str:
    """`provider` is a name like `cncf.kubernetes`, or any spelling of the package's own name."""
    return PACKAGE_PREFIX + canonical(provider).removeprefix(PACKAGE_PREFIX)


def provider_of(package: str) -> str:
    return canonical(package).removeprefix(PACKAGE_PREFIX).replace("-", ".")


def provider_within(path: str) -> str:
    """Return a module's provider, such as `cncf.kubernetes` for `cncf.kubernetes.operators.pod`."""
    parts = path.split(".")
    return ".".join(parts[: 2 if parts[0] in NAMESPACES else 1])


def advice(provider: str) -> str:
    return f"Run: orch providers install {provider}"
