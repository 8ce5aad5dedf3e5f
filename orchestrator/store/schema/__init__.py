"""The tables. Their constraints hold the invariants; migrations/ must build exactly this."""

# ruff: noqa: F403
from orchestrator.store.schema.alerts import *
from orchestrator.store.schema.assets import *
from orchestrator.store.schema.columns import *
from orchestrator.store.schema.dags import *
from orchestrator.store.schema.exports import *
from orchestrator.store.schema.named import *
from orchestrator.store.schema.processes import *
from orchestrator.store.schema.runs import *
from orchestrator.store.schema.users import *
