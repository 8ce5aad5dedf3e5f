"""Makes a try's span the parent of the spans that its task starts.

OpenTelemetry takes longer to import than most tries take to run, so nothing is done until the task imports it.
"""

from orchestrator.runtime.on_import import on_import


def join(traceparent: str) -> None:
    on_import("opentelemetry.trace", lambda _: _activate(traceparent))


def _activate(traceparent: str) -> None:
    from orchestrator.runtime.task_spans import activate

    activate(traceparent)
