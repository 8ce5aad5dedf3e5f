"""Index the dates by which the API lists all runs and task instances, and what each page asks about the files."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table, column in ("dag_file", "parsed_at"), ("dag_run", "sort_date"), ("dag_run", "start_date"):
        op.create_index(f"ix_{table}_{column}", table, [column])
    for table, column, needed in ("dag_file", "path", "error"), ("task_instance", "start_date", "start_date"):
        is_set = sa.text(f"{needed} is not null")
        op.create_index(f"ix_{table}_{column}", table, [column], sqlite_where=is_set, postgresql_where=is_set)
