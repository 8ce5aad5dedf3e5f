"""Running a shell command."""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Container, Mapping
from typing import Any

from orchestrator.operators.processes import SubprocessHook, SubprocessResult, describe_exit, environment, exit_codes
from orchestrator.sdk.context import Context
from orchestrator.sdk.exceptions import AirflowException, AirflowSkipException
from orchestrator.sdk.operator import BaseOperator

LOGGER_NAME = "bash"
_LONGEST_ARGUMENT = 100_000
"""This is in bytes. Linux refuses an argument of over 128 kB."""


def run_bash(
    hook: SubprocessHook, command: object, env: Mapping[str, str], encoding: str, cwd: str | None = None
) -> SubprocessResult:
    if not isinstance(command, str):
        raise AirflowException(f"bash_command must be a string, not {command!r}.")
    bash = shutil.which("bash") or "bash"
    hook.log.info("Running: %s", command)
    with contextlib.ExitStack() as stack:
        arguments = ["-c", command]
        if len(script := os.fsencode(command)) > _LONGEST_ARGUMENT:
            file = stack.enter_context(tempfile.NamedTemporaryFile(suffix=".sh"))
            file.write(script)
            file.flush()
            arguments = [file.name]
        return hook.run_command([bash, *arguments], env, encoding, cwd)


def check_exit_code(code: int, skip_on_exit_code: Container[int]) -> None:
    if code in skip_on_exit_code:
        raise AirflowSkipException(f"The command returned exit code {code}, which means to skip.")
    if code:
        raise AirflowException(f"Bash command failed. The command {describe_exit(code)}.")


class BashOperator(BaseOperator):
    """This runs a command, or a `.sh` file of the DAG's, and returns the last line of its output.

    `env` replaces the scheduler's environment, unless `append_env` is set. Pass anything that a person can type,
    such as a run's conf, through `env` and not inside the command.
    """

    template_fields = ("bash_command", "env", "cwd")
    template_fields_renderers = {"bash_command": "bash", "env": "json"}
    template_ext = (".sh", ".bash")
    ui_color = "#f0ede4"

    def __init__(
        self,
        *,
        bash_command: Any,
        env: Mapping[str, Any] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] = str,
        skip_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = exit_codes(skip_on_exit_code if skip_exit_code is None else skip_exit_code)
        self.cwd = cwd
        self.output_processor = output_processor

    @functools.cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook(logger_name=LOGGER_NAME)

    def get_env(self, context: Context) -> dict[str, str]:
        return environment(self.env, inherit=self.env is None or self.append_env)

    def execute(self, context: Context) -> Any:
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(f"The cwd {self.cwd} is not a folder.")
        env = self.get_env(context)
        result = run_bash(self.subprocess_hook, self.bash_command, env, self.output_encoding, self.cwd)
        check_exit_code(result.exit_code, self.skip_on_exit_code)
        return self.output_processor(result.output)

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()
