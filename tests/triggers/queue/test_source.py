import pytest

from queues.models import Item
from tests.support.world import apply, events, jobs
from triggers import tasks


@pytest.fixture
def add(given, api):
    apply("queues: [{name: q}]\nrobots: [{name: r, slots: 9}]")

    def add(count, **fields):
        api.post("/queues/q/items", [{"reference": f"n{n}", **fields} for n in range(count)])
        tasks.fire()  # which the hint in the broker would do

    return add


def work(robot, job_id, most=99):
    script = robot.as_job(job_id)
    for _ in range(most):
        if item := script.post("/queues/q/take", {})["item"]:
            script.post(f"/items/{item['id']}/settle", {"ending": "done"})
    robot.finish(job_id)


def statuses():
    return list(Item.objects.order_by("pk").values_list("status", flat=True))


def test_the_item_that_reaches_the_threshold_starts_a_job(given, add):
    robot = given("queue: {queue: q, min_items: 3, tags: [dk]}")
    add(2, tags=["dk", "x"])
    add(5)
    assert not jobs()
    add(1, tags=["dk"])
    [job] = robot.take()
    assert robot.orders[job]["events"][0]["data"]["item"].items() >= {("reference", "n0"), ("status", "new")}
    work(robot, job, most=9)
    assert statuses() == ["done"] * 2 + ["new"] * 5 + ["done"]


@pytest.mark.parametrize(("items", "expected"), [(4, 0), (5, 1), (14, 1), (15, 2), (25, 3), (900, 4)])
def test_a_backlog_starts_more_jobs_up_to_the_cap(given, add, items, expected):
    given("max_concurrent: 4, queue: {queue: q, min_items: 5, items_per_job: 10}")
    add(items)
    assert len(jobs()) == len(events()) == expected


def test_a_script_that_stops_early_is_started_again_until_the_queue_is_empty(given, add):
    robot = given("queue: {queue: q}")
    add(7)
    while taken := robot.take():
        work(robot, *taken, most=3)
    assert (len(jobs()), set(statuses())) == (3, {"done"})


def test_jobs_that_take_nothing_back_off(world, given, add):
    robot = given("queue: {queue: q}")
    add(1)
    for _ in range(8):
        robot.work()
        world.tick(seconds=1)
    assert [job.created_at.second for job in jobs()] == [0, 1, 3, 7]


def test_it_starts_when_the_oldest_has_waited_a_deferred_item_comes_due_or_a_gate_opens(world, given, add):
    given("queue: {queue: q, min_items: 9, max_wait: 10m, tags: [a]}", name="patient")
    given("queue: {queue: q, tags: [b]}", name="deferred")
    given("only_between: 08:30-17:00, queue: {queue: q, tags: [a]}", name="gated")
    add(1, tags=["a"])
    add(1, tags=["b"], not_before="2027-01-04 08:20")
    for _ in range(6):
        world.tick(minutes=5)
    assert [(job.origin_name, job.created_at.minute) for job in jobs()] == [
        ("patient", 10),
        ("deferred", 20),
        ("gated", 30),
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
def test_the_exit_code_settles_the_item_that_a_job_started_with(given, add, result, status):
    apply("processes: [{name: p, retries: 2}]")
    robot = given("queue: {queue: q, item_status: in_progress}")
    add(1)
    assert statuses() == ["in_progress"]
    assert len(robot.work(**result)) == 1
    assert statuses() == [status]


def test_a_late_result_settles_the_item_after_all(world, given, add):
    robot = given("queue: {queue: q, item_status: in_progress}")
    world.tick()
    add(1)
    [job] = robot.take()
    robot.is_silent = True
    world.tick(minutes=2)
    assert statuses() == ["abandoned"]
    robot.finish(job)
    assert statuses() == ["done"]


def test_complete_when_empty_works_the_queue_off_below_the_threshold(world, given, add, api):
    robot = given("queue: {queue: q, min_items: 3, complete_when_empty: true}")
    world.tick()
    add(3)
    while taken := robot.take():
        work(robot, *taken, most=2)
    add(3)
    assert (len(jobs()), api.get("/triggers/t")["status"]) == (2, "completed")


def test_the_safety_net_finds_items_that_nobody_announced(given, add, monkeypatch):
    given("queue: {queue: q}")
    tasks.fire()
    with monkeypatch.context() as patch:
        patch.setattr("queues.adding.items_added.send", lambda *_, **__: None)
        add(1)
    assert not jobs()
    tasks.watch_queues()
    tasks.fire()
    assert len(jobs()) == 1


def test_every_job_gets_a_copy_of_the_default_item(given, api):
    robot = given("default_item: {data: {limit: 5, code: 007}}, schedule: {cron: '@yearly'}")
    order = robot.claim(api.post("/triggers/t/test")["id"])
    assert order["launch"]["default_item"] == {"reference": "", "data": {"limit": 5, "code": "007"}}
