"""Calling a function in another Python environment. Only the function's own source goes there."""

import ast
import functools
import importlib
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import FunctionType
from typing import Any
from urllib.parse import urlsplit

from orchestrator.config import PACKAGE_FOLDER
from orchestrator.operators.branch import BranchMixIn
from orchestrator.operators.callables import determine_kwargs
from orchestrator.operators.environments import Recipe
from orchestrator.operators.package_index import PackageIndexHook
from orchestrator.operators.processes import SubprocessHook, describe_exit, environment, exit_codes
from orchestrator.operators.python import PythonOperator
from orchestrator.sdk import masking
from orchestrator.sdk.arguments import as_list, plain_utc
from orchestrator.sdk.context import Context
from orchestrator.sdk.exceptions import AirflowException, AirflowSkipException, InvalidArguments, InvalidDefinition
from orchestrator.sdk.subprocesses import airflow_variables

_SERIALIZERS = ("pickle", "cloudpickle", "dill")
_OUR_DECORATORS = frozenset({"task", "setup", "teardown"})
_PORTABLE = (str, int, float, datetime, type(None))


def is_venv_installed() -> bool:
    """Return True, since environments are built with the standard library."""
    return True


class _ForeignPythonOperator(PythonOperator):
    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        serializer: str | None = None,
        string_args: Iterable[str] | None = None,
        expect_airflow: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        use_dill: bool = False,
        **kwargs: Any,
    ) -> None:
        if not isinstance(python_callable, FunctionType) or python_callable.__name__ == "<lambda>":
            raise InvalidDefinition(f"{type(self).__name__} can only call a function that was made with `def`.")
        super().__init__(python_callable=python_callable, **kwargs)
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in _SERIALIZERS:
            raise InvalidDefinition(f"serializer must be one of {', '.join(_SERIALIZERS)}, not {serializer!r}.")
        self.string_args = string_args or []
        self.expect_airflow = expect_airflow
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.env_vars = env_vars
        self.inherit_env = inherit_env
        self._context_dates: list[str] = []

    @functools.cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook(logger_name="python")

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        """Of the context, only texts, numbers, dates, `params` and `templates_dict` can go to another interpreter."""
        kwargs = {}
        for name, value in determine_kwargs(self.python_callable, self.op_args, context).items():
            if name in self.op_kwargs or name == "templates_dict":
                kwargs[name] = value
            elif name == "params":
                kwargs[name] = dict(value)
            elif isinstance(value, datetime):
                kwargs[name] = plain_utc(value)
                self._context_dates.append(name)
            elif isinstance(value, _PORTABLE):
                kwargs[name] = value
        return kwargs

    def get_python_source(self) -> str:
        """Return the function's source without our decorators, at its own line numbers so that tracebacks fit."""
        lines, first = inspect.getsourcelines(self.python_callable)
        # An `if` takes in any indentation, and unlike dedenting it leaves strings of several lines as they are.
        is_indented = lines[0][0].isspace()
        source = ["if True:\n"] * is_indented + lines
        function = next(node for node in ast.walk(ast.parse("".join(source))) if hasattr(node, "decorator_list"))
        for decorator in function.decorator_list:
            if _OUR_DECORATORS.intersection(ast.unparse(decorator).partition("(")[0].split(".")):
                source[decorator.lineno - 1 : decorator.end_lineno] = "\n" * (
                    decorator.end_lineno - decorator.lineno + 1
                )
        return "\n" * (first - 1 - is_indented) + "".join(source)

    def _call_in(self, python: str | Path) -> Any:
        try:
            serializer = importlib.import_module(self.serializer)
        except ImportError:
            raise AirflowException(
                f"serializer={self.serializer!r} needs that package installed beside orch."
            ) from None
        with tempfile.TemporaryDirectory(prefix="orch-call") as name:
            folder = Path(name)
            (folder / "call").write_bytes(self._pickled_call(serializer))
            # A script's own folder comes first on `sys.path`, so it cannot run from among our modules.
            script = shutil.copy(PACKAGE_FOLDER + "runtime/virtualenv_script.py", folder / "orch_script.py")
            command = [str(python), "-u", str(script), name, self.serializer]
            env = environment(self.env_vars, self.inherit_env)
            env |= airflow_variables(env) if self.expect_airflow else {}
            code = self.subprocess_hook.run_command(command, env, cwd=os.getcwd()).exit_code
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function's process returned exit code {code}, which means to skip.")
            if (folder / "error").exists():
                raise AirflowException((folder / "error").read_text(encoding="utf-8"))
            if code:
                raise AirflowException(f"The function's process {describe_exit(code)}.")
            return serializer.loads((folder / "result").read_bytes()) if (folder / "result").exists() else None

    def _pickled_call(self, serializer: Any) -> bytes:
        job = {
            "source": self.get_python_source(),
            "filename": inspect.getfile(inspect.unwrap(self.python_callable)),
            "name": inspect.unwrap(self.python_callable).__code__.co_name,
            "args": list(self.op_args),
            "kwargs": dict(self.op_kwargs),
            "dates": self._context_dates,
            "string_args": list(map(str, self.string_args)),
        }
        try:
            return bytes(serializer.dumps(job, protocol=4))
        except Exception as error:
            raise AirflowException(f"The arguments cannot be passed with {self.serializer}: {error}") from None


class PythonVirtualenvOperator(_ForeignPythonOperator):
    """This calls a function in a new environment with `requirements`. `venv_cache_path` keeps that for reuse."""

    template_fields = (*PythonOperator.template_fields, "requirements", "index_urls", "venv_cache_path")
    template_ext = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | None = None,
        system_site_packages: bool = True,
        pip_install_options: Sequence[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        index_urls_from_connection_ids: Iterable[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(python_version, float):
            raise InvalidArguments(
                f"Write python_version as a string: as a number, 3.10 is 3.1 (got {python_version})."
            )
        self.requirements = as_list(requirements)
        self.python_version = python_version and str(python_version)
        self.system_site_packages = system_site_packages
        self.pip_install_options = pip_install_options or []
        self.index_urls = None if index_urls is None else as_list(index_urls)
        self.index_urls_from_connection_ids = as_list(index_urls_from_connection_ids)
        self.venv_cache_path = os.fspath(venv_cache_path) if venv_cache_path else None

    def _names_file(self, value: Any) -> bool:
        """Only a requirement can name a `.txt` template, unless `templates_exts` was given: `op_args` hold paths."""
        return super()._names_file(value) and ("template_ext" in vars(self) or value in self.requirements)

    def execute_callable(self) -> Any:
        requirements = [line for given in self.requirements for line in as_list(given)]
        if self.serializer != "pickle":
            requirements.append(self.serializer)
        indexes = self.index_urls
        if self.index_urls_from_connection_ids:
            hooks = map(PackageIndexHook, self.index_urls_from_connection_ids)
            indexes = [*(indexes or ()), *(hook.get_connection_url() for hook in hooks)]
        for url in indexes or ():
            masking.hide(urlsplit(url).password or "")
        recipe = Recipe(requirements, self.python_version, self.system_site_packages, self.pip_install_options, indexes)
        with recipe.interpreter(self.subprocess_hook, self.venv_cache_path) as python:
            return self._call_in(python)


class ExternalPythonOperator(_ForeignPythonOperator):
    """This calls a function with the interpreter at the path `python`."""

    template_fields = (*PythonOperator.template_fields, "python")

    def __init__(self, *, python: str | os.PathLike[str], expect_pendulum: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not python:
            raise InvalidDefinition("ExternalPythonOperator needs the path of an interpreter as `python`.")
        self.python = python
        self.expect_pendulum = expect_pendulum

    def execute_callable(self) -> Any:
        if not (os.path.isabs(self.python) and os.path.isfile(self.python)):
            raise AirflowException(f"python must be the absolute path of an interpreter, and {self.python} is not.")
        return self._call_in(Path(self.python))


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchMixIn):
    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))


class BranchExternalPythonOperator(ExternalPythonOperator, BranchMixIn):
    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))
