"""Which database drivers the providers' hooks use."""

import importlib
import importlib.util
import sys
from types import ModuleType

from orchestrator.config import settings


def choose_psycopg(hooks: ModuleType) -> None:
    """The hook would take psycopg 3 wherever it can, and most DAG code hands its cursors to psycopg2's helpers."""
    if settings().providers.postgres_driver == "psycopg2":
        vars(hooks)["USE_PSYCOPG3"] = False


def stand_in_for_mysqlclient(provider: ModuleType) -> None:
    """mysqlclient needs a compiler to install. Without it, PyMySQL answers to its name."""
    if "MySQLdb" not in sys.modules and not importlib.util.find_spec("MySQLdb") and importlib.util.find_spec("pymysql"):
        for part in ("", ".connections", ".constants", ".converters", ".cursors"):
            sys.modules[f"MySQLdb{part}"] = importlib.import_module(f"pymysql{part}")
        for name in ("CLIENT", "FIELD_TYPE"):
            sys.modules[f"MySQLdb.constants.{name}"] = importlib.import_module(f"pymysql.constants.{name}")
