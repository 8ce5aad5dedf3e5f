"""A fork and its exit each pay for every page of the parent, and a huge page counts as one."""

import contextlib
import ctypes
import re
from pathlib import Path

MOST_KILOBYTES = 1 << 19
_MADV_COLLAPSE = 25  # Linux 6.1. Elsewhere the call fails, and nothing changes.
_HEAP = re.compile(r"^(\w+)-(\w+) rw-p \w+ 00:00 0 +(?:\[heap\])?$.*?^Anonymous: +(\d+) kB$", re.MULTILINE | re.DOTALL)


def pack_heap() -> None:
    """It copies the heap once. Parts that are mostly empty are left alone, since they would grow."""
    with contextlib.suppress(OSError):
        madvise, room = ctypes.CDLL(None).madvise, MOST_KILOBYTES
        for start, end, kilobytes in _HEAP.findall(Path("/proc/self/smaps").read_text(errors="replace")):
            address, size = int(start, 16), int(end, 16) - int(start, 16)
            if size * 0.75 <= int(kilobytes) << 10 and size >> 10 <= room:
                room -= size >> 10
                madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), _MADV_COLLAPSE)
