"""A fork and its exit each pay for every page of the parent, and far less for those that lie in a huge page.

That holds even after the fork has written to it. Linux makes one of each aligned 2 MB within a mapping, so the heap
must lie in one piece. This module is imported before a keeper has a heap to speak of, so it imports little.
"""

import contextlib
import re
from collections.abc import Iterator

MOST_BYTES = 512 << 20
_MADV_COLLAPSE = 25  # This needs Linux 6.1. Elsewhere the call fails, and nothing changes.
_HEAP = r"(?ms)^(\w+)-(\w+) rw-p \w+ 00:00 0 +(?:\[heap\])?$.*?^Anonymous: +(\d+) kB$"
_FILLER_BYTES, _FILLERS_IN_HALF_A_MEGABYTE = 470, 1024
"""With its header, such a `bytes` takes the largest block that Python's own allocator has."""


@contextlib.contextmanager
def heap_in_one_piece(megabytes: int) -> Iterator[None]:
    """Have Python take its next megabytes now, side by side. Otherwise each compiled module would part them.

    Python gives a megabyte back when the last object in it dies, so one in each is kept until the end of the block.
    """
    # One long list would get a mapping of its own, between the others.
    parts = [[bytes(_FILLER_BYTES) for _ in range(_FILLERS_IN_HALF_A_MEGABYTE)] for _ in range(2 * megabytes)]
    for part in parts:
        del part[1:]
    yield
    parts.clear()


def pack_heap() -> None:
    """Copy the heap into huge pages. Parts that are mostly empty are left alone, since they would grow."""
    import ctypes

    parts = {}
    with contextlib.suppress(OSError), open("/proc/self/smaps", errors="replace") as mappings:
        for start, end, kilobytes in re.findall(_HEAP, mappings.read()):
            if (size := int(end, 16) - int(start, 16)) * 0.75 <= int(kilobytes) << 10:
                parts[int(start, 16)] = size
    if sum(parts.values()) <= MOST_BYTES:
        for address, size in parts.items():
            ctypes.CDLL(None).madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), _MADV_COLLAPSE)
