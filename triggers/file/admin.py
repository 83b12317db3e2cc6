from django.contrib import admin

from triggers.console.kind import KindAdmin, afterwards
from triggers.file.models import FileTrigger


@admin.register(FileTrigger)
class FileTriggerAdmin(KindAdmin):
    choosers = (afterwards(FileTrigger),)
    checkboxes = {
        "when": {
            "created": "A file is created",
            "modified": "A file is changed",
            "exists": "A file is there, old ones too",
        }
    }
