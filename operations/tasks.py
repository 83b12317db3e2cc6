"""The periodic task that deletes old history."""

from datetime import timedelta

from operations import retention
from orchestrator.celery import app


@app.task(name="operations.prune")
def prune() -> None:
    retention.prune(time_limit=timedelta(minutes=2))
