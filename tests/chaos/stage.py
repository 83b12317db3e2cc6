"""The servers and robots under test. Whatever has died is started again, as a service manager would."""

from collections import defaultdict
from contextlib import ExitStack

from tests.support.mail import Account, mail_server
from tests.support.proxy import Proxy
from tests.support.services import Postgres, Redis
from tests.support.site import Site
from tests.support.waiting import free_port

LOST_AFTER = 8
ROBOTS = ("a", "b", "c")


class Stage(ExitStack):
    def __init__(self, folder, embedded):
        super().__init__()
        self.folder, self.embedded = folder, embedded
        self.running, self.starters, self.proxies = {}, {}, {}
        self.deaths = defaultdict(list)  # when each robot was killed

    def __enter__(self):
        settings = {"LOST_AFTER": f"{LOST_AFTER}s"}
        if not self.embedded:
            self.postgres, self.redis = self.enter_context(Postgres()), self.enter_context(Redis())
            settings |= {"DATABASE_URL": self.postgres.new_database(), "BROKER_URL": self.redis.url}
        self.account = Account(self.enter_context(mail_server()))
        self.mail_proxy = self.enter_context(Proxy(self.account.server.imap_port))
        self.site = site = self.enter_context(Site(self.folder, **settings))
        self.ports = [site.port] if self.embedded else [site.port, free_port()]
        for port in self.ports:
            options = ["--slots", "4"] if self.embedded else ["--no-robot"]
            command = [site.programs / "orchestrator", "up", "--port", str(port), *options]
            self.starters[port] = lambda command=command: site.start("up", command, site.environment)
            self.running[port] = site.up(*options, port=port)
        if not self.embedded:
            self._add_robots()
        return self

    def _add_robots(self):
        self.site.apply(robots=[{"name": name, "slots": 2} for name in ROBOTS])
        for number, name in enumerate(ROBOTS):
            self.proxies[name] = proxy = self.enter_context(Proxy(self.ports[number % 2]))
            self.running[name] = robot = self.site.robot(name, url=proxy.url)
            options = {"token": robot.token, "url": proxy.url, "wait": False}
            self.starters[name] = lambda name=name, options=options: self.site.robot(name, **options)

    def revive(self):
        for name, running in self.running.items():
            if running.process.poll() is not None:
                self.running[name] = self.starters[name]()
