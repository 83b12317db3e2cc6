"""Measures how many queue items four scripts can take and settle in a second."""

import subprocess
import sys
import time

TAKERS = 4
ITEMS = 2000
# Each script prints an empty line and waits for input, so that Python's start is not measured.
PRODUCT_TAKER = f"""
from itertools import islice
from robot_orchestrator_sdk import job
print(flush=True)
input()
for item in islice(job.items("q"), {ITEMS // TAKERS}):
    with item:
        print(item.id)
"""
CONNECT_BASELINE = """
import sys
from OpenOrchestrator.database import base, db_util
from OpenOrchestrator.database.queues import QueueStatus
db_util.connect(sys.argv[1])
"""
FILL_BASELINE = f"""{CONNECT_BASELINE}
base.Base.metadata.create_all(db_util._connection_engine)
db_util.bulk_create_queue_elements("q", ("r",) * {ITEMS}, ("d",) * {ITEMS})
"""
BASELINE_TAKER = f"""{CONNECT_BASELINE}
print(flush=True)
input()
while element := db_util.get_next_queue_element("q"):
    print(element.id)
    db_util.set_queue_element_status(element.id, QueueStatus.DONE)
"""


def _measure(command, environment=None):
    """Returns the items per second, and how often an item was handed out again."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    takers = [subprocess.Popen(command, env=environment, bufsize=0, pipesize=2**20, **pipes) for _ in range(TAKERS)]
    for taker in takers:
        taker.stdout.readline()
    started_at = time.monotonic()
    for taker in takers:
        taker.stdin.write(b"\n")
    taken_ids = []
    for taker in takers:
        output, _ = taker.communicate()
        taken_ids += output.split()
    seconds = time.monotonic() - started_at
    distinct = len(set(taken_ids))
    assert distinct == ITEMS, distinct
    return distinct / seconds, len(taken_ids) - distinct


def take_and_settle(bench):
    python = bench.create_virtualenv("OpenOrchestrator==3.0.0", "psycopg2-binary") / "python"
    url = bench.postgres.new_database().replace("postgresql:", "postgresql+psycopg2:")
    subprocess.run([python, "-c", FILL_BASELINE, url], check=True)
    baseline, duplicates = _measure([python, "-c", BASELINE_TAKER, url])
    yield f"OpenOrchestrator {baseline:.0f} a second, with {duplicates} handed out again"
    for length in (ITEMS, 1_000_000):
        with bench.site() as site:
            site.apply(queues=[{"name": "q"}])
            site.up("--no-robot")
            site.post("/queues/q/items", {})
            bench.copy_first_row(site, "queues_item", length - 1, uid="gen_random_uuid()")
            bench.postgres.execute("CHECKPOINT")
            environment = site.outside | {"ORCHESTRATOR_URL": site.url, "ORCHESTRATOR_TOKEN": site.token}
            rate, duplicates = _measure([sys.executable, "-c", PRODUCT_TAKER], environment)
        yield (
            f"with {length:,} items in the queue: {rate:.0f} a second, with {duplicates} handed out again, "
            f"{rate / baseline:.2f}x"
        )
