"""Two people act on a trigger at the same time."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from orchestrator.access.caller import Caller
from orchestrator.db.locks import LockTimeout
from robots.models import Job
from tests.support.waiting import wait_for
from tests.support.world import apply, trigger
from triggers.engine import actions, pauses, state
from triggers.engine.run_again import run_again


def is_a_lock_awaited():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks")
def test_a_trigger_that_is_enabled_while_its_calendar_is_saved_keeps_its_next_run(transactional_db):
    apply("""
        calendars: [{name: c}]
        processes: [{name: p, command: ["true"]}]
        triggers: [{name: t, process: p, enabled: false, calendar: c, schedule: {cron: 0 9 * * *}}]
    """)

    def save_calendar():
        try:
            apply("calendars: [{name: c, days_off: [2027-12-24]}]")
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        pauses.enable(trigger(), Caller.command_line())
        saved = pool.submit(save_calendar)
        wait_for(is_a_lock_awaited)
    saved.result()
    assert trigger().timer.next_due


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks")
def test_run_again_does_not_pass_a_backfill_of_the_same_trigger(transactional_db):
    apply("{processes: [{name: p, command: [x]}], triggers: [{name: t, process: p, schedule: {cron: 0 9 * * *}}]}")
    caller = Caller.command_line()
    job = actions.start_test(trigger(), caller)
    actions.stop_job(job, caller, interrupt=False)

    def repeat_job():
        try:
            run_again(job, caller)
        finally:
            connection.close()

    # A backfill has this lock from finding that a firing has no job until it has asked for one.
    with ThreadPoolExecutor(1) as pool, transaction.atomic(), state.locked(trigger()), pytest.raises(LockTimeout):
        pool.submit(repeat_job).result()
    assert Job.objects.count() == 1


def test_a_reset_reads_the_trigger_again_and_does_not_use_an_outdated_copy(given, api):
    given("enabled: false, schedule: {cron: 0 9 * * *}")
    outdated = trigger()
    api.post("/triggers/t/enable")
    actions.reset(outdated, Caller.command_line())
    assert trigger().timer.next_due
