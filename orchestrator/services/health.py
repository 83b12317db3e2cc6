"""The view of /healthz."""

from pathlib import Path

from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse

from orchestrator import environment
from orchestrator.celery import broker_error
from orchestrator.services.heartbeat import ServiceHeartbeat

# The answer names this check, but stays 200 if it fails. A load balancer must keep the web service, which still works.
OPTIONAL_CHECKS = {ServiceHeartbeat.POLL}


def _run_checks() -> dict[str, bool]:
    try:
        alive = ServiceHeartbeat.alive_services()
        results = {"database": True}
    except DatabaseError:
        alive = set()
        results = {"database": False}
    for service in (ServiceHeartbeat.SCHEDULER, ServiceHeartbeat.POLL):
        results[service] = service in alive
    results["broker"] = not broker_error()
    # `orchestrator up` sets this variable. Its robot creates the file when it is listening for jobs.
    ready_file = environment.read("ROBOT_READY_FILE")
    if ready_file:
        results["robot"] = Path(ready_file).exists()
    return results


def healthz(request: HttpRequest) -> JsonResponse:
    """With `?check=NAME`, only the named checks decide the status."""
    results = _run_checks()
    deciding = set(request.GET.getlist("check")) or results.keys() - OPTIONAL_CHECKS
    if not deciding <= results.keys():
        return JsonResponse({"detail": f"check must be one of: {', '.join(results)}."}, status=400)
    return JsonResponse(results, status=200 if all(results[name] for name in deciding) else 503)
