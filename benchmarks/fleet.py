"""Many robots that speak the real protocol and read their real queues, but only pretend to run jobs."""

import base64
import json
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from queue import Empty, Queue
from statistics import quantiles

import psutil

ROBOTS = 500
JOB_SECONDS = 60
JOBS = 1000
TOKENS = """
from robots.models import Robot, RobotToken
for robot in Robot.objects.all():
    print(RobotToken.issue(robot=robot)[1])
"""


class Simulated:
    def __init__(self, port, token):
        self.http, self.offers, self.delays = HTTPConnection("127.0.0.1", port, timeout=120), Queue(), []
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.headers |= {"X-Robot-Instance": secrets.token_hex(16), "X-Job-Nonce": secrets.token_hex(16)}
        self.terms = self.call("hello", {"host": "simulated", "system": "", "version": "", "jobs": []})
        self.http.close()

    def call(self, path, body):
        self.http.request("POST", f"/api/v1/robot/{path}", json.dumps(body), self.headers)
        response = self.http.getresponse()
        answer = json.loads(response.read())
        return answer if response.status == 200 else None

    def live(self, start_after, over):
        job, ends_at, beat_at = None, 0, time.monotonic() + start_after
        while not over.is_set():
            with suppress(Empty):
                offer = self.offers.get(timeout=max(0, beat_at - time.monotonic()))
                if not job and self.call(f"jobs/{offer}/claim", {}) is not None:
                    job, ends_at = offer, time.monotonic() + JOB_SECONDS
                continue
            if job and time.monotonic() > ends_at:
                job, _ = None, self.call(f"jobs/{job}/result", {"exit_code": 0})
            began = time.monotonic()
            self.call("heartbeat", {"jobs": [job] if job else [], "listening": True, "leaving": False})
            self.delays.append(time.monotonic() - began)
            beat_at = time.monotonic() + self.terms["heartbeat_every"]


def _pass_offers_on(redis, robots, over):
    by_queue = {robot.terms["queues"][0].encode(): robot for robot in robots}
    while not over.is_set():
        if found := redis.brpop(list(by_queue), 1):
            for job in json.loads(base64.b64decode(json.loads(found[1])["body"]))[0]:
                by_queue[found[0]].offers.put(job)


def many_robots(bench):
    with bench.site() as site, ThreadPoolExecutor(ROBOTS + 1) as pool:
        site.apply(robots=[{"name": f"r{n}"} for n in range(ROBOTS)], processes=[{"name": "p", "command": ["x"]}])
        web = site.up("--no-robot").part("web")
        tokens = site.command("shell", "--no-imports", "-c", TOKENS).stdout.split()
        robots, over = [Simulated(site.port, token) for token in tokens], threading.Event()
        threads = [pool.submit(robot.live, 30 * n / ROBOTS, over) for n, robot in enumerate(robots)]
        threads.append(pool.submit(_pass_offers_on, bench.redis.client, robots, over))
        try:
            time.sleep(30)
            began, _, _ = time.monotonic(), web.cpu_percent(), psutil.cpu_percent()
            for number in range(JOBS):
                time.sleep(max(0, began + number * JOB_SECONDS / ROBOTS - time.monotonic()))
                site.run("p")
            seconds, web_load, load = time.monotonic() - began, web.cpu_percent(), psutil.cpu_percent()
            counts = {
                status: site.get("/jobs", status=status)["count"] for status in ("succeeded", "running", "pending")
            }
            url = site.environment["ORCHESTRATOR_DATABASE_URL"]
            [(alerts,)] = bench.postgres.execute("SELECT count(*) FROM orchestrator_alert", url)
        finally:
            over.set()
        for thread in threads:
            thread.result()
    delays = [delay for robot in robots for delay in robot.delays]
    middle, high = (quantiles(delays, n=100)[index] for index in (49, 98))
    yield f"{JOBS} jobs of {JOB_SECONDS} s in {seconds:.0f} s: {counts}; {alerts} lost or offline (goal: none)"
    yield f"heartbeat: median {middle:.2f} s, 99th percentile {high:.2f} s, longest {max(delays):.2f} s"
    yield f"the web process used {web_load:.0f}% of a core, and the machine was {load:.0f}% busy"
