"""The DAGs that the API's tests look at."""

from datetime import datetime, timedelta

from airflow import DAG, Dataset
from airflow.decorators import task
from airflow.models import BaseOperatorLink, Param
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from dateutil.relativedelta import relativedelta
from probe import is_open, wait_at

START = datetime(2024, 1, 1)
ORDERS, STOCK, PRICES = Dataset("s3://shop/orders.csv"), Dataset("/srv/stock"), Dataset("prices")


class Console(BaseOperatorLink):
    name = "Console"

    def get_link(self, operator, *, ti_key):
        return f"https://example.com/{ti_key.task_id}"


class Announce(BashOperator):
    operator_extra_links = (Console(),)


with DAG("shop", schedule=None, start_date=START, tags=["sales", "a,b"], params={"day": Param(1, type="integer")}):

    @task(outlets=[ORDERS])
    def extract(ti=None):
        print("读取 orders")
        ti.xcom_push("stats/daily", {"mean": float("nan"), "rows": 3})
        ti.xcom_push("login", {"user": "shop", "keys": [{"password": 73019254}]})
        ti.xcom_push("api_key", "73019254")
        return [1, 2, 3]

    @task(queue="heavy")
    def double(number):
        return number * 2

    double.expand(number=extract()) >> Announce(task_id="announce", bash_command="echo day {{ params.day }}")

with DAG("flaky", schedule=None, start_date=START):

    @task(retries=1, retry_delay=timedelta(0))
    def load(run_id=None):
        assert is_open(run_id), "the warehouse is closed"

    load() >> EmptyOperator(task_id="report")

with DAG("slow", schedule=None, start_date=START):

    @task(pool="narrow", pool_slots=2)
    def hold():
        wait_at("never")

    hold() >> EmptyOperator(task_id="after", outlets=[Dataset("s3://shop/keys")])

for dag_id, schedule in {
    "on_orders": [ORDERS],
    "on_both": [STOCK, PRICES],
    "by_cron": "0 6 * * *",
    "by_delta": timedelta(hours=36),
    "by_month": relativedelta(months=1),
    "doomed": None,
    "empty_runs": None,
}.items():
    with DAG(
        dag_id,
        schedule=schedule,
        start_date=START,
        params={"api_key": "73019254"},
        is_paused_upon_creation=dag_id.startswith("by_"),
    ):
        EmptyOperator(task_id="only")
