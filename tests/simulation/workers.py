"""Workers without processes: each drives a real backend, and invents what tasks and triggers do."""

import itertools
import json
from dataclasses import dataclass, field
from datetime import timedelta
from unittest import mock

from orchestrator.forkserver.wire import Exit
from orchestrator.model.orders import MapKeys, ResolveDeadline
from orchestrator.model.outcomes import Deferral, Outcome, ResourceUsage, Resume, TriggerReport
from orchestrator.model.records import AssetUpdate
from orchestrator.model.spec import TriggerSpec
from orchestrator.store import lost_tries, tries
from orchestrator.worker.backend import orders
from orchestrator.worker.backend.database import DatabaseBackend
from orchestrator.worker.backend.job_values import JobResult
from orchestrator.worker.backend.values import TryResult
from orchestrator.worker.process import WorkerOptions
from tests.simulation.broken import require
from tests.simulation.deadlines import OWN_REFERENCE
from tests.simulation.partitions import answer_to, keyed_updates
from tests.simulation.relays import Link


@dataclass
class Worker:
    """It keeps tickets, results and reports until a commit is known to have gone through."""

    id: str
    backend: DatabaseBackend
    tickets: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)
    jobs: list = field(default_factory=list)
    triggers: dict = field(default_factory=dict)
    reports: list = field(default_factory=list)
    is_announced: bool = False
    may_hold_unknown_jobs: bool = False
    link: Link | None = None

    @property
    def is_busy(self):
        return bool(self.tickets or self.running or self.results or (self.link and self.link.is_busy))


def watching(module, name, watch):
    """A backend's answer may be lost, so the oracle hears from the function that writes."""
    function = getattr(module, name)

    def watched(*arguments):
        watch(result := function(*arguments), *arguments)
        return result

    return mock.patch.object(module, name, watched)


def ended(live, outcome):
    return TryResult(live, outcome, ResourceUsage(), Exit(0))


class Workers:
    def __init__(self, db, oracle, chance, files, *, have_relays=False):
        self._have_relays = have_relays
        self._db, self._oracle, self._chance, self._files = db, oracle, chance, files
        self._names = (f"worker{number}" for number in itertools.count())
        self._everyone = []
        self.alive = [self._new_worker(), self._new_worker()]
        self.dead = []
        self.is_calm = False
        self._serials = itertools.count()
        self._old_tickets, self._old_tries, self._accepted = [], [], set()

    @property
    def are_busy(self):
        return any(each.is_busy for each in self.alive) or self.dead

    @property
    def have_jobs_to_end(self):
        held = (trigger for each in self.alive for _, trigger in each.triggers.values())
        return any(each.jobs for each in self.alive) or any(trigger.classpath != "Silent" for trigger in held)

    @property
    def offering(self):
        """The offers of a worker that has died can still be read."""
        return [link for link in self._links if link.offers]

    def close_links(self):
        for link in self._links:
            link.close(self._chance)

    def receive(self, tickets):
        for ticket in tickets:
            self._old_tickets.append(ticket)
            worker = self._chance.choice(self.alive)
            if ticket not in worker.running and ticket not in worker.results:
                worker.tickets[ticket] = None

    def receive_again(self):
        self.receive(self._chance.sample(self._old_tickets[-8:], min(2, len(self._old_tickets))))

    def work(self, worker):
        """Some tries end, and one commit stores their results and claims what has arrived."""
        if link := worker.link:
            self._announce(worker)
            stored, claims = link.take_answers(is_slow=not self.is_calm and self._chance.random() < 0.15)
            self._start(worker, claims)
            for ticket in stored:
                del worker.results[ticket]
        for ticket, live in list(worker.running.items()):
            if self.is_calm or self._chance.random() < 0.6:
                worker.results[ticket] = ended(worker.running.pop(ticket), self._outcome(live))
                self._oracle.processes.remove(ticket.instance_pk)
                self._old_tries.append(live)
        if not link:
            return self._commit(worker, worker.results)
        link.relay.offer([each for ticket, each in worker.results.items() if not link.relay.holds(ticket)], link.time)
        missed = [each for each in link.relay.missed_tickets() if each not in worker.running | worker.results]
        worker.tickets |= dict.fromkeys(missed)
        done = self._commit(worker, [ticket for ticket in worker.results if not link.relay.holds(ticket)])
        link.relay.is_in_doubt = False
        if link.is_closed:
            worker.link = Link(worker.backend)  # It stands for the next scheduler's worker.
        return done or f"{len(link.offers)} offers"

    def accept(self, live, outcome, now):
        require(live.ticket not in self._accepted, "a try has two accepted results", live.ticket)
        self._accepted.add(live.ticket)
        self._oracle.on_result(live, outcome, now)

    def report_late(self):
        """From a try whose result is in, or that has been given up."""
        waiting = {ticket for worker in self.alive for ticket in worker.results}
        waiting |= {ticket for worker in self.dead for ticket in (*worker.running, *worker.results)}
        late = [each for each in self._old_tries if each.ticket not in waiting][-3:]
        results = [ended(live, Outcome(kind=self._chance.choice(["success", "failed"]))) for live in late]

        def refuse(took, *arguments):
            require(not took, "a late result was accepted", *arguments)

        with watching(tries, "record", refuse), watching(tries, "complete_stop", refuse):
            self.alive[0].backend.record_and_claim(results, ())

    def kill(self):
        worker = self.alive.pop(self._chance.randrange(len(self.alive)))
        self._oracle.processes -= {ticket.instance_pk for ticket in worker.running}
        self._old_tries += worker.running.values()
        self.dead.append(worker)
        self.alive.append(self._new_worker())
        return worker.id

    def remove_dead(self):
        while self.dead:
            with self._db.write() as tx:
                lost_tries.remove_worker(self._db, tx, self.dead[0].id, "simulated", "Its worker has died.")
            del self.dead[0]

    def do_jobs(self, worker):
        """Finishes what it holds, but for triggers that have nothing to say, and claims more."""
        backend = worker.backend
        if not (self._oracle.seen.jobs or worker.jobs or worker.triggers):
            return None
        self._announce(worker)
        if worker.may_hold_unknown_jobs:
            backend.release_jobs(but={*worker.triggers, *(claim.job.id for claim in worker.jobs)})
            worker.may_hold_unknown_jobs = False
        if worker.jobs:
            for claim in (each for each in worker.jobs if isinstance(each.order, ResolveDeadline)):
                start = claim.run.run_after + OWN_REFERENCE
                backend.calls_of_job(claim, "").resolve_deadline(start, claim.order.alert.interval)
            backend.record_jobs([self._result_of(claim.job) for claim in worker.jobs])
            worker.jobs = []
        self._end_triggers(worker)
        if backend.has_due_jobs():
            worker.may_hold_unknown_jobs = True
            worker.jobs = backend.claim_jobs(16)
            worker.triggers |= {job.id: (job, order.trigger) for job, order in backend.claim_triggers(16)}
            worker.may_hold_unknown_jobs = False
        return [claim.job.id for claim in worker.jobs], list(worker.triggers)

    @property
    def _links(self):
        return [each.link for each in self._everyone if each.link]

    def _commit(self, worker, ended_tickets):
        results = [worker.results[ticket] for ticket in ended_tickets]
        if not (results or worker.tickets):
            return None
        with watching(tries, "record", self._note_result):
            answers, claims = worker.backend.record_and_claim(results, worker.tickets)
        pairs = zip(results, answers, strict=True)
        accepted = [(each.live.ticket.instance_pk, each.outcome.kind) for each, answer in pairs if answer]
        for each in results:
            del worker.results[each.live.ticket]
        worker.tickets = {}
        self._start(worker, claims)
        return accepted, [claim.live.ticket.instance_pk for claim in claims]

    def _start(self, worker, claims):
        for live, order, *_ in claims:
            self._oracle.on_claim(live, order.resume)
            worker.running[live.ticket] = live

    def _announce(self, worker):
        if not worker.is_announced:
            worker.backend.heartbeat()
            worker.is_announced = True

    def _new_worker(self):
        name = next(self._names)
        backend = DatabaseBackend(self._db, self._db, WorkerOptions(worker_id=name))
        backend.presence.close()  # The next seed's worker of this name takes the same lock.
        self._everyone.append(Worker(name, backend, link=Link(backend) if self._have_relays else None))
        return self._everyone[-1]

    def _end_triggers(self, worker):
        """Even a cancelled trigger fires, since its host may not have heard yet."""

        def note_report(_, db, tx, job, report):
            instance, (_, trigger) = self._oracle.seen.instances.get(job.instance_pk), worker.triggers[job.id]
            db.on_next_commit(lambda: self._oracle.effects.on_report(instance, trigger.kwargs, report))

        firing = [(job, trigger) for job, trigger in worker.triggers.values() if trigger.classpath != "Silent"]
        worker.reports = worker.reports or [(job, self._report(job, trigger)) for job, trigger in firing]
        if worker.reports:
            with watching(orders, "deliver", note_report):
                done, _ = worker.backend.record_triggers("host", worker.reports)
            worker.reports, worker.triggers = [], {pk: each for pk, each in worker.triggers.items() if pk not in done}
        if cancelled := worker.backend.triggers_to_cancel():
            worker.backend.record_cancelled(cancelled)
        worker.triggers = {pk: each for pk, each in worker.triggers.items() if pk in self._oracle.seen.jobs}

    def _report(self, job, trigger):
        says = {"event": trigger.kwargs, "xcoms": {"fired": "1"}} if trigger.classpath == "Fires" else {"error": "No."}
        return TriggerReport(job_id=job.id, **says)

    def _resume(self, live):
        return live.resume and tries.open_resume(self._db.cipher, live.resume)

    def _note_result(self, recorded, db, tx, live, outcome, usage, now, callback_worker):
        if recorded:
            db.on_next_commit(lambda: self.accept(live, outcome, now))

    def _keyed_updates(self, spec):
        is_heard = any(each and each.partitioning for each in self._files.values())
        return keyed_updates(self._chance) if is_heard and not spec.partitioning else ()

    def _result_of(self, job):
        if not isinstance(job.payload, MapKeys):
            return JobResult(job, None, is_final=True)
        if self._files[job.dag_id] is None:
            return JobResult(job, "The file does not import.", is_final=False)
        return JobResult(job, None, is_final=True, routes=answer_to(job.payload))

    def _deferral(self, soon):
        """Each has a number, which its trigger's event repeats, so that no event can pass for another's."""
        kwargs = json.dumps({"deferral": next(self._serials)})
        kind, until = self._chance.choice(
            [(None, soon), ("Fires", soon), ("Fires", None), ("Fails", None), ("Silent", soon)]
        )
        trigger = kind and TriggerSpec(kind, kwargs)
        return Deferral(resume=Resume(method="go", kwargs=kwargs), trigger=trigger, until=until)

    def _outcome(self, live):
        chance, spec, instance = self._chance, self._files[live.run.dag_id], live.instance
        task = next((each for each in spec.tasks if each.task_id == instance.task_id), None) if spec else None
        if task is None or bool(task.expansion) != (instance.map_index >= 0):
            return Outcome(kind="handed_back", error="The file does not have it.")
        soon = self._db.clock.time + timedelta(seconds=chance.choice([1, 60, 400]))
        if (resume := self._resume(live)) and (resume.error or resume.timed_out):
            return Outcome(kind="failed", error=resume.error or "TaskDeferralTimeout")
        if task.operator == "Sensor" and chance.random() < (0.3 if resume else 0.7):
            if chance.random() < 0.25:
                return Outcome(kind="reschedule", reschedule_at=soon)
            return Outcome(kind="deferred", deferral=self._deferral(soon), xcoms={"job": "1"})
        kind = chance.choices(["success", "failed", "skipped", "fatal"], [14, 4, 1, 0.5])[0]
        if kind != "success":
            return Outcome(kind=kind, error=None if kind == "skipped" else "RuntimeError")
        is_mapped_over = any(each.expansion and each.expansion.task_id == task.task_id for each in spec.tasks)
        return Outcome(
            kind=kind,
            xcoms={"return_value": str(next(self._serials))},
            output_length=1 if task.expansion else chance.randint(0, 3) if is_mapped_over else None,
            skips=tuple(below for below in task.downstream if task.operator == "Branch" and chance.random() < 0.5),
            asset_updates=tuple(AssetUpdate(asset=asset) for asset in task.outlets) + self._keyed_updates(spec),
        )
