"""Which errors have the same cause: those that differ only in ids, dates, addresses and counts."""

import functools
import hashlib
import re
from typing import NamedTuple

_LONGEST = 300
_VARYING = re.compile(
    r"""(?P<code>\b(?:code|errno|error|status|signal|http|port)\W{1,3}\d{1,5}\b|\b[1-5]\d\d\ (?:client|server)\ error
        |\bORA-\d+)
    |\d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?
    |\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
    |\b(?:0x[0-9a-f]+|(?=[a-f]*\d)[0-9a-f]{7,})\b
    |(?<=/tmp/tmp)\w+
    |(?<![a-z\d])\d+(?:[.,:]\d+)*""",
    re.VERBOSE | re.IGNORECASE,
)


class Signature(NamedTuple):
    key: str
    """It is short, and fit for an address."""
    pattern: str
    """This is the error's first line, with an ellipsis for each part that varies."""


def first_line(error: str) -> str:
    return error.strip().partition("\n")[0].removesuffix("\r")[:_LONGEST]


@functools.lru_cache(maxsize=8192)
def signature(line: str) -> Signature:
    """Exit codes, statuses and ports are kept, since they tell causes apart."""
    pattern = _VARYING.sub(lambda found: found["code"] or "…", line)
    return Signature(hashlib.sha256(pattern.encode(errors="replace")).hexdigest()[:12], pattern)
