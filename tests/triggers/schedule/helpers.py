"""Helpers that the schedule tests share. The test clock starts on Monday 2027-01-04 at 08:00 UTC."""

from tests.support.world import events

HOURLY = "schedule: {cron: 0 * * * *}"


def started_times(name="t"):
    """Returns the day and time of each of the trigger's events that has got a job."""
    return [f"{event.at:%d %H:%M}" for event in events(name) if event.outcome == "started"]
