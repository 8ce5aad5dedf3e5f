"""Exceptions that only Airflow's own machinery raises. Packages name them, to catch or to subclass them."""

from orchestrator.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException, TaskNotFound


class AirflowClearRunningTaskException(AirflowException): ...


class AirflowClusterPolicyError(AirflowException): ...


class AirflowDagDuplicatedIdException(AirflowException): ...


class AirflowInactiveAssetInInletOrOutletException(AirflowFailException): ...


class AirflowInternalRuntimeError(BaseException): ...


class DagCodeNotFound(AirflowNotFoundException): ...


class DagNotPartitionedError(ValueError): ...


class DagRunTypeNotAllowed(AirflowException): ...


class DeserializationError(Exception): ...


class DeserializingResultError(ValueError): ...


class HITLTriggerEventError(Exception): ...


class HITLTimeoutError(HITLTriggerEventError): ...


class InvalidStatsNameException(AirflowException): ...


class NodeNotFound(TaskNotFound, KeyError):
    __str__ = Exception.__str__


class NotMapped(Exception): ...


class PodMutationHookException(AirflowException): ...


class PodReconciliationError(AirflowException): ...


class PoolNotFound(AirflowNotFoundException): ...


class SerializationError(AirflowException): ...


class TaskAlreadyRunningError(AirflowException): ...


class TaskInstanceNotFound(AirflowNotFoundException): ...


class UnknownExecutorException(ValueError): ...
