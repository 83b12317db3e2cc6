"""For each route of the API, requests that it accepts in a world with one of everything."""

import io
import zipfile
from dataclasses import dataclass, field

from orchestrator.editing import registry
from queues.models import Item, ItemFile
from tests.support import everything
from tests.support.world import events

AS_JOB = ("PUT /jobs/", "/value", "/take", "/settle", "/openorchestrator/")
SECRETS = {"/channels": {"url": "json://127.0.0.1:1/"}, "/mailboxes": {"password": "hunter2"}}


@dataclass
class Example:
    path: dict = field(default_factory=dict)
    body: object = None
    query: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


class Examples:
    def __init__(self, world, api):
        everything.configure("")
        everything.live(world, "")
        api.ok("PATCH", "/assets/asset", {"writable": True})
        self.api, self.robot = api, world.robots[0]
        [(self.job, order)] = self.robot.orders.items()
        item = Item.objects.get(job=self.job)
        file, element = ItemFile.objects.get(), {"id": str(item.uid)}
        self.ids = {
            "job_id": self.job,
            "blob_id": order["events"][0]["files"][0]["blob"],
            "item_id": item.pk,
            "file_id": file.pk,
            "event_id": events("hook")[0].pk,
            "hold_id": api.post("/holds", {"name": "hold", "tags": ["other"]})["id"],
        }
        self.entries = {each.name: api.get(f"/{each.name}")["items"] for each in registry.in_order()}
        self.special = self._special(element, file)

    def _special(self, element, file):
        with zipfile.ZipFile(package := io.BytesIO(), "w") as archive:
            archive.writestr("main.py", "pass")
        abandoned = {"item_id": Item.objects.get(status="abandoned").pk}
        new_item = {"reference": "r", "data": {}, "tags": [], "priority": 1, "not_before": None, "deadline": None}
        hold = {"name": "new", "robots": [], "group": None, "tags": [], "running_jobs": "stop", "ends_at": None}
        result = {"exit_code": 1, "cannot_start": "", "version": "1", "ended_ago": 0, "was_lost": False}
        listing = dict.fromkeys(["reference", "status", "start", "end", "limit"]) | {"queue": "queue", "offset": 0}
        cron, shot = {"name": "cron"}, {"name": "shot.png"}
        return {
            "POST /jobs": Example(body={"process": "process", "arguments": "", "priority": 1, "robot": "robot"}),
            "PUT /jobs/{job_id}/output": Example(body={"output": 1}),
            "PUT /jobs/{job_id}/files/{name}": Example(shot, b"x"),
            "GET /jobs/{job_id}/files/{name}": Example(shot),
            "PUT /assets/{name}/value": Example({"name": "asset"}, {"value": "", "username": "a", "password": "b"}),
            "POST /packages/{name}": Example({"name": "package"}, package.getvalue()),
            "POST /holds": Example(body=hold),
            "POST /robot/hello": Example(body={"host": "desk-7", "system": "s", "version": "1", "jobs": []}),
            "POST /robot/heartbeat": Example(body={"jobs": [self.job], "listening": True, "leaving": False}),
            "POST /robot/jobs/{job_id}/log": Example(body=b"\xff\0", query={"offset": 3, "final": False}),
            "POST /robot/jobs/{job_id}/result": Example(body=result),
            "POST /queues/{name}/items": Example({"name": "queue"}, new_item),
            "POST /queues/{name}/take": Example({"name": "queue"}, {"tags": [], "reference": None}),
            "POST /items/{item_id}/settle": Example(
                body={"ending": "deferred", "output": 1, "error": "e", "not_before": "2028-01-01 10:00"}
            ),
            "POST /items/{item_id}/retry": Example(abandoned, new_item),
            "DELETE /items/{item_id}": Example(abandoned),
            "GET /items/{item_id}/files/{file_id}": Example({"item_id": file.item_id}),
            "POST /triggers/{name}/test": Example(cron),
            "POST /triggers/{name}/disable": Example(cron, {"reason": "r", "until": "2028-01-01 10:00"}),
            "POST /triggers/{name}/copy": Example(cron, {"name": "new"}),
            "POST /triggers/{name}/next-run": Example(cron, {"at": "2027-01-05 23:01"}),
            "POST /triggers/{name}/backfill": Example(cron, {"start": "2027-01-01 00:00", "end": "2027-01-02 00:00"}),
            "POST /triggers/{name}/secret": Example({"name": "hook"}),
            "POST /triggers/{name}/test-mail": Example({"name": "mail"}),
            "POST /openorchestrator/create": Example(
                body={"queue": "new", "elements": [["r", "d"]], "created_by": None}
            ),
            "POST /openorchestrator/next": Example(body={"queue": "queue", "reference": None, "take": True}),
            "POST /openorchestrator/list": Example(body=listing),
            "POST /openorchestrator/set-status": Example(body=element | {"status": "failed", "message": "m"}),
            "POST /openorchestrator/delete": Example(body=element),
            "POST /openorchestrator/trigger": Example(body={"pause": True}),
        }

    def of(self, method, path):
        """One for each object that the route can be about."""
        route, entries = f"{method} {path}", self.entries.get(path.split("/")[1], [])
        if route in self.special:
            found = [self.special[route]]
        elif entries and method == "POST" and path.count("/") == 1:
            found = [Example(body=entry | {"name": "new"} | SECRETS.get(path, {})) for entry in entries]
        else:
            found = [Example({"name": each["name"]}, each if method == "PATCH" else None) for each in entries]
        return [
            Example(self._named_in(path, self.ids | each.path), each.body, each.query, self._headers(route))
            for each in found or [Example()]
        ]

    def _named_in(self, path, values):
        return {name: value for name, value in values.items() if f"{{{name}}}" in path}

    def _headers(self, route):
        if " /robot/" in route:
            return {
                "Authorization": f"Bearer {self.robot.token}",
                "X-Robot-Instance": self.robot.client.defaults["HTTP_X_ROBOT_INSTANCE"],
                "X-Job-Nonce": self.robot.nonces[self.job],
            }
        caller = self.robot.as_job(self.job) if any(part in route for part in AS_JOB) else self.api
        return {"Authorization": f"Bearer {caller.token}"}
