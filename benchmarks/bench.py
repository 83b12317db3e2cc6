"""What every row shares: the servers, the tiny script, and the baseline's processes."""

import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.site import Site
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[1]


class Stamps:
    """The tiny script, whose first line notes the time."""

    def __init__(self, folder):
        self.path = folder / f"stamps-{uuid.uuid4().hex}"
        self.path.touch()
        source = f"import time; now = time.time(); open({str(self.path)!r}, 'a').write(f'{{now:.6f}}\\n')"
        self.command = [sys.executable, "-S", "-c", source]

    def read(self):
        return [float(line) for line in self.path.read_text().split()]

    def wait(self, count, timeout=300):
        # By size, so that waiting takes next to nothing from the two cores.
        wait_for(lambda: self.path.stat().st_size >= count * len(f"{time.time():.6f}\n"), timeout, every=0.02)
        return self.read()


class Bench:
    def __init__(self, folder, postgres, redis):
        self.folder, self.postgres, self.redis = folder, postgres, redis

    def site(self, embedded=False, **settings):
        (folder := self.folder / uuid.uuid4().hex[:8]).mkdir()
        servers = {} if embedded else {"DATABASE_URL": self.postgres.new_database(), "BROKER_URL": self.redis.url}
        return Site(folder, **servers | settings)

    @contextmanager
    def product(self, embedded=False):
        """Running, with a process `tiny` and a robot of two slots."""
        with self.site(embedded) as site:
            site.stamps = Stamps(site.folder)
            site.apply(processes=[{"name": "tiny", "command": site.stamps.command}])
            site.server = site.up()
            site.get("/jobs")
            yield site

    @contextmanager
    def plain_celery(self):
        """A prefork worker of two processes. `site.beat(...)` adds django-celery-beat on PostgreSQL."""
        with self.site() as site:
            environment = site.environment | {"PYTHONPATH": str(ROOT)}

            def start(*arguments):
                return site.start("celery", [sys.executable, "-m", *arguments], environment)

            def beat(rows, step):
                setup = start("benchmarks.plain_celery", str(rows), str(step), *site.stamps.command)
                assert setup.process.wait() == 0, setup.output
                start("celery", "-A", "benchmarks.plain_celery", "beat")
                return float(setup.output.split()[-1])

            site.stamps, site.beat = Stamps(site.folder), beat
            worker = start(
                "celery", "-A", "benchmarks.plain_celery", "worker", "-c", "2", "-l", "info", "--without-mingle"
            )
            wait_for(lambda: "ready." in worker.output)
            yield site
