from orchestrator.celery import app, run_each
from robots import broker_logins
from triggers.engine import reaper


@app.task(name="triggers.engine.reaper")
def sweep_jobs() -> None:
    reaper.sweep()


@app.task(name="robots.watch")
def watch() -> None:
    run_each([broker_logins.restore, reaper.fail_unstartable, reaper.watch_robots, reaper.watch_silent_jobs])
