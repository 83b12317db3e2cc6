"""Tests what becomes of mail that a trigger does not take, and how it can still be run."""

import re
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from mailwatch.matching import ALREADY_READ, matches
from mailwatch.models import MailTrigger
from mailwatch.parsing import message
from mailwatch.recording import REPEAT
from operations import retention
from tests.support.mail import compose, with_id
from tests.support.world import events, jobs, outcomes, trigger
from triggers.engine.explain import explain

SENDERS = [
    "billing@acme.test",
    "nobilling@acme.test",
    "billing@acme.test.other.test",
    "billing@mail.acme.test",
    "billing@notacme.test",
    "acme.test@other.test",
    '"billing@acme.test" <x@other.test>',
]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Billing@Acme.test", [0]),
        ("Acme Inc. <billing@acme.test>", [0]),
        ("Acme <billing@acme.test>; X <x@other.test>", [0, 6]),
        ("mailto:billing@acme.test", [0]),
        ("billing@", [0, 2, 3, 4]),
        ("@acme.test", [0, 1]),
        ("acme.test", [0, 1, 3]),
        ("*billing@acme.test", [0, 1]),
        ("billing@*.test", [0, 2, 3, 4]),
        ("*.acme.test", [3]),
        ("*@acme*", [0, 1, 2]),
        ("billing", [0, 1, 2, 3, 4, 6]),
    ],
)
def test_a_sender_matches_by_whole_parts(value, expected):
    mails = [message.parse(f"From: {sender}\r\n\r\n".encode()) for sender in SENDERS]
    assert [index for index, mail in enumerate(mails) if matches(MailTrigger(sender=[value]), mail)] == expected


def test_a_filtered_mail_is_a_skipped_event_that_replay_fetches_and_runs(scenario, account, api, protocol):
    scenario.save_mailbox(account.entry(protocol))
    scenario.save_trigger("attachments: ['*.pdf'], after: delete")
    account.deliver(compose("scan", "Private text", a_tif=b"II"))
    scenario.poll()
    [event] = events()
    assert (event.outcome, event.title, event.data["sender"]) == ("skipped", "scan", "billing@example.com")
    assert ("body" in event.data, event.files.count()) == (False, 0)
    assert "does not match the attachments filter (*.pdf)" in explain(trigger(), event.at)[0]

    api.post(f"/events/{event.pk}/replay")
    [job] = scenario.robot.take()
    [replay] = scenario.robot.job_specs[job]["events"]
    assert (replay["data"]["body"], replay["files"][0]["name"]) == ("Private text", "a.tif")
    scenario.robot.finish(job)
    scenario.poll(2)
    assert account.contents() == []
    status, detail = api.refusal("POST", f"/events/{event.pk}/replay")
    assert (status, "no longer in its mail folder" in detail, len(jobs())) == (409, True, 1)


def test_the_event_of_a_filtered_mail_is_kept_for_30_days(scenario, account):
    scenario.save_trigger("subject: [invoice]")
    account.deliver("invoice", "holiday")
    scenario.poll()
    scenario.robot.work()
    for days, expected in [(29, ["invoice", "holiday"]), (2, ["invoice"])]:
        scenario.world.jump(timezone.now() + timedelta(days=days))
        retention.prune(timedelta(seconds=10))
        assert scenario.poll() == expected


def test_a_mail_that_somebody_opens_before_the_poll_runs_by_default(scenario, account):
    account.deliver("old read", flags=["\\Seen"])
    account.deliver("old unread")
    scenario.save_trigger("include_existing: true")
    scenario.save_trigger("include_existing: true, unread_only: true", name="strict")
    account.deliver("new read", flags=["\\Seen"])
    assert (scenario.poll(), outcomes()) == (["old unread", "new read"], ["started", "started"])
    assert [event.reason for event in events("strict")][1:] == [ALREADY_READ]


def test_a_mail_that_is_archived_and_moved_back_is_a_skipped_repeat(scenario, account):
    scenario.save_trigger()
    account.deliver(with_id(compose("invoice"), "1"))
    account.deliver(folder="Archive")
    scenario.poll()
    account.move_all("INBOX", "Archive")
    account.move_all("Archive", "INBOX")
    account.deliver(with_id(compose("invoice", "Corrected"), "1"))
    scenario.poll(2)
    assert (outcomes(), events()[1].reason) == (["started", "skipped", "started"], REPEAT)


def test_a_filtered_mail_that_is_moved_back_is_no_repeat_and_runs_only_once(scenario, account, api):
    scenario.save_trigger("subject: [invoce]")
    account.deliver(with_id(compose("invoice"), "1"))
    account.deliver(folder="Archive")
    scenario.poll()
    account.move_all("INBOX", "Archive")
    scenario.save_trigger("subject: [invoice]")
    account.move_all("Archive", "INBOX")
    scenario.poll(2)
    assert outcomes() == ["skipped", "started"]


@pytest.mark.parametrize(
    ("fields", "hint"),
    [
        ("attachments: [.xlsx]", "Write *.xlsx."),
        ("attachments: [pdf]", "Write *.pdf."),
        ("attachments: ['*.pdf;*.xml']", "by itself"),
        ("sender: 'Acme, Inc. <billing@acme.test>'", "only the address"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused_with_a_hint(scenario, fields, hint):
    with pytest.raises(ValidationError, match=re.escape(hint)):
        scenario.save_trigger(fields)


def test_a_stored_filter_with_a_mistake_warns_and_does_not_block_other_edits(scenario, api):
    scenario.save_trigger("""attachments: ['1/2027*'], sender: '"Doe, J" <j@acme.test>, *acme*, B <b@acme.test>'""")
    MailTrigger.objects.update(attachments=[".xlsx"])
    [warning] = api.ok("PATCH", "/triggers/t", {"description": "New"})["warnings"]
    assert "Write *.xlsx." in warning
