from pathlib import Path

from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse

from orchestrator import environment
from orchestrator.celery import broker_problem
from orchestrator.services.heartbeat import ServiceHeartbeat


def checks() -> dict[str, bool]:
    try:
        found = {"database": True, "scheduler": ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER)}
    except DatabaseError:
        found = {"database": False, "scheduler": False}
    found["broker"] = not broker_problem()
    # Under `up`: a file that its robot makes once it is listening.
    if ready_file := environment.variable("ROBOT_READY_FILE"):
        found["robot"] = Path(ready_file).exists()
    return found


def healthz(request: HttpRequest) -> JsonResponse:
    found = checks()
    return JsonResponse(found, status=200 if all(found.values()) else 503)
