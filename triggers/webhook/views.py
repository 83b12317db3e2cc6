import uuid
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from orchestrator.config.documents import check_data
from orchestrator.config.fields import clean_name
from orchestrator.config.json import parse_json
from orchestrator.text.strings import make_storable
from triggers.engine import intake
from triggers.webhook.models import Scheme, WebhookTrigger
from triggers.webhook.signatures import is_genuine

MAX_BODY = 2**20
DELIVERY_HEADERS = ("webhook-id", "X-GitHub-Delivery", "Idempotency-Key")


@csrf_exempt
@require_POST
def receive(request: HttpRequest, name: str) -> JsonResponse:
    if len(body := request.read(MAX_BODY + 1)) > MAX_BODY:
        return JsonResponse({"detail": "The body is over 1 MB."}, status=413)
    trigger = WebhookTrigger.objects.select_related("totals", "health").filter(name=clean_name(name)).first()
    if trigger is None:
        return JsonResponse({"detail": "There is no such webhook."}, status=404)
    if not is_genuine(trigger.scheme, trigger.secret, request.headers, body):
        return JsonResponse(
            {"detail": f"The secret or signature is wrong. The scheme is {trigger.scheme}."}, status=401
        )
    delivery = next(filter(None, map(request.headers.get, DELIVERY_HEADERS)), "")
    key, data = f"delivery:{delivery or uuid.uuid4().hex}", {"body": _content(body)}
    if trigger.scheme == Scheme.GITHUB:
        data["event"] = request.headers.get("X-GitHub-Event")
    if trigger.matches(data["body"], data):
        event = intake.record(trigger, key, data, title=delivery)
    else:
        event = intake.skip(trigger, key, data, f"It runs only{trigger.where_in_words()}.", title=delivery)
    return JsonResponse({"key": key, "duplicate": event is None}, status=202)


def _content(body: bytes) -> Any:
    try:
        content = make_storable(parse_json(body))
        check_data(content)
    except (ValueError, RecursionError, ValidationError):
        return body.decode(errors="replace")
    return content
