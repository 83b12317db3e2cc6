"""Checks schedules against reference cases. Those from other schedulers' test suites are kept outside the repository."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from triggers.schedule.preview import preview_file

CASES = Path(__file__).parents[4] / "shared" / "cases" / "schedules"


def load_cases(name):
    if not CASES.exists():
        return [pytest.param(None, id="reference", marks=pytest.mark.skip(reason=f"{CASES} does not exist"))]
    return json.loads((CASES / name).read_text())


def preview(entry, after, count, **lists):
    return preview_file({"triggers": [{"name": "t", **entry}], **lists}, datetime.fromisoformat(after), count)["t"]


OWN_CRON = [
    ("0 9 * * 1-5", "UTC", "2027-01-01T09:00Z", ["2027-01-04T09:00:00+00:00"]),
    ("0 0 9 ? * 2", "UTC", "2027-01-01T00:00Z", ["2027-01-04T09:00:00+00:00"]),
    ("0 0 6 L-1W * ?", "UTC", "2027-01-01T00:00Z", ["2027-01-29T06:00:00+00:00", "2027-02-26T06:00:00+00:00"]),
    ("0 0 6 31W * ?", "UTC", "2027-02-01T00:00Z", ["2027-03-31T06:00:00+00:00", "2027-05-31T06:00:00+00:00"]),
    ("0 8 * * 5L,monday#1", "UTC", "2027-01-01T00:00Z", ["2027-01-04T08:00:00+00:00", "2027-01-29T08:00:00+00:00"]),
    ("0 8 */2 * sun", "UTC", "2027-01-01T00:00Z", ["2027-01-03T08:00:00+00:00", "2027-01-17T08:00:00+00:00"]),
    ("40 2 * * *", "Europe/Oslo", "2027-03-28T00:00Z", ["2027-03-28T03:00:00+02:00", "2027-03-29T02:40:00+02:00"]),
    ("40 2 * * *", "Europe/Oslo", "2027-10-31T00:00Z", ["2027-10-31T02:40:00+02:00", "2027-11-01T02:40:00+01:00"]),
    ("40 */2 * * *", "Europe/Oslo", "2027-10-31T00:00Z", ["2027-10-31T02:40:00+02:00", "2027-10-31T02:40:00+01:00"]),
]


OWN_CRON_CASES = [
    {"cron": cron, "timezone": zone, "after": after, "next": firings} for cron, zone, after, firings in OWN_CRON
]


@pytest.mark.parametrize("case", [*OWN_CRON_CASES, *load_cases("cron.json")], ids=lambda case: case["cron"])
def test_cron_firings_match_the_reference(case):
    entry = {"timezone": case["timezone"], "schedule": {"cron": case["cron"]}}
    result = preview(entry, case["after"], case.get("count", len(case["next"])))
    assert (result.error, [at.isoformat() for at in result.firings]) == ("", case["next"])
    assert result.words


OWN_INVALID_CASES = [{"cron": "0 0 31 4 *"}, {"cron": "*/90 * * * *"}, {"cron": "0 0 9 1 1 ? 2030-2027"}]


@pytest.mark.parametrize("case", [*OWN_INVALID_CASES, *load_cases("invalid.json")], ids=lambda case: case["cron"])
def test_an_invalid_expression_is_refused_with_the_name_of_the_field(case):
    result = preview({"schedule": {"cron": case["cron"]}}, "2026-01-01T00:00Z", 1)
    assert result.error.startswith("schedule.cron: ")


OWN_WORKDAY_CASE = {
    "country": "DK",
    "timezone": "UTC",
    "at": "09:00",
    "working_day": 1,
    "after": "2026-12-02T00:00Z",
    "next": ["2027-01-04T09:00:00+00:00"],
}


@pytest.mark.parametrize("case", [OWN_WORKDAY_CASE, *load_cases("workdays.json")])
def test_working_days_match_the_reference(case):
    schedule = {"repeat": "monthly", "working_day": case["working_day"], "at": [case["at"]]}
    calendar = {"name": "c", "country": case["country"], "subdivision": case.get("subdivision")}
    entry = {"timezone": case["timezone"], "calendar": "c", "schedule": schedule}
    result = preview(entry, case["after"], len(case["next"]), calendars=[calendar])
    assert (result.error, [at.isoformat() for at in result.firings]) == ("", case["next"])
