"""What every template can use: addresses, ways to show values, and the banners at the top of the page."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flask import Flask, Response, request
from markupsafe import Markup, escape

from orchestrator.config import __version__
from orchestrator.model.code import CodeRef, short
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.model.wording import counted
from orchestrator.queries import dags, files, health, teams, timing
from orchestrator.queries.alerts import blockages
from orchestrator.queries.principal import Row
from orchestrator.web.access import principal
from orchestrator.web.views import forms, ranges, richtext, times, urls

_NAMED_FILES = 3
_BYTE_UNITS = ("bytes", "kB", "MB", "GB", "TB")


class Banners(NamedTuple):
    has_scheduler: bool
    broken_count: int
    broken_files: Sequence[Row]
    """Only the first few are named."""
    remotes_in_trouble: Sequence[teams.Repository]
    stall: str | None
    unsent_alerts: int


def register(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    choices = {"task_states": list(TaskState), "run_states": list(RunState), "run_types": list(RunType)}
    app.jinja_env.globals.update(
        choices,
        banners=banners,
        elapsed=timing.elapsed,
        run_duration=timing.run_duration,
        teams_with_dags=lambda: dags.teams(principal()),
        has_alert_rules=lambda: bool(principal().settings.alerts),
        has_team_code=lambda: any(team.git or team.dags for team in principal().settings.teams.values()),
        times=times,
        urls=urls,
        version=__version__,
    )
    app.add_template_global(forms.new_once)
    app.add_template_global(described_revision)
    app.add_template_filter(short, "revision")
    app.add_template_global(ranges.shown, "day_and_time")
    of_text = (
        richtext.markdown,
        richtext.as_note,
        richtext.as_code,
        richtext.one_line,
        code_spans,
        counted,
        size,
        words,
    )
    for show in (times.moment, times.relative, times.duration, *of_text):
        app.add_template_filter(show)
    _serve_static_files(app)


def banners() -> Banners:
    who = principal()
    count = files.count_broken(who)
    named = files.broken(who, _NAMED_FILES) if count else []
    unsent = sum(each.alerts for each in blockages(who)) if who.settings.alerts else 0
    return Banners(health.leader(who) is not None, count, named, teams.in_trouble(who), health.stall(who), unsent)


def described_revision(team: str, revision: str | None) -> str:
    known = teams.revision(principal(), CodeRef(team, revision or ""))
    return short(revision or "") + (f" {known.subject}" if known else "")


def words(name: Any) -> str:
    """Write a state, or the name of a setting, for people."""
    return "no status" if name == TaskState.NONE else str(name).replace("_", " ")


def code_spans(text: str) -> Markup:
    """The sentences of `orch why` put commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def size(byte_count: int) -> str:
    power = min((len(str(byte_count)) - 1) // 3, len(_BYTE_UNITS) - 1)
    return f"{byte_count / 1000**power:.3g} {_BYTE_UNITS[power]}"


def _serve_static_files(app: Flask) -> None:
    """Serve them under a path that changes with them, so a browser may keep them and never mixes two versions."""
    digest = hashlib.sha256()
    for path in sorted(Path(app.static_folder or "").rglob("*.*")):
        digest.update(path.read_bytes())
    folder = f"/static/{digest.hexdigest()[:12]}/"
    app.add_url_rule(f"{folder}<path:filename>", "static")
    app.add_template_global(lambda name: f"{request.script_root}{folder}{name}", "static")

    @app.after_request
    def keep_for_good(response: Response) -> Response:
        if request.path.startswith(folder) and response.status_code == 200:
            response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
        return response
