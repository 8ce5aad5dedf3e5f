"""What `airflow` has in a test beyond what it has in a task: ways to make up history, and to run a task by hand."""

import importlib
import logging
from pathlib import Path
from typing import Any

from orchestrator.compat import aliases
from orchestrator.compat import settings as airflow_settings
from orchestrator.compat.database import sessions
from orchestrator.config import settings
from orchestrator.model import ports
from orchestrator.model.lazy import call_lazily
from orchestrator.operators.subdag import SubDagOperator
from orchestrator.runtime import loader
from orchestrator.runtime.dagbag import DagBag
from orchestrator.sdk import rpc
from orchestrator.sdk.configuration import Configuration
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.xcom import XCom
from orchestrator.testing import home, options, patches
from orchestrator.testing.stand_ins import SerializedDAG

NAMES = {
    "utils.db": (
        ".testing.database: initdb upgradedb=open_database resetdb check=open_database create_default_connections",
        ".testing.database: add_default_pool_if_not_exists=open_database",
    ),
    "settings": (".testing.database: initialize=open_database configure_orm=open_database dispose_orm=open_database",),
    "configuration": (".testing.options: load_test_config", ".sdk.secrets: secrets_backend_list=added_by_test"),
    "exceptions": (".testing.stand_ins: BackfillUnfinished",),
    "sdk.execution_time.comms": (".testing.stand_ins: ErrorResponse=Message",),
    "sdk.api.datamodels._generated api_fastapi.execution_api.datamodels.taskinstance": (
        ".testing.stand_ins: DagRun=Message TIRunContext=Message",
    ),
    "executors.debug_executor": (".testing.stand_ins: DebugExecutor",),
    "executors.sequential_executor": (".testing.stand_ins: SequentialExecutor=DebugExecutor",),
    "serialization.serialized_objects": (
        ".testing.stand_ins: SerializedDAG DagSerialization=SerializedDAG",
        ".testing.bundles: LazyDeserializedDAG",
    ),
    "serialization.definitions.dag": (".testing.stand_ins: SerializedDAG",),
    "models.dagbundle": (".testing.bundles: DagBundleModel",),
    "models.dag_version": (".testing.bundles: DagVersion",),
    "models.serialized_dag": (".testing.bundles: SerializedDagModel",),
    "dag_processing.bundles.manager": (".testing.bundles: DagBundlesManager",),
    "dag_processing.dagbag models.dagbag": (".testing.bundles: sync_bag_to_db",),
}
"""It has the form of `compat.names.TABLE`."""

METHODS = {
    Configuration: ("options: add_section set=set_option remove_option load_test_config",),
    DAG: ("history: create_dagrun sync_to_db bulk_write_to_db", "tries: run=run_dag"),
    SerializedDAG: ("history: bulk_write_to_db",),
    DagBag: ("history: sync_to_db=sync_bag",),
    SubDagOperator: ("stand_ins: _validate_pool=do_nothing",),
    BaseOperator: ("by_hand: __eq__=same_task", "tries: run=run_task"),
    DagRun: ("by_hand: __init__=init_run refresh_from_db=refresh_run generate_run_id", "tries: update_state"),
    TaskInstance: (
        "by_hand: __init__=init_instance get_template_context refresh_from_task model_construct=instance_from_fields",
        "history: xcom_push",
        "tries: run=run_instance _run_raw_task=run_regardless",
    ),
    XCom: ("history: set=set_xcom",),
}
"""Each class gets these functions of this package as methods. Most load the server side, so only when called."""


def install(roots: list[Path]) -> None:
    logging.root.setLevel(settings().logging.logging_level)  # Importing Airflow does this, and `caplog` shows it.
    airflow_settings.AIRFLOW_HOME = str(home.project_folder(roots))
    aliases.extend(NAMES)
    patches.install()
    options.install()
    importlib.import_module(f"{__package__}.by_hand")  # It keeps the methods that are about to be replaced.
    for owner, lines in METHODS.items():
        for module, _, names in (line.partition(": ") for line in lines):
            for name in names.split():
                setattr(owner, name.partition("=")[0], _lazily(module, name.rpartition("=")[2]))
    sessions.store_for_test = _lazily("history", "store")
    ports.local_server = _lazily("database", "server")
    rpc.connect(None)
    loader.prepare_process()


def _lazily(module: str, function: str) -> Any:
    return call_lazily(f"{__package__}.{module}", function)
