"""Templates and the context."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from orchestrator.model.states import RunType
from orchestrator.runtime.attempt import render_only
from orchestrator.sdk.context import Context
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import TaskInstance
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.params import Param
from orchestrator.sdk.templating import literal, make_environment


class Echo(BaseOperator):
    template_fields = ("value",)
    template_ext = (".sql", ".sh")

    def __init__(self, value, **kwargs):
        super().__init__(**kwargs)
        self.value = value

    def execute(self, context):
        return self.value


def echo(value, params=None, **dag_arguments):
    dag = DAG("d", schedule="@daily", start_date=datetime(2024, 1, 1), **dag_arguments)
    return Echo(task_id="t", value=value, params=params, dag=dag)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("[prev_ds, yesterday_ds_nodash, ds, next_ds] | join(' ')", "2024-01-01 20240101 2024-01-02 2024-01-03"),
        ("ts ~ ' ' ~ ts_nodash_with_tz", "2024-01-02T00:00:00+00:00 20240102T000000+0000"),
        ("data_interval_end.subtract(hours=1).in_timezone('Asia/Shanghai') | ts_nodash", "20240103T070000"),
        ("macros.ds_add('2024-1-5', 1)", "2024-01-06"),
        ("dag.safe_dag_id == dag.dag_id, ti.next_try_number", "(True, 2)"),
        ("dag_run.get_previous_scheduled_dagrun()", "None"),
        ("macros.ds_format(macros.ds_add(ds, -2), '%Y-%m-%d', '%d/%m')", "31/12"),
        ("(execution_date + macros.dateutil.relativedelta.relativedelta(day=31)) | ds", "2024-01-31"),
        ("task_instance_key_str", "d__t__20240102"),
        ("prev_start_date_success", "None"),
        ("var.value.get('absent', 'x') ~ var.json.get('absent', 1)", "x1"),
        ("conf.get('core', 'parallelism')", "32"),
        ("range(2) | list", "[0, 1]"),
    ],
)
def test_expressions(bench, expression, text):
    assert bench.result(echo(f"{{{{ {expression} }}}}")) == text


def test_a_manual_run_is_its_own_next_and_previous_date(bench):
    bench.run_fields["run_type"] = RunType.MANUAL
    assert bench.result(echo("{{ prev_ds }} {{ next_ds }}")) == "2024-01-02 2024-01-02"


def test_a_run_without_a_date_has_no_ds(bench):
    bench.run_fields.update(logical_date=None, data_interval_start=None, data_interval_end=None)
    assert "'ds' is undefined (while rendering the field 'value')" in bench.attempt(echo("{{ ds }}")).error


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("text", ["123", "", "a\n", "a\n\n", "\n", "[1]", " 1", "x\r\ny", "{'a': 1}", "} {"])
def test_plain_text_skips_jinja_and_comes_out_the_same(text, native):
    task = echo(None, render_template_as_native_obj=native)
    assert task.render_template(text, {}) == make_environment(None, native).from_string(text).render()


def test_nested_values_render_and_the_dags_own_task_stays_a_template(bench):
    class Holder:
        template_fields = ("path",)
        path = "{{ ds }}"

    task = echo({"a": ("{{ ds }}", {"{{ ds }}"}), "b": literal("{{ ds }}")})
    assert bench.result(task) == {"a": ("2024-01-02", {"2024-01-02"}), "b": "{{ ds }}"}
    assert task.value["a"][0] == "{{ ds }}"
    assert task.render_template(Holder(), {"ds": "x"}).path == "x"


def test_template_files(bench, tmp_path):
    (tmp_path / "day.sql").write_bytes("\ufeffselect '{{ ds }}'\r\n{% include 'tail.sql' %}\r\n".encode())
    (tmp_path / "tail.sql").write_text("limit {{ params.n }}")
    (tmp_path / "run.sh").write_text("echo {{ ds }}")
    found = {"template_searchpath": tmp_path, "params": {"n": 1}}
    values = ["day.sql", "run.sh", "touch {{ ds }}.sh", "/opt/absent.sh"]
    rendered = ["select '2024-01-02'\nlimit 1", "echo 2024-01-02", "touch 2024-01-02.sh", "/opt/absent.sh"]
    assert bench.result(echo(values, **found)) == rendered
    error = bench.attempt(echo("absent.sql", **found)).error
    assert "TemplateNotFound" in error
    assert "absent.sql" in error


def test_conf_overrides_params_and_a_tasks_own_schema_is_checked(bench):
    bench.run_fields["conf"] = '{"n": 0, "extra": "e"}'
    assert bench.result(echo("{{ params }}", params={"n": 3, "m": 4})) == "{'n': 0, 'm': 4, 'extra': 'e'}"
    assert "'n' is not valid" in bench.attempt(echo("x", params={"n": Param(3, minimum=1)})).error


def test_an_authors_test_can_render_with_an_instance_of_its_own(bench):
    ti = TaskInstance(echo("{{ ds }} {{ data_interval_start | ds }}"), execution_date=datetime(2020, 5, 6))
    assert ti.render_templates().value == "2020-05-06 2020-05-05"


def test_render_only_gives_whole_plain_values(bench):
    task = echo(["{{ ds }}" + "x" * 50_000, datetime(2024, 1, 1, tzinfo=UTC)])
    shown = {"value": ["2024-01-02" + "x" * 50_000, "2024-01-01 00:00:00+00:00"]}
    assert render_only(task.dag, bench.order(task)) == shown


def test_an_operator_can_name_the_fields_of_foreign_objects_as_providers_do(bench):
    class Pod(Echo):
        def _render_nested_template_fields(self, content, context, jinja_env, seen_oids):
            seen_oids.add(id(content))
            self._do_render_template_fields(content, ("value",), context, jinja_env, seen_oids)

        def execute(self, context):
            return vars(self.value[0])

    variable = SimpleNamespace(name="{{ ds }}", value="{{ ds }}")
    assert bench.result(Pod(task_id="t", dag=DAG("d"), value=[variable])) == {"name": "{{ ds }}", "value": "2024-01-02"}


def test_a_context_takes_a_key_of_any_name():
    assert Context({"ds": "2024-01-01"}) | {"values": [1], "self": 2} == {"ds": "2024-01-01", "values": [1], "self": 2}
