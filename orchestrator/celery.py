"""The server's Celery app. Every message is a hint: the database says what is to be done."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import OperationalError as DatabaseUnavailable
from django.db import close_old_connections
from kombu.exceptions import OperationalError

from worker.protocol.broker import celery_settings

logger = logging.getLogger(__name__)

# Apart, so that a mail server that hangs cannot make a schedule late.
CLOCK_QUEUE = "server.clock"
POLL_QUEUE = "server.poll"

# Without Celery's Django fix-up, which reconnects to the database for every task.
app = Celery("orchestrator", fixups=[])
app.set_default()
app.conf.update(
    celery_settings(settings.BROKER_URL),
    imports=settings.TASK_MODULES,
    task_default_queue=POLL_QUEUE,
    task_routes={name: {"queue": CLOCK_QUEUE} for name in settings.TICKS},
    worker_timer_precision=0.1,
    beat_scheduler="django_celery_beat.schedulers:DatabaseScheduler",
    beat_schedule={
        name: {"task": name, "schedule": seconds, "options": {"expire_seconds": 2 * seconds + 1}}
        for name, seconds in settings.TICKS.items()
    },
)


@signals.task_prerun.connect
def _drop_broken_connections(**_: Any) -> None:
    close_old_connections()


def wake(task: str, *args: Any, **options: Any) -> None:
    """Sends once, and never fails the caller: a tick sends again what the broker did not take."""
    try:
        app.send_task(task, args, retry=False, ignore_result=True, **options)
    except (OperationalError, OSError) as error:
        logger.warning("The broker did not take %s: %s", task, error)


def run_each(steps: Iterable[Callable[[], object]]) -> None:
    """One that raises holds up no other."""
    for step in steps:
        try:
            step()
        except DatabaseUnavailable:
            raise
        except Exception:
            logger.exception("%s failed, and is tried again at the next tick", getattr(step, "__name__", step))


def broker_problem() -> str:
    with app.connection_for_write() as connection:
        errors: Any = (OperationalError, OSError, *connection.connection_errors, *connection.channel_errors)
        try:
            connection.ensure_connection(max_retries=0)
            connection.default_channel._size(CLOCK_QUEUE)  # type: ignore[attr-defined]
        except errors as error:
            return str(error)
    return ""
