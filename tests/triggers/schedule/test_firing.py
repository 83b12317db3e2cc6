from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestrator.config import documents
from tests.support.world import apply, events, jobs, outcomes, trigger, utc
from triggers import tasks
from triggers.engine.state.timer import TriggerTimer
from triggers.schedule.models import ScheduleTrigger
from triggers.schedule.preview import preview_file
from triggers.schedule.progress import ScheduleProgress

HOURLY = "schedule: {cron: 0 * * * *}"


def started(name="t"):
    return [f"{event.at:%d %H:%M}" for event in events(name) if event.outcome == "started"]


def test_a_firing_makes_one_job_however_often_the_tick_comes(world, given, api):
    robot = given(f"{HOURLY}, arguments: hello, priority: high")
    world.tick("2027-01-04 08:59:59.999")
    assert not events()
    world.tick("2027-01-04 09:00")
    world.tick()
    TriggerTimer.objects.update(next_due=utc("2027-01-04 09:00"))
    ScheduleProgress.objects.update(fired_through=None)
    world.tick()
    [job] = jobs()
    assert (job.arguments, job.priority) == ("hello", 3)
    assert api.get("/events?trigger=t")["items"][0].items() >= {
        ("key", "2027-01-04T09:00:00+00:00"), ("at", "2027-01-04T09:00:00.000000+00:00"), ("outcome", "started"), ("job", job.pk),
    }  # fmt: skip
    assert api.get("/triggers/t").items() >= {("status", "running"), ("next_run", "2027-01-04T10:00:00.000000+00:00")}
    robot.take()
    assert robot.orders[job.pk]["events"][0]["kind"] == "schedule"


def test_a_year_of_the_scheduler_gives_what_preview_printed(world):
    text = """
        calendars: [{name: dk, country: DK}]
        processes: [{name: p, command: ["true"]}]
        triggers:
          - &all {name: a, process: p, max_concurrent: 0, timezone: Europe/Copenhagen, schedule: {cron: "30 2 * * 0"}}
          - {<<: *all, name: b, calendar: dk, schedule: {repeat: monthly, working_day: last, at: [18:30]}}
          - {<<: *all, name: c, calendar: dk, schedule: {cron: "0 0 9 1,25 * ?", on_day_off: previous}}
          - {<<: *all, name: d, calendar: dk, only_between: 22:00-03:00, schedule: {repeat: weekly, every: 3, weekdays: [fri, sun], interval: 4h}}
          - {<<: *all, name: e, timezone: Australia/Lord_Howe, ends_at: 2027-10-31, schedule: {cron: "*/30 1,2 1-7 4,10 */7"}}
          - {<<: *all, name: f, schedule: {once: 2027-10-31T02:30+01:00}}
    """
    start, end = timezone.now(), utc("2028-01-04")
    previews = preview_file(documents.parse(text), start, 200)
    apply(text)
    while (due := TriggerTimer.objects.exclude(next_due=None).earliest("next_due").next_due) < end:
        world.jump(due + timedelta(milliseconds=20))
        tasks.evaluate_due_timers()
    for name, preview in previews.items():
        created = [job.created_at.replace(microsecond=0).timestamp() for job in jobs(origin_name=name)]
        assert created == [at.timestamp() for at in preview.firings if at < end] != []


def test_many_triggers_due_at_once_cost_a_few_queries_together(world, given):
    for number in range(60):
        given(HOURLY, name=f"t{number}")
    world.jump("2027-01-04 09:00")
    with CaptureQueriesContext(connection) as queries:
        tasks.evaluate_due_timers()
    assert len(jobs()) == 60
    assert len(queries) < 25


@pytest.mark.parametrize(
    ("missed", "expected", "skipped"), [("run_once", ["07 08:00"], 71), ("skip", [], 72), ("run_all", None, 0)]
)
def test_after_three_days_down_each_policy_does_what_it_says(world, given, missed, expected, skipped):
    robot = given(f"schedule: {{cron: 0 * * * *, missed: {missed}}}")
    world.tick("2027-01-07 08:30")
    robot.work()
    every_hour = [f"{utc('2027-01-04 09:00') + timedelta(hours=n):%d %H:%M}" for n in range(72)]
    assert started() == (every_hour if expected is None else expected)
    assert [event.job_id for event in events() if event.job] == [job.pk for job in jobs()]
    lines = [event for event in events() if event.outcome == "skipped"]
    assert [(line.count, line.reason.split()[0]) for line in lines] == ([(skipped, str(skipped))] if skipped else [])
    assert all(event.is_misfire for event in events())
    assert trigger().timer.next_due == utc("2027-01-07 09:00")


@pytest.mark.parametrize("missed", ["run_once", "skip", "run_all"])
def test_three_days_of_a_one_second_rule_are_not_listed_one_by_one(world, given, missed):
    robot = given(f"schedule: {{interval: 1s, missed: {missed}}}")
    world.tick("2027-01-07 08:00")
    assert len(events()) <= 501
    if missed == "run_all":
        robot.finish(*robot.take())
        assert [event.at.second for event in events() if event.job] == [1, 2]
    else:
        assert sum(event.count for event in events()) == 3 * 86400
        assert len(jobs()) == 1


def test_the_one_job_for_missed_firings_needs_open_gates(world, given):
    given(f"{HOURLY}, only_between: 08:00-17:00")
    world.tick("2027-01-04 20:00")
    assert not jobs()
    assert events()[-1].reason == "It is outside its hours, 08:00-17:00 (UTC)."


def test_a_day_off_records_one_skipped_event_and_closed_hours_none(world, given, api):
    world.jump("2027-12-24 16:30")
    given(f"{HOURLY}, calendar: Denmark, only_between: 08:00-17:00")
    assert api.get("/triggers/t")["next_run"].startswith("2027-12-27T08:00")
    for hour in range(24):
        world.tick(f"2027-12-25 {hour:02}:00")
    assert [(e.outcome, e.reason) for e in events()] == [
        ("skipped", "2027-12-25 is a day off in calendar Denmark: Christmas Day.")
    ]


def test_changing_a_calendar_moves_the_next_run(given, api):
    given("calendar: Denmark, schedule: {repeat: monthly, working_day: last, at: [18:00]}")
    api.ok("PATCH", "/calendars/Denmark", {"days_off": ["2027-01-29"]})
    assert api.get("/triggers/t")["next_run"].startswith("2027-01-28T18:00")


def test_enabling_and_editing_catch_up_nothing(world, given, api):
    given(HOURLY)
    assert api.post("/triggers/t/disable").items() >= {("status", "paused"), ("next_run", None)}
    world.tick("2027-01-04 12:30")
    assert api.post("/triggers/t/enable")["status"] == "idle"
    world.jump("2027-01-04 15:40")
    assert api.get("/triggers/t")["overdue"]
    given("schedule: {cron: 30 * * * *}")
    world.tick()
    assert not jobs()
    assert "had not fired when the trigger was edited" in events()[0].reason


def test_an_edit_in_the_second_of_a_firing_does_not_swallow_it(world, given):
    given(HOURLY)
    world.jump("2027-01-04 09:00:00.3")
    given(f"{HOURLY}, ends_at: 2030-01-01")
    world.tick()
    assert started() == ["04 09:00"]


def test_editing_never_shifts_what_every_counts_from(world, given):
    given("schedule: {repeat: daily, every: 3, at: [07:00]}")
    world.jump("2027-01-05 12:00")
    given("starts_at: null, schedule: {at: [07:30]}")
    assert trigger().timer.next_due == utc("2027-01-07 07:30")


def test_a_clock_set_backwards_fires_nothing_twice(world, given):
    robot = given(HOURLY)
    world.tick("2027-01-04 09:00")
    robot.work()
    events()[0].delete()  # as retention would
    world.jump("2027-01-04 08:30")
    given("schedule: {cron: 0 */1 * * *}")
    world.tick("2027-01-04 09:00")
    assert len(jobs()) == 1


def test_a_trigger_that_raises_is_marked_and_delays_no_other(world, given, api):
    world.expects_errors = True
    for name in "abc":
        given(HOURLY, name=name)
    ScheduleTrigger.objects.filter(name="b").update(cron="nonsense")
    world.tick("2027-01-04 09:00")
    assert [job.origin_name for job in jobs()] == ["a", "c"]
    assert "It has 1 fields" in api.get("/triggers/b")["last_error"]
    ScheduleTrigger.objects.filter(name="b").update(cron="0 * * * *")
    world.tick(seconds=31)
    assert started("b") == ["04 09:00"]
    assert api.get("/triggers/b")["last_error"] is None


def test_once_waits_like_data_then_is_completed_until_it_is_reset(world, given, api):
    robot = given("only_between: 10:00-17:00, schedule: {once: 2027-01-04 09:00}")
    world.tick("2027-01-04 09:00")
    assert (outcomes(), api.get("/triggers/t")["status"]) == (["waiting"], "idle")
    world.tick("2027-01-04 10:00")
    robot.work()
    assert api.get("/triggers/t")["status"] == "completed"
    assert apply("triggers: [{name: t, description: edited later, schedule: {once: 2027-01-04 09:00}}]")
    api.post("/triggers/t/reset")
    robot.work()
    assert len({event.key for event in events()}) == len(jobs(status="succeeded")) == 2
    assert api.get("/triggers/t")["status"] == "completed"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ("schedule: {once: 2026-01-04 09:00}", "schedule.once: It can never fire"),
        ("schedule: {cron: '0 0 9 * * ? 2020'}", "schedule.cron: It can never fire"),
        ("ends_at: 2027-02-01, schedule: {cron: '@yearly'}", "ends_at: It can never fire"),
        ("max_concurrent: 0, schedule: {continuous: true}", "max_concurrent: A continuous schedule needs"),
    ],
)
def test_what_can_never_fire_is_refused_when_saved(given, fields, error):
    with pytest.raises(ValidationError, match=error):
        given(fields)


def test_set_next_run_moves_one_firing(world, given, api):
    robot = given("schedule: {cron: 0 12 * * *}")
    assert api.refusal("POST", "/triggers/t/next-run", {"at": "2027-01-01 10:00"}) == (422, "at: This time has passed.")
    assert api.post("/triggers/t/next-run", {"at": "2027-01-04 10:00"})["next_run"].startswith("2027-01-04T10:00")
    for at in ("04 10:00", "04 12:00", "05 12:00"):
        world.tick(f"2027-01-{at}")
        robot.work()
    assert started() == ["04 10:00", "05 12:00"]


def test_backfill_runs_a_past_range_less_what_has_started(world, given, api):
    robot = given("schedule: {cron: 0 9 * * *, missed: skip}")
    world.tick("2027-01-04 09:00")
    robot.work()
    world.tick("2027-01-05 12:00")
    span = {"start": "2027-01-03", "end": "2027-01-09"}
    assert [api.post("/triggers/t/backfill", span)["events"] for _ in range(2)] == [2, 0]
    world.tick()
    robot.work()
    assert started() == ["03 09:00", "04 09:00", "05 09:00"]
    assert len(jobs()) == 3


def test_continuous_keeps_its_jobs_going_and_backs_off_from_failures(world, given):
    robot = given("max_concurrent: 2, schedule: {continuous: true}")
    world.tick()
    robot.finish(*robot.take())
    assert [job.status for job in jobs()] == ["succeeded", "pending", "pending"]
    given("max_concurrent: 1")
    robot.work(exit_code=1)
    counts = []
    for _ in range(14):
        world.tick(seconds=1)
        counts.append(len(robot.work(exit_code=1)))
    assert [second for second, count in enumerate(counts, 1) if count] == [2, 6, 14]


def test_continuous_rests_outside_its_hours_without_filling_the_history(world, given):
    given("only_between: 09:00-17:00, schedule: {continuous: true}")
    world.tick()
    world.tick(seconds=5)
    assert not events()
    world.tick("2027-01-04 09:00")
    assert outcomes() == ["started"]


@pytest.mark.parametrize(("rule", "moved_to"), [("0 17 * * *", "09:00"), ("0 9 * * *", "17:00")])
def test_a_moved_firing_survives_an_edit_of_the_calendar_and_a_pause(world, given, api, rule, moved_to):
    robot = given(f"calendar: Denmark, schedule: {{cron: {rule}}}")
    api.post("/triggers/t/next-run", {"at": f"2027-01-04 {moved_to}"})
    world.tick("2027-01-04 09:00")
    world.jump("2027-01-04 10:00")
    api.ok("PATCH", "/calendars/Denmark", {"days_off": ["2027-06-01"]})
    api.post("/triggers/t/disable"), api.post("/triggers/t/enable")
    robot.work()
    world.tick("2027-01-04 17:00")
    assert started() == [f"04 {moved_to}"]


def test_firings_that_are_owed_run_after_the_end_of_the_period(world, given):
    robot = given("ends_at: 2027-01-04 10:30, schedule: {cron: 0 * * * *, missed: run_all}")
    world.tick("2027-01-05 08:00")
    robot.work()
    assert started() == ["04 09:00", "04 10:00"]


def test_the_one_job_for_missed_firings_waits_until_the_robots_have_been_heard_from(world, given):
    robot = given(f"{HOURLY}, when_busy: skip")
    robot.is_silent = True
    world.tick("2027-01-04 09:30")
    robot.is_silent = False
    world.tick(seconds=2)
    assert started() == ["04 09:00"]


def test_reset_runs_a_paused_once_when_it_is_enabled_and_a_waiting_one_only_once(world, given, api):
    robot = given("only_between: 10:00-17:00, schedule: {once: 2027-01-04 09:00}")
    world.tick("2027-01-04 09:00")
    api.post("/triggers/t/reset")
    world.tick("2027-01-04 10:00")
    assert len(robot.work()) == 1
    for action in ("disable", "reset", "enable"):
        api.post(f"/triggers/t/{action}")
    assert len(robot.work()) == 1


def test_jobs_of_a_level_that_cannot_start_together_are_one_attempt(world, given):
    robot = given("max_concurrent: 3, schedule: {continuous: true}")
    waves = []
    for minutes in (0, 1, 1, 3, 1):
        world.tick(minutes=minutes)
        waves.append(len(robot.work(cannot_start="No.")))
    assert ([bool(wave) for wave in waves], trigger().health.failed_attempts) == ([True, False, True, False, True], 3)


@pytest.mark.parametrize("rule", ["cron: 0 9 * * *", "once: 2027-01-04 09:00"])
@pytest.mark.parametrize(("until", "noticed"), [("09:00", "09:00:00.4"), ("08:30", "11:00")])
def test_a_pause_ends_at_its_time_and_not_when_that_is_noticed(world, given, api, rule, until, noticed):
    given(f"schedule: {{{rule}}}")
    api.post("/triggers/t/disable", {"until": f"2027-01-04 {until}"})
    world.tick(f"2027-01-04 {noticed}")
    assert started() == ["04 09:00"]


@pytest.mark.parametrize("rule", ["cron: 0 9 * * *", "once: 2027-01-04 09:00"])
def test_a_firing_just_before_the_end_of_a_pause_is_not_made_up_for(world, given, api, rule):
    given(f"schedule: {{{rule}}}")
    api.post("/triggers/t/disable", {"until": "2027-01-04 09:02"})
    world.tick("2027-01-04 09:02")
    assert (trigger().enabled, events()) == (True, [])


def test_a_firing_that_was_brought_forward_is_neither_caught_up_nor_backfilled(world, given, api):
    world.jump("2027-01-08 13:00")
    robot = given("calendar: Denmark, schedule: {cron: 0 12 * * *}")
    api.post("/triggers/t/next-run", {"at": "2027-01-08 15:00"})
    for at in ("08 15:00", "11 12:30"):
        world.tick(f"2027-01-{at}")
        robot.work()
    assert started() == ["08 15:00"]
    assert api.post("/triggers/t/backfill", {"start": "2027-01-09", "end": "2027-01-12"})["events"] == 0


def test_backfill_leaves_out_a_firing_that_was_replayed(world, given, api):
    given("schedule: {cron: 0 9 * * *, missed: skip}")
    world.tick("2027-01-05 12:00")
    api.post(f"/events/{events()[0].pk}/replay")
    api.post("/triggers/t/backfill", {"start": "2027-01-04", "end": "2027-01-06"})
    assert outcomes() == ["skipped", "waiting", "started"]


def test_a_firing_that_was_brought_forward_stays_done_when_the_next_one_is_too(world, given, api):
    robot = given("schedule: {cron: 0 12 * * *}")
    for at in ("09:00", "10:00"):
        api.post("/triggers/t/next-run", {"at": f"2027-01-04 {at}"})
        world.tick(f"2027-01-04 {at}")
        robot.work()
    for day in (4, 5, 6):
        world.tick(f"2027-01-0{day} 12:00")
        robot.work()
    assert started() == ["04 09:00", "04 10:00", "06 12:00"]


def test_a_job_that_expires_or_meets_its_deadline_is_the_triggers_last_error(world, given, api):
    robot = given("schedule: {cron: 0 9 * * *}, interrupt_after: 1m")
    for at in ("04 09:00", "04 09:02"):
        world.tick(f"2027-01-{at}")
    assert "expired" in api.get("/triggers/t")["last_error"]
    world.tick("2027-01-05 09:00")
    job = robot.take()[0]
    world.tick(minutes=1)
    robot.finish(job, was_interrupted=True)
    assert api.get("/triggers/t")["last_error"] == "Interrupted at its deadline."
