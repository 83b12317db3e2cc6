from django.contrib import admin

from triggers.console.kind import KindAdmin
from triggers.file.models import FileTrigger

admin.site.register(FileTrigger, KindAdmin)
