"""Two uses of the clock leave an import fit to share, and nearly every large file has one of them.

One asks only for the day, as `days_ago(1)` does. Such an import is good until a midnight may have passed. The other
takes the time for a `start_date` and nothing else, so each try can move its DAG's dates on to where they would be.
"""

import ast
import enum
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from orchestrator.forkserver.warm.flows import DAG_MAKERS, Sources, keywords_of, name_of

NAMES = frozenset(("now", "today", "utcnow"))
_OF_THE_DAY = {"date.today", "days_ago", "today", "tomorrow", "yesterday"}
_OF_THE_MOMENT = {f"{owner}{name}" for owner in ("datetime.", "DateTime.") for name in NAMES} | {"now", "utcnow"}
_QUARTER_HOUR = 900
"""In every time zone, days and hours begin at a quarter of an hour in UTC."""
_HOURS = {"weeks", "days", "hours"}
_BELOW_THE_HOUR = ("minute", "second", "microsecond")


class _Kind(enum.Enum):
    TIME = "the time, give or take whole hours"
    SHIFTED_TIME = "the time, give or take whole minutes"
    ARGUMENTS = "a dict with such a time as its start_date"


@dataclass(frozen=True)
class ClockReading:
    """An import has read the clock between these two times."""

    began: float
    ended: float
    has_start_dates: bool

    def is_current(self, now: float) -> bool:
        return now // _QUARTER_HOUR == self.began // _QUARTER_HOUR

    def move_on(self, dag: Any, now: float) -> None:
        """Give a DAG the start dates that it would have if it were imported now."""
        if not self.has_start_dates:
            return
        for holder in (dag, *dag.task_dict.values()):
            if moved := self._moved(holder.start_date, now):
                holder.start_date = moved
        if moved := self._moved(dag.default_args.get("start_date"), now):
            dag.default_args["start_date"] = moved

    def _moved(self, date: object, now: float) -> datetime | None:
        """The seconds of a date that comes from the clock say when it was read. A fixed one has no microseconds."""
        if not isinstance(date, datetime) or not date.microsecond:
            return None
        read_at = self.began + (date.timestamp() - self.began) % 60
        return date + timedelta(seconds=now - read_at) if read_at <= self.ended else None


class ClockUses:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._followed: set[tuple[ast.AST, _Kind]] = set()
        self.has_start_dates = False

    def is_harmless(self, call: ast.Call, function: str) -> bool:
        """`function` is the qualified name of what the author has called: a clock, or a library's wrapper of one."""
        return function in _OF_THE_DAY or (function in _OF_THE_MOMENT and self._follow([call], _Kind.TIME))

    def _follow(self, nodes: Iterable[ast.AST] | None, kind: _Kind) -> bool:
        if nodes is None:
            return False
        new = [node for node in nodes if (node, kind) not in self._followed]
        self._followed.update((node, kind) for node in new)
        return all(
            self._follow_arguments(node) if kind is _Kind.ARGUMENTS else self._follow_time(node, kind) for node in new
        )

    def _follow_time(self, node: ast.AST, kind: _Kind) -> bool:
        if kind is _Kind.TIME and self._keeps_only_the_hour(node):
            return True
        parent = self._sources.parent(node)
        match self._sources.method_call(node):
            case ("add" | "subtract", call) if not call.args:
                return self._follow_shifted(call, call, kind)
            case ("astimezone" | "in_timezone" | "in_tz", call):
                return self._follow([call], kind)
            case ("replace", call) if not call.args and [name for name, _ in keywords_of(call)] == ["tzinfo"]:
                return self._follow([call], kind)
        match parent:
            case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Call(function) as delta) if left is node:
                return name_of(function) in ("timedelta", "duration") and self._follow_shifted(parent, delta, kind)
            case ast.Dict(keys, values) if node in values:
                key = keys[values.index(node)]
                return _is_text(key, "start_date") and self._follow([parent], _Kind.ARGUMENTS)
        match self._sources.keyword_of(node):
            case ("start_date", call) if name_of(call.func) in DAG_MAKERS:
                self.has_start_dates = True
                return True
            case ("start_date", call) if name_of(call.func) == "dict":
                return self._follow([call], _Kind.ARGUMENTS)
        return not self._sources.is_exported(node) and self._follow(self._sources.passes_to(node), kind)

    def _follow_shifted(self, result: ast.AST, delta: ast.Call, kind: _Kind) -> bool:
        parts = dict(keywords_of(delta))
        is_whole = all(type(value) is int for value in parts.values()) and parts.keys() <= {*_HOURS, "minutes"}
        match delta.args:
            case [] | [ast.Constant(int())] if is_whole:
                return self._follow([result], _Kind.SHIFTED_TIME if "minutes" in parts else kind)
        return False

    def _keeps_only_the_hour(self, node: ast.AST) -> bool:
        match self._sources.method_call(node):
            case ("date" | "to_date_string" | "weekday" | "isoweekday", _):
                return True
            case ("start_of", ast.Call(args=[ast.Constant("hour" | "day" | "week" | "month" | "year")])):
                return True
            case ("strftime", ast.Call(args=[ast.Constant(str(form))])):
                return all(part[:1] in ("Y", "y", "m", "d", "H", "F") for part in form.split("%")[1:])
            case ("replace", call):
                return not call.args and all(dict(keywords_of(call)).get(name) == 0 for name in _BELOW_THE_HOUR)
        match self._sources.parent(node):
            case ast.Attribute(attr="year" | "month" | "day" | "hour"):
                return True
            case ast.Call(ast.Attribute(attr="combine"), [date, *_]):
                return date is node
        return False

    def _follow_arguments(self, node: ast.AST) -> bool:
        parent = self._sources.parent(node)
        match self._sources.method_call(node):
            case ("copy", call):
                return self._follow([call], _Kind.ARGUMENTS)
            case ("update", _):
                return True
            case ("get" | "setdefault", ast.Call(args=[ast.Constant(key), *_])):
                return key != "start_date"
        match parent:
            case ast.Subscript(value, ast.Constant(key), context) if value is node:
                return key != "start_date" or isinstance(context, ast.Store)
            case ast.Dict(keys, values) if node in values and keys[values.index(node)] is None:
                return self._follow([parent], _Kind.ARGUMENTS)
            case ast.BinOp(op=ast.BitOr()):
                return self._follow([parent], _Kind.ARGUMENTS)
            case ast.Call(function, [first]) if first is node and name_of(function) in ("dict", "copy", "deepcopy"):
                return self._follow([parent], _Kind.ARGUMENTS)
        match self._sources.keyword_of(node):
            case ("default_args" | None, call) if name_of(call.func) in DAG_MAKERS:
                self.has_start_dates = True
                return True
        return self._follow(self._sources.passes_to(node), _Kind.ARGUMENTS)


def _is_text(node: ast.AST | None, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text
