"""The items of an output that is mapped over. They are read and split once, not once for each instance."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.model.orders import MapItem
from orchestrator.model.work import LiveTry

CACHED_OUTPUTS = 32
LONGEST_SENT_AHEAD = 1 << 14


@dataclass
class _Output:
    items: list[str] | None = None
    reading: threading.Lock = field(default_factory=threading.Lock)


class MapItems:
    def __init__(self) -> None:
        self._output = functools.lru_cache(CACHED_OUTPUTS)(lambda *key: _Output())
        self.forget = self._output.cache_clear

    def of(self, live: LiveTry, task_id: str, read: Callable[[str], tuple[list[str], bool]]) -> list[str]:
        """A finished task's output changes only after a clear, which raises the run's revision."""
        output = self._output(live.run.id, live.run_revision, task_id)
        with output.reading:
            if output.items is not None:
                return output.items
            items, is_final = read(task_id)
            output.items = items if is_final else None
        return items

    def at_hand(self, live: LiveTry) -> MapItem | None:
        """Return the item of a try that maps over one output, if an earlier try has had that read."""
        length, position = live.task.expansion, live.instance.map_index
        if length is None or length.kind != "output":
            return None
        items = self._output(live.run.id, live.run_revision, length.task_id).items or ()
        is_there = 0 <= position < len(items) and len(items[position]) <= LONGEST_SENT_AHEAD
        return MapItem(length.task_id, position, items[position]) if is_there else None


class MapCalls:
    """These are the calls of the `Server` protocol that read such items."""

    _counted: dict[tuple[str, int], list[str]]

    def pull_map_item(self, task_id: str, position: int, count: int | None) -> str | None:
        items = self._items(task_id) if count is None else self.pull_map_items(task_id, count)
        return items[position] if 0 <= position < len(items) else None

    def pull_map_items(self, task_id: str, count: int) -> list[str]:
        counted = self._counted.get((task_id, count))
        return self._items(task_id) if counted is None else counted

    def count_map_items(self, task_id: str) -> int:
        items = self._items(task_id)
        self._counted.setdefault((task_id, len(items)), items)
        return len(items)

    def _items(self, task_id: str) -> list[str]:
        raise NotImplementedError
