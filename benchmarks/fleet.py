"""Measures the server with many robots. They use the real protocol and queues, but run no scripts."""

import base64
import json
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from queue import Empty, Queue
from statistics import quantiles

import psutil

ROBOTS = 500
JOB_SECONDS = 60
JOBS = 1000
# The robots' first heartbeats are spread over this time.
WARM_UP_SECONDS = 30
PRINT_TOKENS = """
from robots.models import Robot, RobotToken
for robot in Robot.objects.all():
    print(RobotToken.issue(robot=robot)[1])
"""


class SimulatedRobot:
    def __init__(self, port, token):
        self.http = HTTPConnection("127.0.0.1", port, timeout=120)
        self.offers = Queue()
        self.heartbeat_durations = []
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "X-Robot-Instance": secrets.token_hex(16),
            "X-Job-Nonce": secrets.token_hex(16),
        }
        self.connection_settings = self.post("hello", {"host": "simulated", "system": "", "version": "", "jobs": []})
        self.http.close()

    def post(self, path, body):
        """Returns the response's body, or None if the server refuses the request."""
        self.http.request("POST", f"/api/v1/robot/{path}", json.dumps(body), self.headers)
        response = self.http.getresponse()
        answer = json.loads(response.read())
        return answer if response.status == 200 else None

    def run(self, start_after, stop):
        job_id = None
        job_ends_at = 0
        next_heartbeat_at = time.monotonic() + start_after
        while not stop.is_set():
            offer = self._wait_for_offer(until=next_heartbeat_at)
            if offer:
                if not job_id and self.post(f"jobs/{offer}/claim", {}) is not None:
                    job_id = offer
                    job_ends_at = time.monotonic() + JOB_SECONDS
                continue
            if job_id and time.monotonic() > job_ends_at:
                self.post(f"jobs/{job_id}/result", {"exit_code": 0})
                job_id = None
            self._send_heartbeat(job_id)
            next_heartbeat_at = time.monotonic() + self.connection_settings["heartbeat_every"]

    def _wait_for_offer(self, until):
        try:
            return self.offers.get(timeout=max(0, until - time.monotonic()))
        except Empty:
            return None

    def _send_heartbeat(self, job_id):
        started_at = time.monotonic()
        self.post("heartbeat", {"jobs": [job_id] if job_id else [], "listening": True, "leaving": False})
        self.heartbeat_durations.append(time.monotonic() - started_at)


def _forward_offers(redis, robots, stop):
    """Reads the queues of all the robots with one connection, and hands each offer to its robot."""
    robots_by_queue = {robot.connection_settings["queues"][0].encode(): robot for robot in robots}
    while not stop.is_set():
        popped = redis.brpop(list(robots_by_queue), 1)
        if popped is None:
            continue
        queue_name, message = popped
        job_ids, _kwargs, _callbacks = json.loads(base64.b64decode(json.loads(message)["body"]))
        for job_id in job_ids:
            robots_by_queue[queue_name].offers.put(job_id)


def _create_jobs(site):
    """Creates jobs at the rate that keeps every robot busy. Returns how many seconds that took."""
    started_at = time.monotonic()
    for number in range(JOBS):
        create_at = started_at + number * JOB_SECONDS / ROBOTS
        time.sleep(max(0, create_at - time.monotonic()))
        site.run("p")
    return time.monotonic() - started_at


def many_robots(bench):
    with bench.site() as site, ThreadPoolExecutor(ROBOTS + 1) as pool:
        site.apply(robots=[{"name": f"r{n}"} for n in range(ROBOTS)], processes=[{"name": "p", "command": ["x"]}])
        web = site.up("--no-robot").part("web")
        tokens = site.command("shell", "--no-imports", "-c", PRINT_TOKENS).stdout.split()
        robots = [SimulatedRobot(site.port, token) for token in tokens]
        stop = threading.Event()
        futures = [pool.submit(robot.run, WARM_UP_SECONDS * n / ROBOTS, stop) for n, robot in enumerate(robots)]
        futures.append(pool.submit(_forward_offers, bench.redis.client, robots, stop))
        try:
            time.sleep(WARM_UP_SECONDS)
            # `cpu_percent` reports the load since its previous call, so these calls start the measurement.
            web.cpu_percent()
            psutil.cpu_percent()
            seconds = _create_jobs(site)
            web_load = web.cpu_percent()
            machine_load = psutil.cpu_percent()
            statuses = ("succeeded", "running", "pending")
            counts = {status: site.get("/jobs", status=status)["count"] for status in statuses}
            url = site.environment["ORCHESTRATOR_DATABASE_URL"]
            [(alerts,)] = bench.postgres.execute("SELECT count(*) FROM orchestrator_alert", url)
        finally:
            stop.set()
        for future in futures:
            future.result()
    durations = []
    for robot in robots:
        durations += robot.heartbeat_durations
    percentiles = quantiles(durations, n=100)
    yield f"{JOBS} jobs of {JOB_SECONDS} s in {seconds:.0f} s: {counts}; {alerts} lost or offline"
    yield (
        f"heartbeat: median {percentiles[49]:.2f} s, 99th percentile {percentiles[98]:.2f} s, "
        f"longest {max(durations):.2f} s"
    )
    yield f"the web process used {web_load:.0f}% of a core, and the machine was {machine_load:.0f}% busy"
