"""The version of Airflow that providers are told they run on. It has no bearing on a DAG's dialect.

3.1 is the newest that promises neither async operators nor a store of task state.
"""

version = "3.1.8"

AIRFLOW_V_3_0_PLUS = AIRFLOW_V_3_1_PLUS = True
AIRFLOW_V_3_2_PLUS = AIRFLOW_V_3_3_PLUS = AIRFLOW_V_3_4_PLUS = False
