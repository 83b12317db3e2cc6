"""The pages of file triggers."""

from django.contrib import admin

from triggers.console.kind import KindAdmin, after_success_chooser
from triggers.file.models import FileTrigger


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
