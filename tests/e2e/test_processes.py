"""Each source of a process, on a real robot."""

import base64
import functools
import http.server
import os
import threading
import zipfile

import pytest

from tests.support.git import commit
from tests.support.services import Redis
from tests.support.site import Site
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder, database = tmp_path_factory.mktemp("processes"), postgres.new_database()
    with Redis() as redis, Site(folder, DATABASE_URL=database, BROKER_URL=redis.url) as site:
        site.sql = functools.partial(postgres.execute, url=database)
        site.apply(robots=[{"name": "a", "slots": 2}])
        site.up("--no-robot")
        site.robot("a")
        yield site


def wheel(folder):
    with zipfile.ZipFile(folder / "ledger-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("ledger.py", "NAME = 'the dependency'")
        archive.writestr("ledger-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: ledger\nVersion: 1.0\n")
        archive.writestr("ledger-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("ledger-1.0.dist-info/RECORD", "")
    return {"UV_FIND_LINKS": str(folder), "UV_OFFLINE": "1"}


def run(site, process):
    job = site.job_when(site.run(process), timeout=120)
    assert job["status"] == "succeeded", (job["reason"], site.log(job["id"]))
    return job["version"], site.log(job["id"])


@pytest.mark.parametrize(
    "declared",
    [
        {"requirements_txt": "ledger==1.0"},
        {"pyproject_toml": '[project]\nname="pay"\nversion="1"\ndependencies=["ledger"]'},
    ],
    ids=["requirements", "pyproject"],
)
def test_a_git_process_builds_its_environment_once(site, tmp_path, declared):
    name, repository = tmp_path.name, tmp_path / "repository"
    first = commit(repository, main_py="import ledger; print(ledger.NAME)", **declared)
    site.post(
        "/processes", {"name": name, "git": {"url": str(repository), "ref": "main"}, "environment": wheel(tmp_path)}
    )
    assert run(site, name) == (
        first,
        f"[robot] Cloning {repository}\n[robot] Building the Python environment\nthe dependency\n",
    )
    assert run(site, name) == (first, "the dependency\n")
    second = commit(repository, main_py="import ledger; print('changed')")
    assert run(site, name) == (second, "changed\n")


def test_a_private_repository_is_fetched_with_a_credential(site, tmp_path):
    class Private(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(b"bot:pa$$ word").decode():
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

        def log_message(self, *_):
            pass

    commit(tmp_path, main_py="import os; print('pa$$' in str(os.environ))")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Private, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.post("/assets", {"name": "git", "username": "bot", "password": "pa$$ word"})
        site.post(
            "/processes",
            {"name": "private", "git": {"url": f"http://127.0.0.1:{server.server_port}/.git", "credential": "git"}},
        )
        assert run(site, "private")[1].endswith("False\n")
        server.shutdown()


def test_publishing_moves_an_auto_updating_process_and_it_can_roll_back(site, tmp_path):
    def publish(text):
        (tmp_path / "main.py").write_text(f"print({text!r})")
        return site.command("publish", tmp_path, "--name", "pay").stdout

    assert publish("one") == "published pay 1\n"
    site.post("/processes", {"name": "pay", "package": {"name": "pay"}, "auto_update": True})
    assert run(site, "pay") == ("1", "one\n")
    publish("two")
    assert run(site, "pay") == ("2", "two\n")
    site.call("PATCH", "/processes/pay", {"package": {"version": "1"}})
    result = site.command("run", "pay", "--wait")
    assert result.stdout == "one\n"


def test_what_cannot_start_shows_its_cause_on_the_event_and_is_tried_again(site, tmp_path):
    commit(tmp_path, main_py="print('fine')")
    site.command("publish", tmp_path, "--name", "damaged")
    site.sql("UPDATE orchestrator_blobpart SET content = 'junk' WHERE id = (SELECT max(id) FROM orchestrator_blobpart)")
    site.sql("UPDATE orchestrator_blob SET size = 4 WHERE id = (SELECT max(id) FROM orchestrator_blob)")
    causes = {
        "no-script": ({"script": str(tmp_path / "late.sh")}, "late.sh does not exist on the robot."),
        "no-program": ({"command": ["no-such-program"]}, "The program no-such-program was not found"),
        "bad-ref": ({"git": {"url": str(tmp_path), "ref": "gone"}}, "has no branch, tag or commit 'gone'"),
        "corrupt": ({"package": {"name": "damaged", "version": "1"}}, "Package damaged 1 is corrupt"),
    }
    for name, (source, cause) in causes.items():
        site.post("/processes", {"name": name, **source})
        site.post("/triggers", {"name": name, "process": name, "schedule": {"continuous": True}, "max_runs": 1})
        [event] = wait_for(lambda name=name: [event for event in site.events(name) if event["outcome"] == "failed"])
        assert cause in event["reason"]
        assert event["next_attempt_at"]

    (tmp_path / "late.sh").write_text("echo here now")
    site.sql("UPDATE triggers_event SET due_at = now() WHERE trigger_name = 'no-script'")
    assert wait_for(lambda: site.jobs(trigger="no-script", status="succeeded"))
    assert len(site.events("no-script")) == 1


def test_the_sdk_reads_assets_and_attaches_files_from_any_python(site):
    source = """
        from pathlib import Path
        from robot_orchestrator_sdk import job
        print(job.credential("erp").password, job.asset("count"))
        job.set_asset("count", "2")
        Path("a b.txt").write_text("report")
        job.attach("a b.txt")
    """
    site.post("/assets", {"name": "erp", "username": "bot", "password": "hunter2"})
    site.post("/assets", {"name": "count", "value": "1", "writable": True})
    path = site.script("sdk", source)["script"]
    site.post("/processes", {"name": "sdk", "command": ["python", "-S", os.fspath(path)]})
    assert run(site, "sdk")[1] == "******** 1\n"
    assert site.get("/assets/count")["value"] == "2"
    assert site.get(f"/jobs/{site.jobs()[-1]['id']}/files/a b.txt") == "report"
