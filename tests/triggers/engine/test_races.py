"""When two people change a trigger at the same time, it must not end up enabled with no next run."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from orchestrator.access.caller import Caller
from tests.support.waiting import wait_for
from tests.support.world import apply, trigger
from triggers.engine import actions, pauses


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


def test_a_reset_reads_the_trigger_again_and_does_not_use_an_outdated_copy(given, api):
    given("enabled: false, schedule: {cron: 0 9 * * *}")
    outdated = trigger()
    api.post("/triggers/t/enable")
    actions.reset(outdated, Caller.command_line())
    assert trigger().timer.next_due
