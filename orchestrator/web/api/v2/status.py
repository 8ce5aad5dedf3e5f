"""The installation: its health, version, jobs, settings, providers and plugins."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from types import SimpleNamespace
from typing import ClassVar

from flask import Response
from msgspec import Struct

from orchestrator.clock import utcnow
from orchestrator.config import __version__, as_text
from orchestrator.model.orders import PluginSummary
from orchestrator.queries import configuration, extensions, health
from orchestrator.queries.configuration import Option
from orchestrator.web.access import principal
from orchestrator.web.api import status as v1
from orchestrator.web.api.routing import Api, wants
from orchestrator.web.api.shapes import Given, Id, Listing, Shown, number_for
from orchestrator.web.api.v2.shapes import Paged, Sorted, filters, lacking

api = Api("Monitor")
API_LEVEL = "3.3.2"
_JOB_TYPES = ("SchedulerJob", "DagProcessorJob", "TriggererJob")


class Job(Shown, kw_only=True):
    id: int
    job_type: str
    hostname: str
    latest_heartbeat: datetime
    state: str = "running"
    executor_class: None = None
    dag_id: None = None
    dag_display_name: None = None
    start_date: None = None
    end_date: None = None
    unixname: None = None


class JobCollection(Listing, kw_only=True):
    jobs: Sequence[Job]


class ConfigOption(Struct):
    key: str
    value: str


class ConfigSection(Struct):
    name: str
    options: list[ConfigOption]


class Config(Shown, kw_only=True):
    sections: list[ConfigSection]


class Provider(Shown, kw_only=True):
    package_name: str
    version: str
    description: str
    documentation_url: str | None


class ProviderCollection(Listing, kw_only=True):
    providers: Sequence[Provider]


class Plugin(Shown, kw_only=True):
    """No plugin adds anything to the web server."""

    name: str
    source: str
    macros: list[str]
    listeners: list[str]
    timetables: list[str]
    operator_extra_links: list[str]
    global_operator_extra_links: list[str]
    flask_blueprints: tuple[()] = ()
    fastapi_apps: tuple[()] = ()
    fastapi_root_middlewares: tuple[()] = ()
    external_views: tuple[()] = ()
    react_apps: tuple[()] = ()
    appbuilder_views: tuple[()] = ()
    appbuilder_menu_items: tuple[()] = ()


class PluginCollection(Listing, kw_only=True):
    plugins: Sequence[Plugin]


class PluginError(Struct):
    source: str
    error: str


class PluginErrorCollection(Listing, kw_only=True):
    import_errors: Sequence[PluginError]


@filters(ranges="end_date", exact="job_state job_type hostname")
class JobQuery(Sorted, kw_only=True):
    called: ClassVar = {"job_state": "state"}
    lacking: ClassVar = lacking("it is not stored for a scheduler", ranges="start_date", exact="executor_class")
    is_alive: bool | None = None
    job_state: Id | None = None
    job_type: Id | None = None
    hostname: Id | None = None


class ConfigQuery(Given, kw_only=True):
    section: Id | None = None


api.route("GET", "/monitor/health", "public")(v1.get_health)


@api.route("GET", "/version", "public")
def get_version() -> v1.Version:
    """The Airflow whose API this is, which clients decide by, and then our own version."""
    return v1.Version(version=f"{API_LEVEL}+orch.{__version__}")


@api.route("GET", "/jobs", "viewer")
def get_jobs(query: JobQuery) -> JobCollection:
    """The scheduler that leads, once for each of the three jobs that it does. Those that have ended are not kept."""
    leader = None if query.is_alive is False else health.leader(principal())
    found = [
        Job(id=number_for(f"{kind} {leader}"), job_type=kind, hostname=leader.hostname, latest_heartbeat=utcnow())
        for kind in _JOB_TYPES
        if leader
    ]
    return JobCollection.of_page(query.cut(found, Job.__struct_fields__))


@api.route("GET", "/config", "admin")
def get_config(query: ConfigQuery) -> Config | Response:
    """The settings of this web server, with their secrets masked."""
    return _config(configuration.shown(principal(), query.section))


@api.route("GET", "/config/section/{section}/option/{option}", "admin")
def get_config_value(section: str, option: str) -> Config | Response:
    return _config(configuration.shown(principal(), section, option))


@api.route("GET", "/providers", "viewer")
def get_providers(query: Paged) -> ProviderCollection:
    """Those that are installed where this web server runs."""
    return ProviderCollection.of_page(query.cut(extensions.providers(principal())).map(Provider.of))


@api.route("GET", "/plugins", "viewer")
def get_plugins(query: Paged) -> PluginCollection:
    """A child process loads them, at most twice a minute."""
    page = query.cut(extensions.plugins(principal()).loaded)
    return PluginCollection.of_page(page.map(_plugin))


@api.route("GET", "/plugins/importErrors", "viewer")
def get_plugin_import_errors() -> PluginErrorCollection:
    """An error of loading names its file, and its source is the plugins folder."""
    who = principal()
    report = extensions.plugins(who)
    found = [PluginError(str(who.settings.plugins_folder), problem) for problem in report.problems]
    found += [PluginError(each.source, each.not_loaded or "") for each in report.passed_over]
    return PluginErrorCollection(import_errors=found, total_entries=len(found))


def _plugin(found: PluginSummary) -> Plugin:
    return Plugin.of(SimpleNamespace(name=found.name, source=found.source, **found.parts))


def _config(options: list[Option]) -> Config | Response:
    sections = [
        ConfigSection(name, [ConfigOption(option.key, as_text(option.value)) for option in of_section])
        for name, of_section in groupby(options, attrgetter("section"))
    ]
    if not wants("text/plain"):
        return Config(sections=sections)
    lines = ([f"[{each.name}]", *(f"{one.key} = {one.value}" for one in each.options), ""] for each in sections)
    return Response("\n".join(map("\n".join, lines)), mimetype="text/plain")
