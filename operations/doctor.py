"""Looks at each thing that a run depends on. A finding with advice is a problem."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from operations.console.incidents import open_incidents
from orchestrator.access.caller import Caller
from orchestrator.celery import broker_problem
from orchestrator.db import schema
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.services.setup import check_vault_key, has_pending_migrations
from orchestrator.text.words import pluralize
from orchestrator.vault.keys import private_home
from robots.models import MaintenancePeriod, RobotState
from triggers.engine.status import OVERDUE_AFTER
from triggers.polling import runner
from triggers.polling.models import PollState

MAX_SKEW = timedelta(seconds=2)
START = "Start `orchestrator up`, or `orchestrator serve` with"
ADVICE = {
    "maintenance": "End it in the console, under Maintenance periods.",
    "failed": "Mend the cause, then enable it again.",
    "overdue": "Ask `orchestrator explain` about it.",
    "failing": "Mend its settings, and press Test on its page.",
    "offline": "Start orchestrator-robot on its machine, or disable the robot.",
    "lost": "Find out whether its work was done. If not, press Run again on its page.",
    "abandoned": "Find out whether their work was done, then retry or delete them.",
}


class Finding(NamedTuple):
    text: str
    advice: str = ""


def examine() -> Iterator[Finding]:
    private_home()
    if problem := broker_problem():
        yield Finding(f"The broker does not answer: {problem}", "Start Redis, or mend ORCHESTRATOR_BROKER_URL.")
    else:
        yield Finding("The broker answers.")
    try:
        is_behind = has_pending_migrations()
    except DatabaseError as error:
        problem = " ".join(str(error).split())
        yield Finding(f"The database does not answer: {problem}", "Start it, or mend ORCHESTRATOR_DATABASE_URL.")
        return
    try:
        schema.refuse_newer(schema.applied())
    except ImproperlyConfigured as error:
        yield Finding("The database is of a newer version.", str(error))
        return
    if is_behind:
        yield Finding("The database is empty, or of an older version.", "Start `orchestrator up`, which sets it up.")
        return
    yield Finding("The database answers, and is up to date.")
    try:
        check_vault_key()
    except ImproperlyConfigured as error:
        yield Finding("The stored secrets cannot be opened.", str(error))
        return
    yield Finding("The vault key opens the stored secrets.")
    yield from _parts()
    yield _clocks()
    yield from _work()


def _parts() -> Iterator[Finding]:
    for part, names in ((ServiceHeartbeat.WEB, "web"), (ServiceHeartbeat.SCHEDULER, "beat and clock")):
        if ServiceHeartbeat.is_alive(part):
            yield Finding(f"The {part} part is running.")
        else:
            yield Finding(f"The {part} part is not running.", f"{START} {names}.")


def database_time() -> datetime:
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        now: datetime = cursor.fetchone()[0]
    return now


def _clocks() -> Finding:
    now = timezone.now()
    skews = [pulse.at - now for pulse in ServiceHeartbeat.objects.filter(at__gt=now)]
    if connection.vendor == "postgresql":
        skews.append(abs(database_time() - timezone.now()))
    if (skew := max(skews, default=timedelta())) > MAX_SKEW:
        text = f"This machine's clock is {skew.total_seconds():.0f} s off the database's or another server's."
        return Finding(text, "Keep all of them in time with NTP.")
    return Finding(f"The clocks agree. The time zone is {settings.TIME_ZONE}.")


def _work() -> Iterator[Finding]:
    online = [state for state in RobotState.objects.select_related("robot") if state.is_online]
    yield Finding(f"{pluralize(len(online), 'robot')} online.", "" if online else "No job can start. Start a robot.")
    for state in (state for state in online if not state.is_listening):
        advice = "Let its machine reach Redis, at ORCHESTRATOR_ROBOT_BROKER_URL if the address differs from there."
        yield Finding(f"Robot {state.robot} reaches the server, but not the broker.", advice)
    working = PollState.objects.filter(last_error="", last_good_at__isnull=False).count()
    yield Finding(f"{pluralize(working, 'polled source')} working.")
    if runner.due().filter(due_at__lt=timezone.now() - OVERDUE_AFTER, leased_until=None).exists():
        yield Finding("A mailbox, folder or connection is long overdue for its poll.", f"{START} poll.")
    for hold in MaintenancePeriod.objects.on_whole_server(timezone.now()).exclude(
        ends_at=None
    ):  # The others are concerns.
        yield Finding(hold.notice, "No job starts until it ends. It can be ended in the console.")
    for concern in (concern for concern in open_incidents(Caller.command_line()) if concern.url):
        advice = ADVICE.get(concern.status, "See the dashboard.")
        yield Finding(f"{concern.what}: {concern.status}. {concern.why}".strip(), advice)
