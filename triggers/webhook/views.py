"""The view that receives a webhook's request and records it as an event."""

import uuid

from django.core.exceptions import ValidationError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from orchestrator.config.documents import check_data
from orchestrator.config.fields import clean_name
from orchestrator.config.json import parse_json
from orchestrator.text.json_value import JsonValue
from orchestrator.text.strings import make_storable
from triggers.engine import intake
from triggers.webhook.models import Scheme, WebhookTrigger
from triggers.webhook.signatures import is_authentic

MAX_BODY_SIZE = 2**20
# A sender that retries a delivery sends the same id again, in one of these headers.
DELIVERY_ID_HEADERS = ("webhook-id", "X-GitHub-Delivery", "Idempotency-Key")


@csrf_exempt
@require_POST
def receive(request: HttpRequest, name: str) -> JsonResponse:
    body = request.read(MAX_BODY_SIZE + 1)
    if len(body) > MAX_BODY_SIZE:
        return JsonResponse({"detail": "The body is over 1 MB."}, status=413)
    trigger = WebhookTrigger.objects.select_related("totals", "health").filter(name=clean_name(name)).first()
    if trigger is None:
        return JsonResponse({"detail": "There is no such webhook."}, status=404)
    if not is_authentic(trigger.scheme, trigger.secret, request.headers, body):
        detail = f"The secret or signature is wrong. The scheme is {trigger.scheme}."
        return JsonResponse({"detail": detail}, status=401)

    delivery_id = _delivery_id(request)
    key = f"delivery:{delivery_id or uuid.uuid4().hex}"
    data = {"body": _parse_body(body)}
    if trigger.scheme == Scheme.GITHUB:
        data["event"] = request.headers.get("X-GitHub-Event")

    # A condition may name a field of the body, such as `total`, or of the event's data, such as `event`.
    if trigger.matches(data["body"], data):
        event = intake.record(trigger, key, data, title=delivery_id)
    else:
        reason = f"The trigger runs only{trigger.describe_conditions()}."
        event = intake.skip(trigger, key, data, reason, title=delivery_id)
    return JsonResponse({"key": key, "duplicate": event is None}, status=202)


def _delivery_id(request: HttpRequest) -> str:
    for header in DELIVERY_ID_HEADERS:
        if request.headers.get(header):
            return request.headers[header]
    return ""


def _parse_body(body: bytes) -> JsonValue:
    """A body that is not JSON, or whose JSON is too deep or too large to store, is kept as text."""
    try:
        content: JsonValue = make_storable(parse_json(body))
        check_data(content)
    except (ValueError, RecursionError, ValidationError):
        return body.decode(errors="replace")
    return content
