from datetime import timedelta

from airflow import DAG
from airflow.operators.python import PythonOperator
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
from probe import SIZE, START, mark_run

SHIFT = timedelta(hours=8)


class Shifts(Timetable):
    def infer_manual_data_interval(self, *, run_after):
        return DataInterval(run_after - SHIFT, run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        return DagRunInfo.interval(start, start + SHIFT) if start <= restriction.latest else None


with DAG("timetable", schedule=Shifts(), start_date=START, end_date=START + SHIFT * (SIZE - 1), catchup=True):
    PythonOperator(task_id="only", python_callable=mark_run)
