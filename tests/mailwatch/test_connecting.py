import socket
from unittest.mock import Mock
from urllib.parse import parse_qsl

import pytest
from django.core.exceptions import ValidationError

from mailwatch.models import Mailbox
from orchestrator.models import Alert
from tests.support.dovecot import Tls
from tests.support.mail import Account, certificate, mail_server
from tests.support.waiting import free_port
from tests.support.web import web_server
from tests.support.world import apply
from triggers.polling.models import PollState

BOTH = pytest.mark.parametrize("protocol", ["imap", "pop3"])


def says_so(watch, api, start):
    """On the Test button and on the trigger."""
    watch.poll(minutes=10)
    assert api.refusal("POST", "/triggers/t/test-mail")[1].startswith(start)
    assert api.get("/triggers/t")["last_error"].startswith(start)


@BOTH
def test_a_wrong_password_says_so_once_and_backs_off(watch, account, api, protocol):
    watch.mailbox(account.entry(protocol, password="not-this"))
    watch.trigger()
    says_so(watch, api, "Login: ")
    watch.poll(30, seconds=10)
    assert (PollState.objects.get().failures, Alert.objects.count()) == (3, 1)
    watch.mailbox(account.entry(protocol))
    watch.poll()
    assert (api.get("/mailboxes/box")["status"], Alert.objects.filter(ended_at=None).count()) == ("working", 0)


def test_a_missing_folder_says_so_and_holds_up_no_other_trigger(watch, account, api):
    watch.trigger("folder: Nowhere")
    watch.trigger(name="fine")
    says_so(watch, api, "Folder: there is no Nowhere")
    account.deliver("a")
    assert watch.poll(name="fine") == ["a"]


def test_a_closed_port_says_so(watch, account, api):
    watch.mailbox(account.entry(port=free_port()))
    watch.trigger()
    says_so(watch, api, "Connection: ")


@BOTH
@pytest.mark.parametrize("security", ["ssl", "starttls"])
def test_a_certificate_must_be_trusted(watch, api, tmp_path, protocol, security):
    tls = Tls(*certificate(tmp_path), free_port(), free_port())
    with mail_server(tls=tls) as server:
        port = {"port": tls.imaps_port if protocol == "imap" else tls.pop3s_port} if security == "ssl" else {}
        watch.mailbox(Account(server).entry(protocol, security=security, **port))
        watch.trigger()
        says_so(watch, api, "Certificate: ")
        watch.mailbox({"name": "box", "ca_file": str(tls.cert)})
        assert api.post("/mailboxes/box/test")["detail"].startswith("It works.")


@pytest.mark.parametrize(
    "typed", ["Fakturaer/År 2027", "fakturaer\\år 2027", "Fakturaer|År 2027", "INBOX.Fakturaer.År 2027"]
)
def test_a_nested_folder_may_be_typed_with_any_separator(watch, typed):
    with mail_server(separator=".", prefix="INBOX.") as server:
        watch.mailbox((account := Account(server)).entry())
        account.deliver("a", folder="INBOX.Fakturaer.År 2027")
        watch.trigger(f"folder: '{typed}', include_existing: true, after: move, move_to: Done")
        assert watch.poll() == ["a"]
        watch.robot.work()
        watch.poll()
        assert account.contents("INBOX.Done") == ["a*"]


def test_a_password_need_not_be_ascii(watch, api):
    with mail_server(extra="passdb {\n driver = static\n args = password=blåbær nodelay=y\n}") as server:
        watch.mailbox(Account(server).entry(password="blåbær"))
        assert api.post("/mailboxes/box/test")["detail"].startswith("It works.")


def test_a_shared_mailbox_is_read_in_place_of_the_own_one(watch):
    shared = """
        namespace {
          type = shared
          separator = /
          prefix = shared/%%u/
          location = maildir:%%h/Maildir
          list = children
          subscriptions = no
        }
    """
    with mail_server(extra=shared) as server:
        clerk, team = Account(server), Account(server)
        clerk.deliver("private"), team.deliver("for the team")
        watch.mailbox(clerk.entry(shared_mailbox=team.login))
        watch.trigger("include_existing: true")
        assert watch.poll() == ["for the team"]


@BOTH
def test_oauth_logs_in_with_a_token_and_keeps_each_new_refresh_token(watch, protocol):
    given = []

    def answer(request):
        given.append(dict(parse_qsl(request.body.decode()))["refresh_token"])
        return {"access_token": server.password, "expires_in": 3600} | (
            {"refresh_token": "second"} if len(given) == 1 else {}
        )

    # The static password database takes the token for the password.
    with mail_server(extra="auth_mechanisms = plain login xoauth2") as server, web_server(answer) as provider:
        account = Account(server)
        entry = account.entry(
            protocol, password=None, oauth={"token_url": provider.url, "client_id": "c", "refresh_token": "first"}
        )
        watch.mailbox(entry)
        watch.trigger()
        account.deliver("a")
        assert watch.poll(3) == ["a"]
        watch.mailbox(entry | {"description": "applied again"})
        watch.poll(2, hours=1)
    assert given == ["first", "second", "second"]


def test_retrieval_shows_what_matches_and_changes_nothing(watch, account, api):
    account.deliver("invoice 1", "other", "invoice 2")
    watch.trigger("subject: [invoice], after: delete", "enabled: false")
    result = api.post("/triggers/t/test-mail")
    assert (result["total"], [mail["subject"] for mail in result["first"]]) == (3, ["invoice 1", "invoice 2"])
    assert account.contents() == ["invoice 1", "other", "invoice 2"]


def test_changing_the_host_asks_for_the_password_again(watch, account):
    with pytest.raises(ValidationError, match="password: Give it again"):
        apply("mailboxes: [{name: box, host: localhost}]")
    watch.mailbox(account.entry(host="localhost"))


def test_an_unknown_host_says_so(watch, api, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", Mock(side_effect=socket.gaierror))
    watch.trigger()
    says_so(watch, api, "Name: ")


def test_us_ascii_refuses_a_password_that_the_server_would_not_take(watch, account):
    with pytest.raises(ValidationError, match="password: It has characters that are not US-ASCII"):
        watch.mailbox(account.entry(encoding="us-ascii", password="blåbær"))


@pytest.mark.parametrize(
    ("oauth", "host", "token_url", "scope"),
    [
        (
            "provider: microsoft, tenant: t, client_secret: s",
            "outlook.office365.com",
            "https://login.microsoftonline.com/t/oauth2/v2.0/token",
            "https://outlook.office365.com/.default",
        ),
        (
            "provider: microsoft, tenant: t, refresh_token: r",
            "outlook.office365.com",
            "https://login.microsoftonline.com/t/oauth2/v2.0/token",
            "https://outlook.office.com/IMAP.AccessAsUser.All offline_access",
        ),
        ("provider: gmail, refresh_token: r", "imap.gmail.com", "https://oauth2.googleapis.com/token", ""),
    ],
)
def test_a_provider_brings_its_addresses_and_scope(world, oauth, host, token_url, scope):
    [change] = apply(f"mailboxes: [{{name: box, login: ap, oauth: {{client_id: c, {oauth}}}}}]", dry_run=True)
    mailbox = change.subject
    assert (mailbox.address, mailbox.token_url, mailbox.usual_scope()) == ((host, 993), token_url, scope)


def test_a_mailbox_whose_triggers_are_paused_shows_no_next_poll(watch, api, admin_client):
    watch.trigger()
    page, resting = Mailbox.objects.get().get_absolute_url(), "None, since no trigger is active."
    assert resting not in admin_client.get(page).text
    api.post("/triggers/t/disable")
    assert resting in admin_client.get(page).text
