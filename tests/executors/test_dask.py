from cryptography.fernet import Fernet

DAG = """
import os
from datetime import datetime
from airflow import DAG
from airflow.operators.python import PythonOperator

with DAG("dask", schedule="@once", start_date=datetime(2024, 1, 1)):
    for task_id, options in {"any": {}, "picky": {"queue": "gpu"}, "here": {"executor": "near"}}.items():
        PythonOperator(task_id=task_id, python_callable=lambda: os.path.basename(os.environ["ORCH_HOME"]), **options)
"""


def test_tasks_wait_for_a_fit_worker_and_say_so(cluster):
    home = cluster.home
    home.write_dag("on_dask", DAG)
    start_dask = cluster.use_dask()
    home.configure("core.executor", "DaskExecutor, near:LocalExecutor")
    home.configure("scheduler.task_instance_heartbeat_timeout", 30)
    home.start_scheduler()
    start_dask()
    stranger = cluster.machine("stranger")
    stranger.configure("core.fernet_key", Fernet.generate_key().decode())
    cluster.start_dask_worker(stranger)
    home.wait_for_state("dask", "here", "success")
    home.wait_for(lambda: "stored under another key" in cluster.why("dask", "any"))
    assert "No Dask worker serves the queue 'gpu'" in cluster.why("dask", "picky")

    cluster.start_dask_worker(cluster.machine("fit"), "--resources", "gpu=1")
    home.finished_runs("dask")
    assert [home.xcom("dask", task) for task in ("any", "picky", "here")] == ["fit", "fit", "scheduler"]
    assert {each.try_number for each in home.instances("dask").values()} == {1}
