"""Adds the API routes that test a mailbox and a mail trigger."""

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
    mailbox = fetch_named(request, Mailbox.objects.all(), Role.OPERATOR, name)
    return {"detail": retrieval.test_connection(mailbox)}


@router.post("/triggers/{name}/test-mail")
def test_mail_retrieval(request: HttpRequest, name: str) -> Json:
    """Returns how many mails match the trigger, and the first few of them. It changes nothing."""
    trigger = fetch_named(request, MailTrigger.objects.all(), Role.OPERATOR, name)
    return asdict(retrieval.preview(trigger))
