"""How one try ends, and what it tells the server."""

import json
import multiprocessing
import os
import signal
import sys
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import pytest

from orchestrator.decorators import task as task_decorator
from orchestrator.decorators import task_group
from orchestrator.model.orders import DagCallback, SlaCallback, TaskCallback
from orchestrator.model.outcomes import Resume
from orchestrator.model.records import AssetEventRecord, AssetUpdate
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.operators.python import BranchPythonOperator, PythonOperator
from orchestrator.runtime import callbacks
from orchestrator.runtime.attempt import run_try
from orchestrator.sdk.assets import Asset, AssetAlias, Metadata
from orchestrator.sdk.context import get_current_context
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import (
    AirflowRescheduleException,
    AirflowSensorTimeout,
    FailTask,
    InvalidDefinition,
    SkipTask,
)
from orchestrator.sdk.groups import TaskGroup
from orchestrator.sdk.notifiers import BaseNotifier
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.variable import Variable
from orchestrator.sdk.xcom import XCom
from orchestrator.sensors.external_task import ExternalTaskSensor
from orchestrator.sensors.temporal import DateTimeSensor, TimeDeltaSensor
from orchestrator.store.schema import asset_event
from orchestrator.triggers.file import FileTrigger
from orchestrator.triggers.temporal import DateTimeTrigger

LATER = datetime(2999, 1, 1, tzinfo=UTC)


def calling(function, task_id="t", **kwargs):
    return PythonOperator(task_id=task_id, python_callable=function, **{"dag": DAG("d"), **kwargs})


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("function", "kind", "error"),
    [
        (lambda: throw(KeyError("x")), "failed", "KeyError: 'x'"),
        (lambda: throw(SkipTask()), "skipped", None),
        (lambda: throw(FailTask("no")), "fatal", "AirflowFailException: no"),
        (lambda: throw(AirflowSensorTimeout()), "fatal", "AirflowSensorTimeout"),
        (lambda: throw(AirflowRescheduleException(LATER)), "reschedule", None),
        (lambda: sys.exit(0), "success", None),
        (lambda: (yield "ignored"), "success", None),
        (lambda: sys.exit(3), "failed", "SystemExit: the code called sys.exit(3)"),
    ],
)
def test_endings(bench, function, kind, error):
    outcome = bench.attempt(calling(function))
    assert (outcome.kind, outcome.error) == (kind, error)


@pytest.mark.parametrize(
    ("wish", "cause"), [({"trigger": 5}, "serialize() must return"), ({"timeout": "1h"}, "must be a timedelta")]
)
def test_a_bad_deferral_is_named(bench, wish, cause):
    wish = {"trigger": FileTrigger("x"), "method_name": "execute", **wish}
    assert cause in bench.attempt(calling(lambda task: task.defer(**wish))).error


def test_a_generator_that_is_returned_is_a_value_and_cannot_be_stored(bench):
    assert "type generator cannot be stored" in bench.attempt(calling(lambda: (n for n in range(2)))).error
    assert bench.result(calling(lambda: (1 / n for n in range(2)), do_xcom_push=False)) is None


@pytest.mark.parametrize("make", [Asset, AssetAlias, lambda text: Asset("a", text), lambda text: Asset.ref(name=text)])
def test_an_asset_fits_its_column(make):
    make("x" * asset_event.c.name.type.length)
    with pytest.raises(InvalidDefinition, match="1 to 700 characters"):
        make("x" * (asset_event.c.uri.type.length + 1))


def test_a_sensor_that_is_given_no_date_fails(bench):
    sensor = ExternalTaskSensor(task_id="t", dag=DAG("d"), external_dag_id="x", execution_date_fn=lambda date: None)
    assert "must return a datetime" in bench.attempt(sensor).error


def test_a_plain_try_asks_the_server_nothing(bench):
    assert bench.result(calling(lambda ds: [ds, os.environ["AIRFLOW_CTX_TASK_ID"]])) == ["2024-01-02", "t"]
    assert not bench.server.calls
    assert "AIRFLOW_CTX_TASK_ID" not in os.environ


def test_the_command_of_a_bash_function_is_among_the_rendered_fields(bench):
    shell = task_decorator.bash(lambda: "echo {{ ds }}; false", task_id="t", dag=DAG("d"))().operator
    assert json.loads(bench.attempt(shell).rendered)["bash_command"] == "echo 2024-01-02; false"


def test_the_log_shows_the_authors_frames_only(bench, caplog):
    bench.attempt(calling(lambda: 1 / 0))
    [record] = caplog.records
    assert __file__ in record.message
    assert "/orchestrator/" not in record.message


def test_a_task_that_left_the_file_is_handed_back(bench):
    outcomes = []
    run_try(DAG("d"), bench.order(calling(print)), outcomes.append)
    assert [outcome.kind for outcome in outcomes] == ["handed_back"]


class Stubborn(BaseOperator):
    killed = []

    def execute(self, context):
        try:
            if self.task_id == "stopped":
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)
        except Exception:
            return "swallowed"

    def on_kill(self):
        self.killed.append(self.task_id)


def test_a_deadline_or_sigterm_stops_the_task_and_calls_on_kill(bench, caplog):
    dag, handler = DAG("d"), signal.getsignal(signal.SIGTERM)
    stopped = bench.attempt(Stubborn(task_id="stopped", dag=dag))
    assert "Task stopped" in caplog.text
    assert "Task failed" not in caplog.text
    late = bench.attempt(Stubborn(task_id="late", dag=dag), deadline=datetime.now(UTC) + timedelta(seconds=0.3))
    assert [each.error.partition(":")[0] for each in (late, stopped)] == ["AirflowTaskTimeout", "AirflowTaskTerminated"]
    assert Stubborn.killed == ["stopped", "late"]
    assert signal.getsignal(signal.SIGTERM) is handler


def test_callbacks_follow_the_servers_answer_and_survive_each_other(bench):
    seen = []

    def note(context):
        seen.append((context["ti"].state, repr(context["exception"])))

    task = calling(lambda: throw(OSError("x")), on_retry_callback=[sys.exit, note], on_failure_callback=note)
    for answer in (TaskState.UP_FOR_RETRY, None, TaskState.FAILED):
        bench.attempt(task, answer=answer, callbacks=("failed", "up_for_retry"))
    assert seen == [("up_for_retry", "OSError('x')"), ("failed", "OSError('x')")]


def test_callbacks_as_jobs_and_a_shared_notifier(bench):
    seen = []

    class Note(BaseNotifier):
        template_fields = ("text",)
        text = "{{ dag.dag_id }} {{ reason or exception or task_list }}"

        def notify(self, context):
            seen.append(self.text)

    note = Note()
    blanks = dict.fromkeys(("reason", "exception"))
    dag = DAG("d", on_failure_callback=note, sla_miss_callback=note, user_defined_macros=blanks)
    order = bench.order(calling(print, dag=dag, on_failure_callback=note))
    failed = msgspec.structs.replace(order.instance, state=TaskState.FAILED)
    run = msgspec.structs.replace(order.run, state=RunState.FAILED)
    callbacks.run_task_callback(dag, TaskCallback(run=run, instance=failed, error="lost"))
    callbacks.run_dag_callback(dag, DagCallback(run=run, reason="timed_out"))
    callbacks.run_sla_callback(dag, SlaCallback(run=run, missed=(failed,), blocking=()))
    assert seen == ["d lost", "d timed_out", "d t on 2024-01-02T00:00:00+00:00"]


def test_secrets_are_masked_in_fields_and_errors(bench):
    bench.server.variables.update(db_password="hunter22", setup='{"user": "alice", "token": "t0ps3cret"}')
    fields = {
        "text": "{{ var.value.db_password }} {{ var.json.setup.user }} {{ var.json.setup.token }}",
        "api_key": "k",
    }
    outcome = bench.attempt(calling(lambda text: throw(ValueError(text)), op_kwargs=fields))
    assert outcome.error == "ValueError: *** alice ***"
    assert json.loads(outcome.rendered)["op_kwargs"] == {"text": "*** alice ***", "api_key": "***"}


def test_rendered_fields_are_bounded(bench):
    outcome = bench.attempt(calling(lambda *args: None, op_args=["x" * 10**6, [*range(10**4)]]))
    assert len(outcome.rendered) < 20_000


def test_variables(bench, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_CITY", "Oslo")
    Variable.set("city", "Bergen")
    assert Variable.setdefault("limits", {"名": 1}, deserialize_json=True) == Variable.get("limits", None, True)
    assert [Variable.get("city"), Variable.get("no", None), Variable.get("no", default=5)] == ["Oslo", None, 5]
    with pytest.raises(KeyError, match="Variable no does not exist"):
        Variable.get("no")


class Waits(BaseOperator):
    def __init__(self, trigger, timeout=None, **kwargs):
        super().__init__(dag=DAG("d"), task_id="t", **kwargs)
        self.trigger, self.timeout = trigger, timeout

    def execute(self, context):
        self.defer(trigger=self.trigger, method_name="wake", kwargs={"left": (1, 2)}, timeout=self.timeout)

    def wake(self, context, event, left):
        return [event, left]


def test_a_wait_for_a_time_needs_no_trigger(bench):
    task = Waits(DateTimeTrigger(LATER))
    deferral = bench.attempt(task).deferral
    assert (deferral.trigger, deferral.until) == (None, LATER)
    assert bench.result(task, resume=deferral.resume) == [LATER, (1, 2)]


@pytest.mark.parametrize(
    ("sensor", "dialect", "times_out"),
    [
        (partial(DateTimeSensor, target_time=LATER), 2, False),
        (partial(DateTimeSensor, target_time=LATER), 3, False),
        (partial(TimeDeltaSensor, delta=timedelta(days=99_999)), 2, False),
        (partial(TimeDeltaSensor, delta=timedelta(days=99_999)), 3, True),
    ],
)
def test_which_deferred_time_sensors_heed_their_timeout(bench, sensor, dialect, times_out):
    waiting = sensor(task_id="t", deferrable=True, timeout=1, dag=DAG("d", dialect=dialect))
    assert bench.attempt(waiting).deferral.resume.timed_out is times_out


def test_a_deferral_times_out_or_fails(bench):
    task = Waits(DateTimeTrigger(LATER), timeout=60)
    deferral = bench.attempt(task).deferral
    assert deferral.until < datetime.now(UTC) + timedelta(seconds=61)
    assert bench.attempt(task, resume=deferral.resume).error.startswith("TaskDeferralTimeout")
    assert bench.attempt(task, resume=Resume(method="wake", error="broke")).error == "TaskDeferralError: broke"
    overdue = bench.attempt(task, resume=Resume(method="wake"), deadline=datetime.now(UTC))
    assert overdue.error.startswith("AirflowTaskTimeout")
    assert bench.attempt(Waits(FileTrigger("/x"))).deferral.trigger.classpath.endswith(".FileTrigger")


@pytest.mark.parametrize(
    ("choice", "skips", "error"),
    [("a", ("g.b",), ""), ("g", ("a", "join"), ""), (None, ("a", "g.b", "join"), ""), ("joyn", (), "mean 'join'")],
)
def test_branches(bench, choice, skips, error):
    with DAG("d") as dag:
        pick = BranchPythonOperator(task_id="pick", python_callable=lambda: choice)
        with TaskGroup("g") as group:
            calling(print, "b", dag=dag)
        a, join = calling(print, "a", dag=dag), calling(print, "join", dag=dag)
        pick >> [a, group, join]
        a >> join
    outcome = bench.attempt(pick)
    assert outcome.skips == skips
    assert error in (outcome.error or "")


@pytest.mark.parametrize("decider", [task_decorator.branch, task_decorator.short_circuit])
@pytest.mark.parametrize(("dialect", "paired"), [(2, ("paired",)), (3, ())])
def test_a_mapped_instance_skips_only_in_its_own_group_and_the_next_maps(bench, decider, dialect, paired):
    gate = decider(lambda item: None, task_id="gate")
    with DAG("d", dialect=dialect) as dag:
        a_lane = task_group(lambda item: gate(item) >> calling(print, "a", dag=dag) >> calling(print, "b", dag=dag))
        a_lane.override(group_id="g").expand(item=[1, 2])
        [dag.get_task("g.gate"), gate.expand(item=[1, 2])] >> calling(print, "outside", dag=dag)
        dag.get_task("gate") >> PythonOperator.partial(task_id="paired").expand(python_callable=[print, print])
    in_lane = ("g.a", "g.b") if decider is task_decorator.short_circuit else ("g.a",)
    assert bench.attempt(dag.get_task("g.gate"), 1).skips == in_lane
    assert bench.attempt(dag.get_task("gate"), 1).skips == paired


def test_asset_updates_carry_extras_and_aliases(bench):
    orders, alias = Asset("orders"), AssetAlias("latest")

    def produce(outlet_events):
        outlet_events["orders"].extra = {"rows": 1}
        yield Metadata(Asset("s3://b/k"), {"n": 2}, alias=alias)
        return "done"

    outcome = bench.attempt(calling(produce, outlets=[orders, alias, Asset("plain")]))
    assert outcome.xcoms == {"return_value": '"done"'}
    assert [(str(each.asset), each.extra, each.aliases) for each in outcome.asset_updates] == [
        ("orders", '{"rows":1}', ()),
        ("s3://b/k", '{"n":2}', ("latest",)),
        ("plain", "{}", ()),
    ]


def test_an_event_of_an_asset_that_is_no_outlet_is_dropped_with_a_warning(bench, caplog):
    alias = AssetAlias("latest")

    def produce(outlet_events):
        outlet_events[Asset("forgotten")].add_partitions("eu")
        yield Metadata(Asset("attached"), {}, alias=alias)

    outcome = bench.attempt(calling(produce, outlets=[alias]))
    assert [str(each.asset) for each in outcome.asset_updates] == ["attached"]
    assert [line.split()[0] for line in caplog.messages if "not among the task's outlets" in line] == ["forgotten"]


def test_triggering_events_answer_to_both_eras(bench):
    orders = Asset("orders", "s3://b/orders")
    bench.run_fields["run_type"] = RunType.DATASET_TRIGGERED
    update = AssetUpdate(asset=orders.key, extra='{"n":1}', aliases=("latest",))
    bench.server.events = [AssetEventRecord(id=1, update=update, timestamp=LATER)]

    def read(triggering_dataset_events, triggering_asset_events):
        extras = [triggering_asset_events[key][0].extra for key in (orders, AssetAlias("latest"))]
        return [list(triggering_dataset_events), [each.name for each in triggering_asset_events], extras]

    assert bench.result(calling(read)) == [["s3://b/orders"], ["orders", "latest"], [{"n": 1}, {"n": 1}]]


def test_an_extra_link_sees_the_return_value(bench):
    class Console:
        name = "Console"

        def get_link(self, operator, *, ti_key):
            return f"https://jobs.test/{XCom.get_value(ti_key=ti_key, key='return_value')}"

    task = calling(lambda: 42)
    task.operator_extra_links = [Console()]
    bench.server.runs = [bench.order(task).run]
    assert bench.attempt(task).links == {"Console": "https://jobs.test/42"}


def test_an_xcoms_keys_come_back_as_text_as_in_airflow(bench):
    def push(ti):
        ti.xcom_push("counts", [{2024: 1}])
        return {1: ti.xcom_pull(key="counts"), None: 2, False: 3, 0.5: 4, LATER: 5}

    assert bench.result(calling(push)) == {"1": [{"2024": 1}], "null": 2, "false": 3, "0.5": 4, LATER: 5}


def test_a_context_changes_like_a_dict_and_its_copy_stays_as_it_was(bench):
    def rearrange():
        context = get_current_context()
        twin, size = context.copy(), len(context)
        del context["ds"]
        context.update(mine=1, run_id="another")
        with pytest.raises(KeyError):
            del context["ds"]
        assert (len(context), list(context).count("run_id"), context.get("ds")) == (size, 1, None)
        return [context["run_id"], twin["run_id"], twin["ds"], "mine" in twin]

    assert bench.result(calling(rearrange)) == ["another", "run", "2024-01-02", False]


def test_a_context_is_a_dict_that_holds_the_functions_arguments(bench):
    def look(table):
        context = get_current_context()
        as_json = json.loads(json.dumps(context, default=str))
        return [isinstance(context, dict), as_json["ds"], ({"mine": 1} | context)["ds"], context["table"]]

    with DAG("d"):
        task = PythonOperator(task_id="look", python_callable=look, op_kwargs={"table": "sales"})
    assert bench.result(task) == [True, "2024-01-02", "2024-01-02", "sales"]


def test_a_fork_that_is_terminated_at_birth_dies(bench):
    def exit_code():
        fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(5,))
        fork.start()
        fork.terminate()
        fork.join()
        return fork.exitcode

    assert bench.result(calling(lambda: [exit_code() for _ in range(10)])) == [-signal.SIGTERM] * 10
