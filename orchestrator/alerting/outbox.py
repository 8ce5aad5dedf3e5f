"""Sends the alerts that are pending. Each receiver of each rule has its own line, and a thread while it sends."""

import logging
import threading
import time
from collections.abc import Iterable
from datetime import timedelta

from orchestrator.alerting import receivers
from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.mail.smtp import MailRefused
from orchestrator.model import alert_text
from orchestrator.model.alerts import GIVE_UP_AFTER, STORM_WINDOW, Rule
from orchestrator.model.masking import describe_error, mask_urls
from orchestrator.model.records import TryKey
from orchestrator.store import alerts, logs
from orchestrator.store.alerts import Line
from orchestrator.store.database import Database, DatabaseUnavailable

log = logging.getLogger(__name__)

MOST_IN_A_MESSAGE = 20_000
LOG_BYTES = 16_000
FIRST_RETRY, LAST_RETRY = 2.0, 300.0


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._rules = db.settings.alerts
        self._receivers = {(name, each.key): each for name, rule in self._rules.items() for each in rule.receivers}
        self._senders: dict[Line, threading.Thread] = {}
        self._delivered: dict[Line, dict[str, set[int]]] = {}
        """A Connection may hold several URLs. While one of them fails, this says which alerts the others have."""
        self._retries: dict[Line, tuple[float, float]] = {}
        """A line that fails has its last pause, and the monotonic time at which that ends."""

    def send_due(self) -> None:
        for line in self._idle_lines():
            if self._is_due(line):
                self._start(line)

    def send_rest(self, patience: float) -> None:
        """Wait for no pause, since there may be no next alerter for a long while."""
        deadline = time.monotonic() + patience
        for _ in ("what is pending", "what has come for the lines that were busy"):
            for line in self._idle_lines():
                self._start(line)
            for sender in self._senders.values():
                sender.join(max(0, deadline - time.monotonic()))

    def _idle_lines(self) -> Iterable[Line]:
        self._senders = {line: sender for line, sender in self._senders.items() if sender.is_alive()}
        with self._db.read() as tx:
            lines = [line for line in alerts.waiting_lines(tx) if line not in self._senders]
        if not (orphans := [line for line in lines if line not in self._receivers]):
            return lines
        for line in orphans:
            self._dissolve(line)
        with self._db.read() as tx:
            return [line for line in alerts.waiting_lines(tx) if line in self._receivers and line not in self._senders]

    def _dissolve(self, line: Line) -> None:
        """A receiver that was edited, such as to mend its URL, still gets what it has missed."""
        if rule := self._rules.get(line[0]):
            with self._db.write() as tx:
                if alerts.hand_over(tx, line, rule):
                    return
        self._give_up(line, timedelta(), f"Its {'receiver' if rule else 'rule'} has been removed.")

    def _is_due(self, line: Line) -> bool:
        if line in self._retries:
            return time.monotonic() >= self._retries[line][1]
        rule, now = self._rules[line[0]], utcnow()
        window = min(timedelta(seconds=rule.interval * STORM_WINDOW), timedelta(days=3650))
        with self._db.read() as tx:
            due = rule.next_message(alerts.message_times(tx, line, now - window, now))
        return due is None or due <= now

    def _start(self, line: Line) -> None:
        self._senders[line] = threading.Thread(target=self._serve, args=[line], daemon=True)
        self._senders[line].start()

    def _serve(self, line: Line) -> None:
        try:
            if self._send(line):
                self._retries.pop(line, None)
                return
        except DatabaseUnavailable:
            pass  # The loop meets the same outage, and reports it.
        except Exception:
            log.exception("Sending the alerts of [alert.%s] has failed.", line[0])
        pause = min(self._retries[line][0] * 2, LAST_RETRY) if line in self._retries else FIRST_RETRY
        self._retries[line] = (pause, time.monotonic() + pause)

    def _send(self, line: Line) -> bool:
        with self._db.read() as tx:
            news = alerts.pending(tx, line, MOST_IN_A_MESSAGE)
        if not news:
            return True
        try:
            self._deliver(line, news)
        except MailRefused as error:
            with self._db.write() as tx:
                alerts.note_refused(tx, news, str(error))
            log.error("Alerts of [alert.%s] that are given up: %d. %s", line[0], len(news), error)
            return False  # The pause keeps each further alert of a storm from being a mail of its own.
        except UserError as error:
            service = self._receivers[line].service
            log.warning("[alert.%s] cannot send to %s, and tries again. %s", line[0], service, error)
            with self._db.write() as tx:
                alerts.note_error(tx, news, service, str(error))
            self._give_up(line, GIVE_UP_AFTER, f"It could not be sent in {GIVE_UP_AFTER.days} days. {error}")
            return False
        self._note_sent(list(news))
        del self._delivered[line]
        return True

    def _deliver(self, line: Line, news: dict[int, alert_text.Dated]) -> None:
        delivered = self._delivered.setdefault(line, {})

        def send(address: str, outlet: receivers.Outlet) -> None:
            if owed := [each for pk, each in news.items() if pk not in delivered.get(address, ())]:
                outlet(self._message(self._rules[line[0]], owed))
                delivered[address] = set(news)

        receivers.with_each_outlet(self._db, self._receivers[line], send)

    def _note_sent(self, ids: list[int]) -> None:
        """Outwait a database that cannot be written, or the message would be sent again and again."""
        now = utcnow()
        while True:
            try:
                with self._db.write() as tx:
                    return alerts.note_sent(tx, ids, now)
            except DatabaseUnavailable:
                time.sleep(FIRST_RETRY)

    def _message(self, rule: Rule, news: list[alert_text.Dated]) -> alert_text.Message:
        logged = next((each.alert for each in news if each.alert.log and rule.log_lines), None)
        tail = self._tail(logged.log, rule.log_lines) if logged and logged.log else ""
        return alert_text.compose(news, self._db.settings.webserver.base_url, logged, tail)

    def _tail(self, key: TryKey, most: int) -> str:
        """A try's secrets were masked as its log was written."""
        try:
            lines = logs.tail(self._db, key, LOG_BYTES).split("\n")
            is_cut = logs.size(self._db, key) > LOG_BYTES
        except (UserError, OSError) as error:  # The alert matters more than its log.
            return f"It cannot be read just now: {describe_error(error)}"
        return mask_urls("\n".join([line for line in lines[is_cut:] if line.strip()][-most:]))

    def _give_up(self, line: Line, age: timedelta, why: str) -> None:
        with self._db.write() as tx:
            count = alerts.give_up(tx, line, utcnow() - age, why)
        if count:
            log.error("Alerts of [alert.%s] that are given up: %d. %s", line[0], count, why)
