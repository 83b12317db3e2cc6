"""The robot's side of one job, with real scripts and a server that only answers."""

import hashlib
import io
import json
import threading
import venv
import zipfile

import pytest
from filelock import FileLock

from tests.support.git import commit
from tests.support.waiting import wait_for
from tests.support.web import web_server
from worker.client import Client
from worker.job import Job
from worker.robot_directory import RobotFolder
from worker.spool import Spool


class Bench:
    def __init__(self, server, folder):
        self.server, self.folder, self.client = server, RobotFolder(folder), Client(server.url, "rob_x")
        self.folder.open()
        self.obstacles, self.file, self.log, self.result = [], b"", b"", None
        server.answer = self.answer

    def answer(self, request):
        if self.obstacles:
            return self.obstacles.pop(0)
        if request.path.endswith("/log"):
            self.log = self.log[: int(request.query["offset"])] + request.body
        elif request.path.endswith("/result"):
            self.result = json.loads(request.body)
        return self.file if "/files/" in request.path else {"offset": len(self.log)}

    def job(self, **launch):
        order = {"id": 7, "token": "t", "process": "p", "arguments": "", "trigger": None, "events": []}
        order |= {"launch": {"environment": {}, **launch}, "stop_in": None, "interrupt_in": None}
        self.log, self.result = b"", None
        return Job(order, Spool.create(self.folder.jobs, 7, "nonce"), self.folder, self.client)

    def run(self, **launch):
        """What it printed, or why it could not start."""
        self.job(**launch).run()
        return self.result.get("cannot_start") or self.log.decode().strip()

    def package(self, entry, files):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for name, text in files.items():
                member = zipfile.ZipInfo(name)
                member.external_attr = (0o755 if text.startswith("#!") else 0o644) << 16
                archive.writestr(member, text)
        self.file = content.getvalue()
        return {"name": "p", "version": "1", "blob": 1, "sha256": hashlib.sha256(self.file).hexdigest(), "entry": entry}


@pytest.fixture
def bench(tmp_path):
    with web_server(None) as server:
        yield Bench(server, tmp_path / "robot")


@pytest.mark.parametrize(
    ("entry", "files", "expected"),
    [
        ("pay.run", {"src/pay/run.py": "print(__package__)"}, "pay"),
        ("pay", {"pay/__main__.py": "print(__name__)"}, "__main__"),
        ("bin/run", {"bin/run": "#!/bin/sh\necho program"}, "program"),
        ("run.sh", {"run.sh": "echo shell"}, "shell"),
        ("a.robot", {"a.robot": "", "robot.py": "import sys; print(sys.argv[1][-7:])"}, "a.robot"),
        ("run.bat", {"run.bat": ""}, "run.bat needs a Windows robot."),
        ("", {"other.py": ""}, "The entry main.py does not exist in version 1."),
    ],
)
def test_an_entry_is_run_as_its_kind_needs(bench, entry, files, expected):
    assert bench.run(package=bench.package(entry, files)) == expected


def test_a_script_gets_the_environment_that_is_beside_it(bench, tmp_path):
    (script := tmp_path / "run.py").write_text("import sys; print(sys.prefix)")
    assert bench.run(script=str(script)) == str(bench.folder.path / "python")
    venv.create(tmp_path / ".venv", symlinks=True)
    assert bench.run(script=str(script)) == str(tmp_path / ".venv")


def test_a_cached_package_is_fetched_again_only_if_it_has_changed(bench):
    package = bench.package("", {"main.py": "print('whole')"})
    assert bench.run(package=package) == bench.run(package=package) == "whole"
    next(bench.folder.cache.glob("packages/*.zip")).write_bytes(b"tampered")
    assert bench.run(package=package) == "whole"
    assert sum("/files/" in request.path for request in bench.server.requests) == 2


@pytest.mark.parametrize(
    "obstacle",
    [(404, {"message": "no route"}, {}), (429, {"detail": "Slow down"}, {}), (403, ["blocked"], {})],
    ids=str,
)
def test_a_proxys_no_does_not_cost_a_job_its_result(bench, obstacle):
    bench.obstacles = [obstacle]
    assert (bench.run(command=["true"]), bench.result["exit_code"]) == ("", 0)


def test_a_result_that_is_refused_stays_for_the_next_start(bench):
    bench.obstacles = [(401, {"detail": "The token is revoked."}, {})]
    bench.job(command=["false"]).run()
    assert [spool.result["exit_code"] for spool in Spool.left_in(bench.folder.jobs)] == [1]


def test_a_job_that_waits_for_anothers_fetch_can_be_interrupted(bench, tmp_path):
    commit(tmp_path / "repository", main_py="")
    source = {"url": str(tmp_path / "repository"), "ref": "", "entry": ""}
    bench.run(git=source)
    job = bench.job(git=source)
    with FileLock(next(path for path in bench.folder.cache.glob("git/*") if path.is_dir()).with_suffix(".lock")):
        threading.Thread(target=job.run, daemon=True).start()
        wait_for(job.workspace.event_file.exists)
        job.interrupt()
        assert wait_for(lambda: bench.result)["was_interrupted"]


def test_a_stop_file_that_cannot_be_made_does_not_end_the_robot(bench):
    job = bench.job(command=["true"])
    job.workspace.stop_file.symlink_to(job.workspace.stop_file)
    job.stop()
    job.run()
    assert bench.result["exit_code"] == 0


def test_an_identity_that_a_power_cut_left_empty_is_made_anew(tmp_path):
    (tmp_path / "instance").touch()
    assert len(RobotFolder(tmp_path).open()) == 32
