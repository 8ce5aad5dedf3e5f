"""Since Airflow 3.1 a test must store a bundle and a serialized DAG before it can run a task.

Here a DAG's version is all there is, so each of these calls stores the DAG or does nothing.
"""

from typing import Any

import sqlalchemy as sa

from orchestrator.compat.database import models, views
from orchestrator.inprocess.home import real_database
from orchestrator.model.code import BUNDLE
from orchestrator.runtime.dagbag import DagBag
from orchestrator.sdk.dag import DAG
from orchestrator.store import dags
from orchestrator.testing import history
from orchestrator.testing.stand_ins import Message, do_nothing


def _bundles(dialect: str) -> Any:
    return sa.select(sa.literal(BUNDLE).label("name"), sa.true().label("active"), sa.null().label("version"))


views.VIEWS["dag_bundle"] = _bundles


class DagBundleModel(models.Base):
    __table__ = sa.Table(
        "dag_bundle",
        models.Base.metadata,
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("active", sa.Boolean),
        sa.Column("version", sa.String),
    )


class DagBundlesManager:
    sync_bundles_to_db = do_nothing


class DagVersion:
    @staticmethod
    def get_latest_version(dag_id: str, *ignored: Any, **options: Any) -> Message | None:
        with real_database().read() as tx:
            dag = dags.find(tx, dag_id)
        if dag is None:
            return None
        bundle = {"bundle_name": BUNDLE, "bundle_version": None}
        return Message(dag_id=dag_id, id=dag.version_id, dag_version_id=dag.version_id, **bundle)


class SerializedDagModel(models.SerializedDagModel):
    get = staticmethod(DagVersion.get_latest_version)

    @staticmethod
    def write_dag(dag: DAG, *ignored: Any, **options: Any) -> bool:
        history.sync_to_db(dag)
        return True


class LazyDeserializedDAG:
    @staticmethod
    def from_dag(dag: DAG) -> DAG:
        return dag


def sync_bag_to_db(dagbag: DagBag, *ignored: Any, **options: Any) -> None:
    history.sync_bag(dagbag)
