"""From a rule, a calendar and a zone to instants. The scheduler, the preview and the forecast all ask here.

It steps through days on the wall clock and resolves gaps and repeats itself, comparing in Unix time.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import takewhile

from orchestrator.times.notation import YEARS
from orchestrator.times.wallclock import DAY, clock_change, first_instant
from triggers.calendars.opening import LONGEST_CLOSURE, ONE_DAY, OpeningHours
from triggers.schedule.rules import Repeat, Rule

EPOCH = date(1970, 1, 1)
LAST_DAY = date(YEARS[-1], 12, 31)
# A firing that is later than this was missed.
TOLERANCE = timedelta(minutes=1)
MAX_MOVABLE_A_DAY = 24


@dataclass(frozen=True)
class FiringRange:
    """Firings of one day that share an offset from UTC. They can be counted without listing them."""

    midnight: int  # the Unix time that `times` count from
    times: Sequence[int]
    day_off: str = ""  # why they are skipped

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, position: int) -> datetime:
        return datetime.fromtimestamp(self.midnight + self.times[position], UTC)

    def __iter__(self) -> Iterator[datetime]:
        return (self[position] for position in range(len(self)))

    def between(self, after: float, until: float) -> "FiringRange":
        first, end = (bisect_right(self.times, bound - self.midnight) for bound in (after, until))
        return FiringRange(self.midnight, self.times[first:end], self.day_off)


@dataclass(frozen=True)
class Timetable:
    rule: Rule | datetime  # an instant fires once
    opening: OpeningHours
    on_day_off: str = "skip"
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    ruled_out: Mapping[datetime, str] = field(default_factory=dict)  # single firings, each with the reason

    def firings(self, after: datetime, until: datetime | None = None) -> Iterator[datetime]:
        """When it is due, strictly after `after` and up to `until`."""
        return (at for firing_range in self.ranges(after, until) if not firing_range.day_off for at in firing_range)

    def job_times(self, after: datetime, until: datetime | None = None) -> Iterator[datetime]:
        """The same, except that a one-time firing waits for its hours and calendar to open."""
        if not isinstance(self.rule, datetime):
            return self.firings(after, until)
        opens = (self.opening.next_open(due) for due in self.firings(self.rule - LONGEST_CLOSURE * ONE_DAY))
        return (at for at in opens if at and at > after and all(at <= end for end in (until, self.ends_at) if end))

    def ranges(self, after: datetime, until: datetime | None = None) -> Iterator[FiringRange]:
        """Also those of days off, so that the history can say why nothing ran."""
        last = min((end.timestamp() for end in (until, self.ends_at) if end), default=math.inf)
        cursor = after.timestamp()
        if isinstance(self.rule, datetime):
            found = self._once(self.rule)
        else:
            cursor = max(cursor, math.ceil(self.starts_at.timestamp()) - 1) if self.starts_at else cursor
            found = self._repeating(self.rule, cursor, last)
        for firing_range in found:
            if part := firing_range.between(cursor, last):
                cursor = part.midnight + part.times[-1]  # So two firings moved onto one instant are one.
                yield from self._around_ruled_out(part)

    def _around_ruled_out(self, rest: FiringRange) -> Iterator[FiringRange]:
        for instant, reason in sorted(self.ruled_out.items()):
            at = instant.timestamp()
            if found := rest.between(at - 1, at):
                yield from filter(None, [rest.between(0, at - 1), replace(found, day_off=rest.day_off or reason)])
                rest = rest.between(at, math.inf)
        if rest:
            yield rest

    def _once(self, instant: datetime) -> Iterator[FiringRange]:
        wall = instant.astimezone(self.opening.zone).replace(tzinfo=None)
        day = self.opening.day_of(instant) or wall.date()
        if self.on_day_off != "skip" and self.opening.why_off(day):
            step = ONE_DAY if self.on_day_off == "next" else -ONE_DAY
            instant = first_instant(wall + step * (1 + len(self._days_off_beside(day, step))), self.opening.zone)
        if self.starts_at is None or instant >= self.starts_at - TOLERANCE:
            yield FiringRange(math.ceil(instant.timestamp()), [0])

    def _repeating(self, rule: Rule, after: float, until: float) -> Iterator[FiringRange]:
        zone = self.opening.zone
        day = datetime.fromtimestamp(after, zone).date() - 2 * ONE_DAY
        last_day = LAST_DAY if until == math.inf else min(LAST_DAY, datetime.fromtimestamp(until, zone).date())
        while self.has_times_within_hours and (day := day + ONE_DAY) <= last_day:
            if times := self._times_on(rule, day):
                yield from self._on_the_real_clock(day, times, rule)

    @cached_property
    def _within_hours(self) -> tuple[Sequence[int], Sequence[int]]:
        """The rule's times in its own day's hours, and those in hours that opened the day before."""
        assert not isinstance(self.rule, datetime)
        times, hours = self.rule.times, self.opening.hours
        own = times[bisect_left(times, hours.start) : bisect_left(times, hours.end)]
        return own, [seconds + DAY for seconds in times[: bisect_left(times, hours.end - DAY)]]

    @property
    def has_times_within_hours(self) -> bool:
        return any(self._within_hours)

    def _times_on(self, rule: Rule, day: date) -> Sequence[int]:
        """For the hours that open on `day`, with what is moved onto it."""
        sources = self._sources(day)
        own, after_midnight = self._within_hours
        times = own if own and any(map(rule.fires_on, sources)) else []
        if after_midnight and any(rule.fires_on(source + ONE_DAY) for source in sources):
            return [*times, *after_midnight]
        return times

    def _sources(self, day: date) -> list[date]:
        """The days whose firings fall on this one."""
        if self.on_day_off == "skip":
            return [day]
        step = -ONE_DAY if self.on_day_off == "next" else ONE_DAY
        return [] if self.opening.why_off(day) else [day, *self._days_off_beside(day, step)]

    @property
    def is_movable(self) -> bool:
        """Whether a calendar can move its firings, and they are few enough to follow one by one."""
        moves = self.on_day_off != "skip" or (isinstance(self.rule, Repeat) and bool(self.rule.working_day))
        return moves and (isinstance(self.rule, datetime) or len(self.rule.times) <= MAX_MOVABLE_A_DAY)

    def occurrences(self, firing: datetime) -> list[str]:
        """What a firing is for. That stays the same, wherever a calendar puts it."""
        if isinstance(self.rule, datetime):
            return ["once"]
        wall = firing.astimezone(self.opening.zone)
        if isinstance(self.rule, Repeat) and self.rule.working_day:
            return [f"{wall:%Y-%m %H:%M:%S}"]
        day = self.opening.day_of(firing) or wall.date()
        days = [each for source in self._sources(day) if self.rule.fires_on(each := source + (wall.date() - day))]
        # What is moved onto a day that has a firing of its own is absorbed by it.
        return [f"{each} {wall:%H:%M:%S}" for each in ([wall.date()] if wall.date() in days else days)]

    def _days_off_beside(self, day: date, step: timedelta) -> list[date]:
        return list(takewhile(self.opening.why_off, (day + step * n for n in range(1, LONGEST_CLOSURE))))

    def _on_the_real_clock(self, day: date, times: Sequence[int], rule: Rule) -> Iterator[FiringRange]:
        midnight, day_off = (day - EPOCH).days * DAY, self.opening.why_off(day)
        at, before, after = clock_change(self.opening.zone, midnight - DAY, midnight + 3 * DAY)
        # Where the clock stands when it changes, and where it goes on from.
        jump, landing = (bisect_left(times, at + offset - midnight) for offset in (before, after))
        yield FiringRange(midnight - before, times[:jump], day_off)
        if not rule.follows_real_clock and landing > jump:
            gap_end = datetime.fromtimestamp(at, UTC)
            if self.opening.day_of(gap_end):
                yield FiringRange(at, [0], self.opening.why_closed(gap_end))
        yield FiringRange(
            midnight - after, times[landing if rule.follows_real_clock else max(jump, landing) :], day_off
        )
