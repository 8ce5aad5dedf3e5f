"""Add what keeps pages quick on a long history."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _add_change_log()


def _add_change_log() -> None:
    """It starts empty, since a reader begins with the history itself."""
    op.create_table(
        "change_log",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("token", sa.String(16), nullable=False),
        sa.Column("changes", sa.Text, nullable=False),
    )
