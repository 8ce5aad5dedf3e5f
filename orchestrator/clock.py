from datetime import UTC, datetime

YEARS = range(1000, 9000)
"""A date from outside must lie in these, which leaves room to look before and after it."""


def utcnow() -> datetime:
    return datetime.now(UTC)
