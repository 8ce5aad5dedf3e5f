"""Goes through the motions of a try, so that forks of this process inherit full caches.

Signatures, regular expressions, Jinja's lexer and the cron parser are all built on first use, which takes longer than
most tries do. Nothing here may reach the server, a plugin or a policy.
"""

from datetime import UTC, datetime

from orchestrator.operators.bash import BashOperator
from orchestrator.operators.empty import EmptyOperator
from orchestrator.operators.python import PythonOperator
from orchestrator.runtime import rendered
from orchestrator.sdk import scope
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import TaskInstance

_DAY = datetime(2024, 1, 1, tzinfo=UTC)


def rehearse() -> None:
    with scope.fresh(), DAG("rehearsal", schedule="@daily", start_date=_DAY, default_args={"retries": 1}) as dag:
        call = PythonOperator(task_id="call", python_callable=lambda ds: ds, op_kwargs={"ds": "{{ ds }}"})
        call >> BashOperator(task_id="bash", bash_command="true") >> EmptyOperator(task_id="end")
    dag.validate()
    dag.following_schedule(_DAY)
    ti = TaskInstance(call)
    rendered.as_json(rendered.shown_fields(ti.render_templates()))
    call.determine_kwargs(ti.get_template_context())
