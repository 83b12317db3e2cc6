from orchestrator.celery import app, wake
from orchestrator.incidents import sending


@app.task(name="alerts.deliver")
def deliver() -> None:
    for channel_id in sending.due().values_list("channel", flat=True):
        wake(drain_channel.name, channel_id, expires=10)


@app.task(name="alerts.drain_channel")
def drain_channel(channel_id: int) -> None:
    sending.drain(channel_id)
