import json
import threading
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from robots import manual
from robots.dispatch import dispatch
from robots.models import Group, Job, Process, Robot
from tests.support.world import Api, FakeRobot, apply, jobs, user_with


def reason(api, job_id):
    return api.get(f"/jobs/{job_id}")["reason"]


def messages(queue):
    return [
        json.loads(path.read_text())["headers"] for path in sorted((settings.HOME / "broker" / queue).glob("*.json"))
    ]


def test_a_free_slot_gets_the_highest_priority_and_then_the_oldest(robot, run):
    first, low, old, high, new = (run(priority=priority) for priority in (None, "low", "medium", 10, "normal"))
    assert robot.work() == [first, high, old, new, low]


def test_a_job_is_claimed_once_and_the_claim_can_be_repeated(robot, run):
    job = run()
    assert robot.claim(job) == robot.claim(job) is not None
    robot.nonces.clear()
    assert robot.claim(job) is None


def test_racing_requests_fill_no_more_slots_than_there_are(transactional_db):
    apply('robots: [{name: r, slots: 3}]\nprocesses: [{name: p, command: ["true"]}]')
    FakeRobot("r").connect()
    process, barrier = Process.objects.get(), threading.Barrier(8)

    def start(_):
        barrier.wait()
        manual.start(Caller.command_line(), process)
        connection.close()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
    assert Job.objects.exclude(offered_to=None).count() == 3


def test_a_blocking_job_runs_alone_and_is_not_starved(robot, run, api):
    apply('robots: [{name: r, slots: 3}]\nprocesses: [{name: big, command: ["true"], blocking: true}]')
    small, big, later = run(), run("big"), run()
    assert robot.take() == [small]
    robot.finish(small)
    assert robot.take() == [big]
    assert reason(api, later) == "No robot is free: r is running a blocking job."


def test_an_offer_that_is_not_claimed_goes_to_another_robot(world, robot, run):
    apply("robots: [{name: s}]")
    other, job = world.robot("s"), run()
    assert not other.claim(job)
    world.tick(seconds=4)
    assert not robot.claim(job)
    assert other.claim(job)


def test_a_groups_queue_is_used_only_while_each_of_its_robots_could_take_the_job(world, robot, api):
    apply("""
        groups: [{name: g}]
        robots: [{name: r, groups: [g]}, {name: s, groups: [g]}]
        triggers: [{name: t, process: p, group: g, max_concurrent: 0, stop_after: 1m, schedule: {cron: "@yearly"}}]
    """)
    other = world.robot("s")
    first, second = (api.post("/triggers/t/test")["id"] for _ in range(2))
    [shared] = messages(f"group.{Group.objects.get().pk}")
    assert (shared["argsrepr"], shared["timelimit"]) == (f"({first},)", [None, 60])
    assert [message["argsrepr"] for message in messages(f"robot.{other.robot.pk}")] == [f"({second},)"]
    assert not other.claim(first)
    assert [message["argsrepr"] for message in messages(f"robot.{robot.robot.pk}")] == [f"({first},)"]


def test_a_folder_caps_the_jobs_of_a_runtime(robot, api):
    apply("""
        folders: [{name: Default, runtime_caps: {SAP: 1}}]
        robots: [{name: r, slots: 5, runtimes: [sap]}]
        triggers: [{name: t, process: p, runtime: sap, max_concurrent: 0, schedule: {cron: "@yearly"}}]
    """)
    first, second = (api.post("/triggers/t/test")["id"] for _ in range(2))
    assert robot.take() == [first]
    assert reason(api, second) == "The folder allows 1 job of the runtime sap at once."


def test_a_robot_serves_another_folder_only_if_shared(robot, run, api):
    apply('folders: [{name: F}]\nprocesses: [{name: theirs, folder: F, command: ["true"]}]')
    job = run("theirs")
    assert reason(api, job) == "There is no robot that it may run on."
    apply("robots: [{name: r, shared_with: [F]}]")
    dispatch()
    assert robot.take() == [job]


def test_the_local_robot_runs_only_what_an_administrator_last_edited(robot, run, api):
    Robot.objects.update(is_local=True)
    Api.of(user_with(Role.EDITOR)).ok("PATCH", "/processes/p", {"command": ["cat", "vault.key"]})
    assert reason(api, run()) == "No robot is free: r runs only processes that an administrator last edited."
    apply("folders: [{name: F}]")
    assert "cannot be shared" in api.refusal("PATCH", "/robots/r", {"shared_with": ["F"]})[1]


def test_a_disabled_robot_cannot_claim_what_it_was_offered(robot, run, api):
    job = run()
    api.ok("PATCH", "/robots/r", {"enabled": False})
    assert not robot.claim(job)
    assert reason(api, job) == "No robot is free: r is disabled."


def test_a_long_line_for_an_offline_robot_costs_the_others_nothing(robot, run):
    apply("robots: [{name: away}]")
    for _ in range(100):
        run(robot="away", priority="high")
    with CaptureQueriesContext(connection) as queries:
        job = run()
    assert robot.take() == [job]
    assert len(queries) < 20


def test_an_idempotency_key_makes_one_job(robot, api):
    assert len({api.post("/jobs", {"process": "p"}, Idempotency_Key="k")["id"] for _ in range(2)}) == len(jobs()) == 1


def test_bad_input_names_the_field(robot, api):
    assert api.refusal("POST", "/jobs", {"process": "q"}) == (422, "process: There is no process 'q'.")
    assert api.refusal("POST", "/jobs", {"process": "p", "priority": "urgent"})[1].startswith("priority: ")
    assert api.refusal("POST", "/jobs", {"process": "p", "robt": "r"})[1].startswith("robt: ")
    assert api.refusal("POST", "/jobs", b"{")[1].startswith("The body is not JSON")
    assert api.refusal("GET", "/jobs?limit=1001")[1].startswith("limit: ")
    assert api.refusal("GET", f"/jobs/{2**70}")[1].startswith("job_id: ")
    assert not jobs()
