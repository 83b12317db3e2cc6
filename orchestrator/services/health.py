"""The view of /healthz."""

from pathlib import Path

from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse

from orchestrator import environment
from orchestrator.celery import broker_error
from orchestrator.services.heartbeat import ServiceHeartbeat


def _run_checks() -> dict[str, bool]:
    try:
        results = {"database": True, "scheduler": ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER)}
    except DatabaseError:
        results = {"database": False, "scheduler": False}
    results["broker"] = not broker_error()
    # `orchestrator up` sets this variable. Its robot creates the file when it is listening for jobs.
    ready_file = environment.read("ROBOT_READY_FILE")
    if ready_file:
        results["robot"] = Path(ready_file).exists()
    return results


def healthz(request: HttpRequest) -> JsonResponse:
    results = _run_checks()
    return JsonResponse(results, status=200 if all(results.values()) else 503)
