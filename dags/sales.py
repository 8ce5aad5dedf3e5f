"""TaskFlow: one DAG totals each shop's sales in parallel, and another runs whenever those totals are updated."""

import random
from datetime import datetime

from orchestrator import Asset, Param, dag, task

totals = Asset("sales_totals")


@dag(
    schedule="@daily",
    start_date=datetime(2025, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    params={"shops": Param(["north", "south", "harbour"], type="array", items={"type": "string"}, minItems=1)},
    tags=["example"],
)
def sales():
    """Totals a day's sales, with one task for each shop."""

    @task
    def list_shops(params):
        return params["shops"]

    @task(map_index_template="{{ task.op_kwargs['shop'] }}")
    def total_for(shop, ds):
        till = random.Random(f"{shop} {ds}")  # Stands for a query: the same day always gives the same figures.
        return sum(till.randint(5, 80) for _ in range(100))

    @task(outlets=[totals])
    def publish(amounts, ds, outlet_events):
        outlet_events[totals].extra = {"day": ds, "total": sum(amounts)}

    publish(total_for.expand(shop=list_shops()))


@dag(schedule=[totals], catchup=False, is_paused_upon_creation=False, tags=["example"])
def sales_review():
    """Looks at the newest total, and takes one of two paths."""

    @task
    def newest_total(triggering_asset_events):
        events = triggering_asset_events[totals]
        return events[-1].extra["total"] if events else 0

    @task.branch
    def judge(total):
        return "celebrate" if total >= 12_750 else "investigate"

    @task
    def celebrate(total):
        print(f"A good day: {total}.")

    @task
    def investigate(total):
        print(f"Only {total}.")

    total = newest_total()
    judge(total) >> [celebrate(total), investigate(total)]


sales()
sales_review()
