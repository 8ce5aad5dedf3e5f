"""Generators of random numbers that a keeper has loaded. Each fork must draw numbers of its own from them."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

_seeded_by_chance: dict[int, random.Random] = {}


@contextlib.contextmanager
def noting_generators() -> Iterator[None]:
    real = random.Random.seed

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        real(generator, a, version)
        if a is None:
            _seeded_by_chance[id(generator)] = generator
        else:
            _seeded_by_chance.pop(id(generator), None)

    random.Random.seed = seed  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        random.Random.seed = real  # type: ignore[method-assign]


def reseed() -> None:
    """The standard library's own generator does so by itself."""
    for generator in _seeded_by_chance.values():
        random.Random.seed(generator)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def states() -> list[Any]:
    """Of the generators that every module shares."""
    numpy_random = sys.modules.get("numpy.random")
    return [random.getstate(), *([repr(numpy_random.get_state()[1:3])] if numpy_random else [])]
