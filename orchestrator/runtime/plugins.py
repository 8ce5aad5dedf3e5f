"""Says what the plugins add, for `orch plugins` and the API, and has their hooks try Connections."""

import inspect
from typing import Any

from orchestrator.model.orders import Plugins, PluginSummary
from orchestrator.sdk.connection import Connection
from orchestrator.sdk.masking import masker
from orchestrator.sdk.plugins import Plugin, load_plugins, passed_over, plugin_problems, web_parts

PARTS = (
    "macros",
    "listeners",
    "timetables",
    "operators",
    "sensors",
    "hooks",
    "operator_extra_links",
    "global_operator_extra_links",
)


def describe_plugins() -> Plugins:
    loaded = [
        _summary(each.name, inspect.getfile(type(each)), each, ", ".join(web_parts(each))) for each in load_plugins()
    ]
    others = [_summary(point.name, point.value, Plugin(), reason) for point, reason in passed_over().items()]
    return Plugins(loaded, others, list(map(masker.mask, plugin_problems())))


def _summary(name: str | None, source: str, plugin: Plugin, not_loaded: str) -> PluginSummary:
    parts = {part: list(map(_name_of, getattr(plugin, part))) for part in PARTS}
    return PluginSummary(str(name), source, parts, not_loaded or None)


def _name_of(part: Any) -> str:
    return str(getattr(part, "__name__", type(part).__name__))


def try_connection(conn_id: str) -> list[str]:
    """Have the hook that a plugin or a provider has for a Connection try it. Return what went wrong, masked."""
    load_plugins()
    try:
        works, message = Connection.get(conn_id).get_hook().test_connection()
    except Exception as error:  # A hook may raise anything, or have no test.
        works, message = False, str(error)
    return [] if works else [masker.mask(str(message))]
