"""The periodic task that looks after broker logins and offline robots."""

from orchestrator.celery import app, run_each
from robots import broker_logins, presence


@app.task(name="robots.watch")
def watch() -> None:
    run_each([broker_logins.sync_logins, presence.alert_on_offline_robots])
