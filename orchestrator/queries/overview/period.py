"""The time that an overview covers, and how it names moments."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from orchestrator.clock import YEARS, utcnow
from orchestrator.errors import UserError

DEFAULT_LENGTH = "24h"
LONGEST = timedelta(days=92)
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}


class Period(NamedTuple):
    since: datetime
    until: datetime
    now: datetime
    zone: tzinfo

    @classmethod
    def of(cls, length: str, until: datetime | None, zone: tzinfo) -> "Period":
        """`length` is like 90m, 12h or 7d. The period ends now at the latest."""
        written = re.fullmatch(r"([0-9]{1,6})([mhd])", length)
        span = int(written[1]) * _UNITS[written[2]] if written else None
        if not span or span > LONGEST:
            raise UserError(f"The period must be like 90m, 12h or 7d, up to {LONGEST.days}d, not {length[:40]!r}.")
        if until and until.year not in YEARS:
            raise UserError(f"A period cannot end in the year {until.year}.")
        now = utcnow()
        until = min(until or now, now)
        return cls(until - span, until, now, zone)

    @property
    def length(self) -> timedelta:
        return self.until - self.since

    @property
    def is_current(self) -> bool:
        return self.until == self.now

    def clock(self, moment: datetime) -> str:
        """Name a moment to the minute, with no more of its date than differs from today's."""
        local, today = moment.astimezone(self.zone), self.now.astimezone(self.zone)
        if local.date() == today.date():
            return f"{local:%H:%M}"
        year = "" if abs(local - today) < timedelta(days=300) else f" {local.year}"
        return f"{local:%b} {local.day}{year} {local:%H:%M}"
