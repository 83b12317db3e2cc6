"""The pages of mailboxes and mail triggers."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from mailwatch import retrieval
from mailwatch.models import Mailbox, MailTrigger
from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.forms import Chooser
from orchestrator.console.menu import Menu
from triggers.console.kind import KindAdmin, after_success_chooser
from triggers.console.polled import PolledAdmin
from triggers.polling.oauth import OAUTH_FIELDS

LOGIN_CHOOSER = Chooser[Mailbox](
    "login_by",
    "Login by",
    {
        "password": ("Password", ("password",)),
        "oauth": ("OAuth2 (for Microsoft 365 and Gmail)", OAUTH_FIELDS),
    },
    current=lambda mailbox: "oauth" if mailbox.has_value("oauth") else "password",
)


@admin.register(Mailbox)
class MailboxAdmin(PolledAdmin[Mailbox]):
    trigger_model = MailTrigger
    trigger_field = "mailbox"

    menu = Menu("Connect", 0, "mail")
    list_display = ["name", "login", "host", "status", "last_good_poll", "folder"]
    empty_hint = "A mailbox is an IMAP or POP3 account whose mail can start jobs."
    tabs = {
        "Main": ("name", "protocol", "host", "security", "login", "login_by", "password", *OAUTH_FIELDS, "poll_every"),
        "More": ("port", "shared_mailbox", "ca_file", "encoding"),
    }
    choosers = (LOGIN_CHOOSER,)

    @Action("Test", "play_arrow", "tested", is_atomic=False)
    def test(self, request: HttpRequest, mailbox: Mailbox) -> str:
        audit.record(caller_of(request), "tested", mailbox)
        return retrieval.test_connection(mailbox)


@admin.register(MailTrigger)
class MailTriggerAdmin(KindAdmin[MailTrigger]):
    choosers = (after_success_chooser(MailTrigger),)

    @Action("Test mail retrieval", "mark_email_read", "tested", is_atomic=False, is_bulk=False)
    def test_retrieval(self, request: HttpRequest, trigger: MailTrigger) -> HttpResponse:
        audit.record(caller_of(request), "tested the retrieval of", trigger)
        preview = retrieval.preview(trigger)
        title = f"Mail for {trigger}"
        return display.page(request, "mailwatch/retrieval.html", title, preview=preview, trigger=trigger)
