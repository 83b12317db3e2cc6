"""When each type of rule fires, how it is described, and which rules are refused."""

from datetime import datetime

import pytest
from django.core.management import call_command

from orchestrator.config import documents
from triggers.schedule.preview import preview_file

CALENDARS = """
calendars:
  - {name: dk, country: DK, days_off: [24.12.2027], working_days: [2027-01-09]}
  - {name: cn, country: CN}
  - {name: gulf, weekend: [fri, sat]}
"""


def preview(fields, after="2027-01-01 00:00", count=3):
    document = documents.parse(f"{CALENDARS}triggers: [{{name: t, timezone: Europe/Copenhagen, {fields}}}]")
    return preview_file(document, datetime.fromisoformat(after), count)["t"]


def firings(fields, **options):
    result = preview(fields, **options)
    assert not result.error
    return ", ".join(f"{at:%m-%d %H:%M}" for at in result.firings)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("schedule: {repeat: daily, every: 3, at: [15:30, 9:00]}", "01-01 09:00, 01-01 15:30, 01-04 09:00"),
        (
            "starts_at: 2026-12-30, schedule: {repeat: daily, every: 3, at: [09:00]}",
            "01-02 09:00, 01-05 09:00, 01-08 09:00",
        ),
        (
            "schedule: {repeat: weekly, every: 2, weekdays: [mon, thu], at: [09:00]}",
            "01-11 09:00, 01-14 09:00, 01-25 09:00",
        ),
        ("schedule: {repeat: monthly, every: 3, day: 31, at: [09:00]}", "01-31 09:00, 04-30 09:00, 07-31 09:00"),
        ("schedule: {repeat: monthly, day: last, at: [09:00]}", "01-31 09:00, 02-28 09:00, 03-31 09:00"),
        ("schedule: {repeat: monthly, week: 2, weekdays: [tue], at: [09:00]}", "01-12 09:00, 02-09 09:00, 03-09 09:00"),
        ("schedule: {repeat: monthly, week: last, weekdays: sun, at: 09:00}", "01-31 09:00, 02-28 09:00, 03-28 09:00"),
        (
            "calendar: dk, schedule: {repeat: monthly, working_day: 6, at: [09:00]}",
            "01-09 09:00, 02-08 09:00, 03-08 09:00",
        ),
        (
            "calendar: dk, schedule: {repeat: monthly, working_day: 30, at: [09:00]}",
            "01-29 09:00, 02-26 09:00, 03-31 09:00",
        ),
        (
            "calendar: dk, schedule: {repeat: monthly, day: 1, at: [09:00], on_day_off: next}",
            "01-04 09:00, 02-01 09:00, 03-01 09:00",
        ),
        ("calendar: dk, schedule: {cron: 0 9 28 * *, on_day_off: previous}", "01-28 09:00, 02-26 09:00, 03-24 09:00"),
        ("calendar: dk, schedule: {cron: 0 9 * * *, on_day_off: next}", "01-04 09:00, 01-05 09:00, 01-06 09:00"),
        ("calendar: gulf, schedule: {cron: 0 9 * * *}", "01-03 09:00, 01-04 09:00, 01-05 09:00"),
        ("schedule: {interval: 7h}", "01-01 07:00, 01-01 14:00, 01-01 21:00"),
        ("only_between: 08:10-09:00, schedule: {interval: 25m}", "01-01 08:10, 01-01 08:35, 01-02 08:10"),
        ("only_between: 22:00-06:00, calendar: dk, schedule: {interval: 5h}", "01-01 03:00, 01-04 22:00, 01-05 03:00"),
        (
            "only_between: 22:00-06:00, schedule: {repeat: weekly, weekdays: [fri], interval: 5h}",
            "01-01 22:00, 01-02 03:00, 01-08 22:00",
        ),
        ("only_between: 08:00-17:00, schedule: {cron: '0 8,17 * * *'}", "01-01 08:00, 01-02 08:00, 01-03 08:00"),
        ("starts_at: 2027-01-03 09:00, ends_at: 2027-01-04, schedule: {cron: 0 9 * * *}", "01-03 09:00, 01-04 09:00"),
        ("schedule: {once: 05.01.2027 09:00}", "01-05 09:00"),
        ("schedule: {once: 2027-03-28 02:30}", "03-28 03:00"),
        ("schedule: {once: 2026-01-05 09:00}", ""),
        ("calendar: dk, only_between: 08:00-17:00, schedule: {once: 2027-01-02 10:00}", "01-04 08:00"),
        ("calendar: dk, schedule: {once: 2027-01-02 10:00, on_day_off: next}", "01-04 10:00"),
        ("schedule: {continuous: true}", ""),
    ],
)
def test_the_first_firings_of_a_rule(fields, expected):
    assert firings(fields) == expected


def test_a_firing_that_was_moved_past_the_start_of_the_preview_is_shown():
    rule = "calendar: dk, schedule: {repeat: monthly, day: 16, at: [09:00], on_day_off: next}"
    assert firings(rule, after="2027-01-17 12:00", count=1) == "01-18 09:00"


def test_a_saturday_that_the_country_has_declared_a_working_day_fires():
    assert firings("calendar: cn, schedule: {cron: 0 9 * * sat}", after="2025-10-01 00:00", count=1) == "10-11 09:00"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ("schedule: {}", "schedule.cron: Give one of"),
        ("schedule: {cron: '@daily', interval: 5m}", "schedule.interval: This field cannot be used with cron."),
        ("schedule: {repeat: daily}", "schedule.at: Give the times"),
        ("schedule: {repeat: daily, at: [25:00]}", "schedule.at: '25:00' is not a time of day."),
        ("schedule: {repeat: weekly, at: [09:00]}", "schedule.weekdays: Give the days"),
        (
            "schedule: {repeat: daily, weekdays: [mon], at: [09:00]}",
            "schedule.weekdays: This field cannot be used with repeat: daily.",
        ),
        ("schedule: {repeat: monthly, at: [09:00]}", "schedule.day: Give one of"),
        ("schedule: {repeat: monthly, day: 32, at: [09:00]}", "schedule.day: '32' is neither"),
        (
            "schedule: {repeat: monthly, working_day: 1, at: [09:00]}",
            "schedule.working_day: Counting working days needs a calendar.",
        ),
        ("calendar: dk, schedule: {repeat: monthly, day: last, at: [09:00]}", "use working_day"),
        ("schedule: {interval: 0s}", "schedule.interval: The duration must be at least 1s."),
        ("schedule: {interval: 15}", "schedule.interval: '15' is not a duration."),
        ("only_between: 08:00-17:00, schedule: {cron: 0 3 * * *}", "only_between: The schedule can never fire"),
        ("calendar: gulf, schedule: {cron: 0 3 * * fri}", "calendar: The schedule can never fire"),
        ("calendar: nowhere, schedule: {cron: 0 3 * * *}", "calendar: There is no calendar named 'nowhere'."),
        (
            "starts_at: 2027-02-01, ends_at: 2027-01-15, schedule: {interval: 1h}",
            "ends_at: The end must not be before starts_at.",
        ),
    ],
)
def test_an_invalid_rule_is_refused_with_the_name_of_the_field(db, fields, error):
    assert error in preview(fields).error


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("cron: 0 9 * * 1-5", "At 09:00 on Monday to Friday"),
        ("cron: 0 9 1 * 1", "At 09:00 on the 1st or on Monday"),
        ("cron: '0 0 9 ? * 6L'", "At 09:00 on the last Friday"),
        ("cron: '0 30 6 LW 3,6 ?'", "At 06:30 on the weekday nearest the last day in March and June"),
        ("cron: '*/15 8-16 * * *'", "Every 15m from 08:00 to 16:45"),
        ("cron: '@daily'", "Every day at 00:00"),
        (
            "repeat: weekly, every: 2, weekdays: [thu, mon], at: [09:00]",
            "Every 2 weeks on Monday and Thursday at 09:00",
        ),
        ("interval: 90m", "Every 1h30m"),
    ],
)
def test_a_rule_is_described_in_words(schedule, words):
    assert preview(f"schedule: {{{schedule}}}").words == words


@pytest.mark.parametrize(
    ("schedule", "line"),
    [
        ("continuous: true", "A new job starts whenever one ends, at no set times."),
        ("cron: '0 0 9 * * ? 2020'", "The schedule has no future firings."),
    ],
)
def test_a_preview_without_firings_says_why(tmp_path, capsys, schedule, line):
    file = tmp_path / "plan.yaml"
    file.write_text(f"triggers: [{{name: t, schedule: {{{schedule}}}}}]")
    call_command("preview", file)
    assert capsys.readouterr().out.splitlines()[1].strip() == line
