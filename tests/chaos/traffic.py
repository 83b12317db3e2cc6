"""The five triggers, and senders that try until they are told yes, as real ones do."""

from contextlib import suppress
from itertools import cycle

import httpx

from tests.support.waiting import wait_for

SECRET = "only-for-this-run"
SCRIPT = """
    import os, time
    from robot_orchestrator_sdk import job

    def note(what, subject):
        with open(job.arguments, "a") as ledger:
            ledger.write(f"{what} {job.id} {subject}\\n")

    note("began", "-")
    event = job.event
    if event.kind == "queue":
        for item in job.items():
            with item:
                note("did", item.reference)
    else:
        data = event.data
        note("did", data.get("subject") or data.get("body") or (event.files[0].name if event.files else event.key))
        time.sleep(0.2)
    note("ended", "-")
"""


class Traffic:
    def __init__(self, stage):
        self.stage, self.sent = stage, []
        self.inbox, self.ledger = stage.folder / "inbox", stage.folder / "ledger"
        self.inbox.mkdir()
        self.ledger.touch()
        self.http, self.ports = httpx.Client(timeout=20), cycle(stage.ports)

    def set_up(self):
        site, every = self.stage.site, {"poll_every": "1s", "after": "delete"}
        sources = {
            "schedule": {"interval": "1s", "missed": "run_all"},
            "mail": {"mailbox": "box", "after": "delete", "include_existing": True},
            "file": {"path": str(self.inbox), "stable_for": "1s", "when": ["exists"], **every},
            "webhook": {"secret": SECRET},
            "queue": {"queue": "q", "items_per_job": 1},
        }
        site.apply(
            queues=[{"name": "q"}],
            mailboxes=[self.stage.account.entry(port=self.stage.mail_proxy.port)],
            processes=[site.script("note", SCRIPT, arguments=str(self.ledger))],
            triggers=[
                {"name": kind, "process": "note", "max_concurrent": 2 if kind == "queue" else 0, kind: source}
                for kind, source in sources.items()
            ],
        )
        self.token = site.token

    def send(self, kind):
        name = f"{kind}-{len(self.sent)}"
        if kind == "mail":
            self.stage.account.deliver(name)
        elif kind == "file":
            (self.inbox / name).write_text(name)
        elif kind == "webhook":
            wait_for(lambda: self._post("/hooks/webhook", name, name, SECRET), 300, every=0.2)
        else:
            wait_for(lambda: self._post("/api/v1/queues/q/items", {"reference": name}, name, self.token), 300, 0.2)
        self.sent.append(name)

    def _post(self, path, body, key, token):
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        with suppress(httpx.TransportError):
            return self.http.post(f"http://127.0.0.1:{next(self.ports)}{path}", json=body, headers=headers).is_success
