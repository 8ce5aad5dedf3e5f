"""Starting a backfill, watching it, pausing, cancelling and resuming it."""

from flask import render_template
from flask.typing import ResponseReturnValue

from orchestrator.actions import backfill
from orchestrator.actions.backfill import BackfillPlan, BackfillRequest, PlannedRun, Treatment
from orchestrator.actions.documents import parse_json
from orchestrator.clock import utcnow
from orchestrator.errors import NotFound, UserError, blaming
from orchestrator.model import values
from orchestrator.model.states import RunState
from orchestrator.model.wording import counted
from orchestrator.model.zones import zone
from orchestrator.queries import backfills, dags
from orchestrator.queries.explain import explain_backfill
from orchestrator.web.access import principal
from orchestrator.web.views import forms, previews, ranges, times, urls
from orchestrator.web.views.routing import Pages

pages = Pages("backfills", __name__)


@pages.live("/dags/<dag_id>/backfills", "viewer")
def index(dag_id: str) -> str:
    found = backfills.of_dag(principal(), dag_id)
    going_on = (each for each in found if not (each.is_over or each.is_paused))
    waits = {each.id: explain_backfill(principal(), each, zone=times.zone())[0] for each in going_on}
    return render_template("dag/backfills.html", dag=dags.get(principal(), dag_id), backfills=found, waits=waits)


@pages.form("/dags/<dag_id>/backfill", "user")
def start(dag_id: str) -> ResponseReturnValue:
    plan, fault = previews.attempt(lambda: _plan(dag_id) if forms.text("first") or forms.is_submitted() else None)
    _promise(plan)
    if not (plan and forms.is_submitted()):
        return _preview(dag_id, plan, fault)
    if not plan.work:
        raise UserError("There is nothing to run: each date has succeeded, or its interval is not over.")
    backfill.start_backfill(principal(), plan)
    notice = f"The backfill of {counted(len(plan.work), 'run')} has started."
    if plan.counts[Treatment.LEAVE]:
        notice += " The last interval is not over, so it is left to the schedule."
    return forms.done(notice, urls.dag(dag_id, "backfills"), must_leave=True)


@pages.form("/dags/<dag_id>/backfills/<int:backfill_id>/resume", "user")
def resume(dag_id: str, backfill_id: int) -> ResponseReturnValue:
    """This is for one that is cancelled."""
    _check_dag(dag_id, backfill_id)
    plan, fault = previews.attempt(lambda: backfill.preview_resume(principal(), backfill_id))
    _promise(plan)
    if not (plan and forms.is_submitted()):
        return _preview(dag_id, plan, fault, is_resumed=True)
    backfill.resume_backfill(principal(), backfill_id, plan)
    return forms.done(f"The backfill goes on with {counted(len(plan.work), 'run')}.", urls.dag(dag_id, "backfills"))


@pages.form("/dags/<dag_id>/backfills/<int:backfill_id>/cancel", "user")
def cancel(dag_id: str, backfill_id: int) -> ResponseReturnValue:
    back = urls.dag(dag_id, "backfills")
    _check_dag(dag_id, backfill_id)
    consequence = (
        "Runs that have not started will be as they were before it. Those that are running finish. "
        "You can resume it later."
    )
    if page := previews.question("Cancel this backfill?", consequence, "Cancel the backfill", back):
        return page
    undone = backfill.cancel_backfill(principal(), backfill_id)
    return forms.done(f"Cancelled. {counted(undone, 'run')} had not started.", back)


@pages.plain("/dags/<dag_id>/backfills/<int:backfill_id>/<any(pause, unpause):verb>", "user", "POST")
def switch(dag_id: str, backfill_id: int, verb: str) -> ResponseReturnValue:
    _check_dag(dag_id, backfill_id)
    backfill.pause_backfill(principal(), backfill_id, paused=verb == "pause")
    notice = "Paused. The runs that have started will finish." if verb == "pause" else "The backfill goes on."
    return forms.done(notice, urls.dag(dag_id, "backfills"))


def _check_dag(dag_id: str, backfill_id: int) -> None:
    if backfills.progress(principal(), backfill_id).dag_id != dag_id:
        raise NotFound(f"backfill of {dag_id} with the number", str(backfill_id))


def _is_stopped(run: PlannedRun) -> bool:
    return run.treatment is Treatment.RESET and run.existing is not None and run.existing.state is RunState.RUNNING


def _promise(plan: BackfillPlan | None) -> None:
    work = plan.work if plan else []
    previews.promise([(run.tick.start.timestamp(), run.treatment.value, _is_stopped(run)) for run in work])


def _preview(dag_id: str, plan: BackfillPlan | None, fault: UserError | None, *, is_resumed: bool = False) -> str:
    return render_template(
        "actions/backfill.html",
        dag=dags.get(principal(), dag_id),
        plan=plan,
        fault=fault,
        is_resumed=is_resumed,
        is_stopped=_is_stopped,
        most=previews.MOST_LISTED,
        stopped=sum(map(_is_stopped, plan.runs)) if plan else 0,
    )


def _plan(dag_id: str) -> BackfillPlan:
    first, last = ranges.read("first", "last")
    if last is None and (rules := dags.get(principal(), dag_id).spec.partitioning):
        last = utcnow().astimezone(zone(rules.timezone))
    if first is None:
        raise UserError("A backfill needs a first date.").at("first")
    with blaming("conf"):
        conf = values.dumps(parse_json(forms.text("conf"), "The conf")) if forms.text("conf") else None
    request = BackfillRequest(
        dag_id=dag_id,
        first=first,
        last=last or max(first, utcnow()),
        reset=forms.flag("reset"),
        newest_first=forms.flag("newest_first"),
        include_unfinished=forms.flag("include_unfinished"),
        conf=conf,
        max_active_runs=forms.optional_number("max_active_runs", 1),
    )
    return backfill.preview_backfill(principal(), request)
