"""The Pod for a try: the template, then the task's `executor_config`, then what makes it a worker."""

import json
import re
from typing import Any

import yaml

from orchestrator.config import Settings, variable_for
from orchestrator.errors import UserError, did_you_mean
from orchestrator.model.spec import REUSE_PROCESS
from orchestrator.store import sealing
from orchestrator.store.database import Database
from orchestrator.store.tries import LiveTry

Json = dict[str, Any]

INSTALLATION, INSTANCE, TOKEN = "orch/installation", "orch/instance", "orch/token"
WORKER = "orch/container"
"""This annotation names the worker's container, since a webhook may put a sidecar before it."""
_ADDED_TO = {"env", "envFrom", "initContainers", "ports", "volumeDevices", "volumeMounts", "volumes"}
"""An override adds to these lists, and replaces others."""
_KEYED_BY = {"env": "name", "initContainers": "name", "volumes": "name", "volumeMounts": "mountPath"}
_OLD_OPTIONS = {
    "image": "spec.containers.image",
    "image_pull_policy": "spec.containers.imagePullPolicy",
    "request_cpu": "spec.containers.resources.requests.cpu",
    "request_memory": "spec.containers.resources.requests.memory",
    "limit_cpu": "spec.containers.resources.limits.cpu",
    "limit_memory": "spec.containers.resources.limits.memory",
    "resources": "spec.containers.resources",
    "volume_mounts": "spec.containers.volumeMounts",
    "volumes": "spec.volumes",
    "node_selectors": "spec.nodeSelector",
    "affinity": "spec.affinity",
    "tolerations": "spec.tolerations",
    "service_account_name": "spec.serviceAccountName",
    "annotations": "metadata.annotations",
    "labels": "metadata.labels",
    "namespace": "metadata.namespace",
}
"""These are the keys of Airflow 1.10's `executor_config={"KubernetesExecutor": {...}}`."""


def template(settings: Settings, file: str | None = None) -> Json:
    options = settings.kubernetes_executor
    pod: Json = {"spec": {"containers": [{"name": "base"}]}}
    if file := file or options.pod_template_file:
        pod = _merge(pod, _read_pod(settings, file))
    if options.worker_container_repository:
        image = ":".join(filter(None, (options.worker_container_repository, options.worker_container_tag)))
        pod = _merge(pod, _nested("spec.containers.image", image))
    return pod


def pod_for(db: Database, installation: str, live: LiveTry, token: str | None = None) -> Json:
    """With a `token`, the pod works over HTTP."""
    settings = db.settings
    try:
        config = json.loads(sealing.unseal(db.cipher, live.task.executor_config or "{}"))
        if config.pop(REUSE_PROCESS, False):
            raise UserError(f"KubernetesExecutor gives each try its own pod, so a task cannot have {REUSE_PROCESS}.")
        pod = template(settings, config.get("pod_template_file"))
        for override in _overrides(config):
            pod = _merge(pod, override)
        namespace = settings.kubernetes_executor.namespace
        if pod.get("metadata", {}).get("namespace", namespace) != namespace:
            raise UserError(f"The pod names another namespace than {namespace!r}, the only one that orch watches.")
        pod = _merge(pod, _as_worker(installation, live, pod["spec"]["containers"][0]["name"]))
        if token:
            pod = _merge(pod, _nested("spec.containers.env", _way_to_server(settings, token)))
        for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())):
            _quantities_as_text(container.get("resources", {}))
    except (AttributeError, TypeError) as error:
        raise UserError(f"executor_config does not have the shape of a Pod: {error}") from None
    return pod


def _as_worker(installation: str, live: LiveTry, container_name: str) -> Json:
    ticket, key = live.ticket, live.instance.key
    words = re.sub("[^a-z0-9]+", "-", f"{key.dag_id}-{key.task_id}".lower())[:46].strip("-") or "orch"
    named = {"dag_id": key.dag_id, "task_id": key.task_id, "run_id": key.run_id, "map_index": str(key.map_index)}
    container = {
        "args": ["orch", "kubernetes", "run-try", str(ticket.instance_pk), ticket.token, "$(ORCH_POD_UID)"],
        "env": [{"name": "ORCH_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{words}-{ticket.token[:16]}",  # A ticket always gets one name, so the cluster refuses a second.
            "labels": {INSTALLATION: installation} | {name: _label(named[name]) for name in ("dag_id", "task_id")},
            "annotations": named | {INSTANCE: str(ticket.instance_pk), TOKEN: ticket.token, WORKER: container_name},
        },
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }


def _way_to_server(settings: Settings, token: str) -> list[Json]:
    options = {"server_url": settings.workers.server_url, "token": token}
    options |= {"allow_plain_http": "True"} if settings.workers.allow_plain_http else {}
    return [{"name": variable_for("workers", key), "value": value} for key, value in options.items()]


def _overrides(config: Json) -> list[Json]:
    old = config.get("KubernetesExecutor") or {}
    for given, known in ((config, ("pod_override", "pod_template_file", "KubernetesExecutor")), (old, _OLD_OPTIONS)):
        for name in given:
            if name not in known:
                raise UserError(f"executor_config has no option {name!r}.{did_you_mean(name, known)}")
    return [*(_nested(_OLD_OPTIONS[name], value) for name, value in old.items()), config.get("pod_override") or {}]


def _read_pod(settings: Settings, file: str) -> Json:
    path = settings.home / file
    try:
        pod = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UserError(f"The pod template {path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:  # Its own message quotes the file, which may hold a secret.
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise UserError(f"The pod template {path} is not YAML, at line {line}.") from None
    match pod:
        case {"spec": {"containers": [dict(), *_]}}:
            return dict(pod)
    raise UserError(f"The pod template {path} is not a Pod with spec.containers.")


def _merge(base: Json, override: Json) -> Json:
    return dict(_merge_field(base, override, "override"))


def _merge_field(base: Any, override: Any, name: str) -> Any:
    """The worker is the first container, whatever its name. Others are matched by theirs."""
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: _merge_field(base.get(key), new, key) for key, new in override.items() if new is not None}
    if base is not None and _shape(base) != _shape(override):
        raise UserError(f"The pod's {name} is {_shape(override)} in one place and {_shape(base)} in another.")
    if not isinstance(base, list):
        return override
    if name == "containers":
        others = {each.get("name"): each for each in base[1:]}
        others |= {each.get("name"): _merge(others.get(each.get("name"), {}), each) for each in override[1:]}
        return [_merge(base[0], override[0] if override else {}), *others.values()]
    if key := _KEYED_BY.get(name):
        return list({each.get(key): each for each in base + override}.values())
    return base + override if name in _ADDED_TO else override


def _shape(value: Any) -> str:
    return "a list" if isinstance(value, list) else "a table" if isinstance(value, dict) else "a single value"


def _nested(path: str, value: Any) -> Json:
    name, _, rest = path.partition(".")
    inner = _nested(rest, value) if rest else value
    return {name: [inner] if name == "containers" else inner}


def _quantities_as_text(resources: Json) -> None:
    """Kubernetes takes `cpu: 1`, but its client does not."""
    for bound in resources.keys() & {"requests", "limits"}:
        resources[bound] = {name: str(amount) for name, amount in resources[bound].items()}


def _label(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "", text)[:63].strip("_.-")
