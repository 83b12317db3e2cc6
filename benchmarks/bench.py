"""What every row shares: the servers, the tiny script, and the baseline's processes."""

import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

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

    def environment_with(self, *packages):
        """The programs of a new Python environment, for a baseline whose needs clash with ours."""
        folder, uv = self.folder / uuid.uuid4().hex[:8], [find_uv_bin(), "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, *packages], check=True)
        return folder / "bin"

    def multiply(self, site, table, times, **changed):
        """Copies the table's first row. `changed` gives SQL for columns, in which n counts from 1."""
        url = site.environment["ORCHESTRATOR_DATABASE_URL"]
        query = f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"
        columns = {name: changed.get(name, f'"{name}"') for (name,) in self.postgres.execute(query, url)}
        if "id" not in changed:
            columns.pop("id", None)
        names, values = ", ".join(f'"{name}"' for name in columns), ", ".join(columns.values())
        rows = f"(SELECT * FROM {table} LIMIT 1) AS first, generate_series(1, {times}) AS n"
        for statement in (f"INSERT INTO {table} ({names}) SELECT {values} FROM {rows}", f"VACUUM ANALYZE {table}"):
            self.postgres.execute(statement, url)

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
