import json
from datetime import datetime, timedelta
from pathlib import Path

import yaml
from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import FOLDER, mark

DEFAULTS = {"owner": "data", "start_date": datetime.now() - timedelta(days=1)}


def build(config):
    with DAG(config["name"], schedule=config["schedule"], default_args=DEFAULTS, tags=config["tags"]) as dag:
        extract, load = (PythonOperator(task_id=n, python_callable=mark, op_args=[f"{dag.dag_id}.{n}"]) for n in "el")
        extract >> load
    return dag


for path in sorted(Path(FOLDER, "configs").iterdir()):
    for config in (yaml.safe_load if path.suffix == ".yaml" else json.loads)(path.read_text()):
        globals()[config["name"]] = build(config)
