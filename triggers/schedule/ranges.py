"""Ranges of firings, which can be counted and cut without listing each firing."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True)
class FiringRange:
    """Firings of one day that share an offset from UTC. It acts as a sequence of instants in UTC.

    A rule that fires every second has 86,400 firings a day. Its `times` are a `range`, so they are never listed.
    """

    base: int  # The Unix time that `times` count from. It is usually the local midnight.
    times: Sequence[int]  # They are seconds, in ascending order.
    skip_reason: str = ""  # If it is set, these firings get no job. A day off is the usual reason.

    @classmethod
    def single(cls, timestamp: int, skip_reason: str = "") -> "FiringRange":
        return cls(timestamp, [0], skip_reason)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, position: int) -> datetime:
        return datetime.fromtimestamp(self.base + self.times[position], UTC)

    def __iter__(self) -> Iterator[datetime]:
        for seconds in self.times:
            yield datetime.fromtimestamp(self.base + seconds, UTC)

    def between(self, after: float, until: float) -> "FiringRange":
        """Returns the firings that are later than `after` and not later than `until`. Both are Unix times."""
        start = bisect_right(self.times, after - self.base)
        stop = bisect_right(self.times, until - self.base)
        return FiringRange(self.base, self.times[start:stop], self.skip_reason)

    def before(self, instant: datetime) -> "FiringRange":
        # Firings are at whole seconds, so the last one before the instant is at least a second earlier.
        return self.between(0, instant.timestamp() - 1)

    def at(self, instant: datetime) -> "FiringRange":
        timestamp = instant.timestamp()
        return self.between(timestamp - 1, timestamp)

    def after(self, instant: datetime) -> "FiringRange":
        return self.between(instant.timestamp(), math.inf)


def count_firings(ranges: Iterable[FiringRange]) -> int:
    return sum(len(firing_range) for firing_range in ranges)


def cut_ranges(ranges: Iterable[FiringRange], after: float, until: float) -> list[FiringRange]:
    """Applies `between` to each range, and drops the ranges that become empty."""
    parts = (firing_range.between(after, until) for firing_range in ranges)
    return [part for part in parts if part]


def without_firing(ranges: Iterable[FiringRange], firing: datetime) -> Iterator[FiringRange]:
    for firing_range in ranges:
        for part in (firing_range.before(firing), firing_range.after(firing)):
            if part:
                yield part
