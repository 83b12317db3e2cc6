from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone
from holidays.registry import COUNTRIES

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console.actions import Action, SpreadsheetForm
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Panel
from orchestrator.console.widgets import SuggestingWidget
from triggers.calendars.importing import import_days
from triggers.calendars.models import Calendar
from triggers.calendars.workdays import WEEKDAY_NAMES, WEEKDAYS

DAYS_TO_TICK = {day: name[:3] for day, name in zip(WEEKDAYS, WEEKDAY_NAMES, strict=True)}


class ImportDaysForm(SpreadsheetForm):
    field = forms.ChoiceField(label="Add them as", choices=[("days_off", "Days off"), ("working_days", "Working days")])

    def prepare(self) -> None:
        self.fields["file"].help_text = "An ICS file, or a CSV or XLSX file with a column of dates."


@admin.register(Calendar)
class CalendarAdmin(ConfigAdmin):
    menu = Menu("Automate", 5, "calendar_month")
    list_display = ["name", "country", "subdivision", "description", "folder"]
    list_select_related = ["folder"]
    empty_hint = "A calendar says which days are working days. A trigger that names one starts nothing on the others."
    checkboxes = {"weekend": DAYS_TO_TICK}

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == "country":
            field.widget = SuggestingWidget({code: name for name, code, *_ in COUNTRIES.values()})
        return field

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        days = (timezone.localdate() + timedelta(days=ahead) for ahead in range(366))
        states = ((day, subject.workdays.why_off(day)) for day in days)
        unusual = [
            f"{day:%a} {why or f'{day} is a working day.'}"
            for day, why in states
            if bool(why) != (WEEKDAYS[day.weekday()] in subject.weekend)
        ]
        text = "\n".join(unusual) or "Only the weekends are off."
        return [Panel("The next twelve months", "console/text.html", {"text": text, "is_static": True})]

    @Action("Import dates", "upload", "imported", Role.EDITOR, form=ImportDaysForm, is_bulk=False)
    def import_dates(self, request: HttpRequest, calendar: Calendar, file: tuple[str, bytes], **options: str) -> str:
        return import_days(calendar, caller_of(request), file[0], file[1], **options)
