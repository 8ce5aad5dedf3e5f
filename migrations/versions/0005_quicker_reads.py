"""Add what keeps pages quick on a long history."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _add_change_log()
    _index_long_lists()


def _add_change_log() -> None:
    """It starts empty, since a reader begins with the history itself."""
    op.create_table(
        "change_log",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("token", sa.String(16), nullable=False),
        sa.Column("changes", sa.Text, nullable=False),
    )


def _index_long_lists() -> None:
    dialect, start = op.get_context().dialect.name, "coalesce(first_start_date, start_date)"
    days = f"julianday(substr(end_date, 1, 19)) - julianday(substr({start}, 1, 19))"
    states = ("failed", "removed", "skipped", "success", "upstream_failed")
    is_finished = " OR ".join(f"state = '{state}'" for state in states)
    seconds = {
        "sqlite": f"(round(({days}) * 86400) * 1e6 + substr(end_date, 21) - substr({start}, 21)) / 1e6",
        "postgresql": f"extract(epoch from end_date - {start})",
    }.get(dialect, f"timestampdiff(microsecond, {start}, end_date) / 1e6")
    kind = sa.Double().compile(op.get_context().dialect)
    op.execute(
        f"ALTER TABLE task_instance ADD COLUMN duration {kind} GENERATED ALWAYS AS "
        f"(CASE WHEN ({is_finished}) THEN {seconds} END) {'VIRTUAL' if dialect == 'sqlite' else 'STORED'}"
    )
    for column, condition in (
        ("end_date", "end_date is not null"),
        ("duration", "duration is not null"),
        ("run_pk", "state || '' = 'failed'"),
    ):
        name, where = f"ix_task_instance_{column}", sa.text(condition)
        op.create_index(name, "task_instance", [column], sqlite_where=where, postgresql_where=where)
    op.create_index("ix_dag_run_by_run_after", "dag_run", ["run_after"])
