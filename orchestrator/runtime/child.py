"""The life of a child: wait for one order, carry it out, exit."""

import contextlib
import ctypes
import faulthandler
import logging
import os
import signal
import sys
import threading
import traceback
from datetime import timedelta
from typing import NoReturn

import msgspec

from orchestrator.clock import utcnow
from orchestrator.config import IS_LINUX, settings
from orchestrator.errors import UserError
from orchestrator.files import modules
from orchestrator.forkserver import huge_pages, launcher, processes, subprocesses
from orchestrator.forkserver.client import Client, wait_for_frames
from orchestrator.forkserver.commands import Command
from orchestrator.forkserver.keeper import Keeper
from orchestrator.forkserver.warm import import_log
from orchestrator.forkserver.wire import REFUSED, ROOT, Channel, Op, Start
from orchestrator.model import orders
from orchestrator.model.code import CodeRef
from orchestrator.model.masking import Masker, passwords_of_address
from orchestrator.model.orders import AnyOrder
from orchestrator.model.parsed import Reads
from orchestrator.runtime import callbacks, ending, imports, loader, tracebacks
from orchestrator.runtime.log import collect_errors, log_to_stdout
from orchestrator.runtime.shared import SharedImport, Unshareable
from orchestrator.runtime.shell import plan
from orchestrator.runtime.try_process import TryProcess
from orchestrator.runtime.warmup import warm_up
from orchestrator.sdk import masking, rpc, xcom_backend
from orchestrator.sdk.email import MailDeferred, MailRefused, send_email
from orchestrator.sdk.providers import import_string
from orchestrator.sdk.ticks import manual_tick, ticks_between

log = logging.getLogger("airflow.task")

PRELOADED = {
    "airflow": ["DAG"],
    "airflow.decorators": ["dag", "task"],
    "airflow.models": ["DAG", "Variable"],
    "airflow.operators.bash": ["BashOperator"],
    "airflow.operators.empty": ["EmptyOperator"],
    "airflow.operators.python": ["PythonOperator"],
}
"""Nearly every file needs these. Anything more that the first keeper loads would slow down each fork."""
LIBRARY_MEGABYTES = 48
"""This is room for pandas or a provider. What the libraries leave unused is given back."""

_START = msgspec.json.Decoder(Start)
_ORDER = msgspec.json.Decoder(AnyOrder)


def become_first_keeper(own_id: int, host: int, held: list[int], installed: dict[str, str]) -> NoReturn:
    if processes.may_change_user():
        from orchestrator.forkserver.isolation.become import drop_capabilities

        drop_capabilities()
    _prepare_interpreter()
    client = Client(Channel(host), own_id)
    if own_id != ROOT:
        _announce_keeper(client)
    else:
        client.send(Op.READY)
    if IS_LINUX:
        huge_pages.pack_heap()
    runner = (Runner if IS_LINUX else ExecRunner)(SharedImport(Reads(paths=installed)))
    Keeper(own_id, client.channel, runner, masking.masker, held).serve()


def become_child(keeper_address: str, descriptor: int) -> NoReturn:
    """Do in a new interpreter what a fork of the keeper would."""
    os.set_inheritable(descriptor, False)
    subprocesses.address = keeper_address
    processes.die_with_parent(subprocesses.keeper_at(keeper_address))
    _prepare_interpreter()
    try:
        Runner(SharedImport(Reads())).run(Channel(descriptor))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _prepare_interpreter() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    _unbuffer_compiled_code()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable()
    log_to_stdout()
    urls = settings().database_url, os.path.expandvars(settings().celery.broker_url)
    passwords = (password for url in urls for password in passwords_of_address(url))
    tokens = settings().workers.token, settings().webserver.worker_token
    of_sign_on = settings().sign_in.client_secret, settings().sign_in.proxy_secret
    for secret in (*passwords, *tokens, *of_sign_on, settings().smtp.smtp_password, settings().core.fernet_key):
        masking.masker.add(secret)
    loader.prepare_process()
    for module, names in PRELOADED.items():
        __import__(module, fromlist=names)
    if IS_LINUX:  # Only forks gain by it.
        warm_up()
    ending.note_own_exit_handlers()
    import_log.note_first_keeper()
    plan.note_first_state()


def _unbuffer_compiled_code() -> None:
    """What C's buffer still held after a try would be lost, or reach the log of a reused process's later try."""
    libc, unbuffered = ctypes.CDLL(None), 2
    stdout = ctypes.c_void_p.in_dll(libc, "__stdoutp" if sys.platform == "darwin" else "stdout")
    libc.setvbuf(stdout, None, unbuffered, ctypes.c_size_t(0))


class Runner:
    def __init__(self, shared: SharedImport) -> None:
        self._shared = shared
        self._plans_shells = (
            shared.loaded is not None and not shared.has_read_secrets and plan.may_plan_for(shared.loaded)
        )

    def is_fresh(self) -> bool:
        return self._shared.files_are_fresh()

    def anticipate(self, start: Start) -> None:
        if start.code and self._shared.loaded is None:
            with contextlib.suppress(UserError):  # The child reports a team that this machine does not know.
                loader.precompile(*modules.locate(start.code))

    def command_without_fork(self, start: Start, masker: Masker) -> Command | None:
        if not self._plans_shells or start.reuse_key:
            return None
        from orchestrator.runtime.shell.unforked import plan_without_fork  # Only the keeper of a file needs it.

        order = _ORDER.decode(start.order)
        return plan_without_fork(self._shared, order, masker) if isinstance(order, orders.RunTry) else None

    def command_of(self, plan: bytes) -> Command:
        from orchestrator.runtime.shell.running import Shell  # Only a keeper with Bash tasks needs it.

        return Shell.of(plan)

    def run(self, channel: Channel) -> None:
        threading.main_thread()._set_native_id()  # type: ignore[attr-defined]  # A fork keeps its parent's.
        self._shared.renew()
        [frame] = wait_for_frames(channel)
        start = _START.decode(frame.payload)
        if start.afresh:
            os.set_inheritable(channel.descriptor, True)
            os.execv(sys.executable, launcher.command("orchestrator.runtime", frame.child, channel.descriptor))
        order = _ORDER.decode(start.order)
        client = Client(channel, frame.child)
        if not IS_LINUX and start.time_limit is not None:
            order = _restart_clock(order, start.time_limit, client)
        rpc.connect(client.host, client.announce_secret)
        try:
            self._carry_out(order, client, start)
        finally:
            ending.flush_output()

    def _carry_out(self, order: AnyOrder, client: Client, start: Start) -> None:
        match order:
            case orders.RunTry() if start.reuse_key:
                from orchestrator.runtime.reuse import ReusedProcess  # Few tasks ask for it.

                ReusedProcess(client, self._shared, start.memory_limit).serve(order)
            case orders.RunTry():
                TryProcess(client, self._shared).serve(order)
            case orders.Parse():
                _parse(order, client, self._shared)
            case orders.KeepWarm():
                _keep_warm(order, client, self._shared)
            case orders.HostTriggers():
                from orchestrator.runtime.triggers import host_triggers  # Only this child needs asyncio.

                modules.enter(order.code)
                host_triggers(client)
            case _:
                error = _error_of_job(order, client, self._shared)
                ending.settle(has_failed=bool(error))
                client.tell("finish_job", error)
                ending.wind_up(client, has_failed=bool(error))


class ExecRunner(Runner):
    """Each child becomes a new interpreter at its birth, since the libraries of macOS may crash in a fork."""

    def anticipate(self, start: Start) -> None:
        """No child inherits anything."""

    def run(self, channel: Channel) -> None:
        os.set_inheritable(channel.descriptor, True)
        words = "child", subprocesses.address, channel.descriptor
        os.execv(sys.executable, launcher.command("orchestrator.runtime", *words))


def _restart_clock(order: AnyOrder, time_limit: float, client: Client) -> AnyOrder:
    """The time that a new interpreter has taken to start does not count against its limit."""
    client.send(Op.LIMIT, b"%f" % time_limit)
    if isinstance(order, orders.RunTry) and order.deadline:
        left = timedelta(seconds=time_limit - settings().core.killed_task_cleanup_time)
        return msgspec.structs.replace(order, deadline=utcnow() + left)
    return order


def _parse(order: orders.Parse, client: Client, shared: SharedImport) -> None:
    faulthandler.dump_traceback_later(settings().core.dagbag_import_timeout, exit=True)
    pid = os.getpid()
    errors = collect_errors()
    file = modules.enter(order.code)
    with shared.watching(file) as watch:
        loaded = loader.load(file)
    loaded.emitted += errors
    if os.getpid() == pid:
        imports.move_if_misplaced(watch, client)
        client.tell("deliver_parsed", msgspec.structs.replace(loaded.parsed(), reads=watch.reads))


def _keep_warm(order: orders.KeepWarm, client: Client, shared: SharedImport) -> NoReturn:
    try:
        if order.code.path:
            shared = shared.with_file(modules.enter(order.code))
        else:
            with huge_pages.heap_in_one_piece(LIBRARY_MEGABYTES):
                shared = shared.with_libraries(order.libraries)
    except Unshareable as reason:
        print(reason, flush=True)
        os._exit(REFUSED)
    ending.flush_output()
    _announce_keeper(client)
    rpc.connect(None)
    held = shared.follow_files() if order.code.path else []
    Keeper(client.id, client.channel, Runner(shared), masking.masker, held).serve()


def _announce_keeper(client: Client) -> None:
    client.send(Op.LIMIT, b"inf")
    client.send(Op.READY)


def _error_of_job(order: AnyOrder, client: Client, shared: SharedImport) -> str | None:
    try:
        if isinstance(order, orders.SendMail):
            _send_mail(order, client)
        elif isinstance(order, orders.ListPlugins):
            from orchestrator.runtime.plugins import describe_plugins  # No other child needs it.

            client.tell("deliver_plugins", describe_plugins())
        elif isinstance(order, orders.PurgeXComs):
            client.tell("deliver_failures", xcom_backend.purge(order.discarded))
        elif isinstance(order, orders.TryConnection):
            from orchestrator.runtime.plugins import try_connection

            client.tell("deliver_failures", try_connection(order.conn_id))
        elif isinstance(order, orders.ListTicks):
            dag = _load(order.code, client, shared).dag(order.dag_id)
            client.tell("deliver_ticks", ticks_between(dag, order.first, order.last, order.by_partition))
        elif isinstance(order, orders.NameRun):
            dag = _load(order.code, client, shared).dag(order.dag_id)
            client.tell("deliver_ticks", [manual_tick(dag, order.logical_date, order.run_after, order.partition_key)])
        elif isinstance(order, orders.MapKeys):
            from orchestrator.runtime.partitions import map_keys  # Only this child needs the mappers.

            client.tell("deliver_routes", map_keys(_load(order.code, client, shared).dag(order.dag_id), order))
        elif isinstance(order, orders.ResolveDeadline | orders.DeadlineCallback):
            from orchestrator.runtime import deadlines  # Only this child needs it, and asyncio with it.

            return deadlines.carry_out(order, _load(order.code, client, shared), client)
        elif isinstance(order, orders.ReportMark):
            dag = _load(order.code, client, shared).dag(order.run.dag_id)
            import_string("orchestrator.compat.lineage.plugin.report_mark")(dag, order)
        elif isinstance(order, orders.SendLineage):
            from orchestrator.runtime.lineage import send_lineage  # Only this child needs it.

            return send_lineage(client)
        elif isinstance(order, orders.TaskCallback | orders.DagCallback | orders.SlaCallback):
            callbacks.run_job(_load(order.code, client, shared).dag(order.run.dag_id), order)
    except Exception as error:
        log.error("%s", tracebacks.summary(error))
        return tracebacks.summary(error)
    return None


def _send_mail(order: orders.SendMail, client: Client) -> None:
    try:
        send_email(order.to, order.subject, order.html)
    except MailRefused as error:
        client.tell("fail_job", tracebacks.summary(error))
        raise
    except MailDeferred as error:
        client.tell("defer_mail", tracebacks.summary(error), error.addresses)
        raise


def _load(code: CodeRef, client: Client, shared: SharedImport) -> loader.LoadedFile:
    return imports.load(modules.enter(code), client, shared.import_log())[0]
