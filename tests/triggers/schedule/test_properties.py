"""The timetable against a reference that looks at the clock every minute."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.calendars.opening import Hours, OpeningHours
from triggers.calendars.workdays import WEEKDAYS, Workdays
from triggers.schedule import cron
from triggers.schedule.rules import Repeat
from triggers.schedule.timetable import Timetable

MINUTE = timedelta(minutes=1)
CHANGES = [
    ("Europe/Berlin", "2027-03-28"), ("Europe/Berlin", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-04"), ("Australia/Lord_Howe", "2027-10-03"),  # by half an hour
    ("America/Santiago", "2027-04-04"), ("America/Santiago", "2027-09-05"),  # at midnight
    ("America/Havana", "2027-03-14"), ("America/Havana", "2027-11-07"),
    ("America/Nuuk", "2027-03-28"), ("America/Nuuk", "2027-10-31"),  # into the next day
    ("Antarctica/Troll", "2027-03-28"), ("Antarctica/Troll", "2027-10-31"),  # by two hours
    ("Pacific/Apia", "2011-12-30"),  # by a whole day
    ("Asia/Kathmandu", "2027-06-01"),
]  # fmt: skip


def reference(zone, start, end, matches, is_open, *, real_clock):
    found, highest = [], (start - timedelta(days=2)).astimezone(zone).replace(tzinfo=None)
    instant = start - timedelta(days=2)
    while (instant := instant + MINUTE) <= end:
        wall = instant.astimezone(zone).replace(tzinfo=None)
        # A fixed time fires when the clock first reaches or passes it.
        passed = [highest + MINUTE * (n + 1) for n in range((wall - highest) // MINUTE)]
        fires = (
            matches(wall) if real_clock else any(matches(each) and is_open(each, hours_only=True) for each in passed)
        )
        highest = max(highest, wall)
        if fires and instant > start and is_open(wall):
            found.append(instant)
    return found


@st.composite
def scenes(draw):
    name, day = draw(st.sampled_from(CHANGES))
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - MINUTE * draw(st.integers(0, 2000))
    opens, length = draw(st.just((0, 48)) | st.tuples(st.integers(0, 47), st.integers(1, 47)))
    hours = Hours(opens * 1800, (opens + length) * 1800)
    weekend = draw(st.lists(st.sampled_from(WEEKDAYS), max_size=2))

    def day_and_second(wall):
        second = wall.hour * 3600 + wall.minute * 60
        return (wall.date(), second) if second >= hours.start else (wall.date() - timedelta(days=1), second + 86400)

    def is_open(wall, hours_only=False):
        day, second = day_and_second(wall)
        return second < hours.end and (hours_only or WEEKDAYS[day.weekday()] not in weekend)

    return OpeningHours(ZoneInfo(name), hours, Workdays("c", tuple(weekend))), start, is_open, day_and_second


def check(rule, opening, start, matches, is_open):
    end, timetable = start + timedelta(days=3), Timetable(rule, opening)
    expected = reference(opening.zone, start, end, matches, is_open, real_clock=rule.follows_real_clock)
    assert list(timetable.firings(start, end)) == expected
    # Asked afresh from each firing, as the scheduler does, it gives the next and no other.
    for earlier, later in list(zip([start, *expected], expected, strict=False))[:: len(expected) // 40 + 1]:
        assert next(timetable.firings(earlier)) == later > earlier


def field(size, favourites):
    lists = st.sets(st.sampled_from(favourites), min_size=1, max_size=3).map(lambda v: (",".join(map(str, v)), v))
    return lists | st.sampled_from([1, 2, 3, 20]).map(lambda step: (f"*/{step}", set(range(0, size, step))))


@settings(max_examples=150)
@given(
    scenes(), field(60, [0, 15, 30, 45, 59]), field(24, [0, 1, 2, 3, 12, 23]), st.sets(st.integers(0, 6), min_size=4)
)
def test_cron_misses_and_doubles_nothing(scene, minutes, hours, weekdays):
    opening, start, is_open, _ = scene
    rule = cron.parse(f"{minutes[0]} {hours[0]} * * {','.join(map(str, weekdays))}")
    assert rule.follows_real_clock == ("*" in minutes[0] + hours[0])

    def matches(wall):
        return wall.minute in minutes[1] and wall.hour in hours[1] and wall.isoweekday() % 7 in weekdays

    check(rule, opening, start, matches, is_open)


@settings(max_examples=100)
@given(scenes(), st.sampled_from([1, 7, 15, 45, 120]), st.integers(1, 3))
def test_an_interval_misses_and_doubles_nothing(scene, minutes, every):
    opening, start, is_open, day_and_second = scene
    anchor, hours = date(2011, 1, 1), opening.hours
    rule = Repeat("daily", anchor, range(hours.start, hours.end, minutes * 60), follows_real_clock=True, every=every)

    def matches(wall):
        day, second = day_and_second(wall)
        return (day - anchor).days % every == 0 and (second - hours.start) % (minutes * 60) == 0

    check(rule, opening, start, matches, is_open)
