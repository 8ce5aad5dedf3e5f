"""A built-in mapper as JSON, which is how a spec holds it."""

import functools
import json
from collections.abc import Iterator
from typing import Any, cast

from orchestrator.model.partitions import mappers, temporal, windows
from orchestrator.model.partitions.mappers import PartitionMapper
from orchestrator.model.partitions.windows import MapperPart

_BUILT_IN: dict[str, type[MapperPart]] = {
    name: kind
    for module in (mappers, temporal, windows)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, MapperPart)
}


def is_built_in(kind: type) -> bool:
    return _BUILT_IN.get(kind.__name__) is kind


def parts_of(part: object) -> Iterator[MapperPart]:
    """Yield the mapper itself, and all the mappers, windows and policies within it."""
    if isinstance(part, MapperPart):
        yield part
        yield from parts_of(list(vars(part).values()))
    elif isinstance(part, list):
        for each in part:
            yield from parts_of(each)


def write(mapper: PartitionMapper) -> str:
    return json.dumps(mapper, default=lambda part: {"type": type(part).__name__, **part.serialize()})


@functools.lru_cache(maxsize=1024)
def read(recipe: str) -> PartitionMapper:
    return cast(PartitionMapper, json.loads(recipe, object_hook=_rebuild))


def _rebuild(attributes: dict[str, Any]) -> MapperPart:
    """Its constructor has checked the attributes already, when the file was parsed."""
    part = object.__new__(_BUILT_IN[attributes.pop("type")])
    vars(part).update(attributes)
    return part
