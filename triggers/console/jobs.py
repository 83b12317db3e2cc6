"""The pages of jobs. They are in this app because they link to triggers and events, and end jobs."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from orchestrator.access.caller import Caller, caller_of
from orchestrator.access.models import Role
from orchestrator.config import documents
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel, ScopedAdmin, ScopedFilter
from robots import logs
from robots.admin.jobs import HEAVY
from robots.fleet import explain_pending
from robots.models import Job, Robot, Status
from triggers.engine import actions
from triggers.engine.models import Trigger, trigger_id_of

MAX_EVENT_LINKS = 10


def _origin_links(job: Job, caller: Caller) -> Facts:
    triggers = caller.restrict(Trigger.objects.filter(pk=trigger_id_of(job.origin))) if job.origin else []
    events = caller.restrict(job.events.defer("data"))[:MAX_EVENT_LINKS]
    return [
        *(("Trigger", display.link(trigger)) for trigger in triggers),
        *(("Event", display.link(event)) for event in events),
    ]


def _may_still_run(job: Job) -> bool:
    return job.is_active or job.status == Status.LOST


@admin.register(Job)
class JobAdmin(ScopedAdmin):
    menu = Menu("Watch", 2, "play_circle")
    is_live = True
    list_display = ["job", "state", "source", "robot_name", "created", "took", "why"]
    list_filter = ["status", ("process", ScopedFilter), ("robot", ScopedFilter), ("folder", ScopedFilter)]
    search_fields = ["=id", "process_name", "origin_name"]
    ordering = ["-pk"]
    empty_hint = "A job is one run of a process. Start one with Run on a process, or let a trigger do it."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer(*HEAVY)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.allows(request, Role.VIEWER) or self.allows(request, Role.LAUNCHER)

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        explain_pending(rows)

    @admin.display(ordering="pk")
    def job(self, job: Job) -> str:
        return f"{job.pk}: {job.process_name}"

    @admin.display(description="Status")
    def state(self, job: Job) -> str:
        return display.badge(job.status)

    @admin.display(description="Started by")
    def source(self, job: Job) -> str:
        return (
            f"{job.requester_name}, testing {job.origin_name}" if job.is_test else job.origin_name or job.requester_name
        )

    def created(self, job: Job) -> str:
        return display.local_time(job.created_at)

    def took(self, job: Job) -> str:
        return display.duration(job.duration)

    @admin.display(description="Reason")
    def why(self, job: Job) -> str:
        return job.cause[:200]

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        explain_pending([subject])
        return [(display.tone(subject.status), subject.reason)] if subject.reason else []

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        job, caller = subject, caller_of(request)
        robot = caller.restrict(Robot.objects.filter(pk=job.robot_id)).first()
        process = job.process if caller.may(Role.VIEWER, job.folder_id) else None
        times = {"Created": job.created_at, "Started": job.started_at, "Finished": job.finished_at}
        deadlines = {"Expires": job.expire_at, "Stop at": job.stop_at, "Interrupt at": job.interrupt_at}
        return [
            ("Status", display.badge(job.status)),
            ("Process", display.link(process) if process else job.process_name),
            ("Version", job.version[:12]),
            ("Robot", display.link(robot) if robot else job.robot_name),
            ("Tested by" if job.is_test else "Started by", job.requester_name),
            *_origin_links(job, caller),
            *((label, display.local_time(at)) for label, at in (times | deadlines).items() if at),
            ("Took", job.duration and display.duration(job.duration)),
            ("Exit code", job.exit_code),
            ("Priority", Job._meta.get_field("priority").write(job.priority)),
            ("Arguments", job.arguments),
            ("Attempt after", job.previous and display.link(job.previous)),
            *(("Next attempt", display.link(successor)) for successor in job.successors.all()),
            *(
                ("File", display.link(self.url("file", job.pk, file.pk), file))
                for file in job.attachments.order_by("pk")
            ),
            ("Result", None if job.output is None else documents.dump(job.output)),
        ]

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        return [Panel("Log", "robots/log.html", {"url": self.url("log", subject.pk), "is_static": True})]

    def more_urls(self) -> list[URLPattern]:
        return [self.route("<int:job_id>/log/", self.log_view, "log"), self.file_route(lambda job: job.attachments)]

    def log_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job, after = self.find(request, job_id), request.GET.get("after", "")
        content, offset = logs.read(job, int(after) if after.isdecimal() and len(after) < 19 else 0)
        headers = {"X-Offset": str(offset)} | ({} if _may_still_run(job) else {"X-Ended": "1"})
        return HttpResponse(content, content_type="text/plain; charset=utf-8", headers=headers)

    @Action("Stop", "stop_circle", "asked to stop", when=lambda job: job.is_active)
    def stop(self, request: HttpRequest, job: Job) -> None:
        actions.stop_job(job, caller_of(request), interrupt=False)

    @Action(
        "Interrupt",
        "cancel",
        "interrupted",
        when=_may_still_run,
        explanation="This kills the script and all that it has started, wherever it is in its work.",
        is_dangerous=True,
    )
    def interrupt(self, request: HttpRequest, job: Job) -> None:
        actions.stop_job(job, caller_of(request), interrupt=True)

    @Action(
        "Run again",
        "replay",
        "run again",
        when=lambda job: not job.is_active,
        explanation="The process runs once more, as it is now. What the job has already done may be done twice.",
    )
    def run_again(self, request: HttpRequest, job: Job) -> Any:
        return redirect(actions.run_again(job, caller_of(request)))
