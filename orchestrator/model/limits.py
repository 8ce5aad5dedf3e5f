"""Who may start next: parallelism, pools and the limits on active tasks."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Generic, Literal, NamedTuple, TypeVar

from orchestrator.model.graph import Instance
from orchestrator.model.plan import Plan
from orchestrator.model.spec import Value
from orchestrator.model.teams import NO_TEAM

HOLD = timedelta(minutes=1)
"""This is how long a pool keeps free slots for a larger, more urgent task while no more come free."""
UNLIMITED = -1

Item = TypeVar("Item")
Urgency = tuple[int, datetime, int]
"""The least goes first. The parts are the negated priority, the run's date and the map index."""


class Pool(Value, frozen=True):
    name: str
    slots: int
    include_deferred: bool = False
    description: str | None = None
    team: str = NO_TEAM

    @property
    def limit(self) -> "Limit":
        return Limit("pool", (self.name, self.team))


class Limit(NamedTuple):
    """Named for the setting that sets it. `scope` says what it is counted over."""

    kind: Literal["max_active_tasks", "max_active_tis_per_dag", "max_active_tis_per_dagrun", "pool"]
    scope: tuple[str | int, ...]


class Claim(NamedTuple):
    limit: Limit
    amount: int
    size: int | None
    """It is None for a pool, whose size is not the DAG's to say."""


Pools = Mapping[Limit, Pool]


def by_limit(pools: Iterable[Pool]) -> Pools:
    return {pool.limit: pool for pool in pools}


def pool_limit(pools: Pools, name: str, team: str) -> Limit:
    """A team's own pool comes before a shared one of that name. Another team's is out of reach."""
    own = Limit("pool", (name, team))
    return own if not team or own in pools else Limit("pool", (name, NO_TEAM))


def claims_of(plan: Plan, task_id: str, run_pk: int, team: str, pools: Pools) -> tuple[Claim, ...]:
    """The pool comes last, so that it holds slots only for a task that nothing else keeps waiting."""
    spec, task = plan.spec, plan.task_or_blank(task_id)
    dag_scope = (spec.dag_id,) if spec.dialect == 2 else (spec.dag_id, run_pk)
    sizes = {
        Limit("max_active_tasks", dag_scope): spec.max_active_tasks,
        Limit("max_active_tis_per_dag", (spec.dag_id, task.task_id)): task.max_active_tis_per_dag,
        Limit("max_active_tis_per_dagrun", (run_pk, task.task_id)): task.max_active_tis_per_dagrun,
    }
    own = (Claim(limit, 1, size) for limit, size in sizes.items() if size is not None)
    return (*own, Claim(pool_limit(pools, task.pool, team), task.pool_slots, None))


def urgency_of(plan: Plan, instance: Instance, run_date: datetime) -> Urgency:
    return -plan.priorities[instance.task_id], run_date, instance.map_index


class SlotUsage:
    """What the task instances that hold slots have claimed."""

    def __init__(self, parallelism: int, pools: Pools) -> None:
        self.parallelism = parallelism
        self.pools = pools
        self.used: Counter[Limit] = Counter()
        self._claims: dict[int, tuple[Claim, ...]] = {}
        self._active: set[int] = set()

    @property
    def is_full(self) -> bool:
        return 0 < self.parallelism <= len(self._active)

    @property
    def holders(self) -> set[int]:
        return set(self._claims)

    def size(self, claim: Claim) -> int | None:
        """Return None for a pool that does not exist."""
        pool = self.pools.get(claim.limit) if claim.size is None else None
        return pool.slots if pool else claim.size

    def could_ever_fit(self, claim: Claim) -> bool:
        size = self.size(claim)
        return size is not None and (size == UNLIMITED or claim.amount <= size)

    def fits(self, claim: Claim) -> bool:
        size = self.size(claim)
        return size is not None and (size == UNLIMITED or self.used[claim.limit] + claim.amount <= size)

    def take(self, pk: int, claims: tuple[Claim, ...], *, is_deferred: bool = False) -> None:
        """A deferred instance holds only its pool's slots, and only if the pool counts deferred tasks."""
        if pk in self._claims:
            return
        if is_deferred:
            pool = self.pools.get(claims[-1].limit) if claims else None
            if pool is None or not pool.include_deferred:
                return
            claims = claims[-1:]
        else:
            self._active.add(pk)
        self._claims[pk] = claims
        for claim in claims:
            self.used[claim.limit] += claim.amount

    def release(self, pk: int) -> tuple[Claim, ...]:
        self._active.discard(pk)
        claims = self._claims.pop(pk, ())
        for claim in claims:
            self.used[claim.limit] -= claim.amount
            if not self.used[claim.limit]:
                del self.used[claim.limit]
        return claims


class _Waiter(NamedTuple, Generic[Item]):
    urgency: Urgency
    arrival: int
    pk: int
    claims: tuple[Claim, ...]
    item: Item


class Admission(Generic[Item]):
    """Gives out slots, most urgent first.

    A task that a limit refuses waits in that limit's own line, which is looked at again only when the limit
    frees something. So a thousand tasks behind a full pool cost nothing, and hide nobody.
    """

    def __init__(self, usage: SlotUsage, still_waits: Callable[[Item], bool]) -> None:
        self.usage = usage
        self._still_waits = still_waits
        self._arrivals = itertools.count()
        self._lines: dict[Limit | None, dict[int, list[_Waiter[Item]]]] = {}
        """They stand by limit and by the amount claimed of it. Those that nothing has refused yet are under None."""
        self._open: set[tuple[Limit | None, int]] = set()
        self._holding_since: dict[Limit, datetime] = {}
        self._lapsed: set[Limit] = set()

    def offer(self, pk: int, urgency: Urgency, claims: tuple[Claim, ...], item: Item) -> None:
        self._join(None, 0, _Waiter(urgency, next(self._arrivals), pk, claims, item))
        self._open.add((None, 0))

    def release(self, pk: int) -> tuple[Claim, ...]:
        claims = self.usage.release(pk)
        for claim in claims:
            self._holding_since.pop(claim.limit, None)
            self._lapsed.discard(claim.limit)
            self._reopen(claim.limit)
        return claims

    def reconsider(self) -> None:
        """Call this when a size has changed, or a waiting task has gone."""
        for limit in self._lines:
            self._reopen(limit)

    def withdraw_all(self) -> list[Item]:
        """Empty every line. Returns those that still wait, in the order of their arrival."""
        waiters = [waiter for lines in self._lines.values() for line in lines.values() for waiter in line]
        for each in (self._lines, self._open, self._holding_since, self._lapsed):
            each.clear()
        return [each.item for each in sorted(waiters, key=lambda each: each.arrival) if self._still_waits(each.item)]

    @property
    def next_lapse(self) -> datetime | None:
        return min((since + HOLD for since in self._holding_since.values()), default=None)

    def admit(self, now: datetime) -> Iterator[Item]:
        self._lapse_holds(now)
        while self._open and not self.usage.is_full:
            limit, amount = min(self._open, key=lambda line: self._lines[line[0]][line[1]][0][:2])
            waiter = self._lines[limit][amount][0]
            is_wanted = self._still_waits(waiter.item)
            refusal = next((c for c in waiter.claims if self._refuses(c, waiter, now)), None) if is_wanted else None
            if refusal and refusal.limit == limit:
                self._open.remove((limit, amount))
                continue
            self._leave(limit, amount)
            if refusal:
                self._join(refusal.limit, refusal.amount, waiter)
            elif is_wanted:
                self.usage.take(waiter.pk, waiter.claims)
                yield waiter.item

    def _refuses(self, claim: Claim, waiter: _Waiter[Item], now: datetime) -> bool:
        if not self.usage.fits(claim):
            return True
        is_held = claim.limit not in self._lapsed and any(
            amount > claim.amount and line[0][:2] < waiter[:2] and self.usage.could_ever_fit(line[0].claims[-1])
            for amount, line in self._lines.get(claim.limit, {}).items()
        )
        if is_held:
            self._holding_since.setdefault(claim.limit, now)
        return is_held

    def _lapse_holds(self, now: datetime) -> None:
        # What holds the other slots may itself wait for one of the small tasks, as a sensor does.
        for limit in [limit for limit, since in self._holding_since.items() if since + HOLD <= now]:
            del self._holding_since[limit]
            self._lapsed.add(limit)
            self._reopen(limit)

    def _reopen(self, limit: Limit | None) -> None:
        self._open.update((limit, amount) for amount in self._lines.get(limit, ()))

    def _join(self, limit: Limit | None, amount: int, waiter: _Waiter[Item]) -> None:
        heapq.heappush(self._lines.setdefault(limit, {}).setdefault(amount, []), waiter)

    def _leave(self, limit: Limit | None, amount: int) -> None:
        lines = self._lines[limit]
        heapq.heappop(lines[amount])
        if not lines[amount]:
            del lines[amount]
            self._open.discard((limit, amount))
        if not lines:
            del self._lines[limit]
        elif amount > 1:
            self._reopen(limit)
