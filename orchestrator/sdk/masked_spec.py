"""Keeps the secrets that a file read as it was imported out of its spec, which is stored and shown to every viewer.

Tasks lose nothing by that, because they import the file themselves. Ids stay whole. So do a watcher's arguments and
`executor_config`, which the server needs, and which `store.sealing` encrypts.
"""

import json
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.model import values
from orchestrator.model.spec import DagSpec, ParamSpec, TaskSpec, Value
from orchestrator.sdk import masking
from orchestrator.sdk.params import shown_default

Described = TypeVar("Described", bound=Value)
_LABELS_IN_SCHEMA = ("title", "description", "description_md", "section")
_mask = masking.author_secrets.mask


def without_secrets(spec: DagSpec) -> DagSpec:
    masking.hide_within({name: values.plain(param.default) for name, param in spec.params.items() if param.default})
    return replace(
        _with_masked(spec, "display_name", "description", "doc_md"),
        params={name: _param(name, param) for name, param in spec.params.items()},
        tasks=tuple(map(_task, spec.tasks)),
        asset_notes=tuple(
            replace(note, extra=values.dumps(shown_default("", note.extra))) for note in spec.asset_notes
        ),
        groups=tuple(_with_masked(group, "label", "tooltip") for group in spec.groups),
        edge_labels=tuple((before, after, _mask(label)) for before, after, label in spec.edge_labels),
        tags=tuple(sorted(set(map(_mask, spec.tags)))),
        owner_links={_mask(owner): _mask(url) for owner, url in spec.owner_links.items()},
    )


def _task(task: TaskSpec) -> TaskSpec:
    if task.executor_config:
        config = json.loads(task.executor_config)
        if (shown := masking.redacted(config)) is not config:
            task = replace(task, shown_executor_config=json.dumps(shown))
    if not masking.author_secrets:
        return task
    owner = task.owner if task.owner == "airflow" else _mask(task.owner)  # The default is a common password too.
    docs = {name: _mask(text) for name, text in task.docs.items()}
    return replace(_with_masked(task, "display_name"), owner=owner, docs=docs)


def _param(name: str, param: ParamSpec) -> ParamSpec:
    """A rule of the schema that holds a secret is left out. The task checks the value against the whole schema."""
    schema = {}
    for keyword, rule in json.loads(param.schema).items():
        if keyword in _LABELS_IN_SCHEMA and isinstance(rule, str):
            schema[keyword] = _mask(rule)
        elif not masking.author_secrets.found_in_json(json.dumps(rule)):
            schema[keyword] = rule
    param = replace(_with_masked(param, "description"), schema=json.dumps(schema))
    if param.default is None:
        return param
    default, choices = values.plain(param.default), schema.get("enum")
    shown = shown_default(name, param.default)
    if shown == default or (isinstance(choices, list) and default in choices):
        return param
    return replace(param, default=values.dumps(shown), is_masked=True)


def _with_masked(struct: Described, *fields: str) -> Described:
    return replace(struct, **{name: _mask(text) for name in fields if (text := getattr(struct, name))})
