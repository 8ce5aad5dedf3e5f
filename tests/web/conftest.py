from pathlib import Path

import pytest

from tests.support.databases import CHOSEN, new_database
from tests.support.home import Home
from tests.support.web import Site, add_user


@pytest.fixture(scope="session", params=CHOSEN)
def shop(request, tmp_path_factory):
    """`orch standalone` with the DAGs in dags/shop.py, after the run `first` of `shop` has succeeded."""
    url = new_database(request, request.param)
    home = Home(tmp_path_factory.mktemp("shop"), url)
    try:
        home.write_dag("shop", (Path(__file__).parent / "dags" / "shop.py").read_text())
        home.write_dag("broken", "from airflow import DAG\nmisspelt()\n")
        add_user(home, "admin")
        site = Site(home, "standalone")
        home.wait_for(lambda: site.api("GET", "/dags")["dags"] and site.api("GET", "/importErrors")["import_errors"])
        conf = '{"day": 7, "ratio": NaN}'
        site.api(
            "POST",
            "/dags/shop/dagRuns",
            f'{{"dag_run_id": "first", "logical_date": "2024-02-01T08:00:00+08:00", "conf": {conf}}}',
        )
        assert home.finished_runs("shop")[0].state == "success", home.service_log
        home.finished_runs("on_orders")
        yield site
    finally:
        home.close()
