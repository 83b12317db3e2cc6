from orchestrator.celery import app, run_each
from queues import job_items, taking


@app.task(name="queues.sweep")
def sweep() -> None:
    run_each([taking.release_deferred, job_items.release_orphans])
