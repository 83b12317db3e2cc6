"""Mail, files and records, all the way to a script on a robot that shares no folder with the server."""

import json
import unicodedata
from pathlib import Path

import pytest

from tests.support.mail import Account, mail_server
from tests.support.services import Redis
from tests.support.site import Site
from tests.support.waiting import wait_for

CASES = Path(__file__).parents[1] / "mailwatch" / "cases"
REPORT = """
    import hashlib, json, os
    [event] = json.load(open(os.environ["ORCHESTRATOR_EVENT_FILE"], encoding="utf-8"))["events"]
    for file in event["files"]:
        file["sha256"] = hashlib.sha256(open(file["path"], "rb").read()).hexdigest()
    event["raw_size"] = "raw" in event["data"] and os.path.getsize(event["data"]["raw"])
    event["variables"] = [value for name, value in sorted(os.environ.items()) if "_EVENT" in name and "FILE" not in name]
    print(json.dumps(event))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    with (
        Redis() as redis,
        Site(tmp_path_factory.mktemp("sources"), DATABASE_URL=postgres.new_database(), BROKER_URL=redis.url) as site,
    ):
        site.apply(robots=[{"name": "a", "slots": 2}], processes=[site.script("report", REPORT)])
        site.up("--no-robot")
        site.robot("a")
        yield site


def reports(site, trigger, count):
    wait_for(lambda: len(site.jobs(trigger=trigger, status="succeeded")) >= count)
    return [json.loads(site.log(job["id"])) for job in site.jobs(trigger=trigger)]


@pytest.mark.parametrize("protocol", ["imap", "pop3"])
def test_every_kind_of_mail_reaches_the_script(site, protocol):
    cases = json.loads((CASES / "cases.json").read_text())
    with mail_server() as server:
        account = Account(server)
        site.post("/mailboxes", account.entry(protocol, name=protocol))
        site.post(
            "/triggers", {"name": protocol, "process": "report", "mail": {"mailbox": protocol, "after": "delete"}}
        )
        account.deliver(*((CASES / case["file"]).read_bytes() for case in cases))
        for case, event in zip(cases, reports(site, protocol, len(cases)), strict=True):
            data, files = event["data"], [file for file in event["files"] if not file["name"].endswith(".eml")]
            assert (data["subject"], data["sender"]) == (case["subject"], case["sender"])
            assert case["body_contains"] in " ".join(data["body"].split())
            assert [file["sha256"] for file in files] == [file["sha256"] for file in case["attachments"]]
            assert all(file["name"] == unicodedata.normalize("NFC", file["name"]) for file in files)
            assert event["raw_size"]
        wait_for(lambda: account.contents() == [])
        site.post(f"/triggers/{protocol}/disable")


def test_a_file_reaches_the_script(site, tmp_path):
    site.post(
        "/triggers",
        {"name": "file", "process": "report", "file": {"path": str(tmp_path), "stable_for": "1s", "poll_every": "1s"}},
    )
    (tmp_path / "a: b?.txt").write_text("content")
    [event] = reports(site, "file", 1)
    assert [(file["name"], Path(file["path"]).name) for file in event["files"]] == [("a: b?.txt", "a_ b_.txt")]


def test_the_http_connector_reads_the_products_own_paged_api(site):
    for number in range(5):
        site.post("/groups", {"name": f"g{number}"})
    objects = [{"name": "group", "path": "groups?limit=2", "records": "items", "id_field": "name", "paging": "offset"}]
    connection = {
        "connector": "http",
        "url": f"{site.url}/api/v1",
        "auth": "bearer",
        "password": site.token,
        "objects": objects,
    }
    site.post("/connections", {"name": "self", "poll_every": "1s", **connection})
    site.post(
        "/triggers", {"name": "gone", "process": "report", "connector": {"connection": "self", "event": "deleted"}}
    )
    wait_for(lambda: site.get("/connections/self")["last_good_poll"])
    site.call("DELETE", "/groups/g0")
    assert [event["variables"] for event in reports(site, "gone", 1)] == [["deleted", "http", "g0", "group"]]
