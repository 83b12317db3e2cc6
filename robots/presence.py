"""Finds offline robots and alerts about them. `RobotState.is_online` defines what offline means."""

from datetime import datetime

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from orchestrator.incidents import alerts
from orchestrator.services.heartbeat import ServiceHeartbeat
from robots.models import Robot

ALERT_PREFIX = "robot:"


def offline_robots(robots: QuerySet[Robot]) -> list[Robot]:
    """A disabled robot is left out, since nobody expects it to run."""
    enabled = robots.filter(enabled=True).select_related("state")
    return [robot for robot in enabled if not robot.state.is_online]


def silence_cutoff() -> datetime | None:
    """A robot or job that was last heard before this time has been silent for too long.

    Robots cannot report while the web service is down, so only the time in which it ran counts.
    Returns None if the service has not run for long enough.
    """
    web = ServiceHeartbeat.objects.filter(service=ServiceHeartbeat.WEB).first()
    if web is None:
        return None
    cutoff = web.at - settings.LOST_AFTER
    return cutoff if web.since < cutoff else None


def alert_on_offline_robots() -> None:
    cutoff = silence_cutoff()
    open_keys = alerts.open_keys(ALERT_PREFIX)
    for robot in Robot.objects.filter(enabled=True).select_related("state"):
        key = f"{ALERT_PREFIX}{robot.pk}"
        last_heard = robot.state.last_heartbeat
        if robot.state.is_online:
            if key in open_keys:
                alerts.resolve(key)
        # The alert waits for the cutoff, so that a restart of the robot or the server sends none.
        elif key not in open_keys and cutoff and last_heard and last_heard < cutoff:
            title = f"Robot {robot.name} is offline"
            detail = f"It was last heard from at {timezone.localtime(last_heard):%Y-%m-%d %H:%M:%S %Z}."
            alerts.open_alert(key, robot.folder_id, title, detail, link=robot.get_absolute_url())
        open_keys.discard(key)
    # The remaining alerts are about robots that have been disabled or deleted.
    if open_keys:
        alerts.close_silently(*open_keys)
