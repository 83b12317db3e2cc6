from orchestrator.celery import app, run_each
from queues import job_items, taking


@app.task(name="queues.release_items")
def release_items() -> None:
    run_each([taking.release_deferred, job_items.release_orphans])
