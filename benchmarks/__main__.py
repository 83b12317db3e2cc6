"""Measures the rows of the table in docs/speed.md: python -m benchmarks [ROW ...]"""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import fleet, items, jobs, size
from benchmarks.bench import Bench
from tests.support.services import Postgres, Redis

ROWS = {
    "latency": jobs.latency,
    "lateness": jobs.lateness,
    "burst": jobs.burst,
    "thousand": jobs.thousand_triggers,
    "scale": size.scale,
    "items": items.take_and_settle,
    "memory": size.idle_memory,
    "mail": size.mail_backlog,
    "robots": fleet.many_robots,
}

names = sys.argv[1:] or list(ROWS)
unknown = [name for name in names if name not in ROWS]
if unknown:
    sys.exit(f"There is no row {unknown[0]}. Choose from: {', '.join(ROWS)}")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
with Postgres(durable=True) as postgres:
    for name in names:
        with Redis() as redis, tempfile.TemporaryDirectory(prefix="orchestrator-bench-") as directory:
            for line in ROWS[name](Bench(Path(directory), postgres, redis)):
                print(f"{name}: {line}", flush=True)
