import sys
import time
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestrator.access.caller import Caller
from orchestrator.config.fields import PriorityField
from orchestrator.management.base import ProductCommand, find
from orchestrator.services.heartbeat import ServiceHeartbeat
from robots import logs, manual
from robots.fleet import explain_pending
from robots.models import Job, Process, Robot, Status

LOOK_EVERY = 0.2
SERVER_IS_DOWN = "The server is not running."


class Command(ProductCommand):
    help = "Starts a job of a process, and prints its id."
    example = "orchestrator run close-books --wait"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("process")
        parser.add_argument("--wait", action="store_true", help="print its log, and fail unless it succeeds")
        parser.add_argument("--arguments", help="in place of the process's own")
        parser.add_argument("--priority", help="low, normal, high or a whole number")
        parser.add_argument("--robot", metavar="NAME")

    def handle(self, process: str, wait: bool, priority: str | None, robot: str | None, **options: Any) -> None:
        job = manual.start(
            Caller.command_line(),
            find(Process, process),
            arguments=options["arguments"],
            priority=PriorityField().parse(priority) if priority else None,
            robot=find(Robot, robot) if robot else None,
        )
        if not wait:
            if not ServiceHeartbeat.is_alive(ServiceHeartbeat.WEB):
                self.stderr.write(f"Job {job.pk} is pending. {SERVER_IS_DOWN}", str)
            self.stdout.write(str(job.pk))
            return
        self._follow(job)
        while repeat := job.successors.exclude(status=Status.CANCELLED).first():
            self._follow(job := repeat)
        if job.status != Status.SUCCEEDED:
            raise CommandError(f"Job {job.pk} ended as {job.status}. {job.reason}")
        self.stderr.write(f"Job {job.pk} succeeded.", str)

    def _follow(self, job: Job) -> None:
        offset, told = 0, ""
        while True:
            job.refresh_from_db()
            content, offset = logs.read(job, offset)
            sys.stdout.buffer.write(content)
            sys.stdout.flush()
            if not job.is_active:
                return
            explain_pending([job])
            waits_for = job.reason if job.status == Status.PENDING and not job.offered_to_id else ""
            waits_for = waits_for if ServiceHeartbeat.is_alive(ServiceHeartbeat.WEB) else SERVER_IS_DOWN
            if waits_for and waits_for != told:
                self.stderr.write(f"Job {job.pk} is {job.status}. {(told := waits_for)}", str)
            time.sleep(LOOK_EVERY)
