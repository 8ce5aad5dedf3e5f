"""The plugins folder, and plugins of installed packages: classes that add macros, listeners and links to every DAG."""

import functools
import importlib.util
import inspect
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from orchestrator.config import settings
from orchestrator.errors import did_you_mean
from orchestrator.files.discovery import find_dag_files
from orchestrator.model.signatures import named_parameters, signature_of
from orchestrator.sdk import packages, scope
from orchestrator.sdk.providers import PLUGINS, declared_entry_points, import_string

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

log = logging.getLogger(__name__)

LISTENER_HOOKS = (
    "on_task_instance_running",
    "on_task_instance_success",
    "on_task_instance_failed",
    "on_task_instance_skipped",
    "on_dag_run_running",
    "on_dag_run_success",
    "on_dag_run_failed",
)
_LISTENER_MARK = "airflow_impl"
"""pluggy's marker sets this attribute too, so that listeners marked with it are found too."""
_WEB_PARTS = (
    "admin_views",
    "menu_links",
    "flask_blueprints",
    "appbuilder_views",
    "appbuilder_menu_items",
    "fastapi_apps",
    "fastapi_root_middlewares",
    "external_views",
    "react_apps",
)
_UNSUPPORTED = (
    "executors",
    "ti_deps",
    "priority_weight_strategies",
    "hook_lineage_readers",
)


class Plugin:
    """Subclass this, with a `name`, in any module of the plugins folder."""

    name: str | None = None
    macros: Sequence[Any] = ()
    """Templates call these functions as `macros.<plugin name>.<function name>`."""
    listeners: Sequence[Any] = ()
    """Listeners are modules or objects whose functions are marked with `hookimpl`."""
    operator_extra_links: Sequence[Any] = ()
    global_operator_extra_links: Sequence[Any] = ()
    timetables: Sequence[type] = ()
    partition_mappers: Sequence[type] = ()
    windows: Sequence[type] = ()
    deadline_references: Sequence[type] = ()
    operators: Sequence[type] = ()
    sensors: Sequence[type] = ()
    hooks: Sequence[type] = ()

    @classmethod
    def validate(cls) -> None:
        """Raise an error to keep the plugin from loading."""
        if not cls.name:
            raise ValueError(f"the plugin class {cls.__name__} has no name")

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """This hook is called once in each process that loads the plugin."""


class BaseOperatorLink:
    """A link is shown on a task's page. In a plugin's `operator_extra_links`, it is for the classes in `operators`."""

    name: Any
    operators: Sequence[type] = ()

    @property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} has no get_link() method.")


class PriorityWeightStrategy:
    """Authors subclass this for a `weight_rule` of their own."""

    def get_weight(self, ti: Any) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no get_weight() method.")


_plugins: list[Plugin] | None = None
_problems: list[str] = []
_passed_over: dict["EntryPoint", str] = {}


def hookimpl(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Mark a function of a listener. It may declare any of its hook's arguments."""
    if function is None:
        return functools.partial(hookimpl, **options)
    setattr(function, _LISTENER_MARK, options)
    return function


def load_plugins() -> list[Plugin]:
    """Import the plugins folder, once. While that goes on, a plugin that asks gets those loaded before it."""
    global _plugins
    if scope.is_warmup:
        return []
    if _plugins is None:
        _plugins = []
        folder = settings().plugins_folder
        for path in _plugin_files(folder):
            try:
                for plugin in _register(list(vars(_import_file(path, folder)).values()), _plugins):
                    if parts := ", ".join(web_parts(plugin)):
                        _warn(f"The plugin {plugin.name!r} has {parts}, which orch's web server does not load.")
            except (Exception, SystemExit) as error:
                _warn(f"The plugin file {path} cannot be loaded: {type(error).__name__}: {error}")
        for point in declared_entry_points(PLUGINS):
            if reason := packages.why_needless(point) or _load_installed(point, _plugins):
                _passed_over[point] = reason
        _listeners.cache_clear()
        _listeners()
    return _plugins


def plugin_problems() -> list[str]:
    """Return what was wrong with the plugins that this process loaded."""
    return list(_problems)


def passed_over() -> dict["EntryPoint", str]:
    """Return the plugins of packages that are not loaded, and why. No log warns of them, since nobody can mend them."""
    return dict(_passed_over)


def web_parts(plugin: Plugin) -> list[str]:
    return [name for name in _WEB_PARTS if getattr(plugin, name, None)]


def plugin_macros() -> dict[str, object]:
    """Return each plugin's macros, as attributes of an object under the plugin's name."""
    return {
        str(plugin.name): SimpleNamespace(**{macro.__name__: macro for macro in plugin.macros})
        for plugin in load_plugins()
        if plugin.macros
    }


def extra_links_for(operator: Any) -> list[Any]:
    """Return an operator's links and those of plugins. Of two with one name, the more specific plugin's wins."""
    plugins = load_plugins()
    links = [*getattr(operator, "operator_extra_links", ())]
    links = [link for plugin in plugins for link in plugin.global_operator_extra_links] + links
    links += [
        link
        for plugin in plugins
        for link in plugin.operator_extra_links
        if getattr(operator, "operator_class", type(operator)) in getattr(link, "operators", ())
    ]
    return list({link.name: link for link in links}.values())


def sends_lineage() -> bool:
    return any(plugin.name == packages.LINEAGE_PLUGIN for plugin in load_plugins())


def has_listeners(hook_name: str) -> bool:
    load_plugins()
    return hook_name in _listeners()


def notify_listeners(hook_name: str, **arguments: Any) -> None:
    """A listener that fails is logged, and stops nothing."""
    for listener in _listeners().get(hook_name, ()) if load_plugins() else ():
        # A listener of Airflow 2 may ask for a database session, and gets None.
        wanted = {
            each.name: arguments.get(each.name)
            for each in named_parameters(signature_of(listener))
            if each.name in arguments or each.default is each.empty
        }
        try:
            if inspect.isgenerator(result := listener(**wanted)):
                list(result)  # A wrapper does its work before and after a `yield`.
        except Exception as error:
            theirs = error.with_traceback(error.__traceback__.tb_next if error.__traceback__ else None)
            log.error("The listener %s.%s failed", listener.__module__, listener.__qualname__, exc_info=theirs)


@functools.cache
def _listeners() -> dict[str, list[Callable[..., Any]]]:
    by_hook: dict[str, list[Callable[..., Any]]] = {}
    for plugin in _plugins or ():
        for listener in plugin.listeners:
            for name, function in inspect.getmembers(listener, inspect.isroutine):
                if (options := getattr(function, _LISTENER_MARK, None)) is None:
                    continue
                hook_name = options.get("specname") or name
                by_hook.setdefault(hook_name, []).append(function)
                if hook_name not in LISTENER_HOOKS:
                    hint = did_you_mean(hook_name, LISTENER_HOOKS)
                    _warn(f"The plugin {plugin.name!r} listens to {hook_name}, which orch never calls.{hint}")
    for functions in by_hook.values():
        functions.sort(key=_call_order)
    return by_hook


def _call_order(listener: Callable[..., Any]) -> int:
    options = getattr(listener, _LISTENER_MARK)
    return -1 if options.get("tryfirst") else 1 if options.get("trylast") else 0


def _plugin_files(folder: Path) -> list[Path]:
    if not folder.is_dir() or not os.listdir(folder):
        return []
    every_file = replace(settings(), core=replace(settings().core, dag_discovery_safe_mode=False))
    return [path for path in find_dag_files(folder, every_file) if path.suffix == ".py"]


def _import_file(path: Path, folder: Path) -> ModuleType:
    """Import under the name that DAG files would use, so that both see the same classes."""
    parts = path.relative_to(folder).with_suffix("").parts
    name = ".".join(parts[:-1] if parts[-1] == "__init__" else parts)
    if _origin_of(name) == str(path):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"orch_plugin_{'_'.join(parts)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _origin_of(module_name: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module_name)
    except (ImportError, ValueError):
        return None
    return spec.origin if spec else None


def _load_installed(point: "EntryPoint", plugins: list[Plugin]) -> str | None:
    """Return the reason, if the plugin is passed over."""
    try:
        if point.module == packages.LINEAGE_MODULE:
            _register([import_string("orchestrator.compat.lineage.plugin.OpenLineagePlugin")], plugins)
        else:
            importlib.import_module(point.module)  # Unlike `load`, this is watched, so a provider is kept warm.
            _register([point.load()], plugins)
    except (Exception, SystemExit) as error:
        if reason := packages.why_for_the_web(error):
            return reason
        _warn(f"The plugin {point.value} cannot be loaded: {type(error).__name__}: {error}")
    return None


def _register(candidates: list[Any], plugins: list[Plugin]) -> list[Plugin]:
    """Add the plugins among the candidates, and return those that are new."""
    count = len(plugins)
    for found in candidates:
        if not (isinstance(found, type) and issubclass(found, Plugin)) or found is Plugin:
            continue
        found.validate()
        if any(plugin.name == found.name for plugin in plugins):
            continue
        found.on_load()
        plugins.append(found())
        if unsupported := [name for name in _UNSUPPORTED if getattr(found, name, None)]:
            _warn(f"The plugin {found.name!r} has {', '.join(unsupported)}, which orch does not support.")
    return plugins[count:]


def _warn(problem: str) -> None:
    if problem not in _problems:
        _problems.append(problem)
        log.warning("%s", problem)
