"""The log of a try, as one JSON object for each line. It is streamed, so a log of any size takes little memory."""

import contextlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from flask import Response

from orchestrator.errors import NotFound
from orchestrator.model.states import IN_A_TRY
from orchestrator.queries import logs
from orchestrator.web.access import principal
from orchestrator.web.api.instances import TASK, find
from orchestrator.web.api.outputs import LogQuery
from orchestrator.web.api.routing import NDJSON, Api, wants
from orchestrator.web.api.shapes import Shown

api = Api("Task Instance")
_LINE = re.compile(
    r"\[(?P<timestamp>\d{4}-[\d:.,T +-]{14,32})\] "
    r"(?:\{(?P<filename>[^{}:]+):(?P<lineno>\d{1,9})\} (?P<level>[A-Z]+)|(?P<logger>orch)) - (?P<event>.*)"
)
"""The default `log_format`, and the lines that orch itself adds."""


class LogLine(Shown, kw_only=True, omit_defaults=True):
    event: str
    timestamp: datetime | None = None
    level: str | None = None
    logger: str | None = None
    filename: str | None = None
    lineno: int | None = None


class Log(Shown, kw_only=True):
    content: list[LogLine]
    continuation_token: str | None


@api.route("GET", f"{TASK}/logs/{{try_number}}", "viewer", streams=NDJSON)
def get_log(dag_id: str, dag_run_id: str, task_id: str, try_number: int, query: LogQuery) -> Log | Response:
    """All that the try has written so far. Until it has ended, a token leads to what follows."""
    who, instance = principal(), find(dag_id, dag_run_id, task_id, query.map_index)
    if not (1 <= try_number <= instance.try_number or try_number == instance.try_number):
        raise NotFound(f"try of {task_id} with the number", str(try_number))
    key, start = instance.key._replace(try_number=try_number), int(query.token or 0)
    is_open = try_number == instance.try_number and (instance.state in IN_A_TRY or instance.try_is_open)
    end = max(start, logs.end_of_last_line(who, key) if is_open else logs.size(who, key))
    token, batches = str(end) if is_open else None, map(_encoded, logs.lines(who, key, start, end))
    if wants(NDJSON):
        headers = {"Airflow-Continuation-Token": token} if token else {}
        return Response(("\n".join(batch) + "\n" for batch in batches), mimetype=NDJSON, headers=headers)
    return Response(_document(batches, token), mimetype="application/json")


def _document(batches: Iterator[list[str]], token: str | None) -> Iterator[str]:
    yield '{"content": ['
    for number, batch in enumerate(batches):
        yield (", " if number else "") + ", ".join(batch)
    yield f'], "continuation_token": {json.dumps(token)}}}'


def _encoded(lines: list[str]) -> list[str]:
    return [json.dumps(_fields(line)) for line in lines]


def _fields(line: str) -> dict[str, Any]:
    if found := _LINE.fullmatch(line):
        with contextlib.suppress(ValueError, OverflowError):  # A task may print anything.
            moment = datetime.fromisoformat(found["timestamp"]).astimezone(UTC).isoformat().replace("+00:00", "Z")
            if found["logger"]:
                return {"timestamp": moment, "event": found["event"], "level": "info", "logger": found["logger"]}
            place = {"filename": found["filename"], "lineno": int(found["lineno"])}
            return {"timestamp": moment, "event": found["event"], "level": found["level"].lower(), **place}
    return {"event": line}
