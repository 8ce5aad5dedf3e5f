"""Structured values as people see them, and the way back from what a person has seen and sent in again."""

from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.errors import UserError
from orchestrator.model import values
from orchestrator.model.masking import (
    DEEPEST,
    MASK,
    Masker,
    is_secret_field,
    mask_urls,
    may_name_secrets,
    secrets_in_data,
)


def redact(value: Any, extra_words: str = "", mask: Callable[[str], str] = mask_urls, name: str = "") -> Any:
    """Mask what stands under names that sound secret, and pass all other text through `mask`.

    Each part that holds no secret is returned as the same object.
    """
    walked: set[int] = set()

    def shown(key: object, item: Any, depth: int) -> Any:
        if key and is_secret_field(key, item, extra_words):
            return MASK
        if isinstance(item, str):
            return item if (text := mask(item)) == item else text
        if type(item) is int and mask(str(item)) == MASK:
            return MASK
        if depth > DEEPEST or id(item) in walked or not isinstance(item, dict | list | tuple):
            return item
        walked.add(id(item))  # A value may hold itself.
        copy: Any
        if isinstance(item, dict):
            copy = {shown(None, key, depth): shown(key, part, depth + 1) for key, part in item.items()}
            is_same = all(key in copy and copy[key] is part for key, part in item.items())
        else:
            copy = [shown(None, part, depth + 1) for part in item]
            is_same = all(new is old for new, old in zip(copy, item, strict=True))
        walked.remove(id(item))
        return item if is_same else copy

    return shown(name, value, 0)


def shown_value(encoded: str, extra_words: str = "", name: str = "") -> Any:
    """Return an encoded value as plain JSON, with the secrets that it carries or names masked wherever they stand."""
    value = values.plain(encoded)
    named = secrets_in_data(value, extra_words) if may_name_secrets(encoded, extra_words) else ()
    masker = Masker([*values.secrets_of(encoded), *named])
    return redact(value, extra_words, masker.mask_with_urls, name)


def unmask(sent: Any, shown: Any, real: Any, name: str) -> Any:
    """Put the secrets back into `sent`, which a person made from `shown`, the masked form of `real`."""
    if MASK not in str(sent) or MASK not in str(shown):
        return sent
    if sent == shown:
        return real
    if isinstance(sent, Mapping) and isinstance(shown, Mapping) and isinstance(real, Mapping):
        return {key: unmask(item, shown.get(key), real.get(key), key) for key, item in sent.items()}
    if shown == MASK:
        return sent
    raise UserError(f"{name!r} was changed, but still has {MASK} in place of a secret. Write it out in full.")
