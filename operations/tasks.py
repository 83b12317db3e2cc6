from datetime import timedelta

from operations import retention
from orchestrator.celery import app


@app.task(name="operations.prune")
def prune() -> None:
    retention.prune(patience=timedelta(minutes=2))
