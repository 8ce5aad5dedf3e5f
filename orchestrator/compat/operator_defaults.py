"""The defaults of an operator's arguments, under the names of `airflow.models.abstractoperator`."""

from datetime import timedelta

from orchestrator.compat.enums import WeightRule
from orchestrator.config import settings
from orchestrator.model.rules import TriggerRule
from orchestrator.model.spec import DEFAULT_POOL
from orchestrator.sdk.configuration import conf

DEFAULT_EXECUTOR = None
DEFAULT_IGNORE_FIRST_DEPENDS_ON_PAST = settings().scheduler.ignore_first_depends_on_past_by_default
DEFAULT_OWNER = settings().operators.default_owner
DEFAULT_POOL_NAME = DEFAULT_POOL
DEFAULT_POOL_SLOTS = 1
DEFAULT_PRIORITY_WEIGHT = 1
DEFAULT_QUEUE = settings().operators.default_queue
DEFAULT_RETRIES = settings().core.default_task_retries
DEFAULT_RETRY_DELAY = timedelta(seconds=settings().core.default_task_retry_delay)
DEFAULT_TASK_EXECUTION_TIMEOUT = conf.gettimedelta("core", "default_task_execution_timeout")
DEFAULT_TRIGGER_RULE = TriggerRule.ALL_SUCCESS
DEFAULT_WAIT_FOR_PAST_DEPENDS_BEFORE_SKIPPING = False
DEFAULT_WEIGHT_RULE = WeightRule(settings().core.default_task_weight_rule)
