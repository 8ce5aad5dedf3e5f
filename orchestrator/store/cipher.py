"""Encryption of secrets at rest. The key is `[core] fernet_key`, or else the home's secret.key."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.store.schema import key_check

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

KEY_FILE = "secret.key"


def install_key(tx: Connection, settings: Settings) -> None:
    """For a new database only: a key made at any later time could not open what is stored."""
    from cryptography.fernet import Fernet

    path = settings.home / KEY_FILE
    if not settings.core.fernet_key and not path.exists():
        draft = path.with_suffix(".new")
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(Fernet.generate_key() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    tx.execute(sa.insert(key_check), {"id": 1, "token": _load_keys(settings).encrypt(b"orch").decode()})


class Cipher:
    def __init__(self, settings: Settings, read: Callable[[], Connection]) -> None:
        self._settings = settings
        self._read = read

    def encrypt(self, text: str) -> str:
        return self._keys.encrypt(text.encode(errors="surrogatepass")).decode()

    def decrypt(self, token: str) -> str:
        return _open(self._keys, token)

    def check(self) -> None:
        """Raise unless the key is there, and is this database's."""
        _ = self._keys

    @cached_property
    def _keys(self) -> "MultiFernet":
        keys = _load_keys(self._settings)
        with self._read() as tx:
            _open(keys, tx.execute(sa.select(key_check.c.token)).scalar_one())
        return keys


def _load_keys(settings: Settings) -> "MultiFernet":
    """Several keys may stand, apart by commas or lines: the first encrypts, and any decrypts."""
    from cryptography.fernet import Fernet, MultiFernet

    path = settings.home / KEY_FILE
    try:
        written = settings.core.fernet_key or path.read_text(encoding="utf-8-sig")
        return MultiFernet([Fernet(key) for key in written.replace(",", " ").split()])
    except OSError as error:
        raise UserError(
            f"The key to this database's secrets cannot be read from {path} ({error.strerror}). "
            "Put that file back, or set [core] fernet_key."
        ) from None
    except ValueError:
        origin = "[core] fernet_key" if settings.core.fernet_key else path
        raise UserError(f"{origin} is not a Fernet key: 32 bytes in URL-safe base64.") from None


def _open(keys: "MultiFernet", token: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return keys.decrypt(token).decode(errors="surrogatepass")
    except InvalidToken:
        raise UserError(
            f"This database's secrets were stored under another key. Use the same {KEY_FILE}, "
            "or the same [core] fernet_key, as the home that created it."
        ) from None
