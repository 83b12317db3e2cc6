"""The product as a user runs it: its commands as processes, and its API over HTTP."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from tests.support.waiting import free_port, wait_for

BIN = Path(sys.executable).parent
ACTIVE = {"pending", "running"}


def is_alive(process):
    try:
        process = process if isinstance(process, psutil.Process) else psutil.Process(int(process))
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Running:
    def __init__(self, command, environment, log):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, env=environment, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def family(self):
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.process.pid)
            return [root, *root.children(recursive=True)]
        return []

    def part(self, name):
        return next(child for child in psutil.Process(self.process.pid).children() if name in child.cmdline())

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(45)

    def kill_all(self):
        family = self.family() if self.process.poll() is None else []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Site:
    def __init__(self, folder, programs=BIN, **settings):
        self.folder, self.programs, self.home, self.port = folder, programs, folder / "home", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.outside = {k: v for k, v in os.environ.items() if not re.match("ORCHESTRATOR_|DJANGO_", k)}
        settings = {"HOME": self.home, "TIMEZONE": "UTC", **settings}
        self.environment = self.outside | {f"ORCHESTRATOR_{name}": str(value) for name, value in settings.items()}
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self.started:
            running.kill_all()

    def command(self, *arguments, check=True, **environment):
        result = subprocess.run(
            [self.programs / "orchestrator", *map(str, arguments)],
            env=self.environment | environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def start(self, name, command, environment):
        self.started.append(running := Running(command, environment, self.folder / f"{name}-{len(self.started)}.log"))
        return running

    def up(self, *arguments, port=None):
        port = port or self.port
        server = self.start(
            "up", [self.programs / "orchestrator", "up", "--port", str(port), *arguments], self.environment
        )
        wait_for(lambda: server.process.poll() is not None or self.is_healthy(port), 90)
        assert server.process.poll() is None, server.output
        return server

    def is_healthy(self, port=None):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port or self.port}/healthz", verify=False).status_code == 200

    def robot(self, name, *, token=None, url=None, home=None, wait=True):
        token = token or self.command("token", "--robot", name).stdout.strip()
        command = [
            self.programs / "orchestrator-robot",
            "--url",
            url or self.url,
            "--home",
            self.folder / (home or name),
        ]
        robot = self.start(f"robot-{name}", command, self.outside | {"ORCHESTRATOR_ROBOT_TOKEN": token})
        robot.token = token
        if wait:
            wait_for(lambda: "is connected" in robot.output or robot.process.poll() is not None)
            assert robot.process.poll() is None, robot.output
        return robot

    @cached_property
    def token(self):
        return self.command("token", "admin").stdout.strip()

    @cached_property
    def http(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60)

    def call(self, method, path, body=None, **query):
        response = self.http.request(method, path, json=body, params=query)
        assert response.is_success, response.text
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.text

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def apply(self, **lists):
        (self.folder / "apply.yaml").write_text(json.dumps(lists))
        return self.command("apply", "apply.yaml").stdout

    def script(self, name, source, **fields):
        """The entry of a process that runs this source."""
        path = self.folder / f"{name}.py"
        path.write_text(textwrap.dedent(source))
        return {"name": name, "script": str(path), **fields}

    def run(self, process, **fields):
        return self.post("/jobs", {"process": process, **fields})["id"]

    def jobs(self, **filters):
        return self.get("/jobs", limit=1000, **filters)["items"][::-1]

    def events(self, trigger):
        return self.get("/events", trigger=trigger, limit=1000)["items"][::-1]

    def job_when(self, job_id, *statuses, timeout=45):
        def reached():
            job = self.get(f"/jobs/{job_id}")
            return job if (job["status"] in statuses if statuses else job["status"] not in ACTIVE) else None

        return wait_for(reached, timeout)

    def log(self, job_id):
        return self.get(f"/jobs/{job_id}/log")

    def log_when(self, job_id, text):
        return wait_for(lambda: text in (log := self.log(job_id)) and log)
