import functools

import pytest

from orchestrator.operators.callables import determine_kwargs

OFFERED = {"a": 1, "b": 2, "c": 3, "rest": 4, "local": 5}


def named(a, b=None, *rest, c):
    local = a
    return local, local


def open_ended(a, /, b, **rest): ...


def by_position(a, /, b): ...


def wrapped(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize("disguise", [lambda function: function, wrapped, functools.partial])
@pytest.mark.parametrize(
    ("function", "count", "given"),
    [
        (named, 0, "a b c"),
        (named, 1, "b c"),
        (named, 5, "c"),
        (open_ended, 1, "a b c rest local"),
        (open_ended, 2, "a c rest local"),
        (by_position, 0, "b"),
        (by_position, 2, ""),
    ],
)
def test_a_function_gets_what_it_names_beyond_its_arguments(disguise, function, count, given):
    assert list(determine_kwargs(disguise(function), [0] * count, OFFERED)) == given.split()
