"""Whether a trigger may have a job now. Pure: launching and Explain both ask here."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.text.words import pluralize
from triggers.engine.events import Event, Outcome
from triggers.engine.models import Trigger, WhenBusy


@dataclass(frozen=True)
class Situation:
    """What the fleet means for one trigger. Each text is a reason, or empty."""

    pending_jobs: int = 0
    maintenance: str = ""
    parallel_job: str = ""
    no_free_robot: str = ""
    source_waits: str = ""


@dataclass(frozen=True)
class Shut:
    reason: str
    is_maintenance: bool = False
    is_for_good: bool = False
    is_about_robots: bool = False


def shut_gate(trigger: Trigger, situation: Situation, at: datetime, *, is_owed: bool = False) -> Shut | None:
    """A firing that is owed from within the trigger's period may still run after its end."""
    in_period = min(at, trigger.ends_at) if is_owed and trigger.ends_at else at
    if reason := trigger.why_inactive() or trigger.why_outside_period(in_period):
        return Shut(reason, is_for_good=True)
    if reason := trigger.opening.why_closed(at) or situation.source_waits:
        return Shut(reason)
    if situation.maintenance:
        return Shut(situation.maintenance, is_maintenance=True)
    if trigger.no_parallel and situation.parallel_job:
        return Shut(situation.parallel_job)
    if 0 < trigger.max_concurrent <= situation.pending_jobs:
        pending = pluralize(situation.pending_jobs, "pending job")
        return Shut(f"It already has {pending}, and may have {trigger.max_concurrent} at once.")
    if trigger.when_busy in {WhenBusy.WAIT, WhenBusy.SKIP} and situation.no_free_robot:
        return Shut(situation.no_free_robot, is_about_robots=True)
    return None


def outcome_at(shut: Shut, trigger: Trigger, event: Event) -> Outcome:
    """Data always waits. A firing of the clock waits only where the user or maintenance asks for that."""
    firing_waits = not shut.is_for_good and (shut.is_maintenance or trigger.when_busy == WhenBusy.WAIT)
    # Just after the server has been down, no robot has been heard from yet.
    firing_waits |= event.is_misfire and shut.is_about_robots
    return Outcome.WAITING if event.is_durable or firing_waits else Outcome.SKIPPED
