"""The sums of all measurements so far, and the spans that wait for their collector. `db clean` touches neither."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.telemetry import Measurement, Span, Total
from orchestrator.store import prepared
from orchestrator.store.batches import chunks
from orchestrator.store.database import Database
from orchestrator.store.schema import metric_total, span_batch
from orchestrator.store.upkeep import bulk

log = logging.getLogger(__name__)

Sink = Literal["prometheus", "otel"]
MOST_IN_A_ROW = 1000
ROWS_IN_A_PAGE, SPANS_IN_A_BATCH = 200, 500
IDLE_TOTALS_KEPT, SPANS_KEPT = timedelta(days=35), timedelta(days=1)
DECODER = msgspec.json.Decoder(list[Total])

row = metric_total.c
_IS_MEANT = (row.sink == sa.bindparam("of"), row.dag_id == sa.bindparam("dag"), row.subject == sa.bindparam("about"))
_UPDATE = sa.update(metric_total).where(*_IS_MEANT)
_INSERT = sa.insert(metric_total).inline()


class Changes:
    """The new totals are worked out before the transaction that writes them, to keep that one short."""

    def __init__(self, tx: Connection, sink: Sink, measurements: Iterable[Measurement], now: datetime) -> None:
        by_row: dict[tuple[str, str], list[Measurement]] = {}
        for each in measurements:
            tags = dict(each.tags)
            place = (tags["dag_id"], tags.get("task_id", "")) if "dag_id" in tags else ("", each.name)
            by_row.setdefault(place, []).append(each)
        self._updates: list[dict[str, Any]] = []
        self._inserts: list[dict[str, Any]] = []
        stored = _stored(tx, sink, by_row)
        for (dag_id, subject), added in by_row.items():
            before = stored.get((dag_id, subject))
            values = {"totals": _sum(before or "[]", added, now), "updated_at": now}
            if before:
                self._updates.append(values | {"of": sink, "dag": dag_id, "about": subject})
            else:
                self._inserts.append(values | {"sink": sink, "dag_id": dag_id, "subject": subject})

    def write(self, tx: Connection) -> None:
        prepared.write(tx, _UPDATE, self._updates)
        prepared.write(tx, _INSERT, self._inserts)


def _stored(tx: Connection, sink: Sink, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    subjects: dict[str, list[str]] = {}
    for dag_id, subject in places:
        subjects.setdefault(dag_id, []).append(subject)
    return {
        (dag_id, subject): totals
        for dag_id, wanted in subjects.items()
        for chunk in chunks(wanted)
        for subject, totals in prepared.read(tx, _OF_DAG, {"of": sink, "dag": dag_id, "some": chunk})
    }


_OF_DAG = sa.select(row.subject, row.totals).where(
    *_IS_MEANT[:2], row.subject.in_(sa.bindparam("some", expanding=True))
)


def _sum(stored: str, added: list[Measurement], now: datetime) -> str:
    totals = {(each.kind, each.name, each.tags): each for each in DECODER.decode(stored)}
    since, refused = now.timestamp(), None
    for each in added:
        key = ("gauge" if each.kind == "gauge_change" else each.kind, each.name, each.tags)
        if key not in totals:
            # A task's own metrics must not crowd out orch's, which have a few dozen totals in a row at most.
            if len(totals) >= MOST_IN_A_ROW and sum(other[1] == each.name for other in totals) >= 20:
                refused = each.name
                continue
            totals[key] = Total(*key, since)
        totals[key].add(each)
    if refused:
        log.warning("The metric %s has too many sets of tags, so OpenTelemetry gets no new ones.", refused)
    return msgspec.json.encode(list(totals.values())).decode()


def pages(db: Database, sink: Sink) -> Iterator[list[Total]]:
    select = sa.select(row.dag_id, row.subject, row.totals).where(row.sink == sink)
    for rows in bulk.pages(db, select, key_length=2, size=ROWS_IN_A_PAGE):
        yield [total for each in rows for total in DECODER.decode(each.totals)]


def encode_spans(spans: Sequence[Span], now: datetime) -> list[dict[str, Any]]:
    parts = (spans[start : start + SPANS_IN_A_BATCH] for start in range(0, len(spans), SPANS_IN_A_BATCH))
    return [{"spans": msgspec.json.encode(part).decode(), "size": len(part), "created_at": now} for part in parts]


def add_spans(tx: Connection, encoded: list[dict[str, Any]]) -> None:
    if encoded:
        tx.execute(sa.insert(span_batch), encoded)


def oldest_spans(tx: Connection) -> tuple[list[int], list[Span]]:
    """Return the first batches that fit one request together, by their keys and their spans."""
    batch, pks, count = span_batch.c, [], 0
    for pk, size in tx.execute(sa.select(batch.id, batch.size).order_by(batch.id).limit(SPANS_IN_A_BATCH)).all():
        if (count := count + size) > SPANS_IN_A_BATCH:
            break
        pks.append(pk)
    texts = tx.scalars(sa.select(batch.spans).where(batch.id.in_(pks))).all() if pks else []
    return pks, [span for text in texts for span in msgspec.json.decode(text, type=list[Span])]


def delete_spans(tx: Connection, pks: list[int]) -> None:
    tx.execute(sa.delete(span_batch).where(span_batch.c.id.in_(pks)))


def expire(tx: Connection, now: datetime) -> int:
    """Delete the totals that nothing adds to any more, and spans that have waited too long. Returns how many spans."""
    tx.execute(sa.delete(metric_total).where(row.sink == "otel", row.updated_at < now - IDLE_TOTALS_KEPT))
    is_old = span_batch.c.created_at < now - SPANS_KEPT
    count = int(tx.scalar(sa.select(sa.func.sum(span_batch.c.size)).where(is_old)) or 0)
    tx.execute(sa.delete(span_batch).where(is_old))
    return count
