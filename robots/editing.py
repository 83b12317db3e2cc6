"""What saving or deleting a robot, a process or maintenance involves."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.editing.rules import EditRules
from orchestrator.text.words import pluralize
from robots import broker_logins
from robots.fleet import Fleet
from robots.models import Job, MaintenancePeriod, MaintenanceScope, Process, Robot, Status
from robots.models.processes import SOURCES

S = TypeVar("S", bound=MaintenanceScope)


class RobotRules(EditRules[Robot]):
    run_time_fields = ("status", "host", "system", "version", "last_heartbeat")

    def why_undeletable(self, subject: Robot, caller: Caller) -> str:
        running = Job.objects.filter(status=Status.RUNNING, robot=subject).count()
        return f"it runs {pluralize(running, 'job')}" if running else ""

    def before_delete(self, subject: Robot, caller: Caller) -> None:
        broker_logins.drop_on_commit(subject)

    def run_time_state(self, subjects: Sequence[Robot]) -> Sequence[Mapping[str, object]]:
        fleet = Fleet()
        return [
            {
                "status": fleet.status_of(load),
                "host": load.state.host,
                "system": load.state.system,
                "version": load.state.version,
                "last_heartbeat": load.state.last_heartbeat,
            }
            for load in (fleet.loads[robot.pk] for robot in subjects)
        ]


class ProcessRules(EditRules[Process]):
    def before_save(self, subject: Process, caller: Caller) -> None:
        subject.is_trusted = caller.is_administrator

    def on_saved(self, subject: Process, caller: Caller) -> None:
        """The server's own robot refuses untrusted jobs. After an administrator's edit, they get the trusted code."""
        if not subject.is_trusted:
            return
        for job in Job.objects.filter(status=Status.PENDING, process=subject, is_trusted=False):
            fresh = subject.new_job()
            if fresh.is_trusted:
                kept = {key: value for key, value in job.process_spec.items() if key not in (*SOURCES, "style")}
                Job.objects.move_pending(
                    job,
                    is_trusted=True,
                    process_spec=kept | fresh.process_spec,
                    version=fresh.version,
                    credential_id=fresh.credential_id,
                )


class MaintenanceScopeRules(EditRules[S]):
    """Only an administrator's maintenance reaches the whole server, or other folders."""

    def check_caller(self, subject: S, caller: Caller) -> None:
        super().check_caller(subject, caller)
        if caller.is_administrator:
            return
        if subject.names_nothing:
            raise ValidationError("Give robots, a group or tags. Only an administrator may hold the whole server.")
        stored = subject.stored()
        if stored and stored.is_trusted:
            raise ValidationError(
                "An administrator set this up for all folders, so only an administrator may change it."
            )

    def before_save(self, subject: S, caller: Caller) -> None:
        subject.is_trusted = caller.is_administrator


class MaintenancePeriodRules(MaintenanceScopeRules[MaintenancePeriod]):
    def why_undeletable(self, subject: MaintenancePeriod, caller: Caller) -> str:
        return "it is part of the history"
