from orchestrator.celery import app, run_each
from queues import holders, taking


@app.task(name="queues.sweep")
def sweep() -> None:
    run_each([taking.release_deferred, holders.release_orphans])
