import subprocess
import sys

import pytest

from orchestrator.compat.stubs import write_stubs
from orchestrator.errors import UserError


def test_every_name_resolves_and_all_eras_share_their_classes(python):
    assert python("""
        from orchestrator.compat.aliases import ALIASES
        for module, alias in ALIASES.items():
            exec(f"from {module} import *")
            for name, _, _ in alias.entries:
                exec(f"from {module} import {name}")

        import airflow, orchestrator.operators
        from airflow.operators import BashOperator as oldest
        from airflow.operators.bash_operator import BashOperator as old
        from airflow.providers.standard.operators.bash import BashOperator as new
        print(oldest is old is new is airflow.operators.bash.BashOperator is orchestrator.operators.BashOperator)
        print(airflow.DAG is orchestrator.DAG, airflow.DAG("two").dialect, airflow.sdk.DAG("three").dialect)
        print(airflow.sdk.dag("decorated")(lambda: None)().dialect, airflow.__version__)
    """) == ["True", "True 2 3", "3 3.3.2"]


def test_native_names_load_on_demand_and_keep_tasks_light(python):
    assert python("""
        import sys
        print([name for name in sys.modules if name.startswith(("orchestrator.sdk", "orchestrator.operators"))])
        import orchestrator.operators, orchestrator.sensors, orchestrator.triggers
        for package in ("", ".operators", ".sensors", ".triggers"):
            for name in sys.modules["orchestrator" + package].__all__:
                name == "DagBag" or exec(f"from orchestrator{package} import {name}")
        print({"asyncio", "smtplib", "email.mime", "sqlalchemy", "jsonschema"} & sys.modules.keys())
    """) == ["[]", "set()"]


def test_an_unknown_name_is_an_import_error_that_says_what_to_do(python):
    *messages, probes = python("""
        import importlib.util, airflow.sdk
        for statement in (
            "from airflow.operators.bash import BashOperater",
            "from airflow.operators.bash import PythonOperator",
            "import airflow.operators.pyton",
            "import airflow.www.views",
            "from airflow.providers.zookeeper.hooks import Hook",
        ):
            try:
                exec(statement)
            except ImportError as error:
                print(error)
        print(hasattr(airflow.sdk, "ResumableJob"), importlib.util.find_spec("airflow.providers.openlineage"))
    """)
    advice = [
        "'BashOperator'?",
        "Import it from airflow.operators",
        "'python'?",
        "web application",
        "provider is not installed",
    ]
    assert [part for part, message in zip(advice, messages, strict=True) if part not in message] == []
    assert probes == "False None"


def test_the_hook_wins_over_airflow_and_lets_providers_through(python, write):
    write("site/airflow/__init__.py", "raise SystemExit('the real Airflow was imported')")
    write("site/airflow/providers/standard/operators/bash.py", "raise SystemExit('the real standard provider')")
    write("site/airflow/providers/acme/__init__.py")
    write("site/airflow/providers/acme/hooks.py", "from airflow.sdk import BaseHook\nclass Acme(BaseHook): pass")
    write("site/airflow/providers/common/sql/sensors/sql.py", "class SqlSensor: pass")
    assert python("""
        from airflow.providers.acme.hooks import Acme
        from airflow.providers.common.compat.sdk import TriggerRule
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        from airflow.providers.standard.operators.bash import BashOperator
        print(Acme.__base__.__module__, SqlSensor.__module__, BashOperator.__module__, TriggerRule.ALWAYS)
    """) == ["orchestrator.sdk.hooks airflow.providers.common.sql.sensors.sql orchestrator.operators.bash always"]


def test_a_plugin_of_airflow_1_is_imported_from_airflow_itself(python, write):
    write("plugins/broken.py", "1 / 0")
    write("plugins/ignored.py", "raise SystemExit")
    write("plugins/.airflowignore", "ignored")
    write(
        "plugins/shop.py",
        """
        from airflow.models import BaseOperator
        from airflow.operators import BashOperator
        from airflow.plugins_manager import AirflowPlugin

        class Restock(BaseOperator): pass
        def vat(price): return price * 1.25

        class Shop(AirflowPlugin):
            name, operators, macros, flask_blueprints = "shop_plugin", [Restock], [vat], [object()]
        """,
    )
    same, broken, views = python("""
        from orchestrator.runtime.loader import prepare_process
        from orchestrator.sdk.plugins import plugin_problems
        prepare_process()
        from airflow.operators.shop_plugin import Restock
        from airflow.operators import Restock as direct
        from airflow.macros.shop_plugin import vat
        import shop
        print(Restock is direct is shop.Restock, vat(4))
        print(*plugin_problems(), sep="\\n")
    """)
    assert same == "True 5.0"
    assert "broken.py cannot be loaded: ZeroDivisionError" in broken
    assert views == "The plugin 'shop_plugin' has flask_blueprints, which orch's web server does not load."


def test_a_dag_bag_holds_the_dags_and_the_errors_of_a_folder(python, write):
    write("flows/a.py", "from airflow import DAG\nfrom shared import NAME\ndag = DAG(NAME)")
    write("flows/b.py", "from airflow import DAG\ndag = DAG('orders')")
    write("flows/c.py", "from airflow import DAG\ndag = DAG('typo', catch_up=False)")
    write("flows/shared.py", "NAME = 'orders'")
    found, duplicate, typo = python("""
        from airflow.models import DagBag
        bag = DagBag("flows", include_examples=False)
        print(bag.dag_ids, bag.get_dag("orders").fileloc[-4:], bag.get_dag("absent"))
        for file, error in sorted(bag.import_errors.items()):
            print(file[-4:], error.splitlines()[-1])
    """)
    assert found == "['orders'] a.py None"
    assert duplicate.startswith("b.py The DAG 'orders' is already defined in")
    assert typo.startswith("c.py") and typo.endswith("Did you mean 'catchup'?")


def test_conf_reads_our_options_and_an_authors_own(python, write, tmp_path):
    write("orchestrator.cfg", "[core]\nparallelism = 7\n[shop]\nopen = true\nsize = big")
    assert python(
        """
        from airflow import settings
        from airflow.configuration import conf
        from airflow.exceptions import AirflowConfigException
        print(conf.getint("core", "parallelism"), conf.getboolean("shop", "open"), conf.get("shop", "city"))
        print(conf.get("core", "dags_folder"), settings.DAGS_FOLDER, conf.getint("shop", "absent", fallback=None))
        for key in ("size", "sise"):
            try:
                conf.getint("shop", key)
            except AirflowConfigException as error:
                print(error)
        """,
        AIRFLOW__SHOP__CITY="Oslo",
    ) == [
        "7 True Oslo",
        f"{tmp_path}/dags {tmp_path}/dags None",
        "[shop] size must be a whole number, not 'big'.",
        "There is no option [shop] sise. Did you mean 'size'?",
    ]


@pytest.mark.slow
def test_a_type_checker_resolves_an_unchanged_file_through_the_stubs(write, tmp_path):
    write_stubs(tmp_path / "typings")
    write_stubs(tmp_path / "typings")
    file = write(
        "flow.py",
        """\
        from airflow.exceptions import AirflowSkipException
        from airflow.operators.dummy_operator import DummyOperator
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import DAG, task
        from airflow.utils import timezone
        from orchestrator.sensors import SqlSensor

        with DAG("flow", start_date=timezone.utcnow()):
            DummyOperator(task_id="a") >> BashOperator(task_id="b", bash_command="true", append_env="yes")
        """,
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--no-error-summary", file.name]
    path = f"typings:{sys.modules['orchestrator'].__path__[0]}/.."
    report = subprocess.run(command, cwd=tmp_path, env={"MYPYPATH": path}, capture_output=True, text=True)
    [complaint] = report.stdout.splitlines()
    assert complaint.startswith('flow.py:9: error: Argument "append_env" to "BashOperator" has incompatible type')


def test_stubs_never_replace_someones_own_package(write, tmp_path):
    own = write("airflow/dags/flow.py", "pass")
    with pytest.raises(UserError, match="did not write"):
        write_stubs(tmp_path)
    assert own.exists()
