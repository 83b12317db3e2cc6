"""What happens when a calendar is saved."""

from orchestrator.access.caller import Caller
from orchestrator.editing.rules import EditRules, rules_for
from triggers.calendars.models import Calendar


class CalendarRules(EditRules[Calendar]):
    def on_saved(self, subject: Calendar, caller: Caller) -> None:
        """Reschedules the triggers and the maintenance entries that use the calendar."""
        subject.clear_cached_workdays()
        for relation in subject._meta.related_objects:
            related_rows = getattr(subject, str(relation.get_accessor_name()))
            # The lock waits for any edit of the row to commit. Otherwise it would be rescheduled with its old settings.
            for row in related_rows.select_for_update(no_key=True):
                rules_for(type(row)).on_saved(row.specific(), caller)
