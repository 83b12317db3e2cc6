"""A continuous schedule keeps a number of jobs running."""

from tests.support.world import events, jobs, outcomes, trigger


def test_a_continuous_schedule_keeps_jobs_running_and_backs_off_after_failures(world, given):
    robot = given("max_concurrent: 2, schedule: {continuous: true}")
    world.tick()
    robot.finish(*robot.take())
    assert [job.status for job in jobs()] == ["succeeded", "pending", "pending"]
    given("max_concurrent: 1")
    robot.work(exit_code=1)
    seconds_with_a_job = []
    for second in range(1, 15):
        world.tick(seconds=1)
        if robot.work(exit_code=1):
            seconds_with_a_job.append(second)
    assert seconds_with_a_job == [2, 6, 14]


def test_a_continuous_schedule_records_no_events_outside_its_hours(world, given):
    given("only_between: 09:00-17:00, schedule: {continuous: true}")
    world.tick()
    world.tick(seconds=5)
    assert not events()
    world.tick("2027-01-04 09:00")
    assert outcomes() == ["started"]


def test_continuous_jobs_that_fail_to_start_together_count_as_one_attempt(world, given):
    robot = given("max_concurrent: 3, schedule: {continuous: true}")
    job_counts = []
    for minutes in (0, 1, 1, 3, 1):
        world.tick(minutes=minutes)
        job_counts.append(len(robot.work(cannot_start="No.")))
    assert [count > 0 for count in job_counts] == [True, False, True, False, True]
    assert trigger().health.failed_attempts == 3
