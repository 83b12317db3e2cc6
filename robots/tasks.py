from orchestrator.celery import app, run_each
from robots import logins, sweep


@app.task(name="robots.sweep")
def sweep_jobs() -> None:
    sweep.sweep()


@app.task(name="robots.watch")
def watch() -> None:
    run_each([logins.restore, sweep.fail_unstartable, sweep.watch_robots, sweep.watch_silent_jobs])
