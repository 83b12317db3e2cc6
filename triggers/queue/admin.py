"""The pages of queue triggers."""

from django.contrib import admin

from triggers.console.kind import KindAdmin
from triggers.queue.models import QueueTrigger

admin.site.register(QueueTrigger, KindAdmin)
