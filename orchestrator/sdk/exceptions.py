"""What authors' code raises and catches. The classes carry Airflow's names, which callbacks and logs show."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import Enum
from types import SimpleNamespace
from typing import Any, NamedTuple


class AirflowException(Exception):
    """After this ordinary failure, the task follows its retry policy."""


class AirflowSkipException(AirflowException):
    """This ends the task as skipped."""


class AirflowFailException(AirflowException):
    """This fails the task, whatever retries are left."""


class AirflowSensorTimeout(AirflowException):
    """A sensor has waited too long. No retry follows."""


class AirflowRescheduleException(AirflowException):
    """This frees the task's slot until `reschedule_date`, when the same try starts again."""

    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__(reschedule_date)
        self.reschedule_date = reschedule_date


# The next three are no `Exception`, so that a task's own `except Exception` lets them through.
class AirflowTaskTimeout(BaseException):
    """The task has run past its `execution_timeout`."""


class AirflowTaskTerminated(BaseException):
    """The task was told to stop."""


class TaskDeferred(BaseException):
    """This frees the task's slot until `trigger` fires, when the method `method_name` carries on."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger = trigger
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout


class TaskDeferralError(AirflowException):
    """The trigger that a task waited for gave no event."""


class TaskDeferralTimeout(TaskDeferralError):
    pass


class DownstreamTasksSkipped(AirflowException):
    """This ends the task as a success, and skips `tasks`."""

    def __init__(self, *, tasks: Iterable[str | tuple[str, int]]) -> None:
        super().__init__()
        self.tasks = tasks


class DagRunTriggerException(AirflowException):
    """This ends the task by starting a run. It takes the arguments of `TriggerDagRunOperator`."""

    def __init__(self, *, dag_run_id: str, **arguments: Any) -> None:
        super().__init__()
        self.arguments = {"trigger_run_id": dag_run_id, "logical_date": None, **arguments}
        vars(self).update(arguments, dag_run_id=dag_run_id)


class ErrorType(Enum):
    CONNECTION_NOT_FOUND = "CONNECTION_NOT_FOUND"
    VARIABLE_NOT_FOUND = "VARIABLE_NOT_FOUND"
    XCOM_NOT_FOUND = "XCOM_NOT_FOUND"
    ASSET_NOT_FOUND = "ASSET_NOT_FOUND"
    TASK_STORE_NOT_FOUND = "TASK_STORE_NOT_FOUND"
    ASSET_STORE_NOT_FOUND = "ASSET_STORE_NOT_FOUND"
    DAGRUN_ALREADY_EXISTS = "DAGRUN_ALREADY_EXISTS"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    GENERIC_ERROR = "GENERIC_ERROR"
    API_SERVER_ERROR = "API_SERVER_ERROR"


class AirflowRuntimeError(Exception):
    """The server has refused a request. `error.error` is the `ErrorType`, and `error.detail` a dict."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.error = error

    def __str__(self) -> str:
        return f"{self.error.error.value}: {self.error.detail}"


class VariableNotFound(AirflowRuntimeError, KeyError):
    """Airflow 3's SDK raises the first of these bases, and Airflow 2 the second."""

    def __init__(self, message: str) -> None:
        super().__init__(SimpleNamespace(error=ErrorType.VARIABLE_NOT_FOUND, detail={"message": message}))
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


class InvalidArguments(AirflowException, TypeError):
    """An argument is wrong. Airflow 2 raises `AirflowException` for that, and Airflow 3 `TypeError`."""


class InvalidDefinition(AirflowException, ValueError):
    """A DAG, group or task cannot work as it is written."""


class Unsupported(AirflowException, NotImplementedError):
    """The code uses something of Airflow's that orch does in another way."""


class AirflowConfigException(AirflowException):
    pass


class AirflowBadRequest(AirflowException):
    pass


class AirflowNotFoundException(AirflowException):
    pass


class AirflowOptionalProviderFeatureException(AirflowException):
    pass


class AirflowDagCycleException(AirflowException):
    pass


class AirflowClusterPolicyViolation(AirflowException):
    """A policy refuses the DAG, which makes its file an import error."""


class AirflowClusterPolicySkipDag(AirflowException):
    """A policy leaves the DAG out, with no error."""


class AirflowTimetableInvalid(AirflowException):
    pass


class DagNotFound(AirflowNotFoundException):
    pass


class DagRunNotFound(AirflowNotFoundException):
    pass


class DagRunAlreadyExists(AirflowBadRequest):
    pass


class TaskNotFound(AirflowNotFoundException):
    pass


class InvalidPartitionKeyError(ValueError):
    pass


class FailFastDagInvalidTriggerRule(InvalidDefinition):
    pass


class AirflowSecretsBackendAccessDenied(PermissionError):
    """A secrets backend raises this so that the name is not looked up anywhere else."""


class FileSyntaxError(NamedTuple):
    line_no: int | None
    message: str


class AirflowFileParseException(AirflowException):
    def __init__(self, msg: str, file_path: str, parse_errors: list[FileSyntaxError]) -> None:
        super().__init__(" ".join([msg, *(f"{file_path}:{line or 1}: {text}" for line, text in parse_errors)]))
        self.msg, self.file_path, self.parse_errors = msg, file_path, parse_errors


class AirflowUnsupportedFileTypeException(AirflowException):
    pass


class ConnectionNotUnique(AirflowException):
    pass


class VariableNotUnique(AirflowException):
    pass


class DuplicateTaskIdFound(AirflowException):
    pass


class TaskAlreadyInTaskGroup(AirflowException):
    pass


class ParamValidationError(AirflowException, ValueError):
    pass


class XComNotFound(AirflowException):
    pass


class XComForMappingNotPushed(AirflowException):
    pass


class UnmappableXComTypePushed(AirflowException):
    pass


class UnmappableXComLengthPushed(AirflowException):
    pass


class AirflowProviderDeprecationWarning(DeprecationWarning):
    pass


class RemovedInAirflow3Warning(DeprecationWarning):
    pass


class RemovedInAirflow4Warning(DeprecationWarning):
    deprecated_since: str | None = None


class DagWarning(UserWarning):
    """Something in a DAG file has no effect, and is probably a mistake."""


TaskError = AirflowException
SkipTask = AirflowSkipException
FailTask = AirflowFailException
