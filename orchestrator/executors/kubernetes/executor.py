"""Makes a pod for each ticket, watches the pods, and clears them away."""

import contextlib
import json
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from kubernetes import client, config
from kubernetes.watch.watch import iter_resp_lines

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.executors.base import Dispatch
from orchestrator.executors.kubernetes import manifest
from orchestrator.executors.kubernetes.status import Pod, read_pod
from orchestrator.executors.remote import PAUSE, RemoteExecutor
from orchestrator.model.masking import describe_error
from orchestrator.model.states import OCCUPYING, TaskState
from orchestrator.store import logs, setup, tries, workers
from orchestrator.store.database import Database
from orchestrator.store.lost_tries import reap_worker, refuse
from orchestrator.store.tries import LiveTry, Ticket
from orchestrator.store.worker_tokens import Signer
from orchestrator.worker.process import WorkerProcess

log = logging.getLogger(__name__)

WATCH_SECONDS = 300
REQUEST_SECONDS = 30
PAGE = 500
EXPIRED = 410
# Kubernetes answers 403 for a full quota, a pod that breaks a rule and a client without rights. Only the text differs.
_NO_ROOM = re.compile(
    r"exceeded quota: .*?(?=, used: |$)|status unknown for quota: .*|cannot be fulfilled on resourcequotas"
    r"|insufficient quota to (consume|match these scopes).*"
)
_NO_RIGHT = re.compile(r'cannot create resource "pods"|because it is being terminated')


def connect(settings: Settings) -> Any:
    options, configuration = settings.kubernetes_executor, client.Configuration()
    try:
        if options.in_cluster:
            config.load_incluster_config(configuration)
        else:
            file = str(settings.home / options.config_file) if options.config_file else None
            config.load_kube_config(file, options.cluster_context or None, configuration)
    except config.ConfigException as error:
        hint = " Outside a cluster, set [kubernetes_executor] in_cluster = False." * options.in_cluster
        raise UserError(f"KubernetesExecutor cannot find its cluster: {error}{hint}") from None
    configuration.retries = False
    return client.CoreV1Api(client.ApiClient(configuration))


class _OverQuota(NamedTuple):
    need: str
    """This is the quota, and what the pod asks of it."""
    holdup: str


class KubernetesExecutor(RemoteExecutor):
    """The executor remembers nothing that the cluster does not, so a new scheduler adopts the pods by listing them."""

    service = "The Kubernetes API"

    def __init__(self, db: Database, local_worker: WorkerProcess) -> None:
        super().__init__(db, local_worker)
        self._api = connect(db.settings)
        self._options = db.settings.kubernetes_executor
        self._pods: dict[Ticket, Pod] = {}
        self._settled: set[str] = set()
        self._over_quota: dict[Ticket, _OverQuota] = {}
        self._watcher = threading.Thread(target=self._watch_for_ever, name="pods", daemon=True)

    @classmethod
    def check(cls, settings: Settings) -> None:
        if not manifest.template(settings)["spec"]["containers"][0].get("image"):
            raise UserError(
                "KubernetesExecutor needs an image. Set [kubernetes_executor] pod_template_file or "
                "worker_container_repository."
            )
        for folder in (settings.dags_folder, settings.home / "config", settings.plugins_folder):
            path = folder / "airflow_local_settings.py"
            if path.is_file() and b"def pod_mutation_hook" in path.read_bytes():
                raise UserError(
                    f"The scheduler runs none of your code, so it cannot call the pod_mutation_hook in {path}. "
                    "Use the pod template, or a task_policy that sets executor_config."
                )
        connect(settings)

    def send(self, dispatch: Dispatch) -> None:
        self._offer(dispatch.ticket)

    def look(self) -> None:
        """Offer again the pods that wait for a quota, oldest first. One refusal stands for all that need the same."""
        unmet = set()
        for ticket, earlier in list(self._over_quota.items()):
            if earlier.need not in unmet and (again := self._offer(ticket)):
                unmet.add(again.need)

    def missing(self, unclaimed: Sequence[Dispatch]) -> list[Dispatch]:
        if self._watcher.ident is None:
            self._watcher.start()
        for pod in [pod for pod in list(self._pods.values()) if pod.is_pending]:
            live = self._find(pod.ticket)
            if not live or live.instance.state not in OCCUPYING:
                self._delete(pod)
        return [each for each in unclaimed if each.ticket not in self._pods and each.ticket not in self._over_quota]

    def holdup(self, dispatch: Dispatch) -> str | None:
        waiting = self._over_quota.get(dispatch.ticket) or self._pods.get(dispatch.ticket)
        return super().holdup(dispatch) or (waiting.holdup if waiting else None)

    @cached_property
    def _installation(self) -> str:
        with self.db.read() as tx:
            return setup.installation_id(tx)

    @cached_property
    def _signer(self) -> Signer:
        return Signer(self.db)

    def _offer(self, ticket: Ticket) -> _OverQuota | None:
        live = self._find(ticket)
        if live and live.instance.state is TaskState.QUEUED and (over := self._create(live)):
            self._over_quota[ticket] = over
            return over
        self._over_quota.pop(ticket, None)
        return None

    def _create(self, live: LiveTry) -> _OverQuota | None:
        token = self._signer.token_of_try(live.ticket, live.code.team) if self.db.settings.workers.server_url else None
        try:
            pod = manifest.pod_for(self.db, self._installation, live, token)
            # Older clients pass a misspelt field on, and the server would drop it.
            self._call("create", body=pod, field_validation="Strict").read()
        except (UserError, ValueError) as error:
            refuse(self.db, live.ticket, f"Its pod cannot be made: {_first_problem(error)}", is_final=True)
        except _Refusal as refusal:
            if refusal.status in (403, 409) and (need := _NO_ROOM.search(str(refusal))):
                return _OverQuota(need[0], f"Kubernetes refuses its pod for now: {refusal}")
            if refusal.status in (400, 403, 422) and not _NO_RIGHT.search(str(refusal)):
                # What a forbidden pod lacks, such as its service account, may come with a deployment that is under way.
                refuse(self.db, live.ticket, f"Kubernetes refuses its pod: {refusal}", is_final=refusal.status != 403)
            elif refusal.status != 409:
                raise
        return None

    def _watch_for_ever(self) -> None:
        version, complaint = None, None
        while not self.closing.is_set():
            try:
                version = self._watch(version or self._list())
                complaint = None
            except Exception as error:  # Whatever was missed or left half done, a new list shows it again.
                version = None
                if getattr(error, "status", None) != EXPIRED:
                    if complaint is not type(error):
                        log.warning("Pods cannot be watched just now: %s", describe_error(error))
                    complaint = type(error)
                    self.closing.wait(PAUSE)

    def _list(self) -> str:
        found, after = [], None
        while True:
            page = json.loads(self._call("list", **self._ours, limit=PAGE, _continue=after).read())
            found += [read_pod(each) for each in page["items"]]
            if not (after := page["metadata"].get("continue")):
                break
        self._pods = {pod.ticket: pod for pod in found}
        self._settled &= {pod.uid for pod in found}
        for pod in found:
            self._settle(pod)
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        """Follow the pods' events, and return the version to go on from."""
        for event in self._events(version):
            kind, subject = event["type"], event["object"]
            if kind == "ERROR":
                raise _Refusal(subject["code"], subject["message"])
            version = subject["metadata"]["resourceVersion"]
            if kind != "BOOKMARK":
                pod = read_pod(subject, is_deleted=kind == "DELETED")
                self._pods[pod.ticket] = pod
                self._settle(pod)
                if kind == "DELETED":
                    del self._pods[pod.ticket]
                    self._settled.discard(pod.uid)
        return version

    def _events(self, version: str) -> Iterator[manifest.Json]:
        options = {"resource_version": version, "allow_watch_bookmarks": True, "timeout_seconds": WATCH_SECONDS}
        response = self._call("list", WATCH_SECONDS + REQUEST_SECONDS, watch=True, **self._ours, **options)
        with contextlib.closing(response):
            for line in filter(None, iter_resp_lines(response)):
                if self.closing.is_set():
                    return
                yield json.loads(line)

    def _settle(self, pod: Pod) -> None:
        """Pass on what has become of a pod that has ended or cannot start, once."""
        if not (pod.has_ended or pod.is_stuck) or pod.uid in self._settled:
            return
        with self.db.read() as tx:
            worker = workers.find(tx, pod.uid)
        cause = pod.fault or f"Its pod {pod.name} has ended."
        if worker and pod.is_dead:
            reap_worker(self.db, worker, cause)
        elif worker or not refuse(self.db, pod.ticket, cause, is_final=False):
            self._note_fault(pod)
        options = self._options
        # A failed pod is kept to be looked at, but not one whose sidecar would hold its node and its quota for ever.
        is_kept = pod.fault and not pod.has_leftovers and not options.delete_worker_pods_on_failure
        if pod.is_stuck or (options.delete_worker_pods and not is_kept):
            self._delete(pod)
        self._settled.add(pod.uid)

    def _note_fault(self, pod: Pod) -> None:
        """Write the pod's fault into the try's log, unless an earlier scheduler has done so."""
        live = self._find(pod.ticket) if pod.fault else None
        if live and pod.fault and pod.fault not in logs.tail(self.db, live.instance.key, 1 << 16):
            with self.db.write() as tx:
                logs.append_note(tx, live.run.id, live.instance.key, pod.fault)

    def _find(self, ticket: Ticket) -> LiveTry | None:
        with self.db.write() as tx:
            return tries.of_ticket(tx, ticket)

    def _delete(self, pod: Pod) -> None:
        try:
            self._call("delete", name=pod.name).read()
        except _Refusal as refusal:
            if refusal.status != 404:
                raise

    @property
    def _ours(self) -> dict[str, str]:
        return {"label_selector": f"{manifest.INSTALLATION}={self._installation}"}

    def _call(self, verb: str, patience: int = REQUEST_SECONDS, /, **options: Any) -> Any:
        """Return the raw response, since the client's models cost far more to build than the few fields in use."""
        request = getattr(self._api, f"{verb}_namespaced_pod")
        try:
            return request(
                namespace=self._options.namespace, _preload_content=False, _request_timeout=patience, **options
            )
        except client.ApiException as error:
            message = error.body or error.reason
            with contextlib.suppress(ValueError, KeyError, TypeError):
                message = json.loads(error.body)["message"]
            raise _Refusal(error.status, message) from None


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _first_problem(error: Exception) -> str:
    """The client's own message would quote the pod, and so any secret in the template."""
    if not hasattr(error, "errors"):
        return str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
