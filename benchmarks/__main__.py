"""Measures rows of the speed table, each beside its baseline: python -m benchmarks [ROW ...]"""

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
    "items": items.take_and_finish,
    "memory": size.idle_memory,
    "mail": size.mail_backlog,
    "robots": fleet.many_robots,
}

if unknown := set(sys.argv[1:]) - set(ROWS):
    sys.exit(f"There is no row {unknown.pop()}. Choose from: {', '.join(ROWS)}")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
with Postgres(durable=True) as postgres:
    for name in sys.argv[1:] or ROWS:
        with Redis() as redis, tempfile.TemporaryDirectory(prefix="orchestrator-bench-") as folder:
            for line in ROWS[name](Bench(Path(folder), postgres, redis)):
                print(f"{name}: {line}", flush=True)
