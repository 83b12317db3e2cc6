"""What the schedules of a file would do, without storing anything."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import Error as DatabaseError
from django.db import connection

from orchestrator.access.caller import Caller
from orchestrator.config.fields import clean_name
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import AnyField, by_path
from orchestrator.editing import registry
from orchestrator.editing.apply import entries_by_list, kind_for
from orchestrator.editing.entries import Entry, EntryReader
from orchestrator.text.words import error_messages
from orchestrator.times.notation import in_zone
from triggers.calendars.models import Calendar
from triggers.schedule.models import ScheduleTrigger

C = TypeVar("C", bound=ConfigModel)


@dataclass
class Preview:
    words: str = ""
    firings: tuple[datetime, ...] = ()
    is_continuous: bool = False
    error: str = ""

    @property
    def why_no_firings(self) -> str:
        return "A new job starts whenever one ends, at no set times." if self.is_continuous else "No firings lie ahead."


def preview_of(trigger: Any, after: datetime, count: int) -> Preview:
    """For an unsaved trigger or maintenance entry whose fields have been cleaned."""
    after = in_zone(after, trigger.zone)
    if trigger.starts_at and trigger.ends_at and trigger.ends_at < trigger.starts_at:
        raise ValidationError({"ends_at": "It is before starts_at."})
    trigger.starts_at = trigger.starts_at or after
    trigger.clean_rule()
    timetable = trigger.timetable
    firings = islice(timetable.job_times(after), count) if timetable else ()
    return Preview(trigger.in_words(), tuple(at.astimezone(trigger.zone) for at in firings), trigger.continuous)


class _Reader(EntryReader):
    """Finds calendars in the file, or else among the stored ones. No other reference bears on a schedule."""

    def __init__(self, calendars: list[Entry]) -> None:
        super().__init__(Caller.command_line())
        self.calendars = {clean_name(str(entry.get("name"))): entry for entry in calendars}

    def read(self, model: type[C], entry: Entry) -> C:
        references = {f.name for f in (*model._meta.fields, *model._meta.many_to_many) if f.is_relation}
        subject = model()
        self.fill(subject, {key: value for key, value in entry.items() if key not in references - {"calendar"}})
        subject.clean_fields(exclude=references)
        return subject

    def find(self, subject: ConfigModel, field: AnyField, name: str) -> Calendar:
        if name not in self.calendars:
            return _stored_calendar(name)
        try:
            calendar = self.read(Calendar, self.calendars[name])
            calendar.clean()
        except ValidationError as error:
            raise ValidationError(f"In calendar {name!r}: {' '.join(error_messages(error))}") from None
        return calendar


def _stored_calendar(name: str) -> Calendar:
    # Connecting to SQLite would create its file.
    has_database = connection.vendor != "sqlite" or Path(connection.settings_dict["NAME"]).exists()
    try:
        if has_database and (calendar := Calendar.objects.filter(name=name).first()):
            return calendar
    except DatabaseError:
        pass
    raise ValidationError(f"There is no calendar named {name!r}.")


def preview_file(document: Any, after: datetime, count: int) -> dict[str, Preview]:
    lists, triggers = entries_by_list(document), registry.named("triggers")
    reader = _Reader(lists.get(registry.named("calendars"), []))
    previews: dict[str, Preview] = {}
    for position, entry in enumerate(lists.get(triggers, []), start=1):
        name = clean_name(str(entry.get("name") or f"trigger {position}"))
        try:
            if name in previews:
                raise ValidationError({"name": "The file has this name twice."})
            if kind_for(triggers, entry) is ScheduleTrigger:
                own = {key: value for key, value in entry.items() if key == "schedule" or key not in triggers.kinds}
                previews[name] = preview_of(reader.read(ScheduleTrigger, own), after, count)
        except ValidationError as error:
            previews[name] = Preview(error=" ".join(error_messages(by_path(error, ScheduleTrigger))))
    return previews
