import socket
import tracemalloc
from contextlib import contextmanager, suppress
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from mailwatch import imap, session
from mailwatch.reading import WAS_READ
from queues.models import Item
from tests.support.mail import Account, compose, mail_server
from tests.support.proxy import Proxy
from tests.support.world import apply, events, jobs, outcomes
from triggers.engine.events import Event
from triggers.polling import runner
from triggers.polling.models import PollState

BOTH = pytest.mark.parametrize("protocol", ["imap", "pop3"])


class Spy(Proxy):
    """Notes the commands, and cuts the connection at the one with this number."""

    def __init__(self, port):
        super().__init__(port)
        self.commands, self.cut_at = [], None

    def passes(self, data, from_client):
        self.commands += [data.decode(errors="replace")] if from_client else []
        return len(self.commands) != self.cut_at


@BOTH
def test_each_new_mail_makes_one_job_and_older_mail_none(watch, account, protocol):
    watch.mailbox(account.entry(protocol))
    account.deliver("old")
    watch.trigger()
    account.deliver("twin", "twin")
    assert watch.poll(3) == ["twin", "twin"]
    assert len(jobs()) == 2
    watch.trigger("include_existing: true, unread_only: false", name="all")
    assert watch.poll(name="all") == ["old", "twin", "twin"]


def test_mail_is_marked_when_its_job_exists_and_other_mail_is_left_as_it_was(watch, account):
    watch.trigger("subject: [invoice]", "only_between: 09:00-17:00")
    account.deliver("invoice 1", "holiday", "invoice 2", "invoice 3")
    account.deliver("invoice read", flags=["\\Seen"])
    account.deliver("invoice deleted", flags=["\\Deleted"])
    before = account.contents()
    assert watch.poll(2) == ["invoice 1", "invoice 2", "invoice 3", "invoice read"]
    assert (events()[3].outcome, events()[3].reason) == ("skipped", WAS_READ)
    assert [file.name for file in events()[3].files.all()] == ["mail.eml"]
    assert account.contents() == before
    watch.poll(2, hours=1)
    assert account.contents()[:4] == ["invoice 1*", "holiday", "invoice 2", "invoice 3"]
    assert len(watch.robot.work()) == 3


@pytest.mark.parametrize(
    ("after", "capabilities", "left"),
    [("delete", "", []), ("move", "", []), ("move", "UIDPLUS", []), ("move", "IDLE", ["good*-"])],
)
def test_mail_is_removed_only_after_success_and_nobody_elses_is_expunged(watch, after, capabilities, left):
    extra = f"imap_capability = IMAP4rev1 {capabilities}" if capabilities else ""
    with mail_server(extra=extra) as server:
        watch.mailbox((account := Account(server)).entry())
        watch.trigger(f"after: {after}, move_to: Done|2027")
        account.deliver("theirs", flags=["\\Deleted"])
        account.deliver("bad", "good")
        watch.poll(2)
        bad, good = watch.robot.take()
        watch.robot.finish(bad, exit_code=1)
        watch.robot.finish(good)
        watch.poll(2)
        assert [subject.replace("-*", "*-") for subject in account.contents()] == ["theirs-", "bad*", *left]
        assert after == "delete" or account.contents("Done/2027") == ["good*"]


def test_one_trigger_never_hides_a_mail_from_another_even_a_paused_one(watch, account, api):
    watch.trigger("after: delete", name="first")
    watch.trigger()
    api.post("/triggers/t/disable")
    account.deliver("one")
    watch.poll(2)
    watch.robot.work()
    assert (watch.poll(2), account.contents()) == (["one"], ["one*"])
    api.post("/triggers/t/enable")
    watch.robot.work()
    assert (watch.poll(2), account.contents(), len(jobs())) == (["one"], [], 2)


def test_a_paused_trigger_keeps_its_place(watch, account, api):
    watch.trigger()
    api.post("/triggers/t/disable")
    account.deliver("meanwhile")
    assert watch.poll() == []
    api.post("/triggers/t/enable")
    assert watch.poll() == ["meanwhile"]


@pytest.mark.parametrize(("jobs_setting", "count"), [("each", 3), ("batch", 1)])
def test_mail_waits_unread_for_the_threshold(watch, account, jobs_setting, count):
    watch.trigger(f"min_mails: 3, jobs: {jobs_setting}", "max_concurrent: 1")
    account.deliver("a", "b")
    watch.poll(2)
    assert (account.contents(), events()[0].reason) == (["a", "b"], "It has 2 mails, and goes on at 3.")
    account.deliver("c")
    watch.poll()
    assert len(watch.robot.work()) == count
    assert outcomes() == ["started"] * 3


def test_mail_goes_into_a_queue_with_its_files(watch, account, api):
    apply(
        "queues: [{name: q, unique_references: true}]\ntriggers: [{name: t, to_queue: q, mail: {mailbox: box, after: delete}}]"
    )
    account.deliver(*[compose("same", a_pdf=b"%PDF")] * 2)
    watch.poll(2)
    item = api.get("/queues/q/items")["items"][0]
    assert (Item.objects.count(), item["data"]["subject"], account.contents()) == (2, "same", [])
    assert [(file["name"], file["role"]) for file in item["files"]] == [("a.pdf", ""), ("mail.eml", "raw")]
    assert api.get(f"/items/{item['id']}/files/{item['files'][0]['id']}") == "%PDF"


def test_after_a_new_uidvalidity_old_mail_is_known_by_its_content(watch, account):
    account.deliver("before", folder="In")
    watch.trigger("folder: In, mark_read: false")
    account.deliver("handled", folder="In")
    assert watch.poll() == ["handled"]
    with account.client() as client:
        client.delete_folder("In")
    account.deliver("new", folder="In")
    watch.poll()
    account.deliver("before", "handled", "handled", folder="In")
    assert watch.poll(2) == ["handled", "new", "handled"]


def test_another_account_starts_afresh(watch, account, server):
    watch.trigger()
    account.deliver("a1", "a2")
    watch.poll()
    (other := Account(server)).deliver("b0")
    watch.mailbox(other.entry())
    other.deliver("b1")
    assert watch.poll() == ["a1", "a2", "b1"]


@BOTH
def test_mail_that_came_before_a_late_first_poll_is_new(watch, account, protocol):
    def deliver(subject, minutes):
        at = timezone.now() + timedelta(minutes=minutes)
        account.deliver(f"Received: by mx; {at:%d %b %Y %H:%M:%S +0000}\r\n".encode() + compose(subject), at=at)

    # Dovecot stores no time that lies ahead of its own clock.
    watch.world.jump("2024-01-01 08:00")
    deliver("old", -5)
    watch.mailbox(account.entry(protocol, password="wrong"))
    watch.trigger()
    deliver("new", 1)
    assert watch.poll(minutes=2) == []
    watch.mailbox(account.entry(protocol))
    assert watch.poll() == ["new"]


@BOTH
def test_a_connection_dropped_at_any_command_leaves_one_job_per_mail(watch, account, protocol):
    with Spy(account.entry(protocol)["port"]) as spy:
        watch.mailbox(account.entry(protocol, port=spy.port))
        watch.trigger("after: delete")
        subjects = [f"cut at {step}" for step in range(1, 24)]
        for step, subject in enumerate(subjects, start=1):
            account.deliver(subject)
            spy.cut_at = len(spy.commands) + step
            watch.poll(seconds=20)
            watch.robot.work()
            spy.cut_at = None
            watch.poll(seconds=20)
        watch.robot.work()
        assert watch.poll(3) == subjects
    assert (len(jobs()), account.contents()) == (len(subjects), [])


@BOTH
def test_a_poller_killed_at_any_step_leaves_one_job_per_mail(watch, account, protocol, monkeypatch):
    class Killed(BaseException):
        pass

    watch.mailbox(account.entry(protocol))
    watch.trigger("after: delete")
    storing, subjects = runner.Poll.storing, []
    for step in range(14):
        survive = Mock(side_effect=[*range(step), *[Killed] * 9])

        @contextmanager
        def dying(visit, survive=survive):
            with storing(visit):
                yield
                survive()  # before the commit
            survive()  # after it

        subjects += (pair := [f"{step}a", f"{step}b"])
        account.deliver(*pair)
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(runner.Poll, "storing", dying)
            watch.poll(seconds=20)
        watch.poll(seconds=20)
        watch.robot.work()
    assert watch.poll(3) == subjects
    assert (len(jobs()), account.contents()) == (len(subjects), [])


def test_two_pollers_at_once_leave_one_job_per_mail(watch, account, monkeypatch):
    watch.trigger()
    account.deliver("a", "b", "c")
    fetch = imap.Imap.fetch

    def stall_past_the_lease(self, uid):
        if uid == "2":
            monkeypatch.setattr(imap.Imap, "fetch", fetch)
            runner.run(PollState.objects.get().pk)
            assert len(events()) == 1
            watch.poll(minutes=1)
        return fetch(self, uid)

    monkeypatch.setattr(imap.Imap, "fetch", stall_past_the_lease)
    assert watch.poll(2) == ["a", "b", "c"]


def test_a_poll_with_nothing_new_fetches_nothing_and_every_connection_is_closed(watch, account):
    account.deliver(*"abc")
    with Spy(account.server.imap_port) as spy:
        watch.mailbox(account.entry(port=spy.port))
        watch.trigger(), watch.trigger(name="second")
        watch.poll()
        spy.commands.clear()
        watch.poll(15)
    words = [command.split()[1] for command in spy.commands if command.strip()]
    assert words.count("LOGIN") == words.count("LOGOUT") == words.count("ID") == 15
    assert "UID" not in words


def test_a_mail_that_is_too_large_or_unreadable_fails_and_holds_up_no_other(watch, account, monkeypatch):
    monkeypatch.setattr("mailwatch.reading.MAX_MAIL", 200_000)
    watch.trigger()
    nested = b"Subject: deep\r\n" + b"Content-Type: message/rfc822\r\n\r\n" * 3000
    account.deliver(compose("large", a_bin=bytes(300_000)), nested, "fine")
    watch.poll()
    assert outcomes() == ["failed", "failed", "started"]
    assert events()[0].reason.startswith("It is larger than")


def test_a_server_that_hangs_times_out(watch, account, api, monkeypatch):
    monkeypatch.setattr(session, "TIMEOUT", 0.2)
    monkeypatch.setattr("mailwatch.cursors.BASELINE_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        watch.mailbox(account.entry(port=silent.getsockname()[1]))
        watch.trigger()
        watch.poll()
    assert api.get("/triggers/t")["last_error"].endswith("does not answer in time.")


def test_memory_does_not_grow_with_the_backlog(watch, account):
    def peak(count):
        account.deliver(*[compose("big", a_bin=bytes(200_000))] * count)
        watch.world.jump(timezone.now() + timedelta(seconds=2))
        tracemalloc.start()
        runner.run(PollState.objects.get().pk)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    watch.trigger()
    assert peak(10) + 8 * 2**20 > peak(100)
    assert Event.objects.count() == 110


@pytest.mark.parametrize("answer", [imap.IMAPClientError("could not be converted"), None])
def test_a_mail_that_the_server_withholds_is_waited_for_and_then_fails(watch, account, monkeypatch, answer):
    fetch, refuse = imap.Imap.fetch, Mock(side_effect=answer, return_value=None)
    monkeypatch.setattr(imap.Imap, "fetch", lambda self, uid: refuse() if uid == "1" else fetch(self, uid))
    watch.trigger()
    account.deliver("withheld", "fine")
    assert watch.poll(3, minutes=1) == []
    watch.poll(minutes=1)
    assert outcomes() == ["failed", "started"]


def test_mending_a_folder_or_a_host_name_loses_no_mail(watch, account):
    watch.world.jump("2024-01-01 08:00")  # Dovecot stores no time that lies ahead of its own clock.
    account.deliver("old", folder="Invoices", at=timezone.now() - timedelta(hours=1))
    watch.trigger("folder: Invoces, after: delete")
    account.deliver("first", folder="Invoices")
    watch.trigger("folder: Invoices")
    assert watch.poll() == ["first"]
    account.deliver("second", folder="Invoices")
    watch.mailbox(account.entry(host="localhost"))
    assert watch.poll() == ["first", "second"]
    watch.robot.work()
    watch.poll(2)
    assert account.contents("Invoices") == ["old"]


def test_folders_that_differ_only_in_case_are_kept_apart(watch, account):
    account.deliver("upper", folder="Orders"), account.deliver("lower", folder="orders")
    watch.trigger("folder: Orders, include_existing: true", name="u")
    watch.trigger("folder: orders, include_existing: true")
    assert (watch.poll(), watch.poll(name="u")) == (["lower"], ["upper"])


def test_following_a_folder_that_was_renamed_loses_no_mail(watch, account):
    watch.world.jump("2024-01-01 08:00")  # Dovecot stores no time that lies ahead of its own clock.
    account.deliver("old", folder="Invoices", at=timezone.now() - timedelta(hours=1))
    watch.trigger("folder: Invoices, mark_read: false")
    account.deliver("handled", folder="Invoices", at=timezone.now())
    assert watch.poll() == ["handled"]
    with account.client() as client:
        client.rename_folder("Invoices", "Bills")
    account.deliver("meanwhile", folder="Bills", at=timezone.now() + timedelta(minutes=5))
    watch.poll(hours=1)
    watch.trigger("folder: Bills")
    assert watch.poll(minutes=5) == ["handled", "meanwhile"]
