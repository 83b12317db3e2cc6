"""Queue triggers: when they start jobs, how many, and what becomes of the items."""

import pytest

from queues.models import Item
from tests.support.world import apply, events, jobs
from triggers import tasks


@pytest.fixture
def add_items(given, api):
    """Adds items to the queue `q`, and lets the scheduler run."""
    apply("queues: [{name: q}]\nrobots: [{name: r, slots: 9}]")

    def add_items(count, **fields):
        api.post("/queues/q/items", [{"reference": f"n{number}", **fields} for number in range(count)])
        tasks.fire()  # On a real server, a message through the broker runs this task.

    return add_items


def run_script(robot, job_id, max_items):
    """Acts as a script that takes and settles some items, and then ends."""
    script = robot.as_job(job_id)
    for _ in range(max_items):
        item = script.post("/queues/q/take", {})["item"]
        if item:
            script.post(f"/items/{item['id']}/settle", {"ending": "done"})
    robot.finish(job_id)


def run_scripts_until_no_job_starts(robot, max_items):
    while job_ids := robot.take():
        [job_id] = job_ids
        run_script(robot, job_id, max_items)


def item_statuses():
    return list(Item.objects.order_by("pk").values_list("status", flat=True))


def test_the_item_that_reaches_the_threshold_starts_a_job(given, add_items):
    robot = given("queue: {queue: q, min_items: 3, tags: [dk]}")
    add_items(2, tags=["dk", "x"])
    add_items(5)
    assert not jobs()
    add_items(1, tags=["dk"])
    [job] = robot.take()
    assert robot.job_specs[job]["events"][0]["data"]["item"].items() >= {("reference", "n0"), ("status", "new")}
    run_script(robot, job, max_items=9)
    assert item_statuses() == ["done"] * 2 + ["new"] * 5 + ["done"]


@pytest.mark.parametrize(("items", "expected"), [(4, 0), (5, 1), (14, 1), (15, 2), (25, 3), (900, 4)])
def test_a_backlog_starts_more_jobs_up_to_the_limit(given, add_items, items, expected):
    given("max_concurrent: 4, queue: {queue: q, min_items: 5, items_per_job: 10}")
    add_items(items)
    assert len(jobs()) == len(events()) == expected


def test_a_script_that_stops_early_is_started_again_until_the_queue_is_empty(given, add_items):
    robot = given("queue: {queue: q}")
    add_items(7)
    run_scripts_until_no_job_starts(robot, max_items=3)
    assert len(jobs()) == 3
    assert set(item_statuses()) == {"done"}


def test_the_trigger_backs_off_while_its_jobs_take_no_items(world, given, add_items):
    robot = given("queue: {queue: q}")
    add_items(1)
    for _ in range(8):
        robot.work()
        world.tick(seconds=1)
    assert [job.created_at.second for job in jobs()] == [0, 1, 3, 7]


def test_a_job_starts_after_max_wait_when_a_deferred_item_is_due_or_when_the_hours_open(world, given, add_items):
    given("queue: {queue: q, min_items: 9, max_wait: 10m, tags: [a]}", name="max-wait")
    given("queue: {queue: q, tags: [b]}", name="deferred")
    given("only_between: 08:30-17:00, queue: {queue: q, tags: [a]}", name="hours")
    add_items(1, tags=["a"])
    add_items(1, tags=["b"], not_before="2027-01-04 08:20")
    for _ in range(6):
        world.tick(minutes=5)
    assert [(job.origin_name, job.created_at.minute) for job in jobs()] == [
        ("max-wait", 10),
        ("deferred", 20),
        ("hours", 30),
    ]


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"exit_code": 0}, "done"),
        ({"exit_code": 1}, "failed"),
        ({"exit_code": -9, "was_interrupted": True}, "abandoned"),
        ({"cannot_start": "No file."}, "new"),
    ],
)
def test_the_exit_code_settles_the_item_that_a_job_started_with(given, add_items, result, status):
    apply("processes: [{name: p, retries: 2}]")
    robot = given("queue: {queue: q, item_status: in_progress}")
    add_items(1)
    assert item_statuses() == ["in_progress"]
    assert len(robot.work(**result)) == 1
    assert item_statuses() == [status]


def test_a_late_result_settles_an_item_that_was_abandoned(world, given, add_items):
    robot = given("queue: {queue: q, item_status: in_progress}")
    world.tick()
    add_items(1)
    [job] = robot.take()
    robot.is_silent = True
    world.tick(minutes=2)
    assert item_statuses() == ["abandoned"]
    robot.finish(job)
    assert item_statuses() == ["done"]


def test_complete_when_empty_empties_the_queue_even_below_the_threshold(world, given, add_items, api):
    robot = given("queue: {queue: q, min_items: 3, complete_when_empty: true}")
    world.tick()
    add_items(3)
    run_scripts_until_no_job_starts(robot, max_items=2)
    add_items(3)
    assert len(jobs()) == 2
    assert api.get("/triggers/t")["status"] == "completed"


def test_the_periodic_check_finds_items_whose_wake_up_was_lost(given, add_items, monkeypatch):
    given("queue: {queue: q}")
    tasks.fire()
    with monkeypatch.context() as patch:
        patch.setattr("queues.adding.items_added.send", lambda *_, **__: None)
        add_items(1)
    assert not jobs()
    tasks.watch_queues()
    tasks.fire()
    assert len(jobs()) == 1


def test_every_job_gets_a_copy_of_the_default_item(given, api):
    robot = given("default_item: {data: {limit: 5, code: 007}}, schedule: {cron: '@yearly'}")
    job_spec = robot.claim(api.post("/triggers/t/test")["id"])
    assert job_spec["launch"]["default_item"] == {"reference": "", "data": {"limit": 5, "code": "007"}}
