"""Which firings have had their turn, so that one that a calendar or a person moves still runs once. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice, takewhile

from triggers.schedule.timetable import Timetable

REACH = timedelta(days=45)  # that a firing is followed, either way
MAX_REMEMBERED = 200
ALREADY_RUN = "A change to the calendar has moved this firing here, but it has already had its turn."
BROUGHT_FORWARD = "It was brought forward with Set next run."


@dataclass
class FiredOccurrences:
    """Stored as JSON in the trigger's state. Instants are ISO 8601 in UTC."""

    rule: str  # a digest. Under another rule, none of this holds.
    had_turn: dict[str, str] = field(default_factory=dict)  # each occasion, with its firing's instant
    owed: dict[str, str] = field(default_factory=dict)  # the same, for the next firing
    ruled_out: dict[str, str] = field(default_factory=dict)  # each instant, with the reason

    def note(self, timetable: Timetable, firings: Iterable[datetime]) -> None:
        if timetable.is_movable:
            self.had_turn = _latest(self.had_turn | _by_occasion(timetable, firings))

    def expect(self, timetable: Timetable, after: datetime) -> None:
        self.owed = _by_occasion(timetable, islice(timetable.firings(after), 1)) if timetable.is_movable else {}

    def rule_out(self, at: datetime, reason: str) -> None:
        self.ruled_out = _latest(self.ruled_out | {at.isoformat(): reason})

    def reconcile(self, timetable: Timetable, now: datetime) -> dict[datetime, datetime]:
        """Rules out what would run twice. Returns the firings that are now in the past, each with its old time."""
        earliest = now - REACH
        self.ruled_out = {
            at: reason
            for at, reason in self.ruled_out.items()
            if reason != ALREADY_RUN or datetime.fromisoformat(at) <= earliest
        }
        if not timetable.is_movable:
            return {}
        firings = list(replace(timetable, starts_at=None, ruled_out={}).firings(earliest, now + REACH))
        turns = {at: [self.had_turn.get(each) for each in timetable.occasions(at)] for at in firings}
        for at, turn in turns.items():
            if turn and all(turn) and at.isoformat() not in turn:
                self.rule_out(at, ALREADY_RUN)
        # The next firing, and any later ones that have gone with it.
        unrun = takewhile(lambda at: not any(turns[at]), (at for at in reversed(firings) if at <= now))
        late: dict[datetime, datetime] = {}
        for at in reversed(list(unrun)):
            owed = [datetime.fromisoformat(self.owed[each]) for each in timetable.occasions(at) if each in self.owed]
            if was := next((each for each in [*owed, *late.values()] if each > now), None):
                late[at] = was
        return late


def _by_occasion(timetable: Timetable, firings: Iterable[datetime]) -> dict[str, str]:
    return {occasion: at.isoformat() for at in firings for occasion in timetable.occasions(at)}


def _latest(entries: dict[str, str]) -> dict[str, str]:
    """By key, which begins with a date. PostgreSQL does not keep the order of a JSON object."""
    return dict(sorted(entries.items())[-MAX_REMEMBERED:])
