from orchestrator.access.caller import Caller
from orchestrator.editing.rules import EditRules, rules_for
from triggers.calendars.models import Calendar


class CalendarRules(EditRules[Calendar]):
    def on_saved(self, subject: Calendar, caller: Caller) -> None:
        """Reschedules the triggers and the maintenance that use the calendar."""
        vars(subject).pop("workdays", None)
        for relation in subject._meta.related_objects:
            # The lock waits for an edit that is under way, which would otherwise be rescheduled with its old settings.
            for row in getattr(subject, str(relation.get_accessor_name())).select_for_update(no_key=True):
                rules_for(type(row)).on_saved(row.specific(), caller)
