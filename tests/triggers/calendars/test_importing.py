"""Importing days into a calendar from iCalendar files and spreadsheets."""

from datetime import date

import pytest
from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from tests.support.spreadsheets import workbook
from triggers.calendars.importing import import_days
from triggers.calendars.models import Calendar

ICS = """BEGIN:VCALENDAR
BEGIN:VEVENT
UID:1
DTSTART;VALUE=DATE:20270719
DTEND;VALUE=DATE:20270721
END:VEVENT
BEGIN:VEVENT
UID:2
DTSTART;VALUE=DATE:20271224
RRULE:FREQ=YEARLY;COUNT=2
END:VEVENT
BEGIN:VEVENT
UID:3
DTSTART;VALUE=DATE:20270301
STATUS:CANCELLED
END:VEVENT
END:VCALENDAR
"""


def import_file(name, content):
    calendar = Calendar.objects.create(name="c")
    import_days(calendar, Caller.command_line(), name, content if isinstance(content, bytes) else content.encode())
    return Calendar.objects.get().days_off


def test_an_ics_file_gives_each_day_of_each_occurrence(world):
    assert import_file("a.ics", ICS) == ["2027-07-19", "2027-07-20", "2027-12-24", "2028-12-24"]


@pytest.mark.parametrize(
    "content",
    [
        "2027-06-05\n2027-12-24\n",
        "Lukkedage 2027\n\nNavn;Dato\nGrundlovsdag;5.6.2027\nJuleaften;24.12.2027\n",
        "Holiday,When\nA,6/5/2027\nB,12/24/2027\n",
        "Closing days as of 1 June 2027\n2027-06-05\n2027-12-24,Christmas Eve\n",
        "05/06/2027\tA\n24/12/2027\tB\n",
        'date\n"June 5, 2027"\n24-Dec-2027\n',
        workbook([["Closed"], [], ["Date", "Why"], [date(2027, 6, 5), "A"], [date(2027, 12, 24), "B"]]),
    ],
)
def test_a_spreadsheet_is_read_with_any_countrys_date_format(world, content):
    assert import_file("a.csv", content) == ["2027-06-05", "2027-12-24"]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("date\n05/06/2027\n", "row 2: '05/06/2027' is ambiguous"),
        ("date\n2027-06-05\nsoon\n", "row 3: 'soon' is not a whole date"),
        ("from,to\n2027-06-05,2027-06-09\n", "Several columns contain dates"),
        ("nothing here\n", "The file has no dates"),
    ],
)
def test_an_ambiguous_or_invalid_file_is_refused_with_the_cause(world, content, error):
    with pytest.raises(ValidationError, match=error):
        import_file("a.csv", content)
