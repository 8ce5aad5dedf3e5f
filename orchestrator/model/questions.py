"""What a task asks of a person, and the answer with which it resumes."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from orchestrator.errors import NotAllowed, UserError, did_you_mean
from orchestrator.model import values
from orchestrator.model.params import check_params
from orchestrator.model.spec import ParamSpec, Value


class Question(Value, frozen=True, kw_only=True):
    subject: str
    options: tuple[str, ...]
    body: str | None = None
    defaults: tuple[str, ...] = ()
    """This is taken when the time is up. Without any, the task fails then."""
    multiple: bool = False
    params: dict[str, ParamSpec] = {}
    assigned: tuple[str, ...] = ()
    """These are the names of those who may answer; anyone may if there are none."""

    def is_for(self, name: str) -> bool:
        return not self.assigned or name in self.assigned

    def check_person(self, name: str) -> None:
        if not self.is_for(name):
            raise NotAllowed(f"Only {' or '.join(self.assigned)} may answer this, not {name}.")

    def check_choice(self, chosen: Sequence[str]) -> None:
        listed = ", ".join(map(repr, self.options))
        for option in chosen:
            if option not in self.options:
                raise UserError(f"{option!r} is none of the options {listed}.{did_you_mean(option, self.options)}")
        if not chosen or (len(chosen) > 1 and not self.multiple):
            raise UserError(f"Choose {'one or more' if self.multiple else 'exactly one'} of the options {listed}.")

    def answer(self, chosen: Sequence[str], inputs: Mapping[str, Any], who: str | None, at: datetime) -> str:
        """Return the encoded event, with Airflow's keys. `who` is None when the time has run out."""
        self.check_choice(chosen)
        if who is not None:
            self.check_person(who)
        for name in inputs.keys() - self.params.keys():
            raise UserError(f"The task asks for no param {name!r}.{did_you_mean(name, self.params)}")
        if who is not None:
            check_params(self.params, inputs)
        given = {name: spec.default and values.loads(spec.default) for name, spec in self.params.items()}
        event = {
            "chosen_options": list(chosen),
            "params_input": given | dict(inputs),
            "responded_at": at,
            "responded_by_user": who and {"id": who, "name": who},
            "timedout": who is None,
        }
        return values.dumps(event)
