from airflow import DAG

dag = DAG("refused", schedule=None, tags=["forbidden"])
