"""Mappers, which turn the key of an asset event into the keys of the runs that it is for.

Authors use these classes as they are, and subclass them. The scheduler rebuilds only the built-in ones (`recipes.py`).
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from orchestrator.model.partitions.windows import (
    MapperPart,
    MinimumCount,
    WaitForAll,
    WaitPolicy,
    Window,
    sorted_keys,
)

Kind = TypeVar("Kind", bound=MapperPart)


class PartitionMapper(MapperPart):
    """Subclass it and write `to_downstream`. It needs no plugin, and nothing is serialized."""

    is_rollup: ClassVar[bool] = False
    expected_decoded_type: ClassVar[type] = str
    max_downstream_keys: int | None = None

    def __init__(self, *, max_downstream_keys: int | None = None) -> None:
        if max_downstream_keys is not None and not (isinstance(max_downstream_keys, int) and max_downstream_keys > 0):
            raise ValueError(f"max_downstream_keys is a whole number from 1 up, or None, not {max_downstream_keys!r}.")
        self.max_downstream_keys = max_downstream_keys

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        pair = ("decode_downstream", "encode_upstream")
        if sum(getattr(cls, name) is getattr(PartitionMapper, name) for name in pair) == 1:
            raise TypeError(f"{cls.__name__} must have both decode_downstream() and encode_upstream(), or neither.")

    def to_downstream(self, key: str) -> str | Iterable[str]:
        """Return the key of the run that an event with this key is for, or several."""
        raise NotImplementedError(f"The mapper {type(self).__name__} has no to_downstream() method.")

    def decode_downstream(self, downstream_key: str) -> Any:
        """Turn a run's key into what a window works on."""
        return downstream_key

    def encode_upstream(self, decoded: Any, /) -> str:
        """Turn one of a window's parts into the key of its event."""
        return decoded  # type: ignore[no-any-return]

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        """Return the start of the period that a run's key names, if it names one."""
        return None

    def carry_partition_date(self, source_partition_date: datetime | None) -> datetime | None:
        """Return the date that an event passes on to a run whose key names none."""
        return None


class IdentityMapper(PartitionMapper):
    def to_downstream(self, key: str) -> str:
        return key

    def carry_partition_date(self, source_partition_date: datetime | None) -> datetime | None:
        return source_partition_date


class AllowedKeyMapper(PartitionMapper):
    """It lets the listed keys through as they are, and rejects any other."""

    def __init__(self, allowed_keys: Iterable[str], *, max_downstream_keys: int | None = None) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.allowed_keys = sorted_keys("The keys of an AllowedKeyMapper", allowed_keys)

    @cached_property
    def _allowed(self) -> frozenset[str]:
        return frozenset(self.allowed_keys)

    def to_downstream(self, key: str) -> str:
        if key not in self._allowed:
            raise ValueError(f"{key!r} is not among the allowed keys.")
        return key


class FixedKeyMapper(PartitionMapper):
    """It gives every event the same key."""

    def __init__(self, downstream_key: str, *, max_downstream_keys: int | None = None) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        if not isinstance(downstream_key, str) or not downstream_key:
            raise ValueError(f"The key of a FixedKeyMapper is a string that is not empty, not {downstream_key!r:.80}.")
        self.downstream_key = downstream_key

    def to_downstream(self, key: str) -> str:
        return self.downstream_key


class ChainMapper(PartitionMapper):
    """Each mapper works on the keys that the one before has given."""

    def __init__(
        self,
        mapper0: PartitionMapper,
        mapper1: PartitionMapper,
        /,
        *mappers: PartitionMapper,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.mappers = [checked(each, PartitionMapper) for each in (mapper0, mapper1, *mappers)]

    def to_downstream(self, key: str) -> str | Iterable[str]:
        keys = [key]
        for mapper in self.mappers:
            keys = [mapped for each in keys for mapped in keys_from(mapper, each)]
        return keys[0] if len(keys) == 1 else keys

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.mappers[-1].to_partition_date(downstream_key)


class ProductMapper(PartitionMapper):
    """It is for keys of several parts, such as `eu|2024-01-31`, and has a mapper for each part."""

    def __init__(
        self,
        mapper0: PartitionMapper,
        mapper1: PartitionMapper,
        /,
        *mappers: PartitionMapper,
        delimiter: str = "|",
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        if not isinstance(delimiter, str) or not delimiter:
            raise ValueError(f"The delimiter of a ProductMapper is a string that is not empty, not {delimiter!r:.80}.")
        self.mappers = [checked(each, PartitionMapper) for each in (mapper0, mapper1, *mappers)]
        self.delimiter = delimiter

    def to_downstream(self, key: str) -> str:
        parts = key.split(self.delimiter)
        if len(parts) != len(self.mappers):
            raise ValueError(f"The key needs {len(self.mappers)} parts, with {self.delimiter!r} between them.")
        return self.delimiter.join(map(one_key_from, self.mappers, parts))

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        """The key has a date if exactly one of its parts has."""
        parts = downstream_key.split(self.delimiter)
        if len(parts) != len(self.mappers):
            return None
        dates = [mapper.to_partition_date(part) for mapper, part in zip(self.mappers, parts, strict=True)]
        found = list(filter(None, dates))
        return found[0] if len(found) == 1 else None


class RollupMapper(PartitionMapper):
    """It leads many keys to one, whose run waits until the keys of the window have arrived."""

    is_rollup = True

    def __init__(
        self,
        *,
        upstream_mapper: PartitionMapper,
        window: Window,
        wait_policy: WaitPolicy | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.upstream_mapper = checked(upstream_mapper, PartitionMapper)
        self.window = checked(window, Window)
        self.wait_policy = WaitForAll() if wait_policy is None else wait_policy
        if type(self.wait_policy) not in (WaitForAll, MinimumCount):
            raise TypeError(f"A wait_policy is WaitForAll() or MinimumCount(n), not {wait_policy!r:.80}.")
        given, wanted = upstream_mapper.expected_decoded_type, window.expected_decoded_type
        if given is not wanted:
            raise TypeError(
                f"{type(window).__name__} works on a {wanted.__name__}, but {type(upstream_mapper).__name__} "
                f"decodes a key to a {given.__name__}. Their expected_decoded_type must be the same."
            )

    def to_downstream(self, key: str) -> str | Iterable[str]:
        return self.upstream_mapper.to_downstream(key)

    def to_upstream(self, downstream_key: str) -> frozenset[str]:
        """Return the keys of the events that make up a run's key."""
        parts = self.window.to_upstream(self.upstream_mapper.decode_downstream(downstream_key))
        return frozenset(map(self.upstream_mapper.encode_upstream, parts))

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.upstream_mapper.to_partition_date(downstream_key)


def is_rollup(mapper: PartitionMapper) -> bool:
    return mapper.is_rollup


def keys_from(mapper: PartitionMapper, key: str) -> Iterator[str]:
    mapped = mapper.to_downstream(key)
    for each in mapped if isinstance(mapped, Iterable) and not isinstance(mapped, str) else [mapped]:
        if not isinstance(each, str):
            raise TypeError(f"{type(mapper).__name__}.to_downstream() must give strings, not {each!r:.80}.")
        yield each


def one_key_from(mapper: PartitionMapper, key: str) -> str:
    mapped = mapper.to_downstream(key)
    if not isinstance(mapped, str):
        raise TypeError(f"Inside another mapper, {type(mapper).__name__} must give one key, not {mapped!r:.80}.")
    return mapped


def checked(given: Any, kind: type[Kind]) -> Kind:
    if not isinstance(given, kind):
        hint = " Call the class to make one." * isinstance(given, type)
        raise TypeError(f"{given!r:.80} is not a {kind.__name__}.{hint}")
    return given
