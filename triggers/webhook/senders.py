"""What the senders of each scheme do in their own way, apart from signing."""

from collections.abc import Mapping

from orchestrator.text.json_value import JsonValue
from triggers.engine.conditions import get_by_path
from triggers.webhook.bodies import Body, parse_json_or_keep
from triggers.webhook.models import Scheme

# A sender that retries a delivery sends the same id again, in one of these headers or in this field of the body.
DELIVERY_ID_HEADERS = ("webhook-id", "svix-id", "X-GitHub-Delivery", "Idempotency-Key")
DELIVERY_ID_FIELDS: dict[str, str] = {Scheme.STRIPE: "id", Scheme.SLACK: "event_id"}


def build_data(scheme: str, headers: Mapping[str, str], body: Body) -> dict[str, JsonValue]:
    """Returns the event's data."""
    data = {"body": body.value}
    payload = get_by_path(body.value, "payload")
    # These two send their JSON as the only field of a form.
    if scheme in (Scheme.GITHUB, Scheme.SLACK) and body.is_form and isinstance(payload, str):
        data["body"] = parse_json_or_keep(payload)
    if scheme == Scheme.GITHUB:
        data["event"] = headers.get("X-GitHub-Event")
    if body.is_form and body.files:
        data["file_fields"] = [file.field_name for file in body.files]
    return data


def find_delivery_id(scheme: str, headers: Mapping[str, str], body: Body) -> str:
    """Empty if the sender has given none."""
    if scheme in DELIVERY_ID_FIELDS:
        delivery_id = get_by_path(body.value, DELIVERY_ID_FIELDS[scheme])
        if delivery_id and isinstance(delivery_id, str):
            return delivery_id
    for header in DELIVERY_ID_HEADERS:
        if headers.get(header):
            return headers[header]
    return ""


def answer_handshake(scheme: str, body: Body) -> dict[str, object] | None:
    """Returns the answer if the request only checks the address, and otherwise None."""
    if scheme != Scheme.SLACK:
        return None
    if get_by_path(body.value, "type") == "url_verification":
        return {"challenge": get_by_path(body.value, "challenge")}
    if get_by_path(body.value, "ssl_check") == "1":
        return {}
    return None


def is_ping(scheme: str, data: dict[str, JsonValue]) -> bool:
    return scheme == Scheme.GITHUB and data["event"] == "ping"


def needs_empty_answer(scheme: str, body: Body) -> bool:
    """For a command or a button, Slack shows its user any status but 200 as an error, and any body as a reply."""
    return scheme == Scheme.SLACK and body.is_form
