"""The Celery tasks that deliver alerts."""

from orchestrator.celery import app, wake
from orchestrator.incidents import alerts, sending


@app.task(name="alerts.deliver")
def deliver() -> None:
    """Starts one task for each channel, so that a slow channel does not delay the others."""
    alerts.announce()
    for channel_id in sending.due_deliveries().values_list("channel", flat=True):
        wake(drain_channel.name, channel_id, expires=10)


@app.task(name="alerts.drain_channel")
def drain_channel(channel_id: int) -> None:
    sending.drain(channel_id)
