"""DAGs that between them give every page something to show."""

import logging
from datetime import UTC, datetime, timedelta

from airflow import DAG
from airflow.datasets import Dataset
from airflow.decorators import task
from airflow.models import BaseOperatorLink
from airflow.models.param import Param
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.utils.edgemodifier import Label
from airflow.utils.task_group import TaskGroup
from probe import note, wait_at

MARKUP = "<img src=x onerror=\"console.error('ran')\">"
JANUARY = {"start_date": datetime(2024, 1, 1, tzinfo=UTC), "end_date": datetime(2024, 1, 6, tzinfo=UTC)}
revenue = Dataset("s3://lake/revenue")


class Dashboard(BaseOperatorLink):
    name = "Dashboard"

    def get_link(self, operator, *, ti_key):
        return "https://example.com/dashboard"


class Script(BaseOperatorLink):
    name = "Script"

    def get_link(self, operator, *, ti_key):
        return "javascript:console.error('ran')"


class Publish(BashOperator):
    operator_extra_links = (Dashboard(), Script())


with DAG(
    "orders",
    schedule="@daily",
    **JANUARY,
    description="Loads each day's orders into the warehouse",
    doc_md=f"# Orders\n\nOwned by **billing**. {MARKUP} [a link](javascript:console.error('ran'))",
    tags=["billing", "critical"],
    default_args={"owner": "billing"},
):

    @task(doc_md="Lists the *regions*.", doc_rst="Also in **reStructuredText**.", doc_json='{"rows": 3}')
    def regions(ti):
        ti.xcom_push("api_key", "do-not-show")
        ti.xcom_push("large", "x" * 30_000)
        return ["north", "south", "华东"]

    @task(map_index_template="{{ task.op_kwargs['region'] }}")
    def extract(region):
        return len(region)

    @task(retries=1, retry_delay=timedelta(0))
    def validate(ds):
        if ds == "2024-01-04":
            raise ValueError(f"the totals differ {MARKUP}")

    @task.branch
    def has_rows():
        return "publish"

    with TaskGroup("transform") as transform:
        with TaskGroup("quality") as quality:
            validate()
            EmptyOperator(task_id="profile")
        BashOperator(task_id="clean", bash_command="echo cleaning {{ ds }}") >> quality

    choice = has_rows()
    extract.expand(region=regions()) >> transform >> choice
    choice >> Label("some") >> Publish(task_id="publish", bash_command="echo {{ ds }}", outlets=[revenue])
    choice >> Label("none") >> EmptyOperator(task_id="skip")

with DAG("revenue_report", schedule=[revenue], start_date=JANUARY["start_date"], description=MARKUP):
    EmptyOperator(task_id="report")

with DAG(
    "销售日报",
    schedule="0 8 * * *",
    start_date=datetime.fromisoformat("2024-01-01T00:00+08:00"),
    end_date=datetime.fromisoformat("2024-01-02T00:00+08:00"),
    description="每天汇总销售额",
    tags=["销售"],
):
    BashOperator(task_id="汇总", bash_command="echo 你好，世界")

with DAG("history", schedule="@daily", **JANUARY, is_paused_upon_creation=True):
    EmptyOperator(task_id="fill")

with DAG(
    "export",
    schedule=None,
    params={
        "table": Param("orders", type="string", minLength=3, description="Which table to export"),
        "limit": Param(10, type="integer", minimum=1),
        "format": Param("csv", enum=["csv", "parquet"]),
        "compress": True,
        "columns": Param(["id"], type="array", items={"type": "string"}),
        "regions": Param(["north"], type="array", items={"enum": ["north", "south"]}),
        "since": Param(None, type=["null", "string"], format="date-time"),
        "options": {"header": True},
    },
):
    task(lambda params: note("export", dict(params)), task_id="write")()

with DAG("slow", schedule=None):

    @task
    def wait():
        print("waiting at the gate", flush=True)
        wait_at("first")
        print("through the first gate", flush=True)
        wait_at("second")

    wait() >> EmptyOperator(task_id="after")

with DAG("noisy", schedule="@once", start_date=JANUARY["start_date"]):

    @task
    def chatter():
        print("\n".join(f"before {number} 好" for number in range(20_000)), flush=True)
        logging.error("the needle")
        print("\n".join(f"after {number}" for number in range(20_000)), "宽" * 50_000, flush=True)

    chatter()
