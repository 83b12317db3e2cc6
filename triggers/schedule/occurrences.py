"""Remembers which occurrences have fired, so that a firing that a calendar or a person moves still runs once.

An occurrence is what the rule names, such as "the 25th of March". Its firing is the instant at which it runs,
and a change of the calendar can move that. This module uses neither the database nor the clock.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice, takewhile

from triggers.schedule.timetable import Timetable

MAX_MOVE = timedelta(days=45)  # A firing that moves further than this, in either direction, is not followed.
MAX_REMEMBERED = 200
# This text is stored, and `reconcile` compares it. Changing it needs a migration.
ALREADY_RUN = "A change to the calendar has moved this firing here, but it has already had its turn."
BROUGHT_FORWARD = "It was brought forward with Set next run."


@dataclass
class FiredOccurrences:
    """It is stored as JSON, so instants are ISO 8601 texts in UTC."""

    rule: str  # A digest of the rule. When the rule changes, everything here is forgotten.
    fired: dict[str, str] = field(default_factory=dict)  # Each occurrence that has fired, with the instant.
    upcoming: dict[str, str] = field(default_factory=dict)  # The same for the next firing.
    ruled_out: dict[str, str] = field(default_factory=dict)  # Each instant that must not fire, with the reason.

    @property
    def is_empty(self) -> bool:
        return not (self.fired or self.upcoming or self.ruled_out)

    def record_fired(self, timetable: Timetable, firings: Iterable[datetime]) -> None:
        if timetable.is_movable:
            self.fired = _latest(self.fired | _by_occurrence(timetable, firings))

    def record_upcoming(self, timetable: Timetable, after: datetime) -> None:
        self.upcoming = _by_occurrence(timetable, islice(timetable.firings(after), 1)) if timetable.is_movable else {}

    def rule_out(self, at: datetime, reason: str) -> None:
        self.ruled_out = _latest(self.ruled_out | {at.isoformat(): reason})

    def reconcile(self, timetable: Timetable, now: datetime) -> dict[datetime, datetime]:
        """Call it when the calendar has changed. It rules out the firings whose occurrence has already fired.

        Returns the firings that have moved from the future into the past, each with the time that it had before.
        """
        earliest = now - MAX_MOVE
        self.ruled_out = {
            at: reason
            for at, reason in self.ruled_out.items()
            if reason != ALREADY_RUN or datetime.fromisoformat(at) <= earliest
        }
        if not timetable.is_movable:
            return {}
        firings = list(replace(timetable, starts_at=None, ruled_out={}).firings(earliest, now + MAX_MOVE))
        fired_at = {at: [self.fired.get(name) for name in timetable.occurrences(at)] for at in firings}
        for at, instants in fired_at.items():
            if instants and all(instants) and at.isoformat() not in instants:
                self.rule_out(at, ALREADY_RUN)
        newest_first = [at for at in reversed(firings) if at <= now]
        unfired = list(takewhile(lambda at: not any(fired_at[at]), newest_first))
        return self._moved_into_the_past(timetable, reversed(unfired), now)

    def _moved_into_the_past(
        self, timetable: Timetable, unfired: Iterable[datetime], now: datetime
    ) -> dict[datetime, datetime]:
        """Finds the upcoming firing among the unfired ones. Any that follow it have moved with it."""
        moved: dict[datetime, datetime] = {}
        for at in unfired:
            names = [name for name in timetable.occurrences(at) if name in self.upcoming]
            old_times = [*(datetime.fromisoformat(self.upcoming[name]) for name in names), *moved.values()]
            old_time = next((time for time in old_times if time > now), None)
            if old_time:
                moved[at] = old_time
        return moved


def _by_occurrence(timetable: Timetable, firings: Iterable[datetime]) -> dict[str, str]:
    return {name: at.isoformat() for at in firings for name in timetable.occurrences(at)}


def _latest(entries: dict[str, str]) -> dict[str, str]:
    """Each key begins with a date. They are sorted here, since PostgreSQL does not keep the order of a JSON object."""
    return dict(sorted(entries.items())[-MAX_REMEMBERED:])
