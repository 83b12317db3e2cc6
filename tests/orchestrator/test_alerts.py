import email
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from orchestrator.alerts import sending
from orchestrator.models import Channel
from tests.support.waiting import free_port
from tests.support.world import apply


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.titles += [] if server.is_down else [body["title"]]
            self.send_response(503 if server.is_down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.titles, server.is_down = [], False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def smtp():
    class Handler:
        async def handle_DATA(self, _server, _session, envelope):
            controller.subjects.append(email.message_from_bytes(envelope.content)["Subject"])
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    controller.subjects = []
    controller.start()
    yield controller
    controller.stop()


@pytest.fixture
def run(world, api, webhook, smtp):
    apply(f"""
        channels:
          - {{name: hook, url: "json://127.0.0.1:{webhook.server_port}/"}}
          - {{name: mail, url: "mailto://127.0.0.1:{smtp.port}?from=robots@example.com&to=ops@example.com"}}
        robots: [{{name: r}}]
        processes: [{{name: p, command: ["true"]}}]
        triggers: [{{name: t, process: p, schedule: {{cron: "@yearly"}}}}]
    """)
    robot = world.robot()

    def run(*exit_codes):
        for exit_code in exit_codes:
            api.post("/triggers/t/test")
            robot.work(exit_code=exit_code)
        for channel in Channel.objects.all():
            sending.drain(channel.pk)

    return run


def test_one_alert_when_trouble_starts_and_one_when_it_ends(run, webhook, smtp):
    run(0, 1, 1, 1, 0, 0)
    assert webhook.titles == smtp.subjects == ["A job of t failed", "Resolved: A job of t failed"]


def test_a_channel_that_is_down_delays_no_other_and_is_tried_again_in_order(world, run, webhook, smtp):
    webhook.is_down = True
    run(1, 0)
    assert (len(smtp.subjects), webhook.titles) == (2, [])
    webhook.is_down = False
    world.tick(seconds=6)
    run()
    assert webhook.titles == smtp.subjects


def test_a_trigger_may_name_its_own_channels(run, webhook, smtp):
    apply("triggers: [{name: t, notify: [hook]}]")
    run(1)
    assert (len(webhook.titles), smtp.subjects) == (1, [])
