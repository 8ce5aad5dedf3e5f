from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation


def dag_policy(dag):
    if "draft" in dag.tags:
        raise AirflowClusterPolicySkipDag
    if "forbidden" in dag.tags:
        raise AirflowClusterPolicyViolation(f"{dag.dag_id} has a forbidden tag")


def task_policy(task):
    task.owner = "platform"
