"""The only place that knows the `airflow.*` names."""
