"""On PostgreSQL and Redis, with real robots."""

import json
import signal
from contextlib import closing
from datetime import datetime
from itertools import pairwise
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg2
import pytest
import redis

from tests.support.proxy import Proxy
from tests.support.scripts import HARD_TO_KILL, WAITS_FOR_FILE, pids_in
from tests.support.site import is_alive
from tests.support.waiting import free_port, wait_for


def test_each_firing_runs_exactly_once_with_two_beats_and_two_robots(production):
    site, ledger = production, production.folder / "ledger"
    source = f"""
        from robot_orchestrator_sdk import job
        with open({str(ledger)!r}, "a") as ledger:
            ledger.write(job.event.key + "\\n")
    """
    site.apply(
        groups=[{"name": "both"}],
        robots=[{"name": name, "groups": ["both"]} for name in "ab"],
        processes=[site.script("note", source)],
    )
    site.up("--no-robot")
    site.up("--no-robot", port=(second := free_port()))
    site.robot("a")
    site.robot("b", url=f"http://127.0.0.1:{second}")
    trigger = {"name": "t", "process": "note", "group": "both", "max_concurrent": 0, "max_runs": 20}
    site.post("/triggers", trigger | {"schedule": {"interval": "1s"}})
    wait_for(lambda: site.get("/triggers/t")["status"] == "completed", 90)

    events, jobs = site.events("t"), site.jobs(trigger="t")
    instants = [datetime.fromisoformat(event["at"]) for event in events]
    assert [(later - earlier).total_seconds() for earlier, later in pairwise(instants)] == [1] * 19
    assert sorted(ledger.read_text().split()) == [event["key"] for event in events]
    assert [job["status"] for job in jobs] == ["succeeded"] * 20
    assert all(datetime.fromisoformat(job["started_at"]) >= at for job, at in zip(jobs, instants, strict=True))


def test_three_robots_in_two_groups_show_each_way_to_wait(production):
    site, gate = production, production.folder / "gate"
    groups = {"a": ["front"], "b": ["front", "back"], "c": ["back"]}
    site.apply(
        groups=[{"name": "front"}, {"name": "back"}],
        robots=[{"name": name, "groups": member_of, "slots": 1 + (name == "c")} for name, member_of in groups.items()],
        processes=[
            site.script("hold", WAITS_FOR_FILE, arguments=str(gate)),
            {"name": "quick", "command": ["sleep", "0.2"]},
            {"name": "alone", "command": ["sleep", "0.5"], "blocking": True},
        ],
    )
    site.up("--no-robot")
    for name in groups:
        site.robot(name)
    for name in "abc":
        site.job_when(site.run("hold", robot=name), "running")

    alone = site.run("alone", robot="c")
    behind_it = site.run("quick", robot="c")
    low, high, normal = (site.run("quick", robot="a", priority=priority) for priority in ("low", "high", "normal"))
    assert site.get(f"/jobs/{alone}")["reason"] == "No robot is free: c is busy, and this job must run alone."
    for choice in ("queue", "least_loaded", "wait", "skip"):
        once = {"once": datetime.now().astimezone().isoformat()} if choice != "skip" else {"interval": "1s"}
        site.post(
            "/triggers", {"name": choice, "process": "quick", "group": "front", "when_busy": choice, "schedule": once}
        )
    first = {
        choice: wait_for(lambda c=choice: site.events(c))[0] for choice in ("queue", "least_loaded", "wait", "skip")
    }
    site.post("/triggers/skip/disable")
    assert [event["outcome"] for event in first.values()] == ["started", "started", "waiting", "skipped"]
    assert first["skip"]["reason"] == "No robot is free: a is busy; b is busy."
    assert [site.get(f"/jobs/{first[choice]['job']}")["robot"] for choice in ("queue", "least_loaded")] == [None, "b"]

    gate.touch()
    wait_for(lambda: site.jobs(trigger="wait") and all(job["status"] == "succeeded" for job in site.jobs()))
    jobs = {job["id"]: job for job in site.jobs()}
    assert sorted([low, normal, high], key=lambda job: jobs[job]["started_at"]) == [high, normal, low]
    others = [job for job in jobs.values() if job["robot"] == "c" and job["id"] != alone]
    assert all(job["finished_at"] <= jobs[alone]["started_at"] or job["id"] == behind_it for job in others)
    assert jobs[behind_it]["started_at"] >= jobs[alone]["finished_at"]
    assert not site.jobs(trigger="skip")


def test_a_killed_robot_leaves_no_script_and_its_job_is_lost_for_good(production):
    site = production
    site.apply(
        robots=[{"name": "a"}], processes=[site.script("stubborn", HARD_TO_KILL), {"name": "ok", "command": ["true"]}]
    )
    site.up("--no-robot")
    robot = site.robot("a")
    job = site.run("stubborn")
    pids = pids_in(site.log_when(job, "ready"))

    twin = site.robot("a", token=robot.token, home="elsewhere", wait=False)
    assert twin.process.wait(30) == 1
    assert "This token is in use: robot a is already running on" in twin.output

    robot.end(signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), 10)
    assert site.job_when(job)["status"] == "lost"
    assert site.get("/robots/a")["status"] == "offline"

    site.robot("a", token=robot.token)
    assert site.job_when(site.run("ok"))["status"] == "succeeded"
    assert [each["status"] for each in site.jobs(process="stubborn")] == ["lost"]


def test_a_robot_that_is_cut_off_finishes_and_delivers_later(production):
    site, gate = production, production.folder / "gate"
    site.apply(
        robots=[{"name": "a", "slots": 2}],
        processes=[site.script("hold", WAITS_FOR_FILE, arguments=str(gate)), site.script("stubborn", HARD_TO_KILL)],
        triggers=[{"name": "t", "process": "stubborn", "interrupt_after": "5s", "schedule": {"cron": "@yearly"}}],
    )
    site.up("--no-robot")
    with Proxy(site.port) as proxy:
        robot = site.robot("a", url=proxy.url)
        job = site.run("hold")
        site.log_when(job, "ready")
        timed = site.post("/triggers/t/test")["id"]
        pids = pids_in(site.log_when(timed, "ready"))
        proxy.is_cut = True
        site.job_when(job, "lost")
        gate.touch()
        wait_for(lambda: f"Job {job} ended" in robot.output and not any(map(is_alive, pids)))
        proxy.is_cut = False
        assert site.job_when(job, "succeeded")["exit_code"] == 0
        assert site.log(job) == "ready\nreleased\n"
        assert site.job_when(timed, "interrupted")


def test_restarting_the_server_and_redis_loses_no_running_job(production):
    site, gate = production, production.folder / "gate"
    source = WAITS_FOR_FILE + "    from robot_orchestrator_sdk import job\n    job.result = 'kept'\n"
    site.apply(robots=[{"name": "a"}], processes=[site.script("hold", source, arguments=str(gate))])
    server = site.up("--no-robot")
    robot = site.robot("a")
    job = site.run("hold")
    site.log_when(job, "ready")
    server.end()
    site.redis.restart()
    gate.touch()
    wait_for(lambda: "Trying again" in robot.output)
    site.up("--no-robot")
    assert site.job_when(job, "succeeded")["output"] == "kept"
    assert site.job_when(site.run("hold"), timeout=90)["status"] == "succeeded"


def test_a_robot_follows_its_groups_and_finishes_its_work_when_shut_down(production):
    site, gate = production, production.folder / "gate"
    site.apply(
        groups=[{"name": "g"}],
        robots=[{"name": "a"}],
        processes=[site.script("hold", WAITS_FOR_FILE, arguments=str(gate))],
        triggers=[{"name": "t", "process": "hold", "group": "g", "max_concurrent": 0, "schedule": {"cron": "@yearly"}}],
    )
    site.up("--no-robot")
    robot = site.robot("a")
    jobs = [site.post("/triggers/t/test")["id"] for _ in range(3)]
    site.call("PATCH", "/robots/a", {"groups": ["g"], "slots": 2})
    for job in jobs[:2]:
        site.log_when(job, "ready")
    robot.process.terminate()
    wait_for(lambda: "shutting down" in site.get(f"/jobs/{jobs[2]}")["reason"])
    gate.touch()
    assert robot.process.wait(30) == 0
    assert [job["status"] for job in site.jobs()] == ["succeeded", "succeeded", "pending"]
    assert site.get("/robots/a")["status"] == "offline"


def test_a_robots_logins_reach_only_its_own_work(production):
    site = production
    site.apply(
        folders=[{"name": "Finance"}],
        robots=[{"name": "a"}, {"name": "b"}],
        assets=[{"name": "erp", "folder": "Finance", "password": "finance-only"}, {"name": "own", "value": "1"}],
        processes=[
            site.script(
                "token",
                f"import os; open({str(site.folder / 'token')!r}, 'w').write(os.environ['ORCHESTRATOR_JOB_TOKEN'])",
            )
        ],
    )
    site.up("--no-robot")
    token = site.command("token", "--robot", "a").stdout.strip()
    headers = {"Authorization": f"Bearer {token}", "X-Robot-Instance": "i" * 32, "X-Job-Nonce": "n" * 32}
    with httpx.Client(base_url=f"{site.url}/api/v1", headers=headers) as robot:
        terms = robot.post("/robot/hello", json={"host": "h", "system": "s", "version": "1", "jobs": []}).json()
        job = site.run("token", robot="b")
        assert robot.post(f"/robot/jobs/{job}/claim").status_code == 409
        assert robot.get("/assets/erp/value?folder=Finance").status_code == 401

    assert site.redis.password not in json.dumps(terms)
    login, own = redis.Redis.from_url(terms["broker_url"]), terms["queues"][0]
    assert login.brpop(own, 0.01) is None
    forbidden = [
        ("LPUSH", own, "x"),
        ("LPUSH", "server.clock", "x"),
        ("BRPOP", "server.clock", 1),
        ("BRPOP", own + "0", 1),
        ("KEYS", "*"),
        ("PUBLISH", "celery.pidbox", "x"),
    ]
    for command in forbidden:
        with pytest.raises(redis.exceptions.NoPermissionError):
            login.execute_command(*command)

    site.robot("b")
    assert site.job_when(job)["status"] == "succeeded"
    dead = {"Authorization": f"Bearer {(site.folder / 'token').read_text()}"}
    assert httpx.get(f"{site.url}/api/v1/assets/own/value", headers=dead).status_code == 401

    site.call("DELETE", "/robots/a")
    assert urlsplit(terms["broker_url"]).username not in site.redis.client.acl_users()


def test_a_gigabyte_of_output_leaves_the_robots_memory_flat(production):
    site = production
    source = """
        import sys
        print("first line")
        block = (b"\\xff\\x00" + b"x" * 1021 + b"\\n") * 1024
        for _ in range(1024):
            sys.stdout.buffer.write(block)
        print("last line")
    """
    site.apply(robots=[{"name": "a"}], processes=[site.script("loud", source)])
    site.up("--no-robot")
    robot = psutil.Process(site.robot("a").process.pid)
    sizes, job = [robot.memory_info().rss], site.run("loud")
    wait_for(lambda: sizes.append(robot.memory_info().rss) or site.get(f"/jobs/{job}")["status"] == "succeeded", 120)
    log = site.log(job)
    assert max(sizes) - sizes[0] < 60 * 2**20
    assert log.startswith("first line\n")
    assert log.endswith("last line\n")
    assert "bytes left out]" in log
    assert len(log) < 8 * 2**20


def test_a_job_that_ends_while_its_trigger_is_being_saved_holds_up_no_other(production):
    site, gate = production, production.folder / "gate"
    site.apply(
        processes=[site.script("hold", WAITS_FOR_FILE, arguments=str(gate)), {"name": "quick", "command": ["true"]}],
        triggers=[{"name": "t", "process": "hold", "schedule": {"interval": "1s"}, "max_runs": 1}],
    )
    site.up()
    held = wait_for(lambda: site.jobs(trigger="t", status="running"))[0]["id"]
    with closing(psycopg2.connect(site.environment["ORCHESTRATOR_DATABASE_URL"])) as long_apply:
        (cursor := long_apply.cursor()).execute("SELECT * FROM triggers_triggerstate FOR UPDATE")
        gate.touch()
        wait_for(lambda: cursor.execute("SELECT * FROM pg_locks WHERE NOT granted") or cursor.fetchone(), every=0.02)
        assert site.job_when(site.run("quick"))["status"] == "succeeded"
        assert site.get(f"/jobs/{held}")["status"] == "running"
    assert site.job_when(held)["status"] == "succeeded"
