"""Notes where an import asks for the clock or for its parsing context, and judges those places by their source."""

import dis
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType

from orchestrator.forkserver.warm import clocks, parsing_context
from orchestrator.forkserver.warm.flows import End, Sources

_HOLDERS = ("start_date", "default_args")


class CallSites:
    def __init__(self, dag_file: str, is_installed: Callable[[str], bool]) -> None:
        self.clock: clocks.ClockReading | None = None
        self._dag_file, self._is_installed = dag_file, is_installed
        self._sites: set[tuple[CodeType, int, str]] = set()
        self._clock_times: list[float] = []

    def note(self, frame: FrameType, name: str) -> None:
        """`frame` is calling `name`. If that is a library's doing, the call that the author has made counts."""
        while frame.f_back and self._is_installed(frame.f_code.co_filename):
            name, frame = frame.f_code.co_qualname, frame.f_back
        self._sites.add((frame.f_code, frame.f_lasti, name))
        if name != parsing_context.FUNCTION:
            self._clock_times.append(time.time())

    def doubts(self, own: Mapping[CodeType, list[dis.Instruction]]) -> Iterator[str]:
        """`own` is all of the author's code that has run."""
        named = [(code, each) for code in own for each in own[code] if _loads_attribute(each, *clocks.NAMES)]
        if not self._sites and not named:
            return
        sources = Sources(self._dag_file, (code.co_filename for code in own))
        for code, each in named:  # The profiler would miss a call that compiled code makes.
            if _end_of(code, each.offset) not in sources.called:
                yield f"it uses {each.argval}"
        uses = clocks.ClockUses(sources)
        for code, offset, name in self._sites:
            _, line, _ = end = _end_of(code, offset)
            call = sources.calls.get(end)
            if name == parsing_context.FUNCTION:
                if not (call and parsing_context.only_skips_dags(sources, call)):
                    yield f"it uses {name}() in line {line} in a way that lets a try tell whether other DAGs are built"
            elif not (call and uses.is_harmless(call, name)):
                yield f"it uses the time in line {line} for more than the day or a DAG's start_date"
        if uses.has_start_dates and any(_reads_start_date(code, each) for code in own for each in own[code]):
            yield "it reads a start_date that comes from the clock"
        if times := self._clock_times:
            self.clock = clocks.ClockReading(times[0], time.time(), uses.has_start_dates)


def _end_of(code: CodeType, offset: int) -> End:
    _, line, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    return code.co_filename, line, column


def _loads_attribute(instruction: dis.Instruction, *names: str) -> bool:
    return instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval in names


def _reads_start_date(code: CodeType, instruction: dis.Instruction) -> bool:
    """An operator's constructor is handed the `default_args`."""
    return _loads_attribute(instruction, *_HOLDERS) or (code.co_name == "__init__" and instruction.argval in _HOLDERS)
