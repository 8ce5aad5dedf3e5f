"""What has been rewritten in the history of runs."""

from datetime import datetime

import msgspec

_MOST_NAMED = 2000


class Changes(msgspec.Struct, omit_defaults=True):
    runs: set[int] = set()
    instances: set[int] = set()
    """Their failures may differ, and so may what is expected of the runs."""
    ends_since: datetime | None = None
    """From this time on, it may differ which runs have ended, and how."""
    is_everything: bool = False
    """Too much has changed to name, or who may see or clear a DAG has."""

    def add(self, other: "Changes") -> None:
        self.runs |= other.runs
        self.instances |= other.instances
        self.ends_since = min(filter(None, (self.ends_since, other.ends_since)), default=None)
        if self.is_everything or other.is_everything or len(self.runs) + len(self.instances) > _MOST_NAMED:
            self.runs, self.instances, self.is_everything = set(), set(), True
