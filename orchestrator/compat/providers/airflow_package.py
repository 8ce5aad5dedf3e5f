"""What `pip install apache-airflow[...]` brings along, as far as DAG files can use it."""

from orchestrator.errors import UserError
from orchestrator.model.providers import AIRFLOW_PACKAGES, canonical, package_of

ITSELF = (*AIRFLOW_PACKAGES, package_of("standard"))

SERVER_PARTS = frozenset(
    (
        *map(package_of, ("celery", "daskexecutor", "edge3", "fab")),
        *("connexion", "flask-appbuilder", "flask-babel", "flask-caching", "flask-jwt-extended", "flask-limiter"),
        *("flask-login", "flask-session", "flask-sqlalchemy", "flask-wtf", "marshmallow-sqlalchemy"),
    )
)
"""Only Airflow's own servers use these, and they would hold Flask and SQLAlchemy at versions too old for orch."""

PROVIDERS = ("common.compat", "common.io", "common.sql", "ftp", "http", "imap", "smtp", "sqlite")

_PROVIDER_EXTRAS = {
    **dict.fromkeys(("aws", "s3", "emr"), "amazon"),
    **dict.fromkeys(("gcp", "gcp-api"), "google"),
    **{name: f"apache.{name}" for name in ("cassandra", "druid", "hdfs", "hive", "pinot", "spark")},
    **{name: f"microsoft.{name}" for name in ("azure", "mssql", "winrm")},
    **dict.fromkeys(("webhdfs", "apache-webhdfs"), "apache.hdfs"),
    "kubernetes": "cncf.kubernetes",
}
"""An extra that is in no table has the name of its provider."""
_LIBRARY_EXTRAS = {
    **{name: name for name in ("aiobotocore", "cloudpickle", "graphviz", "pandas", "polars", "pydantic", "s3fs")},
    **{name: name for name in ("statsd", "uv", "virtualenv")},
    **dict.fromkeys(("atlas", "apache-atlas"), "atlasclient"),
    **dict.fromkeys(("dask", "daskexecutor"), "distributed"),
    "celery": "celery[redis]",
    "leveldb": "plyvel",
    "rabbitmq": "amqp",
    "sentry": "sentry-sdk",
}
_SERVER_EXTRAS = (
    *("amazon-aws-auth", "async", "cgroups", "crypto", "deprecated-api", "edge3", "fab", "github-enterprise"),
    *("google-auth", "gunicorn", "kerberos", "ldap", "memray", "otel", "password", "saml", "standard"),
)


def meaning_of(extra: str) -> str | None:
    """Return the requirement that an extra of Airflow stands for, or None if only its servers need it."""
    extra = canonical(extra)
    if extra.partition("-")[0] in ("all", "devel", "doc"):
        raise UserError(f"Airflow's extra {extra!r} is too wide. Name the providers that your DAGs import instead.")
    if extra in _SERVER_EXTRAS:
        return None
    return _LIBRARY_EXTRAS.get(extra) or package_of(_PROVIDER_EXTRAS.get(extra, extra))
