"""How busy one robot is."""

from dataclasses import dataclass

from robots.models import Robot, RobotState


@dataclass
class RobotLoad:
    robot: Robot
    state: RobotState
    # A slot is used while it runs a job, and while a job is offered to it.
    used_slots: int = 0
    has_blocking_job: bool = False
    is_reserved_for_blocking_job: bool = False

    @property
    def accepts_jobs(self) -> bool:
        state = self.state
        is_ready = state.is_online and state.is_listening and not state.is_leaving
        return self.robot.enabled and is_ready and not state.why_unable

    @property
    def has_free_slot(self) -> bool:
        if self.has_blocking_job or self.is_reserved_for_blocking_job:
            return False
        return self.used_slots < self.robot.slots and self.accepts_jobs
