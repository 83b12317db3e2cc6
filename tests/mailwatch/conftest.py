"""Gives each test its own account on a real Dovecot, and a mailbox that is set up for it."""

import json

import pytest

from tests.support.mail import Account, mail_server
from tests.support.world import apply, events


class Scenario:
    """A robot and a process, with shortcuts to configure the mailbox "box" and to poll it."""

    def __init__(self, world):
        apply('robots: [{name: r, slots: 50}]\nprocesses: [{name: p, command: ["true"]}]')
        self.world = world
        self.robot = world.robot()

    def save_mailbox(self, entry):
        apply(json.dumps({"mailboxes": [entry]}))

    def save_trigger(self, mail_fields="", trigger_fields="max_concurrent: 0", name="t"):
        """Creates or updates a trigger. The fields are given as inline YAML."""
        mail = f"{{mailbox: box, {mail_fields}}}"
        apply(f"triggers: [{{name: {name}, process: p, {trigger_fields}, mail: {mail}}}]")

    def poll(self, times=1, name="t", **interval):
        """Moves the clock on and polls. Returns the subjects of all the events of the named trigger."""
        for _ in range(times):
            self.world.tick(**(interval or {"seconds": 2}))
        return [event.title for event in events(name)]

    def move_clock_to_the_past(self):
        """Call this before choosing times of arrival. Dovecot stores no time that is in its own future."""
        self.world.jump("2024-01-01 08:00")


@pytest.fixture(scope="session")
def server():
    with mail_server() as server:
        yield server


@pytest.fixture
def account(server):
    return Account(server)


@pytest.fixture
def scenario(world, account):
    scenario = Scenario(world)
    scenario.save_mailbox(account.entry())
    return scenario


@pytest.fixture(params=["imap", "pop3"])
def protocol(request):
    """A test that takes this fixture runs once for each protocol."""
    return request.param
