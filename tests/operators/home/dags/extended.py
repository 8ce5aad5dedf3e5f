"""What plugins and cluster policies add, and mail."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.email import EmailOperator
from airflow.operators.shop import PriceOperator
from airflow.sdk import Asset

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}

with DAG("extended", **ONCE):
    PriceOperator(task_id="price")
    BashOperator(task_id="macro", bash_command="echo {{ macros.shop.with_vat(8) }} {{ task.owner }}")
    BashOperator(task_id="broken", bash_command="false")
    BashOperator(task_id="secret", bash_command="echo {{ conn.vault.password }}; echo done")
    BashOperator(
        task_id="reads_inlet",
        inlets=[Asset.ref(name="stock")],
        bash_command="echo {{ inlet_events.for_asset(name='stock', uri='a://b') }}",
    )
    EmailOperator(task_id="mail", to="ops@example.com", subject="Sales of {{ ds }}", html_content="<p>Fine</p>")

with DAG("left_out", **ONCE, tags=["draft"]):
    BashOperator(task_id="never", bash_command="true")
