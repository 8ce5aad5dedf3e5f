"""Choosing which of the next tasks run."""

from collections.abc import Iterable
from typing import Any

from orchestrator.sdk.branching import SkipMixin
from orchestrator.sdk.context import Context
from orchestrator.sdk.operator import BaseOperator

Branches = str | Iterable[str] | None


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Branches) -> Branches:
        self.skip_all_except(context["ti"], branches_to_execute)
        return branches_to_execute


class BaseBranchOperator(BaseOperator, BranchMixIn):
    """Subclass it and write `choose_branch`."""

    def choose_branch(self, context: Context) -> Branches:
        """The ids of the tasks or groups to follow. The other tasks that come directly after this one are skipped."""
        raise NotImplementedError(f"{self.task_type} has no choose_branch() method.")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))
