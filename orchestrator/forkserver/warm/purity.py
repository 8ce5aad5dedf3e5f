"""Proves that an import is pure: that its result follows from what the watch saw it read, and from nothing else.

The import runs under a profiler. Python code reaches the clock, the process or the machine only through compiled
code, so it is pure if every compiled function that it called is known to be. The profiler misses calls of compiled
classes and of Cython, so the author's code must also not have touched a library that could hold those.
"""

import contextlib
import dis
import re
import sys
import types
from collections.abc import Iterator
from importlib.machinery import SOURCE_SUFFIXES
from itertools import chain
from types import CodeType, FrameType, ModuleType
from typing import Any

from orchestrator.forkserver.warm import clocks, libraries, parsing_context
from orchestrator.forkserver.warm.import_log import ImportLog
from orchestrator.forkserver.warm.sites import CallSites

PLAIN_LIBRARIES = frozenset(
    """
    _distutils_hack airflow attr attrs cron_descriptor croniter dateutil jinja2 jsonschema kubernetes markupsafe msgspec
    packaging pendulum pytz referencing rpds six slugify tenacity typing_extensions tzdata yaml
    """.split()  # noqa: SIM905
)
"""These libraries help to define DAGs, and do nothing impure out of the profiler's sight."""
PURE_MODULES = frozenset(
    """
    _abc _ast _bisect _blake2 _codecs _collections _contextvars _csv _functools _hashlib _heapq _io _json _locale _md5
    _operator _sha1 _sre _stat _string _struct _typing _warnings _weakref binascii builtins collections datetime decimal
    functools io itertools markupsafe math msgspec operator pendulum re rpds types unicodedata weakref yaml zlib
    zoneinfo
    """.split()  # noqa: SIM905
)
_OF_SCANDIR = ("scandir", "__enter__", "__exit__", "close", "is_dir", "is_file", "is_symlink")
_OF_PATHS = ("_path_normpath", "_path_splitroot_ex", "fspath")
_OF_FRAMES = ("_getframe", "_getframemodulename", "exc_info")
PURE_FUNCTIONS = {
    "posix": {*_OF_PATHS, "getcwd", "listdir", "putenv", "unsetenv", *_OF_SCANDIR},
    "_thread": {"__enter__", "__exit__", "acquire", "allocate_lock", "get_ident", "release"},
    "sys": {*_OF_FRAMES, "audit", "getfilesystemencoding", "getrecursionlimit", "intern"},
    "time": {"sleep"},
}
_FILE_TIMES = frozenset(("getatime", "getctime", "getmtime", "st_atime", "st_ctime", "st_mtime", "st_mtime_ns"))
"""The watch does not follow these for a folder that the file has not listed."""
_WATCHED = ("access", "lstat", "stat")
_IMPURE_NAMES = clocks.NAMES | {"breakpoint", "input"}
_MACHINERY = (
    "orchestrator.runtime",
    "orchestrator.forkserver",
    "orchestrator.files.freshness",
    "orchestrator.files.modules",
    "importlib.",
    "_frozen_importlib",
    *("yaml.reader", "yaml.scanner", "yaml.parser", "yaml.composer", "yaml.resolver"),
)
"""The modules that run and watch the import, and those of PyYAML that make millions of calls to read text."""
_COMPILED = (types.BuiltinMethodType, types.ClassMethodDescriptorType, types.MethodDescriptorType)
_BINDING = ("IMPORT_FROM", "POP_TOP", "STORE_", "SWAP", "EXTENDED_ARG")


class Proof:
    def __init__(self, file: str, imports: ImportLog) -> None:
        self._imports = imports
        self._modules = set(sys.modules)
        self._was_replaced = False
        self.sites = CallSites(file, _is_installed)
        self._code: dict[CodeType, dict[str, Any]] = {}
        """This maps all code that has run to the globals of its module."""
        self._calls: set[tuple[Any, str | None, str]] = set()

    @contextlib.contextmanager
    def profiling(self) -> Iterator[None]:
        code, calls, imports = self._code, self._calls, self._imports
        machinery: dict[str, bool] = {}
        note, of_context, of_clocks = self.sites.note, parsing_context.FUNCTION, clocks.NAMES

        def profile(frame: FrameType, event: str, function: Any) -> None:
            if event == "call":
                if not imports.library_depth:
                    code[frame.f_code] = frame.f_globals
                    if frame.f_code.co_name == of_context:
                        note(frame, of_context)
            elif event == "c_call" and not imports.library_depth:
                if (file := frame.f_code.co_filename) not in machinery:
                    module = frame.f_globals.get("__name__") or ""
                    # A log record takes the time, but only for output, which each try is given anew.
                    machinery[file] = module == "logging" or module.startswith(_MACHINERY)
                if machinery[file]:
                    return
                if function.__name__ in of_clocks:
                    note(frame, f"{getattr(function.__self__, '__name__', '')}.{function.__name__}")
                else:
                    calls.add(_identify(function))

        sys.setprofile(profile)
        try:
            yield
        finally:
            self._was_replaced = sys.getprofile() is not profile
            sys.setprofile(None)

    def doubts(self) -> Iterator[str]:
        if self._was_replaced:
            yield "it runs a profiler"
        own = {code: scope for code, scope in self._code.items() if not _is_installed(code.co_filename)}
        named = {_identify(function) for code, scope in own.items() for function in _compiled_functions_in(code, scope)}
        for owner, module, name in self._calls | named:
            package = (module or _module_of(owner, name)).partition(".")[0]
            if name in _IMPURE_NAMES or not (package in PURE_MODULES or name in PURE_FUNCTIONS.get(package, ())):
                yield f"it calls {package}.{name}"
        for name, file in libraries.files_of(sys.modules.keys() - self._modules).items():
            if _is_opaque(name) or not (libraries.owns(file) or file.endswith(tuple(SOURCE_SUFFIXES))):
                yield f"it loads {name}"
        # Every import asks each library's import hook, whether or not the file has to do with it.
        ran = (scope.get("__name__") or "" for code, scope in self._code.items() if code.co_name != "find_spec")
        yield from (f"it uses {name}" for name in (*ran, *self._imports.by_name) if _is_opaque(name))
        instructions = {code: list(_instructions_of(code)) for code in own}
        yield from (f"it uses {name}" for name in _opaque_names_used([*chain(*instructions.values())]))
        yield from self.sites.doubts(instructions)


def _identify(function: Any) -> tuple[Any, str | None, str]:
    owner = function.__self__
    kind = owner if issubclass(type(owner), type | ModuleType) else type(owner)
    return kind, function.__module__, function.__name__


def _instructions_of(code: CodeType) -> Iterator[dis.Instruction]:
    """Split those that do two steps, such as STORE_FAST_LOAD_FAST, which Python has had since 3.13."""
    for each in dis.get_instructions(code):
        if "_FAST_" in each.opname and isinstance(each.argval, tuple):
            steps = re.findall("(?:LOAD|STORE)_FAST", each.opname)
            yield from (each._replace(opname=step, argval=name) for step, name in zip(steps, each.argval, strict=True))
        else:
            yield each


def _compiled_functions_in(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """The profiler misses one that compiled code calls, as in `map(os.urandom, sizes)`, so to name it is enough."""
    value: Any = None
    for each in _instructions_of(code):
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(value) is ModuleType:
            value = vars(value).get(each.argval)
        elif each.opname.startswith("LOAD_") and each.opname != "LOAD_CONST" and isinstance(each.argval, str):
            value = scope.get(each.argval, sys.modules.get(each.argval))
        else:
            value = None
        if type(value) is types.BuiltinFunctionType and value.__name__ not in _WATCHED:
            yield value


def _is_opaque(module: str) -> bool:
    return libraries.is_listed(module) and module.partition(".")[0] not in PLAIN_LIBRARIES


def _is_installed(file: str) -> bool:
    return file.startswith("<frozen ") or libraries.owns(file)


def _module_of(owner: Any, method: str) -> str:
    """Return the module of the compiled class that defines a method. A subclass adds nothing to `dict.get`."""
    if isinstance(owner, ModuleType):
        return owner.__name__
    definers = (cls for cls in owner.__mro__ if isinstance(vars(cls).get(method), _COMPILED))
    return str(next(definers, type(owner)).__module__)


def _opaque_names_used(instructions: list[dis.Instruction]) -> set[str]:
    """Return the names that imports of opaque libraries have bound, and that the code goes on to use."""
    bound, is_binding = set(_FILE_TIMES), False
    used: set[str] = set()
    for each in instructions:
        if each.opname == "IMPORT_NAME":
            is_binding = _is_opaque(each.argval)
        elif is_binding and each.opname.startswith(_BINDING):
            if each.opname.startswith("STORE_"):
                bound.add(each.argval)
        elif is_binding and "IMPORT_STAR" in f"{each.opname} {each.argrepr}":
            return {"import *"}
        else:
            is_binding = False
            if each.opname.startswith(("LOAD_", "IMPORT_FROM")) and each.opname != "LOAD_CONST":
                used.add(each.argval)
    return bound & used
