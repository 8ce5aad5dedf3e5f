"""Which values are secret, and how they are kept out of text."""

import collections
import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote, unquote_plus

MASK = "***"
SHORTEST_SECRET = 4
"""Masking anything shorter would shred the log, and show the secret by where the holes are."""
SENSITIVE_WORDS = (
    "access_key",
    "access_token",
    "api_key",
    "apikey",
    "auth_header",
    "authorization",
    "bearer",
    "connection_string",
    "dsn",
    "keyfile_dict",
    "passphrase",
    "passwd",
    "password",
    "private_key",
    "proxies",
    "proxy",
    "secret",
    "service_account",
    "service_key",
    "token",
    "webhook_url",
)
MOST_SECRETS_IN_DATA = 100
"""Each secret slows every line of a log, and a table of data can have a token in each row."""
DEEPEST = 100
_ABOUT_A_SECRET = ("_name", "_type", "_path", "_file", "_conn_id")
"""Such a field is masked where it stands. Its value, often a common word, is not masked everywhere else."""

_KEYS_IN_URL = "|".join((*SENSITIVE_WORDS, "pwd"))
_AFTER_LOGIN = re.compile(
    r"""://[^\s/:\["]*+:
    (?!\d+[/?\#,;')]|[\w.-]+@sha256:)  # A port, or the tag of an image, is no password.
    (@?(?:(?!://)[^\s"@])++(?:@[^\s/?"',;@]*+)*)@""",
    re.VERBOSE,
)
_IN_QUERY = re.compile(rf"""[?&;](?=[\w.-]{{0,40}}?(?:{_KEYS_IN_URL}))[\w.-]+=([^\s&;"']+)""", re.IGNORECASE)
_IN_DSN = re.compile(r"(?<![^\s;])(?:password|pwd)=([^\s;]+)", re.IGNORECASE)
_IN_ADDRESS = re.compile(rf"(?:{_KEYS_IN_URL})\w*=([^&;\s]+)", re.IGNORECASE)
_AFTER_LOGIN_IN_ADDRESS = re.compile(r"://[^/:\[]*:((?:(?!;\w+://).)+)@", re.DOTALL)


def is_sensitive(name: str, extra_words: str = "") -> bool:
    """Return whether this name is that of a secret. `extra_words` is `[core] sensitive_var_conn_names`."""
    return any(map(name.lower().__contains__, _words(extra_words)))


def is_secret_field(name: object, value: object, extra_words: str = "") -> bool:
    """A flag, an empty value and a count such as `max_tokens` are no secrets, whatever their names."""
    if not isinstance(name, str) or not _sounds_secret(name, extra_words):
        return False
    if isinstance(value, int | float):
        return not isinstance(value, bool) and "tokens" not in name.lower()
    return value is not None and not (isinstance(value, str) and not value)


def secrets_within(
    value: object, extra_words: str = "", is_secret: bool = False, *, unless: tuple[str, ...] = ()
) -> Iterator[str]:
    """Yield the strings and numbers at any depth under names that sound secret, and the passwords of URLs.

    A name with one of the endings in `unless` does not count.
    """
    pending = collections.deque([(value, is_secret)])
    walked: dict[int, object] = {}
    while pending:
        value, is_secret = pending.popleft()
        if isinstance(value, str):
            if is_secret:
                yield value
            yield from _passwords_in(value, _AFTER_LOGIN, _IN_QUERY) if "://" in value else ()
            yield from _passwords_in(value, _IN_DSN) if "=" in value else ()
            if value.startswith("{") and is_sensitive(value, extra_words):
                with contextlib.suppress(ValueError, RecursionError):
                    pending.append((json.loads(value), False))
        elif isinstance(value, dict | list | tuple):
            if id(value) not in walked:
                walked[id(value)] = value
                pairs = value.items() if isinstance(value, dict) else zip(itertools.repeat(None), value)
                for name, item in pairs:
                    is_named = is_secret_field(name, item, extra_words) and not str(name).lower().endswith(unless)
                    pending.append((item, is_secret or is_named))
        elif hasattr(type(value), "__dataclass_fields__") or hasattr(type(value), "model_fields"):
            pending.append((getattr(value, "__dict__", None), is_secret))
        elif is_secret and isinstance(value, int | float) and not isinstance(value, bool):
            yield str(value)


def secrets_in_data(value: object, extra_words: str = "") -> Iterator[str]:
    """`secrets_within`, for a value of any size."""
    return itertools.islice(secrets_within(value, extra_words, unless=_ABOUT_A_SECRET), MOST_SECRETS_IN_DATA)


def may_name_secrets(text: str, extra_words: str = "") -> bool:
    """Tell from a value's JSON or repr whether `secrets_within` could find any, which is quicker than to look."""
    return is_sensitive(text, extra_words) or ("://" in text and "@" in text) or "pwd=" in text.lower()


def mask_urls(text: str) -> str:
    """Mask the passwords and tokens of the URLs in a text."""
    return _masked(text, _AFTER_LOGIN, _IN_QUERY) if "://" in text else text


def mask_address(address: str) -> str:
    """Mask the address of a database or a broker, whose password may hold any character, escaped or not."""
    return _masked(address, _IN_ADDRESS, _AFTER_LOGIN_IN_ADDRESS)


def mask_host(host: str) -> str:
    address = address_of_host(host)
    return mask_address(address)[len(address) - len(host) :]


def address_of_host(host: str) -> str:
    """Hooks add the scheme to a Connection's host such as `me:password@example.com`."""
    is_bare = "://" not in host and ":@" not in host  # Oracle's `jdbc:oracle:thin:@db` has no password.
    return f"://{host}" if is_bare else host


def passwords_of_address(address: str) -> Iterator[str]:
    return _passwords_in(address, _IN_ADDRESS, _AFTER_LOGIN_IN_ADDRESS)


@functools.cache
def _words(extra_words: str) -> tuple[str, ...]:
    words = (*SENSITIVE_WORDS, *filter(None, map(str.strip, extra_words.lower().split(","))))
    return (*words, *(word.replace("_", "-") for word in words if "_" in word))  # Headers have dashes: X-Api-Key.


_sounds_secret = functools.lru_cache(1024)(is_sensitive)  # A large value has the same few names over and over.


def describe_error(error: Exception) -> str:
    return mask_urls(" ".join(str(getattr(error, "orig", None) or error).split()))


def _passwords_in(text: str, *patterns: re.Pattern[str]) -> Iterator[str]:
    for pattern in patterns:
        for written in pattern.findall(text):
            if written != MASK:
                yield from dict.fromkeys((written, unquote(written), unquote_plus(written)))


def _masked(text: str, *patterns: re.Pattern[str]) -> str:
    for pattern in patterns:
        text = pattern.sub(
            lambda hit: hit.string[hit.start() : hit.start(1)] + MASK + hit.string[hit.end(1) : hit.end()], text
        )
    return text


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    _in_json,
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'"{text}')[2:-1],  # Python escapes a ' only in a string that holds a " as well.
)
_ENCODINGS: tuple[Callable[[str], str], ...] = (
    *_ESCAPES,
    lambda text: repr(text.encode(errors="replace"))[2:-1],
    lambda text: repr(b'"' + text.encode(errors="replace"))[3:-1],
    lambda text: text.replace("'", "'\"'\"'"),  # As `shlex.quote` writes it.
    functools.partial(quote, errors="replace"),
    functools.partial(quote, safe="", errors="replace"),
    functools.partial(quote_plus, errors="replace"),
)


def _spellings(secret: str) -> set[str]:
    """Return a secret as it looks in a URL, a repr or JSON, or in one of these within another. Each line counts too."""
    if secret.isascii() and secret.isalnum():
        return {secret}
    escaped = {escape(text) for text in {secret, secret.strip()} for escape in _ESCAPES}
    lines = {line for line in map(str.strip, secret.splitlines()) if len(line) >= SHORTEST_SECRET}
    return {encode(text) for text in escaped for encode in _ENCODINGS} | lines


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._added: set[str] = set()
        self._secrets: set[bytes] = set()
        self._pattern: re.Pattern[bytes] | None = None
        self._held = b""
        for secret in secrets:
            self.add(secret)

    def __len__(self) -> int:
        return len(self._added)

    def __iter__(self) -> Iterator[str]:
        return iter(self._added)

    def add(self, secret: str) -> bool:
        """Return whether the secret is new."""
        if secret in self._added or len(secret.strip().strip("*")) < SHORTEST_SECRET:
            return False
        self._added.add(secret)
        self._secrets |= {text.encode(errors="replace") for text in _spellings(secret)}
        self._pattern = None
        return True

    def found_in_json(self, text: str) -> list[str]:
        """Return the secrets that the strings of an ASCII-only JSON text hold, each as it is spelt there."""
        return sorted(secret for secret in map(bytes.decode, list(self._secrets)) if _in_json(secret) in text)

    def mask_with_urls(self, text: str) -> str:
        return mask_urls(self.mask(text) if self._secrets else text)

    def copy(self) -> "Masker":
        twin = Masker()
        twin._added, twin._secrets, twin._pattern = set(self._added), set(self._secrets), self._pattern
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
        return self._matcher().sub(MASK.encode(), data) if any(map(data.__contains__, self._secrets)) else data

    def _matcher(self) -> re.Pattern[bytes]:
        if self._pattern is None:
            self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True))))
        return self._pattern


def _unfinished_at(data: bytes, secret: bytes) -> int:
    """Return where the longest end of `data` begins that is a proper prefix of `secret`."""
    start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
    while start != -1 and not secret.startswith(data[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start == -1 else start
