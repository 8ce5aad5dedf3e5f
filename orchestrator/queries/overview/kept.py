"""What a web server keeps of the periods that people look at, so that a request costs only what has changed since."""

import functools
from datetime import datetime, timedelta
from typing import NamedTuple

from orchestrator.model.roles import Rights
from orchestrator.queries.overview.columns import KeptColumns
from orchestrator.queries.overview.failures import KeptFailures
from orchestrator.queries.overview.period import Period
from orchestrator.queries.overview.running import KeptRunning
from orchestrator.queries.overview.waiting import KeptWork
from orchestrator.queries.principal import Principal

_MOST_CURRENT, _MOST_PAST = 64, 8


class KeptPeriod(NamedTuple):
    failures: KeptFailures
    columns: KeptColumns
    running: KeptRunning


class KeptPeriods:
    """Those with the same rights share a period. Paging through the past does not crowd out those that end now."""

    def __init__(self) -> None:
        self.work = KeptWork()
        """It holds for every period, and for everyone."""
        self._current = functools.lru_cache(_MOST_CURRENT)(_new)
        self._past = functools.lru_cache(_MOST_PAST)(_new)

    def of(self, who: Principal, period: Period) -> KeptPeriod:
        if period.is_current:
            return self._current(who.rights, period.length, None)
        return self._past(who.rights, period.length, period.until)


def _new(_rights: Rights, _length: timedelta, _until: datetime | None) -> KeptPeriod:
    return KeptPeriod(KeptFailures(), KeptColumns(), KeptRunning())
