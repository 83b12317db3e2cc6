"""The API route that tests a connection."""

from django.http import HttpRequest
from ninja import Router

from orchestrator.access.models import Role
from orchestrator.api.requests import Json, fetch_named
from triggers.connector import polling
from triggers.connector.models import Connection

router = Router(tags=["triggers"])


@router.post("/connections/{name}/test")
def test_connection(request: HttpRequest, name: str) -> Json:
    connection = fetch_named(request, Connection.objects.all(), Role.OPERATOR, name)
    return {"detail": polling.test_connection(connection)}
