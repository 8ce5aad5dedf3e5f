"""Which values are secret, and how they are kept out of text."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST_SECRET = 4
"""Masking anything shorter would shred the log, and show the secret by where the holes are."""
SENSITIVE_WORDS = (
    "access_token",
    "api_key",
    "apikey",
    "authorization",
    "keyfile_dict",
    "passphrase",
    "passwd",
    "password",
    "private_key",
    "secret",
    "service_account",
    "token",
)


def is_sensitive(name: str, extra_words: str = "") -> bool:
    """Whether a variable or field of this name holds a secret. `extra_words` is `[core] sensitive_var_conn_names`."""
    words = (*SENSITIVE_WORDS, *filter(None, map(str.strip, extra_words.lower().split(","))))
    return any(word in name.lower() for word in words)


def secrets_within(value: object, extra_words: str = "", is_secret: bool = False) -> Iterator[str]:
    """The strings and numbers that parsed JSON holds, at any depth, under names that sound secret."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from secrets_within(item, extra_words, is_secret or is_sensitive(name, extra_words))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_within(item, extra_words, is_secret)
    elif is_secret and not isinstance(value, bool | None):
        yield str(value)


def _spellings(secret: str) -> Iterator[str]:
    """A secret as it is, and as it looks inside a URL, a repr or JSON. Each line of a key counts by itself too."""
    yield from (secret, secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1])
    yield from (encode(secret, safe="", errors="replace") for encode in (quote, quote_plus))
    yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= 16)


class Masker:
    def __init__(self) -> None:
        self._secrets: set[bytes] = set()
        self._pattern: re.Pattern[bytes] | None = None
        self._held = b""

    def add(self, secret: str) -> bool:
        """Returns whether this is news."""
        spellings = {text.encode(errors="replace") for text in _spellings(secret)}
        if len(secret.strip()) < SHORTEST_SECRET or spellings <= self._secrets:
            return False
        self._secrets |= spellings
        self._pattern = None
        return True

    def copy(self) -> "Masker":
        twin = Masker()
        twin._secrets, twin._pattern = set(self._secrets), self._pattern
        return twin

    def mask(self, text: str) -> str:
        return self._mask(text.encode(errors="backslashreplace")).decode()

    def feed(self, chunk: bytes) -> bytes:
        """Mask a stream. An end that may be the start of a secret is held back until the next chunk, or `flush`."""
        data = self._held + chunk
        cut = min((_unfinished_at(data, secret) for secret in self._secrets), default=len(data))
        if cut < len(data):
            cut = next((hit.start() for hit in self._matcher().finditer(data) if hit.start() < cut < hit.end()), cut)
        self._held = data[cut:]
        return self._mask(data[:cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._mask(held)

    def _mask(self, data: bytes) -> bytes:
        for secret in self._secrets:
            if secret in data:
                return self._matcher().sub(MASK.encode(), data)
        return data

    def _matcher(self) -> re.Pattern[bytes]:
        if self._pattern is None:
            self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True))))
        return self._pattern


def _unfinished_at(data: bytes, secret: bytes) -> int:
    """Where the longest end of `data` begins that is a proper prefix of `secret`."""
    start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
    while start != -1 and not secret.startswith(data[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start == -1 else start
