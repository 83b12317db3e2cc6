from dataclasses import asdict

from django.http import HttpRequest
from ninja import Router

from mailwatch import retrieval
from mailwatch.models import Mailbox, MailTrigger
from orchestrator.access.models import Role
from orchestrator.api.requests import Json, fetch_named

router = Router(tags=["mail"])


@router.post("/mailboxes/{name}/test")
def test_mailbox(request: HttpRequest, name: str) -> Json:
    return {"detail": retrieval.test_connection(fetch_named(request, Mailbox.objects.all(), Role.OPERATOR, name))}


@router.post("/triggers/{name}/test-mail")
def test_mail_retrieval(request: HttpRequest, name: str) -> Json:
    """How many mails match, and the first few. It changes nothing."""
    return asdict(retrieval.retrieve(fetch_named(request, MailTrigger.objects.all(), Role.OPERATOR, name)))
