"""The pages of file triggers."""

from django.contrib import admin
from django.http import HttpRequest

from triggers.console.kind import KindAdmin, after_success_chooser
from triggers.file.models import FileTrigger
from triggers.file.notices import whom_it_blocks, why_files_wait


@admin.register(FileTrigger)
class FileTriggerAdmin(KindAdmin[FileTrigger]):
    choosers = (after_success_chooser(FileTrigger),)
    checkboxes = {
        "when": {
            "created": "A file is created",
            "modified": "A file is changed",
            "exists": "A file exists, even an old one",
        }
    }

    def notices(self, request: HttpRequest, subject: FileTrigger) -> list[tuple[str, str]]:
        warnings = [("warn", text) for text in why_files_wait(subject) + whom_it_blocks(subject)]
        return super().notices(request, subject) + warnings
