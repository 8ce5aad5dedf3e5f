import random
import tracemalloc

from orchestrator.model.plan import Plan
from orchestrator.model.spec import DagSpec, TaskSpec
from orchestrator.model.timetables import Never


def plan_of(weights, below):
    tasks = (
        TaskSpec(task_id=str(number), operator="", priority_weight=weight, downstream=tuple(map(str, below(number))))
        for number, weight in enumerate(weights)
    )
    return Plan(DagSpec(dag_id="large", timetable=Never(), tasks=tuple(tasks)))


def test_a_priority_counts_each_descendant_once():
    chance = random.Random(0)
    weights = [chance.randint(-300, 300) for _ in range(60)]
    plan = plan_of(weights, lambda number: [other for other in range(number + 1, 60) if chance.random() < 0.1])
    expected = {name: sum(weights[int(each)] for each in {name, *plan.descendants([name])}) for name in plan.tasks}
    assert plan.priorities == expected


def test_the_priorities_of_a_long_chain_take_little_memory():
    size = 20_000
    plan = plan_of(range(size), lambda number: range(number + 1, min(number + 2, size)))
    tracemalloc.start()
    try:
        assert plan.priorities["0"] == sum(range(size))
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
