from datetime import datetime
from pathlib import Path

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG(Path(__file__).stem, description="unedited", schedule="@daily", start_date=datetime(2100, 1, 1)):
    extract, transform, load = (BashOperator(task_id=f"step_{n}", bash_command="true") for n in range(3))
    extract >> transform >> load
