"""The baseline: a Celery task that runs a script and records nothing.

When this module is run as a program, it fills the schedule of django-celery-beat.
"""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import django
import environ
from celery import Celery
from django.conf import settings
from django.core.management import call_command

app = Celery("plain", broker=os.environ["ORCHESTRATOR_BROKER_URL"])
app.conf.beat_scheduler = "django_celery_beat.schedulers:DatabaseScheduler"
# The worker runs without Django, so that the baseline is as fast as it can be.
if "worker" not in sys.argv:
    database = environ.Env.db_url_config(os.environ["ORCHESTRATOR_DATABASE_URL"]) | {"CONN_MAX_AGE": None}
    settings.configure(INSTALLED_APPS=["django_celery_beat"], DATABASES={"default": database}, TIME_ZONE="UTC")
    django.setup()


@app.task(name="run")
def run(*command):
    subprocess.run(command, check=True)


def fill_schedule(firings, seconds_apart, command):
    """Stores tasks that fire once each, and prints the timestamp of the first firing."""
    # Models can be imported only after `django.setup()`.
    from django_celery_beat.models import ClockedSchedule, PeriodicTask

    call_command("migrate", verbosity=0)
    first_due = int(datetime.now(UTC).timestamp()) + 8
    instants = [datetime.fromtimestamp(first_due + n * seconds_apart, UTC) for n in range(firings)]
    clocks = {at: ClockedSchedule.objects.create(clocked_time=at) for at in set(instants)}
    fields = {"task": "run", "args": json.dumps(command), "one_off": True}
    PeriodicTask.objects.bulk_create(
        PeriodicTask(name=str(n), clocked=clocks[at], **fields) for n, at in enumerate(instants)
    )
    print(first_due)


if __name__ == "__main__":
    fill_schedule(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
