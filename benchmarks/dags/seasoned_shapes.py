"""The workflows that have a history. Both their files and the rows of that history are made from this."""

from typing import NamedTuple

IN_A_FILE = 10
TREE, WIDEST, YEAR = "warehouse", "lakehouse", "ledger"
_TEAMS = ("billing", "growth", "logistics", "ml", "search", "security", "platform", "support")
_SUBJECTS = ("orders", "events", "invoices", "sessions", "inventory", "refunds", "features")
_VERBS = ("extract", "validate", "clean", "join", "score", "aggregate", "load", "publish", "audit", "notify")


class Shape(NamedTuple):
    """Layers of `width` tasks, each of which feeds two of the next layer."""

    dag_id: str
    team: str
    minute: int
    tasks: int = 10
    width: int = 2
    runs: int = 100

    def layers(self) -> list[list[str]]:
        names = [f"{_VERBS[at // self.width % len(_VERBS)]}_{at:03}" for at in range(self.tasks)]
        return [names[at : at + self.width] for at in range(0, self.tasks, self.width)]


def shape_of(number: int, dag_count: int) -> Shape:
    team = _TEAMS[number % len(_TEAMS)]
    usual = Shape(f"{team}_{_SUBJECTS[number % len(_SUBJECTS)]}_{number:04}", team, number * 7 % 60)
    unusual = {
        0: usual._replace(dag_id=TREE, tasks=500, width=20, runs=50),
        1: usual._replace(dag_id=WIDEST, tasks=dag_count, width=dag_count // 10, runs=3),
        2: usual._replace(dag_id=YEAR, runs=365),
    }
    return unusual.get(number, usual)
