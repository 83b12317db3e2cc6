import json

import pytest

from tests.support.mail import Account, mail_server
from tests.support.world import apply, events


@pytest.fixture(scope="session")
def server():
    with mail_server() as running:
        yield running


@pytest.fixture
def account(server):
    return Account(server)


class Watch:
    def __init__(self, world):
        apply('robots: [{name: r, slots: 50}]\nprocesses: [{name: p, command: ["true"]}]')
        self.world, self.robot = world, world.robot()

    def mailbox(self, entry):
        apply(json.dumps({"mailboxes": [entry]}))

    def trigger(self, mail="", more="max_concurrent: 0", name="t"):
        apply(f"triggers: [{{name: {name}, process: p, {more}, mail: {{mailbox: box, {mail}}}}}]")

    def poll(self, times=1, name="t", **later):
        """The subjects of the trigger's events afterwards."""
        for _ in range(times):
            self.world.tick(**later or {"seconds": 2})
        return [event.title for event in events(name)]


@pytest.fixture
def watch(world, account):
    (watch := Watch(world)).mailbox(account.entry())
    return watch
