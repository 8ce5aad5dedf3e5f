"""One file that makes many DAGs, from one document or from one for each DAG."""

import json
from collections.abc import Callable

import yaml

from benchmarks.engines import Server
from benchmarks.scenario import Figures, Grows, Row, Scenario, spacing

RUNNING = 200
"""At most so many of the DAGs are due, so that both sizes do the same work."""


def _cost(write: Callable[[list[dict[str, object]]], dict[str, str]]) -> Callable[[Server], Figures]:
    def measure(orch: Server) -> Figures:
        due = min(orch.size, RUNNING)
        configs: list[dict[str, object]] = [
            {"name": f"made_{n}", "schedule": "@once" if n < due else None, "tags": ["made"]} for n in range(orch.size)
        ]
        (orch.home.path / "configs").mkdir()
        for name, text in write(configs).items():
            (orch.home.path / "configs" / name).write_text(text)
        orch.home.add("factory")
        orch.prepare()
        orch.start()
        return (1000 * spacing(orch.finish(2 * due)),)

    return measure


def _scenario(name: str, source: str, write: Callable[[list[dict[str, object]]], dict[str, str]]) -> Scenario:
    row = Row(f"DAGs that one file makes from {source}", "ms a task", (Grows(1.5),))
    return Scenario(name, _cost(write), (row,), ("orch",), (200, 2000), (5, 60))


FACTORIES = (
    _scenario("factory", "one YAML file", lambda configs: {"all.yaml": yaml.safe_dump(configs)}),
    _scenario(
        "factory-files",
        "a JSON file each",
        lambda configs: {f"{each['name']}.json": json.dumps([each]) for each in configs},
    ),
)
