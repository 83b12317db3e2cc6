"""Tests which mail a trigger treats as new, also after its settings or the server have changed."""

from datetime import timedelta

import pytest
from django.utils import timezone
from imapclient import IMAPClient

from mailwatch.models import Mailbox, MailTrigger
from mailwatch.protocols.imap import ImapSession
from mailwatch.source import MailSource
from tests.support.mail import Account, compose
from tests.support.world import events, jobs, outcomes, trigger


def test_each_new_mail_gets_one_job_and_old_mail_gets_none(scenario, account, protocol):
    scenario.save_mailbox(account.entry(protocol))
    account.deliver("old")
    scenario.save_trigger()
    account.deliver("twin", "twin")
    assert scenario.poll(3) == ["twin", "twin"]
    assert len(jobs()) == 2
    scenario.save_trigger("include_existing: true, unread_only: false", name="all")
    assert scenario.poll(name="all") == ["old", "twin", "twin"]


def test_mail_that_arrives_during_a_pause_is_recorded_afterwards(scenario, account, api):
    scenario.save_trigger()
    api.post("/triggers/t/disable")
    account.deliver("meanwhile")
    assert scenario.poll() == []
    api.post("/triggers/t/enable")
    assert scenario.poll() == ["meanwhile"]


def test_the_backlog_of_a_pause_can_be_counted_and_skipped(scenario, account, api, protocol):
    scenario.save_mailbox(account.entry(protocol))
    account.deliver("old")
    scenario.save_trigger()
    api.post("/triggers/t/disable")
    account.deliver("meanwhile")
    assert MailSource().backlog_size(trigger()) == 1
    MailSource().skip_backlog(trigger())
    api.post("/triggers/t/enable")
    account.deliver("afterwards")
    assert scenario.poll() == ["afterwards"]


@pytest.mark.parametrize(("jobs_setting", "count"), [("each", 3), ("batch", 1)])
def test_mail_waits_unread_until_there_are_min_mails(scenario, account, jobs_setting, count):
    scenario.save_trigger(f"min_mails: 3, jobs: {jobs_setting}", "max_concurrent: 1")
    account.deliver("a", "b")
    scenario.poll(2)
    assert (account.contents(), events()[0].reason) == (
        ["a", "b"],
        "This trigger has 2 mails, and waits until it has 3.",
    )
    account.deliver("c")
    scenario.poll()
    assert len(scenario.robot.work()) == count
    assert outcomes() == ["started"] * 3


def test_seen_mail_is_recognized_by_its_content_after_uidvalidity_changes(scenario, account):
    account.deliver("before", folder="In")
    scenario.save_trigger("folder: In, mark_read: false")
    account.deliver("handled", folder="In")
    assert scenario.poll() == ["handled"]
    with account.client() as client:
        client.delete_folder("In")
    account.deliver("new", folder="In")
    scenario.poll()
    account.deliver("before", "handled", "handled", folder="In")
    assert scenario.poll(2) == ["handled", "new", "handled"]


def test_after_a_change_of_account_its_existing_mail_is_old(scenario, account, server):
    scenario.save_trigger()
    account.deliver("a1", "a2")
    scenario.poll()
    other = Account(server)
    other.deliver("b0")
    scenario.save_mailbox(other.entry())
    other.deliver("b1")
    assert scenario.poll() == ["a1", "a2", "b1"]


def test_mail_that_arrives_between_the_save_and_the_first_good_poll_is_new(scenario, account, protocol):
    def deliver(subject, minutes):
        at = timezone.now() + timedelta(minutes=minutes)
        account.deliver(f"Received: by mx; {at:%d %b %Y %H:%M:%S +0000}\r\n".encode() + compose(subject), at=at)

    scenario.move_clock_to_the_past()
    deliver("old", -5)
    scenario.save_mailbox(account.entry(protocol, password="wrong"))
    scenario.save_trigger()
    deliver("new", 1)
    assert scenario.poll(minutes=2) == []
    scenario.save_mailbox(account.entry(protocol))
    assert scenario.poll() == ["new"]


def test_fixing_a_mail_folder_or_a_host_name_loses_no_mail(scenario, account):
    scenario.move_clock_to_the_past()
    account.deliver("old", folder="Invoices", at=timezone.now() - timedelta(hours=1))
    scenario.save_trigger("folder: Invoces, after: delete")
    account.deliver("first", folder="Invoices")
    scenario.save_trigger("folder: Invoices")
    assert scenario.poll() == ["first"]
    account.deliver("second", folder="Invoices")
    scenario.save_mailbox(account.entry(host="localhost"))
    assert scenario.poll() == ["first", "second"]
    scenario.robot.work()
    scenario.poll(2)
    assert account.contents("Invoices") == ["old"]


def test_mail_folders_that_differ_only_in_case_are_scanned_separately(scenario, account):
    account.deliver("upper", folder="Orders")
    account.deliver("lower", folder="orders")
    scenario.save_trigger("folder: Orders, include_existing: true", name="u")
    scenario.save_trigger("folder: orders, include_existing: true")
    assert (scenario.poll(), scenario.poll(name="u")) == (["lower"], ["upper"])


def test_switching_to_a_renamed_mail_folder_loses_no_mail(scenario, account):
    scenario.move_clock_to_the_past()
    account.deliver("old", folder="Invoices", at=timezone.now() - timedelta(hours=1))
    scenario.save_trigger("folder: Invoices, mark_read: false")
    account.deliver("handled", folder="Invoices", at=timezone.now())
    assert scenario.poll() == ["handled"]
    with account.client() as client:
        client.rename_folder("Invoices", "Bills")
    account.deliver("meanwhile", folder="Bills", at=timezone.now() + timedelta(minutes=5))
    scenario.poll(hours=1)
    scenario.save_trigger("folder: Bills")
    assert scenario.poll(minutes=5) == ["handled", "meanwhile"]


def test_a_location_is_computed_as_in_earlier_releases():
    """Cursors and event keys contain it, so another value would make every trigger start again."""
    mailbox = Mailbox(protocol="imap", host="Mail.example.com", login="ap", shared_mailbox="team")
    assert MailTrigger(mailbox=mailbox, mail_folder="Invoices / År.2027").location == "616c5c480336dc9f"


def test_a_mail_whose_headers_cannot_be_parsed_blocks_no_other(scenario, account, api):
    scenario.save_trigger()
    # Python's parser raises TypeError when a parameter is given both whole and in sections.
    account.deliver(b"Subject: odd\r\nContent-Type: text/plain; a*=x; a*0=y\r\n\r\nText\r\n", "next")
    assert api.post("/triggers/t/test-mail")["matching"] == 1
    scenario.poll(2)
    assert outcomes() == ["failed", "started"]


def test_mail_that_arrives_during_a_scan_is_found_on_a_server_without_uidnext(scenario, account, monkeypatch):
    select_folder, fetch_content = IMAPClient.select_folder, ImapSession.fetch_content

    def select_without_uidnext(*args, **kwargs):
        return {key: value for key, value in select_folder(*args, **kwargs).items() if key != b"UIDNEXT"}

    def deliver_and_fetch(session, uid):
        monkeypatch.setattr(ImapSession, "fetch_content", fetch_content)
        account.deliver("second")
        session.client.noop()
        return fetch_content(session, uid)

    monkeypatch.setattr(IMAPClient, "select_folder", select_without_uidnext)
    scenario.save_trigger()
    account.deliver("first")
    monkeypatch.setattr(ImapSession, "fetch_content", deliver_and_fetch)
    assert scenario.poll(2) == ["first", "second"]
