"""The server in the test's own process, with robots that speak its real protocol but run nothing."""

import json
import secrets
from datetime import UTC, datetime, timedelta

from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.config import documents
from orchestrator.editing.apply import Applier
from orchestrator.models import Folder, Membership, ServiceHeartbeat, UserToken
from queues import tasks as queue_tasks
from robots import tasks as robot_tasks
from robots.models import Job, Robot, RobotToken
from triggers import tasks
from triggers.engine.events import Event
from triggers.engine.models import Trigger
from triggers.polling import runner


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def apply(text, caller=None, **options):
    return Applier(caller or Caller.command_line(), resolves_environment=True).apply(documents.parse(text), **options)


def trigger(name="t"):
    return Trigger.objects.get(name=name).specific()


def events(name="t"):
    return list(Event.objects.filter(trigger_name=name).order_by("at", "pk"))


def outcomes(name="t"):
    return [event.outcome for event in events(name)]


def jobs(**filters):
    return list(Job.objects.filter(**filters).order_by("pk"))


def user_with(role, folder="Default", name=None):
    user = User.objects.create_user(name or f"{role.name.lower()}-of-{folder}")
    Membership.objects.create(user=user, folder=Folder.objects.get(name=folder), role=role)
    return user


class Api:
    def __init__(self, token, prefix="/api/v1"):
        self.client, self.prefix, self.token = (Client(headers={"Authorization": f"Bearer {token}"}), prefix, token)

    @classmethod
    def of(cls, user):
        return cls(UserToken.issue(user=user)[1])

    def request(self, method, path, body=None, **headers):
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.generic(method, self.prefix + path, content, "application/json", headers=headers)

    def ok(self, method, path, body=None, **headers):
        response = self.request(method, path, body, **headers)
        assert response.status_code < 300, response.content
        return response.json() if "json" in response.get("Content-Type", "") else response.getvalue().decode()

    def get(self, path):
        return self.ok("GET", path)

    def post(self, path, body=None, **headers):
        return self.ok("POST", path, body, **headers)

    def refusal(self, method, path, body=None, **headers):
        response = self.request(method, path, body, **headers)
        assert 400 <= response.status_code < 500, response.content
        return response.status_code, response.json()["detail"]


class FakeRobot(Api):
    def __init__(self, name, token=None):
        self.robot = Robot.objects.get(name=name)
        super().__init__(token or RobotToken.issue(robot=self.robot)[1], "/api/v1/robot")
        self.client.defaults["HTTP_X_ROBOT_INSTANCE"] = secrets.token_hex(16)
        self.nonces, self.orders, self.is_silent = {}, {}, False

    def hello(self):
        return self.request(
            "POST", "/hello", {"host": "desk-7", "system": "Linux", "version": "1", "jobs": list(self.orders)}
        )

    def connect(self):
        assert self.hello().status_code == 200
        self.heartbeat()
        return self

    def heartbeat(self, **state):
        return self.post("/heartbeat", {"jobs": list(self.orders), "listening": True, "leaving": False} | state)

    def claim(self, job_id):
        nonce = self.nonces.setdefault(job_id, secrets.token_urlsafe(32))
        response = self.request("POST", f"/jobs/{job_id}/claim", X_Job_Nonce=nonce)
        if response.status_code == 200:
            self.orders[job_id] = response.json()
        return self.orders.get(job_id) if response.status_code == 200 else None

    def take(self):
        """Claims all that is on offer to it."""
        offered = Job.objects.filter(status="pending", offered_to=self.robot).order_by("-priority", "pk")
        return [job.pk for job in offered if self.claim(job.pk)]

    def as_job(self, job_id):
        return Api(self.orders[job_id]["token"])

    def log(self, job_id, content, offset=0, final=True):
        return self.post(f"/jobs/{job_id}/log?offset={offset}&final={final}", content, X_Job_Nonce=self.nonces[job_id])[
            "offset"
        ]

    def finish(self, job_id, output=b"", **result):
        if output:
            self.log(job_id, output)
        self.post(f"/jobs/{job_id}/result", result or {"exit_code": 0}, X_Job_Nonce=self.nonces[job_id])
        self.orders.pop(job_id, None)

    def work(self, **result):
        """Takes and finishes jobs until none is on offer."""
        done = []
        while taken := self.take():
            for job_id in taken:
                self.finish(job_id, **result)
            done += taken
        return done


class World:
    """Owns the clock."""

    def __init__(self, traveller):
        self._traveller, self.robots = traveller, []

    def robot(self, name="r"):
        self.robots.append(robot := FakeRobot(name).connect())
        return robot

    def jump(self, to):
        """As if the server was down until then."""
        self._traveller.move_to(utc(to) if isinstance(to, str) else to)

    def tick(self, at=None, **later):
        self.jump(at or timezone.now() + timedelta(**later))
        ServiceHeartbeat.beat(ServiceHeartbeat.WEB, timedelta(days=36500))
        for robot in self.robots:
            if not robot.is_silent:
                robot.heartbeat()
        for subject in runner.due().values_list("pk", flat=True):
            runner.run(subject)
        tasks.tick()
        queue_tasks.release_items()
        tasks.evaluate_due_timers()
        tasks.reap_jobs()
        robot_tasks.watch()
        tasks.watch()
