from datetime import datetime
from pathlib import Path
from typing import Any

from django.utils import timezone

from triggers.engine.events import Event, Outcome
from triggers.engine.models import AfterSuccess
from triggers.engine.sources import Source
from triggers.file import watching
from triggers.file.models import FileTrigger, WatchedFile, WatchedFolder


class FileSource(Source[FileTrigger]):
    kind = "file"
    model = FileTrigger
    label = "File"
    summary = "When a file arrives or changes in a folder."
    icon = "draft"

    def describe(self, trigger: FileTrigger) -> str:
        verbs = " or ".join({"exists": "is there"}.get(word, f"is {word}") for word in trigger.when)
        return f"When {', '.join(trigger.include) or 'a file'} {verbs} in {trigger.path}"

    def polled(self, trigger: FileTrigger) -> FileTrigger:
        return trigger

    def after_edit(self, trigger: FileTrigger) -> None:
        watching.follow_edit(trigger)

    def restart(self, trigger: FileTrigger, now: datetime) -> None:
        WatchedFolder.objects.filter(pk=trigger.pk).update(mount_point="", submounts=[])
        trigger.poll_soon()

    def backlog(self, trigger: FileTrigger) -> int:
        return watching.backlog(trigger)

    def skip_backlog(self, trigger: FileTrigger) -> None:
        watching.skip_backlog(trigger)

    def in_turn(self, trigger: FileTrigger) -> tuple[str, ...]:
        return ("data__modified", "pk") if trigger.sequential else super().in_turn(trigger)

    def why_wait(self, trigger: FileTrigger, active_jobs: int) -> str:
        if not trigger.sequential:
            return ""
        if active_jobs:
            return "Files are taken one at a time, and a job is under way."
        is_retrying = trigger.events.filter(outcome=Outcome.FAILED, due_at__gt=timezone.now()).exists()
        return "Files are taken one at a time, and an earlier one is yet to be tried again." if is_retrying else ""

    def after_success(self, trigger: FileTrigger) -> None:
        if trigger.after != AfterSuccess.LEAVE:
            trigger.follow_up_soon()

    def after_replay(self, old: Event, new: Event) -> None:
        WatchedFile.objects.filter(event=old).update(event=new)

    def test_event(self, trigger: FileTrigger) -> dict[str, Any]:
        return {
            "path": str(Path(trigger.path, "test")),
            "name": "test",
            "size": 0,
            "modified": timezone.now().isoformat(),
        }
